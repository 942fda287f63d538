package guests

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const (
	webVM        = "vm 100 name=web scsi0=local-lvm:1"
	webContainer = "ct 100 hostname=web"
	day          = 24 * time.Hour
)

// eachTarget runs a test for a running VM and a running container, on a directory and on Proxmox Backup Server.
func eachTarget(t *testing.T, test func(t *testing.T, c *moduletest.Cluster, storage string, backup func(options string) moduletest.Task)) {
	t.Helper()
	t.Parallel()
	for _, tc := range []struct{ guest, storage, version string }{
		{webVM, "local", "9.2"}, {webVM, "pbs", "8.4"}, {webContainer, "local", "8.4"}, {webContainer, "pbs", "9.2"},
	} {
		t.Run(tc.guest[:2]+" on "+tc.storage, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, pvesim.Options{Version: tc.version}, tc.guest, "start "+tc.guest[:6])
			c.AddPBS("pbs")
			test(t, c, tc.storage, func(options string) moduletest.Task {
				return task("backup: {guest: web, storage: " + tc.storage + ", " + options + "}")
			})
		})
	}
}

func backupIDs(c *moduletest.Cluster, storage string) (ids lines) {
	for _, b := range c.Backups(storage) {
		ids = append(ids, b.ID)
	}
	return ids
}

func TestABackupIsMadeOnceAndKnownByItsNotes(t *testing.T) {
	eachTarget(t, func(t *testing.T, c *moduletest.Cluster, storage string, backup func(string) moduletest.Task) {
		const notes = "before 13: C:\\new {x} für dich\nsecond line"
		other := c.AddBackup(100, storage, time.Hour, strings.Replace(notes, "second", "another", 1))
		c.Do("PUT", "/storage/"+storage, "prune-backups=keep-last=1")
		wanted := backup(fmt.Sprintf("notes: %q", notes))
		assert.Equal(t, "(known after apply)", c.Preview(wanted).Text("volume"))

		result, writes := c.Converge(wanted)
		assert.Equal(t, lines{`POST vzdump compress=zstd mode=snapshot notes-template=before 13: C:\\new {x} für dich\nsecond line ` +
			"prune-backups=keep-all=1 remove=0 storage=" + storage + " vmid=100"}, writes)
		require.Equal(t, lines{other, result.Text("volume")}, backupIDs(c, storage), "the storage's retention deletes nothing")
		assert.Equal(t, notes, c.Backups(storage)[1].Notes)
		assert.Equal(t, c.Backups(storage)[1].Time.UTC().Format(time.RFC3339), result.Text("time"))
		starts(1)(t, c, result)

		respelt := backup(fmt.Sprintf("notes: %q", "\ufeff"+strings.ReplaceAll(notes, "\n", "\r\n")+"\r\n"))
		assert.Equal(t, result.Text("volume"), c.Settled(respelt).Text("volume"))
	})
}

func TestABackupCountsUntilItIsTooOld(t *testing.T) {
	eachTarget(t, func(t *testing.T, c *moduletest.Cluster, storage string, backup func(string) moduletest.Task) {
		old := c.AddBackup(100, storage, 30*time.Hour, "nightly")
		for _, age := range []string{"31h", "1d7h", "2 Days", "1.5d", "1w"} {
			assert.Equal(t, old, c.Settled(backup("max_age: "+age)).Text("volume"))
		}
		recent := c.AddBackup(100, storage, time.Hour, "by hand")
		assert.Equal(t, recent, c.Settled(backup("max_age: 24h")).Text("volume"))
		result, _ := c.Converge(backup("max_age: 24h, notes: nightly"))
		assert.Equal(t, lines{old, recent, result.Text("volume")}, backupIDs(c, storage))
	})
}

