package qemu_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const importDisk = "scsi1=local-lvm:0,import-from=local:import/debian-12.qcow2"

// holdAtNewVolume starts a task and returns once it is busy with its first volume.
func (p pve) holdAtNewVolume(request string) {
	p.t.Helper()
	before := len(p.store.Volumes())
	_, task, err := p.under(core.HoldTask).send(request)
	require.NoError(p.t, err)
	for running := true; running && len(p.store.Volumes()) == before; runtime.Gosched() {
		p.Do(func() { running = task.Running() })
	}
}

func (p pve) release() {
	p.Do(p.ReleaseTasks)
	p.Idle()
}

func TestCreateInFlightIsANamelessLock(t *testing.T) {
	p := given(t)
	p.holdAtNewVolume("POST / vmid=100 name=web tags=a " + importDisk)
	assert.Equal(t, schema.Values{"lock": "create"}, p.values(100))
	assert.Subset(t, p.get("/100/status/current"), map[string]any{"name": "VM 100", "lock": "create"})
	p.release()
	assert.Equal(t, "web", p.values(100)["name"])
	assert.NotContains(t, p.values(100), "lock")
}

func TestCloneReservesOnlyInsideItsTask(t *testing.T) {
	p := given(t, "POST / vmid=100 scsi0=local-lvm:1 template=1")
	p.holdAtNewVolume("POST /100/clone newid=101 name=web")
	assert.Equal(t, schema.Values{"lock": "clone", "description": " qmclone temporary file"}, p.values(101))

	_, sibling, err := p.send("POST /100/clone newid=102")
	require.NoError(t, err)
	<-sibling.Done()
	assert.NoError(t, sibling.Err(), "clones of a stopped VM share its flock")
	_, _, err = p.send("PUT /100/config cores=2")
	assert.ErrorContains(t, err, "can't lock file")
	p.release()
	assert.Equal(t, "web", p.values(101)["name"])
}

func TestCloneOntoAnIDOfAnotherNodeFailsInTheTask(t *testing.T) {
	p := given(t, "POST / vmid=100", "POST /nodes/pve2/qemu vmid=101 name=far")
	_, task, err := p.send("POST /100/clone newid=101")
	require.NoError(t, err)
	p.Idle()
	assert.ErrorContains(t, task.Err(), "File exists")
	assert.Equal(t, "far", p.values(101)["name"])
}

func TestImportHoldsTheFlockAndShowsTheOldConfig(t *testing.T) {
	p := given(t, "POST / vmid=100")
	before := p.guest(100).Conf
	request := "/100/config digest=" + before.Digest + " " + importDisk
	p.holdAtNewVolume("POST " + request)
	assert.Equal(t, before, p.guest(100).Conf)
	_, _, err := p.send("PUT " + request)
	assert.ErrorContains(t, err, "can't lock file")
	p.release()
	p.fails("POST "+request, "checksum mismatch")
	p.volumes("pve1/local-lvm:vm-100-disk-0")
}

func TestFailedTasksCleanUp(t *testing.T) {
	for request, text := range map[string]string{
		"POST / vmid=101 scsi0=local-lvm:1":                   "unable to create VM 101 - ",
		"POST /100/clone newid=101":                           "clone failed: ",
		"POST /100/config " + importDisk:                      "cannot import from 'local:import/debian-12.qcow2' - ",
		"POST /100/config cores=2":                            "simulated",
		"POST /100/move_disk disk=scsi0 storage=nfs delete=1": "storage migration failed: ",
		"PUT /100/resize disk=scsi0 size=2G":                  "simulated",
		"POST /100/snapshot snapname=one":                     "simulated",
		"POST /100/migrate target=pve2":                       "migration aborted",
		"POST /100/status/start":                              "simulated",
		"DELETE /100":                                         "simulated",
	} {
		t.Run(request, func(t *testing.T) {
			p := given(t, "POST / vmid=100 scsi0=local-lvm:1")
			before := p.guest(100)
			p.under(core.FailTask).fails(request, text)
			assert.Equal(t, before, p.guest(100))
			assert.Zero(t, p.guest(101))
			p.volumes("pve1/local-lvm:vm-100-disk-0")
		})
	}
}

