package guests

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const (
	zfsEverywhere = "POST /storage storage=tank type=zfspool pool=tank content=images,rootdir"
	zfsOnSecond   = "POST /storage storage=z2 type=zfspool pool=z2 content=images,rootdir nodes=pve2"
	dirOnSecond   = "POST /storage storage=d2 type=dir path=/srv/d2 content=images,rootdir nodes=pve2"
	dirEverywhere = "POST /storage storage=files type=dir path=/srv/files content=images,rootdir"
	lvmOnFirst    = "PUT /storage/local-lvm nodes=pve1"
)

// liesOn requires that guest 100 is on pve2 with no mark in its description, and has all its volumes on one storage.
func liesOn(storage string, count int) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
	return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
		t.Helper()
		var storages lines
		for _, v := range c.Volumes() {
			if at, name, _ := strings.Cut(v.ID, ":"); strings.Contains(name, "-100-") {
				storages = append(storages, at)
			}
		}
		assert.Equal(t, slices.Repeat(lines{storage}, count), storages)
		assert.Equal(t, "pve2", c.Guests()[0].Node)
		assert.Empty(t, c.Config(100)["description"])
	}
}

func TestACloneReachesAStorageThatOnlyItsNodeHas(t *testing.T) {
	clone := func(module, more string) string {
		return module + `: {vmid: 100, node: pve2, clone: {source: 900, full: true, ` + more + `}}`
	}
	base := func(disks string) string { return "vm 900 template=1 " + disks }
	play(t, map[string]scenario{
		"from shared storage": {
			sim: threeNodes, given: lines{zfsOnSecond, base("scsi0=nfs:1,format=qcow2 ide2=nfs:cloudinit")}, task: clone("vm", "storage: z2"),
			steps: lines{"clone", "move ide2", "move scsi0", "update"}, then: liesOn("z2", 2),
		},
		"from LVM to ZFS": {
			sim: threeNodes, given: lines{zfsOnSecond, base("scsi0=local-lvm:1")}, task: clone("vm", "storage: z2"),
			steps: lines{"clone", "migrate", "move scsi0", "update"}, then: liesOn("z2", 1),
		},
		"a container from LVM and shared storage to ZFS": {
			sim: threeNodes, given: lines{zfsOnSecond, "ct 900 mp0=nfs:1,mp=/m protection=1"}, task: clone("container", "storage: z2"),
			steps: lines{"clone", "migrate", "move mp0", "move rootfs", "update"}, then: liesOn("z2", 2),
		},
		"a container from ZFS to files": {
			sim: threeNodes, given: lines{zfsEverywhere, dirOnSecond, "ct 900 rootfs=tank:1"}, task: clone("container", "storage: d2"),
			steps: lines{"clone", "migrate", "move rootfs", "update"}, then: liesOn("d2", 1),
		},
		"in one migration if PVE can": {
			sim: threeNodes, given: lines{dirOnSecond, base("scsi0=local-lvm:1"), lvmOnFirst}, task: clone("vm", "storage: d2"),
			steps: lines{"clone", "migrate", "update"}, then: liesOn("d2", 1),
		},
		"in its format": {
			sim: threeNodes, given: lines{dirOnSecond, base("scsi0=local-lvm:1")}, task: clone("vm", "storage: d2, format: qcow2"),
			steps: lines{"clone", "migrate", "move scsi0", "update"}, config: pairs{"scsi0": "d2:100/vm-100-disk-1.qcow2,size=1G"},
		},
		"a disk with a storage of its own is copied only there": {
			sim: threeNodes, given: lines{zfsOnSecond, base("scsi0=nfs:1")}, steps: lines{"clone", "update", "move scsi0"}, then: liesOn("local-lvm", 1),
			task: `vm: {vmid: 100, node: pve2, clone: {source: 900, full: true, storage: z2}, disks: {scsi0: {storage: local-lvm}}}`,
		},
		"there is no route": {
			sim: threeNodes, given: lines{zfsOnSecond, base("scsi0=local-lvm:1"), lvmOnFirst}, task: clone("vm", "storage: z2"),
			refused: lines{"clone.storage", "lvmthin", "zfspool"},
		},
		"there is no such storage": {sim: threeNodes, given: lines{base("scsi0=nfs:1")}, task: clone("vm", "storage: z2"), refused: lines{"node pve2 has no storage z2"}},
		"the node lacks the source's shared storage": {
			sim: threeNodes, given: lines{base("scsi0=nfs:1"), "PUT /storage/nfs nodes=pve1,pve3"}, task: clone("vm", ""), refused: lines{"nfs", "pve2"},
		},
	})
}