func TestKeepDeletesOnlyTheOldestUnprotectedWithTheseNotes(t *testing.T) {
	eachTarget(t, func(t *testing.T, c *moduletest.Cluster, storage string, backup func(string) moduletest.Task) {
		prepare(c, "vm 200")
		stay := lines{
			c.AddBackup(200, storage, 9*day, "daily"), c.AddBackup(100, storage, 8*day, "daily"),
			c.AddBackup(100, storage, 7*day, "daily\nbut mine"), c.AddBackup(100, storage, 6*day, ""),
		}
		c.Do("PUT", "/nodes/pve1/storage/"+storage+"/content/"+stay[1], "protected=1")
		c.AddBackup(100, storage, 5*day, "daily")
		c.AddBackup(100, storage, 4*day, "daily")
		stay = append(stay, c.AddBackup(100, storage, 3*day, "daily"))

		result, _ := c.Converge(backup("notes: daily, max_age: 1d, keep: 2"))
		assert.Equal(t, lines{"backup", "delete", "delete"}, result.Steps())
		stay = append(stay, result.Text("volume"))
		assert.Equal(t, stay, backupIDs(c, storage))

		forced := c.Run(backup("force: true, keep: 1"), false)
		assert.Equal(t, with(with(stay[:3], stay[4:]...), forced.Text("volume")), backupIDs(c, storage), "without notes, only those that have none")
	})
}

func TestAFailedBackupDeletesNone(t *testing.T) {
	eachTarget(t, func(t *testing.T, c *moduletest.Cluster, storage string, backup func(string) moduletest.Task) {
		old := lines{c.AddBackup(100, storage, 3*day, "daily"), c.AddBackup(100, storage, 2*day, "daily")}
		c.Intercept(func(pvesim.Request) pvesim.Fault { return pvesim.FailTask })
		assert.Empty(t, c.FailsCleanly(backup("notes: daily, max_age: 1d, keep: 1"), "back up web", "ERROR: Backup of VM 100 failed").Text("volume"))
		assert.Equal(t, old, backupIDs(c, storage))
	})
}

func TestABackupIsProtectedAndDeleted(t *testing.T) {
	eachTarget(t, func(t *testing.T, c *moduletest.Cluster, storage string, backup func(string) moduletest.Task) {
		other := c.AddBackup(100, storage, day, "other")
		made, _ := c.Converge(backup("notes: mine, protected: true"))
		id := made.Text("volume")
		assert.True(t, c.Backups(storage)[1].Protected)
		for _, protected := range []bool{false, true} {
			result, _ := c.Converge(backup(fmt.Sprint("notes: mine, protected: ", protected)))
			assert.Equal(t, lines{"update"}, result.Steps())
			assert.Equal(t, protected, c.Backups(storage)[1].Protected)
			assert.Equal(t, protected, result["protected"])
		}
		c.Refused(backup("state: absent, volume: '"+id+"'"), false, id+" is protected", "`protected: false`")

		prepare(c, map[bool]string{true: "vm", false: "container"}[c.Guests()[0].Type == "qemu"]+": {name: web, state: absent}")
		result, _ := c.Converge(backup("state: absent, protected: false, volume: '" + id + "'"))
		assert.Equal(t, lines{"update", "delete"}, result.Steps())
		assert.Equal(t, lines{other}, backupIDs(c, storage))
	})
}

// loseFirstPost has the next POST run, and its reply get lost.
func loseFirstPost(c *moduletest.Cluster) {
	var lost atomic.Bool
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Method == http.MethodPost && !lost.Swap(true) {
			return pvesim.LoseReply
		}
		return pvesim.None
	})
}

func TestALostReplyMakesNoSecondBackup(t *testing.T) {
	eachTarget(t, func(t *testing.T, c *moduletest.Cluster, storage string, backup func(string) moduletest.Task) {
		c.Run(backup("force: true"), false)
		loseFirstPost(c)
		result := c.Run(backup("force: true"), false)
		assert.Equal(t, lines{"backup"}, result.Steps(), result.Text("msg"))
		require.Len(t, c.Backups(storage), 2)
		assert.Equal(t, c.Backups(storage)[1].ID, result.Text("volume"))
	})
}

