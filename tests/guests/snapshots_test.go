package guests

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func hasSnapshots(names ...string) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
	return func(t *testing.T, c *moduletest.Cluster, result moduletest.Result) {
		t.Helper()
		assert.Equal(t, names, c.SnapshotNames(100))
		assert.Equal(t, "["+strings.Join(names, " ")+"]", result.Text("snapshots"))
	}
}

// snapped returns the lines that take snapshots of guest 100 by hand. api is qemu or lxc.
func snapped(api string, names ...string) (given lines) {
	for _, name := range names {
		given = append(given, "POST "+api+"/100/snapshot snapname="+name)
	}
	return given
}

func TestSnapshots(t *testing.T) {
	const snapshot = "snapshot: {guest: web, "
	vm, container := lines{webVM}, lines{webContainer}
	play(t, map[string]scenario{
		"of a VM": {
			given: vm, task: snapshot + `name: before, description: "für 13\r\nand more\n"}`, steps: lines{"snapshot before"},
			writes: lines{"POST qemu/100/snapshot description=für 13\nand more snapname=before"}, diff: lines{"+ snapshots.before: present"},
			result: pairs{"vmid": "100", "node": "pve1", "status": "stopped"}, then: hasSnapshots("before"),
		},
		"of a container, by VMID": {
			given: container, task: "snapshot: {guest: 100, name: before, description: for 13}", steps: lines{"snapshot before"},
			writes: lines{"POST lxc/100/snapshot description=for 13 snapname=before"}, then: hasSnapshots("before"),
		},
		"with memory": {
			given: with(vm, "start vm 100"), task: snapshot + "name: before, vmstate: true}", steps: lines{"snapshot before"},
			writes: lines{"POST qemu/100/snapshot snapname=before vmstate=1"}, then: starts(1),
		},
		"one that exists is never taken anew": {
			given: with(vm, snapped("qemu", "before")...), task: snapshot + "name: before, vmstate: true}", warns: lines{"never taken anew"},
		},
		"its description changes in place": {
			given: with(container, "POST lxc/100/snapshot snapname=before description=old"), task: snapshot + "name: before, description: ''}",
			steps: lines{"update before"}, writes: lines{"PUT lxc/100/snapshot/before/config description="},
		},
		"deleting leaves the others": {
			given: with(vm, snapped("qemu", "one", "two")...), task: snapshot + "name: one, state: absent}", steps: lines{"delete one"},
			writes: lines{"DELETE qemu/100/snapshot/one"}, then: hasSnapshots("two"),
		},
		"another letter case is another snapshot": {
			given: with(vm, snapped("qemu", "One")...), task: snapshot + "name: one, state: absent}", warns: lines{"has a snapshot One"}, then: hasSnapshots("One"),
		},
		"a guest that is gone has none": {task: snapshot + "name: one, state: absent}", warns: lines{"nothing to remove"}, result: pairs{"status": "absent"}},
		"retain goes by age, after the new one exists": {
			given: with(container, snapped("lxc", "mine", "auto-9", "auto-10", "auto-8")...), task: snapshot + "name: auto-1, retain: {prefix: auto-, keep: 2}}",
			steps: lines{"snapshot auto-1", "delete auto-9", "delete auto-10"}, then: hasSnapshots("mine", "auto-8", "auto-1"),
		},
		"retain spares the task's own, and all that are newer than those to keep": {
			given: with(vm, snapped("qemu", "auto-1", "auto-2", "auto-3")...), task: snapshot + "name: auto-1, retain: {prefix: auto-, keep: 1}}",
			steps: lines{"delete auto-2"}, then: hasSnapshots("auto-1", "auto-3"),
		},
		"an incomplete one does not pass for taken": {
			given: with(vm, snapped("qemu", "before")...), setup: func(c *moduletest.Cluster) { c.SetSnapshotConfig(100, "before", "snapstate", "prepare") },
			task: snapshot + "name: before}", refused: lines{"is incomplete", "`state: absent`"},
		},
		"and can be deleted": {
			given: with(vm, snapped("qemu", "before")...), setup: func(c *moduletest.Cluster) { c.SetSnapshotConfig(100, "before", "snapstate", "prepare") },
			task: snapshot + "name: before, state: absent}", steps: lines{"delete before"}, writes: lines{"DELETE qemu/100/snapshot/before force=1"},
		},
		"node tells a VM from a container": {
			sim: pvesim.Options{Nodes: 2}, given: with(container, "POST /nodes/pve2/qemu vmid=200 name=web"), task: snapshot + "name: before, node: pve1}",
			steps: lines{"snapshot before"}, then: hasSnapshots("before"),
		},
		"a VM and a container of one name": {given: with(vm, "ct 200 hostname=web"), task: snapshot + "name: before}", refused: lines{"both a VM and a container"}},
		"a name in another letter case":    {given: container, task: "snapshot: {guest: Web, name: before}", refused: lines{"there is container web (100)"}},
		"no such guest":                    {task: snapshot + "name: before}", missing: lines{"there is no VM or container web"}},
		"memory of a stopped VM":           {given: vm, task: snapshot + "name: before, vmstate: true}", missing: lines{"has no memory to save"}},
		"memory of a container":            {given: container, task: snapshot + "name: before, vmstate: true}", refused: lines{"vmstate:", "container"}},
		"a raw file": {
			given: lines{webVM + " scsi1=nfs:1,format=raw"}, task: snapshot + "name: before}", refused: lines{"can have no snapshot", "scsi1 is nfs:"},
		},
		"a template": {given: lines{webVM + " template=1"}, task: snapshot + "name: before}", refused: lines{"is a template"}},
		"a hibernated VM": {
			given: vm, setup: func(c *moduletest.Cluster) { c.SetConfig(100, "lock", "suspended") }, task: snapshot + "name: before}", missing: lines{"hibernated"},
		},
		"a name that PVE keeps":     {given: container, task: snapshot + "name: vzdump}", refused: lines{"keeps vzdump for itself"}},
		"a date as a name":          {task: snapshot + "name: '2026-01-01'}", refused: lines{"start with a letter"}},
		"a name outside its series": {task: snapshot + "name: daily-1, retain: {prefix: auto-, keep: 1}}", refused: lines{"retain.prefix"}},
		"a series without a prefix": {task: snapshot + "name: daily-1, retain: {prefix: '', keep: 1}}", refused: lines{"retain.prefix"}},
		"retain on a rollback":      {task: snapshot + "name: a1, state: rollback, retain: {prefix: a, keep: 1}}", refused: lines{"retain: has no effect"}},
	})
}

