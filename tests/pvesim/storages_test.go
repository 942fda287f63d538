package pvesim_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

const (
	containers  = "/nodes/pve1/lxc"
	guestDisks  = "/nodes/pve1/storage/local-lvm/content"
	debianImage = "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst"
)

// volume returns the volume ID in a guest's slot.
func (c *client) volume(vmid int, slot string) string {
	volid, _, _ := strings.Cut(c.sim.Config(vmid)[slot], ",")
	return volid
}

func (c *client) volumeInfo(volid string) map[string]any {
	return c.do("GET", guestDisks+"/"+volid, nil).object()
}

func (c *client) failure(method, path string, p params) error {
	_, err := c.sim.Call(method, path, p)
	return err
}

func TestEachStorageTypeNamesRoundsAndClonesInItsOwnWay(t *testing.T) {
	types := map[string]struct {
		disk, path, rootfs, linked string // patterns; no linked clone if that is empty
		kib                        int    // of a disk of 1049 KiB
		snapshots                  bool
	}{
		"lvmthin":    {"vm-100-disk-0", "/dev/pve/vm-100-disk-0", "vm-200-disk-0", "vm-101-disk-0", 4096, true},
		"lvm":        {"vm-100-disk-0", "/dev/pve/vm-100-disk-0", "vm-200-disk-0", "", 4096, false},
		"lvm-shared": {"vm-100-disk-0", "/dev/pve/vm-100-disk-0", "vm-200-disk-0", "", 4096, false},
		"lvm-qcow2":  {"vm-100-disk-0.qcow2", "/dev/pve/vm-100-disk-0.qcow2", "vm-200-disk-0", "", 1049, true},
		"zfspool":    {"vm-100-disk-0", "/dev/zvol/rpool/data/vm-100-disk-0", "subvol-200-disk-0", "base-100-disk-0/vm-101-disk-0", 2048, true},
		"rbd":        {"vm-100-disk-0", "rbd:guests/vm-100-disk-0:conf=.*", "vm-200-disk-0", "base-100-disk-0/vm-101-disk-0", 2048, true},
		"drbd":       {`pm-\w{8}_100`, `/dev/drbd/by-res/pm-\w{8}/0`, `pm-\w{8}_200`, "", 3072, true},
		"btrfs":      {"100/vm-100-disk-0.raw", ".*/images/100/vm-100-disk-0/disk.raw", "200/vm-200-disk-0.raw", "101/vm-101-disk-0.raw", 1049, true},
		"dir": {
			"100/vm-100-disk-0.raw", "/srv/guests/images/100/vm-100-disk-0.raw", "200/vm-200-disk-0.raw",
			"100/base-100-disk-0.raw/101/vm-101-disk-0.qcow2", 1049, false,
		},
	}
	for _, name := range pvesim.StorageTypes() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, want := start(t, pvesim.Options{Storage: name}), types[name]
			c.call("POST", vms, params{"vmid": "100", "scsi0": "local-lvm:0.001"})
			c.call("POST", containers, params{"vmid": "200", "ostemplate": debianImage, "rootfs": "local-lvm:1"})
			disk := c.volume(100, "scsi0")
			assert.Regexp(t, "^local-lvm:"+want.disk+"$", disk)
			assert.Regexp(t, "^local-lvm:"+want.rootfs+"$", c.volume(200, "rootfs"))
			assert.Regexp(t, "^"+want.path+"$", c.volumeInfo(disk)["path"])
			assert.EqualValues(t, want.kib<<10, c.volumeInfo(disk)["size"])
			assert.ElementsMatch(t, []any{100.0, 200.0}, c.do("GET", guestDisks, nil).column("vmid"))
			assert.Equal(t, want.snapshots, c.do("GET", vms+"/100/feature", params{"feature": "snapshot"}).object()["hasFeature"] == 1.0)

			c.call("POST", vms+"/100/template", nil)
			if err := c.failure("POST", vms+"/100/clone", params{"newid": "101"}); want.linked == "" {
				require.ErrorContains(t, err, "Linked clone feature is not supported")
			} else {
				require.NoError(t, err)
				assert.Equal(t, "local-lvm:"+want.linked, c.volume(101, "scsi0"))
			}
			c.call("POST", vms+"/100/clone", params{"newid": "102", "full": "1"})
		})
	}
}

func TestAnUnknownStorageTypeIsRefused(t *testing.T) {
	_, err := pvesim.Start(pvesim.Options{Storage: "zfs"})
	require.ErrorContains(t, err, "zfspool")
	_, err = pvesim.Start(pvesim.Options{Storage: "lvm-qcow2", Version: "8.4"})
	require.ErrorContains(t, err, "PVE 8.4 has no storage type lvm-qcow2")
}

func TestAStoppedVMMigratesOnlyBetweenStoragesThatShareAStream(t *testing.T) {
	for _, tc := range []struct {
		from, format string
		to           params
		works        bool
	}{
		{"lvmthin", "raw", params{"type": "zfspool", "pool": "tank"}, false},
		{"zfspool", "raw", params{"type": "zfspool", "pool": "tank"}, true},
		{"zfspool", "raw", params{"type": "rbd"}, false},
		{"lvm", "raw", params{"type": "rbd"}, true},
		{"lvmthin", "raw", params{"type": "drbd", "resourcegroup": "all"}, false},
		{"btrfs", "raw", params{"type": "lvm", "vgname": "tank"}, true},
		{"dir", "qcow2", params{"type": "dir", "path": "/tank"}, true},
		{"dir", "qcow2", params{"type": "lvm", "vgname": "tank", "snapshot-as-volume-chain": "1"}, false},
	} {
		c := start(t, pvesim.Options{Nodes: 2, Storage: tc.from})
		tc.to["storage"] = "far"
		c.call("POST", "/storage", tc.to)
		c.call("POST", vms, params{"vmid": "100", "scsi0": "local-lvm:1,format=" + tc.format})
		err := c.failure("POST", vms+"/100/migrate", params{"target": "pve2", "targetstorage": "far"})
		assert.Equal(t, tc.works, err == nil, "%+v: %v", tc, err)
		assert.Equal(t, tc.works, strings.HasPrefix(c.volume(100, "scsi0"), "far:"), "%+v", tc)
	}
}

