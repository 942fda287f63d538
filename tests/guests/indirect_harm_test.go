package guests

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/pkg/pve"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const (
	vmWithData        = "vm 100 name=web scsi0=local-lvm:1 scsi1=local-lvm:1"
	containerWithData = "ct 100 hostname=web mp0=local-lvm:1,mp=/data,backup=1"
	dataVolume        = "local-lvm:vm-100-disk-1"
)

// editedByHand writes a line into the config file of guest 100, past PVE's checks.
func editedByHand(key, value string) func(*moduletest.Cluster) {
	return func(c *moduletest.Cluster) { c.SetConfig(100, key, value) }
}

func TestAnHAGroupTakesNoVolumeFromABorrowerUnasked(t *testing.T) {
	two := pvesim.Options{Nodes: 2, Version: "8.4"}
	group := func(c *moduletest.Cluster) { c.AddHAGroup("there", "pve1,pve2:1") }
	vms := lines{vmWithData, "vm 200 scsi0=" + dataVolume, "start vm 100"}
	play(t, map[string]scenario{
		"a VM's": {
			sim: two, given: vms, setup: group, task: "vm: {name: web, ha: {group: there}}",
			refused: lines{"ha.group: " + dataVolume + " is used by VM 200", "break_mounts"},
		},
		"a container's": {
			sim: two, given: lines{containerWithData, "ct 200 mp0=" + dataVolume + ",mp=/x"}, setup: group,
			task: "container: {name: web, ha: {group: there}}", refused: lines{"ha.group: " + dataVolume + " is used by container", "break_mounts"},
		},
		"with consent": {sim: two, given: vms, setup: group, task: "vm: {name: web, ha: {group: there}, allow: [break_mounts]}", steps: lines{"update ha"}},
	})
}

func TestAVolumeThatItsOwnGuestUsesByPathIsNotDestroyedUnasked(t *testing.T) {
	const device = "/dev/pve/vm-100-disk-1"
	play(t, map[string]scenario{
		"in a VM's args": {
			given: lines{vmWithData}, setup: editedByHand("args", "-drive file="+device),
			task: "vm: {name: web, disks: {scsi1: {state: absent}}}", refused: lines{"as args", "break_mounts"},
		},
		"as a container's device": {
			given: lines{containerWithData}, setup: editedByHand("dev0", device),
			task: "container: {name: web, mounts: {mp0: {state: absent}}}", refused: lines{"as dev0", "break_mounts"},
		},
		"but it goes with the guest": {
			given: lines{containerWithData}, setup: editedByHand("dev0", device),
			task: "container: {name: web, state: absent}", steps: lines{"delete"}, volumes: lines{},
		},
	})
}

func TestNoModuleShutsDownAGuestThatCouldNotStartAgain(t *testing.T) {
	const backUpStopped = "backup: {guest: web, storage: local, notes: a, mode: stop}"
	vm, container := lines{vmWithData, "start vm 100"}, lines{containerWithData, "start ct 100"}
	play(t, map[string]scenario{
		"a backup, with too few cores pending": {
			given: lines{"vm 100 name=web cores=4 vcpus=4", "start vm 100", "PUT qemu/100/config cores=2"},
			task:  backUpStopped, refused: lines{"vcpus", "could not start"},
		},
		"a backup, with an interface that has no bridge": {
			given: container, setup: editedByHand("net0", "name=eth0"), task: backUpStopped, refused: lines{"has no `bridge`"},
		},
		"a rollback to such an interface": {
			given: lines{containerWithData + " net0=name=eth0", "POST lxc/100/snapshot snapname=old", "PUT lxc/100/config delete=net0", "start ct 100"},
			task:  "snapshot: {guest: web, name: old, state: rollback, allow: [restart]}", refused: lines{"has no `bridge`"},
		},
		"memory hot-plug without NUMA": {
			given: lines{"vm 100 memory=1024", "start vm 100"},
			task:  "vm: {vmid: 100, hotplug: 'disk,memory', allow: [restart]}", refused: lines{"numa:", "could not start again"},
		},
		"NUMA taken from memory hot-plug": {
			given: lines{"vm 100 memory=1024 numa=1 hotplug=memory", "start vm 100"},
			task:  "vm: {vmid: 100, numa: false, allow: [restart]}", refused: lines{"numa:", "could not start again"},
		},
		"a VM whose own disk is gone": {
			given: vm, setup: editedByHand("scsi3", "local-lvm:vm-100-disk-9,size=1G"),
			task: "vm: {name: web, state: restarted}", missing: lines{"disks.scsi3: local-lvm:vm-100-disk-9 is not on node pve1"},
		},
		"a container whose own volume is gone": {
			given: container, setup: editedByHand("mp1", "local:100/vm-100-disk-9.raw,mp=/gone,size=1G"),
			task: "container: {name: web, state: restarted}", missing: lines{"mounts.mp1: local:100/vm-100-disk-9.raw is not on node pve1"},
		},
	})
}

func TestARollbackByNameSparesANamesakeOnAnotherNode(t *testing.T) {
	two, vm := pvesim.Options{Nodes: 2}, with(lines{vmWithData}, snapped("qemu", "old")...)
	const rollBack = "snapshot: {name: old, state: rollback, node: pve2, guest: "
	play(t, map[string]scenario{
		"a VM":        {sim: two, given: vm, task: rollBack + "web}", refused: lines{"node:", "may be a namesake"}},
		"a container": {sim: two, given: with(lines{containerWithData}, snapped("lxc", "old")...), task: rollBack + "web}", refused: lines{"may be a namesake"}},
	})
}

func TestATaskByVMIDWaitsForARestoreOverItsGuest(t *testing.T) {
	forEachSubject(t, func(t *testing.T, c *moduletest.Cluster, s subject) {
		restore := pairs{"vmid": "100", "force": "1", "storage": "local-lvm", s.restore: c.AddBackup(100, "local", 0, "")}
		if s.api == "lxc" {
			restore["restore"] = "1"
		}
		startHeld(t, c, pve.Call{Method: http.MethodPost, Path: "/nodes/pve1/" + s.api, Params: restore})
		require.Eventually(t, func() bool { return c.Config(100)["name"]+c.Config(100)["hostname"] == "" }, time.Minute, time.Millisecond)
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if strings.HasSuffix(r.Path, "/tasks") {
				go c.ReleaseTasks()
			}
			return pvesim.None
		})

		result := c.Send(task(s.module+": {vmid: 100}"), false)
		require.False(t, result.Failed(), result.Text("msg"))
		assert.False(t, result.Changed())
		assert.Equal(t, "db", result.Text("name"))
	})
}