func TestACloneThatHasNotReachedItsStorageIsFinishedByTheNextRun(t *testing.T) {
	t.Parallel()
	c := cluster(t, threeNodes, zfsOnSecond, "vm 900 scsi0=nfs:1 template=1")
	clone := task(`vm: {vmid: 100, node: pve2, clone: {source: 900, full: true, storage: z2}}`)
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/move_disk") {
			return pvesim.FailTask
		}
		return pvesim.None
	})
	assert.True(t, c.Run(clone, false).Failed())
	c.Intercept(nil)
	result, _ := c.Converge(clone)
	assert.Equal(t, lines{"move scsi0", "update"}, result.Steps())
	liesOn("z2", 1)(t, c, result)
}

func TestAClonesPreviewSaysWhereAndHow(t *testing.T) {
	given := lines{"vm 900 name=base scsi0=nfs:1 template=1", "POST /pools poolid=web"}
	play(t, map[string]scenario{
		"linked": {
			sim: threeNodes, given: given, task: `vm: {name: web, clone: base, pool: web}`, steps: lines{"clone"},
			diff: lines{"node: pve1", "pool: web", "clone.full: false (a linked clone)", "clone.storage: nfs"},
		},
		"full": {
			sim: threeNodes, given: given, task: `vm: {name: web, node: pve2, clone: {source: base, full: true, storage: nfs, format: qcow2}}`, steps: lines{"clone"},
			diff: lines{"node: pve2", "clone.full: true", "clone.storage: nfs", "clone.format: qcow2"},
		},
	})
	c := cluster(t, threeNodes, "POST /pools poolid=web")
	diff := c.Preview(task(`container: {name: app, node: pve2, pool: web, clone: {source: later, full: true, storage: nfs}}`)).Text("diff")
	for _, line := range (lines{"node: pve2", "pool: web", "clone.full: true", "clone.storage: nfs"}) {
		assert.Contains(t, diff, line, "of a source that an earlier task makes")
	}
}

