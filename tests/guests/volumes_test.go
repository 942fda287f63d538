package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const (
	disk0 = "local-lvm:vm-100-disk-0"
	disk1 = "local-lvm:vm-100-disk-1"
	image = `"local:import/debian-12.qcow2"`
)

func TestDisks(t *testing.T) {
	web := "vm 100 name=web scsi0=local-lvm:8,ssd=1"
	play(t, map[string]scenario{
		"allocate in the middle": {
			given: lines{web + " scsi2=nfs:1"},
			task:  `vm: {name: web, disks: [{slot: scsi2, storage: nfs, size: 1G}, {slot: scsi1, storage: nfs, size: 512M, format: qcow2, discard: true}, {slot: scsi0, size: 8}]}`,
			steps: lines{"update scsi1"}, writes: lines{"POST qemu/100/config scsi1=nfs:0.5,discard=on,format=qcow2"},
			result: pairs{"disks.scsi1.volume": "nfs:100/vm-100-disk-1.qcow2", "disks.scsi1.size": "512M", "disks.scsi1.storage": "nfs"},
		},
		"PVE's request syntax is idempotent": {given: lines{web}, task: `vm: {name: web, disks: {scsi0: "local-lvm:8,ssd=1"}}`},
		"a pasted drive":                     {given: lines{web}, task: `vm: {name: web, disks: {scsi0: "` + disk0 + `,size=8G,ssd=1"}}`},
		"a pasted size is checked":           {given: lines{web}, task: `vm: {name: web, disks: {scsi0: "` + disk0 + `,size=9G"}}`, refused: lines{"only checked"}},
		"the same size in another unit":      {given: lines{"vm 100 scsi0=nfs:1024"}, task: `disk: {guest: 100, slot: scsi0, size: 1T}`},
		"options keep the volume": {
			given: lines{web}, task: `vm: {name: web, disks: {scsi0: {storage: local-lvm, size: 8G, discard: true, backup: true}}}`,
			steps: lines{"update scsi0"}, writes: lines{"POST qemu/100/config scsi0=" + disk0 + ",discard=on,size=8G,ssd=1"},
			volumes: lines{disk0 + " 8192"},
		},
		"unset an option": {given: lines{web}, task: `disk: {guest: web, slot: scsi0, unset: [ssd]}`, steps: lines{"update scsi0"}, config: pairs{"scsi0": disk0 + ",size=8G"}},
		"grow": {
			given: lines{web}, task: `disk: {guest: web, slot: scsi0, size: 20g}`, steps: lines{"grow scsi0"},
			writes: lines{"PUT qemu/100/resize disk=scsi0 size=20G"}, diff: lines{"disks.scsi0.size: 8G -> 20G"},
			result: pairs{"volume": disk0, "size": "20G"}, volumes: lines{disk0 + " 20480"},
		},
		"never shrink": {given: lines{web}, task: `vm: {name: web, cores: 2, disks: {scsi0: {size: 4G}}}`, refused: lines{"disks.scsi0.size", "8G", "4G"}},
		"a size that storage rounded up settles": {
			given: lines{`vm: {vmid: 100, disks: {scsi0: {storage: local-lvm, size: 1001M}}}`}, task: `disk: {guest: 100, slot: scsi0, size: 1001M, ssd: true}`,
			steps: lines{"update scsi0"}, volumes: lines{disk0 + " 1004"},
		},
		"a growth that rounding has already given": {
			given: lines{`vm: {vmid: 100, disks: {scsi0: {storage: local-lvm, size: 1001M}}}`}, task: `disk: {guest: 100, slot: scsi0, size: 1002M}`,
		},
		"no storage rounds by a whole extent": {given: lines{"vm 100 scsi0=nfs:1"}, task: `disk: {guest: 100, slot: scsi0, size: 1020M}`, refused: lines{"shrink"}},
		"import and grow": {
			task:  `vm: {vmid: 100, disks: {virtio0: {storage: local-lvm, size: 20G, import_from: ` + image + `}}}`,
			steps: lines{"create", "grow virtio0"}, volumes: lines{disk0 + " 20480"},
		},
		"import at its own size": {
			task: `vm: {vmid: 100, disks: {virtio0: {storage: local-lvm, size: 2G, import_from: ` + image + `}}}`, steps: lines{"create"},
		},
		"import into less":       {task: `vm: {name: web, disks: {scsi0: {storage: nfs, size: 1G, import_from: ` + image + `}}}`, refused: lines{"2G", "1G"}},
		"import is create-only":  {given: lines{web}, task: `disk: {guest: web, slot: scsi0, storage: local-lvm, import_from: "local:import/gone.qcow2"}`},
		"import of nothing":      {task: `vm: {name: web, disks: {scsi0: {storage: nfs, import_from: "local:import/gone.qcow2"}}}`, missing: lines{"gone.qcow2 is not on node"}},
		"import of an ISO":       {task: `vm: {name: web, disks: {scsi0: {storage: nfs, import_from: "local:iso/a.img"}}}`, refused: lines{"content_type: import"}},
		"an unsuitable storage":  {task: `vm: {name: web, disks: {scsi0: "local:8"}}`, refused: lines{"disks.scsi0.storage", "local-lvm, nfs"}},
		"an unsupported format":  {task: `vm: {name: web, disks: {scsi0: "local-lvm:8,format=qcow2"}}`, refused: lines{"disks.scsi0.format"}},
		"a request as `volume`":  {task: `vm: {name: web, disks: {scsi0: {volume: "local-lvm:8"}}}`, refused: lines{"asks for a new volume"}},
		"an empty slot, no size": {given: lines{web}, task: `disk: {guest: web, slot: scsi1, storage: nfs}`, missing: lines{"scsi1 is empty"}},
		"move, then grow": {
			given: lines{web}, task: `disk: {guest: web, slot: scsi0, storage: nfs, format: qcow2, size: 9G}`,
			steps: lines{"move scsi0", "grow scsi0"}, volumes: lines{"nfs:100/vm-100-disk-0.qcow2 9216"},
		},
		"convert in place": {
			given: lines{"vm 100 scsi0=nfs:1"}, task: `disk: {guest: 100, slot: scsi0, format: qcow2}`,
			steps: lines{"move scsi0"}, volumes: lines{"nfs:100/vm-100-disk-1.qcow2 1024"},
		},
		"a snapshot keeps its volume": {
			given: lines{web}, setup: func(c *moduletest.Cluster) { c.AddSnapshot(100, "before") },
			task: `disk: {guest: web, slot: scsi0, state: absent}`, refused: lines{"snapshot before"},
		},
		"an occupied slot keeps its volume": {
			given: lines{web, "vm 101 scsi0=nfs:1"}, task: `disk: {guest: web, slot: scsi0, from: {guest: 101, slot: scsi0}}`, refused: lines{"state: detached"},
		},
		"no CD over a disk": {given: lines{web}, task: `disk: {guest: web, slot: scsi0, cdrom: none}`, refused: lines{"state: detached"}},
		"no disk over a CD": {given: lines{"vm 100 ide2=none,media=cdrom"}, task: `disk: {guest: 100, slot: ide2, storage: nfs, size: 1}`, refused: lines{"state: detached"}},
		"media swap freely": {
			given: lines{"vm 100 ide2=local:iso/debian-12.iso,media=cdrom", "start vm 100"}, task: `vm: {vmid: 100, disks: {ide2: {cdrom: none}}}`,
			steps: lines{"update ide2"}, config: pairs{"ide2": "none,media=cdrom"}, diff: lines{"disks.ide2.cdrom: local:iso/debian-12.iso -> none"},
		},
		"a TPM's state is raw before 9.1": {
			sim: pvesim.Options{Version: "8.4"}, task: `vm: {vmid: 100, disks: {tpmstate0: {storage: nfs, format: raw}}}`, steps: lines{"create"},
		},
		"and nothing else": {
			sim: pvesim.Options{Version: "8.4"}, task: `vm: {vmid: 100, disks: {tpmstate0: {storage: nfs, format: qcow2}}}`, refused: lines{"disks.tpmstate0.format", "9.1"},
		},
		"limits that PVE would refuse": {
			given: lines{"vm 100 scsi0=nfs:1,iops=100"}, task: `disk: {guest: 100, slot: scsi0, mbps_max: 9, iops_rd: 5}`,
			refused: lines{"mbps_max: has no effect without `mbps`", "iops_rd: cannot stand beside `iops`"},
		},
		"a burst beside the limit that is there": {given: lines{"vm 100 scsi0=nfs:1,mbps=5"}, task: `disk: {guest: 100, slot: scsi0, mbps_max: 9}`, steps: lines{"update scsi0"}},
		"a size that LVM rounded up settles after a move": {
			given: lines{"ct 100", `disk: {guest: 100, slot: mp0, storage: local-lvm, size: 33M, path: /m}`},
			task:  `disk: {guest: 100, slot: mp0, storage: nfs, size: 33M}`, steps: lines{"move mp0"},
		},
		"a TPM's version is fixed": {given: lines{"vm 100 tpmstate0=nfs:1"}, task: `disk: {guest: 100, slot: tpmstate0, version: v2.0}`, refused: lines{"is v1.2"}},
		"a disk outside the boot order": {
			given: lines{"vm 100"}, task: `disk: {guest: 100, slot: scsi0, storage: nfs, size: 1}`, steps: lines{"update scsi0"}, warns: lines{"none is in its boot order"},
		},
		"passthrough": {
			root: true, given: lines{web}, task: `disk: {guest: web, slot: scsi1, volume: /dev/sdb, backup: false}`,
			steps: lines{"update scsi1"}, result: pairs{"volume": "/dev/sdb"},
		},
		"a field of the other guest type": {task: `disk: {guest: web, slot: scsi1, path: /m, size: 1}`, refused: lines{"path: has no effect on scsi"}},
		"a missing guest":                 {task: `disk: {guest: web, slot: scsi1, storage: nfs, size: 1}`, missing: lines{"there is no VM web"}},
	})
}

