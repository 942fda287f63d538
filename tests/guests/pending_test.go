package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const replacement = "nfs:100/vm-100-disk-0.raw"

func snapshot(c *moduletest.Cluster) { c.AddSnapshot(100, "old") }

func TestAStoppedVMWithPendingDisks(t *testing.T) {
	swapped := lines{"vm 100 sata1=local-lvm:2", "half 100 sata1=nfs:1"}
	settle := "POST qemu/100/config sata1=" + replacement + ",size=1G"
	play(t, map[string]scenario{
		"the replacement is what is destroyed": {
			given: swapped, task: `disk: {guest: 100, slot: sata1, volume: "` + replacement + `", state: absent}`,
			steps: lines{"update sata1", "delete sata1"}, writes: lines{settle, "POST qemu/100/config delete=sata1 force=1"},
			config: pairs{"unused0": disk0}, volumes: lines{disk0 + " 2048"}, warns: lines{"did not ask for"},
		},
		"a detach keeps both": {
			given: swapped, task: `disk: {guest: 100, slot: sata1, state: detached}`,
			steps: lines{"update sata1", "detach sata1"}, config: pairs{"unused0": disk0, "unused1": replacement},
		},
		"and so does prune": {
			given: swapped, task: `vm: {vmid: 100, disks: {ide0: {cdrom: none}}, prune: [disks]}`,
			steps: lines{"update sata1", "detach sata1", "update ide0"}, config: pairs{"unused0": disk0, "unused1": replacement},
		},
		"a task for the slot warns of the swap": {
			given: swapped, task: `disk: {guest: 100, slot: sata1, size: 2G}`,
			steps: lines{"update sata1", "grow sata1"}, config: pairs{"unused0": disk0}, warns: lines{"did not ask for"},
		},
		"the disk in effect may be lent": {
			given: with(swapped, "vm 200 scsi0="+disk0), task: `vm: {vmid: 100, state: absent}`, refused: lines{"allow: [break_mounts]"},
		},
		"a disk that is destroyed takes no unusedN from the old one": {
			given: lines{"vm 100 sata1=local-lvm:2 scsi0=nfs:1", "half 100 sata1=nfs:1"},
			task:  `vm: {vmid: 100, disks: {scsi0: {state: absent}, unused0: {state: absent}}}`, refused: lines{"may become unused0"},
		},
		"a conversion leaves no old name pending": {
			given: lines{"vm 100 scsi1=local-lvm:2", "half 100 scsi1=" + disk0 + ",ssd=1"}, task: `vm: {vmid: 100, template: true}`,
			steps: lines{"update scsi1", "template"}, config: pairs{"scsi1": "local-lvm:base-100-disk-0,size=2G,ssd=1"},
		},
		"nor does a handover": {
			given: lines{"vm 100 scsi1=local-lvm:2", "half 100 scsi1=" + disk0 + ",ssd=1", "vm 200"},
			task:  `disk: {guest: 200, slot: scsi1, take_from: {guest: 100, slot: scsi1}}`, missing: lines{"has a pending change to scsi1"},
		},
		"a deletion that a snapshot blocks fails every write": {
			given: lines{"vm 100 scsi1=local-lvm:2"}, setup: func(c *moduletest.Cluster) { snapshot(c); prepare(c, "half 100 delete=scsi1 force=1") },
			task: `vm: {vmid: 100, cores: 2, allow: [pending_deletes]}`, refused: lines{"the snapshot old has the volume"},
		},
	})
}

func TestACDIsNotAppendedToABootOrderThatTheSameWriteEmpties(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100 net0=virtio,bridge=vmbr0", "start vm 100")
	edit := task(`vm: {vmid: 100, disks: {ide0: {cdrom: none}}, networks: {net0: {state: absent}}}`)
	assert.Equal(t, "[boot disks.ide0]", c.Preview(edit).Text("pending"))
	result, writes := c.Converge(edit)
	assert.Equal(t, "[boot disks.ide0]", result.Text("pending"))
	assert.Equal(t, lines{"POST qemu/100/config delete=net0 ide0=none,media=cdrom"}, writes)
	assert.NotContains(t, c.Pending(100)["boot"], "ide0")
}

