package qemu

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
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
	section["runningcpu"] = split(cpuKeys, section["cpu"]).Or("cputype", "kvm64")
	return err
}

func (v vm) dropSavedState(section schema.Values) {
	if volid := section.Take("vmstate"); volid != "" {
		v.logFailure(v.free(volid))
	}
	for _, key := range savedStateKeys() {
		delete(section, key)
	}
}

func (v vm) listSnapshots() (any, error) {
	conf, err := v.load()
	if err != nil {
		return nil, err
	}
	var rows []map[string]any
	add := func(section schema.Values, row map[string]any) {
		for _, key := range []string{"parent", "snapstate"} {
			if section.Has(key) {
				row[key] = section[key]
			}
		}
		rows = append(rows, row)
	}
	for name, snap := range conf.Snapshots {
		add(snap, map[string]any{
			"name": name, "description": snap["description"], "snaptime": snap.Int("snaptime"), "vmstate": core.Flag(snap.Has("vmstate")),
		})
	}
	add(conf.Values, map[string]any{"name": "current", "description": "You are here!", "digest": conf.Digest, "running": core.Flag(v.running())})
	return rows, nil
}

// edit changes the config under its flock. A snapshot holds that only briefly, and the key lock in between.
func (v vm) edit(change func(*core.Config) error) error { return v.Edit(core.VM, v.id, change) }

func (v vm) snapshot() (any, error) {
	name := v.Params["snapname"]
	conf, err := v.load()
	reserved := name == "current" || strings.EqualFold(name, "pending")
	if err := cmp.Or(failIf(reserved, "unable to use snapshot name '%s' (reserved name)", strings.ToLower(name)), err); err != nil {
		return nil, err
	}
	if err := checkStateSavable(conf.Values); err != nil && v.Params.Bool("vmstate") {
		return nil, err
	}
	return v.fork("qmsnapshot", func(v vm) error {
		if err := v.edit(func(conf *core.Config) error { return v.prepareSnapshot(conf, name) }); err != nil {
			return err
		}
		failure := v.Work()
		return cmp.Or(failure, v.edit(func(conf *core.Config) error {
			for _, d := range disks(conf.Snapshots[name]) {
				if failure == nil {
					failure = v.store.Snapshot(v.Node.Name, d.file(), name)
				}
			}
			if failure != nil {
				v.Logf("snapshot create failed: starting cleanup")
				return v.dropSnapshot(conf, name)
			}
			delete(conf.Snapshots[name], "snapstate")
			delete(conf.Values, "lock")
			conf.Values["parent"] = name
			return nil
		}), failure)
	})
}

func (v vm) prepareSnapshot(conf *core.Config, name string) error {
	unable := slices.ContainsFunc(disks(conf.Values), func(d drive) bool { return !v.store.HasFeature("snapshot", d.file(), "") })
	if err := cmp.Or(
		failIf(conf.Values.Bool("template"), "you can't take a snapshot if it's a template"),
		v.checkLock(conf),
		failIf(conf.Snapshots[name] != nil, "snapshot name '%s' already used", name),
		failIf(unable, "snapshot feature is not available"),
	); err != nil {
		return err
	}
	snap := conf.Values.Clone()
	maps.DeleteFunc(snap, func(key, _ string) bool { return family(key) == "unused" || key == "vmstate" })
	snap["snapstate"], snap["snaptime"], snap["description"] = "prepare", strconv.FormatInt(time.Now().Unix(), 10), v.Params["description"]
	conf.Snapshots[name], conf.Values["lock"] = snap, "snapshot"
	if v.Params.Bool("vmstate") && v.running() {
		return v.saveState(snap, v.stateStorage(conf.Values), name)
	}
	return nil
}

func (v vm) deleteSnapshot() (any, error) {
	name := v.Params["snapname"]
	return v.fork("qmdelsnapshot", func(v vm) error {
		if err := v.edit(func(conf *core.Config) error {
			if err := cmp.Or(failIf(conf.Snapshots[name] == nil, "snapshot '%s' does not exist", name), v.checkLock(conf)); err != nil {
				return err
			}
			conf.Snapshots[name]["snapstate"], conf.Values["lock"] = "delete", "snapshot-delete"
			return nil
		}); err != nil {
			return err
		}
		if err := v.Work(); err != nil && !v.Params.Bool("force") {
			return err // The lock stays behind.
		}
		return v.edit(func(conf *core.Config) error { return v.dropSnapshot(conf, name) })
	})
}

// dropSnapshot removes a snapshot and the lock. A volume that only the snapshot held becomes unused.
func (v vm) dropSnapshot(conf *core.Config, name string) error {
	snap := conf.Snapshots[name]
	delete(conf.Snapshots, name)
	delete(conf.Values, "lock")
	v.dropSavedState(snap)
	for _, section := range append(slices.Collect(maps.Values(conf.Snapshots)), conf.Values) {
		if section["parent"] != name {
			continue
		}
		if delete(section, "parent"); snap.Has("parent") {
			section["parent"] = snap["parent"]
		}
	}
	for _, d := range disks(snap) {
		v.logFailure(v.store.DeleteSnapshot(v.Node.Name, d.file(), name))
		if err := conf.AddUnused(d.file()); err != nil {
			return err
		}
	}
	return nil
}
