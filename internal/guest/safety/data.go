package safety

import (
	"slices"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
)

// guardProtection lets a protected guest lose data only if the task says `protection: false`.
// A protection that this run has lifted or unset for another edit still counts.
func guardProtection(g *Gate, op *model.Op) {
	if g.task.Unprotects() || !g.guest.IsProtected() && !g.history.Write("protection") {
		return
	}
	refuse := func(path string, kind model.Kind) {
		g.Refuse(path, "%s is protected against %s; if that is what you want, say `protection: false`", g.guest.Guest, causes[kind].loses)
	}
	if op.Has(model.DestroyGuest) { // even one without volumes
		refuse("state", model.DestroyGuest)
	}
	if op.Has(model.Rollback) { // which PVE itself would let pass
		g.Refuse("state", "%s is protected, and a rollback discards its newer data; if that is what you want, first give it `protection: false`", g.guest.Guest)
		return
	}
	for _, l := range op.Losses {
		if !causes[l.Cause].keepsData && l.Cause != model.DestroyGuest {
			refuse(g.option(l), l.Cause)
		}
	}
}

// guardOtherSlots refuses to take a volume from under another slot of its guest, or from a slot that the task wants it in.
func guardOtherSlots(g *Gate, op *model.Op) {
	for _, l := range op.Losses {
		holder, cause := g.holder(l), causes[l.Cause]
		l.Volume = holder.BeforeMigration(l.Slot, l.Volume)
		id := l.Volume.ID
		// A live migration mirrors the disk of one slot, and the other would keep the old one.
		isMirrored := l.Cause == model.MigrateVolume && holder.IsUp() && holder.Traits.MigratesLive
		if l.Volume.IsFuture() || cause.takesAllSlots && !isMirrored {
			continue
		}
		for _, slot := range idem.Keys(g.task.Volumes) {
			if w := g.task.Volumes[slot]; !cause.keepsData && w.State == volume.Present && w.Volume == id {
				g.Refuse(g.option(l), "would destroy %s, which this task wants in %s; use `state: detached` to move it there", id, slot)
			}
		}
		for _, slot := range holder.Slots() {
			isSame := func(v volume.Volume) bool {
				return holder.BeforeMigration(slot, v).ID == id || v.IsPath() && holder.Answers.IsPathOf(holder.Node, string(v.ID), id)
			}
			// PVE drops an unusedN whose volume is still attached, so such a slot objects only to the loss of the data.
			isDropped := cause.keepsData && volume.IsUnused(slot) && !volume.IsUnused(l.Slot)
			if slot != l.Slot && !isDropped && slices.ContainsFunc(holder.VolumesIn(slot), isSame) {
				g.Refuse(g.option(l), "would %s %s, which is also attached as %s; give one of the two slots `state: detached`", cause.verb, id, slot)
			}
		}
	}
}

// guardSnapshots refuses to take a volume from under a snapshot.
func guardSnapshots(g *Gate, op *model.Op) {
	if op.Has(model.MakeTemplate) {
		if snapshots, err := g.guest.Snapshots(); g.Require("template", err) && len(snapshots) > 0 {
			g.Refuse("template", "PVE converts no guest that has snapshots; first delete %s with idem.pve.snapshot", strings.Join(idem.Keys(snapshots), ", "))
		}
	}
	for _, l := range op.Losses {
		if l.Volume = g.holder(l).BeforeMigration(l.Slot, l.Volume); l.Volume.IsFuture() || causes[l.Cause].takesSnapshots {
			continue
		}
		names, err := g.holder(l).SnapshotsWith(l.Volume.ID)
		g.Require(g.option(l), err)
		for _, name := range names {
			g.Refuse(g.option(l), "%s is part of the snapshot %s, so PVE will not free or rename it; delete the snapshot first, with idem.pve.snapshot", l.Volume.ID, name)
		}
	}
}

// guardBackups lets a protected backup go only after a step that lifts its protection.
func guardBackups(g *Gate, op *model.Op) {
	for _, e := range (model.Ops{op}).Effects(model.DeleteBackup) {
		if e.Backup.Protected {
			g.Refuse(e.Option, "the backup %s is protected; if you want it deleted, say `protected: false`", e.Backup.Volume)
		}
	}
}
