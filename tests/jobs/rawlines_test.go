package jobs

import (
	"testing"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestExportOfRawLines(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/lxc", "vmid=200", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1")
	c.Idle()
	c.SetRawLines(200, "lxc.aa_profile: unconfined", "lxc.cap.drop:", "lxc.cap.drop: mknod", "lxc.group: [a, b]", "lxc.kmsg: 0", "lxc.uts.name: yes")
	roundTrip(t, c, pvesim.Options{})
}