func TestAPendingDestructionKeepsTheRules(t *testing.T) {
	doomed := lines{"vm 100 sata1=local-lvm:1", "start vm 100", "PUT qemu/100/config delete=sata1 force=1"}
	protected := with(doomed, "PUT qemu/100/config protection=1")
	play(t, map[string]scenario{
		"protection, if the task names the slot": {
			given: protected, task: `vm: {vmid: 100, protection: true, allow: [restart], disks: {sata1: {state: absent}}}`, refused: lines{"protection: false"},
		},
		"and if it does not": {given: protected, task: `vm: {vmid: 100, state: stopped, allow: [pending_deletes]}`, refused: lines{"protection: false"}},
		"until it says false": {
			given: protected, task: `vm: {vmid: 100, state: stopped, protection: false, allow: [pending_deletes]}`, steps: lines{"stop", "update"}, volumes: lines{},
		},
		"a volume that the task wants in another slot": {
			given: doomed, task: `vm: {vmid: 100, allow: [restart, pending_deletes], disks: {scsi1: {volume: "` + disk0 + `"}}}`, refused: lines{"wants in scsi1"},
		},
		"but not against the new name that our own migration gives it": {
			sim: threeNodes, given: doomed[:2], steps: lines{"delete sata1", "migrate", "restart"}, volumes: lines{},
			task: `vm: {vmid: 100, node: pve2, migrate: {target_storage: nfs}, allow: [restart], disks: {sata1: {state: absent}}}`,
		},
		"a snapshot, so that no restart is spent on it": {
			given: doomed[:1], setup: func(c *moduletest.Cluster) { snapshot(c); prepare(c, doomed[1]); prepare(c, doomed[2]) },
			task: `vm: {vmid: 100, disks: {scsi0: "nfs:1"}, prune: [disks], allow: [restart]}`, steps: lines{"update scsi0"}, then: starts(1),
		},
		"a volume that is lent": {
			given: with(doomed, "vm 200 scsi0="+disk0), task: `vm: {vmid: 100, state: stopped, allow: [pending_deletes]}`, refused: lines{"break_mounts"},
		},
	})
}

func TestAnEarlierStepEmptiesASlotThatIsToBeAbsent(t *testing.T) {
	protect := func(c *moduletest.Cluster) { c.SetConfig(100, "protection", "1") }
	const absent = `disk: {guest: 100, slot: sata1, state: absent, protection: false}`
	kept := lines{disk0 + " is kept as an unusedN"}
	play(t, map[string]scenario{
		"lifting the protection carries out a destruction": {
			given: lines{"vm 100 sata1=local-lvm:1", "half 100 delete=sata1 force=1"}, setup: protect, task: absent,
			steps: lines{"update"}, writes: lines{"PUT qemu/100/config protection=0"}, volumes: lines{},
		},
		"or a detach": {
			given: lines{"vm 100 sata1=local-lvm:1", "half 100 delete=sata1"}, setup: protect, task: absent,
			steps: lines{"update"}, writes: lines{"PUT qemu/100/config protection=0"}, config: pairs{"unused0": disk0}, warns: kept,
		},
		"as does the write for another slot": {
			given: lines{"vm 100 sata1=local-lvm:1 sata0=nfs:1", "half 100 delete=sata1"},
			task:  `vm: {vmid: 100, disks: {sata0: {state: absent}, sata1: {state: absent}}}`,
			steps: lines{"delete sata0"}, config: pairs{"unused0": disk0}, volumes: lines{disk0 + " 1024"}, warns: kept,
		},
		"the stop of a VM": {
			given: lines{"vm 100 sata1=local-lvm:1", "start vm 100", "PUT qemu/100/config delete=sata1"},
			task:  `vm: {vmid: 100, state: stopped, disks: {sata1: {state: absent}}}`,
			steps: lines{"stop"}, config: pairs{"unused0": disk0}, warns: kept,
		},
		"and that of a container": {
			given: lines{"ct 100 mp0=local-lvm:2,mp=/a", "start ct 100", "PUT lxc/100/config delete=mp0"},
			task:  `disk: {guest: 100, slot: mp0, state: absent, allow: [restart]}`,
			steps: lines{"stop", "start"}, config: pairs{"unused0": disk1}, warns: lines{disk1 + " is kept as an unusedN"},
		},
		"no word of a disk that the entry does not mean": {
			given: lines{"vm 100 sata1=local-lvm:1", "start vm 100", "PUT qemu/100/config delete=sata1"},
			task:  `vm: {vmid: 100, state: stopped, disks: {sata1: {state: absent, cdrom: none}}}`,
			steps: lines{"stop"}, config: pairs{"unused0": disk0},
			then: func(t *testing.T, _ *moduletest.Cluster, result moduletest.Result) {
				assert.NotContains(t, result.Text("warnings"), "to destroy it")
			},
		},
	})
}