func TestRemoval(t *testing.T) {
	web, app := "vm 100 name=web scsi0=local-lvm:1 scsi1=local-lvm:2", "ct 100 hostname=app mp0=local-lvm:2,mp=/m"
	play(t, map[string]scenario{
		"detach keeps the data": {
			given: lines{web}, task: `vm: {name: web, disks: {scsi1: {state: detached}}}`, steps: lines{"detach scsi1"},
			result: pairs{"disks.unused0.volume": disk1, "disks.scsi1": ""}, volumes: lines{disk0 + " 1024", disk1 + " 2048"},
		},
		"absent destroys it in one request": {
			given: lines{web}, task: `disk: {guest: web, slot: scsi1, state: absent}`, steps: lines{"delete scsi1"},
			writes: lines{"POST qemu/100/config delete=scsi1 force=1"}, result: pairs{"volume": disk1, "size": "2G"}, volumes: lines{disk0 + " 1024"},
		},
		"absent on a container": {
			given: lines{app}, task: `disk: {guest: app, slot: mp0, state: absent}`, steps: lines{"detach mp0", "delete mp0"},
			config: pairs{"unused0": ""}, volumes: lines{disk0 + " 1024"},
		},
		"absent on a running container": {given: lines{app, "start ct 100"}, task: `disk: {guest: app, slot: mp0, state: absent}`, refused: lines{"allow: [restart]"}},
		"absent on a running container that may restart": {
			given: lines{app, "start ct 100"}, task: `disk: {guest: app, slot: mp0, state: absent, allow: [restart]}`,
			steps: lines{"stop", "detach mp0", "delete mp0", "start"}, volumes: lines{disk0 + " 1024"}, then: starts(2),
		},
		"an unused volume": {
			given: lines{app, "PUT lxc/100/config delete=mp0"}, task: `disk: {guest: app, slot: unused0, state: absent}`,
			steps: lines{"delete unused0"}, volumes: lines{disk0 + " 1024"},
		},
		"a detach into a slot that is destroyed": {
			given: lines{web}, task: `vm: {name: web, disks: {scsi1: {state: detached}, unused0: {state: absent}}}`, refused: lines{"would become unused0"},
		},
		"to another slot": {
			given: lines{web}, task: `vm: {name: web, disks: {scsi1: {state: detached}, virtio0: {volume: "` + disk1 + `"}}}`,
			steps: lines{"detach scsi1", "update virtio0"}, config: pairs{"virtio0": disk1 + ",size=2G", "unused0": ""},
		},
		"to another slot, but by absent": {
			given: lines{web}, task: `vm: {name: web, disks: {scsi1: {state: absent}, virtio0: {volume: "` + disk1 + `"}}}`, refused: lines{"wants in virtio0"},
		},
		"absent spares another volume": {
			given: lines{web}, task: `disk: {guest: web, slot: scsi1, volume: "` + disk0 + `", state: absent}`, warns: lines{"left alone"},
		},
		"prune only detaches, and skips what is special": {
			given: lines{"vm 200 scsi0=nfs:1", web + " scsi2=nfs:200/vm-200-disk-0.raw ide2=local-lvm:cloudinit efidisk0=nfs:1"},
			task:  `vm: {name: web, disks: {scsi0: {}}, prune: [disks]}`, steps: lines{"detach scsi1"}, config: pairs{"unused0": disk1},
		},
		"protection blocks destruction": {given: lines{web + " protection=1"}, task: `disk: {guest: web, slot: scsi1, state: absent, protection: true}`, refused: lines{"protection: false"}},
		"protection blocks a detach":    {given: lines{web + " protection=1"}, task: `disk: {guest: web, slot: scsi1, state: detached}`, refused: lines{"protection: true"}},
		"protection is lifted for a harmless edit": {
			given: lines{app + " protection=1"}, task: `container: {name: app, protection: true, mounts: {mp0: {backup: true}, mp1: "local-lvm:1,mp=/n"}}`,
			steps: lines{"update", "update mp1", "update"}, config: pairs{"protection": "1", "mp0": disk1 + ",mp=/m,backup=1,size=2G"},
		},
		"a protected guest stays": {given: lines{web + " protection=1"}, task: `vm: {name: web, state: absent}`, refused: lines{"protection: false"}},
		"a protected guest goes when told to": {
			given: lines{web + " protection=1", "start vm 100"}, task: `vm: {name: web, state: absent, protection: false}`,
			steps: lines{"stop", "update", "delete"}, volumes: lines{}, result: pairs{"status": "absent", "vmid": "100", "disks.scsi0.volume": disk0},
		},
	})
}

