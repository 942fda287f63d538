package lxc_test

import (
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/lxc"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
	"idem.pve/tests/pvesim/internal/storage/storagetest"
)

const (
	create   = "POST lxc ostemplate=local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst rootfs=local-lvm:1 "
	withData = create + "vmid=200 mp0=local-lvm:1,mp=/data "
	update   = "PUT lxc/200/config "
	rootfs   = "local-lvm:vm-200-disk-0"
	data     = "local-lvm:vm-200-disk-1"
)

type rig struct{ storagetest.Rig }

func newRig(t *testing.T, o core.Options, setup ...string) rig {
	t.Helper()
	r := rig{storagetest.New(t, o)}
	lxc.Register(r.Cluster, r.Disks)
	r.Do(setup...)
	return r
}

func given(t *testing.T, setup ...string) rig {
	t.Helper()
	return newRig(t, core.Options{}, setup...)
}

func (r rig) guest(vmid int) (g core.Guest) {
	r.Cluster.Do(func() { g = *r.Cluster.Guest(vmid) })
	return g
}

func (r rig) config(vmid int) schema.Values { return r.guest(vmid).Conf.Values }

func (r rig) volumes() []string { return slices.Sorted(maps.Keys(r.Data())) }

// hold sends a call whose task goes on until the returned function stops it.
func (r rig) hold(line string) (stop func()) {
	r.Cluster.Do(func() { r.Cluster.TaskTime = time.Hour })
	_, task, err := r.Begin(line)
	require.NoError(r.T, err)
	return func() {
		r.Cluster.Do(func() { r.Cluster.TaskTime = 0 })
		task.Stop()
		<-task.Done()
	}
}

func TestCreateInFlightHasOnlyItsLock(t *testing.T) {
	r := given(t)
	stop := r.hold(withData + "hostname=db")
	require.Equal(t, schema.Values{"lock": "create"}, r.config(200))
	require.Contains(t, r.Get("lxc"), `"name":"CT200"`)
	stop()
	require.Equal(t, "[]", r.Get("lxc"))
	require.Empty(t, r.volumes())
}

func TestCloneInFlightLocksItsSource(t *testing.T) {
	r := given(t, withData, "POST lxc/200/template")
	before := r.volumes()
	stop := r.hold("POST lxc/200/clone newid=201 hostname=copy full=1")
	require.Equal(t, "copy", r.config(201)["hostname"])
	require.Equal(t, "create", r.config(201)["lock"])
	_, _, err := r.Begin("POST lxc/200/clone newid=202")
	require.EqualError(t, err, "CT is locked (disk)")

	stop()
	require.NotContains(t, r.config(200), "lock")
	require.NotContains(t, r.Get("lxc"), `"vmid":201`)
	require.Equal(t, before, r.volumes())
}

func TestADeadWorkerLeavesItsLock(t *testing.T) {
	r := given(t)
	r.With(core.DeadWorker).Refuses(withData, "got no worker upid")
	r.Refuses("DELETE lxc/200", "CT is locked (create)")
}

func TestAFailedTaskChangesNothing(t *testing.T) {
	for _, call := range []string{
		create + "vmid=202 mp0=" + data + ",mp=/borrowed",
		"POST lxc/200/clone newid=202",
		"POST lxc/200/move_volume volume=mp0 storage=nfs delete=1",
		"POST lxc/200/move_volume volume=mp0 target-vmid=201",
		"POST lxc/200/migrate target=pve2",
		"POST lxc/200/snapshot snapname=before",
		"PUT lxc/200/resize disk=mp0 size=2G",
		"DELETE lxc/200",
	} {
		r := given(t, withData, create+"vmid=201")
		config, volumes := r.config(200), r.Disks.Volumes()
		require.Error(t, r.With(core.FailTask).Try(call), call)
		require.Equal(t, config, r.config(200), call)
		require.Equal(t, volumes, r.Disks.Volumes(), call)
		r.Do(call)
	}
}

func TestAHalfFailedWriteLeaks(t *testing.T) {
	r := given(t, create+"vmid=200", "POST /storage storage=vg type=lvm vgname=vg content=rootdir")
	require.NoError(t, r.Disks.SetCapacity("vg", storage.GiB))
	before := r.config(200)
	r.Refuses(update+"mp0=local-lvm:1,mp=/a mp1=vg:2,mp=/b", "mp1: unable to apply pending change mp1 : not enough free space")
	require.Equal(t, before, r.config(200))

	r.Do("DELETE lxc/200")
	require.Equal(t, []string{data}, r.volumes())
	r.Do(create+"vmid=200", "DELETE lxc/200 destroy-unreferenced-disks=1")
	require.Empty(t, r.volumes())
}