func TestQcow2OnLVMHidesItsSizeOnceItsVMHasStopped(t *testing.T) {
	c := start(t, pvesim.Options{Storage: "lvm-qcow2"})
	c.call("POST", vms, params{"vmid": "100", "scsi0": "local-lvm:1", "start": "1"})
	disk := c.volume(100, "scsi0")
	assert.Equal(t, []any{float64(1 << 30)}, c.do("GET", guestDisks, nil).column("size"))

	c.call("POST", vms+"/100/status/stop", nil)
	assert.Contains(t, c.do("GET", guestDisks+"/"+disk, nil).Reason, "failed - no format")
	assert.Equal(t, []any{nil}, c.do("GET", guestDisks, nil).column("size"))
	assert.Equal(t, []any{float64(1028 << 20)}, c.do("GET", guestDisks, nil).column("approximate-size"))

	c.call("POST", vms, params{"vmid": "101", "scsi0": disk})
	assert.Equal(t, disk+",size=1G", c.sim.Config(101)["scsi0"])
}

func TestLINSTORKeepsAResourceNameForANewOwner(t *testing.T) {
	c := start(t, pvesim.Options{Storage: "drbd"})
	c.call("POST", vms, params{"vmid": "100", "scsi0": "local-lvm:1"})
	c.call("POST", vms, params{"vmid": "101"})
	resource := strings.TrimSuffix(c.volume(100, "scsi0"), "100")
	c.call("POST", vms+"/100/move_disk", params{"disk": "scsi0", "target-vmid": "101"})
	assert.Equal(t, resource+"101", c.volume(101, "scsi0"))
	c.call("PUT", vms+"/101/config", params{"delete": "scsi0", "force": "1"})
	assert.Empty(t, c.sim.Volumes())
}

func TestNothingProtectsAVolumeThatAGuestNamesByItsPath(t *testing.T) {
	c := start(t, pvesim.Options{Storage: "zfspool"})
	c.call("POST", vms, params{"vmid": "100", "scsi0": "local-lvm:1"})
	c.call("POST", vms, params{"vmid": "101", "scsi0": "/dev/zvol/rpool/data/vm-100-disk-0", "start": "1"})
	c.call("POST", containers, params{"vmid": "200", "ostemplate": debianImage, "rootfs": "local-lvm:1"})
	c.call("POST", containers, params{
		"vmid": "201", "ostemplate": debianImage, "rootfs": "local-lvm:1", "mp0": "/rpool/data/subvol-200-disk-0/srv,mp=/srv", "start": "1",
	})
	for owner, borrower := range map[string]string{vms + "/100": vms + "/101", containers + "/200": containers + "/201"} {
		c.call("POST", borrower+"/status/stop", nil)
		c.call("DELETE", owner, nil)
		require.ErrorContains(t, c.failure("POST", borrower+"/status/start", nil), "failed")
	}
}

func TestAResizeLeavesThePendingLineItsOldSize(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", vms, params{"vmid": "100", "scsi0": "local-lvm:1", "start": "1"})
	c.call("PUT", vms+"/100/config", params{"scsi0": "local-lvm:vm-100-disk-0,cache=writeback"})
	c.call("PUT", vms+"/100/resize", params{"disk": "scsi0", "size": "2G"})
	c.call("POST", vms+"/100/status/reboot", nil)
	assert.Equal(t, "local-lvm:vm-100-disk-0,cache=writeback,size=1G", c.sim.Config(100)["scsi0"])
	assert.EqualValues(t, 2<<30, c.sim.Volumes()[0].Size)
}

func TestAStartFailsForWhatIsMissing(t *testing.T) {
	for key, tc := range map[string]struct{ value, want string }{
		"net0":       {"virtio=BC:24:11:00:00:01,bridge=vmbr9", "bridge 'vmbr9' does not exist"},
		"cicustom":   {"user=local:snippets/gone.yaml", "volume 'local:snippets/gone.yaml' does not exist"},
		"ide0":       {"local:iso/gone.iso,media=cdrom", "volume 'local:iso/gone.iso' does not exist"},
		"hookscript": {"local:snippets/gone.sh", "script 'local:snippets/gone.sh' does not exist"},
	} {
		c := start(t, pvesim.Options{})
		c.call("POST", vms, params{"vmid": "100", "ide2": "local-lvm:cloudinit"})
		c.sim.SetConfig(100, key, tc.value)
		require.ErrorContains(t, c.failure("POST", vms+"/100/status/start", nil), tc.want)
	}
}

func TestAGuestJoinsThePoolThatListedItsVMID(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", "/pools", params{"poolid": "lab"})
	c.call("PUT", "/pools", params{"poolid": "lab", "vms": "100"})
	c.call("POST", vms, params{"vmid": "100"})
	assert.Equal(t, []any{"lab"}, c.do("GET", "/cluster/resources", params{"type": "vm"}).column("pool"))
}
