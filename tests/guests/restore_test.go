package guests

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const (
	originalVM = "vm 900 name=web description=50%:off scsi0=local-lvm:2,ssd=1 scsi1=nfs:1,format=qcow2 ide2=local-lvm:cloudinit " +
		"net0=virtio=" + mac + ",bridge=vmbr0 cipassword=original-secret"
	originalCT = "ct 900 hostname=web unprivileged=1 features=nesting=1 mp0=local-lvm:2,mp=/data,backup=1 net0=name=eth0,bridge=vmbr0,hwaddr=" + mac

	// These are what backUp names its backups.
	vmArchive = "local:backup/vzdump-qemu-900-2026_01_01-00_00_00.vma"
	ctArchive = "local:backup/vzdump-lxc-900-2026_01_01-00_00_00.tar"
)

// backUp writes "saved" to the slots of guest 900, backs it up, and then writes "later" to them.
func backUp(storage string, slots ...string) func(*moduletest.Cluster) {
	return func(c *moduletest.Cluster) {
		if storage == "pbs" {
			c.AddPBS(storage)
		}
		for _, slot := range slots {
			c.WriteData(900, slot, "saved")
		}
		c.SetBackupTime(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
		c.Do("POST", "/nodes/pve1/vzdump", "vmid=900", "storage="+storage)
		c.Idle()
		for _, slot := range slots {
			c.WriteData(900, slot, "later")
		}
	}
}

// restored requires that guest 100 has the backup's data in the slots, and that the original keeps its own.
func restored(slots ...string) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
	return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
		t.Helper()
		for _, slot := range slots {
			assert.Equal(t, "saved", c.ReadData(100, slot), slot)
			assert.Equal(t, "later", c.ReadData(900, slot), slot)
		}
	}
}

