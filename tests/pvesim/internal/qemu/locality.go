package qemu

import (
	"slices"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// sections lists what is in effect, what is pending, then the snapshots.
func sections(conf *core.Config) []schema.Values {
	all := []schema.Values{conf.Values, conf.Pending}
	for _, name := range core.SortedKeys(conf.Snapshots) {
		all = append(all, conf.Snapshots[name])
	}
	return all
}

// A reference is a volume that a config names, with the first drive that names it.
type reference struct {
	drive
	attached, snapshotted bool
}

// localVolumes returns the volumes, paths and physical CD drives that other nodes cannot reach.
func (v vm) localVolumes(conf *core.Config) []reference {
	var local []reference
	for i, section := range sections(conf) {
		for _, d := range volumes(section) {
			if d.file() == "none" || v.isShared(d.storage()) || isPath(d.file()) && d.Bool("shared") {
				continue
			}
			at := slices.IndexFunc(local, func(r reference) bool { return r.file() == d.file() })
			if at < 0 {
				at, local = len(local), append(local, reference{drive: d, attached: i == 0 && isDrive(d.key)})
			}
			local[at].snapshotted = i > 1 && isDrive(d.key)
		}
	}
	return local
}

// hostResources returns what ties a VM to its node, and the keys that name a device by a mapping.
func hostResources(conf schema.Values, running bool) (local, mapped []string) {
	local, mapped = []string{}, []string{}
	if running {
		local = append(local, stateBlockers(conf)...)
	}
	for _, key := range conf.Keys() {
		kind, id := mappingOf(key, conf[key])
		if id != "" {
			mapped = append(mapped, key)
		}
		portable := isSpiceUSB(key, conf[key]) || conf[key] == "socket" || kind == "pci" && id != "" && !running
		if key == "ivshmem" || among(family(key), "usb hostpci serial parallel virtiofs") && !portable {
			local = append(local, key)
		}
	}
	return local, mapped
}

func (v vm) unmappedOn(node string, conf schema.Values, mapped []string) []string {
	return slices.DeleteFunc(slices.Clone(mapped), func(key string) bool {
		kind, id := mappingOf(key, conf[key])
		return v.isMappedOn(node, kind, id)
	})
}

// obstacles returns why a node cannot take the VM as it is.
func (v vm) obstacles(node string, conf schema.Values, mapped []string) map[string]any {
	var storages []string
	for _, d := range drives(conf) {
		if _, err := v.store.Enabled(node, d.storage()); err != nil && d.storage() != "" {
			storages = append(storages, d.storage())
		}
	}
	found := map[string]any{}
	if slices.Sort(storages); len(storages) > 0 {
		found["unavailable_storages"] = slices.Compact(storages)
	}
	if missing := v.unmappedOn(node, conf, mapped); len(missing) > 0 {
		found["unavailable-resources"] = missing
	}
	return found
}

func (v vm) showMigrationPreconditions() (any, error) {
	conf, err := v.loadUnlocked()
	if err != nil {
		return nil, err
	}
	local, mapped := hostResources(conf.Values, v.running())
	allowed, refused := []string{}, map[string]any{}
	for _, node := range v.Nodes {
		if node == v.Node {
			continue
		}
		obstacles := v.obstacles(node.Name, conf.Values, mapped)
		if refused[node.Name] = obstacles; len(obstacles) == 0 { // An allowed node is listed here too.
			allowed = append(allowed, node.Name)
		}
	}
	mappings := map[string]any{}
	for _, key := range mapped {
		_, id := mappingOf(key, conf.Values[key])
		mappings[key] = map[string]any{"name": id}
	}
	reply := map[string]any{
		"running": core.Flag(v.running()), "allowed_nodes": allowed, "not_allowed_nodes": refused,
		"local_disks": v.localDiskRows(conf), "local_resources": local, "mapped-resources": mapped, "mapped-resource-info": mappings,
	}
	if v.Version >= schema.V90 {
		reply["has-dbus-vmstate"] = 1
	}
	return reply, nil
}

func (v vm) localDiskRows(conf *core.Config) []map[string]any {
	rows := []map[string]any{}
	for _, r := range v.localVolumes(conf) {
		if r.Bool("shared") {
			continue
		}
		row := map[string]any{
			"volid": r.file(), "cdrom": core.Flag(r.isCDROM()), "shared": 0, "replicate": number(r.Or("replicate", "1")),
			"is_attached": core.Flag(r.attached), "is_unused": core.Flag(family(r.key) == "unused"), "is_cloudinit": core.Flag(r.isCloudInit()),
			"is_tpmstate": core.Flag(r.key == "tpmstate0"), "is_vmstate": core.Flag(r.key == "vmstate"),
		}
		if isDrive(r.key) {
			row["drivename"] = r.key
		}
		holders := map[string]int{}
		for name, snapshot := range conf.Snapshots {
			if slices.ContainsFunc(drives(snapshot), func(d drive) bool { return d.file() == r.file() }) {
				holders[name], row["referenced_in_snapshot"] = 1, holders
			}
		}
		if r.size() > 0 {
			row["size"] = r.size()
		}
		rows = append(rows, row)
	}
	return rows
}
