package guest

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// moveCall is the request that moves a volume to another storage or guest.
func (p *planner) moveCall(g *State, slot string, params pve.Params) []pve.Call {
	params[p.kind.pick("disk", "volume")], params["digest"] = slot, g.Digest
	return []pve.Call{{Method: http.MethodPost, Path: g.Path(p.kind.pick("move_disk", "move_volume")), Params: params}}
}

// planTakes makes the guest the owner of the volumes that it takes from others.
func (p *planner) planTakes() {
	p.checkClaims()
	for _, w := range p.wants() {
		if w.TakeFrom == nil {
			continue
		}
		at, from := w.At("take_from"), *w.TakeFrom
		source, v, ok := p.referred(at, from)
		switch full := p.guest.latest(w.Slot) != ""; {
		case !ok, full && v.ID == "":
		case full:
			p.refuse(at, "both %s here and %s of %s hold a volume; detach the one that you do not want", w.Slot, from.Slot, source.Guest)
		case v.ID == "":
			p.prerequisite(at, "%s is empty here, and there is no guest %s with a volume in %s; check both slots", w.Slot, from.Guest, from.Slot)
			p.take(w, &State{}, volume.Volume{ID: option.Unknown}, nil)
		default:
			p.take(w, source, v, p.checkTake(at, w, source, v))
		}
	}
}

// checkClaims refuses two slots that mean one volume, however each names it.
func (p *planner) checkClaims() {
	claimed := map[pve.VolumeID]string{}
	for _, w := range p.wants() {
		id := p.attachment(w)
		if w.TakeFrom != nil {
			_, v, _ := p.referred(w.At("take_from"), *w.TakeFrom)
			id = v.ID
		}
		if first, ok := claimed[id]; ok && id.Valid() {
			p.refuse(w.Path, "means %s, and so does %s; a volume belongs in one slot", id, first)
		}
		claimed[id] = w.Slot
	}
}

func (p *planner) checkTake(at string, w volume.Want, source *State, v volume.Volume) []idem.Hazard {
	g, slot := p.guest, w.TakeFrom.Slot
	switch {
	case source.Type != g.Type || source.Node != g.Node && g.Node != "":
		p.refuse(at, "PVE hands volumes over only to a guest of the same type on the same node, and %s is on %s; create this one there", source.Guest, source.Node)
	case !v.OwnedBy(source.VMID) || v.ID.IsCloudInit():
		p.refuse(at, "%s is not %s's to give; take it from its owner", v.ID, source.Guest)
	case source.isTemplate() || g.isTemplate():
		p.refuse(at, "PVE hands no volume to or from a template; clone it instead")
	case !p.kind.isVM() && option.SlotPrefix(slot) != "mp":
		p.refuse(at, "PVE hands a container's volume over only from an mpN slot; attach it as one first")
	case source.isUp() && !volume.IsUnused(slot):
		p.prerequisite(at, "%s runs, and PVE takes no volume from a running guest; stop it first", source.Guest)
	case source.IsPending(slot):
		p.prerequisite(at, "%s has a pending change to %s, which would still name the volume; apply or revert that first", source.Guest, slot)
	}
	p.checkAwake(at, source)
	_, row := p.kind.locate(w.Slot)
	for _, key := range idem.Keys(v.Props) {
		if field := row.Fields.Find(key); field != nil && !field.In(w.Slot) {
			p.refuse(at, "%s of %s has `%s`, which PVE hands over too and %s does not take; unset it there, or use a slot of its kind",
				slot, source.Guest, field.Name, w.Slot)
		}
	}
	if source.Current["protection"] == "1" && p.wanted("protection") != "1" {
		p.warn("%s: %s leaves the protection of %s; to keep it protected, give this guest `protection: true`", at, v.ID, source.Guest)
	}
	snapshots, err := p.snapshots(source.Guest)
	p.answered(at, err)
	p.checkSnapshots(at, v.ID, snapshots)
	return p.breaks(at, v, "the handover, which renames it,", source.VMID)
}

func (p *planner) take(w volume.Want, source *State, v volume.Volume, hazards []idem.Hazard) {
	g := p.guest
	flushes := p.kind.isVM() && !g.isUp()
	if flushes {
		hazards = append(hazards, p.beforeFlush(nil)...)
	}
	if !p.kind.isVM() {
		// PVE would find out only after it has taken the volume from the source, and leave it to nobody.
		p.unprotect(w.At("take_from"), "adding a mount point", false)
	}
	path, _ := p.kind.locate(w.Slot)
	params := pve.Params{"target-vmid": strconv.Itoa(g.VMID), p.kind.pick("target-disk", "target-volume"): w.Slot, "target-digest": g.Digest}
	p.add(idem.Step{Action: "take", Slot: w.Slot, Summary: fmt.Sprintf("take %s of %s as %s", w.TakeFrom.Slot, w.TakeFrom.Guest, w.Slot), Hazards: hazards,
		Changes: []idem.Change{{Path: path + ".take_from", After: w.TakeFrom.Slot + " of " + w.TakeFrom.Guest}}},
		write{calls: p.moveCall(source, w.TakeFrom.Slot, params), waitsOn: &source.Guest, blame: []blame{{w.At("take_from"), "VM.Config.Disk"}}})
	if v.ID == option.Unknown {
		g.set(w.Slot, p.text(path, volume.Volume{ID: v.ID, Props: merge(&extraRow, nil, w.Options)}), true)
		return
	}
	g.set(w.Slot, p.text(path, v), p.plugsHot(w.Slot))
	p.predictMove(w.Slot, v.Storage(), v.Format())
	if flushes {
		p.applyPending(p.guest)
	}
}

