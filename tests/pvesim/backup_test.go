package pvesim_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

const (
	vzdump = "/nodes/pve1/vzdump"
	day    = 24 * time.Hour
)

// A subject is one of the two guests that startWithGuests makes.
type subject struct {
	kind, root, nameKey string
	vmid                int
}

var (
	subjectVM = subject{"qemu", "scsi0", "name", 100}
	subjectCT = subject{"lxc", "rootfs", "hostname", 200}
)

func (s subject) id() string   { return strconv.Itoa(s.vmid) }
func (s subject) list() string { return "/nodes/pve1/" + s.kind }
func (s subject) path() string { return s.list() + "/" + s.id() }

func (s subject) backup(storage string) params { return params{"vmid": s.id(), "storage": storage} }

// restore returns the parameters that restore an archive under a VMID, over whatever is there.
func (s subject) restore(archive string, vmid int) params {
	p := params{"vmid": strconv.Itoa(vmid), "storage": "local-lvm", "force": "1", "archive": archive}
	if s == subjectCT {
		delete(p, "archive")
		p["ostemplate"], p["restore"] = archive, "1"
	}
	return p
}

func startWithGuests(t *testing.T, o pvesim.Options) *client {
	t.Helper()
	c := start(t, o)
	c.sim.AddPBS("pbs")
	c.call("POST", subjectVM.list(), params{"vmid": "100", "name": "web", "scsi0": "local-lvm:1"})
	c.call("POST", subjectCT.list(), params{
		"vmid": "200", "hostname": "web", "rootfs": "local-lvm:1", "unprivileged": "1",
		"mp0": "local-lvm:1,mp=/kept,backup=1", "mp1": "local-lvm:1,mp=/lost",
		"ostemplate": "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst",
	})
	return c
}

func forBothKinds(t *testing.T, o pvesim.Options, test func(*testing.T, *client, subject)) {
	t.Helper()
	for _, s := range []subject{subjectVM, subjectCT} {
		t.Run(s.kind, func(t *testing.T) { test(t, startWithGuests(t, o), s) })
	}
}

func backupIDs(backups []pvesim.Backup) (ids []string) {
	for _, b := range backups {
		ids = append(ids, b.ID)
	}
	return ids
}

func TestRestoreBringsBackTheData(t *testing.T) {
	for _, o := range []pvesim.Options{{}, {Version: "8.4", Storage: "zfspool"}, {Storage: "dir"}} {
		forBothKinds(t, o, func(t *testing.T, c *client, s subject) {
			for i, storage := range []string{"local", "pbs"} {
				c.sim.WriteData(s.vmid, s.root, "before")
				require.Equal(t, "OK", c.exit(c.do("POST", vzdump, s.backup(storage))))
				c.sim.WriteData(s.vmid, s.root, "after")
				for _, vmid := range []int{300 + i, s.vmid} {
					require.Equal(t, "OK", c.exit(c.do("POST", s.list(), s.restore(c.sim.Backups(storage)[0].ID, vmid))))
					assert.Equal(t, "before", c.sim.ReadData(vmid, s.root))
					assert.Equal(t, "web", c.sim.Config(vmid)[s.nameKey])
				}
			}
		})
	}
}

func TestAMountWithoutBackupComesBackEmpty(t *testing.T) {
	c := startWithGuests(t, pvesim.Options{})
	c.call("POST", subjectCT.list(), subjectCT.restore(c.sim.AddBackup(200, "local", 0, ""), 201))
	assert.Equal(t, c.sim.ReadData(200, "mp0"), c.sim.ReadData(201, "mp0"))
	assert.NotEqual(t, c.sim.ReadData(200, "mp1"), c.sim.ReadData(201, "mp1"))
}

func TestAGuestHasNoNameWhileItIsRestored(t *testing.T) {
	for _, tc := range []struct {
		subject
		storage string
		want    params
	}{
		{subjectVM, "local", params{"memory": "128"}},
		{subjectVM, "pbs", params{"memory": "128", "lock": "create"}},
		{subjectCT, "local", params{"lock": "create"}},
	} {
		c := startWithGuests(t, pvesim.Options{})
		archive := c.sim.AddBackup(tc.vmid, tc.storage, 0, "")
		for _, vmid := range []int{300, tc.vmid} {
			task := c.doUnder(pvesim.HoldTask, "POST", tc.list(), tc.restore(archive, vmid))
			assert.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, tc.want, c.sim.Config(vmid)) }, time.Minute, time.Millisecond)
			c.sim.ReleaseTasks()
			assert.Equal(t, "OK", c.exit(task))
			assert.Equal(t, "web", c.sim.Config(vmid)[tc.nameKey])
		}
	}
}

