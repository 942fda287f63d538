package guests

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func on(storageType string) pvesim.Options { return pvesim.Options{Storage: storageType} }

func TestASizeThatAStorageHasRoundedUpSettlesAnywhere(t *testing.T) {
	odd := `vm: {vmid: 100, disks: {scsi0: {storage: local-lvm, size: 2.2G}}}`
	toFiles := `disk: {guest: 100, slot: scsi0, storage: nfs, size: 2.2G}`
	play(t, map[string]scenario{
		"from LVM to files": {given: lines{odd}, task: toFiles, steps: lines{"move scsi0"}, volumes: lines{"nfs:100/vm-100-disk-0.raw 2256"}},
		"from ZFS to files": {sim: on("zfspool"), given: lines{odd}, task: toFiles, steps: lines{"move scsi0"}},
		"from LVM to ZFS": {
			given: lines{zfsEverywhere, odd}, task: `vm: {vmid: 100, disks: {scsi0: {storage: tank, size: 2.2G}}}`, steps: lines{"move scsi0"},
		},
		"a container's volume from ZFS to LVM and on to files": {
			given: lines{zfsEverywhere, `container: {vmid: 100, ostemplate: $OS, rootfs: {storage: tank, size: 2.2G}}`, `disk: {guest: 100, slot: rootfs, storage: local-lvm}`},
			task:  `container: {vmid: 100, rootfs: {storage: nfs, size: 2.2G}}`, steps: lines{"move rootfs"},
		},
		"a clone's copy": {
			given: lines{"vm 900 name=base scsi0=local-lvm:2.2 template=1"}, steps: lines{"clone"},
			task: `vm: {vmid: 100, clone: {source: base, full: true, storage: nfs}, disks: {scsi0: {size: 2.2G}}}`,
		},
		"a pasted line with the size that was once asked for": {
			given: lines{"vm 100", "vm 200 scsi0=local-lvm:2.2"}, steps: lines{"update scsi0"},
			task: `vm: {vmid: 100, disks: {scsi0: "local-lvm:vm-200-disk-0,size=2253M"}}`,
		},
		"more than a rounding is still a shrink": {
			given: lines{odd, toFiles}, task: `disk: {guest: 100, slot: scsi0, size: 2252M}`, refused: lines{"2256M", "2252M"},
		},
	})
}

func TestTheStorageSaysWhichFormatsItHas(t *testing.T) {
	qcow2 := "vm 100 scsi0=nfs:1,format=qcow2"
	move := `disk: {guest: 100, slot: scsi0, storage: local-lvm, format: qcow2}`
	base := "vm 900 name=base scsi0=local-lvm:1 template=1"
	play(t, map[string]scenario{
		"a move to thick LVM":           {sim: on("lvm"), given: lines{qcow2}, task: move, refused: lines{"format: local-lvm cannot hold qcow2", "[raw]"}},
		"a move to a plugin":            {sim: on("drbd"), given: lines{qcow2}, task: move, refused: lines{"cannot hold qcow2"}},
		"a move to LVM that has it":     {sim: on("lvm-qcow2"), given: lines{qcow2}, task: move, steps: lines{"move scsi0"}},
		"a new disk on thick LVM":       {sim: on("lvm"), given: lines{"vm 100"}, task: `disk: {guest: 100, slot: scsi0, storage: local-lvm, size: 1, format: qcow2}`, refused: lines{"cannot hold qcow2"}},
		"a conversion where it lies":    {sim: on("lvm"), given: lines{"vm 100 scsi0=local-lvm:1"}, task: `disk: {guest: 100, slot: scsi0, format: qcow2}`, refused: lines{"cannot hold qcow2"}},
		"a clone that names no storage": {given: lines{base}, task: `vm: {vmid: 100, clone: {source: base, full: true, format: qcow2}}`, refused: lines{"clone.format", "qcow2"}},
		"a copy falls back to the storage's default": {
			sim: on("lvm-qcow2"), given: lines{"vm 900 name=base scsi0=nfs:1,format=vmdk template=1"}, steps: lines{"clone"},
			task: `vm: {vmid: 100, clone: {source: base, full: true, storage: local-lvm}, disks: {scsi0: {format: qcow2}}}`,
		},
		"a new volume without a limit on LVM": {
			given: lines{"ct 100"}, task: `disk: {guest: 100, slot: mp0, storage: local-lvm, size: 0, path: /m}`, refused: lines{"local-lvm", "no limit"},
		},
		"a volume without a limit moves to LVM": {
			given: lines{zfsEverywhere, "ct 100 mp0=tank:0,mp=/m"}, task: `disk: {guest: 100, slot: mp0, storage: local-lvm}`, refused: lines{"local-lvm", "no limit"},
		},
		"a cloud-init drive on LVM with qcow2 can be cloned": {
			sim: on("lvm-qcow2"), given: lines{`vm: {vmid: 900, template: true, cloud_init: {storage: local-lvm}}`},
			task: `vm: {vmid: 100, clone: {source: 900, full: true}}`, steps: lines{"clone"},
		},
		"and be moved there": {
			sim: on("lvm-qcow2"), given: lines{"vm 100 ide2=nfs:cloudinit"}, task: `vm: {vmid: 100, cloud_init: {storage: local-lvm}}`, steps: lines{"move ide2"},
		},
	})
}

