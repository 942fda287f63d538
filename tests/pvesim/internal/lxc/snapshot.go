package lxc

import (
	"cmp"
	"maps"
	"strconv"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

func (a api) registerSnapshots(c *core.Cluster) {
	const one = guestPath + "/snapshot/{snapname}"
	name, description := snapshotName.Required(), schema.String()
	task := func(taskType string, work func(*core.Request) error) func(*core.Request) (any, error) {
		return func(r *core.Request) (any, error) { return r.Fork(taskType, r.Params["vmid"], work) }
	}
	c.Handle("GET "+guestPath+"/snapshot", core.Route{Perm: needs("VM.Audit"), Run: listSnapshots})
	c.Handle("POST "+guestPath+"/snapshot", core.Route{
		Params: schema.Object{"snapname": name, "description": description},
		Perm:   needs("VM.Snapshot"),
		Run: func(r *core.Request) (any, error) {
			if name := r.Params["snapname"]; name == "current" || name == "vzdump" {
				return nil, core.Errorf("unable to use snapshot name '%s' (reserved name)", name)
			}
			return task("vzsnapshot", a.takeSnapshot)(r)
		},
	})
	c.Handle("DELETE "+one, core.Route{
		Params: schema.Object{"snapname": name, "force": flag},
		Perm:   needs("VM.Snapshot"),
		Run:    task("vzdelsnapshot", a.deleteSnapshot),
	})
	c.Handle("POST "+one+"/rollback", core.Route{
		Params: schema.Object{"snapname": name, "start": flag},
		Perm:   core.NeedsAny("/vms/{vmid}", "VM.Snapshot", "VM.Snapshot.Rollback"),
		Run:    task("vzrollback", a.rollback),
	})
	c.Handle("GET "+one+"/config", core.Route{
		Params: schema.Object{"snapname": name},
		Perm:   core.NeedsAny("/vms/{vmid}", "VM.Snapshot", "VM.Snapshot.Rollback", "VM.Audit"),
		Run: func(r *core.Request) (any, error) {
			conf, err := r.Load(core.CT, r.VMID())
			if err != nil {
				return nil, err
			}
			snapshot, err := requestedSnapshot(r, conf)
			delete(snapshot, rawKey)
			return render(r, snapshot), err
		},
	})
}

func listSnapshots(r *core.Request) (any, error) {
	conf, err := r.Load(core.CT, r.VMID())
	if err != nil {
		return nil, err
	}
	var rows []map[string]any
	add := func(row map[string]any, section schema.Values) {
		for _, key := range []string{"parent", "snapstate"} {
			if section.Has(key) {
				row[key] = section[key]
			}
		}
		rows = append(rows, row)
	}
	for name, snapshot := range conf.Snapshots {
		add(map[string]any{"name": name, "snaptime": snapshot.Int("snaptime"), "description": snapshot["description"]}, snapshot)
	}
	running := core.Flag(r.IsRunning(core.CT, r.VMID()))
	add(map[string]any{"name": "current", "digest": conf.Digest, "running": running, "description": "You are here!"}, conf.Values)
	return rows, nil
}

func requestedSnapshot(r *core.Request, conf *core.Config) (schema.Values, error) {
	if snapshot := conf.Snapshots[r.Params["snapname"]]; snapshot != nil {
		return snapshot, nil
	}
	return nil, core.Errorf("snapshot '%s' does not exist", r.Params["snapname"])
}

// outlivesRollback reports whether a key belongs to the container rather than to one of its states.
func outlivesRollback(key string) bool { return key == "description" || family(key) == "unused" }

// state returns what a snapshot records of a section.
func state(section schema.Values) schema.Values {
	values := section.Clone()
	maps.DeleteFunc(values, func(key, _ string) bool {
		return outlivesRollback(key) || key == "lock" || key == "snaptime" || key == "snapstate"
	})
	return values
}

// eachVolume does one thing to the requested snapshot of every volume in a section.
func eachVolume(r *core.Request, section schema.Values, do func(node, volid, snapshot string) error) error {
	if err := r.Work(); err != nil {
		return err
	}
	for _, m := range mounts(section) {
		if err := do(r.Node.Name, m.volid(), r.Params["snapname"]); err != nil {
			return err
		}
	}
	return nil
}

func (a api) takeSnapshot(r *core.Request) error {
	name := r.Params["snapname"]
	var snapshot schema.Values
	err := r.Edit(core.CT, r.VMID(), func(conf *core.Config) error {
		switch err := conf.CheckLock(core.CT); {
		case conf.Values.Bool("template"):
			return core.Errorf("you can't take a snapshot if it's a template")
		case err != nil:
			return err
		case conf.Snapshots[name] != nil:
			return core.Errorf("snapshot name '%s' already used", name)
		case !a.allHaveFeature("snapshot", conf.Values, ""):
			return core.Errorf("snapshot feature is not available")
		}
		snapshot = state(conf.Values)
		snapshot["snaptime"], snapshot["description"] = strconv.FormatInt(time.Now().Unix(), 10), r.Params["description"]
		snapshot["snapstate"], conf.Values["lock"], conf.Snapshots[name] = "prepare", "snapshot", snapshot
		return nil
	})
	if err != nil {
		return err
	}
	failure := eachVolume(r, snapshot, a.disks.Snapshot)
	err = r.Edit(core.CT, r.VMID(), func(conf *core.Config) error {
		delete(conf.Values, "lock")
		delete(conf.Snapshots[name], "snapstate")
		if failure == nil {
			conf.Values["parent"] = name
			return nil
		}
		delete(conf.Snapshots, name)
		for _, m := range mounts(snapshot) {
			warn(r, a.disks.DeleteSnapshot(r.Node.Name, m.volid(), name))
		}
		return nil
	})
	return cmp.Or(failure, err)
}

// deleteSnapshot leaves its lock behind if it fails. Volumes that only the snapshot had become unused.
func (a api) deleteSnapshot(r *core.Request) error {
	name := r.Params["snapname"]
	var snapshot schema.Values
	err := r.Edit(core.CT, r.VMID(), func(conf *core.Config) (err error) {
		if snapshot, err = requestedSnapshot(r, conf); err != nil {
			return err
		}
		err = conf.CheckLock(core.CT)
		snapshot["snapstate"], conf.Values["lock"] = "delete", "snapshot-delete"
		return err
	})
	if err != nil {
		return err
	}
	if err := eachVolume(r, snapshot, a.disks.DeleteSnapshot); err != nil && !r.Params.Bool("force") {
		return err
	}
	return r.Edit(core.CT, r.VMID(), func(conf *core.Config) error {
		delete(conf.Snapshots, name)
		delete(conf.Values, "lock")
		for _, section := range sections(conf) {
			if section["parent"] == name {
				if section["parent"] = snapshot["parent"]; !snapshot.Has("parent") {
					delete(section, "parent")
				}
			}
		}
		return addUnused(conf, snapshot)
	})
}

// addUnused notes a section's volumes as unused. Writing the config drops the notes of those that are attached.
func addUnused(conf *core.Config, section schema.Values) error {
	for _, m := range mounts(section) {
		if m.isVolume() {
			if err := conf.AddUnused(m.volid()); err != nil {
				return err
			}
		}
	}
	return nil
}

// rollback kills a running container and forgets what is pending.
func (a api) rollback(r *core.Request) error {
	var snapshot schema.Values
	err := r.Edit(core.CT, r.VMID(), func(conf *core.Config) (err error) {
		if snapshot, err = requestedSnapshot(r, conf); err != nil {
			return err
		}
		if snapshot.Has("snapstate") {
			return core.Errorf("unable to rollback to incomplete snapshot (snapstate = %s)", snapshot["snapstate"])
		}
		if err := conf.CheckLock(core.CT); err != nil {
			return err
		}
		r.SetRunning(r.VMID(), false)
		conf.Values["lock"] = "rollback"
		return nil
	})
	if err != nil {
		return err
	}
	if err := eachVolume(r, snapshot, a.disks.Rollback); err != nil {
		return err
	}
	err = r.Edit(core.CT, r.VMID(), func(conf *core.Config) error {
		dropped := conf.Values.Clone()
		maps.DeleteFunc(dropped, func(key, value string) bool { return uses(snapshot, core.VolumeOf(key, value)) })
		maps.DeleteFunc(conf.Values, func(key, _ string) bool { return !outlivesRollback(key) })
		maps.Copy(conf.Values, state(snapshot))
		conf.Values["parent"] = r.Params["snapname"]
		clear(conf.Pending)
		clear(conf.Deletes)
		return addUnused(conf, dropped)
	})
	if err == nil && r.Params.Bool("start") {
		_, err = a.start(r)
	}
	return err
}