func TestAMigrationThatPVECannotMakeIsRefusedFirst(t *testing.T) {
	to := func(module, storage string) string {
		return module + `: {vmid: 100, node: pve2, allow: [restart], migrate: {target_storage: ` + storage + `}}`
	}
	const plain = `vm: {vmid: 100, node: pve2, migrate: true}`
	zfsSnapshot := lines{zfsEverywhere, "vm 100 scsi0=tank:1", "POST qemu/100/snapshot snapname=good", "start vm 100"}
	play(t, map[string]scenario{
		"LVM to ZFS": {
			sim: threeNodes, given: lines{zfsOnSecond, "vm 100 scsi0=local-lvm:1"}, task: to("vm", "z2"), refused: lines{"migrate.target_storage", "lvmthin", "zfspool"},
		},
		"works by the way that the refusal names": {
			sim: threeNodes, given: lines{zfsOnSecond, "vm 100 scsi0=local-lvm:1"}, task: `vm: {vmid: 100, node: pve2, migrate: true, disks: {scsi0: {storage: z2}}}`,
			steps: lines{"migrate", "move scsi0"}, then: liesOn("z2", 1),
		},
		"and while the VM runs": {
			sim: threeNodes, given: lines{zfsOnSecond, "vm 100 scsi0=local-lvm:1 start=1"}, task: to("vm", "z2"), steps: lines{"migrate"}, then: liesOn("z2", 1),
		},
		"but for its cloud-init drive": {
			sim: threeNodes, given: lines{zfsOnSecond, "vm 100 scsi0=local-lvm:1 ide2=local-lvm:cloudinit start=1"}, task: to("vm", "z2"), refused: lines{"vm-100-cloudinit"},
		},
		"a container from ZFS to LVM": {
			sim: threeNodes, given: lines{zfsEverywhere, "ct 100 rootfs=tank:1", "start ct 100"}, task: to("container", "local-lvm"), refused: lines{"zfspool", "lvmthin"},
		},
		"qcow2 to LVM": {sim: threeNodes, given: lines{dirEverywhere, "vm 100 scsi0=files:1,format=qcow2"}, task: to("vm", "local-lvm"), refused: lines{"qcow2"}},
		"raw to LVM":   {sim: threeNodes, given: lines{dirEverywhere, "vm 100 scsi0=files:1"}, task: to("vm", "local-lvm"), steps: lines{"migrate"}},
		"qcow2 to NFS": {sim: threeNodes, given: lines{dirEverywhere, "vm 100 scsi0=files:1,format=qcow2"}, task: to("vm", "nfs"), steps: lines{"migrate"}},
		"qcow2 off LVM": {
			sim: threeNodes, given: lines{"POST /storage storage=vg type=lvm vgname=vg snapshot-as-volume-chain=1", "vm 100 scsi0=vg:1"}, task: plain, refused: lines{"qcow2"},
		},
		"snapshots off btrfs": {
			sim: pvesim.Options{Nodes: 2, Storage: "btrfs"}, given: lines{dirOnSecond, "vm 100 scsi0=local-lvm:1", "POST qemu/100/snapshot snapname=good"},
			task: to("vm", "d2"), refused: lines{"btrfs", "snapshots"},
		},
		"snapshots on ZFS while the VM runs": {sim: threeNodes, given: zfsSnapshot, task: plain, refused: lines{"restart", "snapshots"}},
		"go once it may be stopped": {
			sim: threeNodes, given: zfsSnapshot, task: `vm: {vmid: 100, node: pve2, migrate: true, allow: [restart]}`, steps: lines{"stop", "migrate", "start"},
		},
		"and still hold their volume after the migration": {
			sim: threeNodes, given: zfsSnapshot, task: `vm: {vmid: 100, node: pve2, migrate: true, allow: [restart], disks: {scsi0: {storage: nfs}}}`,
			refused: lines{"disks.scsi0.storage", "part of the snapshot good"},
		},
		"also a container's": {
			sim: threeNodes, given: lines{zfsEverywhere, "ct 100 rootfs=tank:1", "POST lxc/100/snapshot snapname=good"},
			task: `container: {vmid: 100, node: pve2, migrate: true, rootfs: {storage: nfs}}`, refused: lines{"rootfs.storage", "part of the snapshot good"},
		},
		"and a cloud-init drive": {
			sim: threeNodes, given: lines{zfsEverywhere, "vm 100 ide2=tank:cloudinit", "POST qemu/100/snapshot snapname=good"},
			task: `vm: {vmid: 100, node: pve2, migrate: true, disks: {ide2: {cloudinit: nfs}}}`, refused: lines{"disks.ide2", "part of the snapshot good"},
		},
		"a container's unused volume, which no move takes ahead": {
			sim: threeNodes, given: lines{zfsEverywhere, "ct 100 rootfs=tank:1 mp0=tank:1,mp=/a", "PUT lxc/100/config delete=mp0"},
			task: to("container", "nfs"), refused: lines{"migrate.target_storage", "subvol-100-disk-1", "attach it first"},
		},
		"but not a VM's": {
			sim: threeNodes, given: lines{zfsEverywhere, "vm 100 scsi0=tank:1", "PUT qemu/100/config delete=scsi0"},
			task: to("vm", "nfs"), steps: lines{"move unused0", "migrate"}, then: liesOn("nfs", 1),
		},
		"shared storage that the node lacks": {
			sim: threeNodes, given: lines{"vm 100 scsi0=nfs:1", "PUT /storage/nfs nodes=pve1"}, task: plain, refused: lines{"disks.scsi0", "nfs", "pve2"},
		},
		"a device of the node": {sim: threeNodes, given: lines{"vm 100 usb0=host=1-2 usb1=spice serial0=socket"}, task: plain, missing: lines{"usb0", "blocks the migration"}},
		"a template that has linked clones": {
			sim: threeNodes, given: lines{zfsEverywhere, "vm 100 scsi0=tank:1 template=1", "POST qemu/100/clone newid=101"}, task: plain, missing: lines{"linked clone"},
		},
	})
}