func TestPVESaysWhichClonesItCanMake(t *testing.T) {
	base := lines{"vm 900 name=base scsi0=local-lvm:1", "POST qemu/900/template"}
	snapshot := lines{"vm 900 name=base scsi0=local-lvm:1", "POST qemu/900/snapshot snapname=good"}
	play(t, map[string]scenario{
		"no linked one on a plugin": {sim: on("drbd"), given: base, task: `vm: {name: web, clone: base}`, refused: lines{"local-lvm", "full: true"}},
		"no linked one of a disk that is not converted": {
			given: lines{"vm 900 name=base scsi0=local-lvm:1"}, setup: func(c *moduletest.Cluster) { c.SetConfig(900, "template", "1") },
			task: `vm: {name: web, clone: base}`, missing: lines{"no base volume yet"},
		},
		"a linked one whose TPM state is copied": {
			sim: on("lvm"), given: lines{"vm 900 name=base scsi0=nfs:1 tpmstate0=local-lvm:1", "POST qemu/900/template"},
			task: `vm: {name: web, clone: base}`, steps: lines{"clone"},
		},
		"but none before PVE copied that": {
			sim: pvesim.Options{Storage: "lvm", Version: "8.0"}, given: lines{"vm 900 name=base scsi0=nfs:1 tpmstate0=local-lvm:1", "POST qemu/900/template"},
			task: `vm: {name: web, clone: base}`, refused: lines{"local-lvm", "full: true"},
		},
		"unless it can be linked too": {
			sim: pvesim.Options{Version: "8.0"}, given: lines{"vm 900 name=base scsi0=nfs:1 tpmstate0=local-lvm:1", "POST qemu/900/template"},
			task: `vm: {name: web, clone: base}`, steps: lines{"clone"},
		},
		"a linked one of a snapshot on thin LVM": {given: snapshot, task: `vm: {name: web, clone: {source: base, snapname: good, full: false}}`, steps: lines{"clone"}},
		"no copy of a VM's snapshot on ZFS": {
			sim: on("zfspool"), given: snapshot, task: `vm: {name: web, clone: {source: base, snapname: good}}`, refused: lines{"clone.snapname", "local-lvm"},
		},
		"a copy of a container's": {
			sim: on("zfspool"), given: lines{"ct 900 hostname=base", "POST lxc/900/snapshot snapname=good"},
			task: `container: {name: web, clone: {source: base, snapname: good}}`, steps: lines{"clone"},
		},
	})
}

