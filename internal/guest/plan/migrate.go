package plan

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planMigration moves the guest to the task's node, if the task says so or the guest is a clone in transit.
func (b *Builder) planMigration() {
	t, g, migrate := b.Task, b.Guest(), b.Task.Args.Sub("migrate")
	if t.Node == "" || strings.EqualFold(t.Node, g.Node) || g.Assumed {
		return
	}
	resources, err := cluster.ClusterResources().Ask(b.Answers)
	if !b.Require("node", err) {
		return
	}
	_, inTransit := b.descriptionWithoutTransitMark()
	if !inTransit && !migrate.Bool("enabled") {
		if resources.Node(t.Node) == "" {
			b.Warn("node: there is no node %s; %s is on %s, and is managed there", t.Node, g.Guest, g.Node)
		}
		return
	}
	node := b.checkNode(resources)
	if node == "" {
		return
	}
	storage, storagePath := migrate.Str("target_storage"), "migrate.target_storage"
	if inTransit && storage == "" {
		storage, storagePath = t.Clone.Str("storage"), "clone.storage"
	}
	// PVE would allocate it at the shutdown, write back the config from before that, and allocate it again.
	if g.IsUp() && !g.Traits.MigratesLive && slices.ContainsFunc(g.Slots(), g.IsBeingReplaced) {
		b.planAgainStopped("migrate", "migrating it with a pending new volume")
	}
	effects, hasLocal := b.migrateVolumes(node, storage, storagePath)
	params := pve.Params{"target": node}
	if hasLocal && storage != "" {
		params[g.Traits.TargetStorageParam] = storage
		if g.HA {
			b.Refuse(storagePath, "has no effect, as HA migrates %s and takes no target storage; remove it", g.Guest)
		}
	}
	switch {
	case g.IsUp() && g.Traits.MigratesLive:
		params["online"] = "1"
		if hasLocal {
			params["with-local-disks"] = "1"
		}
	case g.IsUp():
		params["restart"] = "1"
		b.withShutdownTimeout(params)
		reason := "migrate: " + g.String() + " runs, and a container is restarted to migrate it"
		effects = append(effects, model.Effect{Kind: model.Stop, Reason: reason}, model.Effect{Kind: model.Start})
	}
	b.Add(model.Op{
		Action: model.ActionMigrate, Summary: "migrate " + t.Label() + " to " + node, Changes: []idem.Change{{Path: "node", Before: g.Node, After: node}},
		Calls: b.call(http.MethodPost, params, "migrate"), Needs: []model.Need{{Option: "migrate", Privilege: "VM.Migrate"}},
		Effects: append(effects, model.Effect{Kind: model.Migrate, Value: node}),
	})
}

// migrateVolumes checks that the local volumes can go along, and returns their effects and whether there may be any.
func (b *Builder) migrateVolumes(node, storage, storagePath string) (effects []model.Effect, hasLocal bool) {
	g := b.Guest()
	storages, ok := b.storages("node", g.Node)
	if !ok {
		return nil, false
	}
	for _, slot := range g.Slots() {
		for _, v := range g.VolumesIn(slot) {
			switch from, visible := storages[v.Storage()]; {
			case v.ID == "none" || from.Shared || v.Props["shared"] == "1":
			case v.Storage() != "" && !visible:
				hasLocal = true // PVE knows, and will say
			case v.IsCD():
				b.Missing(b.Task.Path(slot), "%s is only on %s, so it blocks the migration; eject it first with `cdrom: none`", v.ID, g.Node)
			case !g.Owns(v) || v.ID.Base() != "":
				b.Refuse(b.Task.Path(slot), "%s stays on %s, as it is not this guest's alone, so it blocks the migration; detach it or move it to shared storage", v.ID, g.Node)
			default:
				target := cmp.Or(storage, from.ID)
				b.checkSnapshotsCanMigrate(v, from.Type)
				b.checkStorage(storagePath, node, target, "")
				hasLocal = true
				effects = append(effects, model.Effect{Kind: model.MigrateVolume, Key: slot, Volume: v, Storage: target, Format: b.formatAfterCopy(v, target, "")})
			}
		}
	}
	snapshots, err := g.Snapshots()
	b.Require("migrate", err)
	for _, name := range idem.Keys(snapshots) {
		for _, key := range idem.Keys(snapshots[name]) {
			v, _ := volume.Parse(snapshots[name][key])
			if volume.IsSlot(key) && !storages.MayBeShared(v.Storage()) && !v.IsCD() && !g.Owns(v) {
				b.Refuse("migrate", "the snapshot %s has %s, which is another guest's and stays on %s; delete the snapshot first", name, v.ID, g.Node)
			}
		}
	}
	return effects, hasLocal
}

// checkSnapshotsCanMigrate checks that a local volume's snapshots can go along. Whether a
// ZFS volume is replicated, and so can go while its VM runs, is left for PVE to say.
func (b *Builder) checkSnapshotsCanMigrate(v volume.Volume, storageType string) {
	g := b.Guest()
	switch names, _ := g.SnapshotsWith(v.ID); {
	case len(names) == 0 || storageType == "zfspool":
	case storageType != "btrfs" && v.Format() != "qcow2":
		b.Refuse("migrate", "%s is part of the snapshot %s, which PVE cannot move off %s storage; delete the snapshot first", v.ID, names[0], storageType)
	case g.IsUp() && g.Traits.MigratesLive:
		b.planAgainStopped("migrate", "migrating a local disk that has snapshots")
	}
}
