package guests

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const (
	joinHA   = "POST /cluster/ha/resources "
	editHA   = "PUT /cluster/ha/resources/vm:100 "
	startVM  = "POST qemu/100/status/start"
	recovery = editHA + "state=disabled"
)

var (
	haStopped = lines{"vm 100 name=web"}
	haRunning = with(haStopped, "start vm 100")
	haManaged = with(haRunning, joinHA+"sid=vm:100 max_restart=3 comment=shop")
)

// inHA requires, once the manager has acted, that guest 100 has that resource and has booted so many times.
func inHA(resource pairs, running bool, boots int) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
	return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
		t.Helper()
		c.Idle()
		assert.Equal(t, resource, c.HAResource(100))
		assert.Equal(t, running, c.Guests()[0].Running, "running")
		assert.Equal(t, boots, c.Guests()[0].Starts, "boots")
		assert.NotEqual(t, "error", c.HAState(100))
	}
}

// failToStart leaves guest 100 down and in HA's error state, with the cause mended.
func failToStart(c *moduletest.Cluster) {
	c.FailHAStart(100, true)
	prepare(c, joinHA+"sid=100")
	require.Equal(c.T, "error", c.HAState(100))
	c.FailHAStart(100, false)
}

// failToStop leaves guest 100 running and in HA's error state.
func failToStop(c *moduletest.Cluster) {
	failToStart(c)
	prepare(c, "DELETE /cluster/ha/resources/100")
	prepare(c, "start vm 100")
	c.SetConfig(100, "lock", "backup")
	prepare(c, joinHA+"sid=100 state=stopped")
	c.SetConfig(100, "lock", "")
	require.Equal(c.T, "error", c.HAState(100))
}

func TestJoiningHALeavesThePowerToTheState(t *testing.T) {
	play(t, map[string]scenario{
		"a stopped guest stays stopped": {
			given: haStopped, task: "vm: {name: web, ha: true}",
			steps: lines{"update ha"}, writes: lines{joinHA + "sid=vm:100 state=stopped"}, diff: lines{"ha: false -> true"},
			result: pairs{"ha.enabled": "true", "ha.state": "stopped"}, then: inHA(pairs{"state": "stopped"}, false, 0),
		},
		"a running guest runs on": {
			given: haRunning, task: "vm: {vmid: 100, ha: {max_restart: 2, max_relocate: 1, failback: false, comment: Büro}}",
			steps: lines{"update ha"}, result: pairs{"ha.max_restart": "2", "ha.failback": "false"},
			then: inHA(pairs{"state": "started", "max_restart": "2", "failback": "0", "comment": "Büro"}, true, 1),
		},
		"a new container is started by HA": {
			task:  "container: {name: web, vmid: 100, ostemplate: $OS, rootfs: 'local-lvm:1', state: started, ha: true}",
			steps: lines{"create", "update ha", "start"}, result: pairs{"status": "running", "ha.state": "started"},
			then: inHA(pairs{"state": "started"}, true, 1),
		},
		"a guest that is to stop does so first": {
			given: haRunning, task: "vm: {name: web, state: stopped, ha: true}",
			steps: lines{"stop", "update ha"}, then: inHA(pairs{"state": "stopped"}, false, 1),
		},
		"an ignored resource is managed again": {
			given: with(haRunning, joinHA+"sid=100 state=ignored"), task: "vm: {name: web, ha: true}",
			steps: lines{"update ha"}, writes: lines{editHA + "state=started"}, then: inHA(pairs{"state": "started"}, true, 1),
		},
		"a disabled resource stays so under present": {
			given: with(haStopped, joinHA+"sid=100 state=disabled"), task: "vm: {name: web, ha: true}", result: pairs{"ha.state": "disabled"},
		},
		"a start that HA has yet to make stands under present": {
			given: haStopped, setup: func(c *moduletest.Cluster) { c.HoldHA(true); prepare(c, joinHA+"sid=100 state=enabled") },
			task: "vm: {name: web, ha: true}", result: pairs{"ha.state": "started"},
		},
		"and is withdrawn under stopped": {
			given: haStopped, setup: func(c *moduletest.Cluster) { c.HoldHA(true); prepare(c, joinHA+"sid=100") },
			task: "vm: {name: web, state: stopped, ha: true}", steps: lines{"update ha"}, writes: lines{editHA + "state=stopped"},
		},
		"a shutdown needs no request of its own": {
			given: haManaged, task: "vm: {name: web, state: stopped, ha: true}",
			steps: lines{"stop"}, result: pairs{"ha.state": "stopped"},
		},
		"a template": {task: "vm: {name: web, template: true, ha: true}", refused: lines{"ha: a template never runs"}},
	})
}

