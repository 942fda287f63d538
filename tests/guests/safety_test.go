package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestOnlyWhatIsMeantIsDestroyed(t *testing.T) {
	web := lines{"vm 100 scsi0=local-lvm:1 sata1=local-lvm:2", "start vm 100"}
	twins := lines{"vm 100 name=web", "start vm 100", "POST /nodes/pve2/qemu vmid=101 name=web"}
	two := lines{"vm 100 scsi0=local-lvm:1", "vm 200 scsi1=local-lvm:1"}
	play(t, map[string]scenario{
		"not a namesake on another node": {
			sim: threeNodes, given: twins, task: `vm: {name: web, node: pve2, state: absent}`,
			steps: lines{"delete"}, writes: lines{"DELETE /nodes/pve2/qemu/101 purge=1"}, then: starts(1),
		},
		"nor one that HA may have moved": {
			sim: threeNodes, given: append(lines{"vm 99999 name=web", "POST /cluster/ha/resources sid=vm:99999 state=stopped"}, twins[2]),
			task: `vm: {name: web, node: pve2, state: absent}`, refused: lines{"give the VMID"},
		},
		"but the one guest that HA has moved": {
			sim: threeNodes, given: lines{"vm 100 name=web", "POST /cluster/ha/resources sid=vm:100 state=stopped"},
			task: `vm: {name: web, node: pve2, state: absent}`, steps: lines{"delete"},
		},
		"not a disk whose detach takes a restart": {
			given: web, task: `vm: {vmid: 100, disks: {unused0: {state: absent}, sata1: {state: detached}}, allow: [restart]}`, refused: lines{"would become unused0"},
		},
		"nor one whose detach stays pending": {
			given: web, task: `vm: {vmid: 100, disks: {unused0: {state: absent}, sata1: {state: detached}}}`, refused: lines{"would become unused0"},
		},
		"nor one that was never plugged in": {
			given: append(web[:2:2], "POST qemu/100/config sata2=nfs:1"),
			task:  `vm: {vmid: 100, disks: {unused0: {state: absent}, sata2: {state: detached}}}`, refused: lines{"would become unused0"},
		},
		"nor one that a stop replaces": {
			given: lines{"vm 100 hotplug=network sata1=local-lvm:2", "start vm 100", "POST qemu/100/config sata1=nfs:2"},
			task:  `vm: {vmid: 100, state: stopped, disks: {unused0: {state: absent}}}`, refused: lines{"may become unused0"},
		},
		"nor one that somebody else is detaching": {
			given: append(web[:2:2], "PUT qemu/100/config delete=sata1"),
			task:  `vm: {vmid: 100, state: stopped, disks: {unused0: {state: absent}}}`, refused: lines{"would become unused0"},
		},
		"not an own disk for a loan": {
			given: two, task: `disk: {guest: 100, slot: scsi0, from: {guest: 200, slot: scsi1}, state: absent}`, warns: lines{"left alone"},
		},
		"nor for a CD": {given: two, task: `disk: {guest: 100, slot: scsi0, cdrom: none, state: absent}`, warns: lines{"left alone"}},
		"not by unsetting the protection": {
			given: lines{"vm 100 protection=1"}, task: `vm: {vmid: 100, unset: [protection], state: absent}`, refused: lines{"protection: false"},
		},
		"nor after unsetting it for a detach": {
			given: lines{"vm 100 scsi0=local-lvm:1 scsi1=local-lvm:1 protection=1"},
			task:  `vm: {vmid: 100, unset: [protection], disks: {scsi0: {state: detached}, scsi1: {state: absent}}}`, refused: lines{"protection: false"},
		},
		"not a linked clone's disk that is borrowed without its base": {
			given: lines{"vm 900 scsi0=nfs:1 template=1", "POST qemu/900/clone newid=100", "vm 200 scsi0=nfs:100/vm-100-disk-0.qcow2"},
			task:  `vm: {vmid: 100, state: absent}`, refused: lines{"allow: [break_mounts]"},
		},
		"nor while it is lifted for a detach": {
			given: lines{"vm 100 scsi0=local-lvm:1 scsi1=local-lvm:1 protection=1"},
			task:  `vm: {vmid: 100, protection: true, disks: {scsi0: {state: detached}, scsi1: {state: absent}}}`, refused: lines{"protection: false"},
		},
		"not a volume whose owner is no guest": {
			given: lines{"POST storage/local-lvm/content vmid=9999 filename=vm-9999-disk-0 size=1G", "vm 100 scsi1=local-lvm:vm-9999-disk-0"},
			task:  `disk: {guest: 100, slot: scsi1, storage: nfs}`, refused: lines{"only borrowed", "allow: [break_mounts]"},
		},
		"a volume that leaves its protection is noted": {
			given: lines{"vm 100", "vm 200 scsi1=local-lvm:1 protection=1"}, task: `disk: {guest: 100, slot: scsi0, take_from: {guest: 200, slot: scsi1}}`,
			steps: lines{"take scsi0"}, warns: lines{"protection: true"},
		},
		"a clone's detached mount is not taken for the destroyed one": {
			given: lines{"ct 200 hostname=base mp1=local-lvm:2,mp=/a mp2=local-lvm:2,mp=/b"},
			task:  `container: {vmid: 100, clone: base, mounts: {mp1: {state: absent}, mp2: {state: detached}}}`,
			steps: lines{"clone", "detach mp1", "delete mp1", "detach mp2"},
		},
		"nor destroyed as unused0": {
			given: lines{"ct 200 hostname=base mp1=local-lvm:2,mp=/a mp2=local-lvm:2,mp=/b"},
			task:  `container: {vmid: 100, clone: base, mounts: {mp1: {state: detached}, mp2: {state: absent}, unused0: {state: absent}}}`, refused: lines{"would become unused0"},
		},
		"a pending replacement is not left to nobody": {
			given: lines{"vm 100 hotplug=network sata1=local-lvm:2", "start vm 100", "POST qemu/100/config sata1=nfs:2"},
			task:  `disk: {guest: 100, slot: sata1, state: absent}`, refused: lines{"allow: [restart]"},
		},
		"a handover to a guest that an earlier task makes is previewed": {
			sim: threeNodes, given: two, task: `disk: {guest: new, slot: scsi1, take_from: {guest: 200, slot: scsi1}}`, missing: lines{"there is no VM new"},
		},
		"a volume whose replacement is pending is not grown": {
			given: lines{"vm 100 hotplug=network sata1=local-lvm:2", "start vm 100", "POST qemu/100/config sata1=nfs:2"},
			task:  `disk: {guest: 100, slot: sata1, size: 3G}`, refused: lines{"allow: [restart]"},
		},
	})
}

