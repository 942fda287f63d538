package plan

import (
	"cmp"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// A localVolume is one of the guest's own on a storage that is not shared, so a migration copies it.
type localVolume struct {
	volume.Volume
	slot string
	from cluster.Storage
}

func (b *Builder) localVolumes() []localVolume {
	g := b.Guest()
	var local []localVolume
	for _, slot := range g.Slots() {
		for _, v := range g.VolumesIn(slot) {
			if from := b.storage(v.Storage()); from.ID != "" && !from.Shared && g.Owns(v) {
				local = append(local, localVolume{v, slot, from})
			}
		}
	}
	return local
}

// LocalVolumesLeave returns the effects on the volumes if PVE migrates the guest by itself, because of the option at path.
func (b *Builder) LocalVolumesLeave(path string) []model.Effect {
	var effects []model.Effect
	for _, l := range b.localVolumes() {
		effects = append(effects, model.Effect{Kind: model.MigrateVolume, Option: path, Key: l.slot, Volume: l.Volume, Storage: l.from.ID, Format: l.Format()})
	}
	return effects
}

// moveToSharedStorage moves those volumes ahead of the migration that PVE cannot send to its target storage, if that
// is shared. A third party's storage may take no transfer but surely takes a move, so there all move unless a VM runs.
func (b *Builder) moveToSharedStorage(node, storage, storagePath string) {
	g, to := b.Guest(), b.storage(storage)
	if !to.Shared {
		return
	}
	b.checkStorage(storagePath, node, storage, "")
	for _, l := range b.localVolumes() {
		snapshots, _ := g.SnapshotsWith(l.ID)
		isInDoubt := !volume.TransfersAreKnown(to.Type) && (!g.IsUp() || !g.Traits.MigratesLive)
		isMovable := len(snapshots) == 0 && !g.IsBeingReplaced(l.slot) && (g.Traits.MovesUnused || !volume.IsUnused(l.slot))
		if isMovable && (isInDoubt || !b.mayTransfer(l, to)) {
			b.move(volume.Want{Slot: l.slot, Storage: storage}, storagePath)
		}
	}
}

// transferVolumes checks that the local volumes can go to a storage of a node, or for "" to those of the same name.
// It returns their effects, and whether there may be any: PVE knows of storages that are hidden from the login.
func (b *Builder) transferVolumes(node, storage, storagePath string) (effects []model.Effect, hasLocal bool) {
	g := b.Guest()
	there, _ := b.storages("node", node)
	if _, ok := b.storages("node", g.Node); !ok {
		return nil, false
	}
	for _, l := range b.localVolumes() {
		target := cmp.Or(storage, l.from.ID)
		b.checkStorage(storagePath, node, target, "")
		if b.checkSnapshotsCanMigrate(l) && !b.mayTransfer(l, there[target]) {
			b.refuseTransfer(storagePath, l, there[target])
		}
		effects = append(effects, model.Effect{Kind: model.MigrateVolume, Key: l.slot, Volume: l.Volume, Storage: target, Format: there[target].FormatFor(l.Format())})
	}
	return effects, len(effects) > 0 || slices.ContainsFunc(g.Slots(), func(slot string) bool {
		return slices.ContainsFunc(g.VolumesIn(slot), func(v volume.Volume) bool { return v.Storage() != "" && b.storage(v.Storage()).ID == "" })
	})
}

// mayTransfer reports whether a migration may get a volume to a storage of the other node.
func (b *Builder) mayTransfer(l localVolume, to cluster.Storage) bool {
	g := b.Guest()
	// QEMU mirrors the disks that it has open, to any storage and format.
	isMirrored := g.IsUp() && g.Traits.MigratesLive && g.InEffect(l.slot).ID == l.ID && !volume.IsUnused(l.slot) && !l.ID.IsCloudInit() && l.slot != "tpmstate0"
	if isMirrored || to.ID == "" {
		return true
	}
	snapshots, _ := g.SnapshotsWith(l.ID)
	format := l.format()
	return (l.from.Type == to.Type || to.Keeps(format)) && volume.MayTransfer(l.from.Type, to.Type, format, len(snapshots) > 0)
}

// format also tells that of a container's volume which is not made yet.
func (l localVolume) format() string {
	if l.IsFuture() && volume.IsMount(l.slot) && (l.from.Type == "zfspool" || l.IsUnlimited()) {
		return "subvol"
	}
	return cmp.Or(l.Format(), "raw")
}

func (b *Builder) refuseTransfer(path string, l localVolume, to cluster.Storage) {
	what := string(l.ID)
	if l.IsFuture() {
		what = "the copy of " + l.slot
	}
	what += " (" + l.format() + ")"
	if snapshots, _ := b.Guest().SnapshotsWith(l.ID); len(snapshots) > 0 {
		what += " with its snapshots"
	}
	remedy := "leave this out and give the volume a `storage`, which moves it after the migration, or move it to shared storage first"
	switch {
	case b.isInTransit():
		remedy = "keep the source on shared storage, or a template of that name on the node"
	case volume.IsUnused(l.slot) && !b.Guest().Traits.MovesUnused:
		remedy = "it is " + l.slot + ", which PVE does not move either, so attach it first or leave this out"
	case l.from.ID == to.ID:
		path, remedy = "migrate", "move it to shared storage first"
	}
	b.Refuse(path, "PVE cannot send %s from the %s storage %s to the %s storage %s of another node; %s", what, l.from.Type, l.from.ID, to.Type, to.ID, remedy)
}

// checkSnapshotsCanMigrate reports whether a local volume's snapshots can leave their storage, and refuses if not.
func (b *Builder) checkSnapshotsCanMigrate(l localVolume) bool {
	g := b.Guest()
	switch names, _ := g.SnapshotsWith(l.ID); {
	case len(names) == 0:
	case l.from.Type != "zfspool" && l.from.Type != "btrfs" && l.Format() != "qcow2":
		b.Refuse("migrate", "%s is part of the snapshot %s, which PVE cannot move off %s storage; delete the snapshot first, with idem.pve.snapshot", l.ID, names[0], l.from.Type)
		return false
	case g.IsUp() && g.Traits.MigratesLive && (l.from.Type != "zfspool" || !b.mayBeReplicated()):
		b.planAgainStopped("migrate", "migrating a local disk that has snapshots")
	}
	return true
}

// mayBeReplicated reports whether the guest has a replication job, or PVE does not tell.
func (b *Builder) mayBeReplicated() bool {
	type job struct{ Guest pve.Text }
	jobs, err := cluster.Reply[[]job](cluster.Settings, "/cluster/replication", nil).Ask(b.Answers)
	return err != nil || slices.ContainsFunc(jobs, func(j job) bool { return j.Guest.Int() == b.Guest().VMID })
}
