package faults_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// restoreDrills are the subjects for a restore and for raw lines. tests/guests has the faults of SSH itself.
func restoreDrills() []subject {
	const vm, container = "vm: {name: g, vmid: 900, node: pve1, " + oneDisk, "container: {name: g, vmid: 900, node: pve1, " + oneMount
	const archive = "'local:backup/vzdump-"
	return []subject{
		drill("restore-a-vm", vm+"}",
			"vm: {name: h, vmid: 100, restore: "+archive+"qemu-900-2026_01_01-00_00_00.vma', cores: 2, state: started}").withBackup(),
		drill("restore-a-container", container+"}",
			"container: {name: h, restore: "+archive+"lxc-900-2026_01_01-00_00_00.tar', rootfs: {storage: nfs, size: 2G}, state: started}").withBackup(),
		drill("edit-raw-lines-in-use", container+", state: started}", "container: {name: g, state: started, allow: [restart], lxc: {cap.drop: [a, b]}}"),
	}
}

// withBackup backs up guest 900 at a fixed time, which gives the backup a fixed ID.
func (s subject) withBackup() subject {
	plain := s.cluster
	s.cluster = func(t testing.TB, options pvesim.Options) *moduletest.Cluster {
		c := plain(t, options)
		c.SetBackupTime(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
		c.Do("POST", "/nodes/pve1/vzdump", "vmid=900", "storage=local")
		c.Idle()
		return c
	}
	return s
}

func TestAFailedRestoreLeavesNoVMBehind(t *testing.T) {
	t.Parallel()
	s := restoreDrills()[0]
	c := s.cluster(t, pvesim.Options{})
	run := func(task moduletest.Task) moduletest.Result { return c.Run(task, false) }
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Params.Has("archive") {
			return pvesim.FailTask
		}
		return pvesim.None
	})
	require.ErrorContains(t, s.play(c, run), "restore VM h")
	c.Intercept(nil)
	require.NoError(t, s.play(c, run), "the rerun")
	require.Equal(t, c.ReadData(900, "scsi0"), c.ReadData(100, "scsi0"))
}
