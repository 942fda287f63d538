package faults_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func given(t *testing.T, task string) *witness {
	t.Helper()
	return drill("", task).start(t)
}

func (w *witness) succeeds(text string) moduletest.Result {
	w.T.Helper()
	result := w.run(moduletest.Parse(text))
	require.False(w.T, result.Failed(), result.Text("msg"))
	return result
}

func (w *witness) fails(text string, parts ...string) moduletest.Result {
	w.T.Helper()
	result := w.run(moduletest.Parse(text))
	require.True(w.T, result.Failed(), "%s succeeded", text)
	for _, part := range parts {
		require.Contains(w.T, result.Text("msg"), part)
	}
	return result
}

// always injects a fault into every write whose path ends so.
func (w *witness) always(f pvesim.Fault, suffix string) {
	w.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Method != http.MethodGet && strings.HasSuffix(r.Path, suffix) {
			return f
		}
		return pvesim.None
	})
}

const (
	vm100        = "vm: {name: g, vmid: 100, node: pve1, " + oneDisk
	container100 = "container: {name: g, vmid: 100, node: pve1, " + oneMount
)

func TestAFaultThatLastsEndsTheRun(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]pvesim.Fault{"broke": pvesim.Refuse, "595": pvesim.Status595, "can't lock file": pvesim.LockTimeout} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := given(t, vm100+"}")
			w.always(f, "/config")
			result := w.fails("vm: {name: g, cores: 2, timeout: 2}", name, "still so after trying for")
			require.False(t, result.Changed())
			require.Less(t, len(w.Writes()), 20, "the pauses must grow")
		})
	}
}

func TestALockWithoutATaskIsReported(t *testing.T) {
	t.Parallel()
	t.Run("to a login that sees all tasks", func(t *testing.T) {
		t.Parallel()
		w := given(t, container100+"}")
		w.SetConfig(100, "lock", "backup")
		w.Settled(moduletest.Parse(container100 + "}"))
		result := w.fails("container: {name: g, cores: 2}", "is locked (backup)", "seems to have died", "`pct unlock 100` on pve1")
		require.NotContains(t, result.Text("msg"), "destroy")
		require.Empty(t, w.Writes())
	})
	t.Run("to one that does not", func(t *testing.T) {
		t.Parallel()
		w := given(t, vm100+"}")
		w.SetConfig(100, "lock", "snapshot")
		w.Cluster = w.AsToken("small", map[string]string{"/vms": "VM.Audit,VM.Config.CPU"})
		w.fails("vm: {name: g, cores: 2, timeout: 1}", "is locked (snapshot)", "Sys.Audit on /nodes/pve1", "`qm unlock 100` on pve1")
		require.Empty(t, w.Writes())
	})
}

func TestAWriteThatFailedHalfWayIsFinished(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ given, task string }{
		"VM": {vm100 + "}", "vm: {name: g, disks: {scsi1: {storage: local-lvm, size: 1G}, scsi2: {storage: vg, size: 2G}}}"},
		"container": {container100 + "}",
			"container: {name: g, mounts: {mp1: {storage: local-lvm, size: 1G, path: /b}, mp2: {storage: vg, size: 2G, path: /c}}}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			calm, w := given(t, tc.given), given(t, tc.given)
			for _, c := range []*witness{calm, w} {
				c.Do("POST", "/storage", "storage=vg", "type=lvm", "vgname=vg", "content=images,rootdir")
			}
			calm.succeeds(tc.task)
			before := len(w.Volumes())
			w.SetCapacity("vg", 1<<30)
			w.fails(tc.task, "free space")
			require.Len(t, w.Volumes(), before+1, "the first volume was made")
			w.guests()
			w.SetCapacity("vg", 1<<40)
			w.succeeds(tc.task)
			require.Equal(t, calm.state(), w.state())
		})
	}
	t.Run("with nothing else left to write", func(t *testing.T) {
		t.Parallel()
		w := given(t, vm100+"}")
		_, err := w.Call("PUT", "/nodes/pve1/qemu/100/config", map[string]string{"scsi1": "local-lvm:1", "scsi2": "local-lvm:1,format=qcow2"})
		require.Error(t, err)
		held := w.Pending(100)["scsi1"]
		require.NotEmpty(t, held)
		w.succeeds("disk: {guest: g, slot: scsi1, storage: local-lvm, size: 1G}")
		require.Equal(t, held, w.Config(100)["scsi1"])
		require.Len(t, w.Volumes(), 2)
	})
}

