package plan

import (
	"cmp"
	"fmt"
	"net/http"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// moveCall is the request that moves a volume to another storage or guest.
func moveCall(g *model.State, slot string, params pve.Params) []pve.Call {
	params[g.Traits.SlotParam], params["digest"] = slot, g.Digest
	return []pve.Call{{Method: http.MethodPost, Path: g.Path(g.Traits.MoveRoute), Params: params}}
}

// isOnStorage tells a volume from an empty slot, a CD and a path on the node.
func isOnStorage(v volume.Volume) bool { return v.ID != "" && !v.IsCD() && !v.IsPath() }

// planMovesAndGrowth moves each volume before it grows, so that less is copied.
func (b *Builder) planMovesAndGrowth() {
	for _, w := range b.wantedVolumes() {
		if isOnStorage(b.Guest().VolumeIn(w.Slot)) {
			b.move(w, w.At("storage"))
			b.grow(w)
		}
	}
}

// growBeforePendingEdits grows the volumes whose options wait for a restart. A pending edit has the size in it,
// and a resize does not reach it, so one that was written first would bring the old size back.
// A volume that is itself only pending cannot grow yet, and is left to planMovesAndGrowth.
func (b *Builder) growBeforePendingEdits() {
	g := b.Guest()
	if !g.IsUp() {
		return
	}
	for _, w := range b.wantedVolumes() {
		if w.Size == 0 || !isOnStorage(g.InEffect(w.Slot)) || b.isPendingVolume(w.Slot) {
			continue
		}
		if e := b.alterSlot(w); e.Kind != model.Revert && (g.IsPending(w.Slot) || len(e.Changes) > 0 && !e.Hot) {
			b.grow(w)
		}
	}
}

// isPendingVolume reports whether a running guest has a slot's volume only as pending, where no move or resize reaches it.
func (b *Builder) isPendingVolume(slot string) bool {
	g := b.Guest()
	return g.IsUp() && g.InEffect(slot).ID != g.VolumeIn(slot).ID
}

// canMoveLive reports whether PVE can move a slot's volume while the guest runs. It mirrors neither a TPM's state
// nor a cloud-init drive, and a pending edit of the slot would bring the old volume's ID back.
func canMoveLive(g *model.State, slot string) bool {
	return g.Traits.MovesVolumesLive && slot != "tpmstate0" && !g.VolumeIn(slot).ID.IsCloudInit() && !g.IsPending(slot)
}

// move adds the step that copies a slot's volume to the storage and format in w and frees the original, if either differs.
// storageOption is the option that names the storage.
func (b *Builder) move(w volume.Want, storageOption string) {
	g, slotOption := b.Guest(), b.Task.Path(w.Slot)
	v := g.VolumeIn(w.Slot)
	storage := cmp.Or(task.Known(w.Storage), v.Storage())
	var changes []idem.Change
	at := w.At("format") // the option that calls for the move
	if v.Storage() != "" && storage != v.Storage() {
		changes, at = append(changes, idem.Change{Path: slotOption + ".storage", Before: v.Storage(), After: storage}), storageOption
	}
	if format := v.Format(); w.Format != "" && format != "" && format != w.Format {
		changes = append(changes, idem.Change{Path: slotOption + ".format", Before: format, After: w.Format})
	}
	switch {
	case len(changes) == 0:
		return
	case b.isPendingVolume(w.Slot):
		b.planAgainStopped(cmp.Or(w.Path, "slot"), "moving a disk that is not hot-plugged")
		return
	case g.IsUp() && !canMoveLive(g, w.Slot):
		b.planAgainStopped(at, "moving this volume")
		return
	case b.ioUringBlocksMirror(g, w.Slot, storage):
		b.planAgainStopped(at, "moving a disk that uses io_uring to "+storage)
		return
	case b.isLinkedClone(w.Slot, v) && !b.Task.Clone.Bool("full"):
		b.Refuse(at, "%s is a linked clone on %s, and moving it makes a full copy; to accept that, move it in the guest's own task, with `clone: {source: ..., full: true}`",
			w.Slot, v.Storage())
	}
	b.checkStorage(storageOption, g.Node, storage, w.Format)
	if volume.IsMount(w.Slot) && v.IsUnlimited() {
		b.checkUnlimited(at, storage)
	}
	b.checkTemplateCanMove(at, w.Slot, storage)
	params, format := pve.Params{"storage": storage, "delete": "1"}, w.Format
	if v.ID.IsCloudInit() {
		format = cmp.Or(format, b.cloudInitFormat(storage))
	}
	if format != "" {
		params["format"] = format
	}
	b.Add(model.Op{
		Action: model.ActionMove, Slot: w.Slot, Summary: fmt.Sprintf("move %s to %s", w.Slot, storage), Changes: changes,
		Calls:   moveCall(g, w.Slot, params),
		Effects: []model.Effect{{Kind: model.Move, Option: at, Key: w.Slot, Storage: storage, Format: b.formatAfterCopy(v, storage, format)}},
	})
}

func (b *Builder) grow(w volume.Want) {
	if w.Size == 0 {
		return
	}
	g, at, isMount := b.Guest(), w.At("size"), volume.IsMount(w.Slot)
	v := g.VolumeIn(w.Slot)
	size, isKnown := b.sizeOf(w, v)
	switch {
	case isKnown && size >= w.Size && size <= volume.Rounded(w.Size):
		return
	case isKnown && isMount && size < w.Size && w.Size-size < pve.MiB: // a task's size is in whole MiB, and one made by hand may not be
		return
	case isKnown && size > w.Size:
		b.Refuse(at, "%s is %s and PVE cannot shrink it to %s; set size to at least %[2]s, or copy the data to a new, smaller volume", w.Slot, size, w.Size)
		return
	case isMount && v.Storage() != "" && !g.Owns(v):
		b.Refuse(at, "%s belongs to guest %d, and PVE lets only that one grow it; set the size there", v.ID, g.Owner(v))
	case v.Format() == "vmdk":
		b.Refuse(at, "PVE cannot grow a vmdk image; convert it with `format: qcow2`")
	case b.isPendingVolume(w.Slot):
		b.planAgainStopped(cmp.Or(w.Path, "slot"), "growing a disk that is not hot-plugged")
		return
	}
	change := idem.Change{Path: b.Task.Path(w.Slot) + ".size", Before: option.Unknown, After: w.Size.String()}
	if isKnown {
		change.Before = size.String()
	}
	b.Add(model.Op{
		Action: model.ActionGrow, Slot: w.Slot, Summary: fmt.Sprintf("grow %s to %s", w.Slot, w.Size), Changes: []idem.Change{change},
		Calls:   b.call(http.MethodPut, pve.Params{"disk": w.Slot, "size": w.Size.String(), "digest": g.Digest}, "resize"),
		Needs:   []model.Need{{Option: at, Privilege: model.ConfigureDisks}},
		Effects: []model.Effect{{Kind: model.Resize, Key: w.Slot, Value: w.Size.String()}},
	})
}

// sizeOf returns a volume's size, and whether it is known.
// The config only notes what was once asked for, so before growing we ask the storage.
func (b *Builder) sizeOf(w volume.Want, v volume.Volume) (pve.Size, bool) {
	size, noted := v.Size()
	if noted && size >= w.Size || v.IsFuture() {
		return size, noted
	}
	if info, err := cluster.Volume(b.Guest().Node, v.ID).Ask(b.Answers); err == nil && info.Size > 0 {
		return info.Size, true
	}
	return size, noted
}
