package guest

import (
	"cmp"
	"slices"
	"strconv"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/exec"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/module"
	"idem.pve/internal/volume"
)

// plannedLinks returns the task's links as its plan shows them: by every name of the guest, with what it has and loses.
func (t *boundTask) plannedLinks(o *exec.Observation) *module.Links {
	g, vmid, name := model.Existing(t.Traits, o.Found.Reading(), o.Answers), t.VMID, t.Name
	if g != nil {
		vmid, name = g.VMID, cmp.Or(name, g.Name)
	}
	links, own := t.linksAs(vmid, name), t.guestLinks(vmid, name)
	if links.Removes && len(o.Steps) == 0 { // whoever has its VMID now is not meant
		return &module.Links{Label: links.Label, Removes: true}
	}
	t.addReferences(&links, g)
	if !links.Removes {
		t.forbidRefills(&links, o)
	}
	if g != nil {
		links.Uses = append(links.Uses, t.inUse(g)...)
	}
	for _, op := range o.Steps {
		t.addEffects(&links, own, op, g)
	}
	// A clone can wait for a task's changes, or precede the loss of a volume. A task with both would be in a cycle with it.
	losesVolume := slices.Contains(links.TakesAway, own[0].With(module.Volumes, ""))
	builds := o.Steps.HasAction(model.ActionCreate, model.ActionClone, model.ActionRestore, model.ActionUpdate, model.ActionGrow,
		model.ActionMove, model.ActionTake, model.ActionMigrate, model.ActionTemplate)
	if !losesVolume || builds && t.Slot == "" {
		links.Provides = append(links.Provides, module.Parts(own, module.Config)...)
	}
	return &links
}

// addEffects adds what a step takes away from other entries. own are the links to the guest g, which is nil if it is new.
func (t *boundTask) addEffects(links *module.Links, own []module.Link, op *model.Op, g *model.State) {
	leaves := func(guest []module.Link, slot string, v volume.Volume, isOwn bool) {
		links.TakesAway = append(links.TakesAway, module.NamedParts(guest, module.Slot, slot)...)
		if isOwn {
			links.TakesAway = append(links.TakesAway, volumeLinks(string(v.ID))...)
		}
		if isOwn && !volume.IsUnused(slot) {
			links.TakesAway = append(links.TakesAway, module.Parts(guest, module.Volumes)...)
		}
	}
	for _, e := range op.Effects {
		switch {
		case e.Kind == model.Take && e.Source != nil:
			leaves(t.guestLinks(e.Source.VMID, e.Source.Name), e.SourceSlot, e.Volume, true)
		case g == nil: // nobody else can use the volumes of a new guest
		case e.Kind == model.Detach || e.Kind == model.Destroy:
			leaves(own, op.Slot, e.Volume, g.OwnsData(e.Volume))
			if e.Kind == model.Detach && !e.ThenDestroy && g.Owns(e.Volume) {
				links.Provides = append(links.Provides, module.Parts(own, module.DetachedVolume)...)
			}
		case e.Kind == model.DestroyGuest:
			for _, slot := range g.Slots() {
				leaves(own, slot, g.VolumeIn(slot), g.OwnsData(g.VolumeIn(slot)))
			}
		case e.Kind == model.Move && g.OwnsData(e.Volume):
			links.TakesAway = append(links.TakesAway, volumeLinks(string(e.Volume.ID))...)
		}
	}
}

// forbidRefills lets no other entry list a slot that the task takes a volume from. Only a plan tells which namesake that is.
func (t *boundTask) forbidRefills(links *module.Links, o *exec.Observation) {
	for _, w := range t.Volumes {
		if w.TakeFrom == nil || w.State != volume.Present {
			continue
		}
		ref, slot, guestType := w.TakeFrom.Guest, w.TakeFrom.Slot, t.TypeWithSlot(w.TakeFrom.Slot)
		if o.Guest != nil {
			if source, _ := cluster.FinishedGuest(guestType, ref, o.Guest.Node).Ask(o.Answers); source.Reading() != nil {
				ref = strconv.Itoa(source.VMID)
			}
		}
		links.Forbids[module.Guest(guestType, ref).With(module.OccupiedSlot, slot)] = "which takes " + slot +
			" away, so the next run would fill it anew; take that slot out of this entry"
	}
}

// inUse returns the links to the files and to others' volumes that the guest has now, as far as the task could let go of them.
func (t *boundTask) inUse(g *model.State) []module.Link {
	var links []module.Link
	for _, key := range g.Keys() {
		if t.Slot != "" && key != t.Slot {
			continue
		}
		for _, text := range []string{g.Current[key], g.Pending[key]} {
			if !volume.IsSlot(key) {
				links = append(links, fileLinks(key, text)...)
				continue
			}
			v, _ := volume.Parse(text)
			if links = append(links, volumeLinks(string(v.ID.Base()))...); v.ID.Owner() != g.VMID {
				links = append(links, volumeLinks(string(v.ID))...)
			}
		}
	}
	return links
}