func TestMounts(t *testing.T) {
	play(t, map[string]scenario{
		"each allocation has its own request": {
			given: lines{"ct 100"}, task: `container: {vmid: 100, cores: 2, rootfs: {size: 10G}, mounts: {mp0: "local-lvm:1,mp=/a", mp1: {storage: nfs, size: 100M, path: /b}}}`,
			steps: lines{"update mp0", "update mp1", "update", "grow rootfs"},
			writes: lines{"PUT lxc/100/config mp0=local-lvm:1,mp=/a", "PUT lxc/100/config mp1=nfs:0.09765625,mp=/b",
				"PUT lxc/100/config cores=2", "PUT lxc/100/resize disk=rootfs size=10G"},
		},
		"a mount needs a path":   {given: lines{"ct 100"}, task: `disk: {guest: 100, slot: mp0, storage: nfs, size: 1}`, refused: lines{"path: is required"}},
		"a container needs root": {task: `container: {name: app, ostemplate: $OS}`, refused: lines{"rootfs: is required"}},
		"a missing template":     {task: `container: {name: app, ostemplate: "local:vztmpl/x.tar.zst", rootfs: "nfs:1"}`, missing: lines{"x.tar.zst is not on node"}},
		"a missing volume":       {given: lines{"ct 100"}, task: `disk: {guest: 100, slot: mp0, volume: "local-lvm:vm-9-disk-0", path: /a}`, missing: lines{"is not on node"}},
		"a move stops the container": {
			given: lines{"ct 100", "start ct 100"}, task: `disk: {guest: 100, slot: rootfs, storage: nfs, allow: [restart]}`,
			steps: lines{"stop", "move rootfs", "start"}, volumes: lines{"nfs:100/vm-100-disk-0.raw 1024"}, then: starts(2),
		},
	})
}

