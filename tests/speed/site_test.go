package speed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/cluster"
	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/site"
	"idem.pve/pkg/pve"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func load(t *testing.T, c *moduletest.Cluster, text string) *job.Job {
	t.Helper()
	entry, err := json.Marshal(moduletest.Parse(text))
	require.NoError(t, err)
	var task moduletest.Task
	decoder := json.NewDecoder(bytes.NewReader(entry))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&task))
	m := moduletest.Modules[slices.IndexFunc(moduletest.Modules, func(m *module.Module) bool { return m.Name == task.Module })]
	j, err := job.Load(m, task.Args, option.Input{Check: true, Getenv: func(name string) string { return c.Login[name] }})
	require.NoError(t, err)
	return j
}

// newSite also forgets the requests so far.
func newSite(t *testing.T, c *moduletest.Cluster, tasks []string) *site.Site {
	t.Helper()
	c.ResetRequests()
	entries := make([]site.Entry, len(tasks))
	for i, task := range tasks {
		entries[i].Job = load(t, c, task)
	}
	s, err := site.New(entries)
	require.NoError(t, err)
	return s
}

// plan returns how many of the tasks would change something.
func plan(t *testing.T, c *moduletest.Cluster, tasks ...string) (changes int) {
	t.Helper()
	outcomes, err := newSite(t, c, tasks).Plan(t.Context(), site.Options{Parallel: site.DefaultParallel})
	require.NoError(t, err)
	for _, outcome := range outcomes {
		require.Empty(t, outcome.Failure+outcome.Skipped)
		if outcome.Changed() {
			changes++
		}
	}
	return changes
}

// numbered writes a task for each of the guests 100, 101 and so on.
func numbered(n int, format string) []string {
	tasks := make([]string, n)
	for i := range tasks {
		tasks[i] = fmt.Sprintf(format, 100+i)
	}
	return tasks
}

// populated returns a cluster with VMs g100, g101 and so on, dealt out among its nodes.
func populated(t *testing.T, options pvesim.Options, guests int) *moduletest.Cluster {
	c := moduletest.New(t, options)
	for id := 100; id < 100+guests; id++ {
		c.Do("POST", fmt.Sprintf("/nodes/pve%d/qemu", 1+id%options.Nodes), fmt.Sprint("vmid=", id), fmt.Sprint("name=g", id), "cores=2", "scsi0=nfs:1")
	}
	c.SendStatistics()
	return c
}

// tally counts the requests by the last part of their paths.
func tally(c *moduletest.Cluster) map[string]int {
	counts := map[string]int{}
	for _, r := range c.Requests() {
		counts[path.Base(r.Path)]++
	}
	return counts
}

func TestAPlanListsTheClusterOnceAndGrowsLinearly(t *testing.T) {
	t.Parallel()
	const few, many = 10, 100
	for _, nodes := range []int{1, 3} {
		c := populated(t, pvesim.Options{Nodes: nodes}, many)
		for task, tc := range map[string]struct {
			changes  bool
			perEntry int // requests, at most
		}{
			"vm: {name: g%d, cores: 2}":                               {false, 1},
			"vm: {vmid: %d, cores: 2}":                                {false, 1},
			"disk: {guest: g%d, slot: scsi0, storage: nfs, size: 1G}": {false, 1},
			"vm: {name: gone%d, state: absent}":                       {false, 0},
			"vm: {name: g%d, cores: 4}":                               {true, 2},
			"vm: {name: new%d, node: pve1, disks: {scsi0: 'nfs:1'}}":  {true, 1},
		} {
			sent := map[int]int{}
			for _, size := range []int{few, many} {
				assert.Equal(t, map[bool]int{true: size}[tc.changes], plan(t, c, numbered(size, task)...), task)
				assert.Subset(t, tally(c), map[string]int{"resources": 1, "qemu": nodes}, "%d of %s on %d nodes", size, task, nodes)
				sent[size] = len(c.Requests())
			}
			assert.LessOrEqual(t, sent[many]-sent[few], tc.perEntry*(many-few), task)
		}
	}
}

func TestAPlanThatRemovesGuestsScansTheOthersOnce(t *testing.T) {
	t.Parallel()
	const guests = 30
	c := populated(t, pvesim.Options{Nodes: 1}, guests)
	require.Equal(t, guests, plan(t, c, numbered(guests, "vm: {name: g%d, state: absent}")...))
	// PVE has no record of who uses a volume, so each config is read for its own entry and for one scan.
	assert.Subset(t, tally(c), map[string]int{"resources": 1, "pending": 2 * guests})
}

func TestAListingFromBeforeAWriteIsNotHandedOn(t *testing.T) {
	t.Parallel()
	c := populated(t, pvesim.Options{Nodes: 1}, 1)
	reader, dependent := load(t, c, "vm: {name: g100}"), load(t, c, "vm: {name: late}")
	client, err := pve.New(module.ClientConfig(reader.Args))
	require.NoError(t, err)
	env := module.Env{Client: client, Check: true, Cache: &cluster.Cache{}}

	// Another entry makes a guest after the reader has the node's list, and before it has the index.
	listed := func(r pvesim.Request) bool { return r.Path == "/nodes/localhost/qemu" && r.Status != 0 }
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Path == "/cluster/resources" {
			assert.Eventually(t, func() bool { return slices.ContainsFunc(c.Requests(), listed) }, patience, time.Millisecond)
			_, err := c.Call("POST", "/nodes/pve1/qemu", map[string]string{"vmid": "200", "name": "late"})
			assert.NoError(t, err)
			env.Cache.Forget()
		}
		return pvesim.None
	})
	require.Empty(t, reader.Run(t.Context(), env).Failure)
	c.Intercept(nil)
	result := dependent.Run(t.Context(), env)
	require.Empty(t, result.Failure)
	assert.Empty(t, result.Steps, "the guest is there")
}

func TestAPlanSeesPowerThatTheIndexHasMissed(t *testing.T) {
	t.Parallel()
	c := populated(t, pvesim.Options{Nodes: 2, TimeScale: 1000}, 4)
	c.Do("POST", "/nodes/pve2/qemu/101/status/start")
	for _, identity := range []string{"name: g%d", "vmid: %d"} {
		assert.Equal(t, 1, plan(t, c, numbered(4, "vm: {"+identity+", state: stopped}")...), identity)
		assert.Equal(t, 3, plan(t, c, numbered(4, "vm: {"+identity+", state: started}")...), identity)
	}
}

func TestAPlanKeepsEightRequestsInFlight(t *testing.T) {
	t.Parallel()
	const guests, width = 40, 8
	// The latency only gives a ninth request the time to show itself.
	c := populated(t, pvesim.Options{Nodes: 1, Latency: 10 * time.Millisecond}, guests)
	for _, task := range []string{"vm: {name: g%d}", "vm: {vmid: %d}", "vm: {name: g%d, state: absent}"} {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		var mu sync.Mutex
		most, first := 0, newGate(width-1) // the node's list may have the eighth place
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if strings.HasSuffix(r.Path, "/pending") && !first.pass(ctx) {
				t.Errorf("%s: too few requests are sent at once", task)
			}
			mu.Lock()
			defer mu.Unlock()
			inFlight := 1
			for _, earlier := range c.Requests() {
				if earlier.Status == 0 {
					inFlight++
				}
			}
			most = max(most, inFlight)
			return pvesim.None
		})
		plan(t, c, numbered(guests, task)...)
		assert.LessOrEqual(t, most, width, task)
	}
}