func TestTemplatesOnStorageWithoutBaseVolumes(t *testing.T) {
	play(t, map[string]scenario{
		"a container cannot be one": {
			sim: on("lvm"), task: `container: {vmid: 100, ostemplate: $OS, rootfs: "local-lvm:1", template: true}`, refused: lines{"template", "local-lvm"},
		},
		"nor on LINSTOR": {sim: on("drbd"), given: lines{"ct 100"}, task: `container: {vmid: 100, cores: 2, template: true}`, refused: lines{"template", "local-lvm"}},
		"nor move a volume there": {
			sim: on("lvm"), given: lines{"ct 100 rootfs=nfs:1", "POST lxc/100/template"}, task: `container: {vmid: 100, cores: 2, rootfs: {storage: local-lvm}}`,
			refused: lines{"rootfs.storage", "no base volumes"},
		},
		"a VM can move one there": {
			sim: on("lvm"), given: lines{"vm 100 scsi0=nfs:1", "POST qemu/100/template"}, task: `disk: {guest: 100, slot: scsi0, storage: local-lvm}`, steps: lines{"move scsi0"},
		},
		"a VM takes no new disk": {
			sim: on("lvm"), given: lines{"vm 100", "POST qemu/100/template"}, task: `disk: {guest: 100, slot: scsi0, storage: local-lvm, size: 1}`,
			refused: lines{"template", "local-lvm"},
		},
		"a lent disk keeps its name": {
			sim: on("lvm"), given: lines{"vm 100 scsi0=local-lvm:1", "vm 200 scsi0=" + disk0}, task: `vm: {vmid: 100, template: true}`,
			steps: lines{"template"}, volumes: lines{disk0 + " 1024"},
		},
	})
}

func TestAnInactiveVolumeExists(t *testing.T) {
	const lent = "local-lvm:vm-200-disk-0.qcow2"
	given := lines{"vm 100", "vm 200 scsi0=local-lvm:1", "start vm 200", "POST qemu/200/status/stop"}
	sim, attached := on("lvm-qcow2"), pairs{"scsi1": lent + ",size=1G"}
	play(t, map[string]scenario{
		"by its ID":    {sim: sim, given: given, task: `disk: {guest: 100, slot: scsi1, volume: "` + lent + `"}`, steps: lines{"update scsi1"}, config: attached},
		"by its owner": {sim: sim, given: given, task: `vm: {vmid: 100, disks: {scsi1: {from: {guest: 200, slot: scsi0}}}}`, steps: lines{"update scsi1"}, config: attached},
		"as an image":  {sim: sim, given: given, task: `disk: {guest: 100, slot: scsi1, storage: nfs, import_from: "` + lent + `"}`, steps: lines{"update scsi1"}},
		"one that is gone does not": {
			sim: sim, given: given, task: `disk: {guest: 100, slot: scsi1, volume: "local-lvm:vm-200-disk-7.qcow2"}`, missing: lines{"is not on node pve1"},
		},
	})
}

func TestMicrosoftCertificates(t *testing.T) {
	const line = disk0 + ",efitype=4m,%spre-enrolled-keys=1,size=4M"
	old := func(c *moduletest.Cluster) { c.SetConfig(100, "efidisk0", fmt.Sprintf(line, "")) }
	given, enrolled := lines{"vm 100 efidisk0=local-lvm:1,efitype=4m,pre-enrolled-keys=1"}, pairs{"efidisk0": fmt.Sprintf(line, "ms-cert=2023k,")}
	play(t, map[string]scenario{
		"a new disk gets newer ones than were asked for": {
			task: `vm: {vmid: 100, disks: {efidisk0: "local-lvm:1,efitype=4m,pre-enrolled-keys=1,ms-cert=2023"}}`, steps: lines{"create"}, config: enrolled,
		},
		"even than the oldest": {
			given: lines{"vm 100"}, task: `disk: {guest: 100, slot: efidisk0, storage: local-lvm, efitype: 4m, pre_enrolled_keys: true, ms_cert: "2011"}`,
			steps: lines{"update efidisk0"}, config: enrolled,
		},
		"an old disk has them enrolled": {
			given: given, setup: old, task: `disk: {guest: 100, slot: efidisk0, ms_cert: 2023k}`, steps: lines{"update efidisk0"}, config: enrolled,
		},
		"at a restart if its VM runs": {
			given: with(given, "start vm 100"), setup: old, task: `vm: {vmid: 100, allow: [restart], disks: {efidisk0: {ms_cert: 2023w}}}`,
			steps: lines{"update efidisk0", "restart"}, config: enrolled,
		},
		"but not without Secure Boot keys": {
			given: lines{"vm 100 efidisk0=local-lvm:1,efitype=4m"}, task: `disk: {guest: 100, slot: efidisk0, ms_cert: 2023k}`, refused: lines{"ms_cert", "pre_enrolled_keys"},
		},
	})
}