func TestSharedVolumes(t *testing.T) {
	const shared = "local-lvm:vm-200-disk-1"
	data := "ct 200 hostname=data mp0=local-lvm:2,mp=/data"
	both := lines{data, "ct 100 hostname=app mp0=" + shared + ",mp=/srv"}
	all := lines{disk0 + " 1024", "local-lvm:vm-200-disk-0 1024", shared + " 2048"}
	breaks := lines{"allow: [break_mounts]", "container app (100) as mp0"}
	play(t, map[string]scenario{
		"a borrowed volume is mounted only after the template is unpacked": {
			given: lines{data}, task: `container: {vmid: 100, ostemplate: $OS, protection: true, rootfs: "local-lvm:1", mounts: {mp0: {from: {guest: data, slot: mp0}, path: /srv}}}`,
			steps: lines{"create", "update"}, config: pairs{"mp0": shared + ",mp=/srv,size=2G", "protection": "1"}, volumes: all,
		},
		"the borrower goes, the volume stays": {given: both, task: `container: {name: app, state: absent}`, steps: lines{"delete"}, volumes: all[1:]},
		"absent only unhooks it": {
			given: both, task: `disk: {guest: app, slot: mp0, state: absent}`, steps: lines{"detach mp0", "detach mp0"}, config: pairs{"unused0": ""}, volumes: all,
		},
		"the owner cannot go":          {given: both, task: `container: {name: data, state: absent}`, refused: breaks},
		"nor its volume":               {given: both, task: `disk: {guest: data, slot: mp0, state: absent}`, refused: breaks},
		"nor its unused volume":        {given: append(both, "PUT lxc/200/config delete=mp0"), task: `disk: {guest: data, slot: unused0, state: absent}`, refused: breaks},
		"nor move":                     {given: both, task: `disk: {guest: data, slot: mp0, storage: nfs}`, refused: breaks},
		"nor may its borrower":         {given: both, task: `container: {vmid: 100, template: true}`, refused: lines{"allow: [break_mounts]"}},
		"nor become a template":        {given: both, task: `container: {name: data, template: true}`, refused: breaks},
		"nor be handed over":           {given: append(both, "ct 300"), task: `disk: {guest: 300, slot: mp0, take_from: {guest: data, slot: mp0}}`, refused: breaks},
		"the borrower cannot move it":  {given: both, task: `disk: {guest: app, slot: mp0, storage: nfs}`, refused: lines{"container data (200) as mp0"}},
		"the borrower cannot grow it":  {given: both, task: `disk: {guest: app, slot: mp0, size: 3G}`, refused: lines{"belongs to guest 200"}},
		"break_mounts lets it be done": {given: both, task: `container: {name: data, state: absent, allow: [break_mounts]}`, steps: lines{"delete"}, volumes: all[:1]},
	})
}