func TestDeadWorkerLeavesTheLock(t *testing.T) {
	p := given(t)
	p.under(core.DeadWorker).fails("POST / vmid=100 name=web", "got no worker upid")
	p.fails("DELETE /100", "VM is locked (create)")
	p.ok("DELETE /100 skiplock=1")
}

func TestCreateSucceedsThoughItsStartFails(t *testing.T) {
	p := given(t, "POST / vmid=100 cores=17 start=1")
	assert.Equal(t, "MAX 16 vcpus allowed per VM on this node", p.lastTask().Exit)
	assert.False(t, p.guest(100).Running)
}

func TestStartRefusesWhatAWriteAccepted(t *testing.T) {
	for options, text := range map[string]string{
		"net0=virtio,bridge=vmbr9":                           "bridge 'vmbr9' does not exist",
		"net0=virtio,bridge=vmbr0,mtu=9000":                  "is bigger than the bridge MTU",
		"machine=pc-q35-99.0":                                "too old to run machine type",
		"hotplug=memory":                                     "NUMA needs to be enabled",
		"hostpci0=mapping=gpu":                               "PCI device mapping not found for 'gpu'",
		"ide2=nfs:cloudinit net0=virtio ipconfig0=ip=manual": "not a CIDR: manual",
	} {
		given(t, "POST / vmid=100 "+options).fails("POST /100/status/start", text)
	}
}

func TestRebootEndsBeforeTheStart(t *testing.T) {
	p := given(t, "POST / vmid=100 start=1", "PUT /100/config cores=2")
	p.as(map[string]string{"/vms": "VM.PowerMgmt"}).ok("POST /100/status/reboot")
	assert.Contains(t, p.lastTask().UPID, ":qmstart:100:root@pam:")
	assert.Equal(t, 2, p.guest(100).Starts)
	assert.Equal(t, "2", p.values(100)["cores"])
}

func TestDeafGuest(t *testing.T) {
	p := given(t, "POST / vmid=100 start=1")
	p.change(100, func(g *core.Guest) { g.IgnoreShutdown = true })
	p.fails("POST /100/status/shutdown timeout=1", "VM quit/powerdown failed - got timeout")
	p.fails("POST /100/status/reboot timeout=1", "VM quit/powerdown failed - got timeout")
	assert.True(t, p.guest(100).Running)
	p.ok("POST /100/status/shutdown timeout=1 forceStop=1")
	assert.False(t, p.guest(100).Running)
}

func TestPauseAndHibernation(t *testing.T) {
	p := given(t, "POST / vmid=100 scsi0=local-lvm:1 start=1", "POST /100/status/suspend")
	p.fails("POST /100/status/shutdown", "VM is paused - cannot shutdown")
	p.ok("POST /100/status/resume", "PUT /100/config cores=2", "POST /100/status/suspend todisk=1")
	p.fails("PUT /100/config name=a", "VM is locked (suspended)")
	assert.Len(t, p.store.Volumes(), 2)
	p.ok("POST /100/status/start")
	assert.Equal(t, []string{"cores"}, p.pending(100), "a resume applies nothing")
	p.volumes("pve1/local-lvm:vm-100-disk-0")
}

func TestHA(t *testing.T) {
	p := given(t, "POST / vmid=100 scsi0=local-lvm:1 ha-managed=1")
	_, task, err := p.send("POST /100/status/start")
	require.NoError(t, err)
	p.Idle()
	assert.Equal(t, "hastart", task.Type)
	p.ok("POST /100/migrate target=pve2 online=1")
	assert.Equal(t, "pve2", p.guest(100).Node.Name)
	p.ok("POST /nodes/pve2/qemu/100/status/stop")
	p.fails("DELETE /nodes/pve2/qemu/100", "used in HA resources and purge parameter not set")
	p.ok("DELETE /nodes/pve2/qemu/100 purge=1")
}

