package qemu_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

func TestHalfFailedWriteStaysPendingUntilAnyWrite(t *testing.T) {
	p := given(t, "POST / vmid=100 name=a")
	p.fails("PUT /100/config scsi0=local-lvm:1 scsi1=local-lvm:1,format=qcow2", "unsupported format")
	assert.Equal(t, []string{"scsi0"}, p.pending(100))
	assert.Contains(t, p.get("/100/config"), "scsi0")
	p.fails("PUT /100/resize disk=scsi0 size=2G", "disk 'scsi0' does not exist")
	p.ok("PUT /100/config name=a")
	assert.Equal(t, "local-lvm:vm-100-disk-0,size=1G", p.values(100)["scsi0"])
}

func TestPendingForcedDelete(t *testing.T) {
	for _, trigger := range []string{"POST /100/status/stop", "POST /100/status/reboot", "PUT /100/config description=x"} {
		p := given(t, "POST / vmid=100 sata0=local-lvm:1 start=1", "PUT /100/config delete=sata0 force=1", "PUT /100/config name=a")
		assert.Contains(t, p.get("/100/pending"), map[string]any{"key": "sata0", "value": "local-lvm:vm-100-disk-0,size=1G", "delete": 2})
		if trigger[:3] == "PUT" {
			p.Do(func() { p.SetRunning(100, false) }) // The guest powers itself off.
		}
		p.volumes("pve1/local-lvm:vm-100-disk-0")
		p.ok(trigger)
		p.volumes()
	}
}

func TestWhatARunningVMTakes(t *testing.T) {
	for _, tc := range []struct {
		config, write string
		pending       bool
	}{
		{"", "cpulimit=2", false},
		{"", "balloon=256", false},
		{"", "balloon=0", true},
		{"", "tablet=0", false},
		{"", "hotplug=disk", false},
		{"", "hotplug=disk,cpu", true},
		{"", "agent=1", true},
		{"agent=1", "agent=1,fstrim_cloned_disks=1", false},
		{"", "usb0=spice", true},
		{"ostype=l26", "usb0=spice", false},
		{"cores=4", "vcpus=2", true},
		{"cores=4 hotplug=cpu", "vcpus=2", false},
		{"numa=1 memory=1024 hotplug=memory", "memory=2048", false},
		{"", "efidisk0=local-lvm:1", true},
		{"", "ide2=local-lvm:cloudinit", true},
		{"", "scsi2=local-lvm:cloudinit", false},
		{"scsi0=local-lvm:1", "scsi0=local-lvm:vm-100-disk-0,ssd=0", true},
		{"scsi0=local-lvm:1", "scsi0=local-lvm:vm-100-disk-0,serial=a", false},
		{"hotplug=0 net0=virtio=02:00:00:00:00:01,bridge=vmbr0", "net0=virtio=02:00:00:00:00:01,bridge=vmbr0,link_down=1", false},
		{"hotplug=0 net0=virtio=02:00:00:00:00:01,bridge=vmbr0", "net0=virtio=02:00:00:00:00:01,bridge=vmbr0,mtu=1400", true},
	} {
		p := given(t, "POST / vmid=100 start=1 "+tc.config, "PUT /100/config "+tc.write)
		assert.Equal(t, tc.pending, len(p.pending(100)) > 0, "%s, then %s", tc.config, tc.write)
	}
}

func TestFailedHotplugStaysPendingAndTheRestApplies(t *testing.T) {
	p := given(t, "POST / vmid=100 scsi0=local-lvm:1 scsi1=local-lvm:1 sata0=local-lvm:1 start=1")
	p.fails("PUT /100/config delete=scsi0 name=a", "scsi0: hotplug problem - can't unplug bootdisk 'scsi0'")
	p.fails("PUT /100/config sata0=local-lvm:1", "sata0: hotplug problem - can't unplug device 'sata0'")
	p.fails("PUT /100/config scsi1=none", "unable to change media type")
	p.fails("PUT /100/config scsi2=none,media=cdrom", "scsi2: hotplug problem - unable to parse volume ID 'none'")
	p.change(100, func(g *core.Guest) { g.RefuseUnplug = true })
	p.fails("PUT /100/config delete=scsi1", "still busy in guest?")
	assert.Equal(t, "a", p.values(100)["name"])
	assert.Equal(t, "scsi0,scsi1", p.guest(100).Conf.DeleteList())
}