func TestHAOptions(t *testing.T) {
	play(t, map[string]scenario{
		"only those named change": {
			given: haManaged, task: "vm: {name: web, ha: {max_relocate: 0, failback: true, comment: ' shop '}}",
			steps: lines{"update ha"}, writes: lines{editHA + "max_relocate=0"}, diff: lines{"ha.max_relocate: 0"},
			then: inHA(pairs{"max_restart": "3", "max_relocate": "0", "comment": "shop"}, true, 1),
		},
		"unset": {
			given: haManaged, task: "vm: {name: web, unset: [ha.comment, ha.max_relocate]}",
			steps: lines{"update ha"}, writes: lines{editHA + "delete=comment"}, then: inHA(pairs{"max_restart": "3"}, true, 1),
		},
		"unset does not join": {given: haRunning, task: "vm: {name: web, unset: [ha.comment]}", result: pairs{"ha.enabled": "false"}},
		"leaving keeps the power": {
			given: haManaged, task: "vm: {name: web, ha: false}", steps: lines{"update ha"}, then: inHA(nil, true, 1),
		},
		"leaving comes before a shutdown, which then needs no manager": {
			given: haManaged, setup: func(c *moduletest.Cluster) { c.HoldHA(true) }, task: "vm: {name: web, state: stopped, unset: [ha]}",
			steps: lines{"update ha", "stop"}, then: inHA(nil, false, 1),
		},
		"absent takes the resource along": {
			given: haManaged, task: "vm: {name: web, state: absent, ha: {max_restart: 9}}", steps: lines{"stop", "delete"},
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) { assert.Nil(t, c.HAResource(100)) },
		},
		"failback before PVE 9": {
			sim: pvesim.Options{Version: "8.4"}, task: "vm: {name: web, ha: {failback: false}}", refused: lines{"ha.failback: needs PVE 9.0"},
		},
		"a requested state":        {task: "vm: {name: web, ha: {state: started}}", refused: lines{"ha.state: is no option"}},
		"a comment beyond Latin-1": {task: "vm: {name: web, ha: {comment: 5 €}}", refused: lines{"ha.comment: has a character beyond Latin-1"}},
		"a comment that is lost":   {task: "vm: {name: web, ha: {comment: '0'}}", refused: lines{"ha.comment: is 0"}},
	})
}

