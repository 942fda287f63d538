package cluster

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// shuffled stands for the hash order of PVE's lists.
func shuffled[T any](list []T) []T {
	rand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

func (a *api) resources(r *core.Request) (any, error) {
	rows := []row{}
	for _, part := range []struct {
		kind string
		rows func(*core.Request) []row
	}{{"pool", poolResources}, {"vm", guestResources}, {"node", nodeResources}, {"storage", a.storageResources}, {zoneKind(r), zoneResources}} {
		if r.Params.Or("type", part.kind) == part.kind {
			rows = append(rows, part.rows(r)...)
		}
	}
	return rows, nil
}

func poolResources(r *core.Request) []row {
	var rows []row
	for _, id := range core.SortedKeys(r.Pools) {
		if r.Can("/pool/"+id, "Pool.Audit") {
			rows = append(rows, row{"id": "/pool/" + id, "pool": id, "type": "pool"})
		}
	}
	return rows
}

func guestResources(r *core.Request) []row {
	var rows []row
	guests := r.Guests()
	slices.SortFunc(guests, func(a, b *core.Guest) int { return strings.Compare(strconv.Itoa(a.VMID), strconv.Itoa(b.VMID)) })
	for _, g := range guests {
		if !r.Can(core.VMPath(g.VMID), "VM.Audit") {
			continue
		}
		entry := guestRow(r, g)
		for _, key := range []string{"lock", "tags"} {
			if value := strings.TrimSpace(g.Conf.Values[key]); value != "" {
				entry[key] = value
			}
		}
		if g.Pool != "" && r.Can("/pool/"+g.Pool, "Pool.Audit") {
			entry["pool"] = g.Pool
		}
		if state := r.HAState(g.VMID); state != "" {
			entry["hastate"] = state
		} else if r.InHA(g.VMID) {
			entry["hastate"] = nil
		}
		rows = append(rows, entry)
	}
	return rows
}

// guestRow says where a guest is now, and what the last statistics for its VMID said.
func guestRow(r *core.Request, g *core.Guest) row {
	entry := row{"id": g.Kind.Type + "/" + strconv.Itoa(g.VMID), "vmid": g.VMID, "node": g.Node.Name, "type": g.Kind.Type, "status": "unknown"}
	stats := r.Statistics(g.VMID)
	if stats == nil {
		return entry
	}
	entry["name"], entry["status"], entry["maxcpu"] = stats["name"], stats["status"], stats["cpus"]
	for _, key := range []string{"template", "uptime", "cpu", "maxmem", "mem", "maxdisk", "disk", "netin", "netout", "diskread", "diskwrite"} {
		entry[key] = cmp.Or[any](stats[key], 0)
	}
	if r.Version >= schema.V90 {
		entry["memhost"] = cmp.Or[any](stats["memhost"], 0)
	}
	return entry
}

func nodeResources(r *core.Request) []row {
	var rows []row
	for _, n := range r.Nodes {
		entry := nodeRow(r, n)
		entry["cgroup-mode"] = 2
		rows = append(rows, entry)
	}
	return rows
}

func (a *api) storageResources(r *core.Request) []row {
	var rows []row
	for _, s := range a.storages.Storages() {
		for _, n := range r.Nodes {
			if _, err := a.storages.Enabled(n.Name, s.ID); err == nil && r.Can("/storage/"+s.ID, "Datastore.Audit") {
				rows = append(rows, a.storageRow(r, s, n))
			}
		}
	}
	return rows
}

func (a *api) storageRow(r *core.Request, s storage.Storage, n *core.Node) row {
	entry := row{
		"id": "storage/" + n.Name + "/" + s.ID, "storage": s.ID, "node": n.Name, "type": "storage", "plugintype": s.Type,
		"status": "unknown", "shared": core.Flag(s.Shared), "content": strings.Join(shuffled(slices.Clone(s.Content)), ","),
	}
	if !r.Expired(n) {
		entry["status"] = "available"
		entry["maxdisk"], entry["disk"] = a.storages.Usage(n.Name, s.ID)
	}
	return entry
}

func zoneKind(r *core.Request) string {
	if r.Version >= schema.V91 {
		return "network"
	}
	return "sdn"
}

func zoneResources(r *core.Request) []row {
	if !r.Can("/sdn/zones/localnetwork", "SDN.Audit") {
		return nil
	}
	var rows []row
	for _, n := range r.Nodes {
		kind := zoneKind(r)
		entry := row{"id": "sdn/" + n.Name + "/localnetwork", "type": kind, kind: "localnetwork", "node": n.Name, "status": "ok"}
		if kind == "network" {
			entry["id"], entry["network-type"] = "network/"+n.Name+"/zone/localnetwork", "zone"
		}
		rows = append(rows, entry)
	}
	return rows
}
