package ha

import (
	"cmp"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	resourceOptions = schema.Object{
		"state":   schema.Enum("started", "stopped", "enabled", "disabled", "ignored"),
		"comment": comment, "group": configID, "failback": schema.Bool().Since(schema.V90),
		"max_restart": schema.Int().Min(0), "max_relocate": schema.Int().Min(0),
	}
	resourceType = schema.Object{"type": schema.Enum("ct", "vm")}
	resourceID   = schema.Object{"sid": schema.String().Required().Check(checkServiceID)}

	serviceIDOrVMID = regexp.MustCompile(`^([a-z]+:\S+|\d+)$`)
	vmidPattern     = regexp.MustCompile(`^[1-9][0-9]+$`)
	kinds           = map[string]*core.Kind{"vm": core.VM, "ct": core.CT}
)

func checkServiceID(_ schema.Version, sid string) error {
	if !serviceIDOrVMID.MatchString(sid) {
		return core.Errorf("value does not look like a valid ha resource id")
	}
	return nil
}

func registerResources(c *core.Cluster) {
	const all, one = " /cluster/ha/resources", " /cluster/ha/resources/{sid}"
	c.Handle("GET"+all, core.Route{Params: resourceType, Perm: auditor, Run: listResources})
	c.Handle("POST"+all, core.Route{Params: schema.Merge(resourceID, resourceOptions, resourceType), Perm: admin, Run: named(addResource)})
	c.Handle("GET"+one, core.Route{Params: resourceID, Perm: auditor, Run: named(readResource)})
	c.Handle("PUT"+one, core.Route{Params: schema.Merge(resourceID, resourceOptions, updating), Perm: admin, Run: named(updateResource)})
	c.Handle("DELETE"+one, core.Route{
		Params: schema.Merge(resourceID, schema.Object{"purge": schema.Bool().Since(schema.V91)}), Perm: admin, Run: named(removeResource),
	})
	for _, verb := range []string{"migrate", "relocate"} {
		c.Handle("POST"+one+"/"+verb, core.Route{
			Params: schema.Merge(resourceID, schema.Object{"node": schema.Format("pve-node").Required()}), Perm: admin,
			Run: named(func(r *core.Request, sid serviceID) (any, error) { return moveResource(r, sid, verb) }),
		})
	}
}

// serviceID is a name such as "vm:100", which need not be that of a resource or even of a guest.
type serviceID string

func (sid serviceID) parts() (kind, name string) {
	kind, name, _ = strings.Cut(string(sid), ":")
	return kind, name
}

func (sid serviceID) vmid() int {
	_, name := sid.parts()
	vmid, _ := strconv.Atoi(name)
	return vmid
}

func (sid serviceID) resource(r *core.Request) *core.HAResource {
	if res := r.HA[sid.vmid()]; res != nil && core.ServiceID(res.Kind, sid.vmid()) == string(sid) {
		return res
	}
	return nil
}

// named gives a handler the parameter sid, with the guest's type put before a bare VMID.
func named(run func(*core.Request, serviceID) (any, error)) func(*core.Request) (any, error) {
	return func(r *core.Request) (any, error) {
		sid := r.Params.Take("sid")
		if vmid, err := strconv.Atoi(sid); err == nil {
			if r.Guest(vmid) == nil {
				return nil, core.Errorf("unable to detect SID from VMID - VM/CT %s does not exist", sid)
			}
			sid = core.ServiceID(r.Guest(vmid).Kind, vmid)
		}
		return run(r, serviceID(sid))
	}
}

func resourceRow(r *core.Request, vmid int) row {
	sid := serviceID(core.ServiceID(r.HA[vmid].Kind, vmid))
	entry := resourceOptions.Row(r.Version, r.HA[vmid].Options)
	entry["sid"], entry["digest"] = sid, r.HADigest
	entry["type"], _ = sid.parts()
	if groupsMigrated(r) {
		delete(entry, "group")
	}
	return entry
}

func listResources(r *core.Request) (any, error) {
	rows := []row{}
	for vmid := range r.HA {
		entry := resourceRow(r, vmid)
		if group, named := entry["group"].(string); named {
			if _, found := r.HAGroups.Find(group); !found {
				entry["errors"] = row{"group": "group '" + group + "' does not exist"}
			}
		}
		if !r.Params.Has("type") || entry["type"] == r.Params["type"] {
			rows = append(rows, entry)
		}
	}
	return rows, nil
}

