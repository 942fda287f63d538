package plan

import (
	"fmt"
	"strconv"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planTakes makes the guest the owner of the volumes that it takes from others.
func (b *Builder) planTakes() {
	b.checkNoVolumeTwice()
	for _, w := range b.wantedVolumes() {
		if w.TakeFrom == nil {
			continue
		}
		at, from := w.At("take_from"), *w.TakeFrom
		source, v, ok := b.otherGuestsSlot(at, from)
		switch occupied := b.Guest().Latest(w.Slot) != ""; {
		case !ok, occupied && v.ID == "":
		case occupied:
			b.Refuse(at, "both %s here and %s of %s hold a volume; detach the one that you do not want", w.Slot, from.Slot, source.Guest)
		case v.ID == "":
			b.Missing(at, "%s is empty here, and there is no guest %s with a volume in %s; check both slots", w.Slot, from.Guest, from.Slot)
			b.take(w, nil, volume.Volume{ID: option.Unknown, Props: new(option.Option).MergeFields(nil, w.Options)})
		default:
			b.checkTake(w, source, v)
			b.take(w, source, v)
		}
	}
}

// checkNoVolumeTwice refuses two entries that mean one volume, however each names it.
func (b *Builder) checkNoVolumeTwice() {
	slots := map[pve.VolumeID]string{}
	for _, w := range b.wantedVolumes() {
		id := b.volumeToAttach(w)
		if w.TakeFrom != nil {
			_, v, _ := b.otherGuestsSlot(w.At("take_from"), *w.TakeFrom)
			id = v.ID
		}
		if first, ok := slots[id]; ok && id.Valid() && !(volume.Volume{ID: id}).IsFuture() {
			b.Refuse(w.Path, "means %s, and so does %s; a volume belongs in one slot", id, first)
		}
		slots[id] = w.Slot
	}
}

// checkTake refuses a handover that PVE would.
func (b *Builder) checkTake(w volume.Want, source *model.State, v volume.Volume) {
	g, at, slot := b.Guest(), w.At("take_from"), w.TakeFrom.Slot
	switch {
	case source.Type != g.Type || source.Node != g.Node && g.Node != "":
		b.Refuse(at, "PVE hands volumes over only to a guest of the same type on the same node, and %s is on %s; create this one there", source.Guest, source.Node)
	case !source.OwnsData(v):
		b.Refuse(at, "%s is not %s's to give; take it from its owner", v.ID, source.Guest)
	case source.IsTemplate() || g.IsTemplate():
		b.Refuse(at, "PVE hands no volume to or from a template; clone it instead")
	case !g.Traits.HandsOverAnySlot && option.SlotPrefix(slot) != "mp":
		b.Refuse(at, "PVE hands a container's volume over only from an mpN slot; attach it as one first")
	case source.IsUp() && !volume.IsUnused(slot):
		b.Missing(at, "%s runs, and PVE takes no volume from a running guest; stop it first", source.Guest)
	case source.IsPending(slot):
		b.Missing(at, "%s has a pending change to %s, which would still name the volume; apply or revert that first", source.Guest, slot)
	}
	b.checkAwake(at, source.Guest)
	_, row := b.Task.Locate(w.Slot)
	for _, key := range idem.Keys(v.Props) {
		if field := row.Fields.Find(key); field != nil && !field.In(w.Slot) {
			b.Refuse(at, "%s of %s has `%s`, which PVE hands over too and %s does not take; unset it there, or use a slot of its kind",
				slot, source.Guest, field.Name, w.Slot)
		}
	}
	if source.IsProtected() && b.Wanted("protection") != "1" {
		b.Warn("%s: %s leaves the protection of %s; to keep it protected, give this guest `protection: true`", at, v.ID, source.Guest)
	}
}

// take adds the handover of a volume. source is nil if a preview has to assume it.
func (b *Builder) take(w volume.Want, source *model.State, v volume.Volume) {
	g, at, from, path := b.Guest(), w.At("take_from"), *w.TakeFrom, b.Task.Path(w.Slot)
	if g.Traits.ProtectionBlocksEdits {
		// PVE would find out only after it has taken the volume from the source, and leave it in no config.
		b.liftProtection(at, "adding a mount point")
	}
	op := model.Op{
		Action: model.ActionTake, Slot: w.Slot, Summary: fmt.Sprintf("take %s of %s as %s", from.Slot, from.Guest, w.Slot),
		Changes: []idem.Change{{Path: path + ".take_from", After: from.Slot + " of " + from.Guest}},
		Needs:   []model.Need{{Option: at, Privilege: model.ConfigureDisks}},
		Effects: []model.Effect{{
			Kind: model.Take, Option: at, Key: w.Slot, Value: b.volumeText(path, v), Hot: source == nil || b.isHotPluggable(w.Slot),
			Volume: v, Storage: v.Storage(), Format: v.Format(), Source: source, SourceSlot: from.Slot,
		}},
	}
	if source != nil {
		params := pve.Params{"target-vmid": strconv.Itoa(g.VMID), "target-" + g.Traits.SlotParam: w.Slot, "target-digest": g.Digest}
		op.Calls, op.Source = moveCall(source, from.Slot, params), &source.Guest
	}
	b.Add(op)
}
