// Package guests tests what the vm, container and disk modules do to a simulated cluster.
package guests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A scenario is a cluster and a task, and what must come of them.
type scenario struct {
	sim   pvesim.Options
	root  bool
	given []string                    // see prepare
	setup func(c *moduletest.Cluster) // after given
	task  string

	steps   []string
	writes  []string          // nil: not compared, unless there are no steps
	config  map[string]string // of guest 100, in effect; "" means that the key is absent
	result  map[string]string // by path
	diff    []string
	warns   []string
	volumes []string // all that exist afterwards, if given
	then    func(t *testing.T, c *moduletest.Cluster, result moduletest.Result)

	refused []string // parts of the message; the task must fail before any write, in check mode too
	missing []string // the same, but check mode takes it for a prerequisite and only warns
}

// prepare takes lines such as "vm 100 name=web cores=2", "ct 200 hostname=data", "start vm 100" and
// "PUT qemu/100/config cores=4", all done by hand through the API; "half 100 sata1=nfs:2", a write to a
// stopped VM that fails half way and leaves its keys pending; or a task, which must converge.
func prepare(c *moduletest.Cluster, line string) {
	words := strings.Fields(line)
	api := map[string]string{"vm": "/nodes/pve1/qemu", "ct": "/nodes/pve1/lxc"}
	switch words[0] {
	case "vm":
		c.Do("POST", api["vm"], append(words[2:], "vmid="+words[1])...)
	case "ct":
		c.Do("POST", api["ct"], append([]string{"vmid=" + words[1], "ostemplate=" + moduletest.OSTemplate, "rootfs=local-lvm:1"}, words[2:]...)...)
	case "start":
		c.Do("POST", api[words[1]]+"/"+words[2]+"/status/start")
	case "half":
		params := pairs{"virtio15": "local-lvm:1,format=qcow2"} // which LVM cannot hold
		for _, word := range words[2:] {
			key, value, _ := strings.Cut(word, "=")
			params[key] = value
		}
		_, err := c.Call("PUT", api["vm"]+"/"+words[1]+"/config", params)
		assert.ErrorContains(c.T, err, "unsupported format")
	case "PUT", "POST", "DELETE":
		if !strings.HasPrefix(words[1], "/") {
			words[1] = "/nodes/pve1/" + words[1]
		}
		c.Do(words[0], words[1], words[2:]...)
	default:
		c.AsRoot().Converge(task(line))
	}
	c.Idle()
}

func task(text string) moduletest.Task {
	return moduletest.Parse(strings.ReplaceAll(text, "$OS", `"`+moduletest.OSTemplate+`"`))
}

func cluster(t *testing.T, options pvesim.Options, given ...string) *moduletest.Cluster {
	t.Helper()
	c := moduletest.New(t, options)
	for _, line := range given {
		prepare(c, line)
	}
	return c
}

func play(t *testing.T, scenarios map[string]scenario) {
	t.Helper()
	t.Parallel()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, s.sim, s.given...)
			if s.setup != nil {
				s.setup(c)
			}
			if s.root {
				c = c.AsRoot()
			}
			switch {
			case s.refused != nil:
				c.Refused(task(s.task), true, s.refused...)
				c.Refused(task(s.task), false, s.refused...)
			case s.missing != nil:
				assert.Contains(t, c.Preview(task(s.task)).Text("warnings"), s.missing[0])
				c.Refused(task(s.task), false, s.missing...)
			default:
				s.converge(t, c)
			}
		})
	}
}

func (s scenario) converge(t *testing.T, c *moduletest.Cluster) {
	t.Helper()
	result, writes := c.Converge(task(s.task))
	assert.Equal(t, s.steps, result.Steps(), "steps")
	if s.writes != nil {
		assert.Equal(t, s.writes, writes, "writes")
	}
	for key, want := range s.config {
		assert.Equal(t, want, c.Config(100)[key], "config key %s", key)
	}
	for path, want := range s.result {
		assert.Equal(t, want, result.Text(path), "result %s", path)
	}
	for _, want := range s.diff {
		assert.Contains(t, result.Text("diff"), want)
	}
	for _, want := range s.warns {
		assert.Contains(t, result.Text("warnings"), want)
	}
	if s.volumes != nil {
		assert.ElementsMatch(t, s.volumes, volumes(c), "volumes")
	}
	if s.then != nil {
		s.then(t, c, result)
	}
}

// volumes lists every volume as "ID SIZE", in MiB.
func volumes(c *moduletest.Cluster) []string {
	list := []string{}
	for _, v := range c.Volumes() {
		list = append(list, fmt.Sprintf("%s %d", v.ID, v.Size>>20))
	}
	return list
}

// starts requires that guest 100 runs, and has booted so many times.
func starts(n int) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
	return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
		t.Helper()
		assert.True(t, c.Guests()[0].Running, "running")
		assert.Equal(t, n, c.Guests()[0].Starts, "boots")
	}
}

type (
	lines = []string
	pairs = map[string]string
)

const (
	mac  = "BC:24:11:00:00:01"
	keyA = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl a@example"
	keyB = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAfuCHKVTjquxvt6CM6tdG4SLp1Btn/nOeHHE5UOzRdf b@example"
)

func with(given lines, more ...string) lines { return slices.Concat(given, more) }