func TestStoredValues(t *testing.T) {
	for _, tc := range []struct{ write, key, want string }{
		{"cpuunits=20000", "cpuunits", "10000"},
		{"smp=2", "sockets", "2"},
		{`ciuser="quoted"`, "ciuser", "quoted"},
		{"ciuser=José", "ciuser", "José"},
		{"ciuser=€", "ciuser", "â\u0082¬"},
		{"ciuser=é description=€", "ciuser", "é"},
		{"ciuser=voilÃ\u00a0", "ciuser", "voilÃ\u00a0"},
		{"description=pasted\u00a0", "description", "pasted"},
		{"ostype=win11", "machine", "pc-i440fx-10.1"},
		{"ostype=win11 machine=q35", "machine", "q35"},
		{"scsi1=local-lvm:1,bps=1048576", "scsi1", "local-lvm:vm-100-disk-1,mbps=0.000,size=1G"},
		{"ide0=/var/lib/vz/template/iso/debian-12.iso", "ide0", "local:iso/debian-12.iso,media=cdrom,size=350K"},
		{"scsi1=" + storage.SpareDisks[1], "scsi1", storage.SpareDisks[1] + ",size=500G"},
		{"boot=order=ide0;scsi0 ide0=none", "boot", "order=scsi0;ide0"},
	} {
		p := given(t, "POST / vmid=100 scsi0=local-lvm:1", "PUT /100/config "+tc.write)
		assert.Equal(t, tc.want, p.values(100)[tc.key], tc.write)
	}
}

func TestRefusedValues(t *testing.T) {
	p := given(t, "POST / vmid=100")
	for write, text := range map[string]string{
		"scsi0=local-lvm:1,mbps=1,mbps_rd=1": "unable to parse drive options",
		"scsi0=local-lvm:1,mbps_max=1":       "unable to parse drive options",
		"scsi0=/dev/sdz":                     "volume /dev/sdz does not exist",
		"scsi0=/srv/disk.raw":                "unable to associate path",
		"cpu=host,flags=+vmx":                "VM-specific CPU flags must be a subset of",
		"cpu=custom-mine":                    "Custom cputype 'mine' not found",
		"machine=pc,viommu=intel":            "please set the machine type to q35",
		"vga=none,clipboard=vnc":             "not compatible with VNC clipboard",
		"boot=order=efidisk0":                "invalid boot device 'efidisk0'",
		"affinity=3-1":                       "unable to parse cpuset option",
		"hotplug=gpu":                        "invalid hotplug feature 'gpu'",
	} {
		p.fails("PUT /100/config "+write, text)
	}
}

func TestReleases(t *testing.T) {
	for since, write := range map[schema.Version]string{
		schema.V81: "memory=current=1024",
		schema.V82: "machine=q35,viommu=intel",
		schema.V83: "amd-sev=std",
		schema.V84: "virtiofs0=share",
		schema.V91: "allow-ksm=0",
		schema.V92: "agent=1,freeze-fs=0",
	} {

		start(t, since-1).fails("POST / vmid=100 "+write, "Parameter verification failed")
		start(t, since).ok("POST / vmid=100 " + write)
	}

	p := start(t, schema.V80)
	p.ok("POST / vmid=100 memory=1024 tags=B;a ide0=local:iso/debian-12.iso", "POST /100/config ostype=win11")
	assert.Subset(t, p.get("/100/config"), map[string]any{"memory": int64(1024), "tags": "B;a"})
	assert.NotContains(t, p.values(100), "machine")
	p.fails("PUT /100/config cores=2 digest=0123", "checksum missmatch") // PVE's spelling
}

func TestPrivilegesByKey(t *testing.T) {
	p := given(t, "POST / vmid=100", "POST / vmid=101 scsi0=local-lvm:1")
	limited := p.as(map[string]string{"/vms/100": "VM.Config.Options", "/storage/nfs": "Datastore.AllocateSpace"})
	for write, missing := range map[string]string{
		"cores=2":                       "/vms/100, VM.Config.CPU",
		"numa0=cpus=0":                  "/vms/100, VM.Config.CPU",
		"memory=1024":                   "/vms/100, VM.Config.Memory",
		"serial0=socket":                "/vms/100, VM.Config.HWType",
		"startup=order=1":               "/, Sys.Modify",
		"ciuser=a":                      "/vms/100, VM.Config.Cloudinit|VM.Config.Network",
		"ide2=none":                     "/vms/100, VM.Config.CDROM",
		"ide2=nfs:cloudinit":            "/vms/100, VM.Config.Cloudinit",
		"scsi0=nfs:1":                   "/vms/100, VM.Config.Disk",
		"scsi0=local-lvm:1":             "/storage/local-lvm, Datastore.AllocateSpace",
		"scsi0=local-lvm:vm-101-disk-0": "/storage/local-lvm, Datastore.Audit",
		"hostpci0=mapping=gpu":          "/mapping/pci/gpu, Mapping.Use",
		"delete=net0":                   "/vms/100, VM.Config.Network",
		"scsi0=nfs:0,import-from=local-lvm:vm-101-disk-0": "/vms/101, VM.Clone",
	} {
		limited.fails("PUT /100/config "+write, fmt.Sprintf("403 Permission check failed (%s)", missing))
	}
	limited.ok("PUT /100/config name=a tags=b")

	limited = p.as(map[string]string{"/vms/100": "VM.Config.Network", "/sdn/zones/localnetwork/vmbr0/10": "SDN.Use"})
	limited.fails("PUT /100/config net0=virtio,bridge=vmbr0", "/sdn/zones/localnetwork/vmbr0, SDN.Use")
	limited.ok("PUT /100/config net0=virtio,bridge=vmbr0,tag=10")
}

