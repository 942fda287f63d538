package guest

import (
	"cmp"
	"maps"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/exec"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

var guestReturns = []module.Return{
	{Name: "vmid", Type: "int", Doc: "The guest's ID.", Sample: 10432},
	{Name: "name", Type: "str", Doc: "The guest's name.", Sample: "web"},
	{Name: "node", Type: "str", Doc: "The node that the guest is on.", Sample: "pve1"},
	{Name: "status", Type: "str", Doc: "The guest's state: running, stopped, paused or absent.", Sample: "running"},
	{Name: "pending", Type: "list", Doc: "The options whose change waits for a restart, by path.", Sample: []string{"cores"}},
}

// SlotReturns are the results of a task for one slot.
var SlotReturns = slices.Concat([]module.Return{
	{Name: "volume", Type: "str", Doc: "The volume's ID; after a detach or removal, as last seen.", Sample: "local-lvm:vm-100-disk-1"},
	{Name: "storage", Type: "str", Doc: "The volume's storage.", Sample: "local-lvm"},
	{Name: "size", Type: "str", Doc: "The volume's size, fit to be passed back.", Sample: "20G"},
	{Name: "size_bytes", Type: "int", Doc: "The volume's size in bytes.", Sample: 20 << 30},
	{Name: "slot", Type: "str", Doc: "The slot.", Sample: "scsi1"},
}, guestReturns)

// returns documents the results of the kind's module.
func (k *Kind) returns() []module.Return {
	returns := slices.Concat(guestReturns, []module.Return{{Name: "ip_addresses", Type: "list", Sample: []string{"192.0.2.10"},
		Doc: "With wait_for_ip, the addresses of the guest's own interfaces: IPv4 first, and then in slot order."}})
	sample := map[string]any{"volume": "local-lvm:vm-100-disk-0", "storage": "local-lvm", "size": "20G", "size_bytes": 20 << 30}
	for _, row := range k.VolumeOptions {
		r := module.Return{Name: row.Name, Type: "dict", Doc: "The volume, storage, size and size_bytes, and the options.", Sample: sample}
		if row.Type == option.Slots {
			r.Doc = "By slot, unusedN included: the volume, storage, size and size_bytes, and the options."
			r.Sample = map[string]any{k.SampleSlot: sample}
		}
		returns = append(returns, r)
	}
	for i := range k.Config {
		if row := &k.Config[i]; row.Type == option.Slots {
			r := module.Return{Name: row.Name, Type: "dict", Doc: "The entries of `" + row.Name + "` by slot."}
			if row.Name == "networks" {
				r.Sample = map[string]any{"net0": map[string]any{"bridge": "vmbr0", "mac": "BC:24:11:5A:3C:01"}}
			}
			returns = append(returns, r)
		}
	}
	for _, aspect := range k.Rules.Aspects {
		if reporting, ok := aspect.(plan.ReportingAspect); ok {
			doc, sample := reporting.DescribeResult()
			returns = append(returns, module.Return{Name: aspect.Option().Name, Type: "dict", Doc: doc, Sample: sample})
		}
	}
	return returns
}

// describe returns the guest as the task leaves it. After a failure or a destruction that is as it was last seen.
func (t *boundTask) describe(out exec.Outcome, err error) (subject string, facts map[string]any) {
	g, status := t.seenAs(out.Last), model.Absent
	if err == nil && out.Observation.Guest != nil && out.Observation.Guest.Status != model.Absent {
		g = out.Observation.Guest
		status = g.Status
	} else if err != nil && out.Last != nil {
		status = g.Status
	}
	name := cmp.Or(g.Value(t.Traits.NameKey), t.Name)
	facts = map[string]any{"vmid": g.VMID, "name": name, "node": g.Node, "status": string(status), "pending": []string{}}
	named := cluster.Guest{Type: g.Type, VMID: g.VMID, Name: name}
	switch {
	case status == model.Absent:
	case err == nil:
		facts["pending"] = out.Observation.Pending
	default:
		facts["pending"] = t.PendingPaths(g, g.PendingKeys())
	}
	if g.Assumed && !t.UnknownGuest && !out.Observation.Steps.Has(model.Create) { // the other facts stay fit for later previews
		facts["status"] = string(model.Absent)
	}
	if status != model.Absent && !g.Exists() {
		facts["node"], facts["vmid"], named.VMID = cmp.Or(g.Node, option.Unknown), t.VMID, t.VMID
		if t.VMID == 0 {
			facts["vmid"] = option.Unknown
		}
	}
	if t.Slot == "" {
		facts["ip_addresses"] = out.Addresses
		t.addCollections(facts, g)
		if err == nil {
			maps.Copy(facts, out.Observation.Results)
		}
		return named.String(), facts
	}
	if facts["slot"] = t.Slot; g.Latest(t.Slot) == "" && out.First != nil {
		g = t.seenAs(out.First)
	}
	return named.String(), addVolume(facts, g, t.Slot)
}

// seenAs returns the state of a reading, or an empty one for nil.
func (t *boundTask) seenAs(found *cluster.Found) *model.State {
	return cmp.Or(model.Existing(t.Traits, found, nil), model.Blank(t.Traits, t.VMID, "", "", nil))
}

// addCollections adds the volumes, and the entries of every option that is keyed by slot.
func (t *boundTask) addCollections(facts map[string]any, g *model.State) {
	for _, row := range t.VolumeOptions {
		facts[row.Name] = addVolume(map[string]any{}, g, row.Name)
	}
	collections := map[string]map[string]any{}
	for _, name := range t.Collections() {
		collections[name] = map[string]any{}
		facts[name] = collections[name]
	}
	for _, key := range g.Keys() {
		_, row := t.Locate(key)
		if collections[row.Name] == nil && !t.IsSlot(key) {
			continue
		}
		entry := t.Entry(key, g.Latest(key))
		if t.IsSlot(key) {
			addVolume(entry, g, key)
		}
		if row.Type == option.Slots {
			collections[row.Name][key] = entry
		} else {
			facts[row.Name] = entry
		}
	}
}

func addVolume(entry map[string]any, g *model.State, slot string) map[string]any {
	v := g.VolumeIn(slot)
	entry["volume"], entry["storage"], entry["size"], entry["size_bytes"] = string(v.ID), v.Storage(), "", 0
	if v.IsFuture() {
		entry["volume"] = option.Unknown
	}
	if v.ID == option.Unknown {
		entry["storage"] = option.Unknown
	}
	if size, ok := v.Size(); ok {
		entry["size"], entry["size_bytes"] = withUnit(size), int64(size)
	} else if v.IsFuture() && !volume.IsUnused(slot) {
		entry["size"], entry["size_bytes"] = option.Unknown, option.Unknown
	}
	return entry
}

// withUnit writes a size that can be passed back. PVE writes bytes as a bare number, which a task reads as GiB.
func withUnit(size pve.Size) string {
	if size%pve.KiB != 0 {
		return size.String() + "B"
	}
	return size.String()
}
