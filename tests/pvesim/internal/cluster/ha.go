package cluster

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var haOptions = schema.Object{
	"sid":     schema.Pattern(`(?:(?:vm|ct):)?\d+`).Required(),
	"state":   schema.Enum("started", "stopped", "enabled", "disabled", "ignored"),
	"comment": schema.String().MaxLen(4096), "group": schema.Format("pve-configid"), "failback": schema.Bool().Since(schema.V90),
	"max_restart": schema.Int().Min(0), "max_relocate": schema.Int().Min(0),
}

func registerHA(c *core.Cluster) {
	const path = " /cluster/ha/resources"
	admin, kind := core.Needs("/", "Sys.Console"), schema.Object{"type": schema.Enum("ct", "vm")}
	c.Handle("GET"+path, core.Route{Params: kind, Perm: auditor, Run: func(r *core.Request) (any, error) {
		rows := []row{}
		for vmid := range r.HA {
			if entry := haRow(r, vmid); !r.Params.Has("type") || entry["type"] == r.Params["type"] {
				rows = append(rows, entry)
			}
		}
		return rows, nil
	}})
	c.Handle("POST"+path, core.Route{Params: schema.Merge(haOptions, kind), Perm: admin, Run: addResource})
	c.Handle("GET"+path+"/{sid}", core.Route{
		Perm: auditor, Run: withResource("no such resource '%s'", func(r *core.Request, vmid int) any { return haRow(r, vmid) }),
	})
	c.Handle("PUT"+path+"/{sid}", core.Route{
		Params: schema.Merge(haOptions, schema.Object{"delete": schema.Format("pve-configid-list"), "digest": schema.String()}),
		Perm:   admin,
		Run: withResource("update resource failed: no such resource '%s'", func(r *core.Request, vmid int) any {
			configure(r, r.HA[vmid].Kind, vmid, r.HA[vmid].State)
			return nil
		}),
	})
	c.Handle("DELETE"+path+"/{sid}", core.Route{
		Params: schema.Object{"purge": schema.Bool().Since(schema.V91)}, Perm: admin,
		Run: withResource("cannot delete service '%s', not HA managed!", func(r *core.Request, vmid int) any {
			delete(r.HA, vmid)
			return nil
		}),
	})
	for _, action := range []string{"migrate", "relocate"} {
		c.Handle("POST"+path+"/{sid}/"+action, core.Route{
			Params: schema.Object{"node": schema.Format("pve-node").Required()}, Perm: admin,
			Run: withResource("resource '%s' is not HA managed", func(r *core.Request, vmid int) any {
				r.QueueHAMigration(vmid, r.Params["node"])
				return row{"sid": core.ServiceID(r.HA[vmid].Kind, vmid), "requested-node": r.Params["node"]}
			}),
		})
	}
	c.Handle("GET /cluster/ha/status/current", core.Route{Perm: auditor, Run: haStatus})
}

func serviceVMID(sid string) int {
	vmid, _ := strconv.Atoi(sid[strings.Index(sid, ":")+1:])
	return vmid
}

func withResource(missing string, run func(r *core.Request, vmid int) any) func(*core.Request) (any, error) {
	return func(r *core.Request) (any, error) {
		sid := r.Params.Take("sid")
		if !r.InHA(serviceVMID(sid)) {
			return nil, core.Errorf(missing, sid)
		}
		return run(r, serviceVMID(sid)), nil
	}
}

func haRow(r *core.Request, vmid int) row {
	res := r.HA[vmid]
	entry := haOptions.Row(r.Version, res.Options)
	entry["sid"], entry["type"], entry["state"] = core.ServiceID(res.Kind, vmid), strings.ToLower(res.Kind.Label), res.State
	entry["digest"] = digestOf(entry)
	return entry
}

func digestOf(value any) string { return fmt.Sprintf("%.20x", sha256.Sum256(fmt.Append(nil, value))) }

func addResource(r *core.Request) (any, error) {
	vmid := serviceVMID(r.Params.Take("sid"))
	g := r.Guest(vmid)
	switch {
	case g == nil:
		return nil, core.Errorf("unable to detect SID from VMID - VM/CT %d does not exist", vmid)
	case r.InHA(vmid):
		return nil, core.Errorf("create resource failed: resource ID '%s' already defined", core.ServiceID(g.Kind, vmid))
	}
	delete(r.Params, "type")
	configure(r, g.Kind, vmid, "started")
	return nil, nil
}

func configure(r *core.Request, kind *core.Kind, vmid int, state string) {
	if r.Params.Has("state") {
		state = strings.Replace(r.Params.Take("state"), "enabled", "started", 1)
	}
	r.SetHAState(kind, vmid, state)
	update(r.HA[vmid].Options, r.Params)
}

func haStatus(r *core.Request) (any, error) {
	rows := []row{{"id": "quorum", "type": "quorum", "node": r.Node.Name, "status": "OK", "quorate": 1}}
	for _, g := range r.Guests() {
		if r.InHA(g.VMID) {
			sid, state := core.ServiceID(g.Kind, g.VMID), r.HAState(g.VMID)
			rows = append(rows, row{
				"id": "service:" + sid, "type": "service", "sid": sid, "node": g.Node.Name, "state": state, "crm_state": state,
				"request_state": r.HA[g.VMID].State, "status": fmt.Sprintf("%s (%s, %s)", sid, g.Node.Name, state),
			})
		}
	}
	return rows, nil
}
