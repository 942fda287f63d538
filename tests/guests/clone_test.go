package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

var threeNodes = pvesim.Options{Nodes: 3}

func TestClone(t *testing.T) {
	base := "vm 900 name=base description=notes scsi0=local-lvm:4 ide2=local-lvm:cloudinit net0=virtio=" + mac + ",bridge=vmbr0 template=1"
	onFiles := "vm 900 name=base scsi0=nfs:4 template=1"
	ct := lines{"ct 900 hostname=base mp0=local-lvm:1,mp=/m protection=1", "POST lxc/900/template"}
	play(t, map[string]scenario{
		"all is applied before the first start": {
			given: lines{base},
			task:  `vm: {vmid: 100, name: web, clone: {source: base}, state: started, cores: 4, disks: {scsi0: {storage: local-lvm, size: 8G}}, networks: {net0: {tag: 5}}, cloud_init: {user: a}}`,
			steps: lines{"clone", "update", "grow scsi0", "start"}, config: pairs{"cores": "4", "ciuser": "a", "scsi0": disk0 + ",size=8G"}, then: starts(1),
		},
		"below the template's size": {given: lines{base}, task: `vm: {name: web, clone: base, disks: {scsi0: {size: 2G}}}`, refused: lines{"4G", "2G"}},
		"a linked clone's storage":  {given: lines{base}, task: `vm: {name: web, clone: {source: base, storage: nfs}}`, refused: lines{"full: true"}},
		"a linked clone's disk":     {given: lines{base}, task: `vm: {name: web, clone: base, disks: {scsi0: {storage: nfs}}}`, refused: lines{"full: true"}},
		"a linked clone's disk, later": {
			given: lines{onFiles, `vm: {vmid: 100, clone: base}`}, task: `disk: {guest: 100, slot: scsi0, storage: local-lvm}`, refused: lines{"full: true"},
		},
		"a full clone's disk moves": {
			given: lines{base}, task: `vm: {vmid: 100, clone: {source: 900, full: true}, disks: {scsi0: {storage: nfs}}}`, steps: lines{"clone", "move scsi0"},
		},
		"a template with linked clones": {given: lines{onFiles, `vm: {vmid: 100, clone: base}`}, task: `vm: {name: base, state: absent}`, missing: lines{"first remove VM"}},
		"a hand-made guest is not replaced": {
			given: lines{"vm 100 name=web scsi0=nfs:1"}, task: `vm: {name: web, clone: gone}`,
		},
		"a container on file storage has no linked clone": {
			given: lines{"ct 900 hostname=base mp0=nfs:1,mp=/m", "POST lxc/900/template"}, task: `container: {name: app, clone: base}`, refused: lines{"nfs", "full: true"},
		},
		"nor has thick LVM": {
			given: lines{"POST /storage storage=san type=lvm vgname=san content=images", "vm 900 name=base scsi0=san:1", "POST qemu/900/template"},
			task:  `vm: {name: web, clone: base}`, refused: lines{"san", "full: true"},
		},
		"a conversion that failed half way is finished": {
			given: lines{"vm 100 scsi0=local-lvm:1 scsi1=nfs:1 ide2=nfs:cloudinit"}, setup: func(c *moduletest.Cluster) { c.SetConfig(100, "template", "1") },
			task: `vm: {vmid: 100.0, template: true}`, steps: lines{"template scsi0", "template scsi1"}, config: pairs{"scsi0": "local-lvm:base-100-disk-0,size=1G"},
		},
		"a disk imported into a template is converted": {
			given: lines{"vm 100 scsi0=local-lvm:1", "POST qemu/100/template"},
			task:  `vm: {vmid: 100, template: true, disks: {scsi1: {storage: local-lvm, import_from: ` + image + `}}}`,
			steps: lines{"update scsi1", "template scsi1"},
		},
		"a template's volume is not named by its ID": {
			given: lines{"vm 100 scsi0=local-lvm:1"}, task: `vm: {vmid: 100, template: true, disks: {scsi0: {volume: "` + disk0 + `"}}}`, refused: lines{"disks.scsi0", "renames"},
		},
		"a missing source": {task: `vm: {name: web, clone: base}`, missing: lines{"there is no VM base"}},
		"from a snapshot": {
			given: lines{"vm 900 name=base cores=2 scsi0=local-lvm:1"},
			setup: func(c *moduletest.Cluster) { c.AddSnapshot(900, "good"); c.SetConfig(900, "cores", "8") },
			task:  `vm: {vmid: 100, clone: {source: base, snapname: good}, cores: 2}`, steps: lines{"clone"},
		},
		"a container": {
			given: ct, task: `container: {vmid: 100, name: app, clone: base, protection: true, rootfs: {size: 2G}, mounts: {mp0: {path: /n}}, state: started}`,
			steps: lines{"clone", "update", "update", "grow rootfs", "start"}, config: pairs{"hostname": "app", "protection": "1"},
		},
		"a container's password": {task: `container: {name: app, clone: base, password: s3cret}`, refused: lines{"password: has no effect on a clone"}},
		"through shared storage": {
			sim: threeNodes, given: lines{onFiles}, task: `vm: {vmid: 100, clone: base, node: pve2}`, steps: lines{"clone"}, result: pairs{"node": "pve2"},
		},
		"onto another node's local storage": {
			sim: threeNodes, given: lines{base}, task: `vm: {vmid: 100, clone: {source: base, full: true, storage: local-lvm}, node: pve2, state: started}`,
			steps: lines{"clone", "migrate", "update", "start"}, result: pairs{"node": "pve2"}, config: pairs{"description": "notes"},
		},
		"a container onto another node": {
			sim: threeNodes, given: ct, task: `container: {vmid: 100, clone: {source: base, full: true}, node: pve3}`,
			steps: lines{"clone", "migrate", "update"}, result: pairs{"node": "pve3"}, config: pairs{"description": ""},
		},
		"a linked clone stays with its template": {sim: threeNodes, given: lines{base}, task: `vm: {name: web, clone: base, node: pve2}`, refused: lines{"cannot leave pve1"}},
		"the template of that name on the node": {
			sim: threeNodes, given: lines{base, "POST /nodes/pve2/qemu vmid=901 name=base cores=3 scsi0=local-lvm:1 template=1"},
			task: `vm: {vmid: 100, clone: base, node: pve2}`, steps: lines{"clone"}, config: pairs{"cores": "3"},
		},
		"a VM becomes a template":        {task: `vm: {vmid: 100, template: true, disks: {scsi0: "local-lvm:1"}}`, steps: lines{"create", "template"}, volumes: lines{"local-lvm:base-100-disk-0 1024"}},
		"a container becomes a template": {given: lines{"ct 100"}, task: `container: {vmid: 100, template: true}`, steps: lines{"template"}, volumes: lines{"local-lvm:base-100-disk-0 1024"}},
		"a template stays one":           {given: lines{base}, task: `vm: {name: base, template: false}`, refused: lines{"cannot undo"}},
		"a template cannot run":          {given: lines{base}, task: `vm: {name: base, state: started}`, refused: lines{"cannot run"}},
	})
}

func TestCloneInTransitIsFinishedByTheNextRun(t *testing.T) {
	t.Parallel()
	c := cluster(t, threeNodes, "vm 900 name=base scsi0=local-lvm:1 template=1")
	clone := task(`vm: {vmid: 100, clone: {source: base, full: true}, node: pve2}`)
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Path == "/nodes/pve1/qemu/100/migrate" {
			return pvesim.FailTask
		}
		return pvesim.None
	})
	assert.True(t, c.Run(clone, false).Failed())
	c.Intercept(nil)
	result, _ := c.Converge(clone)
	assert.Equal(t, lines{"migrate", "update"}, result.Steps())
	assert.Equal(t, "pve2", c.Guests()[0].Node)

	c.MoveGuest(100, "pve3")
	assert.Equal(t, "pve3", c.Settled(clone).Text("node"), "a finished clone is managed where it is")
}
