package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestAVolumeThatIsBorrowedByItsPathIsGuarded(t *testing.T) {
	zfs := pvesim.Options{Storage: "zfspool"}
	device := lines{"vm 100 scsi1=local-lvm:1", "vm 101 name=reader scsi0=/dev/pve/vm-100-disk-0"}
	bind := lines{"ct 100", "ct 101 hostname=reader mp0=/rpool/data/subvol-100-disk-0/srv,mp=/srv"}
	needsConsent := lines{"reader (101)", "allow: [break_mounts]"}
	play(t, map[string]scenario{
		"a VM's disk from being destroyed": {given: device, task: `disk: {guest: 100, slot: scsi1, state: absent}`, refused: needsConsent},
		"or moved":                         {given: device, task: `disk: {guest: 100, slot: scsi1, storage: nfs}`, refused: needsConsent},
		"or going with its VM":             {given: device, task: `vm: {vmid: 100, state: absent}`, refused: needsConsent},
		"or by the device mapper's name": {
			given: lines{"vm 100 scsi1=local-lvm:1", "vm 101 name=reader"},
			setup: func(c *moduletest.Cluster) { c.SetConfig(101, "scsi0", "/dev/mapper/pve-vm--100--disk--0") },
			task:  `vm: {vmid: 100, state: absent}`, refused: needsConsent,
		},
		"a container's volume that a VM uses": {
			given: lines{"ct 100", "vm 101 name=reader scsi0=/dev/pve/vm-100-disk-0"}, task: `container: {vmid: 100, state: absent}`, refused: needsConsent,
		},
		"a folder in a container's subvolume": {sim: zfs, given: bind, task: `container: {vmid: 100, state: absent}`, refused: needsConsent},
		"until the task consents": {
			sim: zfs, given: bind, task: `container: {vmid: 100, state: absent, allow: [break_mounts]}`,
			steps: lines{"delete"}, volumes: lines{"local-lvm:subvol-101-disk-0 1024"},
		},
		"but not a volume whose path only begins alike": {
			given: lines{"vm 100 scsi1=local-lvm:1", "POST storage/local-lvm/content vmid=100 filename=vm-100-disk-01 size=1G", "vm 101 scsi0=/dev/pve/vm-100-disk-01"},
			task:  `disk: {guest: 100, slot: scsi1, state: absent}`, steps: lines{"delete scsi1"}, volumes: lines{"local-lvm:vm-100-disk-01 1024"},
		},
	})
}

func TestPVETellsWhoOwnsAVolumeWithAnUnusualName(t *testing.T) {
	linstor := pvesim.Options{Storage: "drbd"}
	hasSize := func(want ...int64) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
		return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
			t.Helper()
			var sizes []int64
			for _, v := range c.Volumes() {
				sizes = append(sizes, v.Size>>30)
			}
			assert.ElementsMatch(t, want, sizes, "the volumes' sizes in GiB")
		}
	}
	play(t, map[string]scenario{
		"a protected VM keeps it": {
			sim: linstor, given: lines{"vm 100 scsi1=local-lvm:1 protection=1"}, task: `disk: {guest: 100, slot: scsi1, state: absent}`, refused: lines{"protection: false"},
		},
		"a protected container keeps it": {
			sim: linstor, given: lines{"ct 100 mp0=local-lvm:2,mp=/a protection=1"}, task: `disk: {guest: 100, slot: mp0, state: absent}`, refused: lines{"protection: false"},
		},
		"a VM's is previewed as destroyed": {
			sim: linstor, given: lines{"vm 100 scsi0=local-lvm:1 scsi1=local-lvm:2"}, task: `disk: {guest: 100, slot: scsi1, state: absent}`,
			steps: lines{"delete scsi1"}, then: hasSize(1),
		},
		"a container's is previewed as destroyed": {
			sim: linstor, given: lines{"ct 100 mp0=local-lvm:2,mp=/a"}, task: `disk: {guest: 100, slot: mp0, state: absent}`,
			steps: lines{"detach mp0", "delete mp0"}, then: hasSize(1),
		},
		"a VM's grows": {
			sim: linstor, given: lines{"vm 100 scsi1=local-lvm:1"}, task: `disk: {guest: 100, slot: scsi1, size: 3G}`, steps: lines{"grow scsi1"}, then: hasSize(3),
		},
		"a container's grows": {
			sim: linstor, given: lines{"ct 100"}, task: `disk: {guest: 100, slot: rootfs, size: 3G}`, steps: lines{"grow rootfs"}, then: hasSize(3),
		},
	})
}

