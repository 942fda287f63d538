package forks_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/proofs/internal/fork"
	"idem.pve/tests/pvesim"
)

func TestFiveRestoreOneGuest(t *testing.T) {
	t.Parallel()
	const vm, container = "vm: {name: base, vmid: 900, disks: {scsi0: {storage: local-lvm, size: 1G}}}", "container: {name: base, vmid: 900, " + newContainer + "}"
	for name, tc := range map[string]struct{ original, task, storage, slot string }{
		"a VM":                      {vm, "vm: {name: g", "local", "scsi0"},
		"a VM by VMID":              {vm, "vm: {name: g, vmid: 100", "local", "scsi0"},
		"a VM from a backup server": {vm, "vm: {name: g", "pbs", "scsi0"},
		"a container":               {container, "container: {name: g", "local", "rootfs"},
	} {
		rounds(t, name, func(c *track) {
			c.given(tc.original)
			c.AddPBS("pbs")
			c.WriteData(900, tc.slot, "saved")
			c.race(numbered(5, fmt.Sprintf("%s, restore: '%s', state: started}", tc.task, c.AddBackup(900, tc.storage, 0, ""))))
			c.holds(2, "g", "base")
			require.Equal(c.T, "saved", c.ReadData(c.guest("g").VMID, tc.slot))
			require.Equal(c.T, 1, c.guest("g").Starts)
		})
	}
}

func TestTheLoserOfARaceWaitsForTheRestoreThatWon(t *testing.T) {
	t.Parallel()
	c := &track{Cluster: moduletest.New(t, pvesim.Options{})}
	c.given("vm: {name: base, vmid: 900, disks: {scsi0: {storage: local-lvm, size: 1G}}}")
	restore := task("vm: {name: g, restore: '%s'}", c.AddBackup(900, "local", 0, ""))

	var writes atomic.Int32
	loserHasPlanned, winnerRestores := make(chan struct{}), make(chan struct{})
	noteRestore := sync.OnceFunc(func() { close(winnerRestores) })
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		switch {
		case r.Method == http.MethodPost:
			switch writes.Add(1) {
			case 1:
				close(loserHasPlanned)
				<-winnerRestores
			case 2:
				return pvesim.HoldTask
			default: // the loser has not waited
				c.ReleaseTasks()
			}
		case strings.Contains(r.Path, "/tasks/UPID"):
			noteRestore()
		case r.Path == "/nodes/pve1/tasks": // the loser has begun to wait
			c.ReleaseTasks()
		}
		return pvesim.None
	})
	loser := fork.Start(c.Cluster, restore)
	<-loserHasPlanned
	won, lost := fork.Start(c.Cluster, restore).Result(), loser.Result()

	assert.True(t, won.Changed(), won.Text("msg"))
	assert.Equal(t, won.Text("vmid"), lost.Text("vmid"), "the vmid that the loser returned")
	c.holds(2, "g", "base")
	c.Settled(restore)
}

func TestForksEditRawLinesBesideTheAPI(t *testing.T) {
	t.Parallel()
	rounds(t, "each its own key", func(c *track) {
		c.inStep = false // a write by SSH is no request, so it would never arrive
		c.given("container: {name: g, vmid: 100, " + newContainer + "}")
		c.race(append(numbered(4, "container: {name: g, lxc: {net.#.type: empty}}"), numbered(4, "disk: {guest: g, slot: mp#, storage: nfs, size: 1G, path: /#}")...))
		c.holds(5, "g")
		require.ElementsMatch(c.T, []string{"lxc.net.1.type: empty", "lxc.net.2.type: empty", "lxc.net.3.type: empty", "lxc.net.4.type: empty"}, c.RawLines(100))
	})
	rounds(t, "all the same key", func(c *track) {
		c.given("container: {name: g, vmid: 100, " + newContainer + "}")
		c.race(numbered(5, "container: {name: g, lxc: {cap.drop: [mknod, sys_time]}}"))
		require.Equal(c.T, []string{"lxc.cap.drop: mknod", "lxc.cap.drop: sys_time"}, c.RawLines(100))
	})
}

func TestRawLinesWaitForABackupThatBeginsMeanwhile(t *testing.T) {
	t.Parallel()
	c := &track{Cluster: moduletest.New(t, pvesim.Options{})}
	c.given("container: {name: g, vmid: 100, " + newContainer + "}")
	begin := sync.OnceFunc(func() {
		finish := c.StartBackup(100, "local", "backup")
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if r.Path == "/nodes/pve1/tasks" { // the task has begun to wait
				assert.NoError(t, finish())
			}
			return pvesim.None
		})
	})
	c.InterceptSSH(func(r pvesim.SSHRequest) pvesim.Fault {
		if begin(); r.Operation == "Rename" {
			assert.Empty(t, c.Config(100)["lock"], "written under the backup's lock")
		}
		return pvesim.None
	})
	c.given("container: {name: g, lxc: {kmsg: 0}}")
	require.Equal(t, []string{"lxc.kmsg: 0"}, c.RawLines(100))
}
