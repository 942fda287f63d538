// Package cluster serves what belongs to no guest and no storage: nodes, cluster-wide lists and
// options, tasks, pools and resource mappings.
package cluster

import (
	"maps"
	"strconv"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

type row = map[string]any

type api struct {
	storages    *storage.Manager
	fingerprint string
}

var auditor = core.Needs("/", "Sys.Audit")

// Register adds the routes. fingerprint is that of the API's certificate.
func Register(c *core.Cluster, storages *storage.Manager, fingerprint string) {
	a := &api{storages: storages, fingerprint: fingerprint}
	a.registerNodes(c)
	registerNetwork(c)
	a.registerPools(c)
	registerTasks(c)
	registerMappings(c)
	c.Handle("GET /cluster/resources", core.Route{
		Params: schema.Object{"type": schema.Enum("vm", "storage", "node", "sdn")}, Run: a.resources,
	})
	c.Handle("GET /cluster/nextid", core.Route{Params: schema.Object{"vmid": schema.VMID()}, Run: nextID})
	c.Handle("GET /cluster/status", core.Route{Perm: auditor, Run: status})
	// The simulator cannot make replication jobs, so there are none to list.
	c.Handle("GET /cluster/replication", core.Route{Run: func(*core.Request) (any, error) { return []any{}, nil }})
	c.Handle("GET /cluster/options", core.Route{Run: options})
	c.Handle("PUT /cluster/options", core.Route{Params: datacenter, Perm: core.Needs("/", "Sys.Modify"), Run: setOptions})
}

func nextID(r *core.Request) (any, error) {
	if r.Params.Has("vmid") {
		if r.Guest(r.VMID()) != nil {
			return nil, core.BadParam("vmid", "VM %d already exists", r.VMID())
		}
		return r.Params["vmid"], nil
	}
	bounds := schema.Values{"lower": "100", "upper": "1000000"}
	maps.Copy(bounds, r.DatacenterOption("next-id"))
	for vmid := bounds.Int("lower"); vmid < bounds.Int("upper"); vmid++ {
		if r.Guest(vmid) == nil {
			return strconv.Itoa(vmid), nil
		}
	}
	return nil, core.Errorf("unable to get any free VMID in range [%s, %s]", bounds["lower"], bounds["upper"])
}

func status(r *core.Request) (any, error) {
	var rows []row
	clustered := len(r.Nodes) > 1
	if clustered {
		rows = append(rows, row{
			"type": "cluster", "id": "cluster", "name": core.ClusterName, "nodes": len(r.Nodes), "version": len(r.Nodes), "quorate": 1,
		})
	}
	for i, n := range r.Nodes {
		rows = append(rows, row{
			"type": "node", "id": "node/" + n.Name, "name": n.Name, "ip": n.IP, "level": "",
			"nodeid": i + core.Flag(clustered), "local": core.Flag(n == r.Node), "online": core.Flag(!n.Down),
		})
	}
	return rows, nil
}

// The datacenter options that are property strings, and that GET returns as objects.
var datacenterObjects = map[string]schema.Object{
	"next-id": {"lower": schema.Int().Range(100, 999999999), "upper": schema.Int().Range(100, 1000000000)},
	"tag-style": {
		"case-sensitive": schema.Bool(), "ordering": schema.Enum("config", "alphabetical"),
		"shape": schema.Enum("full", "circle", "dense", "none"), "color-map": schema.String(),
	},
	"user-tag-access": {"user-allow": schema.Enum("none", "list", "existing", "free"), "user-allow-list": schema.Format("pve-tag-list")},
}

var datacenter = func() schema.Object {
	o := schema.Object{
		"delete": schema.Format("pve-configid-list"), "registered-tags": schema.Format("pve-tag-list"),
		"mac_prefix":  schema.Pattern(`(?i)[a-f0-9][02468ace](?::[a-f0-9]{2}){0,2}:?`),
		"description": schema.String(), "keyboard": schema.String(), "language": schema.String(), "console": schema.String(),
		"email_from": schema.String(), "http_proxy": schema.Pattern(`http://.*`), "max_workers": schema.Int().Min(1),
	}
	for name, keys := range datacenterObjects {
		o[name] = schema.PropertyString(keys)
	}
	return o
}()

func options(r *core.Request) (any, error) {
	reply := row{}
	for name, value := range r.Datacenter {
		switch {
		case name != "console" && name != "tag-style" && !r.Can("/", "Sys.Audit"):
		case datacenterObjects[name] != nil:
			reply[name] = r.DatacenterOption(name)
		case name == "registered-tags":
			reply[name] = schema.SplitList(value)
		default:
			reply[name] = value
		}
	}
	if r.Version >= schema.V81 && r.Can("/", "Sys.Audit") {
		reply["mac_prefix"] = r.Datacenter.Or("mac_prefix", "BC:24:11")
	}
	tags := map[string]bool{}
	for _, g := range r.Guests() {
		for _, tag := range schema.SplitList(g.Conf.Values["tags"]) {
			if r.Can(core.VMPath(g.VMID), "VM.Audit") {
				tags[tag] = true
			}
		}
	}
	reply["allowed-tags"] = append([]string{}, core.SortedKeys(tags)...)
	return reply, nil
}

func setOptions(r *core.Request) (any, error) {
	update(r.Datacenter, r.Params)
	return nil, nil
}

// update copies params to options, and removes those that the parameter delete lists.
func update(options, params schema.Values) {
	deleted := schema.SplitList(params.Take("delete"))
	delete(params, "digest")
	maps.Copy(options, params)
	for _, key := range deleted {
		delete(options, key)
	}
}