func TestAVolumeInTwoSlotsIsNotRenamed(t *testing.T) {
	vm := lines{"vm 100 scsi0=local-lvm:1", "PUT qemu/100/config scsi1=local-lvm:vm-100-disk-0", "vm 101"}
	ct := lines{"ct 100 mp0=local-lvm:1,mp=/a", "ct 101"}
	mountTwice := func(c *moduletest.Cluster) { c.SetConfig(100, "mp1", "local-lvm:vm-100-disk-1,mp=/b,size=1G") }
	twice := lines{"also attached as"}
	play(t, map[string]scenario{
		"for a VM's template":        {given: vm, task: `vm: {vmid: 100, template: true}`, refused: twice},
		"for a container's template": {given: ct, setup: mountTwice, task: `container: {vmid: 100, template: true}`, refused: twice},
		"for a move after a VM's migration": {
			sim: threeNodes, given: vm, task: `vm: {vmid: 100, node: pve2, migrate: true, disks: {scsi0: {storage: nfs}}}`, refused: twice,
		},
		"for a template after a container's migration": {
			sim: threeNodes, given: ct, setup: mountTwice, task: `container: {vmid: 100, node: pve2, migrate: true, template: true}`, refused: twice,
		},
		"for another VM": {given: vm, task: `disk: {guest: 101, slot: scsi0, take_from: {guest: 100, slot: scsi0}}`, refused: twice},
		"for another container": {
			given: ct, setup: mountTwice, task: `disk: {guest: 101, slot: mp0, path: /a, take_from: {guest: 100, slot: mp0}}`, refused: twice,
		},
		"unless the task detaches one of a VM's": {
			given: vm, task: `vm: {vmid: 100, disks: {scsi0: {storage: nfs}, scsi1: {state: detached}}}`,
			steps: lines{"detach scsi1", "move scsi0"}, volumes: lines{"nfs:100/vm-100-disk-0.raw 1024"},
		},
		"also with a migration": {
			sim: threeNodes, given: vm, task: `vm: {vmid: 100, node: pve2, migrate: true, disks: {scsi0: {storage: nfs}, scsi1: {state: detached}}}`,
			steps: lines{"detach scsi1", "migrate", "move scsi0"}, then: liesOn("nfs", 1),
		},
		"or one of a container's": {
			sim: threeNodes, given: ct[:1], setup: mountTwice, task: `container: {vmid: 100, node: pve2, migrate: true, template: true, mounts: {mp1: {state: detached}}}`,
			steps: lines{"detach mp1", "migrate", "template"}, config: pairs{"template": "1", "mp1": "", "unused0": ""},
		},
		"and what one slot is to keep, the other does not destroy": {
			given: vm, task: `vm: {vmid: 100, disks: {scsi0: {state: detached}, scsi1: {state: absent}}}`, refused: twice,
		},
	})
}

func TestAGuestOutsideThePoolMayBeANamesake(t *testing.T) {
	pools := lines{"POST /pools poolid=prod", "POST /pools poolid=ci"}
	vm, ct := with(pools, "vm 100 name=app1 pool=prod"), with(pools, "ct 100 hostname=app1 pool=prod")
	guestsLeft := func(n int) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
		return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
			t.Helper()
			assert.Len(t, c.Guests(), n)
		}
	}
	alone := lines{"not in the pool ci, so it is left alone"}
	play(t, map[string]scenario{
		"a VM":               {given: vm, task: `vm: {name: app1, pool: ci, state: absent}`, warns: alone, then: guestsLeft(1)},
		"a container":        {given: ct, task: `container: {name: app1, pool: ci, state: absent}`, warns: alone, then: guestsLeft(1)},
		"one in no pool":     {given: with(pools, "vm 100 name=app1"), task: `vm: {name: app1, pool: ci, state: absent}`, warns: alone, then: guestsLeft(1)},
		"but not one inside": {given: ct, task: `container: {name: app1, pool: prod, state: absent}`, steps: lines{"delete"}, then: guestsLeft(0)},
		"nor one by VMID":    {given: vm, task: `vm: {vmid: 100, pool: ci, state: absent}`, steps: lines{"delete"}, then: guestsLeft(0)},
	})
}