func TestARunningGuestWithAPendingReplacement(t *testing.T) {
	swapped := lines{"ct 100 mp0=local-lvm:2,mp=/a", "start ct 100", "PUT lxc/100/config mp0=nfs:1,mp=/a"}
	play(t, map[string]scenario{
		"the old mount is not destroyed as unused0": {
			given: swapped, task: `container: {vmid: 100, state: stopped, mounts: {unused0: {state: absent}}}`, refused: lines{"may become unused0"},
		},
		"nor as unused1, where another mount's edit puts it": {
			given: lines{"ct 100 mp0=nfs:1,mp=/a mp1=local-lvm:2,mp=/b", "start ct 100", "PUT lxc/100/config mp1=nfs:1,mp=/b"},
			task:  `container: {vmid: 100, allow: [restart], mounts: {mp0: {backup: true}, unused1: {state: absent}}}`, refused: lines{"may become unused1"},
		},
		"a VM's is still pending after a migration": {
			sim: threeNodes, given: lines{"vm 100 hotplug=network sata1=nfs:2", "start vm 100", "POST qemu/100/config sata1=local-lvm:2"},
			task: `vm: {vmid: 100, node: pve2, migrate: true}`, steps: lines{"migrate"}, result: pairs{"pending": "[disks.sata1.volume]"},
		},
		"nor is the old TPM": {
			given: lines{"vm 100 tpmstate0=local-lvm:1", "start vm 100", "PUT qemu/100/config tpmstate0=nfs:1,version=v2.0"},
			task:  `vm: {vmid: 100, state: stopped, disks: {unused0: {state: absent}}}`, refused: lines{"may become unused0"},
		},
		"as unused1 either": {
			given: lines{"vm 100 scsi1=nfs:1 tpmstate0=local-lvm:1", "start vm 100", "PUT qemu/100/config tpmstate0=nfs:1 scsi1=" + replacement + ",ssd=1"},
			task:  `vm: {vmid: 100, state: stopped, disks: {unused1: {state: absent}}}`, refused: lines{"may become unused1"},
		},
		"a slot that it cannot reach is emptied": {
			given: swapped, task: `disk: {guest: 100, slot: unused1, state: absent}`,
		},
		"and so is one above the free slot that it takes": {
			given: lines{
				"vm 100 hotplug=network sata1=local-lvm:2 scsi1=nfs:1 scsi2=nfs:1", "PUT qemu/100/config delete=scsi1", "PUT qemu/100/config delete=scsi2",
				"PUT qemu/100/config delete=unused0", "start vm 100", "POST qemu/100/config sata1=local-lvm:2",
			},
			task: `disk: {guest: 100, slot: unused1, state: absent}`, steps: lines{"delete unused1"}, volumes: lines{disk0 + " 2048", disk1 + " 2048"},
		},
		"the old mount may be lent": {
			given: with(swapped, "ct 200 mp0="+disk1+",mp=/a"), task: `container: {vmid: 100, state: absent}`, refused: lines{"allow: [break_mounts]"},
		},
		"or kept on its node by a snapshot": {
			sim: threeNodes, given: lines{"ct 100 rootfs=nfs:1 mp0=local-lvm:2,mp=/a"},
			setup: func(c *moduletest.Cluster) { snapshot(c); prepare(c, swapped[1]); prepare(c, swapped[2]) },
			task:  `container: {vmid: 100, node: pve2, migrate: true, allow: [restart]}`, refused: lines{"snapshot old"},
		},
		"a migration allocates the new one once": {
			sim: threeNodes, given: swapped, task: `container: {vmid: 100, node: pve2, migrate: true, allow: [restart]}`,
			steps: lines{"stop", "migrate", "start"}, volumes: lines{disk0 + " 1024", disk1 + " 2048", replacement + " 1024"},
		},
		"the request keeps its size beside a new option": {
			given: swapped, task: `disk: {guest: 100, slot: mp0, size: 1G, backup: true}`,
			steps: lines{"update mp0"}, writes: lines{"PUT lxc/100/config mp0=nfs:1,backup=1,mp=/a"},
		},
		"and grows once it is allocated": {
			given: swapped, task: `disk: {guest: 100, slot: mp0, size: 3G, allow: [restart]}`,
			steps: lines{"stop", "grow mp0", "start"}, config: pairs{"unused0": disk1},
		},
		"a slot that is left alone keeps what is pending": {
			given: with(swapped, "ct 200 mp0=nfs:1,mp=/a"), task: `disk: {guest: 100, slot: mp0, from: {guest: 200, slot: mp0}, state: absent}`,
			warns: lines{"left alone"},
		},
	})
}

