package guests

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// volumeIn returns the ID of the volume in a guest's slot.
func volumeIn(c *moduletest.Cluster, vmid int, slot string) string {
	id, _, _ := strings.Cut(c.Config(vmid)[slot], ",")
	return id
}

// eachSubjectOn is forEachSubject with another type of storage.
func eachSubjectOn(t *testing.T, storageType string, test func(t *testing.T, c *moduletest.Cluster, s subject)) {
	t.Helper()
	for _, s := range subjects {
		t.Run(storageType+"/"+s.module, func(t *testing.T) {
			t.Parallel()
			test(t, cluster(t, on(storageType), s.given), s)
		})
	}
}

func TestAVolumeIsGuardedByItsPathOnEveryTypeOfStorage(t *testing.T) {
	t.Parallel()
	for _, storageType := range pvesim.StorageTypes() {
		eachSubjectOn(t, storageType, func(t *testing.T, c *moduletest.Cluster, s subject) {
			prepare(c, "POST "+s.api+"/100/status/start") // LVM tells nothing of an inactive volume
			attributes, _ := c.Do("GET", "/nodes/pve1/storage/local-lvm/content/"+volumeIn(c, 100, s.slot)).(map[string]any)
			prepare(c, "POST "+s.api+"/100/status/stop")
			prepare(c, "vm 101 name=reader")
			if path := moduletest.Result(attributes).Text("path"); strings.HasPrefix(path, "/") {
				c.SetConfig(101, "scsi0", path)
			} else { // an address that only QEMU can open
				c.SetConfig(101, "args", "-drive file="+path+",if=virtio")
			}

			c.Refused(task(`disk: {guest: 100, state: absent, slot: `+s.slot+`}`), false, "reader (101)", "allow: [break_mounts]")
			c.Converge(task(`disk: {guest: 100, state: absent, allow: [break_mounts], slot: ` + s.slot + `}`))
			assert.Len(t, c.Volumes(), 1)
		})
	}
}

func TestThePathOfANamesakeOnAnotherStorageGuardsNoVolume(t *testing.T) {
	play(t, map[string]scenario{
		"on another btrfs": {
			sim: on("btrfs"), given: lines{"vm 100 scsi0=local-lvm:1 scsi1=nfs:1", "vm 101"},
			setup: func(c *moduletest.Cluster) { c.SetConfig(101, "scsi0", "/mnt/other/images/100/vm-100-disk-0/disk.raw") },
			task:  `vm: {vmid: 100, state: absent}`, steps: lines{"delete"},
		},
		"a file beside LVM": {
			given: lines{"vm 100 scsi0=local-lvm:1 scsi1=nfs:1", "vm 101 scsi0=/dev/pve/vm-100-disk-0"},
			task:  `disk: {guest: 100, slot: scsi1, state: absent}`, steps: lines{"delete scsi1"}, volumes: lines{disk0 + " 1024"},
		},
	})
}

func TestABorrowedVolumeWithAnUnusualNameIsOnlyDetached(t *testing.T) {
	t.Parallel()
	eachSubjectOn(t, "drbd", func(t *testing.T, c *moduletest.Cluster, s subject) {
		prepare(c, "vm 200 scsi0=local-lvm:3")
		slot, value := "scsi2", volumeIn(c, 200, "scsi0")
		if s.api == "lxc" {
			slot, value = "mp1", value+",mp=/b"
		}
		prepare(c, "PUT "+s.api+"/100/config "+slot+"="+value)
		before := volumes(c)
		result, writes := c.Converge(task(`disk: {guest: 100, state: absent, slot: ` + slot + `}`))
		assert.Equal(t, lines{"detach " + slot}, slices.Compact(result.Steps())) // a container's passes through unused0
		assert.Contains(t, writes[0], "/100/config delete="+slot)
		assert.Equal(t, before, volumes(c))
	})
}

func TestAVolumeWhoseOwnerCannotBeReadMayBeOwned(t *testing.T) {
	t.Parallel()
	eachSubjectOn(t, "drbd", func(t *testing.T, c *moduletest.Cluster, s subject) {
		blind := c.AsToken("blind", pairs{"/vms": "VM.Audit,VM.Config.Disk,VM.Config.Options"})
		remove := task(`disk: {guest: 100, state: absent, slot: ` + s.slot + `}`)
		prepare(c, "PUT "+s.api+"/100/config protection=1")
		for _, check := range []bool{true, false} {
			blind.Refused(remove, check, "protection: false")
		}
	})
}

func TestALoginThatCannotSeeAPoolDestroysNoGuestThatMayBeOutsideIt(t *testing.T) {
	forEachSubject(t, func(t *testing.T, c *moduletest.Cluster, s subject) {
		prepare(c, "POST /pools poolid=prod")
		prepare(c, "POST /pools poolid=ci")
		prepare(c, "PUT /pools poolid=prod vms=100")
		remove := func(pool string) moduletest.Task {
			return task(s.module + `: {name: db, state: absent, pool: ` + pool + `}`)
		}

		wide := c.AsToken("wide", pairs{"/vms": "VM.Audit,VM.Allocate"})
		for _, check := range []bool{true, false} {
			wide.Refused(remove("ci"), check, "Pool.Audit on /pool/ci", "vmid")
		}

		// PVE itself keeps this login from the guests of other pools.
		_, writes := c.AsToken("confined", pairs{"/pool/prod": "VM.Audit,VM.Allocate"}).Converge(remove("prod"))
		assert.Len(t, writes, 1)
		assert.Empty(t, c.Guests())
	})
}
