package pvesim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

// These tests hold the simulator to what PVE's source does where it stores something else than it was asked for.

func TestAMoveRoundsTheSizeUpAndFallsBackToAFormatThatTheTargetHas(t *testing.T) {
	c := start(t, pvesim.Options{Storage: "lvm"})
	c.call("POST", vms, params{"vmid": "100", "scsi0": "nfs:2.2,format=qcow2"})
	c.call("POST", vms+"/100/move_disk", params{"disk": "scsi0", "storage": "local-lvm", "format": "qcow2", "delete": "1"})
	assert.Equal(t, "local-lvm:vm-100-disk-0,size=2256M", c.sim.Config(100)["scsi0"])
}

func TestAnEFIDiskGetsTheNewestCertificates(t *testing.T) {
	const options = ",efitype=4m,pre-enrolled-keys=1"
	c := start(t, pvesim.Options{})
	c.call("POST", vms, params{"vmid": "100", "bios": "ovmf", "efidisk0": "local-lvm:1,ms-cert=2023" + options})
	assert.Contains(t, c.sim.Config(100)["efidisk0"], "ms-cert=2023k")

	disk := c.volume(100, "efidisk0")
	c.sim.SetConfig(100, "efidisk0", disk+options)
	assert.Equal(t, "WARNINGS: 1", c.exit(c.do("POST", vms+"/100/status/start", nil)))
	c.call("PUT", vms+"/100/config", params{"efidisk0": disk + ",ms-cert=2023" + options})
	assert.NotContains(t, c.sim.Config(100)["efidisk0"], "ms-cert")
	c.call("POST", vms+"/100/status/stop", nil)
	assert.Contains(t, c.sim.Config(100)["efidisk0"], "ms-cert=2023k")
}

func TestAVMKeepsLessThanItWasGiven(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", vms, params{"vmid": "100", "description": "0", "smbios1": "serial=YQ==,base64=1"})
	assert.NotContains(t, c.sim.Config(100), "description")
	assert.NotContains(t, c.sim.Config(100)["smbios1"], "uuid")

	c.call("PUT", vms+"/100/config", params{"cipassword": "secret"})
	c.call("PUT", vms+"/100/config", params{"ostype": "win11"})
	assert.Regexp(t, `^\$5\$`, c.sim.Config(100)["cipassword"], "Windows gets the hash as its password")
	c.call("PUT", vms+"/100/config", params{"cipassword": "secret"})
	assert.Equal(t, "secret", c.sim.Config(100)["cipassword"])

	assert.Equal(t, 400, c.do("PUT", vms+"/100/config", params{"ide0": "local:iso/debian-12.iso,media=disk"}).Status)
	assert.Equal(t, 400, c.do("PUT", vms+"/100/config", params{"smbios1": "manufacturer=Acme Inc."}).Status)
}

func TestATemplateGivesAnOSTypeThatNoRequestMaySet(t *testing.T) {
	const template = "openeuler-25.03-default_20250507_amd64.tar.xz"
	c := start(t, pvesim.Options{})
	c.call("POST", "/nodes/pve1/aplinfo", params{"storage": "local", "template": template})
	c.call("POST", containers, params{"vmid": "200", "ostemplate": "local:vztmpl/" + template, "rootfs": "local-lvm:1"})
	assert.Equal(t, "openeuler", c.do("GET", containers+"/200/config", nil).object()["ostype"])
	assert.Equal(t, 400, c.do("PUT", containers+"/200/config", params{"ostype": "openeuler"}).Status)
}

func TestAMigratedGuestIsLockedUntilItsSourceNodeHasCleanedUp(t *testing.T) {
	for path, guest := range map[string]params{
		vms:        {"vmid": "100", "scsi0": "local-lvm:1"},
		containers: {"vmid": "100", "ostemplate": debianImage, "rootfs": "local-lvm:1"},
	} {
		c := start(t, pvesim.Options{Nodes: 2})
		c.call("POST", path, guest)
		migration := c.doUnder(pvesim.HoldCleanup, "POST", path+"/100/migrate", params{"target": "pve2"})
		require.Eventually(t, func() bool { return c.sim.Guests()[0].Node == "pve2" }, time.Minute, time.Millisecond)
		assert.Equal(t, "migrate", c.sim.Config(100)["lock"])
		assert.Empty(t, c.do("GET", "/nodes/pve2/tasks", params{"source": "active"}).column("upid"))
		assert.Len(t, c.sim.Volumes(), 2)

		c.sim.ReleaseTasks()
		assert.Equal(t, "OK", c.exit(migration))
		assert.NotContains(t, c.sim.Config(100), "lock")
		assert.Len(t, c.sim.Volumes(), 1)
	}
}

func TestTargetStorageDoesNotApplyToASharedStorage(t *testing.T) {
	c := start(t, pvesim.Options{Nodes: 2})
	c.call("POST", vms, params{"vmid": "100", "scsi0": "nfs:1"})
	c.call("PUT", "/storage/nfs", params{"nodes": "pve1"})
	assert.Equal(t, "migration aborted", c.exit(c.do("POST", vms+"/100/migrate", params{"target": "pve2", "targetstorage": "local-lvm"})))
	assert.Equal(t, "pve1", c.sim.Guests()[0].Node)
}

func TestAVMTakesANewAddressOnlyAtItsNextBoot(t *testing.T) {
	c := start(t, pvesim.Options{})
	reported := func() string { return fmt.Sprint(c.call("GET", vms+"/100/agent/network-get-interfaces", nil)) }
	c.call("POST", vms, params{
		"vmid": "100", "agent": "1", "net0": "virtio,bridge=vmbr0", "ide2": "local-lvm:cloudinit", "ipconfig0": "ip=203.0.113.5/24", "start": "1",
	})
	c.call("PUT", vms+"/100/config", params{"ipconfig0": "ip=203.0.113.6/24"})
	assert.Empty(t, c.sim.Pending(100))
	assert.Empty(t, c.do("GET", vms+"/100/cloudinit", nil).column("key"), "PVE lists an ipconfig only if it is new or deleted")
	assert.Contains(t, reported(), "203.0.113.5")
	c.call("POST", vms+"/100/status/reboot", nil)
	c.sim.Idle()
	assert.Contains(t, reported(), "203.0.113.6")
}
