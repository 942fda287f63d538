package guest

import (
	"cmp"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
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

// Returns documents the results of the kind's module.
func (k *Kind) Returns() []module.Return {
	returns := slices.Concat(guestReturns, []module.Return{{Name: "ip_addresses", Type: "list", Sample: []string{"192.0.2.10"},
		Doc: "With wait_for_ip, the addresses of the guest's own interfaces: IPv4 first, and then in slot order."}})
	sample := map[string]any{"volume": "local-lvm:vm-100-disk-0", "storage": "local-lvm", "size": "20G", "size_bytes": 20 << 30}
	for _, row := range k.Volumes {
		r := module.Return{Name: row.Name, Type: "dict", Doc: "The volume, storage, size and size_bytes, and the options.", Sample: sample}
		if row.Type == option.Slots {
			r.Doc = "By slot, unusedN included: the volume, storage, size and size_bytes, and the options."
			r.Sample = map[string]any{k.pick("scsi0", "mp0"): sample}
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
	return returns
}

// facts describes the guest as the task leaves it, or as it was last seen.
func (r *run) facts(end *planner, addresses []string) (subject string, facts map[string]any) {
	status := stateAbsent
	if end.guest != nil {
		status = end.guest.Status
	} else if end.guest = r.last; end.guest == nil {
		end.guest = &State{Guest: cluster.Guest{Type: r.kind.Type, VMID: r.vmid}, Config: cluster.NewConfig()}
	}
	g := end.guest
	name := cmp.Or(g.Value(r.kind.nameKey()), r.name)
	facts = map[string]any{"vmid": g.VMID, "name": name, "node": g.Node, "status": status,
		"pending": end.pendingPaths(func(string) bool { return status != stateAbsent })}
	named := cluster.Guest{Type: g.Type, VMID: g.VMID, Name: name}
	if g.future {
		facts["node"], facts["vmid"], named.VMID = cmp.Or(g.Node, option.Unknown), r.vmid, r.vmid
		if r.vmid == 0 {
			facts["vmid"] = option.Unknown
		}
	}
	if r.isSlotTask() {
		r.addSlot(facts, g)
		return named.String(), facts
	}
	facts["ip_addresses"] = addresses
	r.kind.addCollections(facts, g)
	return named.String(), facts
}

func (r *run) addSlot(facts map[string]any, g *State) {
	slot := idem.Keys(r.volumes)[0]
	if g.latest(slot) == "" && r.first != nil {
		g = r.first
	}
	facts["slot"] = slot
	addVolume(facts, g, slot)
}

func (k *Kind) addCollections(facts map[string]any, g *State) {
	collections := map[string]map[string]any{}
	for _, name := range k.collections() {
		collections[name] = map[string]any{}
		facts[name] = collections[name]
	}
	if !k.isVM() {
		facts["rootfs"] = addVolume(map[string]any{}, g, "rootfs")
	}
	for _, key := range g.keys() {
		_, row := k.locate(key)
		if collections[row.Name] == nil && !k.isSlot(key) {
			continue
		}
		entry := k.entry(key, row, g.latest(key))
		if k.isSlot(key) {
			addVolume(entry, g, key)
		}
		if row.Type == option.Slots {
			collections[row.Name][key] = entry
		} else {
			facts[row.Name] = entry
		}
	}
}

// entry returns the fields of a property string that we know, by our names and as a person would write them.
func (k *Kind) entry(key string, row *option.Option, text string) map[string]any {
	entry := map[string]any{}
	fields, _ := k.parse(key, row, text)
	for key, value := range fields {
		if field := row.Fields.Find(key); field != nil && field.Documented() {
			entry[field.Name] = field.Export(value)
		}
	}
	return entry
}

func addVolume(entry map[string]any, g *State, slot string) map[string]any {
	v, _ := g.volumeIn(slot)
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