func TestRestoreOfAVM(t *testing.T) {
	local := backUp("local", "scsi0")
	play(t, map[string]scenario{
		"all is applied before the first start": {
			given: lines{originalVM}, setup: backUp("local", "scsi0", "scsi1"),
			task: `vm: {vmid: 100, name: drill, restore: {archive: "` + vmArchive + `", unique: true}, state: started, ` +
				`networks: {net0: {link_down: true}}, disks: {scsi0: {size: 4G}}, description: "50%:off"}`,
			steps: lines{"restore", "update net0", "grow scsi0", "start"}, config: pairs{"scsi0": disk0 + ",size=4G,ssd=1", "name": "drill"},
			diff: lines{vmArchive, "qcow2"}, result: pairs{"disks.scsi1.storage": "nfs", "warnings": "[]"},
			then: func(t *testing.T, c *moduletest.Cluster, result moduletest.Result) {
				restored("scsi0", "scsi1")(t, c, result)
				starts(1)(t, c, result)
				assert.NotContains(t, c.Config(100)["net0"], mac)
				assert.Contains(t, c.Config(100)["net0"], "link_down=1")
				assert.NotContains(t, result.Text("diff"), c.Config(900)["cipassword"])
			},
		},
		"from a Proxmox Backup Server onto one storage": {
			given: lines{originalVM}, setup: backUp("pbs", "scsi0", "scsi1"),
			task:   `vm: {vmid: 100, name: web2, restore: {archive: "pbs:backup/vm/900/2026-01-01T00:00:00Z", storage: local-lvm}, disks: {scsi1: {format: raw}}}`,
			writes: lines{"POST qemu archive=pbs:backup/vm/900/2026-01-01T00:00:00Z name=web2 storage=local-lvm vmid=100"},
			steps:  lines{"restore"}, warns: lines{"VM web (900) still exists and has the archive's MAC"}, then: restored("scsi0", "scsi1"),
		},
		"with a firewall, under HA": {
			given: lines{originalVM}, setup: local,
			task:  `vm: {vmid: 100, name: drill, restore: {archive: "` + vmArchive + `", unique: true}, firewall: {policy_in: REJECT}, ha: true, state: started}`,
			steps: lines{"restore", "update firewall", "update ha", "start"}, then: starts(1),
		},
		"a guest that exists is not overwritten": {
			given: lines{originalVM}, setup: local, task: `vm: {name: web, restore: "` + vmArchive + `"}`,
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
				assert.Equal(t, "later", c.ReadData(900, "scsi0"))
			},
		},
		"nor is its archive needed": {given: lines{originalVM}, task: `vm: {name: web, restore: "` + vmArchive + `"}`},
		"a disk that was not backed up": {
			given: lines{"vm 900 description=notes scsi0=local-lvm:1 scsi1=local-lvm:1,backup=0"}, setup: local,
			task:  `vm: {vmid: 100, restore: "` + vmArchive + `", description: notes, disks: {scsi1: {storage: nfs, size: 1G}}}`,
			steps: lines{"restore", "update"}, config: pairs{"description": "notes"}, warns: lines{"disks.scsi1 (local-lvm:vm-900-disk-1) was not backed up"},
		},
		"a template comes back as one": {
			given: lines{"vm 900 scsi0=local-lvm:1 template=1"}, setup: backUp("local"), task: `vm: {vmid: 100, restore: "` + vmArchive + `", template: true}`,
			steps: lines{"restore"}, config: pairs{"template": "1"},
		},
		"unless the task says otherwise": {
			given: lines{"vm 900 scsi0=local-lvm:1 template=1"}, setup: backUp("local"),
			task: `vm: {vmid: 100, restore: "` + vmArchive + `", template: false, state: started}`, steps: lines{"restore", "start"},
		},
		"into a pool, on the node of the original": {
			sim: threeNodes, given: lines{originalVM, "POST /pools poolid=drills"}, setup: local, task: `vm: {name: drill, pool: drills, restore: "` + vmArchive + `"}`,
			steps: lines{"restore"}, result: pairs{"node": "pve1"},
		},
		"an archive on another node": {
			sim: threeNodes, given: lines{originalVM}, setup: local, task: `vm: {name: drill, node: pve2, restore: "` + vmArchive + `"}`,
			missing: lines{"cannot be read on node pve2"},
		},
		"a disk would shrink":       {given: lines{originalVM}, setup: local, task: `vm: {name: a, restore: "` + vmArchive + `", disks: {scsi0: {size: 1G}}}`, refused: lines{"cannot shrink"}},
		"a storage without images":  {given: lines{originalVM}, setup: local, task: `vm: {name: a, restore: {archive: "` + vmArchive + `", storage: local}}`, refused: lines{"restore.storage", "images"}},
		"the backup of a container": {given: lines{originalCT}, setup: backUp("local"), task: `vm: {name: a, restore: "` + ctArchive + `"}`, refused: lines{"backup of a container"}},
		"no backup":                 {task: `vm: {name: a, restore: "local:iso/debian.iso"}`, refused: lines{"restore.archive", "volume ID"}},
		"beside a clone":            {task: `vm: {name: a, clone: base, restore: "` + vmArchive + `"}`, refused: lines{"beside `clone`"}},
		"an ISO that is gone keeps it from starting": {
			given: lines{"vm 900 scsi0=local-lvm:1 ide0=local:iso/debian-12.iso,media=cdrom"}, task: `vm: {name: a, restore: "` + vmArchive + `", state: started}`,
			setup: func(c *moduletest.Cluster) {
				local(c)
				c.Do("DELETE", "/nodes/pve1/storage/local/content/local:iso/debian-12.iso")
				c.Idle()
			},
			missing: lines{"disks.ide0", "could not start"},
		},
		"a MAC of the task's does not clash": {
			given: lines{originalVM}, setup: local, task: `vm: {name: a, restore: "` + vmArchive + `", networks: {net0: {mac: "BC:24:11:00:00:02"}}}`,
			steps: lines{"restore", "update net0"}, result: pairs{"warnings": "[]"},
		},
		"a cloud-init drive as qcow2 on LVM": {
			sim: pvesim.Options{Storage: "lvm-qcow2"}, given: lines{originalVM}, setup: local,
			task: `vm: {name: a, restore: "` + vmArchive + `"}`, refused: lines{"restore.storage", "cloud-init drive as qcow2"},
		},
		"a device of the node": {
			given: lines{"vm 900 scsi0=local-lvm:1 usb0=host=1-2"}, setup: local, task: `vm: {name: a, restore: "` + vmArchive + `"}`, refused: lines{"usb0", "root@pam"},
		},
		"what a failed restore has left": {
			given: lines{originalVM}, task: `vm: {vmid: 100, restore: "` + vmArchive + `", state: started}`, missing: lines{"VM 100 is empty"},
			setup: func(c *moduletest.Cluster) {
				local(c)
				_, _ = c.Call("POST", "/nodes/pve1/qemu", pairs{"vmid": "100", "archive": vmArchive, "storage": "local"})
				c.Idle()
			},
		},
	})
}