func TestAFailedRestoreLosesTheOldGuest(t *testing.T) {
	forBothKinds(t, pvesim.Options{}, func(t *testing.T, c *client, s subject) {
		restore := s.restore(c.sim.AddBackup(s.vmid, "local", 0, ""), s.vmid)
		assert.Contains(t, c.exit(c.doUnder(pvesim.FailTask, "POST", s.list(), restore)), "simulated failure")
		assert.Equal(t, map[subject]params{subjectVM: {"memory": "128"}}[s], c.sim.Config(s.vmid))
		assert.NotContains(t, fmt.Sprint(c.sim.Volumes()), "vm-"+s.id())
	})
}

func TestADeadWorkerLeavesTheLockOfARestore(t *testing.T) {
	forBothKinds(t, pvesim.Options{}, func(t *testing.T, c *client, s subject) {
		data := c.sim.ReadData(s.vmid, s.root)
		assert.Equal(t, 500, c.doUnder(pvesim.DeadWorker, "POST", s.list(), s.restore(c.sim.AddBackup(s.vmid, "local", 0, ""), s.vmid)).Status)
		assert.Equal(t, "create", c.sim.Config(s.vmid)["lock"])
		assert.Equal(t, data, c.sim.ReadData(s.vmid, s.root))
	})
}

func TestFaultsOfABackup(t *testing.T) {
	forBothKinds(t, pvesim.Options{}, func(t *testing.T, c *client, s subject) {
		c.call("POST", s.path()+"/status/start", nil)
		c.call("PUT", "/storage/local", params{"prune-backups": "keep-last=1"})
		old, before := c.sim.AddBackup(s.vmid, "local", day, ""), c.sim.Config(s.vmid)
		for fault, cause := range map[pvesim.Fault]string{pvesim.FailTask: "simulated failure", pvesim.LockTimeout: "can't lock file"} {
			task := c.doUnder(fault, "POST", vzdump, s.backup("local"))
			assert.Equal(t, "job errors", c.exit(task))
			assert.Contains(t, c.log(task), "ERROR: Backup of VM "+s.id()+" failed - "+cause)
		}
		assert.Equal(t, 500, c.doUnder(pvesim.DeadWorker, "POST", vzdump, s.backup("local")).Status)
		assert.Equal(t, []string{old}, backupIDs(c.sim.Backups("local")))
		assert.Equal(t, before, c.sim.Config(s.vmid))
		assert.Empty(t, c.sim.Snapshots(s.vmid))

		_, err := c.under(pvesim.LoseReply, "POST", vzdump, s.backup("local"))
		require.Error(t, err)
		c.sim.Idle()
		require.Len(t, c.sim.Backups("local"), 1)
		assert.NotEqual(t, old, c.sim.Backups("local")[0].ID)
	})
}

func TestTheLocksOfAContainersBackup(t *testing.T) {
	c := startWithGuests(t, pvesim.Options{})
	c.call("POST", subjectCT.path()+"/status/start", nil)
	before := c.sim.Config(200)
	for _, tc := range []struct{ lock, state, refusal string }{
		{"snapshot", "prepare", "can't lock file"},
		{"backup", "", "CT is locked (backup)"},
		{"snapshot-delete", "delete", "CT is locked (snapshot-delete)"},
	} {
		finish := c.sim.StartBackup(200, "local", tc.lock)
		assert.Equal(t, tc.lock, c.sim.Config(200)["lock"])
		require.Equal(t, []string{"vzdump"}, c.sim.SnapshotNames(200))
		assert.Equal(t, tc.state, c.sim.Snapshots(200)[0].State)
		assert.Contains(t, c.do("PUT", subjectCT.path()+"/config", params{"cores": "2"}).Reason, tc.refusal)
		require.NoError(t, finish())
		assert.Equal(t, before, c.sim.Config(200))
		assert.Empty(t, c.sim.Snapshots(200))
	}
	assert.Len(t, c.sim.Backups("local"), 3)
}

