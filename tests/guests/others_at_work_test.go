package guests

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/pkg/pve"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A subject is guest 100 as a VM or a container, named db and with a second volume.
type subject struct{ module, api, given, slot, restore string }

var subjects = []subject{
	{"vm", "qemu", "vm 100 name=db scsi0=local-lvm:1 scsi1=local-lvm:2", "scsi1", "archive"},
	{"container", "lxc", "ct 100 hostname=db mp0=local-lvm:2,mp=/a,backup=1", "mp0", "ostemplate"},
}

func forEachSubject(t *testing.T, test func(t *testing.T, c *moduletest.Cluster, s subject)) {
	t.Helper()
	t.Parallel()
	for _, s := range subjects {
		t.Run(s.module, func(t *testing.T) {
			t.Parallel()
			test(t, cluster(t, pvesim.Options{}, s.given), s)
		})
	}
}

// onceWaiting calls a function when a task asks for the second time what PVE is at work on, which shows that it waits.
func onceWaiting(c *moduletest.Cluster, then func()) *atomic.Bool {
	var waited atomic.Bool
	var asked atomic.Int32
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/tasks") && asked.Add(1) == 2 {
			waited.Store(true)
			go then()
		}
		return pvesim.None
	})
	return &waited
}

// startHeld sends a request as somebody else, whose task then stays in flight until ReleaseTasks.
func startHeld(t *testing.T, c *moduletest.Cluster, call pve.Call) {
	t.Helper()
	client, err := pve.New(pve.Config{
		Host: c.Login["PROXMOX_HOST"] + ":" + c.Login["PROXMOX_PORT"], Insecure: true, User: "root@pam", Password: c.Login["PVESIM_ROOT_PASSWORD"],
	})
	require.NoError(t, err)
	c.Intercept(func(pvesim.Request) pvesim.Fault { return pvesim.HoldTask })
	go func() { _, _ = client.Do(t.Context(), call) }() // the test sees the outcome in the guest
}

func TestASnapshotThatIsTakenBeforeTheWriteKeepsItsVolume(t *testing.T) {
	forEachSubject(t, func(t *testing.T, c *moduletest.Cluster, s subject) {
		before := volumes(c)
		var once sync.Once
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if r.Method != http.MethodGet && strings.HasSuffix(r.Path, "/config") {
				once.Do(func() { c.AddSnapshot(100, "theirs") })
			}
			return pvesim.None
		})
		c.FailsCleanly(task(`disk: {guest: 100, state: absent, slot: `+s.slot+`}`), "part of the snapshot theirs")
		assert.Empty(t, c.Pending(100))
		assert.Contains(t, c.Config(100), s.slot)

		c.Do("DELETE", "/nodes/pve1/"+s.api+"/100/snapshot/theirs")
		prepare(c, "POST "+s.api+"/100/status/start")
		assert.Equal(t, before, volumes(c))
	})
}

func TestTheSnapshotOfABackupThatHasEndedBlocksNothing(t *testing.T) {
	forEachSubject(t, func(t *testing.T, c *moduletest.Cluster, s subject) {
		prepare(c, "POST "+s.api+"/100/status/start")
		finish := c.StartBackup(100, "local", "backup")
		waited := onceWaiting(c, func() { assert.NoError(t, finish()) })
		remove := task(`disk: {guest: 100, state: absent, allow: [restart], slot: ` + s.slot + `}`)
		result := c.Send(remove, false)
		require.False(t, result.Failed(), result.Text("msg"))
		assert.True(t, waited.Load(), "waited")
		assert.Equal(t, lines{"local-lvm:vm-100-disk-0 1024"}, guestVolumes(c))
		c.Settled(remove)
	})
}

func guestVolumes(c *moduletest.Cluster) (list lines) {
	for _, v := range volumes(c) {
		if strings.HasPrefix(v, "local-lvm:") {
			list = append(list, v)
		}
	}
	return list
}

func TestAGuestThatIsBeingRestoredIsNotMadeAgain(t *testing.T) {
	forEachSubject(t, func(t *testing.T, c *moduletest.Cluster, s subject) {
		restore := pairs{"vmid": "100", "force": "1", "storage": "local-lvm", s.restore: c.AddBackup(100, "local", 0, "")}
		ensure := task(`vm: {name: db, state: started}`)
		if s.api == "lxc" {
			restore["restore"] = "1"
			ensure = task(`container: {name: db, ostemplate: $OS, rootfs: {storage: local-lvm, size: 1G}, state: started}`)
		}
		startHeld(t, c, pve.Call{Method: http.MethodPost, Path: "/nodes/pve1/" + s.api, Params: restore})
		require.Eventually(t, func() bool { return c.Config(100)["name"]+c.Config(100)["hostname"] == "" }, time.Minute, time.Millisecond)
		c.SendStatistics()
		waited := onceWaiting(c, c.ReleaseTasks)

		result := c.Send(ensure, false)
		require.False(t, result.Failed(), result.Text("msg"))
		assert.True(t, waited.Load(), "waited")
		assert.Equal(t, lines{"start"}, result.Steps())
		assert.Len(t, c.Guests(), 1)
		c.Settled(ensure)
	})
}

func TestASmallVMWithoutANameIsNotTakenForARestore(t *testing.T) {
	play(t, map[string]scenario{
		"beside a new VM": {given: lines{"vm 100 memory=128"}, task: `vm: {name: db}`, steps: lines{"create"}},
		"by its VMID":     {given: lines{"vm 100 memory=128"}, task: `vm: {vmid: 100, cores: 2}`, steps: lines{"update"}, config: pairs{"cores": "2"}},
	})
}

func TestASnapshotThatIsTakenBeforeTheWriteLeavesNoDeletionPendingOnARunningGuest(t *testing.T) {
	forEachSubject(t, func(t *testing.T, c *moduletest.Cluster, s subject) {
		prepare(c, "POST "+s.api+"/100/status/start")
		before := volumes(c)
		var once sync.Once
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if r.Method != http.MethodGet {
				once.Do(func() { c.AddSnapshot(100, "theirs") })
			}
			return pvesim.None
		})
		result := c.Run(task(`disk: {guest: 100, state: absent, allow: [restart], slot: `+s.slot+`}`), false)
		require.True(t, result.Failed(), result.Steps())
		assert.Contains(t, result.Text("msg"), "part of the snapshot theirs")
		assert.Empty(t, c.Pending(100))
		assert.True(t, c.Guests()[0].Running, "running")

		c.Do("DELETE", "/nodes/pve1/"+s.api+"/100/snapshot/theirs")
		prepare(c, "POST "+s.api+"/100/status/stop")
		prepare(c, "POST "+s.api+"/100/status/start")
		assert.Equal(t, before, volumes(c))
	})
}

func TestABorrowerThatComesDuringAWaitKeepsItsVolume(t *testing.T) {
	forEachSubject(t, func(t *testing.T, c *moduletest.Cluster, s subject) {
		prepare(c, "vm 101 name=reader")
		before, lent := guestVolumes(c), volumeIn(c, 100, s.slot)
		finish := c.StartBackup(100, "local", "backup")
		waited := onceWaiting(c, func() {
			c.SetConfig(101, "scsi0", lent)
			assert.NoError(t, finish())
		})
		result := c.Run(task(`disk: {guest: 100, state: absent, slot: `+s.slot+`}`), false)
		assert.True(t, waited.Load(), "waited")
		assert.Regexp(t, `reader \(101\).*break_mounts`, result.Text("msg"))
		assert.Empty(t, c.Writes())
		assert.Equal(t, before, guestVolumes(c))
	})
}
