package main

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"idem.pve/tests/pvesim"
)

// A cluster is a simulator that notes when each request arrives.
type cluster struct {
	*pvesim.Sim
	beforeReply func() // may block; set it before the first request

	mu       sync.Mutex
	arrivals trace
}

type arrival struct {
	pvesim.Request
	at time.Time
}

type trace []arrival

func guestName(i int) string { return fmt.Sprintf("guest%d", i) }

// newCluster starts one node with the given number of VMs, which are as the tasks of the benchmarks want them.
func (t trial) newCluster(guests int, taskTime time.Duration) (*cluster, error) {
	sim, err := pvesim.Start(pvesim.Options{Latency: t.latency, TaskTime: taskTime})
	if err != nil {
		return nil, err
	}
	for i := range guests {
		_, err := sim.Call(http.MethodPost, "/nodes/pve1/qemu", map[string]string{
			"vmid": strconv.Itoa(100 + i), "name": guestName(i), "cores": "2", "memory": "2048", "scsi0": disk, "net0": network,
		})
		if err != nil {
			sim.Close()
			return nil, err
		}
	}
	sim.SendStatistics() // the rival takes names from /cluster/resources
	c := &cluster{Sim: sim, beforeReply: func() {}}
	sim.Intercept(func(r pvesim.Request) pvesim.Fault {
		defer c.beforeReply()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.arrivals = append(c.arrivals, arrival{r, time.Now()})
		return pvesim.None
	})
	return c, nil
}

// drain returns the requests since the last call.
func (c *cluster) drain() (seen trace) {
	c.ResetRequests()
	c.mu.Lock()
	defer c.mu.Unlock()
	seen, c.arrivals = c.arrivals, nil
	return seen
}

// has checks that the cluster holds exactly the VMs that the tasks describe.
func (c *cluster) has(guests int) error {
	all := c.Guests()
	if volumes := len(c.Volumes()); len(all) != guests || volumes != guests {
		return fmt.Errorf("there are %d guests and %d volumes, not %d of each", len(all), volumes, guests)
	}
	for i := range guests {
		at := slices.IndexFunc(all, func(g pvesim.Guest) bool { return g.Name == guestName(i) })
		if at < 0 {
			return fmt.Errorf("%s is missing", guestName(i))
		}
		config := c.Config(all[at].VMID)
		if config["cores"] != "2" || config["memory"] != "2048" || !strings.Contains(config["scsi0"], "size=1G") || !strings.Contains(config["net0"], "vmbr0") {
			return fmt.Errorf("%s is not as asked: %v", guestName(i), config)
		}
	}
	return nil
}

// onlyRead checks that a run with nothing to do wrote nothing, and did look at the cluster for each guest.
func (t trace) onlyRead(guests int) error {
	if i := slices.IndexFunc(t, func(a arrival) bool { return a.Method != http.MethodGet }); i >= 0 {
		return fmt.Errorf("there was nothing to do, but it sent %s %s", t[i].Method, t[i].Path)
	}
	if len(t) < guests {
		return fmt.Errorf("%d requests cannot have checked %d guests", len(t), guests)
	}
	return nil
}

func (t trace) count(path string) (n int) {
	for _, a := range t {
		if a.Path == path {
			n++
		}
	}
	return n
}

// waves counts round trips. A request that arrives within the latency of another cannot have waited for its answer.
func (t trace) waves(latency time.Duration) (n int) {
	var start time.Time
	for _, a := range t {
		if n == 0 || a.at.Sub(start) >= latency {
			n, start = n+1, a.at
		}
	}
	return n
}

// crowd returns the most requests that were waiting out the latency at once.
func (t trace) crowd(latency time.Duration) (most int) {
	first := 0
	for i, a := range t {
		for first < i && a.at.Sub(t[first].at) >= latency {
			first++
		}
		most = max(most, i-first+1)
	}
	return most
}

// polls returns, for each write, how long after it each poll of its task arrived. The writes must not overlap.
func (t trace) polls() (tasks [][]time.Duration) {
	var start time.Time
	for _, a := range t {
		if a.Method != http.MethodGet {
			start, tasks = a.at, append(tasks, nil)
		} else if tasks != nil && strings.Contains(a.Path, "/tasks/UPID:") && strings.HasSuffix(a.Path, "/status") {
			tasks[len(tasks)-1] = append(tasks[len(tasks)-1], a.at.Sub(start))
		}
	}
	return tasks
}