func TestABackupInFlightIsWaitedForAndCounts(t *testing.T) {
	eachTarget(t, func(t *testing.T, c *moduletest.Cluster, storage string, backup func(string) moduletest.Task) {
		finish := c.StartBackup(100, storage, "backup")
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if strings.HasSuffix(r.Path, "/tasks") {
				assert.NoError(t, finish())
			}
			return pvesim.None
		})
		result := c.Settled(backup("max_age: 1h"))
		assert.Equal(t, backupIDs(c, storage), lines{result.Text("volume")})
	})
}

func TestABackupQueuedBehindAnotherGuestsIsWaitedFor(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM, "vm 200 scsi0=local-lvm:1")
	finish := c.StartBackup(200, "local", "backup")
	impatient := task("backup: {guest: web, storage: local, notes: mine, timeout: 1}")
	c.FailsCleanly(impatient, "still running")
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/status") {
			assert.NoError(t, finish())
		}
		return pvesim.None
	})
	c.Settled(task("backup: {guest: web, storage: local, notes: mine}"))
	assert.Len(t, c.Backups("local"), 2)
}

func TestABackupFollowsAGuestThatMovesAtTheLastMoment(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{Nodes: 2}, webVM)
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Path == "/nodes/pve1/vzdump" {
			c.MoveGuest(100, "pve2")
		}
		return pvesim.None
	})
	result := c.Run(task("backup: {guest: web, storage: local, force: true}"), false)
	assert.Equal(t, lines{"backup"}, result.Steps(), result.Text("msg"))
	require.Len(t, c.Backups("local"), 1)
	assert.Equal(t, "pve2", c.Backups("local")[0].Node)
}

func TestABackupThatStayedBehindIsFoundOnItsNode(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{Nodes: 2}, webVM, "vm 200 name=other")
	id := c.AddBackup(100, "local", day, "")
	c.MoveGuest(100, "pve2")
	removal := func(options string) moduletest.Task {
		return task("backup: {state: absent, volume: '" + id + "', " + options + "}")
	}
	c.Refused(removal("guest: other"), false, "is a backup of VM 100")
	c.Settled(removal("node: pve2"))
	result, _ := c.Converge(removal("guest: web"))
	assert.Equal(t, "pve1", result.Text("node"))
	assert.Empty(t, c.Backups("local"))
	c.SetNodeDown("pve2", true)
	c.Refused(removal(""), false, "may be on pve2, which is down")
}

func TestTheSmallestRoleForBackups(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM)
	c.AddBackup(100, "local", 2*day, "daily")
	daily := task("backup: {guest: web, storage: local, notes: daily, max_age: 1d, keep: 1}")
	c.AsToken("blind", pairs{"/vms": "VM.Audit", "/storage": "Datastore.AllocateSpace,Datastore.Audit"}).Refused(daily, false, "hides the backups", "VM.Backup")
	c.AsToken("reader", pairs{"/vms": "VM.Audit,VM.Backup", "/storage": "Datastore.Audit"}).Refused(daily, true, "Datastore.AllocateSpace")

	small := c.AsToken("small", pairs{"/vms": "VM.Audit,VM.Backup", "/storage/local": "Datastore.AllocateSpace"})
	result, _ := small.Converge(daily)
	assert.Equal(t, lines{result.Text("volume")}, backupIDs(c, "local"))

	c.Do("PUT", "/storage/local", "prune-backups=keep-last=1", "max-protected-backups=1")
	small.Refused(task("backup: {guest: web, storage: local, notes: more}"), true, "retention of local keeps 1", "Datastore.Allocate")
	kept, _ := small.Converge(task("backup: {guest: web, storage: local, notes: more, protected: true}"))
	small.Refused(task("backup: {guest: web, storage: local, notes: daily, protected: true}"), true, "allows a guest 1 protected")
	small.Converge(task("backup: {state: absent, protected: false, volume: '" + kept.Text("volume") + "'}"))
	assert.Equal(t, lines{result.Text("volume")}, backupIDs(c, "local"))
}