func TestNoGuestIsShutDownThatCannotStartAgain(t *testing.T) {
	vm, ct := lines{"vm 100 hotplug=0 ide0=local-lvm:cloudinit", "start vm 100"}, lines{"ct 100", "start ct 100"}
	set := func(key, value string) func(*moduletest.Cluster) {
		return func(c *moduletest.Cluster) { c.SetConfig(100, key, value) }
	}
	noFile, noBridge := lines{"local:snippets/gone is not on node pve1"}, lines{"no such bridge as vmbr9"}
	hookOnOneNode := func(c *moduletest.Cluster) {
		c.Run(task(`file: {node: pve1, storage: local, content_type: snippets, name: hook, content: "#!/bin/sh\n"}`), false)
		c.SetConfig(100, "hookscript", "local:snippets/hook")
	}
	play(t, map[string]scenario{
		"a VM whose snippet is gone": {
			given: vm, setup: set("cicustom", "user=local:snippets/gone"), task: `vm: {vmid: 100, state: restarted}`, missing: noFile,
		},
		"nor for another change": {
			given: vm, setup: set("hookscript", "local:snippets/gone"), task: `vm: {vmid: 100, cores: 2, allow: [restart]}`, missing: noFile,
		},
		"a container whose hook script is gone": {
			given: ct, setup: set("hookscript", "local:snippets/gone"), task: `container: {vmid: 100, state: restarted}`, missing: noFile,
		},
		"a VM whose CD is gone": {
			given: vm, setup: set("ide2", "local:iso/gone.iso,media=cdrom"), task: `vm: {vmid: 100, state: restarted}`, missing: lines{"local:iso/gone.iso is not on node pve1"},
		},
		"a VM that gets a NIC on no bridge": {
			given: vm, task: `vm: {vmid: 100, networks: {net0: {bridge: vmbr9}}, allow: [restart]}`, missing: noBridge,
		},
		"a container that gets a NIC on no bridge": {
			given: ct, task: `container: {vmid: 100, state: restarted, networks: {net0: {bridge: vmbr9}}}`, missing: noBridge,
		},
		"a VM whose bridge is gone": {
			given: vm, setup: set("net0", "virtio="+mac+",bridge=vmbr9"), task: `vm: {vmid: 100, state: restarted}`, missing: noBridge,
		},
		"a container whose bridge is gone": {
			given: ct, setup: set("net0", "name=eth0,bridge=vmbr9,hwaddr="+mac+",type=veth"), task: `container: {vmid: 100, state: restarted}`, missing: noBridge,
		},
		"a VM that would leave its snippet behind": {
			sim: threeNodes, given: lines{"vm 100"}, setup: hookOnOneNode,
			task: `vm: {vmid: 100, node: pve2, migrate: true}`, missing: lines{"local:snippets/hook is not on node pve2"},
		},
		"a container that would leave its snippet behind": {
			sim: threeNodes, given: ct, setup: hookOnOneNode,
			task: `container: {vmid: 100, node: pve2, migrate: true, allow: [restart]}`, missing: lines{"local:snippets/hook is not on node pve2"},
		},
	})
}

func TestAPendingEditKeepsTheSizeThatAVolumeGrowsTo(t *testing.T) {
	afterRestart := func(restart, slot, want string) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
		return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
			t.Helper()
			assert.False(t, c.Run(task(restart), false).Failed())
			assert.Equal(t, want, c.Config(100)[slot])
		}
	}
	vm := lines{"vm 100 scsi0=local-lvm:1", "start vm 100"}
	vmGrown := afterRestart(`vm: {vmid: 100, state: restarted}`, "scsi0", "local-lvm:vm-100-disk-0,cache=writeback,size=2G")
	play(t, map[string]scenario{
		"a VM's": {
			given: vm, task: `vm: {vmid: 100, disks: {scsi0: {size: 2, cache: writeback}}}`, steps: lines{"grow scsi0", "update scsi0"}, then: vmGrown,
		},
		"one that was pending before": {
			given: with(vm, `disk: {guest: 100, slot: scsi0, cache: writeback}`), task: `disk: {guest: 100, slot: scsi0, size: 2}`,
			steps: lines{"grow scsi0", "update scsi0"}, then: vmGrown,
		},
		"a container's": {
			given: lines{"ct 100 mp0=local-lvm:1,mp=/a", "start ct 100"}, task: `container: {vmid: 100, mounts: {mp0: {size: 2, path: /b}}}`,
			steps: lines{"grow mp0", "update mp0"},
			then:  afterRestart(`container: {vmid: 100, state: restarted}`, "mp0", "local-lvm:vm-100-disk-1,mp=/b,size=2G"),
		},
	})
}
