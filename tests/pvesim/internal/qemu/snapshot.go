package qemu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/snapshot"
	"idem.pve/tests/pvesim/internal/storage"
)

var snapshotParams = schema.Object{"snapname": snapshotName.Required(), "description": schema.String(), "vmstate": boolean}

// savedStateKeys describe the process whose memory is in the volume vmstate.
func savedStateKeys() []string {
	return []string{"runningmachine", "runningcpu", "running-nets-host-mtu"}
}

// disks returns the drives that a snapshot covers.
func disks(section schema.Values) []drive { return slices.DeleteFunc(drives(section), drive.isCDROM) }

// stateBlockers lists what keeps a VM's memory from being saved or migrated.
func stateBlockers(conf schema.Values) []string {
	blockers := slices.DeleteFunc([]string{"amd-sev", "intel-tdx"}, func(key string) bool { return !conf.Has(key) })
	if len(slots(conf, "virtiofs")) > 0 {
		blockers = append(blockers, "virtiofs")
	}
	return blockers
}

func checkStateSavable(conf schema.Values) error {
	blockers := stateBlockers(conf)
	return failIf(len(blockers) > 0, "Cannot live-migrate, snapshot (with RAM), or hibernate a VM with: %s", strings.Join(blockers, ", "))
}

// stateStorage prefers, among the storages of the VM's disks, a shared one, then one with files.
func (v vm) stateStorage(conf schema.Values) string {
	chosen := map[bool]string{}
	for _, d := range disks(conf) {
		if s, err := v.store.Config(d.storage()); err == nil && (chosen[s.Shared] == "" || s.Path != "") {
			chosen[s.Shared] = s.ID
		}
	}
	return cmp.Or(conf["vmstatestorage"], chosen[true], chosen[false], "local")
}

func (v vm) saveState(section schema.Values, storageID, label string) error {
	name := fmt.Sprintf("vm-%d-state-%s", v.id, label)
	if s, _ := v.store.Config(storageID); s.Path != "" {
		name += ".raw"
	}
	volid, err := v.store.Alloc(v.Node.Name, storageID, v.id, "raw", name, 2*memoryBytes(section)+500*storage.MiB)
	section["vmstate"] = volid
	section["runningmachine"] = fmt.Sprint(processStatus(v.Version, v.guest())["running-machine"])
	section["runningcpu"] = runningCPU(split(cpuKeys, section["cpu"]).Or("cputype", "kvm64"))
	if mtus := hostMTUs(section); mtus != "" && v.Version >= schema.V90 {
		section["running-nets-host-mtu"] = mtus
	}
	return err
}

// runningCPU is QEMU's -cpu for a model. It leaves out the flags of the option cpu and those for Windows.
func runningCPU(model string) string {
	const paravirtual = "+kvm_pv_eoi,+kvm_pv_unhalt"
	switch model {
	case "kvm64":
		return "kvm64,enforce," + paravirtual + ",+lahf_lm,+sep"
	case "host":
		return "host," + paravirtual
	}
	return model + ",enforce," + paravirtual
}

func hostMTUs(conf schema.Values) string {
	var mtus []string
	for _, key := range slots(conf, "net") {
		if nic := split(nicKeys, conf[key]); nic["model"] == "virtio" {
			mtu := nic.Int("mtu")
			if mtu <= 1 {
				mtu = bridgeMTU
			}
			mtus = append(mtus, fmt.Sprintf("%s=%d", key, mtu))
		}
	}
	return strings.Join(mtus, ",")
}

func (v vm) dropSavedState(section schema.Values) {
	if volid := section.Take("vmstate"); volid != "" {
		v.logFailure(v.free(volid))
	}
	for _, key := range savedStateKeys() {
		delete(section, key)
	}
}

// edit changes the config under its flock.
func (v vm) edit(change func(*core.Config) error) error { return v.Edit(core.VM, v.id, change) }

