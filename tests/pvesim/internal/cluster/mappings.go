package cluster

import (
	"fmt"
	"slices"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// mappings serves one kind of resource mapping: pci, usb or dir.
type mappings string

var (
	mappingOptions = schema.Object{
		"id": schema.Format("pve-configid").Required(), "description": schema.String().MaxLen(4096),
		"mdev": schema.Bool(), "live-migration-capable": schema.Bool().Since(schema.V84),
	}
	mappedDevice = schema.Array(schema.PropertyString(schema.Object{
		"node": schema.Format("pve-node").Required(), "id": schema.Pattern(`[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}`), "path": schema.String(),
		"subsystem-id": schema.String(), "iommugroup": schema.Int(), "description": schema.String(),
	}))
	mappingCreate = schema.Merge(mappingOptions, schema.Object{"map": mappedDevice.Required()})
	mappingUpdate = schema.Merge(mappingOptions, schema.Object{
		"map": mappedDevice, "delete": schema.Format("pve-configid-list"), "digest": schema.String(),
	})
)

func registerMappings(c *core.Cluster) {
	for m, since := range map[mappings]schema.Version{"pci": schema.V80, "usb": schema.V80, "dir": schema.V84} {
		acl := "/mapping/" + string(m)
		path, admin := " /cluster"+acl, core.Needs(acl, "Mapping.Modify")
		c.Handle("GET"+path, core.Route{Since: since, Params: schema.Object{"check-node": schema.Format("pve-node")}, Run: m.list})
		c.Handle("POST"+path, core.Route{Since: since, Params: mappingCreate, Perm: admin, Run: failingAs("create hardware mapping", m.create)})
		c.Handle("GET"+path+"/{id}", core.Route{Since: since, Perm: m.checkVisible, Run: m.read})
		c.Handle("PUT"+path+"/{id}", core.Route{Since: since, Params: mappingUpdate, Perm: admin, Run: failingAs("update hardware mapping", m.update)})
		c.Handle("DELETE"+path+"/{id}", core.Route{Since: since, Perm: admin, Run: func(r *core.Request) (any, error) {
			delete(r.Mappings[string(m)], r.Params["id"])
			return nil, nil
		}})
	}
}

func (m mappings) checkVisible(r *core.Request) error { return m.checkVisibleID(r, r.Params["id"]) }

func (m mappings) checkVisibleID(r *core.Request, id string) error {
	return r.CheckAny("/mapping/"+string(m)+"/"+id, "Mapping.Modify", "Mapping.Use", "Mapping.Audit")
}

func (m mappings) row(r *core.Request, mapping *core.Mapping) row {
	entry := mappingOptions.Row(r.Version, mapping.Options)
	entry["map"], entry["type"], entry["digest"] = slices.Clone(mapping.Map), string(m), core.DigestOf(fmt.Sprint(*mapping))
	return entry
}

func (m mappings) list(r *core.Request) (any, error) {
	rows := []row{}
	for id, mapping := range r.Mappings[string(m)] {
		if m.checkVisibleID(r, id) == nil {
			rows = append(rows, m.row(r, mapping))
		}
	}
	return rows, nil
}

func (m mappings) read(r *core.Request) (any, error) {
	mapping := r.Mappings[string(m)][r.Params["id"]]
	if mapping == nil {
		return nil, core.Errorf("mapping '%s' not found", r.Params["id"])
	}
	return m.row(r, mapping), nil
}

func (m mappings) create(r *core.Request) error {
	id := r.Params["id"]
	if r.Mappings[string(m)][id] != nil {
		return core.Errorf("%s ID '%s' already defined", m, id)
	}
	r.Mappings[string(m)][id] = &core.Mapping{Options: schema.Values{}}
	return m.update(r)
}

func (m mappings) update(r *core.Request) error {
	mapping := r.Mappings[string(m)][r.Params["id"]]
	if mapping == nil {
		return core.Errorf("%s ID '%s' does not exist", m, r.Params["id"])
	}
	if r.Params.Has("map") {
		mapping.Map = r.Params.List("map")
		delete(r.Params, "map")
	}
	update(mapping.Options, r.Params)
	return nil
}