func TestBackups(t *testing.T) {
	const backup = "backup: {guest: web, storage: local, "
	running := lines{webVM, "start vm 100"}
	play(t, map[string]scenario{
		"a stopped VM stays stopped": {given: lines{webVM}, task: backup + "notes: a, compress: false}", steps: lines{"backup"},
			then: func(t *testing.T, c *moduletest.Cluster, result moduletest.Result) {
				assert.False(t, c.Guests()[0].Running)
				assert.True(t, strings.HasSuffix(result.Text("volume"), ".vma"))
			}},
		"a template":                   {given: lines{webVM + " template=1"}, task: backup + "notes: a}", steps: lines{"backup"}},
		"notes that Perl takes for no": {given: lines{webVM}, task: backup + "notes: '0'}", steps: lines{"backup"}},
		"stop mode starts it again":    {given: running, task: backup + "notes: a, mode: stop}", steps: lines{"backup"}, then: starts(2)},
		"stop mode would carry out a pending destruction": {
			given: lines{webVM + " sata0=local-lvm:1", "start vm 100", "PUT qemu/100/config delete=sata0 force=1"},
			task:  backup + "notes: a, mode: stop}", refused: lines{"pending_deletes"},
		},
		"stop mode under HA": {
			given: with(running, "POST /cluster/ha/resources sid=vm:100"), task: backup + "notes: a, mode: stop}", refused: lines{"mode:", "HA manages it"},
		},
		"a mount point that is left out by default": {
			given: lines{webContainer + " mp0=nfs:1,mp=/a mp1=nfs:1,mp=/b,backup=0 mp2=nfs:1,mp=/c,backup=1"},
			task:  backup + "notes: a}", steps: lines{"backup"}, warns: lines{"lacks the data of mp0;"},
		},
		"the backup of another type of guest with the VMID does not count": {
			given: lines{webContainer, backup + "notes: a}", "DELETE lxc/100", webVM}, task: backup + "notes: a}", steps: lines{"backup"},
		},
		"a 8.x storage with maxfiles": {
			sim: pvesim.Options{Version: "8.0"}, given: lines{webVM, "PUT /storage/local maxfiles=1", backup + "notes: a}"}, task: backup + "notes: b}", steps: lines{"backup"},
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) { assert.Len(t, c.Backups("local"), 2) },
		},
		"no such guest":          {task: backup + "notes: a}", missing: lines{"there is no VM or container web"}},
		"no such storage":        {given: lines{webVM}, task: "backup: {guest: web, storage: tape, notes: a}", refused: lines{"has no storage tape", "local"}},
		"a storage for disks":    {given: lines{webVM}, task: "backup: {guest: web, storage: local-lvm, notes: a}", refused: lines{"does not take `backup` content"}},
		"nothing to know it by":  {task: backup + "keep: 3}", refused: lines{"notes: is required unless `max_age` or `force: true`"}},
		"force beside an age":    {task: backup + "force: true, max_age: 1d}", refused: lines{"max_age: has no effect"}},
		"an age without a unit":  {task: backup + "max_age: 24}", refused: lines{"max_age: must be a time with a unit"}},
		"minutes or months":      {task: backup + "max_age: 1M}", refused: lines{"minutes or months"}},
		"a variable of vzdump's": {task: backup + "notes: 'of {{vmid}}'}", refused: lines{"{{vmid}} for a variable"}},
		"empty notes":            {task: backup + "notes: ' ', keep: 1}", refused: lines{"notes: is empty"}},
		"a removal by notes":     {task: backup + "state: absent, notes: a}", refused: lines{"volume: is required", "notes: has no effect"}},
		"a removal of a disk":    {task: "backup: {state: absent, volume: 'local-lvm:vm-100-disk-0'}", refused: lines{"must be a backup's volume ID"}},
	})
}
