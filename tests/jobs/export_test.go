package jobs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/examples"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestExportOfTheExamplesGuests(t *testing.T) {
	run, wait := wide(t)
	defer wait()
	for _, p := range examples.All() {
		for _, version := range (lines{"8.4", "9.2"}) {
			if !sampled(p.Name, version) {
				continue
			}
			run(p.Name+"/"+version, func(t *testing.T) {
				options := pvesim.Options{Version: version, Nodes: p.Nodes}
				c := p.Cluster(t, options)
				require.NoError(t, playOnce(c, p, false).err)
				roundTrip(t, c, options)
			})
		}
	}
}

// Guests that neither the transcripts nor the examples have.
func TestExportOfUnusualGuests(t *testing.T) {
	t.Parallel()
	container := lines{"vmid=200", "ostemplate=" + moduletest.OSTemplate, "rootfs=local-lvm:1"}
	for name, prepare := range map[string]func(c *moduletest.Cluster){
		"text that YAML would misread": func(c *moduletest.Cluster) {
			c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=1e3", "tags=no;007;1.10;null", "keyboard=no", "ciuser=0x10", "startdate=2025-06-17",
				"description=  a: {{ b }}\n\t# c\n- 'd\" é\n\n--- \n...", "net0=virtio=12:34:56:12:34:56,bridge=vmbr0", "args=-fw_cfg 'a: b' #c")
			c.Do("POST", "/nodes/pve1/lxc", append(container, "hostname=null", "description=off", "dev0=/dev/fuse,mode=0660", "searchdomain=on")...)
		},
		"devices": func(c *moduletest.Cluster) {
			c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "machine=q35,viommu=intel", "usb0=host=1234:5678", "usb1=spice", "usb2=host=1-2.3",
				"hostpci0=0000:01:00.0,pcie=1,x-vga=1,vendor-id=0x10de", "serial0=socket", "audio0=device=AC97,driver=none", "rng0=source=/dev/urandom",
				"numa=1", "numa0=cpus=0-1,memory=512", "cores=2", "affinity=0-3,8", "vmgenid=0", "hotplug=0", "ide0=cdrom,media=cdrom", "tablet=0",
				"smbios1=uuid=b8b18b75-1410-458d-8608-cea7e0ae7ee9,serial=YSxi,product=w5w=,base64=1", "balloon=0", "startup=order=1")
		},
		"a privileged template and its linked clone": func(c *moduletest.Cluster) {
			c.Do("POST", "/nodes/pve1/lxc", append(container, "unprivileged=0", "features=mount=nfs;cifs", "swap=0", "timezone=host",
				"mp0=local-lvm:1,mp=/a b,quota=1", "protection=1")...)
			c.Do("POST", "/nodes/pve1/lxc/200/template")
			c.Do("POST", "/nodes/pve1/lxc/200/clone", "newid=201")
		},
		"namesakes": func(c *moduletest.Cluster) {
			c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=web")
			c.Do("POST", "/nodes/pve1/qemu", "vmid=101", "name=web")
			c.Do("POST", "/nodes/pve1/lxc", append(container, "hostname=web")...)
		},
		"a borrower before its lender, and a snapshot": func(c *moduletest.Cluster) {
			c.Do("POST", "/nodes/pve1/qemu", "vmid=101", "scsi0=nfs:1,format=qcow2")
			c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "virtio3=nfs:101/vm-101-disk-0.qcow2,ro=1")
			c.AddSnapshot(101, "before")
		},
		"a size that the config does not note": func(c *moduletest.Cluster) {
			c.Do("POST", "/nodes/pve1/lxc", container...)
			c.SetConfig(200, "rootfs", "local-lvm:vm-200-disk-0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := moduletest.New(t, pvesim.Options{})
			prepare(c)
			roundTrip(t, c, pvesim.Options{})
		})
	}
}

func TestExportPrintsNoSecret(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	token := c.Login["PROXMOX_TOKEN_SECRET"]
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "ide2=local-lvm:cloudinit", "cipassword=MARKED-1", "description=the token is "+token,
		"args=-drive file=https://me:MARKED-2@example.invalid/a.iso", "start=1")
	c.SetConfig(100, "cipassword", "MARKED-3") // as an old release stored it
	c.Do("POST", "/nodes/pve1/lxc", "vmid=200", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1", "password=MARKED-4", "env=DB_PASSWORD=MARKED-5")
	for _, args := range []lines{{"export"}, {"export", "--json", "--debug"}, {"vm", "export", "100"}, {"container", "export", "200"}} {
		stdout, stderr := idemPVE(t, c, "", args...)
		assert.Contains(t, stdout, "pve1")
		assert.Regexp(t, `(TODO|fill in) (env|cloud_init\.password): `, stdout+stderr)
		assert.NotRegexp(t, `MARKED|\*\*\*|`+token, stdout+stderr)
	}
}

// PVE notes 2.1G as a bare number of bytes, and a task reads a bare number as GiB.
func TestASizeInBytesCanBePassedBack(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "scsi0=local-lvm:1")
	c.Do("PUT", "/nodes/pve1/qemu/100/resize", "disk=scsi0", "size=2.1G")
	require.Contains(t, c.Config(100)["scsi0"], "size=2254857830")
	size := c.Settled(moduletest.Parse(`vm: {vmid: 100}`)).Text("disks.scsi0.size")
	c.Settled(moduletest.Parse(`disk: {guest: 100, slot: scsi0, size: "` + size + `"}`))
}

func TestExportNeedsOnlyAudit(t *testing.T) {
	t.Parallel()
	c := stage("04-kubernetes/grown").Cluster(t, pvesim.Options{}) // it has a volume that is nobody's
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "scsi0=local-lvm:1", "template=1")
	all, _ := idemPVE(t, c, "", "export")
	seen, _ := idemPVE(t, c.AsToken("auditor", pairs{"/vms": "VM.Audit"}), "", "export")
	assert.Contains(t, all, "vm-9999-pvc-1")
	assert.Equal(t, all, seen)
}