func TestRestoreOfAContainer(t *testing.T) {
	local, restore := backUp("local", "rootfs"), `container: {vmid: 100, name: copy, restore: {archive: "`+ctArchive+`", unique: true}`
	bind := "PUT lxc/900/config mp1=/srv/media,mp=/media"
	unlimited := lines{zfsEverywhere, "ct 900 rootfs=tank:0"}
	withIDMap := func(c *moduletest.Cluster) {
		c.SetRawLines(900, "lxc.cap.drop: mknod", "lxc.idmap: u 0 100000 65536")
		local(c)
	}
	play(t, map[string]scenario{
		"all is applied before the first start": {
			given: lines{originalCT}, setup: backUp("local", "rootfs", "mp0"), task: restore + `, state: started, networks: {net0: {link_down: true}}, rootfs: {size: 2G}}`,
			steps: lines{"restore", "update net0", "grow rootfs", "start"}, config: pairs{"hostname": "copy", "features": "nesting=1"},
			result: pairs{"warnings": "[]"}, then: restored("rootfs", "mp0"),
		},
		"from a Proxmox Backup Server": {
			given: lines{originalCT}, setup: backUp("pbs", "rootfs", "mp0"), task: `container: {vmid: 100, restore: {archive: "pbs:backup/ct/900/2026-01-01T00:00:00Z", storage: nfs}}`,
			writes: lines{"POST lxc ostemplate=pbs:backup/ct/900/2026-01-01T00:00:00Z restore=1 storage=nfs vmid=100"}, steps: lines{"restore"}, then: restored("rootfs", "mp0"),
		},
		"a storage for one volume drops no other": {
			given: lines{originalCT}, setup: backUp("local", "rootfs", "mp0"), task: restore + `, rootfs: {storage: nfs}}`,
			steps: lines{"restore"}, result: pairs{"rootfs.storage": "nfs", "mounts.mp0.storage": "local-lvm", "mounts.mp0.size": "2G"}, then: restored("rootfs", "mp0"),
		},
		"a mount that was not backed up": {
			given: lines{"ct 900 mp0=local-lvm:1,mp=/cache"}, setup: local, task: restore + `}`, steps: lines{"restore"}, warns: lines{"mounts.mp0", "comes back empty"},
		},
		"a borrowed mount is borrowed again": {
			given: lines{"ct 901 mp0=local-lvm:1,mp=/data", "ct 900 mp0=local-lvm:vm-901-disk-1,mp=/data"}, setup: local,
			task:  restore + `, mounts: {mp0: {from: {guest: 901, slot: mp0}, path: /data}}}`,
			steps: lines{"restore", "update mp0"}, result: pairs{"mounts.mp0.volume": "local-lvm:vm-901-disk-1", "warnings": "[]"},
		},
		"a token leaves a bind mount out": {
			given: lines{originalCT, bind}, setup: backUp("local", "rootfs", "mp0"), task: restore + `}`,
			steps: lines{"restore"}, config: pairs{"mp1": ""}, warns: lines{"mounts.mp1 is a bind mount of /srv/media"}, then: restored("rootfs", "mp0"),
		},
		"root gets it back": {given: lines{originalCT, bind}, setup: local, root: true, task: restore + `}`, steps: lines{"restore"}, config: pairs{"mp1": "/srv/media,mp=/media"}},
		"but not beside two storages": {
			given: lines{originalCT, bind}, setup: local, root: true, task: restore + `, rootfs: {storage: nfs}}`, refused: lines{"mounts.mp1", "restore.storage"},
		},
		"unless the task lists it": {
			given: lines{originalCT, bind}, setup: local, root: true, task: restore + `, rootfs: {storage: nfs}, mounts: {mp1: {bind: /srv/media, path: /media}}}`,
			steps: lines{"restore", "update mp1"}, config: pairs{"mp1": "/srv/media,mp=/media"},
		},
		"a token loses the raw lines": {
			given: lines{originalCT}, setup: withIDMap, task: restore + `}`, steps: lines{"restore"}, warns: lines{"lacks the archive's lxc.cap.drop, lxc.idmap", "has an ID map"},
		},
		"it can become privileged": {
			given: lines{originalCT}, setup: local, task: restore + `, unprivileged: false}`,
			steps: lines{"restore"}, config: pairs{"unprivileged": "", "features": ""}, warns: lines{"drops the archive's `features`"},
		},
		"a volume without a limit needs a size on LVM": {
			given: unlimited, setup: local, task: restore + `, rootfs: {storage: local-lvm}}`, refused: lines{"rootfs.size", "no limit"},
		},
		"and takes the task's": {
			given: unlimited, setup: local, task: restore + `, rootfs: {storage: local-lvm, size: 2G}}`,
			steps: lines{"restore"}, result: pairs{"rootfs.size": "2G"}, then: restored("rootfs"),
		},
		"a template has no effect": {task: restore + `, ostemplate: $OS}`, refused: lines{"ostemplate: has no effect on a restored guest"}},
		"the backup of a VM":       {given: lines{originalVM}, setup: backUp("local"), task: `container: {name: a, restore: "` + vmArchive + `"}`, refused: lines{"backup of a VM"}},
	})
}

func TestARestorePreviewsWithoutItsArchive(t *testing.T) {
	t.Parallel()
	c := cluster(t, threeNodes)
	for _, archive := range []string{"(known after apply)", vmArchive} {
		result := c.Preview(task(`vm: {name: drill, node: pve2, restore: {archive: "` + archive + `"}, state: started, ` +
			`networks: {net0: {link_down: true}}, disks: {scsi0: {storage: local-lvm, size: 8G}}}`))
		assert.Equal(t, lines{"restore", "update net0", "grow scsi0", "start"}, result.Steps(), archive)
	}
}

func TestARestoreNamesThePrivilegesThatItLacks(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, originalVM)
	backUp("local")(c)
	restore := task(`vm: {vmid: 100, restore: "` + vmArchive + `"}`)
	c.AsToken("blind", pairs{"/vms": "VM.Audit,VM.Allocate", "/storage": "Datastore.AllocateSpace"}).Refused(restore, false, "VM.Backup on /vms/900")
	result := c.AsToken("unplugged", pairs{"/vms": "VM.Audit,VM.Allocate,VM.Backup", "/storage": "Datastore.AllocateSpace"}).Refused(restore, false)
	assert.True(t, strings.HasPrefix(result.Text("msg"), "restore: needs SDN.Use on /sdn/zones/localnetwork/vmbr0"), result.Text("msg"))
}
