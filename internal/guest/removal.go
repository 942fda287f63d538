package guest

import (
	"cmp"
	"slices"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planFinishes removes what is left of the volumes that were detached on their way out. A stop or restart may have freed them.
func (p *planner) planFinishes() {
	for _, step := range p.history() {
		if w := writeOf(step); w.doomed && !(volume.Volume{ID: w.detached}).IsFuture() { // future volumes have no ID to tell them apart
			p.finish(step.Slot, w.detached)
		}
	}
}

// planRemovals empties the slots that the task wants empty, and those that it prunes.
func (p *planner) planRemovals() {
	p.planFinishes()
	// The unused slots go first, so that none is meant that a detach of this run fills.
	slots := p.slots()
	for _, unused := range []bool{true, false} {
		for _, slot := range slots {
			if w, named := p.volumes[slot]; volume.IsUnused(slot) != unused {
				continue
			} else if named && w.State != volume.Present {
				p.empty(w)
			} else if !named && p.prunes(slot) {
				p.empty(volume.Want{Slot: slot, Path: "prune", State: volume.Detached})
			}
		}
	}
	for _, slot := range idem.Keys(p.volumes) {
		p.noteForestalled(p.volumes[slot])
	}
}

func (p *planner) prunes(slot string) bool {
	_, row := p.kind.locate(slot)
	if !slices.Contains(p.args.List("prune"), row.Name) || volume.IsUnused(slot) || volume.IsFirmware(slot) {
		return false
	}
	v := p.volumeIn(slot)
	return v.IsCD() || v.IsPath() || v.OwnedBy(p.guest.VMID) && !v.ID.IsCloudInit()
}

// empty takes the volume out of one slot.
func (p *planner) empty(w volume.Want) {
	g, v, at := p.guest, p.volumeIn(w.Slot), cmp.Or(w.Path, "state")
	destroys := w.State == volume.Absent && v.OwnedBy(g.VMID) && !v.ID.IsCloudInit()
	forced, pending := g.Deletes[w.Slot]
	_, replaced := g.replaced(w.Slot)
	switch {
	case v.ID == "":
		return
	case volume.IsUnused(w.Slot) && !p.heldAtFirst(w.Slot, v.ID):
		return // which reviewSpares refuses
	case p.otherThanDescribed(w, v) != "":
		p.warn("%s: %s holds %s and not %s, so it is left alone", at, w.Slot, v.ID, p.otherThanDescribed(w, v))
		return
	case p.kind.isVM() && replaced && !p.needStopped(at, "emptying a slot whose volume is being replaced"):
		return // a deletion would leave the pending disk to nobody
	case destroys && !p.kind.isVM() && !volume.IsUnused(w.Slot) && !p.needStopped(at, "destroying a mount point"):
		return
	case pending && g.isUp() && (forced || !destroys):
		if destroys {
			p.checkDestruction(at, w.Slot, v) // PVE would fail at each restart
		}
		return
	case destroys && !p.heldAtFirst(w.Slot, v.ID):
		p.refuse(at, "somebody has put %s into %s since this task began, so it is left alone; run the task again if that is to be destroyed too", v.ID, w.Slot)
		return
	case v.IsPath() && !p.kind.isVM():
		p.needRoot(at, LogInAsRoot)
	}
	var hazards []idem.Hazard
	if destroys {
		hazards = p.checkDestruction(at, w.Slot, v)
		p.unprotect(at, "losing a volume", true)
	} else {
		p.unprotect(at, "removing a drive or mount point", false)
	}
	if g.latest(w.Slot) == "" { // the lifting of the protection has had PVE carry out a pending deletion
		return
	}
	if volume.IsUnused(w.Slot) || destroys && p.kind.isVM() && g.Current[w.Slot] != "" {
		p.drop(w.Slot, w.Slot, v, hazards)
		return
	}
	path, _ := p.kind.locate(w.Slot)
	p.writeConfig(idem.Step{Action: "detach", Slot: w.Slot, Summary: "detach " + w.Slot, Hazards: hazards,
		Changes: []idem.Change{{Path: path, Before: string(v.ID), After: p.afterDetach(w, v)}}},
		[]edit{p.removal(w.Slot)}, nil, write{detached: v.ID, doomed: w.State == volume.Absent})
	if w.State == volume.Absent {
		p.finish(w.Slot, v.ID)
	}
}

// heldAtFirst reports whether a slot had the volume when the run began. In a guest that the run makes, no unusedN had any.
func (p *planner) heldAtFirst(slot string, id pve.VolumeID) bool {
	began := p.live.began
	if began == nil {
		return !volume.IsUnused(slot)
	}
	next, _ := began.volumeIn(slot)
	inEffect, _ := began.replaced(slot)
	return next.ID == id || inEffect.ID == id
}

func (p *planner) afterDetach(w volume.Want, v volume.Volume) string {
	if w.State == volume.Detached && v.OwnedBy(p.guest.VMID) && !v.ID.IsCloudInit() {
		return "(detached, and kept as unused)"
	}
	return "(detached)"
}

// leavesAlone reports whether the task would empty a slot, but for what it holds.
func (p *planner) leavesAlone(slot string) bool {
	w, v := p.volumes[slot], p.volumeIn(slot)
	return (w.State == volume.Absent || w.State == volume.Detached) && v.ID != "" && p.otherThanDescribed(w, v) != ""
}

// otherThanDescribed returns what an entry that is to be emptied says its slot holds, if it holds something else.
// An entry for a CD or a loan must never cost the guest a disk of its own.
func (p *planner) otherThanDescribed(w volume.Want, v volume.Volume) string {
	switch {
	case v.ID == option.Unknown:
	case w.Volume != "" && w.Volume != option.Unknown && w.Volume != v.ID:
		return string(w.Volume)
	case w.From != nil && v.OwnedBy(p.guest.VMID):
		return "a volume of guest " + w.From.Guest
	case w.CD != "" && !v.IsCD():
		return "a CD drive"
	case w.CloudInit && !v.ID.IsCloudInit():
		return "a cloud-init drive"
	}
	return ""
}

func (p *planner) removal(slot string) edit {
	path, _ := p.kind.locate(slot)
	return edit{key: slot, path: path, privilege: "VM.Config.Disk", hot: p.plugsHot(slot) && !volume.IsMount(slot) && !p.bootsFrom(slot)}
}

// finish removes the unusedN that a volume became on its way out of a slot that is to be absent.
func (p *planner) finish(slot string, id pve.VolumeID) {
	g, v := p.guest, volume.Volume{ID: id}
	// The mere note of a borrowed volume is not worth lifting the protection a second time.
	if spare := g.unusedSlot(id); spare != "" && (v.OwnedBy(g.VMID) || g.Current["protection"] != "1") {
		var hazards []idem.Hazard
		if v.OwnedBy(g.VMID) && slices.ContainsFunc(p.done, func(s idem.Step) bool { return writeOf(s).detached == id }) {
			path, _ := p.kind.locate(slot)
			hazards = p.breaks(path, v, "destroying it") // somebody may have borrowed it since the detach
		}
		p.drop(slot, spare, v, hazards)
	}
}

// drop deletes a key for good, and with it the volume if the guest owns it.
func (p *planner) drop(slot, key string, v volume.Volume, hazards []idem.Hazard) {
	g := p.guest
	path, _ := p.kind.locate(slot)
	step := idem.Step{Action: "delete", Slot: slot, Summary: "destroy the volume of " + slot, Hazards: hazards,
		Changes: []idem.Change{{Path: path, Before: string(v.ID), After: "(destroyed)"}}}
	if !v.OwnedBy(g.VMID) {
		step.Action, step.Summary = "detach", "forget the borrowed volume of "+slot
		step.Changes[0].After = "(forgotten)"
	}
	e, extra := p.removal(key), pve.Params{}
	if e.force = !volume.IsUnused(key); e.force {
		extra["force"] = "1" // one request, so that no killed run leaves the volume behind
	}
	p.writeConfig(step, []edit{e}, extra, write{})
	if _, held := g.Deletes[key]; held {
		g.Deletes[key] = true
	}
}

func (p *planner) checkDestruction(at, slot string, v volume.Volume) []idem.Hazard {
	if v.IsFuture() {
		return nil
	}
	for _, other := range idem.Keys(p.volumes) {
		if w := p.volumes[other]; w.State == volume.Present && w.Volume == v.ID {
			p.refuse(at, "would destroy %s, which this task wants in %s; use `state: detached` to move it there", v.ID, other)
		}
	}
	p.checkAttachedOnce(at, slot, v, "destroy")
	p.checkSnapshots(at, v.ID, p.ownSnapshots(at))
	return p.breaks(at, v, "destroying it")
}