// planMovesAndGrowth moves each volume before it grows, so that less is copied.
func (p *planner) planMovesAndGrowth() {
	for _, w := range p.wants() {
		if v := p.volumeIn(w.Slot); v.ID != "" && !v.IsCD() && !v.IsPath() {
			p.move(w, v)
			p.grow(w)
		}
	}
}

// settled reports whether a move or a resize can reach a slot: PVE sees only what is in effect.
func (p *planner) settled(w volume.Want, what string) bool {
	inEffect, _ := volume.Parse(p.guest.Current[w.Slot])
	return inEffect.ID == p.volumeIn(w.Slot).ID || p.needStopped(cmp.Or(w.Path, "slot"), what+" a disk that is not hot-plugged")
}

func (p *planner) move(w volume.Want, v volume.Volume) {
	path, _ := p.kind.locate(w.Slot)
	var changes []idem.Change
	storage, at := cmp.Or(known(w.Storage), v.Storage()), w.At("storage")
	if v.Storage() != "" && storage != v.Storage() {
		changes = append(changes, idem.Change{Path: path + ".storage", Before: v.Storage(), After: storage})
	} else {
		at = w.At("format")
	}
	if format := v.Format(); w.Format != "" && format != "" && format != w.Format {
		changes = append(changes, idem.Change{Path: path + ".format", Before: format, After: w.Format})
	}
	if len(changes) == 0 || !p.settled(w, "moving") {
		return
	}
	// Only a VM's disk can be mirrored while in use, and a pending edit would bring the old volume's ID back.
	movesLive := p.kind.isVM() && w.Slot != "tpmstate0" && !v.ID.IsCloudInit() && !p.guest.IsPending(w.Slot)
	if !movesLive && !p.needStopped(at, "moving this volume") {
		return
	}
	if p.isLinked(w.Slot, v) && !p.clone.Bool("full") {
		p.refuse(at, "%s is a linked clone on %s, and moving it makes a full copy; to accept that, move it in the guest's own task, with `clone: {source: ..., full: true}`",
			w.Slot, v.Storage())
	}
	p.checkStorage(w.At("storage"), p.guest.Node, storage, w.Format)
	if !v.IsFuture() {
		p.checkAttachedOnce(at, w.Slot, v, "move")
		p.checkSnapshots(at, v.ID, p.ownSnapshots(at))
	}
	params := pve.Params{"storage": storage, "delete": "1"}
	if w.Format != "" {
		params["format"] = w.Format
	}
	p.add(idem.Step{Action: "move", Slot: w.Slot, Summary: fmt.Sprintf("move %s to %s", w.Slot, storage), Changes: changes, Hazards: p.breaks(at, v, "moving it")},
		write{calls: p.moveCall(p.guest, w.Slot, params), blame: []blame{{at, "Datastore.AllocateSpace"}}})
	p.predictMove(w.Slot, storage, cmp.Or(w.Format, v.Format()))
}

func (p *planner) grow(w volume.Want) {
	v, at := p.volumeIn(w.Slot), w.At("size")
	if w.Size == 0 {
		return
	}
	size, isKnown := p.sizeOf(w, v)
	switch {
	case isKnown && size >= w.Size && p.isRounded(v, w.Size, size):
		return
	case isKnown && !p.kind.isVM() && size < w.Size && w.Size-size < pve.MiB: // a task's size is in whole MiB, and one made by hand may not be
		return
	case isKnown && size > w.Size:
		p.refuse(at, "%s is %s and PVE cannot shrink it to %s; set size to at least %[2]s, or copy the data to a new, smaller volume", w.Slot, size, w.Size)
		return
	case !p.kind.isVM() && v.Storage() != "" && !v.OwnedBy(p.guest.VMID):
		p.refuse(at, "%s belongs to guest %d, and PVE lets only that one grow it; set the size there", v.ID, v.ID.Owner())
	case v.Format() == "vmdk":
		p.refuse(at, "PVE cannot grow a vmdk image; convert it with `format: qcow2`")
	case !p.settled(w, "growing"):
		return
	}
	path, _ := p.kind.locate(w.Slot)
	change := idem.Change{Path: path + ".size", Before: option.Unknown, After: w.Size.String()}
	if isKnown {
		change.Before = size.String()
	}
	params := pve.Params{"disk": w.Slot, "size": w.Size.String(), "digest": p.guest.Digest}
	p.add(idem.Step{Action: "grow", Slot: w.Slot, Summary: fmt.Sprintf("grow %s to %s", w.Slot, w.Size), Changes: []idem.Change{change}},
		write{calls: p.call(http.MethodPut, params, "resize"), blame: []blame{{at, "VM.Config.Disk"}}})
	inEffect, _ := volume.Parse(p.guest.Current[w.Slot])
	p.guest.Current[w.Slot], _ = inEffect.With("size", w.Size.String()).Text()
}

// sizeOf returns a volume's size. The config only notes what was once asked for, so before growing we ask the storage.
func (p *planner) sizeOf(w volume.Want, v volume.Volume) (pve.Size, bool) {
	size, noted := v.Size()
	if noted && size >= w.Size || v.IsFuture() {
		return size, noted
	}
	if real, err := p.volumeSize(p.guest.Node, v.ID); err == nil && real > 0 {
		return real, true
	}
	return size, noted
}

// isRounded reports whether size is what the volume's storage makes of a request for want.
func (p *planner) isRounded(v volume.Volume, want, size pve.Size) bool {
	if size == want || !p.kind.isVM() && size == volume.Rounded("lvm", want) { // a container's volume keeps LVM's rounding when it moves
		return true
	}
	return size-want < volume.LargestUnit && size <= volume.Rounded(p.storageType(v.Storage()), want)
}