func rollback(options string) moduletest.Task {
	return task("snapshot: {guest: web, name: before, state: rollback, " + options + "}")
}

// rollBack previews and applies a rollback, which must be the one step and the one write.
func rollBack(c *moduletest.Cluster, options, write string) moduletest.Result {
	c.T.Helper()
	preview := c.Preview(rollback(options))
	result := c.Run(rollback(options), false)
	require.Equal(c.T, lines{"rollback before"}, result.Steps(), result.Text("msg"))
	require.False(c.T, result.Failed(), result.Text("msg"))
	require.Equal(c.T, lines{write}, c.Writes())
	for _, key := range []string{"steps", "diff", "status", "warnings"} {
		require.Equal(c.T, preview[key], result[key], "the preview's %s", key)
	}
	return result
}

func TestARollbackShowsAndUndoesAllSinceTheSnapshot(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM+" cores=2 net0=virtio,bridge=vmbr0 cipassword=topsecret", "POST qemu/100/snapshot snapname=before",
		"PUT qemu/100/config cores=4 tags=new description=stays scsi1=local-lvm:1", "PUT qemu/100/resize disk=scsi0 size=2G",
		"start vm 100", "PUT qemu/100/config sockets=2")
	old := c.ReadData(100, "scsi0")
	c.WriteData(100, "scsi0", "upgraded")
	c.Refused(rollback(""), true, "runs", "allow: [restart]")

	result := rollBack(c, "allow: [restart]", "POST qemu/100/snapshot/before/rollback start=1")
	assert.Equal(t, `VM web (100)
  roll web back to snapshot before
    ~ cores: 4 -> 2
    ~ disks.scsi0.size: 2G -> 1G
    - disks.scsi1.volume: local-lvm:vm-100-disk-1 -> (none)
    - disks.scsi1.size: 1G -> (none)
    - tags: [new] -> (none)
    + disks.unused0.volume: local-lvm:vm-100-disk-1
    ~ sockets: (a pending change) -> (dropped)`, strings.TrimSpace(result.Text("diff.prepared")))
	assert.Empty(t, result.Warnings())
	assert.Equal(t, old, c.ReadData(100, "scsi0"))
	assert.Subset(t, c.Config(100), pairs{"cores": "2", "description": "stays", "unused0": "local-lvm:vm-100-disk-1"})
	starts(2)(t, c, result)

	rollBack(c, "allow: [restart]", "POST qemu/100/snapshot/before/rollback start=1")
	starts(3)(t, c, result)
}

