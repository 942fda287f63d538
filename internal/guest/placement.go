package guest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planMigration moves the guest to the task's node, if the task says so or the guest is a clone in transit.
func (p *planner) planMigration() {
	g, migrate := p.guest, p.args.Sub("migrate")
	_, inTransit := p.unmarked()
	if p.node == "" || strings.EqualFold(p.node, g.Node) || g.phantom {
		return
	}
	resources, err := p.resources()
	if !p.answered("node", err) {
		return
	}
	if !inTransit && !migrate.Bool("enabled") {
		if !slices.ContainsFunc(resources.Nodes, func(node string) bool { return strings.EqualFold(node, p.node) }) {
			p.warn("node: there is no node %s; %s is on %s, and is managed there", p.node, g.Guest, g.Node)
		}
		return
	}
	node := p.checkNode(resources)
	if node == "" {
		return
	}
	storage, storagePath := migrate.Str("target_storage"), "migrate.target_storage"
	if inTransit && storage == "" {
		storage, storagePath = p.clone.Str("storage"), "clone.storage"
	}
	step := idem.Step{Action: "migrate", Summary: "migrate " + p.label() + " to " + node,
		Changes: []idem.Change{{Path: "node", Before: g.Node, After: node}}}
	// PVE would allocate it at the shutdown, write back the config from before that, and allocate it again.
	if !p.kind.isVM() && slices.ContainsFunc(p.slots(), func(slot string) bool { return len(p.volumesIn(slot)) > 1 }) {
		p.needStopped("migrate", "migrating it with a pending new volume")
	}
	hasLocal := p.migrateVolumes(&step, node, storage, storagePath)
	params := pve.Params{"target": node}
	if hasLocal && storage != "" {
		params[p.kind.pick("targetstorage", "target-storage")] = storage
		if g.HA {
			p.refuse(storagePath, "has no effect, as HA migrates %s and takes no target storage; remove it", g.Guest)
		}
	}
	switch {
	case g.isUp() && p.kind.isVM():
		params["online"] = "1"
		if hasLocal {
			params["with-local-disks"] = "1"
		}
	case g.isUp():
		params["restart"] = "1"
		p.withShutdownTimeout(params)
		step.Hazards = append(step.Hazards, idem.Hazard{Name: hazardRestart,
			Reason: "migrate: " + g.String() + " runs, and a container is restarted to migrate it"})
		step.Hazards = append(step.Hazards, p.foreignPending(nil)...)
		p.applyPending(g)
	}
	p.add(step, write{calls: p.post(params, "migrate"), until: goal{node: node, up: g.isUp()}, blame: []blame{{"migrate", "VM.Migrate"}}})
	g.Node = node
}

// migrateVolumes checks that the local volumes can go along, predicts it, and reports whether there are any.
func (p *planner) migrateVolumes(step *idem.Step, node, storage, storagePath string) (hasLocal bool) {
	g := p.guest
	storages, err := p.storages(g.Node)
	if !p.answered("node", err) {
		return false
	}
	for _, slot := range p.slots() {
		for _, v := range p.volumesIn(slot) {
			path, _ := p.kind.locate(slot)
			from, visible := storages[v.Storage()]
			switch {
			case v.ID == "none" || from.Shared || v.Props["shared"] == "1":
			case v.Storage() != "" && !visible:
				hasLocal = true // PVE knows, and will say
			case v.IsCD():
				p.prerequisite(path, "%s is only on %s, so it blocks the migration; eject it first with `cdrom: none`", v.ID, g.Node)
			case !v.OwnedBy(g.VMID) || v.ID.Base() != "":
				p.refuse(path, "%s stays on %s, as it is not this guest's alone, so it blocks the migration; detach it or move it to shared storage", v.ID, g.Node)
			default:
				hasLocal = true
				p.checkMigratingSnapshots(v, from.Type)
				p.checkStorage(storagePath, node, cmp.Or(storage, from.ID), "")
				step.Hazards = append(step.Hazards, p.breaks(path, v, "the migration")...)
				p.predictMove(slot, cmp.Or(storage, from.ID), v.Format())
			}
		}
	}
	snapshots := p.ownSnapshots("migrate")
	for _, name := range idem.Keys(snapshots) {
		for _, key := range idem.Keys(snapshots[name]) {
			v, _ := volume.Parse(string(snapshots[name][key]))
			if from, visible := storages[v.Storage()]; p.kind.isSlot(key) && visible && !from.Shared && !v.IsCD() && !v.OwnedBy(g.VMID) {
				p.refuse("migrate", "the snapshot %s has %s, which is another guest's and stays on %s; delete the snapshot first", name, v.ID, g.Node)
			}
		}
	}
	return hasLocal
}

// checkMigratingSnapshots checks that a local volume's snapshots can go along. Whether a
// ZFS volume is replicated, and so can go while its VM runs, is left for PVE to say.
func (p *planner) checkMigratingSnapshots(v volume.Volume, storageType string) {
	names := p.snapshotsOf(v.ID, p.ownSnapshots("migrate"))
	switch {
	case len(names) == 0 || storageType == "zfspool":
	case storageType != "btrfs" && v.Format() != "qcow2":
		p.refuse("migrate", "%s is part of the snapshot %s, which PVE cannot move off %s storage; delete the snapshot first", v.ID, names[0], storageType)
	case p.kind.isVM():
		p.needStopped("migrate", "migrating a local disk that has snapshots")
	}
}

// checkPool reports whether the task's pool can be seen. Without Pool.Audit, PVE hides both it and who is in it.
func (p *planner) checkPool() bool {
	if known(p.pool) == "" {
		return p.pool == ""
	}
	pools, err := p.pools()
	if !p.answered("pool", err) || pools[p.pool] {
		return err == nil
	}
	audits, err := p.holds("/pool/"+p.pool, "Pool.Audit")
	switch {
	case !p.answered("pool", err):
	case audits:
		p.prerequisite("pool", "there is no pool %s; create it first", p.pool)
		return true
	default:
		p.warn("pool: without Pool.Audit on /pool/%s it is set when the guest is made, and cannot be checked or changed later", p.pool)
	}
	return false
}

func (p *planner) planPool() {
	g := p.guest
	if !p.setsPool || g.Pool == p.pool || !p.checkPool() {
		return
	}
	modern := p.version().AtLeast("8.1") // pools can nest, so their name is no longer a part of the path
	call := func(pool string, params pve.Params) pve.Call {
		params["vms"] = strconv.Itoa(g.VMID)
		if !modern {
			return pve.Call{Method: http.MethodPut, Path: pve.Path("pools", pool), Params: params}
		}
		params["poolid"] = pool
		return pve.Call{Method: http.MethodPut, Path: "/pools", Params: params}
	}
	var calls []pve.Call
	if g.Pool != "" && (p.pool == "" || !modern) {
		calls = append(calls, call(g.Pool, pve.Params{"delete": "1"}))
	}
	if p.pool != "" && modern && g.Pool != "" {
		calls = append(calls, call(p.pool, pve.Params{"allow-move": "1"}))
	} else if p.pool != "" {
		calls = append(calls, call(p.pool, pve.Params{}))
	}
	p.add(idem.Step{Action: "update", Summary: "update pool", Changes: []idem.Change{{Path: "pool", Before: g.Pool, After: p.pool}}},
		write{calls: calls, blame: []blame{{"pool", "Pool.Allocate"}}})
	g.Pool = p.pool
}