func TestPendingWaitsForAStop(t *testing.T) {
	for _, action := range []string{"stop", "shutdown", "reboot"} {
		r := given(t, withData+"start=1 net10=name=eth0,bridge=vmbr0", update+"mp0=nfs:2,mp=/data delete=net10")
		require.Equal(t, schema.Values{"mp0": "nfs:2,mp=/data"}, r.guest(200).Conf.Pending)
		require.Contains(t, r.config(200), "net10")
		require.Len(t, r.volumes(), 2)

		r.Do("POST lxc/200/status/" + action)
		require.Equal(t, "nfs:200/vm-200-disk-0.raw,mp=/data,size=2G", r.config(200)["mp0"], action)
		require.Equal(t, data, r.config(200)["unused0"], action)
		require.NotContains(t, r.config(200), "net10", action)
	}
}

func TestHotplugFailures(t *testing.T) {
	r := given(t, withData+"start=1")
	r.Refuses(update+"mp1=local-lvm:vm-200-disk-9,mp=/x", "unable to hotplug mp1: no such logical volume")
	r.Refuses(update+"net0=name=eth0,bridge=vmbr9", "unable to hotplug net0: bridge 'vmbr9' does not exist")
	require.Empty(t, r.guest(200).Conf.Pending)
}

func TestASnapshotHoldsItsVolumes(t *testing.T) {
	r := given(t, withData, "POST lxc/200/snapshot snapname=before")
	contents := r.Data()
	r.Refuses("POST lxc/200/move_volume volume=mp0 storage=nfs delete=1", "you can't move a volume with snapshots")
	r.Refuses("POST lxc/200/template", "CT contains snapshots")
	r.Refuses("POST lxc/200/migrate target=pve2", "migration aborted")

	r.Do(update+"delete=mp0", update+"delete=unused0")
	require.NotContains(t, r.config(200), "unused0")
	require.NoError(t, r.Disks.SetData("pve1", rootfs, "later"))
	r.Do("POST lxc/200/snapshot/before/rollback")
	require.Contains(t, r.config(200), "mp0")
	require.Equal(t, contents, r.Data())

	r.Do(update+"delete=mp0", update+"delete=unused0", "DELETE lxc/200/snapshot/before")
	require.Equal(t, data, r.config(200)["unused1"]) // rootfs had unused0 until the write
	require.NotContains(t, r.config(200), "parent")
}

func TestABorrowerCanDestroyByMoving(t *testing.T) {
	r := given(t, withData, create+"vmid=201 mp0="+data+",mp=/borrowed")
	contents := r.Data()[data]
	r.Do("POST lxc/201/move_volume volume=mp0 storage=nfs delete=1")
	require.Equal(t, contents, r.Data()["nfs:201/vm-201-disk-0.raw"])
	r.Refuses("POST lxc/200/status/start", "no such logical volume pve/vm-200-disk-1")
}

func TestAProtectedTargetOrphansAReassignedVolume(t *testing.T) {
	r := given(t, withData, create+"vmid=201 protection=1")
	r.Refuses("POST lxc/200/move_volume volume=mp0 target-vmid=201", "can't update CT 201 drive 'mp0' - protection mode enabled")
	require.NotContains(t, r.config(200), "mp0")
	require.NotContains(t, r.config(201), "mp0")
	require.Contains(t, r.volumes(), "local-lvm:vm-201-disk-1")
}

func TestLinkedClones(t *testing.T) {
	r := given(t, "POST /storage storage=tank type=zfspool pool=tank",
		create+"vmid=200 rootfs=tank:1", "POST lxc/200/template", "POST lxc/200/clone newid=201",
		create+"vmid=300 rootfs=nfs:1", "POST lxc/300/template")
	require.Equal(t, "tank:basevol-200-disk-0/subvol-201-disk-0,size=1G", r.config(201)["rootfs"])
	r.Refuses("DELETE lxc/200", "base volume 'basevol-200-disk-0' is still in use by linked clones")
	r.Refuses("POST lxc/300/clone newid=301", "Linked clone feature for 'nfs:300/base-300-disk-0.raw' is not available")
	r.Refuses("POST lxc/200/clone newid=301 target=pve2", "CT uses local storage")

	r.Do("POST lxc/300/clone newid=301 full=1 target=pve2")
	require.Equal(t, "pve2", r.guest(301).Node.Name)
}

