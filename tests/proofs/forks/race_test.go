// Package forks_test proves that parallel processes end with exactly what they asked for.
package forks_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/proofs/internal/fork"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

func TestMain(m *testing.M) { fork.Main(m) }

const newContainer = "ostemplate: '" + moduletest.OSTemplate + "', rootfs: {storage: local-lvm, size: 1G}"

func task(format string, args ...any) moduletest.Task {
	return moduletest.Parse(fmt.Sprintf(format, args...))
}

// numbered returns n tasks, with 1 to n in the place of #.
func numbered(n int, text string) (tasks []moduletest.Task) {
	for i := 1; i <= n; i++ {
		tasks = append(tasks, moduletest.Parse(strings.ReplaceAll(text, "#", fmt.Sprint(i))))
	}
	return tasks
}

// rounds runs a race on a fresh cluster: once in step, and in a soak also left to chance, at several speeds and on old releases.
func rounds(t *testing.T, name string, round func(c *track)) { roundsOn(t, 1, name, round) }

func roundsOn(t *testing.T, nodes int, name string, round func(c *track)) {
	run := func(name string, inStep bool, options pvesim.Options) {
		options.Nodes = nodes
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			round(&track{Cluster: moduletest.New(t, options), inStep: inStep})
		})
	}
	run(name, true, pvesim.Options{TaskTime: 50 * time.Millisecond})
	if tier.Soak() {
		run(name+" on 8.0", true, pvesim.Options{Version: "8.0", TaskTime: 50 * time.Millisecond})
		run(name+" by chance", false, pvesim.Options{})
		run(name+" by chance with slow tasks", false, pvesim.Options{TaskTime: 300 * time.Millisecond, Latency: 5 * time.Millisecond})
	}
}

// A track is a cluster on which forks race.
type track struct {
	*moduletest.Cluster
	// inStep holds every fork's first write until all have sent theirs, so that all have planned from the same state.
	inStep bool
}

func (c *track) given(tasks ...string) {
	c.T.Helper()
	for _, text := range tasks {
		result := c.Run(moduletest.Parse(text), false)
		require.False(c.T, result.Failed(), result.Text("msg"))
	}
}

// race runs the tasks at once. All must succeed, and leave nothing for any of them to do.
func (c *track) race(tasks []moduletest.Task) []moduletest.Result {
	c.T.Helper()
	var mu sync.Mutex
	waitingFor, all := len(tasks), make(chan struct{})
	arrive := func() {
		mu.Lock()
		defer mu.Unlock()
		if waitingFor--; waitingFor == 0 {
			close(all)
		}
	}
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if c.inStep && r.Method != http.MethodGet {
			arrive()
			<-all
		}
		return pvesim.None
	})
	results := make([]moduletest.Result, len(tasks))
	var forks sync.WaitGroup
	for i, task := range tasks {
		process := fork.Start(c.Cluster, task)
		forks.Go(func() {
			results[i] = process.Result()
			arrive() // one that ends without a write must not hold up the rest
		})
	}
	forks.Wait()
	c.Intercept(nil)
	c.Idle()
	for i, result := range results {
		require.False(c.T, result.Failed(), "%v: %s", tasks[i], result.Text("msg"))
	}
	for i, task := range tasks {
		again := c.Settled(task)
		for _, key := range []string{"vmid", "volume"} {
			if task.Args["state"] != "absent" { // which returns what it removed
				require.Equal(c.T, again.Text(key), results[i].Text(key), "the %s that %v returned", key, task)
			}
		}
	}
	return results
}

var volumeID = regexp.MustCompile(`^[\w-]+:[^,]*(disk-\d+|cloudinit)[^,]*`)

// holds requires exactly these guests and this many volumes, each in one slot of a guest, with no lock and nothing pending.
func (c *track) holds(volumes int, names ...string) {
	c.T.Helper()
	var found, attached, stored []string
	for _, g := range c.Guests() {
		found = append(found, g.Name)
		require.Empty(c.T, c.Pending(g.VMID))
		for key, value := range c.Config(g.VMID) {
			require.NotRegexp(c.T, "^(lock|unused)", key, "%s has %s", g.Name, value)
			if id := volumeID.FindString(value); id != "" {
				attached = append(attached, id)
			}
		}
	}
	for _, v := range c.Volumes() {
		stored = append(stored, v.ID)
	}
	require.ElementsMatch(c.T, names, found, "the guests")
	require.ElementsMatch(c.T, attached, stored, "the volumes in configs and on storages")
	require.Len(c.T, stored, volumes)
}

func names(prefix string, n int, more ...string) []string {
	for i := 1; i <= n; i++ {
		more = append(more, fmt.Sprint(prefix, i))
	}
	return more
}

func (c *track) guest(name string) pvesim.Guest {
	guests := c.Guests()
	return guests[slices.IndexFunc(guests, func(g pvesim.Guest) bool { return g.Name == name })]
}

func (c *track) config(name string) map[string]string { return c.Config(c.guest(name).VMID) }
