package plan

import (
	"slices"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
)

// cancelPendingDeletions reverts the deletion of each volume that the task wants kept, before any step lets PVE carry it out.
func (b *Builder) cancelPendingDeletions() {
	g := b.Guest()
	var edits []Edit
	for _, slot := range idem.Keys(g.Deletes) {
		if w := b.Task.Volumes[slot]; w.State == volume.Present || w.State == volume.Detached && g.Deletes[slot] {
			path := b.Task.Path(slot)
			e := revert(slot, model.ConfigureDisks, idem.Change{Path: path + ".state", Before: "absent (pending)", After: volume.Present})
			if g.Pending[slot] != "" { // a container keeps an earlier pending value beside the deletion, and the revert drops both
				e.Changes = append(e.Changes, droppedChange(path))
			}
			edits = append(edits, e)
		}
	}
	b.update(edits...)
}

// droppedChange shows in the diff that an option loses its pending value.
func droppedChange(path string) idem.Change {
	return idem.Change{Path: path, Before: "(a pending change)", After: "(dropped)"}
}

// dropPendingOfRemoved reverts the pending value of each key that the task removes, where PVE would keep
// that value beside the deletion and bring the key back at the next start.
func (b *Builder) dropPendingOfRemoved() {
	g := b.Guest()
	if !g.Traits.DeletionKeepsPending || len(g.Pending) == 0 {
		return
	}
	settings := b.settingEdits()
	var edits []Edit
	for _, key := range idem.Keys(g.Pending) {
		if b.Task.Empties(g, key) || slices.ContainsFunc(settings, func(e Edit) bool { return e.Key == key && e.Deletes() }) {
			path, row := b.Task.Locate(key)
			edits = append(edits, revert(key, row.Privilege, droppedChange(path)))
		}
	}
	b.update(edits...)
}

// applyPendingDisks has PVE apply a stopped guest's pending disks, where a later step would act on the one in effect instead.
func (b *Builder) applyPendingDisks() {
	t, g := b.Task, b.Guest()
	if !g.Traits.WriteAppliesPending || g.IsUp() {
		return
	}
	becomesTemplate := t.Args.Bool("template") && !g.IsTemplate()
	var edits []Edit
	for _, slot := range idem.Keys(g.Pending) {
		replaced := g.IsBeingReplaced(slot)
		if !volume.IsSlot(slot) || !becomesTemplate && (!replaced || t.Volumes[slot].State != volume.Present && !t.Empties(g, slot)) {
			continue
		}
		path, row := t.Locate(slot)
		e := SetTo(slot, g.Pending[slot])
		e.Privilege, e.Changes = model.ConfigureDisks, row.FieldChanges(path, t.Fields(slot, g.Current[slot]), t.Fields(slot, g.Pending[slot]))
		edits = append(edits, e)
		if replaced || !t.AsksForPending(g, slot) {
			b.WarnOfForeignChange(path)
		}
	}
	b.update(edits...)
}

// mayStayPending reports whether it is as it should be that a key is pending: the guest runs, or did when this run wrote the key.
func (b *Builder) mayStayPending(key string) bool { return b.Guest().IsUp() || b.Done().Write(key) }

// asRunning returns the guest after the steps so far, with each key pending that PVE has applied and the guest has not read.
func (b *Builder) asRunning() *model.State {
	g, unread := b.Guest(), b.in.Rules.Unread
	if unread == nil || !g.IsUp() || b.History().Has(model.Start) || b.in.AtFirst == nil || !b.in.AtFirst.IsUp() {
		return g
	}
	g = g.Copy()
	for key, read := range unread(b, b.in.AtFirst) {
		switch stored := g.Current[key]; {
		case g.IsPending(key) || stored == read:
		case stored == "":
			g.Current[key], g.Deletes[key] = read, false
		default:
			g.Current[key], g.Pending[key] = read, stored
		}
	}
	return g
}

// pendingPaths returns the options whose change still waits for a restart after the plan's steps.
func (b *Builder) pendingPaths() []string {
	if b.Guest() == nil {
		return []string{}
	}
	g := b.asRunning()
	return append(b.Task.PendingPaths(g, g.PendingKeys()), b.pendingRawKeys()...)
}