func TestMigration(t *testing.T) {
	p := given(t, "POST / vmid=100 scsi0=local-lvm:1 scsi1=nfs:1 ide2=local:iso/debian-12.iso,media=cdrom start=1")
	require.NoError(t, p.store.SetData("pve1", "local-lvm:vm-100-disk-0", "precious"))
	assert.Subset(t, p.get("/100/migrate"), map[string]any{"running": 1, "allowed_nodes": []string{"pve2"}})
	p.fails("POST /100/migrate target=pve1", "target is local node.")
	p.fails("POST /100/migrate target=pve2", "can't migrate running VM without --online")
	p.fails("POST /100/migrate target=pve2 online=1", "migration aborted")
	assert.Contains(t, p.lastLog(), "local cdrom image")
	assert.Contains(t, p.lastLog(), "without with-local-disks option")

	p.ok("PUT /100/config ide2=none", "POST /100/migrate target=pve2 online=1 with-local-disks=1 targetstorage=nfs")
	assert.True(t, p.guest(100).Running)
	assert.Equal(t, "nfs:100/vm-100-disk-1.raw,size=1G", p.values(100)["scsi0"])
	p.volumes("/nfs:100/vm-100-disk-0.raw", "/nfs:100/vm-100-disk-1.raw")
	assert.Equal(t, "precious", p.store.Volumes()[1].Data)
}

func TestOfflineMigrationTakesOnlyItsOwnVolumes(t *testing.T) {
	p := given(t, "POST / vmid=100 scsi0=local-lvm:1 scsi1=local-lvm:1", "POST / vmid=101 scsi0=local-lvm:vm-100-disk-0")
	p.fails("POST /101/migrate target=pve2", "migration aborted")
	assert.Contains(t, p.lastLog(), "owned by other VM (owner = VM 100)")
	p.ok("PUT /100/config delete=scsi1", "POST /100/migrate target=pve2")
	p.volumes("pve2/local-lvm:vm-100-disk-0", "pve2/local-lvm:vm-100-disk-1")
	p.fails("POST /101/status/start", "no such logical volume")
}

func TestCloneToAnotherNode(t *testing.T) {
	p := given(t, "POST / vmid=100 scsi0=local-lvm:1", "POST / vmid=101 scsi0=nfs:1")
	p.fails("POST /100/clone newid=102 target=pve2 storage=nfs", "VM uses local storage")
	p.fails("POST /101/clone newid=102 target=pve2 storage=local-lvm", "can't clone to non-shared storage")
	p.ok("POST /101/clone newid=102 target=pve2")
	assert.Equal(t, "pve2", p.guest(102).Node.Name)
}

func TestSnapshotsHoldOnToVolumes(t *testing.T) {
	p := given(t, "POST / vmid=100 scsi0=local-lvm:1 cores=2", "POST /100/snapshot snapname=one", "PUT /100/config cores=4")
	p.fails("POST /100/template", "VM contains snapshots")
	p.fails("POST /100/move_disk disk=scsi0 storage=nfs delete=1", "with snapshots and delete the source")
	p.ok("POST /100/clone newid=101 snapname=one", "PUT /100/config delete=scsi0")
	assert.Equal(t, "2", p.values(101)["cores"])
	p.fails("PUT /100/config delete=unused0", "volume is still in use (snapshot?)")
	p.ok("DELETE /100/snapshot/one", "PUT /100/config delete=unused0 scsi1=nfs:1")
	assert.NotContains(t, p.values(100), "parent")
	p.fails("POST /100/snapshot snapname=two", "snapshot feature is not available")
	p.volumes("pve1/local-lvm:vm-101-disk-0", "/nfs:100/vm-100-disk-0.raw")
}