func TestAStoppedVMRunsDuringItsBackup(t *testing.T) {
	c := startWithGuests(t, pvesim.Options{})
	want := pvesim.Guest{VMID: 100, Type: "qemu", Node: "pve1", Name: "web"}
	finish := c.sim.StartBackup(100, "local", "backup")
	status := c.do("GET", subjectVM.path()+"/status/current", nil).object()
	assert.Subset(t, status, map[string]any{"status": "running", "qmpstatus": "prelaunch"})
	require.NoError(t, finish())
	assert.Equal(t, want, c.sim.Guests()[0])

	finish = c.sim.StartBackup(100, "local", "backup")
	c.call("POST", subjectVM.path()+"/status/start", nil)
	require.NoError(t, finish())
	want.Running, want.Starts = true, 1
	assert.Equal(t, want, c.sim.Guests()[0])
}

func TestHALeavesAStoppedVMToItsBackup(t *testing.T) {
	c := startWithGuests(t, pvesim.Options{})
	finish := c.sim.StartBackup(100, "local", "backup")
	c.call("POST", "/cluster/ha/resources", params{"sid": "vm:100", "state": "stopped"})
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Subset(t, c.do("GET", subjectVM.path()+"/status/current", nil).object()["ha"], map[string]any{"state": "stopped"})
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, finish())
}

func TestStopModeRestartsTheGuest(t *testing.T) {
	forBothKinds(t, pvesim.Options{}, func(t *testing.T, c *client, s subject) {
		c.call("POST", s.path()+"/status/start", nil)
		c.call("POST", vzdump, params{"vmid": s.id(), "mode": "stop"})
		assert.Contains(t, c.sim.Guests(), pvesim.Guest{VMID: s.vmid, Type: s.kind, Node: "pve1", Name: "web", Running: true, Starts: 2})
	})
}

func TestOneBackupRunsOnANode(t *testing.T) {
	c := startWithGuests(t, pvesim.Options{})
	finish := c.sim.StartBackup(100, "local", "backup")
	_, err := c.sim.Call("POST", vzdump, params{"vmid": "200", "lockwait": "0"})
	require.Error(t, err)
	waiting := c.do("POST", vzdump, subjectCT.backup("local"))
	require.NoError(t, finish())
	assert.Equal(t, "OK", c.exit(waiting))
	assert.Len(t, c.sim.Backups("local"), 2)
}

