package jobs

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestUnusualVolumesAreExportedAndPlanToNothing(t *testing.T) {
	t.Parallel()
	withLine := func(line string) func(*moduletest.Cluster) {
		return func(c *moduletest.Cluster) {
			c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "scsi0=local-lvm:1")
			c.SetConfig(100, "ide0", line)
		}
	}
	for name, tc := range map[string]struct {
		storage string
		prepare func(*moduletest.Cluster)
		exports string
	}{
		"an ISO as a disk": {prepare: withLine("local:iso/debian-12.iso,media=disk"), exports: `volume: '?local:iso/debian-12.iso`},
		"a disk as a CD":   {prepare: withLine("nfs:200/vm-200-disk-0.raw,media=cdrom"), exports: `cdrom: '?nfs:200/vm-200-disk-0.raw`},
		"an inactive volume of no guest": {storage: "lvm-qcow2", exports: `volume: '?local-lvm:vm-999-data.qcow2`, prepare: func(c *moduletest.Cluster) {
			c.Do("POST", "/nodes/pve1/storage/local-lvm/content", "vmid=999", "filename=vm-999-data.qcow2", "size=1G")
			c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "scsi0=local-lvm:vm-999-data.qcow2", "start=1")
			c.Idle()
			c.Do("POST", "/nodes/pve1/qemu/100/status/stop")
		}},
		"a volume without a limit": {storage: "zfspool", exports: `size: "0"`, prepare: func(c *moduletest.Cluster) {
			c.Do("POST", "/nodes/pve1/lxc", "vmid=100", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:0")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := moduletest.New(t, pvesim.Options{Storage: tc.storage})
			tc.prepare(c)
			c.Idle()
			site, _ := idemPVE(t, c, "", "export")
			assert.Regexp(t, tc.exports, site)
			idemPVE(t, c, site, "plan", "--exit-code", "-f", "-")
		})
	}
}