func readResource(r *core.Request, sid serviceID) (any, error) {
	if sid.resource(r) == nil {
		return nil, core.Errorf("no such resource '%s'", sid)
	}
	return resourceRow(r, sid.vmid()), nil
}

func checkGroupParam(r *core.Request) error {
	if r.Params.Has("group") && groupsMigrated(r) {
		return core.Errorf("invalid parameter 'group': ha groups have been migrated to rules")
	}
	return nil
}

// checkGuest refuses a guest of the other type in every release, although PVE began to in 2026.
func checkGuest(r *core.Request, sid serviceID) error {
	switch kind, name := sid.parts(); {
	case kinds[kind] == nil:
		return core.Errorf("unknown section type '%s'", kind)
	case !vmidPattern.MatchString(name):
		return core.Errorf("invalid VMID")
	case r.Guest(sid.vmid()) == nil:
		return core.Errorf("resource '%s' does not exist in cluster", sid)
	case r.Guest(sid.vmid()).Kind != kinds[kind]:
		return core.Errorf("resource '%s' - guest with ID %s is not a %s", sid, name, map[string]string{"vm": "VM", "ct": "container"}[kind])
	}
	return nil
}

func addResource(r *core.Request, sid serviceID) (any, error) {
	kind, _ := sid.parts()
	if sent := r.Params.Take("type"); sent != "" && sent != kind {
		return nil, core.Errorf("types does not match")
	}
	if err := cmp.Or(checkGroupParam(r), checkGuest(r, sid), checkOneLine(r.Params)); err != nil {
		return nil, err
	}
	return nil, edit(r, "create resource failed", func() error {
		if r.InHA(sid.vmid()) {
			return core.Errorf("resource ID '%s' already defined", sid)
		}
		r.StoreHAResource(sid.vmid(), &core.HAResource{Kind: kinds[kind], Options: r.Params})
		return nil
	})
}

func updateResource(r *core.Request, sid serviceID) (any, error) {
	digest, deletes, res := r.Params.Take("digest"), r.Params.Take("delete"), sid.resource(r)
	if err := checkGroupParam(r); err != nil {
		return nil, err
	}
	if _, found := r.HAGroups.Find(r.Params["group"]); r.Params.Has("group") && !found {
		return nil, core.Errorf("HA group '%s' does not exist", r.Params["group"])
	}
	if res != nil && r.InHAError(sid.vmid()) && r.Params["state"] != "disabled" {
		return nil, r.CheckHAService(string(sid), sid.vmid())
	}
	return nil, edit(r, "update resources config failed", func() error {
		if err := core.CheckDigest(r.HADigest, digest); err != nil {
			return err
		}
		if res == nil {
			return core.Errorf("no such resource '%s'", sid)
		}
		options := res.Options.Clone()
		maps.Copy(options, r.Params)
		if err := cmp.Or(checkOneLine(r.Params), deleteOptions(r, options, deletes, resourceOptions)); err != nil {
			return err
		}
		r.StoreHAResource(sid.vmid(), &core.HAResource{Kind: res.Kind, Options: options})
		return nil
	})
}

func removeResource(r *core.Request, sid serviceID) (any, error) {
	if sid.resource(r) == nil {
		return nil, core.Errorf("cannot delete service '%s', not HA managed!", sid)
	}
	return nil, edit(r, "delete resource failed", func() error {
		r.RemoveFromHA(sid.vmid(), r.Params["purge"] != "0")
		return nil
	})
}

func moveResource(r *core.Request, sid serviceID, verb string) (any, error) {
	if err := r.CheckHAService(string(sid), sid.vmid()); err != nil {
		return nil, err
	}
	err := r.ConfigLocked("domain-ha", func() error {
		r.QueueHACommand(sid.vmid(), verb, r.Params["node"])
		return nil
	})
	if err != nil || r.Version < schema.V90 {
		return nil, err
	}
	return row{"sid": sid, "requested-node": r.Params["node"]}, nil
}
