// Package qemu simulates the routes under /nodes/{node}/qemu. Each handler makes PVE's checks in PVE's order.
package qemu

import (
	"strconv"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// A route is a core.Route below /nodes/{node}/qemu.
type route struct {
	method, path string
	perm         func(*core.Request) error
	params       schema.Object
	run          func(vm) (any, error)
}

func needs(privs ...string) func(*core.Request) error { return core.Needs("/vms/{vmid}", privs...) }

func routes() []route {
	audit, power, allocate := needs("VM.Audit"), needs("VM.PowerMgmt"), needs("VM.Allocate")
	disk, migrate := needs("VM.Config.Disk"), needs("VM.Migrate")
	configure := core.NeedsAny("/vms/{vmid}", "VM.Config.Disk", "VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Memory",
		"VM.Config.Network", "VM.Config.HWType", "VM.Config.Options", "VM.Config.Cloudinit")
	return []route{
		{"GET", "", nil, schema.Object{"full": boolean}, vm.list},
		{"POST", "", nil, createParams, vm.create},
		{"DELETE", "/{vmid}", allocate, destroyParams, vm.destroy},
		{"GET", "/{vmid}/config", audit, schema.Object{"current": boolean, "snapshot": snapshotName}, vm.showConfig},
		{"PUT", "/{vmid}/config", configure, updateParams, vm.putConfig},
		{"POST", "/{vmid}/config", configure, asyncUpdateParams, vm.postConfig},
		{"GET", "/{vmid}/pending", audit, nil, vm.showPending},
		{"GET", "/{vmid}/feature", audit, featureParams, vm.showFeature},
		{"PUT", "/{vmid}/unlink", disk, schema.Object{"idlist": keyList.Required(), "force": boolean}, vm.unlink},
		{"PUT", "/{vmid}/resize", disk, resizeParams, vm.resize},
		{"POST", "/{vmid}/move_disk", disk, moveParams, vm.moveDisk},
		{"POST", "/{vmid}/clone", mayClone, cloneParams, vm.clone},
		{"POST", "/{vmid}/template", allocate, schema.Object{"disk": schema.Enum(driveKeys...)}, vm.template},
		{"GET", "/{vmid}/status/current", audit, nil, vm.showStatus},
		{"POST", "/{vmid}/status/start", power, startParams, vm.start},
		{"POST", "/{vmid}/status/stop", power, stopParams, vm.stop},
		{"POST", "/{vmid}/status/shutdown", power, shutdownParams, vm.shutdown},
		{"POST", "/{vmid}/status/reboot", power, schema.Object{"timeout": natural}, vm.reboot},
		{"POST", "/{vmid}/status/suspend", power, suspendParams, vm.suspend},
		{"POST", "/{vmid}/status/resume", power, schema.Object{"skiplock": boolean, "nocheck": boolean}, vm.resume},
		{"GET", "/{vmid}/migrate", migrate, schema.Object{"target": nodeName}, vm.showMigrationPreconditions},
		{"POST", "/{vmid}/migrate", migrate, migrateParams, vm.migrate},
		{"GET", "/{vmid}/cloudinit", audit, nil, vm.showCloudInitChanges},
		{"PUT", "/{vmid}/cloudinit", needs("VM.Config.Cloudinit"), nil, vm.regenerateCloudInit},
		{"GET", "/{vmid}/cloudinit/dump", audit, schema.Object{"type": enum("user network meta").Required()}, vm.dumpCloudInit},
		{"GET", "/{vmid}/agent/network-get-interfaces", mayAskAgent, nil, vm.agentInterfaces},
		{"POST", "/{vmid}/agent/ping", mayAskAgent, nil, vm.agentPing},
	}
}

// Register adds the VM routes to a cluster.
func Register(c *core.Cluster, store *storage.Manager) {
	c.ReportStatus(core.VM, func(g *core.Guest) map[string]any {
		row := statusRow(c.Version, g)
		row["status"] = processStatus(c.Version, g)["qmpstatus"] // pvestatd.pm update_qemu_status
		return row
	})
	for _, rt := range append(routes(), snapshotRoutes()...) {
		c.Handle(rt.method+" /nodes/{node}/qemu"+rt.path, core.Route{
			Params: rt.params,
			Perm:   rt.perm,
			Run:    func(r *core.Request) (any, error) { return rt.run(vm{r, store, r.VMID()}) },
		})
	}
}

// A vm is a handler or a task at work on one VMID, which need not exist.
type vm struct {
	*core.Request
	store *storage.Manager
	id    int
}

// other is the same process at work on another VMID.
func (v vm) other(id int) vm { return vm{v.Request, v.store, id} }

func (v vm) guest() *core.Guest { return v.Local(core.VM, v.id) }

func (v vm) running() bool { return v.IsRunning(core.VM, v.id) }

func (v vm) load() (*core.Config, error) { return v.Load(core.VM, v.id) }

// loadUnlocked is load for a write, which the config key lock forbids.
func (v vm) loadUnlocked() (*core.Config, error) {
	conf, err := v.load()
	if err != nil {
		return nil, err
	}
	return conf, v.checkLock(conf)
}

// checkLock honours skiplock, which the handler has refused to all but root.
func (v vm) checkLock(conf *core.Config) error {
	if v.Params.Bool("skiplock") {
		return nil
	}
	return conf.CheckLock(core.VM)
}

func (v vm) locked(f func() error) error { return v.Locked(core.VM, v.id, f) }

func (v vm) fork(taskType string, work func(vm) error) (any, error) {
	return v.Fork(taskType, strconv.Itoa(v.id), func(r *core.Request) error { return work(vm{r, v.store, v.id}) })
}

// forkLocked starts a task that holds the VM's flock throughout.
func (v vm) forkLocked(taskType string, work func(vm) error) (any, error) {
	return v.fork(taskType, func(v vm) error { return v.locked(func() error { return work(v) }) })
}

// checkOnNode fails as asking whether an absent VM runs does, in other words than load's.
func (v vm) checkOnNode() error {
	return failIf(v.guest() == nil, "unable to find configuration file for VM %d on node '%s'", v.id, v.Node.Name)
}

// checkRootParams refuses the named parameters to everybody but root@pam.
func (v vm) checkRootParams(names ...string) error {
	for _, name := range names {
		if v.Params.Bool(name) && !v.IsRoot() {
			return core.BadParam(name, "Only root may use this option.")
		}
	}
	return nil
}

// failIf lets a run of checks without side effects be one cmp.Or, which picks the first failure.
func failIf(failed bool, format string, args ...any) error {
	if failed {
		return core.Errorf(format, args...)
	}
	return nil
}

// logFailure is for what PVE only prints: the task still ends with OK.
func (v vm) logFailure(err error) {
	if err != nil {
		v.Logf("%v", err)
	}
}