func storeOVA(c *moduletest.Cluster) {
	require.NoError(c.T, os.WriteFile(c.HostPath("pve1", "/var/lib/vz/import/app.ova"), pvesim.SampleOVA("app", "disk.qcow2", 1<<30), 0o600))
}

func TestImports(t *testing.T) {
	const inOVA = `import_from: "local:import/app.ova/disk.qcow2"`
	unpackedOn := func(storage string) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
		return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
			t.Helper()
			c.Run(task(`disk: {guest: 100, slot: scsi5, storage: local-lvm, `+inOVA+`}`), false)
			assert.Contains(t, c.Writes()[0], "import-working-storage="+storage)
		}
	}
	const scratch = "POST /storage storage=scratch type=dir path=/srv/scratch content=images"
	play(t, map[string]scenario{
		"an OVA's disk in a new VM": {
			setup: storeOVA, task: `vm: {vmid: 100, disks: {scsi0: {storage: local-lvm, ` + inOVA + `}}}`, steps: lines{"create"}, volumes: lines{disk0 + " 1024"},
			then: unpackedOn("nfs"),
		},
		"the option says where it is unpacked": {
			given: lines{"vm 100", scratch}, setup: storeOVA, task: `disk: {guest: 100, slot: scsi0, storage: nfs, import_working_storage: scratch, ` + inOVA + `}`,
			steps:  lines{"update scsi0"},
			writes: lines{"POST qemu/100/config import-working-storage=scratch scsi0=nfs:0,import-from=local:import/app.ova/disk.qcow2"},
		},
		"its own storage serves if it can": {
			given: lines{"vm 100", "PUT /storage/local content=import,images"}, setup: storeOVA, task: `disk: {guest: 100, slot: scsi0, storage: local-lvm, ` + inOVA + `}`,
			steps: lines{"update scsi0"}, writes: lines{"POST qemu/100/config scsi0=local-lvm:0,import-from=local:import/app.ova/disk.qcow2"},
		},
		"a disk that has the size already": {
			setup: storeOVA, task: `vm: {vmid: 100, disks: {scsi0: {storage: nfs, size: 1G, ` + inOVA + `}}}`, steps: lines{"create"},
		},
		"a disk that is larger": {
			setup: storeOVA, task: `vm: {vmid: 100, disks: {scsi0: {storage: nfs, size: 512M, ` + inOVA + `}}}`, refused: lines{"1G", "512M"},
		},
		"no storage can": {
			given: lines{"DELETE /storage/nfs"}, setup: storeOVA, task: `vm: {vmid: 100, disks: {scsi0: {storage: local-lvm, ` + inOVA + `}}}`,
			refused: lines{"disks.scsi0.import_from", "`images`"},
		},
		"the one that is named cannot": {
			setup: storeOVA, task: `vm: {vmid: 100, disks: {scsi0: {storage: nfs, import_working_storage: local-lvm, ` + inOVA + `}}}`,
			refused: lines{"disks.scsi0.import_working_storage", "[nfs]"},
		},
		"the option beside a plain image": {
			task: `vm: {vmid: 100, disks: {scsi0: {storage: nfs, import_working_storage: nfs, import_from: ` + image + `}}}`, refused: lines{"import_working_storage: has no effect"},
		},
		"an OVA that is missing": {task: `vm: {vmid: 100, disks: {scsi0: {storage: nfs, ` + inOVA + `}}}`, missing: lines{"local:import/app.ova is not on node pve1"}},
		"a whole OVA": {
			setup: storeOVA, task: `vm: {vmid: 100, disks: {scsi0: {storage: nfs, import_from: "local:import/app.ova"}}}`, refused: lines{"app.ova/DISK"},
		},
		"EFI variables of no stated type": {
			task: `vm: {vmid: 100, disks: {efidisk0: {storage: nfs, import_from: ` + image + `}}}`, refused: lines{"efidisk0.efitype", "efidisk0.pre_enrolled_keys"},
		},
	})
}