func TestARollbackLeavesThePowerAsItIs(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		given         lines
		write, status string
	}{
		"a stopped container": {with(lines{webContainer}, snapped("lxc", "before")...), "POST lxc/100/snapshot/before/rollback", "stopped"},
		"a running container": {with(lines{webContainer, "start ct 100"}, snapped("lxc", "before")...), "POST lxc/100/snapshot/before/rollback start=1", "running"},
		"a VM under HA": {
			with(lines{webVM, "POST /cluster/ha/resources sid=vm:100"}, snapped("qemu", "before")...), "POST qemu/100/snapshot/before/rollback start=1", "running",
		},
		"but memory starts a stopped VM": {
			lines{webVM, "start vm 100", "POST qemu/100/snapshot snapname=before vmstate=1", "POST qemu/100/status/stop"},
			"POST qemu/100/snapshot/before/rollback", "running",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, pvesim.Options{TaskTime: 100 * time.Millisecond}, tc.given...)
			result := rollBack(c, "allow: [restart]", tc.write)
			assert.Equal(t, tc.status, result.Text("status"))
			assert.Equal(t, tc.status == "running", c.Guests()[0].Running)
			assert.Equal(t, strings.HasPrefix(name, "but"), strings.Contains(result.Text("warnings"), "so the rollback starts"))
		})
	}
}

func TestARollbackMeetsTheGuards(t *testing.T) {
	const roll = "snapshot: {guest: web, name: before, state: rollback, allow: [restart]}"
	before := lines{webVM, "POST qemu/100/snapshot snapname=before"}
	play(t, map[string]scenario{
		"protection":   {given: with(before, "PUT qemu/100/config protection=1"), task: roll, refused: lines{"is protected", "`protection: false`"}},
		"another name": {given: with(before, "PUT qemu/100/config name=shop"), task: strings.Replace(roll, "web", "shop", 1), refused: lines{"to web", "allow: [rename]"}},
		"a borrower":   {given: with(before, "vm 200 scsi0=local-lvm:vm-100-disk-0"), task: roll, refused: lines{"is used by VM 200", "newer data", "break_mounts"}},
		"no snapshot":  {given: lines{webVM, "POST qemu/100/snapshot snapname=other"}, task: roll, missing: lines{"has no snapshot before; it has [other]"}},
		"no guest":     {task: roll, missing: lines{"there is no VM or container web"}},
		"a newer on ZFS": {
			sim: pvesim.Options{Storage: "zfspool"}, given: with(before, snapped("qemu", "later")...), task: roll, refused: lines{"only to the newest", "first delete later"},
		},
		"a borrowed volume, detached since": {
			given: lines{"ct 200 mp0=local-lvm:1,mp=/a", webContainer + " mp0=local-lvm:vm-200-disk-1,mp=/a", "POST lxc/100/snapshot snapname=before", "PUT lxc/100/config delete=mp0"},
			task:  roll, refused: lines{"(200) as mp0", "break_mounts"},
		},
		"an ISO image that is gone": {
			given: lines{webVM + " ide2=local:iso/debian-12.iso,media=cdrom", "POST qemu/100/snapshot snapname=before", "PUT qemu/100/config ide2=none,media=cdrom",
				"start vm 100", "DELETE storage/local/content/local:iso/debian-12.iso"},
			task: roll, missing: lines{"could not start"},
		},
	})
}

func TestARollbackShowsRawLinesAndHidesTheirSecrets(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webContainer, `container: {name: web, lxc: {cap.drop: sys_time, environment: "TOKEN=old-secret"}}`,
		"POST lxc/100/snapshot snapname=before", `container: {name: web, lxc: {cap.drop: [], environment: "TOKEN=new-secret", tty.max: "2"}}`)
	diff := rollBack(c, "", "POST lxc/100/snapshot/before/rollback").Text("diff")
	assert.Regexp(t, `(?s)~ lxc.environment.*- lxc.tty.max: 2 -> \(none\).*\+ lxc.cap.drop: sys_time`, diff)
	assert.NotContains(t, diff, "-secret")
}

