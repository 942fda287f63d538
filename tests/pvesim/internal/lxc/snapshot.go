package lxc

import (
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/snapshot"
)

// backupSnapshot is the name of the snapshot that vzdump reads from. It covers only what is backed up.
const backupSnapshot = "vzdump"

func (a api) registerSnapshots(c *core.Cluster) {
	const one = guestPath + "/snapshot/{snapname}"
	name, description := snapshotName.Required(), schema.String()
	requested := func(r *core.Request) snapshot.Snapshot { return a.snapshot(r, r.Params["snapname"]) }
	task := func(taskType string, work func(*core.Request) error) func(*core.Request) (any, error) {
		return func(r *core.Request) (any, error) { return r.Fork(taskType, r.Params["vmid"], work) }
	}
	c.Handle("GET "+guestPath+"/snapshot", core.Route{
		Perm: needs("VM.Audit"),
		Run:  func(r *core.Request) (any, error) { return snapshot.List(r, core.CT) },
	})
	c.Handle("POST "+guestPath+"/snapshot", core.Route{
		Params: schema.Object{"snapname": name, "description": description},
		Perm:   needs("VM.Snapshot"),
		Run: func(r *core.Request) (any, error) {
			if name := r.Params["snapname"]; name == "current" || name == backupSnapshot {
				return nil, core.Errorf("unable to use snapshot name '%s' (reserved name)", name)
			}
			return task("vzsnapshot", func(r *core.Request) error { return requested(r).Create(r.Params["description"], nil) })(r)
		},
	})
	c.Handle("DELETE "+one, core.Route{
		Params: schema.Object{"snapname": name, "force": flag},
		Perm:   needs("VM.Snapshot"),
		Run:    task("vzdelsnapshot", func(r *core.Request) error { return requested(r).Delete(r.Params.Bool("force")) }),
	})
	c.Handle("POST "+one+"/rollback", core.Route{
		Params: schema.Object{"snapname": name, "start": flag},
		Perm:   core.NeedsAny("/vms/{vmid}", "VM.Snapshot", "VM.Snapshot.Rollback"),
		Run: task("vzrollback", func(r *core.Request) error {
			err := requested(r).Rollback(nil)
			if err == nil && r.Params.Bool("start") { // Unlike a VM's, this needs no VM.PowerMgmt.
				_, err = a.start(r)
			}
			return err
		}),
	})
	c.Handle("GET "+one+"/config", core.Route{
		Params: schema.Object{"snapname": name},
		Perm:   core.NeedsAny("/vms/{vmid}", "VM.Snapshot", "VM.Snapshot.Rollback", "VM.Audit"),
		Run: func(r *core.Request) (any, error) {
			section, err := requested(r).Config()
			delete(section, rawKey)
			return render(r, section), err
		},
	})
	c.Handle("PUT "+one+"/config", core.Route{
		Params: schema.Object{"snapname": name, "description": description},
		Perm:   needs("VM.Snapshot"),
		Run:    func(r *core.Request) (any, error) { return nil, requested(r).Describe() },
	})
}

func (a api) snapshot(r *core.Request, name string) snapshot.Snapshot {
	covered := func(section schema.Values) (volumes []snapshot.Volume) {
		for _, m := range mounts(section) {
			if name != backupSnapshot || m.isBackedUp() {
				volumes = append(volumes, snapshot.Volume{Key: m.key, ID: m.volid()})
			}
		}
		return volumes
	}
	return snapshot.Snapshot{Request: r, Store: a.disks, Kind: core.CT, VMID: r.VMID(), Name: name, Covered: covered, Work: r.Work}
}
