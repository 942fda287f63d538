// Package snapshot takes, deletes and rolls back to snapshots, which PVE does in the same way for VMs and containers.
//
// Each operation holds the guest's flock only while it edits the config, and the config key lock in between.
package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// Volume is what is in a slot: a volume ID or a path.
type Volume struct{ Key, ID string }

// Snapshot is a process at work on one snapshot of a guest. Neither need exist.
type Snapshot struct {
	Request *core.Request
	Store   *storage.Manager
	Kind    *core.Kind
	VMID    int
	Name    string

	// Covered returns the volumes that a snapshot covers in a section of the config.
	Covered func(section schema.Values) []Volume
	// Work spends the time that the storage takes. It is usually Request.Work.
	Work func() error
}

func (s Snapshot) node() string { return s.Request.Node.Name }

func (s Snapshot) edit(change func(*core.Config) error) error {
	return s.Request.Edit(s.Kind, s.VMID, change)
}

func (s Snapshot) in(conf *core.Config) (schema.Values, error) {
	if section := conf.Snapshots[s.Name]; section != nil {
		return section, nil
	}
	return nil, core.Errorf("snapshot '%s' does not exist", s.Name)
}

// Config returns the snapshot's section.
func (s Snapshot) Config() (schema.Values, error) {
	conf, err := s.Request.Load(s.Kind, s.VMID)
	if err != nil {
		return nil, err
	}
	return s.in(conf)
}

// Describe is PUT snapshot/NAME/config.
func (s Snapshot) Describe() error {
	if !s.Request.Params.Has("description") {
		return nil
	}
	return s.edit(func(conf *core.Config) error {
		section, err := s.in(conf)
		if err := cmp.Or(conf.CheckLock(s.Kind), err); err != nil {
			return err
		}
		section["description"] = s.Request.Params["description"]
		return nil
	})
}

// List is GET snapshot. As in PVE, the rows are in no order, but for "current" at the end.
func List(r *core.Request, kind *core.Kind) (any, error) {
	conf, err := r.Load(kind, r.VMID())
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
	for name, section := range conf.Snapshots {
		row := map[string]any{"name": name, "description": section["description"], "snaptime": section.Int("snaptime")}
		if kind == core.VM {
			row["vmstate"] = core.Flag(section.Has("vmstate"))
		}
		add(section, row)
	}
	running := core.Flag(r.IsRunning(kind, r.VMID()))
	add(conf.Values, map[string]any{"name": "current", "description": "You are here!", "digest": conf.Digest, "running": running})
	return rows, nil
}

// outlivesRollback reports whether a key belongs to the guest rather than to one of its states.
func outlivesRollback(key string) bool {
	return key == "description" || strings.HasPrefix(key, "unused")
}

// state returns what a snapshot records of a section, and a rollback puts back.
func state(section schema.Values) schema.Values {
	values := section.Clone()
	maps.DeleteFunc(values, func(key, _ string) bool {
		return outlivesRollback(key) || slices.Contains([]string{"lock", "snaptime", "snapstate", "vmstate"}, key)
	})
	return values
}

// checkStorages fails if the node cannot use the storage of one of the volumes.
func (s Snapshot) checkStorages(volumes []Volume) error {
	for _, v := range volumes {
		if id, _, ok := storage.Split(v.ID); ok {
			if _, err := s.Store.Enabled(s.node(), id); err != nil {
				return err
			}
		}
	}
	return nil
}

// Create takes the snapshot. saveState, if not nil, adds a VM's memory to the new section. A failure leaves nothing behind.
func (s Snapshot) Create(description string, saveState func(conf *core.Config, section schema.Values) error) error {
	var volumes []Volume
	err := s.edit(func(conf *core.Config) error {
		volumes = s.Covered(conf.Values)
		if err := s.checkCreate(conf, volumes); err != nil {
			return err
		}
		section := state(conf.Values)
		section["snapstate"], section["snaptime"], section["description"] = "prepare", strconv.FormatInt(time.Now().Unix(), 10), description
		conf.Snapshots[s.Name], conf.Values["lock"] = section, "snapshot"
		if saveState == nil {
			return nil
		}
		return saveState(conf, section)
	})
	if err != nil {
		return err
	}
	if taken, err := s.snapshotVolumes(volumes); err != nil {
		s.Request.Logf("snapshot create failed: starting cleanup")
		return cmp.Or(err, s.remove("snapshot", taken, true))
	}
	return s.edit(func(conf *core.Config) error {
		if conf.Values.Take("lock") != "snapshot" {
			return core.Errorf("missing snapshot lock")
		}
		delete(conf.Snapshots[s.Name], "snapstate")
		conf.Values["parent"] = s.Name
		return nil
	})
}

func (s Snapshot) checkCreate(conf *core.Config, volumes []Volume) error {
	switch err := conf.CheckLock(s.Kind); {
	case conf.Values.Bool("template"):
		return core.Errorf("you can't take a snapshot if it's a template")
	case err != nil:
		return err
	case conf.Snapshots[s.Name] != nil:
		return core.Errorf("snapshot name '%s' already used", s.Name)
	case !s.Possible(volumes):
		return core.Errorf("snapshot feature is not available")
	}
	return nil
}

// Possible reports whether all the volumes can have snapshots.
func (s Snapshot) Possible(volumes []Volume) bool {
	return !slices.ContainsFunc(volumes, func(v Volume) bool { return !s.Store.HasFeature("snapshot", v.ID, "") })
}