func snapshotRoutes() []route {
	const one = "/{vmid}/snapshot/{snapname}"
	named := func(key string, p schema.Prop) schema.Object { return schema.Object{"snapname": snapshotName, key: p} }
	audit, write := needs("VM.Audit"), needs("VM.Snapshot")
	rollBack := core.NeedsAny("/vms/{vmid}", "VM.Snapshot", "VM.Snapshot.Rollback")
	read := core.NeedsAny("/vms/{vmid}", "VM.Snapshot", "VM.Snapshot.Rollback", "VM.Audit")
	return []route{
		{"GET", "/{vmid}/snapshot", audit, nil, func(v vm) (any, error) { return snapshot.List(v.Request, core.VM) }},
		{"POST", "/{vmid}/snapshot", write, snapshotParams, vm.takeSnapshot},
		{"DELETE", one, write, named("force", boolean), vm.deleteSnapshot},
		{"POST", one + "/rollback", rollBack, named("start", boolean), vm.rollback},
		{"GET", one + "/config", read, schema.Object{"snapname": snapshotName}, vm.showSnapshot},
		{"PUT", one + "/config", write, named("description", schema.String()), func(v vm) (any, error) { return nil, v.snapshot().Describe() }},
	}
}

// snapshot is the one that the request names.
func (v vm) snapshot() snapshot.Snapshot {
	covered := func(section schema.Values) (volumes []snapshot.Volume) {
		for _, d := range disks(section) {
			volumes = append(volumes, snapshot.Volume{Key: d.key, ID: d.file()})
		}
		return volumes
	}
	return snapshot.Snapshot{
		Request: v.Request, Store: v.store, Kind: core.VM, VMID: v.id, Name: v.Params["snapname"], Covered: covered, Work: v.Work,
	}
}

// showSnapshot does not mask cipassword, as GET config does.
func (v vm) showSnapshot() (any, error) {
	section, err := v.snapshot().Config()
	return allOptions.Row(v.Version, section), err
}

func (v vm) takeSnapshot() (any, error) {
	name := v.Params["snapname"]
	if name == "current" || strings.EqualFold(name, "pending") {
		return nil, core.Errorf("unable to use snapshot name '%s' (reserved name)", strings.ToLower(name))
	}
	conf, err := v.load()
	if err == nil && v.Params.Bool("vmstate") {
		err = checkStateSavable(conf.Values)
	}
	if err != nil && v.Version >= schema.V83 {
		return nil, err
	}
	return v.fork("qmsnapshot", func(v vm) error {
		return v.snapshot().Create(v.Params["description"], func(conf *core.Config, section schema.Values) error {
			if !v.Params.Bool("vmstate") || !v.running() {
				return nil
			}
			return v.saveState(section, v.stateStorage(conf.Values), name)
		})
	})
}

func (v vm) deleteSnapshot() (any, error) {
	return v.fork("qmdelsnapshot", func(v vm) error { return v.snapshot().Delete(v.Params.Bool("force")) })
}

// rollback starts the VM from a snapshot with memory, whatever start says.
func (v vm) rollback() (any, error) {
	if err := v.CheckVM(v.id, "", "VM.PowerMgmt"); err != nil && v.Params.Bool("start") && v.Version >= schema.V92 {
		return nil, err
	}
	return v.fork("qmrollback", func(v vm) error {
		err := v.snapshot().Rollback(v.afterRollback)
		switch section, _ := v.snapshot().Config(); {
		case err != nil:
		case section.Has("vmstate"):
			err = v.locked(v.boot)
		case v.Params.Bool("start"):
			_, err = v.start()
		}
		return err
	})
}

// afterRollback tells the guest that time has jumped, and frees a cloud-init drive that is newer than the snapshot.
func (v vm) afterRollback(conf *core.Config, old schema.Values) {
	for _, key := range savedStateKeys() {
		delete(conf.Values, key)
	}
	if conf.Values.Bool("vmgenid") {
		conf.Values["vmgenid"] = newUUID()
	}
	for _, d := range drives(old) {
		if d.isCloudInit() && !slices.ContainsFunc(drives(conf.Values), func(kept drive) bool { return kept.file() == d.file() }) {
			v.logFailure(v.addUnused(conf, d))
		}
	}
}