func TestWhatPVEWouldFailIsRefusedFirst(t *testing.T) {
	asleep := lines{"vm 100", "vm 200 scsi1=local-lvm:1", "start vm 200", "POST qemu/200/status/suspend todisk=1"}
	play(t, map[string]scenario{
		"a clone of a hibernated VM": {given: asleep, task: `vm: {vmid: 101, clone: {source: 200}}`, missing: lines{"is hibernated"}},
		"or of a running one with a TPM": {
			given: lines{"vm 200 tpmstate0=local-lvm:1", "start vm 200"}, task: `vm: {vmid: 100, clone: {source: 200}}`, missing: lines{"TPM"},
		},
		"a disk of a hibernated VM": {given: asleep, task: `disk: {guest: 100, slot: scsi1, take_from: {guest: 200, slot: scsi1}}`, missing: lines{"is hibernated"}},
		"a handover into a slot that lacks one of the disk's options": {
			given: lines{"vm 200 scsi1=local-lvm:1,iothread=1"},
			task:  `vm: {vmid: 100, disks: {sata0: {take_from: {guest: 200, slot: scsi1}}}}`, refused: lines{"has `iothread`"},
		},
		"a clone's mount made smaller than a source that notes no size": {
			given: lines{"vm 300 scsi0=local-lvm:2", "ct 200 mp0=local-lvm:vm-300-disk-0,mp=/a"},
			task:  `container: {vmid: 100, clone: {source: 200}, mounts: {mp0: {size: 1G}}}`, refused: lines{"cannot shrink"},
		},
		"a move of a volume that is in two slots": {
			given: lines{"vm 100 scsi0=local-lvm:1", "PUT qemu/100/config scsi1=" + disk0},
			task:  `vm: {vmid: 100, cores: 2, disks: {scsi0: {storage: nfs}}}`, refused: lines{"also attached as scsi1"},
		},
	})
}

func TestANamesakeAtAnotherVMIDIsNoted(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 200 name=web")
	c.SendStatistics()
	result, _ := c.Converge(task(`vm: {name: web, vmid: 100}`))
	assert.Contains(t, result.Text("warnings"), "VM web (200) has that name already")
}