func TestARollbackMayRenameTheGuest(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "ct 100 hostname=old", "POST lxc/100/snapshot snapname=before", "PUT lxc/100/config hostname=web")
	result := rollBack(c, "allow: [rename]", "POST lxc/100/snapshot/before/rollback")
	assert.Contains(t, result.Text("diff"), "name: web -> old")
	assert.Equal(t, "old", c.Guests()[0].Name)
}

func TestALostReplyMakesNoSecondRollback(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM, "start vm 100", "POST qemu/100/snapshot snapname=before")
	loseFirstPost(c)
	result := c.Run(rollback("allow: [restart]"), false)
	assert.Equal(t, lines{"rollback before"}, result.Steps(), result.Text("msg"))
	starts(2)(t, c, result)
}

func TestAFailedRollbackNamesTheLockThatItLeaves(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM, "start vm 100", "POST qemu/100/snapshot snapname=before")
	c.Intercept(func(pvesim.Request) pvesim.Fault { return pvesim.FailTask })
	result := c.FailsCleanly(rollback("allow: [restart]"), "locked (rollback)", "qm unlock 100")
	assert.Equal(t, "stopped", result.Text("status"))
}

func TestARollbackWhoseGuestDoesNotStartAgainFails(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM, "start vm 100", "POST qemu/100/snapshot snapname=before")
	c.SetSnapshotConfig(100, "before", "hostpci0", "mapping=gone")
	result := c.Run(rollback("allow: [restart]"), false)
	assert.Equal(t, lines{"rollback before"}, result.Steps())
	assert.Regexp(t, "^start VM .*gone", result.Text("msg"))
	assert.Equal(t, "stopped", result.Text("status"))
}

func TestAPreviewTakesWhatOnlyTheApplyCanKnow(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM)
	for text, step := range map[string]string{
		"snapshot: {guest: ?, name: before}":                                  "snapshot before",
		"snapshot: {guest: web, name: ?, retain: {prefix: auto-, keep: ?}}":   "snapshot ?",
		"snapshot: {guest: web, name: ?, state: rollback}":                    "rollback ?",
		"backup: {guest: ?, storage: local, notes: ?}":                        "backup",
		"backup: {guest: web, storage: ?, max_age: ?, keep: ?, protected: ?}": "backup",
		"backup: {guest: web, volume: ?, state: absent}":                      "delete",
	} {
		unknown := strings.NewReplacer("?", "(known after apply)")
		assert.Equal(t, lines{unknown.Replace(step)}, c.Preview(task(unknown.Replace(text))).Steps(), text)
	}
}

func TestASnapshotWaitsForABackupAndLeavesItsSnapshotAlone(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webContainer, "start ct 100")
	finish := c.StartBackup(100, "local", "backup")
	take := task("snapshot: {guest: web, name: v1, retain: {prefix: v, keep: 1}}")
	assert.Contains(t, c.Preview(take).Text("warnings"), "the apply will wait")
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/tasks") {
			assert.NoError(t, finish())
		}
		return pvesim.None
	})
	result, _ := c.Converge(take)
	assert.Equal(t, lines{"snapshot v1"}, result.Steps())
	hasSnapshots("v1")(t, c, result)
}

func TestTheSmallestRolesForSnapshots(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM, "start vm 100")
	take, roll := task("snapshot: {guest: web, name: before, description: a}"), rollback("allow: [restart]")
	roller := c.AsToken("roller", pairs{"/vms": "VM.Audit,VM.Snapshot.Rollback,VM.PowerMgmt"})
	roller.Refused(take, true, "needs VM.Snapshot on /vms/100")

	small := c.AsToken("small", pairs{"/vms": "VM.Audit,VM.Snapshot"})
	small.Converge(take)
	small.Refused(roll, false, "needs VM.PowerMgmt on /vms/100")
	rollBack(roller, "allow: [restart]", "POST qemu/100/snapshot/before/rollback start=1")
	small.Converge(task("snapshot: {guest: web, name: before, state: absent}"))
	assert.Empty(t, c.SnapshotNames(100))
}

func TestADescriptionThatPVEWouldDropIsRefused(t *testing.T) {
	play(t, map[string]scenario{
		"a lone 0": {given: lines{webVM}, task: "snapshot: {guest: web, name: base, description: 0}", refused: lines{"description", "write more"}},
	})
}