func TestTwoBackupsWithinOneSecond(t *testing.T) {
	c := startWithGuests(t, pvesim.Options{})
	c.sim.SetBackupTime(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	for _, notes := range []string{"first", "second"} {
		c.call("POST", vzdump, params{"vmid": "100", "storage": "local", "notes-template": notes})
	}
	require.Equal(t, []string{"local:backup/vzdump-qemu-100-2026_01_01-00_00_00.vma"}, backupIDs(c.sim.Backups("local")))
	assert.Equal(t, "second", c.sim.Backups("local")[0].Notes)

	c.call("POST", vzdump, subjectVM.backup("pbs"))
	assert.Equal(t, "job errors", c.exit(c.do("POST", vzdump, subjectVM.backup("pbs"))))
	assert.Equal(t, []string{"pbs:backup/vm/100/2026-01-01T00:00:00Z"}, backupIDs(c.sim.Backups("pbs")))
}

func TestBackupsOnAPBS(t *testing.T) {
	const content = "/nodes/pve1/storage/pbs/content"
	c := startWithGuests(t, pvesim.Options{})
	protected, old := c.sim.AddBackup(200, "pbs", 3*day, "one\ntwo"), c.sim.AddBackup(200, "pbs", 2*day, "")
	c.call("PUT", content+"/"+protected, params{"protected": "1"})
	list := c.do("GET", content, nil)
	assert.Equal(t, []any{protected, old}, list.column("volid"))
	assert.Equal(t, []any{"pbs-ct", "pbs-ct"}, list.column("format"))
	assert.Equal(t, []any{"one", nil}, list.column("notes"))
	assert.Subset(t, c.do("GET", content+"/"+protected, nil).object(), map[string]any{"notes": "one\ntwo", "protected": true})
	assert.Contains(t, c.do("GET", vzdump+"/extractconfig", params{"volume": old}).text(), "hostname: web\n")
	assert.Contains(t, c.exit(c.do("DELETE", content+"/"+protected, nil)), "protected")

	c.call("POST", vzdump, params{"vmid": "200", "storage": "pbs", "prune-backups": "keep-last=1"})
	assert.Len(t, c.sim.Backups("pbs"), 2)
	assert.NotContains(t, backupIDs(c.sim.Backups("pbs")), old)
	assert.Contains(t, c.exit(c.do("DELETE", content+"/"+old, nil)), "does not exist")
	assert.Equal(t, "got unexpected backup format 'pbs-ct'", c.exit(c.do("POST", subjectVM.list(), subjectVM.restore(protected, 300))))
}

func TestALimitedLoginProtectsFiveBackups(t *testing.T) {
	c := startWithGuests(t, pvesim.Options{})
	small := c.smallToken("small", params{"/vms": "PVEVMUser", "/storage": "PVEDatastoreUser"})
	for _, want := range []string{"OK", "OK", "OK", "OK", "OK", "job errors"} {
		assert.Equal(t, want, c.exit(small.do("POST", vzdump, params{"vmid": "100", "storage": "local", "protected": "1"})))
	}
}

func TestOnlyPVE8HasMaxfiles(t *testing.T) {
	for version, want := range map[string]int{"8.4": 200, "9.0": 400} {
		c := startWithGuests(t, pvesim.Options{Version: version})
		old := c.sim.AddBackup(100, "local", day, "")
		assert.Equal(t, want, c.do("POST", vzdump, params{"vmid": "100", "maxfiles": "1"}).Status)
		c.sim.Idle()
		require.Len(t, c.sim.Backups("local"), 1)
		assert.Equal(t, want == 400, c.sim.Backups("local")[0].ID == old)
	}
}

func TestABackupFailsOnAFullStorage(t *testing.T) {
	c := startWithGuests(t, pvesim.Options{})
	c.sim.SetCapacity("local", 1)
	task := c.do("POST", vzdump, subjectVM.backup("local"))
	assert.Equal(t, "job errors", c.exit(task))
	assert.Contains(t, c.log(task), "No space left on device")
}

func TestRollbackBringsBackTheData(t *testing.T) {
	forBothKinds(t, pvesim.Options{}, func(t *testing.T, c *client, s subject) {
		for _, name := range []string{"zulu", "alpha"} {
			c.sim.WriteData(s.vmid, s.root, name)
			c.call("POST", s.path()+"/snapshot", params{"snapname": name})
		}
		assert.Equal(t, []string{"zulu", "alpha"}, c.sim.SnapshotNames(s.vmid))
		c.call("POST", s.path()+"/snapshot/zulu/rollback", nil)
		assert.Equal(t, "zulu", c.sim.ReadData(s.vmid, s.root))
	})
}

func TestAVolumeChainRollsBackOnlyToItsNewestSnapshot(t *testing.T) {
	c := start(t, pvesim.Options{Storage: "lvm-qcow2"})
	c.call("POST", subjectVM.list(), params{"vmid": "100", "scsi0": "local-lvm:1"})
	c.sim.AddSnapshot(100, "one")
	c.sim.AddSnapshot(100, "two")
	assert.Contains(t, c.exit(c.do("POST", subjectVM.path()+"/snapshot/one/rollback", nil)), "not most recent snapshot on 'vm-100-disk-0.qcow2'")
	assert.Equal(t, "OK", c.exit(c.do("POST", subjectVM.path()+"/snapshot/two/rollback", nil)))
}

func TestWhatAFailedSnapshotTaskLeaves(t *testing.T) {
	forBothKinds(t, pvesim.Options{}, func(t *testing.T, c *client, s subject) {
		c.sim.AddSnapshot(s.vmid, "one")
		for _, tc := range []struct {
			method, path, lock string
			params             params
		}{
			{"POST", "/snapshot", "", params{"snapname": "two"}},
			{"POST", "/snapshot/one/rollback", "rollback", nil},
			{"DELETE", "/snapshot/one", "snapshot-delete", nil},
		} {
			assert.Contains(t, c.exit(c.doUnder(pvesim.FailTask, tc.method, s.path()+tc.path, tc.params)), "simulated failure")
			assert.Equal(t, tc.lock, c.sim.Config(s.vmid)["lock"])
			assert.Equal(t, []string{"one"}, c.sim.SnapshotNames(s.vmid))
			c.sim.SetConfig(s.vmid, "lock", "")
		}
	})
}