func TestMigration(t *testing.T) {
	r := given(t, withData+"start=1 mp1=nfs:1,mp=/shared", "POST /storage storage=vg type=lvm vgname=vg content=rootdir")
	before := r.Data()
	r.Refuses("POST lxc/200/migrate target=pve2", "without --online or --restart")
	r.Refuses("POST lxc/200/migrate target=pve2 online=1", "migration aborted")

	r.Do("POST lxc/200/migrate target=pve2 restart=1 target-storage=vg")
	g := r.guest(200)
	require.Equal(t, []any{"pve2", true, 2}, []any{g.Node.Name, g.Running, g.Starts})
	require.Equal(t, "vg:vm-200-disk-1,mp=/data,size=1G", g.Conf.Values["mp0"])
	const shared = "nfs:200/vm-200-disk-0.raw"
	require.Equal(t, map[string]string{"vg:vm-200-disk-0": before[rootfs], "vg:vm-200-disk-1": before[data], shared: before[shared]}, r.Data())
}

func TestWhatBlocksAMigration(t *testing.T) {
	for _, mount := range []string{"/srv,mp=/srv", data + ",mp=/borrowed"} {
		r := given(t, withData, create+"vmid=201 start=1 mp0="+mount)
		r.Refuses("POST lxc/201/migrate target=pve2 restart=1", "migration aborted")
		g := r.guest(201)
		require.Equal(t, []any{"pve1", true, ""}, []any{g.Node.Name, g.Running, g.Conf.Values["lock"]})
	}
}

func TestAContainerThatIgnoresShutdown(t *testing.T) {
	r := given(t, withData+"start=1")
	r.Cluster.Do(func() { r.Cluster.Guest(200).IgnoreShutdown = true })
	r.Refuses("POST lxc/200/status/shutdown timeout=1", "container did not stop")
	r.Do("POST lxc/200/status/reboot timeout=1")
	require.Equal(t, 2, r.guest(200).Starts)
	r.Do("POST lxc/200/status/shutdown timeout=1 forceStop=1")
	require.False(t, r.guest(200).Running)
}

func TestUnderHA(t *testing.T) {
	r := given(t, withData+"ha-managed=1")
	upid, _, err := r.Begin("POST lxc/200/status/start")
	require.NoError(t, err)
	require.Contains(t, upid, ":hastart:200:")
	r.Cluster.Idle()
	require.True(t, r.guest(200).Running)
	r.Refuses("DELETE lxc/200 force=1", "used in HA resources")
	r.Do("DELETE lxc/200 force=1 purge=1")
}

func TestEachKeyHasItsPrivilege(t *testing.T) {
	r := given(t, withData+"env=A=b")
	for call, privilege := range map[string]string{
		update + "memory=64": "VM.Config.Memory", update + "hostname=a": "VM.Config.Network", update + "delete=onboot": "VM.Config.Options",
		update + "features=nesting=1": "VM.Allocate", update + "mp1=nfs:1,mp=/a": "Datastore.AllocateSpace",
		"PUT lxc/200/resize disk=mp0 size=2G": "VM.Config.Options", create + "vmid=201 unprivileged=0": "Sys.Modify",
	} {
		r.As("VM.Config.Disk").Refuses(call, privilege)
	}
	r.As("VM.Config.Network").Refuses(update+"net0=name=eth0,bridge=vmbr0,tag=5", "/sdn/zones/localnetwork/vmbr0/5, SDN.Use")
	require.NotContains(t, r.As("VM.Audit").Get("lxc/200/config"), "env")
	require.Contains(t, r.Get("lxc/200/config"), `"env":"A=b"`)
}

func TestVersions(t *testing.T) {
	for option, since := range map[string]schema.Version{
		"dev0=/dev/null": schema.V81, "mp1=nfs:1,mp=/a,mountoptions=discard": schema.V83,
		"entrypoint=/bin/sh": schema.V91, "mp1=nfs:1,mp=/a,keepattrs=1": schema.V92,
	} {
		newRig(t, core.Options{Version: since}, withData+option)
		newRig(t, core.Options{Version: since - 1}).Refuses(withData+option, "Parameter verification failed")
	}
	require.NotContains(t, newRig(t, core.Options{Version: schema.V84}, withData).config(200), "unprivileged")
}