func TestNoRestartThatCannotComeBack(t *testing.T) {
	web := lines{"vm 100 ide2=nfs:cloudinit", "start vm 100"}
	play(t, map[string]scenario{
		"a missing snippet": {
			given: web, task: `vm: {vmid: 100, cores: 2, cloud_init: {user_data: "local:snippets/nope.yml"}, allow: [restart]}`, missing: lines{"cloud_init.user_data", "nope.yml"},
		},
		"a gateway left beside DHCP": {
			given: lines{"vm 100 ide2=nfs:cloudinit ipconfig0=ip=192.0.2.2/24,gw=192.0.2.1"},
			task:  `vm: {vmid: 100, cloud_init: {ipconfig: {net0: {ip: dhcp}}}}`, refused: lines{"cloud_init.ipconfig.net0.gw", "unset"},
		},
		"two interfaces or mounts in one place": {
			given: lines{"ct 100 net0=name=eth0,bridge=vmbr0 mp0=nfs:1,mp=/a"},
			task:  `container: {vmid: 100, networks: {net1: {name: eth0}}, mounts: {mp1: {storage: nfs, size: 1, path: /a}}}`, refused: lines{"net1.name", "mp1.path"},
		},
		"a quota without privileges":          {given: lines{"ct 100 unprivileged=1"}, task: `container: {vmid: 100, rootfs: {quota: true}}`, refused: lines{"rootfs.quota"}},
		"a container without an architecture": {given: lines{"ct 100"}, task: `container: {vmid: 100, unset: [arch]}`, refused: lines{"arch"}},
		"too many vcpus":                      {given: web, task: `vm: {vmid: 100, vcpus: 8, allow: [restart]}`, refused: lines{"vcpus: is 8"}},
		"too many for a new VM that starts":   {task: `vm: {vmid: 100, vcpus: 8, state: started}`, refused: lines{"vcpus: is 8"}},
		"but not for one that stays stopped": {
			task: `vm: {vmid: 100, vcpus: 8}`, steps: lines{"create"}, config: pairs{"vcpus": "8"}, warns: lines{"vcpus: is 8"},
		},
	})
}

func TestAVMThatDoesNotComeBackSaysWhy(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100", "start vm 100")
	c.SetConfig(100, "vcpus", "8") // as if it were in effect, so that nothing tells of the flaw
	result := c.Run(task(`vm: {vmid: 100, state: restarted}`), false)
	assert.Contains(t, result.Text("msg"), "did not start again")
	assert.Contains(t, result.Text("msg"), "QEMU exited")
}

func TestAMissingBridgeIsWithdrawn(t *testing.T) {
	t.Parallel()
	for module, given := range map[string]lines{
		"vm":        {"vm 100 net0=virtio,bridge=vmbr0", "start vm 100"},
		"container": {"ct 100 net0=name=eth0,bridge=vmbr0", "start ct 100"},
	} {
		c := cluster(t, pvesim.Options{}, given...)
		for range 2 {
			result := c.Run(task(module+`: {vmid: 100, networks: {net0: {bridge: vmbr9}}, allow: [restart]}`), false)
			assert.Contains(t, result.Text("msg"), "no such bridge", module)
			assert.Empty(t, c.Pending(100), module)
			starts(1)(t, c, result)
		}
	}
}

func TestAStoppedContainersMissingBridgeIsNamed(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "ct 100 net0=name=eth0,bridge=vmbr0")
	result := c.Run(task(`container: {vmid: 100, networks: {net0: {bridge: vmbr9}}}`), false)
	assert.Contains(t, result.Text("msg"), "cannot start until")
	assert.Contains(t, c.Config(100)["net0"], "vmbr9")
	c.Converge(task(`container: {vmid: 100, networks: {net0: {bridge: vmbr0}}}`))
	assert.Contains(t, c.Preview(task(`container: {vmid: 100, networks: {net1: {ip: dhcp}}}`)).Text("warnings"), "has no `bridge`")
}

func TestNoOptionIsIgnored(t *testing.T) {
	base := "vm 900 name=base scsi0=local-lvm:1 template=1"
	play(t, map[string]scenario{
		"a range beside the next VMID": {task: `vm: {name: web, vmid: next, vmid_range: 500-600}`, refused: lines{"vmid_range"}},
		"a node that there is not":     {given: lines{"vm 100"}, task: `vm: {vmid: 100, node: pve9}`, warns: lines{"no node pve9"}},
		"an image for a slot that the clone fills": {
			given: lines{base}, task: `vm: {name: web, clone: base, disks: {scsi0: {storage: local-lvm, import_from: ` + image + `}}}`, refused: lines{"import_from"},
		},
		"a restart for a new cloud-init drive": {
			given: lines{"vm 100", "start vm 100"}, task: `vm: {vmid: 100, cloud_init: {storage: nfs, user: a}, allow: [restart]}`, steps: lines{"update", "restart"},
		},
		"a linked clone's own disk moves": {
			given: lines{base, `vm: {vmid: 100, clone: base, disks: {scsi5: "local-lvm:1"}}`},
			task:  `vm: {vmid: 100, clone: {source: base, full: false}, disks: {scsi5: {storage: nfs}}}`, steps: lines{"move scsi5"},
		},
		"what only root may write in an old release": {
			sim: pvesim.Options{Version: "8.0"}, task: `vm: {name: web, cloud_init: {storage: nfs, upgrade: false}}`, refused: lines{"cloud_init.upgrade", "PVE 8.1"},
		},
		"unsetting what a creation fills in": {
			task: `container: {vmid: 100, ostemplate: $OS, rootfs: "nfs:1", unset: [swap]}`, steps: lines{"create", "update"},
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
				assert.NotContains(t, c.Config(100), "swap")
			},
		},
	})
}