func TestHAGroups(t *testing.T) {
	two := pvesim.Options{Nodes: 2, Version: "8.4"}
	groups := func(c *moduletest.Cluster) { c.AddHAGroup("here", "pve1:2,pve2"); c.AddHAGroup("there", "pve1,pve2:1") }
	container := lines{"ct 100 hostname=web", "start ct 100"}
	play(t, map[string]scenario{
		"one that prefers the guest's node": {
			sim: two, given: container, setup: groups, task: "container: {name: web, ha: {group: here}}",
			steps: lines{"update ha"}, then: inHA(pairs{"state": "started", "group": "here"}, true, 1),
		},
		"PVE 9 before the migration to rules": {
			sim: pvesim.Options{Nodes: 2}, given: haManaged, setup: groups, task: "vm: {name: web, ha: {group: here}}",
			steps: lines{"update ha"}, writes: lines{editHA + "group=here"},
		},
		"one that moves a VM": {
			sim: two, given: haRunning, setup: groups, task: "vm: {name: web, ha: {group: there}}",
			steps: lines{"update ha"}, warns: lines{"the group there has HA move VM web from pve1 to pve2"},
		},
		"one that would restart a container": {
			sim: two, given: container, setup: groups, task: "container: {name: web, ha: {group: there}}",
			refused: lines{"a container is restarted for that", "allow: [restart]"},
		},
		"one that would undo the migration": {
			sim: two, given: haRunning, setup: groups, task: "vm: {name: web, node: pve2, migrate: true, ha: {group: here}}",
			refused: lines{"`migrate` would move it back"},
		},
		"a missing one":            {sim: two, given: haStopped, task: "vm: {name: web, ha: {group: none}}", missing: lines{"there is no HA group none"}},
		"a cluster that has rules": {given: haStopped, task: "vm: {name: web, ha: {group: here}}", refused: lines{"ha.group: this cluster has no HA groups"}},
	})
}

func TestHAsErrorState(t *testing.T) {
	play(t, map[string]scenario{
		"started gets a guest out, whether the task names ha or not": {
			given: haStopped, setup: failToStart, task: "vm: {name: web, state: started}",
			steps: lines{"update ha", "start"}, writes: lines{recovery, startVM}, diff: lines{"ha.state: error -> disabled"},
			then: inHA(pairs{"state": "started"}, true, 1),
		},
		"new options come before the start": {
			given: haStopped, setup: failToStart, task: "vm: {vmid: 100, state: started, ha: {max_restart: 5}}",
			steps: lines{"update ha", "update ha", "start"}, writes: lines{recovery, editHA + "max_restart=5", startVM},
		},
		"stopped gets it out too": {
			given: haStopped, setup: failToStart, task: "vm: {name: web, state: stopped, ha: true}",
			steps: lines{"update ha", "update ha"}, then: inHA(pairs{"state": "stopped"}, false, 0),
		},
		"leaving needs no recovery": {
			given: haStopped, setup: failToStart, task: "vm: {name: web, state: started, ha: false}",
			steps: lines{"update ha", "start"}, then: inHA(nil, true, 1),
		},
		"present only warns": {given: haStopped, setup: failToStart, task: "vm: {name: web, ha: true}", warns: lines{"is in HA's `error` state"}},
		"and can change nothing": {
			given: haStopped, setup: failToStart, task: "vm: {name: web, cores: 2, ha: {max_restart: 5}}",
			refused: lines{"ha: VM web (100) is in HA's `error` state", "`state: started`"},
		},
		"a running guest is not stopped unasked": {
			given: haStopped, setup: failToStop, task: "vm: {name: web, state: started}", warns: lines{"`allow: [restart]`"},
		},
		"but when that is allowed": {
			given: haStopped, setup: failToStop, task: "vm: {name: web, state: started, allow: [restart]}",
			steps: lines{"update ha", "start"}, then: inHA(pairs{"state": "started"}, true, 2),
		},
		"and to be destroyed": {
			given: haStopped, setup: failToStop, task: "vm: {name: web, state: absent}", steps: lines{"update ha", "delete"},
		},
	})
}

func TestHANeedsOnlyTheRootPathAndTheFirewallOnlyTheGuest(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, filtered...)
	small := c.AsToken("small", pairs{"/vms/100": "VM.Audit,VM.Config.Network"})
	small.Converge(task(firewallTask("enable: true, rules: [" + sshRule + "]")))

	c.Do("POST", "/access/roles", "roleid=ha", "privs=Sys.Audit")
	c.Do("PUT", "/access/acl", "path=/", "roles=ha", "users=small@pve", "propagate=0")
	both := task("vm: {name: web, ha: true, firewall: {rules: []}}")
	small.Refused(both, false, "ha: needs Sys.Console on /")
	c.Do("PUT", "/access/roles/ha", "privs=Sys.Audit,Sys.Console")
	small.Converge(both)
	assert.NotNil(t, c.HAResource(100))
}