func TestTheTemplateDecides(t *testing.T) {
	r := given(t, "POST aplinfo storage=local template=ubuntu-24.04-standard_24.04-2_amd64.tar.zst",
		create+"vmid=200 ostype=debian ostemplate=local:vztmpl/ubuntu-24.04-standard_24.04-2_amd64.tar.zst",
		"POST storage/local/oci-registry-pull reference=app:1", create+"vmid=201 ostemplate=local:vztmpl/app_1.tar net0=name=eth0")
	require.Equal(t, "ubuntu", r.config(200)["ostype"])
	require.Subset(t, r.config(201), schema.Values{"ostype": "alpine", "entrypoint": "/bin/sh", "cmode": "console"})
	require.Contains(t, r.config(201)["net0"], "host-managed=1")
	require.Contains(t, r.Get("lxc/201/config"), `"lxc":[["lxc.signal.halt","SIGTERM"]]`)

	require.NoError(t, os.WriteFile(r.Disks.HostPath("pve1", "/var/lib/vz/template/cache/bad.tar.gz"), []byte("text"), 0o600))
	r.Refuses(create+"vmid=202 ostemplate=local:vztmpl/bad.tar.gz", "failed: exit code 2")
	require.Len(t, r.volumes(), 2)
}

func TestInterfaces(t *testing.T) {
	r := given(t, withData+"net0=name=eth0,bridge=vmbr0,ip=203.0.113.5/24 net1=name=eth1,bridge=vmbr0")
	require.Equal(t, "null", r.Get("lxc/200/interfaces"))
	r.Do("POST lxc/200/status/start")
	require.Contains(t, r.Get("lxc/200/interfaces"), `"inet":"203.0.113.5/24"`)
	require.NotContains(t, r.Get("lxc/200/interfaces"), "198.51.100.")
	r.Do(update + "net1=name=eth1,bridge=vmbr0,ip=dhcp")
	require.Contains(t, r.Get("lxc/200/interfaces"), "198.51.100.")
}

func TestValuesAreChecked(t *testing.T) {
	r := given(t, withData)
	for option, text := range map[string]string{
		"timezone=Europe/Nowhere":                 "invalid time zone",
		"nameserver=dns.test":                     "valid IP address",
		"dev0=/dev/nothing":                       "Device /dev/nothing does not exist",
		"hookscript=local:snippets/none.sh":       "does not exist",
		"mp1=nfs:1,mp=/a/../b":                    "illegal character sequences",
		"mp1=nfs:1,mp=/a,idmap=u:0:5:10;u:9:50:1": "invalid map entry 'u 9 50 1': container uid 9 is also mapped by entry 'u 0 5 10'",
		"cores=2 delete=cores":                    "at the same time",
	} {
		r.Refuses(update+option, text)
	}
}

func TestCPUUnitsHaveOnlyAnUpperLimit(t *testing.T) {
	r := given(t, withData)
	for given, want := range map[string]string{"0": "0", "20000": "10000"} {
		r.Do(update + "cpuunits=" + given)
		require.Equal(t, want, r.config(200)["cpuunits"])
	}
}

func TestAContainerNeedsItsArchitecture(t *testing.T) {
	r := given(t, withData)
	r.Refuses(update+"delete=arch", "missing 'arch'")
	require.NotContains(t, r.config(200), "arch")
	r.Refuses("POST lxc/200/status/start", "missing 'arch'")
	r.Do(update+"arch=amd64", "POST lxc/200/status/start")
}

func TestAMissingBridgeFailsAnUpdateThatIsSaved(t *testing.T) {
	r := given(t, withData)
	r.Refuses(update+"net0=name=eth0,bridge=vmbr9", "bridge 'vmbr9' does not exist")
	r.Refuses(update+"cores=2", "bridge 'vmbr9' does not exist")
	require.Contains(t, r.config(200)["net0"], "bridge=vmbr9")
	require.Equal(t, "2", r.config(200)["cores"])
	r.Refuses("POST lxc/200/status/start", "bridge 'vmbr9' does not exist")
	r.Refuses(update+"net0=name=eth0", "bridge '' does not exist")
	r.Do(update + "net0=name=eth0,bridge=vmbr0")
}