func TestAFailedRunPutsBackPowerAndProtection(t *testing.T) {
	t.Parallel()
	w := given(t, container100+", state: started, protection: true}")
	w.always(pvesim.FailTask, "/move_volume")
	w.fails("container: {name: g, protection: true, allow: [restart], mounts: {mp0: {storage: nfs}}}", "move mp0")
	require.True(t, w.Guests()[0].Running)

	w.Do("POST", "/storage", "storage=vg", "type=lvm", "vgname=vg", "content=rootdir")
	w.SetCapacity("vg", 1<<30)
	w.fails("disk: {guest: g, slot: mp1, storage: vg, size: 2G, path: /b, protection: true}", "free space")
	require.Contains(t, w.Writes(), "PUT lxc/100/config protection=0")
	require.Equal(t, "1", w.Config(100)["protection"])

	const restart = "container: {name: g, allow: [restart], features: {nesting: true}}"
	w.always(pvesim.FailTask, "/start")
	result := w.fails(restart, "was shut down, and did not start again")
	require.Contains(t, result.Text("warnings"), "could not be undone")
}

func TestAFailedRunNamesTheVolumeThatItLeavesDetached(t *testing.T) {
	t.Parallel()
	w := given(t, container100+"}")
	w.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Params.Get("delete") == "unused0" {
			return pvesim.Status595
		}
		return pvesim.None
	})
	result := w.fails("disk: {guest: g, slot: mp0, state: absent, timeout: 1}")
	require.Contains(t, result.Text("warnings"), w.Config(100)["unused0"]+" was on its way out of mp0")
}

func TestAFailedRunNamesAVolumeWhoseDetachItCouldNotConfirm(t *testing.T) {
	t.Parallel()
	w := given(t, container100+"}")
	var wrote atomic.Bool
	w.Intercept(func(r pvesim.Request) pvesim.Fault {
		switch {
		case wrote.Load():
			return pvesim.Status595
		case r.Method != http.MethodGet:
			wrote.Store(true)
			return pvesim.LoseReply
		}
		return pvesim.None
	})
	result := w.fails("disk: {guest: g, slot: mp0, state: absent}")
	require.NotEmpty(t, w.Config(100)["unused0"])
	require.Contains(t, result.Text("warnings"), w.Config(100)["unused0"]+" was on its way out of mp0")
}

func TestATokenWithoutRightsIsNoProofThatAGuestIsGone(t *testing.T) {
	t.Parallel()
	w := given(t, vm100+"}")
	require.Empty(t, w.succeeds("vm: {name: other, state: absent}")["warnings"])
	w.Cluster = w.AsToken("new", nil)
	require.Contains(t, w.succeeds("vm: {name: g, state: absent}").Text("warnings"), "may only be hidden")
}

func TestARemovalWaitsForTheGuestThatAKilledRunIsMaking(t *testing.T) {
	t.Parallel()
	w := given(t, vm100+"}")
	_, struck := w.disturb(moduletest.Parse("vm: {name: h, node: pve1, "+oneDisk+"}"), point{request: "POST/nodes/pve1/qemu"}, fault{inject: pvesim.HoldTask, kill: true})
	require.True(t, struck)
	w.releaseOnceAwaited()
	require.Equal(t, []string{"delete"}, w.succeeds("vm: {name: h, state: absent}").Steps())
	require.Len(t, w.Guests(), 1)
}

// These are the gaps between two requests that no rerun can see into. docs/reliability.md lists them.
func TestWhatAKillLeaves(t *testing.T) {
	t.Parallel()
	kill := func(w *witness, task, request string, nth int) {
		_, struck := w.disturb(moduletest.Parse(task), point{request: fmt.Sprintf(request, "/nodes/pve1/lxc/100"), nth: nth},
			fault{inject: pvesim.Status595, kill: true, signal: true})
		require.True(w.T, struck)
	}
	t.Run("a mount that was to be destroyed stays as unused", func(t *testing.T) {
		t.Parallel()
		w := given(t, container100+"}")
		const task = "disk: {guest: g, slot: mp0, state: absent}"
		kill(w, task, "PUT%s/config", 1)
		w.Settled(moduletest.Parse(task))
		require.Equal(t, "local-lvm:vm-100-disk-1", w.Config(100)["unused0"])
		w.succeeds("disk: {guest: g, slot: unused0, state: absent}")
		require.Len(t, w.Volumes(), 1)
	})
	t.Run("a guest that was stopped for a change starts only if the task says started", func(t *testing.T) {
		t.Parallel()
		w := given(t, container100+", state: started}")
		const task = "container: {name: g, allow: [restart], mounts: {mp0: {storage: nfs}}"
		kill(w, task+"}", "POST%s/move_volume", 0)
		w.succeeds(task + "}")
		require.Contains(t, w.Config(100)["mp0"], "nfs:")
		require.False(t, w.Guests()[0].Running)
		w.succeeds(task + ", state: started}")
		require.True(t, w.Guests()[0].Running)
	})
	t.Run("a lifted protection is off until the rerun", func(t *testing.T) {
		t.Parallel()
		w := given(t, container100+", protection: true}")
		const task = "disk: {guest: g, slot: mp0, backup: true, protection: true}"
		kill(w, task, "PUT%s/config", 1)
		require.Equal(t, "0", w.Config(100)["protection"])
		w.succeeds(task)
		require.Equal(t, "1", w.Config(100)["protection"])
	})
}