func TestPoolScopedCreate(t *testing.T) {
	p := given(t)
	p.Do(func() { p.Pools["lab"] = &core.Pool{} })
	limited := p.as(map[string]string{"/pool/lab": "VM.Allocate VM.Audit VM.Config.Options"})
	limited.fails("POST / vmid=100", "403 Permission check failed")
	limited.fails("POST / vmid=100 pool=lab start=1", "VM.PowerMgmt")
	limited.fails("POST / vmid=100 pool=lab tags=a", "unable to create VM 100 - 403") // It joins the pool only after that check.
	limited.ok("POST / vmid=100 pool=lab name=a", "PUT /100/config tags=a")
}

func TestPasswordInTheDump(t *testing.T) {
	const dump = "/100/cloudinit/dump type=user"
	p := given(t, "POST / vmid=100 ostype=win11", "PUT /100/config cipassword=example")
	assert.Contains(t, p.get(dump), "password: example\n", "Windows needs the plain text")
	assert.Contains(t, p.as(map[string]string{"/vms": "VM.Audit"}).get(dump), "password: **********\n")
}

func TestCloudInitHotplugRebuildsTheDrive(t *testing.T) {
	p := given(t, "POST / vmid=100 ide2=nfs:cloudinit hotplug=cloudinit ciuser=a start=1", "PUT /100/config ciuser=b")
	assert.Equal(t, []map[string]any{{"key": "ciuser", "value": "b"}}, p.get("/100/cloudinit"))
}

func TestAgent(t *testing.T) {
	p := given(t, "POST / vmid=100 ide2=nfs:cloudinit net0=virtio,bridge=vmbr0 ipconfig0=ip=192.0.2.5/24")
	p.fails("POST /100/agent/ping", "No QEMU guest agent configured")
	p.ok("PUT /100/config agent=0")
	p.fails("POST /100/agent/ping", "VM 100 is not running")
	p.ok("POST /100/status/start", "PUT /100/config agent=1")
	p.fails("POST /100/agent/ping", "QEMU guest agent is not running")
	p.ok("POST /100/status/reboot", "POST /100/agent/ping")
	assert.Contains(t, fmt.Sprint(p.get("/100/agent/network-get-interfaces")), "ip-address:192.0.2.5 ip-address-type:ipv4 prefix:24")
}

func TestNoOwnerCheckOnMoveOrTemplate(t *testing.T) {
	const borrower = "POST / vmid=101 scsi0=local-lvm:vm-100-disk-0"
	p := given(t, "POST / vmid=100 scsi0=local-lvm:1", borrower, "POST /101/move_disk disk=scsi0 storage=nfs delete=1")
	p.volumes("/nfs:101/vm-101-disk-0.raw")
	p = given(t, "POST / vmid=100 scsi0=local-lvm:1", borrower, "POST /101/template")
	p.volumes("pve1/local-lvm:base-100-disk-0")
}

func TestAnIgnoredMTUIsAWarning(t *testing.T) {
	for nic, want := range map[string]string{"virtio,bridge=vmbr0": "OK", "e1000,bridge=vmbr0": "WARNINGS: 1", "virtio": "WARNINGS: 1"} {
		p := given(t, "POST / vmid=100 net0="+nic+",mtu=1400")
		_, task, err := p.send("POST /100/status/start")
		require.NoError(t, err)
		<-task.Done()
		assert.Equal(t, want, task.Exit, nic)
	}
}

func TestOneWideCharacterGarblesTheOtherKeys(t *testing.T) {
	p := given(t, "POST / vmid=100 ciuser=é description=é", "PUT /100/config args=€")
	assert.Subset(t, p.values(100), schema.Values{"ciuser": "Ã©", "description": "é"})
}