func TestBlindScanSaysSo(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100 name=web scsi0=local-lvm:1").
		AsToken("small", pairs{"/vms/100": "VM.Audit,VM.Allocate", "/storage": "Datastore.Audit"})
	result, _ := c.Converge(task(`vm: {name: web, state: absent}`))
	assert.Contains(t, result.Text("warnings"), "may not see all guests")
	assert.Empty(t, c.Guests())
}

func TestHandover(t *testing.T) {
	keepsData := func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
		assert.Empty(t, c.Config(200)["mp0"]+c.Config(200)["scsi1"])
		assert.Contains(t, volumes(c), disk1+" 2048")
	}
	old := "ct 200 hostname=old mp0=local-lvm:2,mp=/data"
	take := `container: {vmid: 100, ostemplate: $OS, protection: true, rootfs: "local-lvm:1", mounts: {mp0: {take_from: {guest: old, slot: mp0}, path: /srv}}}`
	play(t, map[string]scenario{
		"to a new container": {given: lines{old}, task: take, steps: lines{"create", "take mp0", "update"}, config: pairs{"mp0": disk1 + ",mp=/srv,size=2G"}, then: keepsData},
		"to a protected one": {given: lines{old, "ct 100 protection=1"}, task: take, steps: lines{"update", "take mp0", "update"}, then: keepsData},
		"not into two slots": {
			given: lines{"vm 200 name=old scsi1=local-lvm:1", "vm 100"},
			task:  `vm: {vmid: 100, disks: {scsi0: {take_from: {guest: old, slot: scsi1}}, scsi1: {take_from: {guest: 200, slot: scsi1}}}}`, refused: lines{"one slot"},
		},
		"to a VM that boots from it": {
			given: lines{"vm 200 name=old scsi1=local-lvm:2"},
			task:  `vm: {vmid: 100, boot: [virtio0], disks: {scsi0: "local-lvm:1", virtio0: {take_from: {guest: old, slot: scsi1}}}}`,
			steps: lines{"create", "take virtio0"}, config: pairs{"boot": "order=virtio0"}, then: keepsData,
		},
		"the source is gone":  {given: lines{"ct 100 protection=1 mp0=local-lvm:2,mp=/srv"}, task: take},
		"both hold a volume":  {given: lines{old, "ct 100 mp0=local-lvm:2,mp=/srv"}, task: take, refused: lines{"both"}},
		"neither holds one":   {given: lines{"ct 100"}, task: take, missing: lines{"mp0 is empty here"}},
		"the source is going": {given: lines{old, "start ct 200"}, task: take, missing: lines{"stop it first"}},
	})
}