func (s Snapshot) snapshotVolumes(volumes []Volume) (taken []Volume, err error) {
	if err := cmp.Or(s.checkStorages(volumes), s.Work()); err != nil {
		return nil, err
	}
	for i, v := range volumes {
		if err := s.Store.Snapshot(s.node(), v.ID, s.Name); err != nil {
			return volumes[:i], err
		}
	}
	return volumes, nil
}

// Delete removes the snapshot. A failure leaves the lock behind; with force a failure of the storage is only logged.
func (s Snapshot) Delete(force bool) error {
	var volumes []Volume
	err := s.edit(func(conf *core.Config) error {
		section, err := s.in(conf)
		volumes = s.Covered(section)
		if err := cmp.Or(err, s.checkStorages(volumes), conf.CheckLock(s.Kind)); err != nil {
			return err
		}
		section["snapstate"], conf.Values["lock"] = "delete", "snapshot-delete"
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.Work(); err != nil && !force {
		return err
	}
	return s.remove("snapshot-delete", volumes, force)
}

// remove deletes the saved state and the volumes' snapshots, then the section and the lock.
// A volume that only the snapshot held becomes unused.
func (s Snapshot) remove(lock string, volumes []Volume, force bool) error {
	var failure error
	err := s.edit(func(conf *core.Config) error {
		section, err := s.in(conf)
		if conf.Values["lock"] != lock || err != nil {
			return cmp.Or(err, core.Errorf("encountered invalid lock, expected '%s'", lock))
		}
		var freed []string
		if freed, failure = s.removeVolumes(section, volumes, force); failure != nil {
			return nil //nolint:nilerr // the config is written as it stands, and the task then fails with failure
		}
		delete(conf.Snapshots, s.Name)
		delete(conf.Values, "lock")
		for _, child := range append(slices.Collect(maps.Values(conf.Snapshots)), conf.Values) {
			if child["parent"] == s.Name {
				if child["parent"] = section["parent"]; !section.Has("parent") {
					delete(child, "parent")
				}
			}
		}
		return addUnused(conf, freed)
	})
	return cmp.Or(failure, err)
}

// removeVolumes moves each volume that it is done with to an unusedN of the section, so that a second attempt skips it.
func (s Snapshot) removeVolumes(section schema.Values, volumes []Volume, force bool) (freed []string, err error) {
	if volid := section["vmstate"]; volid != "" {
		if err := s.Store.Free(s.node(), volid); err != nil && !force {
			return nil, err
		}
		delete(section, "vmstate")
	}
	for _, v := range volumes {
		switch err := s.Store.DeleteSnapshot(s.node(), v.ID, s.Name); {
		case err == nil:
			freed = append(freed, v.ID)
			delete(section, v.Key)
			if err := (&core.Config{Values: section}).AddUnused(v.ID); err != nil {
				return nil, err
			}
		case force:
			s.Request.Logf("%v", err)
		default:
			return nil, err
		}
	}
	return freed, nil
}

// addUnused notes volumes as unused. Writing the config drops the notes of those that are attached.
func addUnused(conf *core.Config, volids []string) error {
	for _, volid := range volids {
		if _, _, ok := storage.Split(volid); ok {
			if err := conf.AddUnused(volid); err != nil {
				return err
			}
		}
	}
	return nil
}

// Rollback kills the guest, and puts back the volumes and the config without what is pending. It ignores protection,
// and a failure of the storage leaves the lock behind. adjust, if not nil, edits the new config; it also gets the old values.
func (s Snapshot) Rollback(adjust func(conf *core.Config, old schema.Values)) error {
	var section schema.Values
	err := s.edit(func(conf *core.Config) (err error) {
		if section, err = s.checkRollback(conf); err == nil {
			s.Request.SetRunning(s.VMID, false)
			conf.Values["lock"] = "rollback"
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := s.Work(); err != nil {
		return err
	}
	keepQuota := s.Request.Version < schema.V90 // pve-storage 9.0.8 began to restore it.
	for _, v := range s.Covered(section) {
		if err := s.Store.Rollback(s.node(), v.ID, s.Name, keepQuota); err != nil {
			return err
		}
	}
	return s.edit(func(conf *core.Config) error {
		old := conf.Values.Clone()
		if old["lock"] != "rollback" {
			return core.Errorf("got wrong lock")
		}
		maps.DeleteFunc(conf.Values, func(key, _ string) bool { return !outlivesRollback(key) })
		maps.Copy(conf.Values, state(section))
		conf.Values["parent"] = s.Name
		clear(conf.Pending)
		clear(conf.Deletes)
		clear(conf.CloudInit)
		if adjust != nil {
			adjust(conf, old)
		}
		return addUnused(conf, s.leftOver(old, section))
	})
}

func (s Snapshot) checkRollback(conf *core.Config) (schema.Values, error) {
	if conf.Values.Bool("template") {
		return nil, core.Errorf("you can't rollback if vm is a template")
	}
	section, err := s.in(conf)
	err = cmp.Or(err, s.checkStorages(s.Covered(section)))
	for _, v := range s.Covered(section) {
		err = cmp.Or(err, s.Store.CheckRollback(s.node(), v.ID, s.Name))
	}
	if err == nil && section.Has("snapstate") {
		err = core.Errorf("unable to rollback to incomplete snapshot (snapstate = %s)", section["snapstate"])
	}
	return section, cmp.Or(err, conf.CheckLock(s.Kind))
}

// leftOver returns the volumes of the old values that the snapshot's section lacks.
func (s Snapshot) leftOver(old, section schema.Values) (volids []string) {
	for _, v := range s.Covered(old) {
		if !slices.ContainsFunc(s.Covered(section), func(kept Volume) bool { return kept.ID == v.ID }) {
			volids = append(volids, v.ID)
		}
	}
	return volids
}