func TestAnOVAIsUnpackedWhereTheLoginMay(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100", "PUT /storage/local content=import,images", "POST /storage storage=scratch type=dir path=/srv/scratch content=images")
	storeOVA(c)
	small := c.AsToken("small", pairs{
		"/vms": "VM.Audit,VM.Config.Disk", "/storage": "Datastore.Audit", "/storage/scratch": "Datastore.AllocateSpace", "/storage/local-lvm": "Datastore.AllocateSpace",
	})
	const entry = `guest: 100, slot: scsi0, storage: local-lvm, import_from: "local:import/app.ova/disk.qcow2"`
	small.Refused(task(`disk: {`+entry+`, import_working_storage: nfs}`), false, "Datastore.AllocateSpace on /storage/nfs")
	_, writes := small.Converge(task(`disk: {` + entry + `}`))
	assert.Contains(t, writes[0], "import-working-storage=scratch")
}

func TestMediaThatPVEWouldNotWrite(t *testing.T) {
	const iso = "local:iso/debian-12.iso"
	has := func(line string) func(*moduletest.Cluster) {
		return func(c *moduletest.Cluster) { c.SetConfig(100, "ide0", line) }
	}
	pasted := func(line string) string { return `vm: {vmid: 100, disks: {ide0: "` + line + `"}}` }
	vm := lines{"vm 100", "vm 200 scsi0=nfs:1"}
	const diskAsCD = "nfs:200/vm-200-disk-0.raw,media=cdrom"
	play(t, map[string]scenario{
		"an ISO as a disk":            {given: vm, task: pasted(iso + ",media=disk"), refused: lines{"disks.ide0", "only as a CD"}},
		"in place of the same CD":     {given: vm, setup: has(iso + ",media=cdrom"), task: pasted(iso + ",media=disk"), refused: lines{"disks.ide0", "occupied"}},
		"an empty drive as a disk":    {given: vm, task: pasted("none,media=disk"), refused: lines{"disks.ide0"}},
		"a medium that there is not":  {given: vm, task: pasted("nfs:1,media=dvd"), refused: lines{"disks.ide0.media"}},
		"a disk as a CD":              {given: vm, task: pasted(diskAsCD), refused: lines{"is no ISO"}},
		"an ISO that is a disk":       {given: vm, setup: has(iso + ",media=disk"), task: pasted(iso + ",media=disk")},
		"without saying so":           {given: vm, setup: has(iso), task: pasted(iso)},
		"takes no edit":               {given: vm, setup: has(iso + ",media=disk"), task: `disk: {guest: 100, slot: ide0, ssd: true}`, refused: lines{"only as a CD"}},
		"a disk that is a CD already": {given: vm, setup: has(diskAsCD), task: pasted(diskAsCD)},
	})
}

func TestAPendingVolumeGrowsOnceItIsInEffect(t *testing.T) {
	play(t, map[string]scenario{
		"beside an edit": {
			given: lines{"ct 100 mp0=local-lvm:1,mp=/m", "start ct 100", "PUT lxc/100/config mp0=nfs:2,mp=/m"},
			task:  `disk: {guest: 100, slot: mp0, size: 3G, backup: true, allow: [restart]}`, steps: lines{"stop", "update mp0", "grow mp0", "start"},
			config: pairs{"mp0": "nfs:100/vm-100-disk-0.raw,mp=/m,backup=1,size=3G"},
		},
	})
}

func TestADiskThatAnOVADoesNotDescribeGetsAWarning(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{})
	storeOVA(c)
	preview := c.Preview(task(`vm: {vmid: 100, disks: {scsi0: {storage: nfs, import_from: "local:import/app.ova/typo.vmdk"}}}`))
	assert.Contains(t, preview.Text("warnings"), "[local:import/app.ova/disk.qcow2]")
}
