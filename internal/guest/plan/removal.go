package plan

import (
	"cmp"
	"slices"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planRemovals empties the slots that the task wants empty, and those that it prunes.
func (b *Builder) planRemovals() {
	b.finishDestructions()
	// The unusedN go first, before a detach of this run can put another volume into one.
	slots := b.Guest().Slots()
	for _, unused := range []bool{true, false} {
		for _, slot := range slots {
			switch w, named := b.Task.Volumes[slot]; {
			case volume.IsUnused(slot) != unused:
			case named && w.State != volume.Present:
				b.emptySlot(w)
			case b.Task.Empties(b.Guest(), slot):
				b.emptySlot(volume.Want{Slot: slot, Path: "prune", State: volume.Detached})
			}
		}
	}
	for _, slot := range idem.Keys(b.Task.Volumes) {
		b.warnIfDetachedFirst(b.Task.Volumes[slot])
	}
}

// emptySlot detaches or destroys the volume in one slot.
func (b *Builder) emptySlot(w volume.Want) {
	g, at := b.Guest(), cmp.Or(w.Path, "state")
	v := g.VolumeIn(w.Slot)
	destroys := w.State == volume.Absent && g.OwnsData(v)
	forced, pending := g.Deletes[w.Slot]
	switch expected := b.Task.ExpectedInstead(g, w.Slot); {
	case v.ID == "":
		return
	case volume.IsUnused(w.Slot) && !b.heldAtFirst(w.Slot, v.ID):
		return // the gate refuses a plan in which a volume has come to an unusedN that the task destroys
	case expected != "":
		b.Warn("%s: %s holds %s and not %s, so it is left alone", at, w.Slot, v.ID, expected)
		return
	case g.IsUp() && g.IsBeingReplaced(w.Slot) && !g.Traits.DeletionKeepsPending:
		b.planAgainStopped(at, "emptying a slot whose volume is being replaced") // the pending disk would be left in no config
		return
	case g.IsUp() && destroys && !g.Traits.DestroysInOneWrite && !volume.IsUnused(w.Slot):
		b.planAgainStopped(at, "destroying a mount point")
		return
	case g.IsUp() && pending && (forced || !destroys): // it is on its way already
		if destroys {
			b.CheckPendingDestruction(at, w.Slot)
		}
		return
	case destroys && !b.heldAtFirst(w.Slot, v.ID):
		b.Refuse(at, "somebody has put %s into %s since this task began, so it is left alone; run the task again if that is to be destroyed too", v.ID, w.Slot)
		return
	case v.IsPath() && volume.IsMount(w.Slot):
		b.NeedRoot(at, task.LogInAsRoot)
	}
	if destroys {
		b.liftProtectionToDestroy()
	} else {
		b.liftProtection(at, "removing a drive or mount point")
	}
	switch {
	case g.Latest(w.Slot) == "": // the write that lifted the protection has had PVE carry out a pending deletion
	case volume.IsUnused(w.Slot) || destroys && g.Traits.DestroysInOneWrite && g.Current[w.Slot] != "":
		b.destroyVolume(at, w.Slot, w.Slot)
	default:
		b.detach(at, w, v)
	}
}

// detach takes a volume out of its slot, and goes on to destroy it if the slot is to be absent.
func (b *Builder) detach(at string, w volume.Want, v volume.Volume) {
	e := b.removal(model.Detach, w.Slot)
	e.ThenDestroy, e.Changes = w.State == volume.Absent, []idem.Change{{Path: b.Task.Path(w.Slot), Before: string(v.ID), After: "(detached)"}}
	if !e.ThenDestroy && b.Guest().OwnsData(v) {
		e.Changes[0].After = "(detached, and kept as unused)"
	}
	b.writeConfig(model.Op{Action: model.ActionDetach, Slot: w.Slot, Summary: "detach " + w.Slot}, e)
	if e.ThenDestroy {
		b.finishDestruction(at, w.Slot, v.ID)
	}
}

// finishDestructions destroys the volumes that this run has detached to that end, once they are unused.
// A detach from a running guest may have taken a restart to get there.
func (b *Builder) finishDestructions() {
	for _, e := range b.History().Effects(model.Detach) {
		if e.ThenDestroy && !e.Volume.IsFuture() { // volumes that are not made yet have no ID to tell them apart
			b.finishDestruction(b.Task.Path(e.Key), e.Key, e.Volume.ID)
		}
	}
}

// finishDestruction deletes the unusedN that the volume of a slot has become.
func (b *Builder) finishDestruction(at, slot string, id pve.VolumeID) {
	g := b.Guest()
	// A borrowed volume's unusedN is only a note, which is not worth lifting the protection a second time.
	if unused := g.UnusedSlot(id); unused != "" && (g.Owns(volume.Volume{ID: id}) || !g.IsProtected()) {
		b.destroyVolume(at, slot, unused)
	}
}

// destroyVolume deletes a key for good, and with it the volume if the guest owns it. slot is what the task calls it.
func (b *Builder) destroyVolume(at, slot, key string) {
	v := b.Guest().VolumeIn(key)
	op, e := model.Op{Action: model.ActionDelete, Slot: slot, Summary: "destroy the volume of " + slot}, b.removal(model.Destroy, key)
	e.Option, e.Changes = at, []idem.Change{{Path: b.Task.Path(slot), Before: string(v.ID), After: "(destroyed)"}}
	if !b.Guest().Owns(v) {
		op.Action, op.Summary, e.Changes[0].After = model.ActionDetach, "forget the borrowed volume of "+slot, "(forgotten)"
	}
	b.writeConfig(op, e)
}

// removal returns the edit that deletes a slot's key.
func (b *Builder) removal(kind model.Kind, slot string) Edit {
	staysPlugged := volume.IsMount(slot) || b.in.Rules.StaysPlugged != nil && b.in.Rules.StaysPlugged(b, slot)
	return Edit{Effect: model.Effect{Kind: kind, Key: slot, Hot: b.isHotPluggable(slot) && !staysPlugged}, Privilege: model.ConfigureDisks}
}

// atFirst returns the guest as it was before this run wrote to it, or nil if the run has made it.
func (b *Builder) atFirst() *model.State {
	return model.Existing(b.Task.Traits, b.in.AtFirst, b.Answers)
}

// heldAtFirst reports whether a slot had the volume when the run began. In a guest that the run makes, no unusedN had any.
func (b *Builder) heldAtFirst(slot string, id pve.VolumeID) bool {
	first := b.atFirst()
	if first == nil {
		return !volume.IsUnused(slot)
	}
	return first.InEffect(slot).ID == id || first.VolumeIn(slot).ID == id
}

// warnIfDetachedFirst warns of a volume that was to be destroyed, and that somebody's pending detach has made an unusedN first.
func (b *Builder) warnIfDetachedFirst(w volume.Want) {
	if w.State != volume.Absent || b.in.AtFirst == nil || b.History().Write(w.Slot) {
		return
	}
	first := b.atFirst()
	v := first.VolumeIn(w.Slot)
	if slices.Contains(idem.Keys(first.Deletes), w.Slot) && first.Owns(v) && b.Guest().UnusedSlot(v.ID) != "" && b.Task.Empties(first, w.Slot) {
		b.Warn("%s: its detach was pending and takes effect first, so %s is kept as an unusedN; to destroy it, give that slot `state: absent`",
			b.Task.Path(w.Slot), v.ID)
	}
}