func TestAStartThatHAGivesUpOnFailsAtOnce(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"vm":        "vm: {name: web, vmid: 100, node: pve1, state: started, ha: true}",
		"container": "container: {name: web, vmid: 100, node: pve1, ostemplate: $OS, rootfs: 'nfs:1', state: started, ha: true}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, pvesim.Options{Nodes: 2})
			c.FailHAStart(100, true)
			for range 2 { // the second run takes it out of that state, and tries again
				result := c.Run(task(text), false)
				require.True(t, result.Failed())
				assert.Regexp(t, "^state: HA could not start .* web \\(100\\) and has put it in the `error` state .*UPID:", result.Text("msg"))
				assert.Equal(t, "error", c.HAState(100))
			}
			c.FailHAStart(100, false)
			c.Converge(task(text))
			assert.True(t, c.Guests()[0].Running)
		})
	}
}

func TestATaskThatDoesNotNameHAAlsoFailsAtOnceWhenHAGivesUp(t *testing.T) {
	forEachSubject(t, func(t *testing.T, c *moduletest.Cluster, s subject) {
		prepare(c, joinHA+"sid=100 state=stopped")
		c.FailHAStart(100, true)
		start := task(s.module + ": {name: db, state: started}")
		assert.Regexp(t, "^state: HA could not start .* `error` state", c.Run(start, false).Text("msg"))
		assert.Equal(t, "error", c.HAState(100))

		c.FailHAStart(100, false)
		c.Converge(start)
		assert.True(t, c.Guests()[0].Running)

		// A lock that comes with the request keeps HA from stopping the guest.
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if strings.HasSuffix(r.Path, "/status/shutdown") {
				c.SetConfig(100, "lock", "backup")
			}
			return pvesim.None
		})
		assert.Regexp(t, "^state: HA could not stop .* `error` state", c.Run(task(s.module+": {name: db, state: stopped}"), false).Text("msg"))
	})
}

func TestAMigrationThatFailsUnderHAFailsTheTaskAtOnce(t *testing.T) {
	t.Parallel()
	for module, kind := range map[string]struct{ guest, slot, blocker string }{
		"vm":        {"vm 100", "ide2", "local:iso/debian-12.iso,media=cdrom"},
		"container": {"ct 100", "mp0", "/srv/media,mp=/media"},
	} {
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, threeNodes, kind.guest, joinHA+"sid=100 state=stopped")
			c.Intercept(func(r pvesim.Request) pvesim.Fault {
				if strings.HasSuffix(r.Path, "/migrate") && r.Method == http.MethodPost {
					c.SetConfig(100, kind.slot, kind.blocker)
				}
				return pvesim.None
			})
			migrate := task(module + ": {vmid: 100, node: pve2, migrate: true, timeout: 60}")
			assert.Regexp(t, "^HA has not moved .* to pve2: migration aborted .*UPID:", c.Run(migrate, false).Text("msg"))
			assert.Equal(t, "pve1", c.Guests()[0].Node)

			c.SetConfig(100, kind.slot, "")
			blind := c.AsToken("blind", pairs{"/vms": "VM.Audit,VM.Migrate"}) // it cannot see root's tasks, and so has to wait
			impatient := task(module + ": {vmid: 100, node: pve2, migrate: true, timeout: 1}")
			assert.Regexp(t, "^HA has not moved .* to pve2: timed out; see `ha-manager status`", blind.Run(impatient, false).Text("msg"))
			c.Idle()
			assert.Equal(t, "pve1", c.Guests()[0].Node)

			c.Intercept(nil)
			c.SetConfig(100, kind.slot, "")
			c.Converge(migrate) // the failed task is still listed
			assert.Equal(t, "pve2", c.Guests()[0].Node)
		})
	}
}