func TestWhatBlocksAMigrationIsClearedInTheSameTask(t *testing.T) {
	bound := lines{"ct 100 mp0=/srv/media,mp=/media"}
	const migrate = `{vmid: 100, node: pve2, migrate: true, `
	const shared = `container: ` + migrate + `mounts: {mp0: {shared: true}}`
	arrived := pairs{"node": "pve2"}
	play(t, map[string]scenario{
		"a bind mount gets a hint": {sim: threeNodes, given: bound, task: `container: ` + migrate + `}`, missing: lines{"mounts.mp0", "`shared: true`"}},
		"which works": {
			sim: threeNodes, root: true, given: bound, task: shared + `}`, steps: lines{"update mp0", "migrate"}, result: arrived,
			config: pairs{"mp0": "/srv/media,mp=/media,shared=1"},
		},
		"while the container runs and is protected": {
			sim: threeNodes, root: true, given: with(bound, "start ct 100", "PUT lxc/100/config protection=1"), task: shared + `, protection: true, allow: [restart]}`,
			steps: lines{"stop", "update", "update mp0", "migrate", "update", "start"}, result: arrived, config: pairs{"protection": "1"},
		},
		"also if that is pending": {
			sim: threeNodes, root: true, given: with(bound, "start ct 100", `disk: {guest: 100, slot: mp0, shared: true}`), task: shared + `, allow: [restart]}`,
			steps: lines{"stop", "migrate", "start"}, result: arrived,
		},
		"a local ISO is ejected": {
			sim: threeNodes, given: lines{"vm 100 ide2=local:iso/debian-12.iso,media=cdrom start=1"}, task: `vm: ` + migrate + `disks: {ide2: {cdrom: none}}}`,
			steps: lines{"update ide2", "migrate"}, result: arrived,
		},
		"but not one that a snapshot has": {
			sim: threeNodes, given: lines{"vm 100 scsi0=nfs:1,format=qcow2 ide2=local:iso/debian-12.iso,media=cdrom", "POST qemu/100/snapshot snapname=good"},
			task: `vm: ` + migrate + `disks: {ide2: {cdrom: none}}}`, missing: lines{"snapshot good", "local:iso/debian-12.iso"},
		},
		"a detach takes effect in a container's restart": {
			sim: threeNodes, given: lines{"ct 200 mp0=nfs:1,mp=/x", "ct 100 mp0=nfs:200/vm-200-disk-0.raw,mp=/x", "start ct 100"},
			task:  `container: ` + migrate + `cores: 3, mounts: {mp0: {state: absent}}, allow: [restart]}`,
			steps: lines{"detach mp0", "migrate", "detach mp0", "update"}, result: arrived,
		},
		"a volume on a storage is local whatever it says": {
			sim: threeNodes, given: lines{"vm 100 scsi0=local-lvm:1,shared=1 start=1"}, task: `vm: ` + migrate + `}`, steps: lines{"migrate"}, result: arrived,
		},
	})
}

func TestWhatPVECannotSendToSharedStorageIsMovedThereFirst(t *testing.T) {
	const toNFS = `{vmid: 100, node: pve2, allow: [restart], migrate: {target_storage: nfs}}`
	play(t, map[string]scenario{
		"a VM on ZFS": {
			sim: threeNodes, given: lines{zfsEverywhere, "vm 100 scsi0=tank:1 scsi1=local-lvm:1"}, task: "vm: " + toNFS,
			steps: lines{"move scsi0", "migrate"}, then: liesOn("nfs", 2),
		},
		"a running container on ZFS": {
			sim: threeNodes, given: lines{zfsEverywhere, "ct 100 rootfs=tank:1", "start ct 100"}, task: "container: " + toNFS,
			steps: lines{"stop", "move rootfs", "migrate", "start"}, then: liesOn("nfs", 1),
		},
		"to a plugin that may take no stream": {
			sim: pvesim.Options{Nodes: 2, Storage: "drbd"}, given: lines{dirEverywhere, "vm 100 scsi0=files:1"},
			task: `vm: {vmid: 100, node: pve2, migrate: {target_storage: local-lvm}}`, steps: lines{"move scsi0", "migrate"},
		},
		"if the node has that storage": {
			sim: threeNodes, given: lines{zfsEverywhere, "vm 100 scsi0=tank:1", "PUT /storage/nfs nodes=pve1"}, task: "vm: " + toNFS,
			refused: lines{"migrate.target_storage: node pve2 has no storage nfs"},
		},
	})
}