// PVE drops a VM's pending value at a later deletion, and keeps a container's. A task that lists the slot keeps the same data in both.
func TestASlotThatIsSavedFromDeletionKeepsTheVolumeInEffect(t *testing.T) {
	replacedThenDeleted := func(value string) lines {
		return lines{
			"ct 100 mp0=local-lvm:2,mp=/a mp1=nfs:1,mp=/b", "PUT lxc/100/config delete=mp1", "start ct 100",
			"PUT lxc/100/config mp0=" + value, "PUT lxc/100/config delete=mp0",
		}
	}
	const keep = `container: {vmid: 100, state: stopped, mounts: {mp0: {path: /a}}}`
	inEffect := disk1 + ",mp=/a,size=2G"
	play(t, map[string]scenario{
		"not another, which stays unused": {
			given: replacedThenDeleted(replacement + ",mp=/a"), task: keep, steps: lines{"update mp0", "stop"},
			writes: lines{"PUT lxc/100/config revert=mp0", "POST lxc/100/status/shutdown"},
			config: pairs{"mp0": inEffect, "unused0": replacement}, diff: lines{"(dropped)"},
		},
		"nor a new one": {
			given: replacedThenDeleted("nfs:3,mp=/a"), task: keep, steps: lines{"update mp0", "stop"}, config: pairs{"mp0": inEffect}, diff: lines{"(dropped)"},
		},
		"a VM's too": {
			given: lines{"vm 100 hotplug=network sata1=local-lvm:2", "start vm 100", "POST qemu/100/config sata1=nfs:1", "PUT qemu/100/config delete=sata1"},
			task:  `vm: {vmid: 100, state: stopped, disks: {sata1: {size: 2G}}}`, steps: lines{"update sata1", "stop"},
			config: pairs{"sata1": disk0 + ",size=2G"},
		},
	})
}
