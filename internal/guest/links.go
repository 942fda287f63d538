package guest

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/module"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Links implements module.Task.
func (d *Desired) Links() module.Links {
	links := d.linksAs(d.vmid, d.name)
	d.addReferences(&links, nil)
	if d.isSlotTask() {
		links.Provides = append(links.Provides, module.Parts(d.linkNames(d.vmid, d.name), module.Config)...)
	}
	return links
}

// linkNames returns the links to the guest. Namesakes are different guests, so the VMID comes first.
func (d *Desired) linkNames(vmid int, name string) []module.Link {
	var names []module.Link
	if vmid != 0 {
		names = append(names, module.GuestByVMID(vmid))
	}
	if name != "" || vmid == 0 {
		names = append(names, module.Guest(d.kind.Type, name))
	}
	return names
}

// linksAs returns the links to what the task manages, if its guest has that VMID and name.
func (d *Desired) linksAs(vmid int, name string) module.Links {
	ref, names, slots := cmp.Or(d.name, strconv.Itoa(d.vmid)), d.linkNames(vmid, name), idem.Keys(d.volumes)
	links := module.Links{
		Manages: module.NamedParts(names[:1], module.Slot, slots...), Provides: module.NamedParts(names[1:], module.Slot, slots...),
		Forbids: d.excludes(names),
	}
	for _, slot := range slots {
		if w := d.volumes[slot]; w.State == volume.Present && !w.IfThere && d.state != stateAbsent {
			links.Provides = append(links.Provides, module.NamedParts(names, module.OccupiedSlot, slot)...)
		}
	}
	if len(names) > 1 {
		links.ByName, links.ByVMID = names[1], names[0]
	}
	if !d.isSlotTask() {
		links.Label, links.Removes = d.kind.pick("vm ", "container ")+ref, d.state == stateAbsent
		links.Manages, links.Provides = append(links.Manages, names[0]), append(links.Provides, names[1:]...)
		return links
	}
	links.Label, links.Needs = "disk "+ref+"/"+slots[0], names[:1:1]
	switch w := d.volumes[slots[0]]; {
	case w.State != volume.Present:
		links.TakesAway = module.NamedParts(names, module.Slot, w.Slot)
	case volume.IsFirmware(w.Slot) || w.Slot == "rootfs" || w.CloudInit || w.From != nil || w.Volume.Owner() != 0 && w.Volume.Owner() != vmid:
		links.Provides = append(links.Provides, module.Parts(names, module.AddedDisk)...)
	default:
		links.Provides = append(links.Provides, module.Parts(names, module.AddedDisk, module.PrunableDisk)...)
	}
	return links
}

// excludes returns what the task would undo, on this run or the next, if another entry did it to the guest.
func (d *Desired) excludes(names []module.Link) map[module.Link]string {
	if d.state == stateAbsent {
		return map[module.Link]string{names[0].With(module.AddedDisk, ""): "which removes its guest; take this entry out, or give it `state: absent`"}
	}
	reasons := map[module.Link]string{}
	for _, name := range names {
		if slices.Contains(d.args.List("prune"), d.kind.pick("disks", "mounts")) {
			reasons[name.With(module.PrunableDisk, "")] = "whose `prune` would detach it on every run; move it into that entry, or drop `prune`"
		}
		for slot, w := range d.volumes {
			if volume.IsUnused(slot) && w.Volume == "" {
				reasons[name.With(module.DetachedVolume, "")] = "which destroys an unusedN, where the volume that it detaches may land; give that one its `volume`"
			}
		}
	}
	return reasons
}

// addReferences adds the files, guests and volumes that the task names. g is the guest, if it is known to exist.
func (d *Desired) addReferences(links *module.Links, g *State) {
	refer := func(met bool, names ...module.Link) {
		if met || links.Removes {
			links.Uses = append(links.Uses, names...)
		} else {
			links.Needs = append(links.Needs, names...)
		}
	}
	refer(false, volumeLinks(d.args.Str("ostemplate"))...)
	refer(false, volumeLinks(d.args.Str("hookscript"))...)
	if snippets := d.settings["cicustom"]; snippets != nil {
		for _, key := range idem.Keys(snippets.fields) {
			refer(false, volumeLinks(snippets.fields[key])...)
		}
	}
	if d.clone != nil {
		source := []module.Link{module.Guest(d.kind.Type, d.clone.Str("source"))}
		if refer(g != nil, source...); g == nil && !links.Removes {
			refer(false, module.Parts(source, module.Config, module.Volumes)...)
		}
	}
	for _, slot := range idem.Keys(d.volumes) {
		w := d.volumes[slot]
		met := w.State != volume.Present || g != nil && g.latest(slot) != ""
		refer(w.State != volume.Present, volumeLinks(string(w.CD))...)
		for _, id := range []pve.VolumeID{w.Volume, w.ImportFrom} {
			refer(met, volumeLinks(string(id))...)
			if owner := pve.VolumeID("any:" + path.Base(id.Name())).Owner(); owner != 0 && owner != d.vmid {
				refer(met, module.GuestByVMID(owner))
			}
		}
		for _, ref := range []*volume.Ref{w.From, w.TakeFrom} {
			if ref != nil {
				other := module.Guest(d.kind.typeOf(ref.Slot), ref.Guest)
				refer(met, other, other.With(module.Slot, ref.Slot))
			}
		}
	}
}

// seenLinks returns the task's links as its plan shows them: by every name of the guest, with what it holds and loses.
func (r *run) seenLinks(out idem.Outcome[*Live], err error) *module.Links {
	_, harmful := errors.AsType[*idem.HazardError](err)
	if !r.env.Check || r.env.Memo == nil || err != nil && !harmful {
		return nil
	}
	g, steps, vmid, name := out.Live.guest, out.Steps, r.vmid, r.name
	if harmful {
		steps = plan(r.Desired, r.caller, out.Live, nil).steps
	}
	if g != nil {
		vmid, name = g.VMID, cmp.Or(name, g.Name)
	}
	links := r.linksAs(vmid, name)
	if links.Removes && len(steps) == 0 { // whoever has its VMID now is not meant
		return &module.Links{Label: links.Label, Removes: true}
	}
	r.addReferences(&links, g)
	r.excludeRefills(&links, out.Live)
	names := r.linkNames(vmid, name)
	if g != nil {
		links.Uses = append(links.Uses, r.held(g)...)
		links.TakesAway = append(links.TakesAway, r.lost(g, names, steps)...)
	}
	if slices.ContainsFunc(steps, func(s idem.Step) bool {
		return s.Action == "detach" && !writeOf(s).doomed && writeOf(s).detached.Owner() == vmid
	}) {
		links.Provides = append(links.Provides, module.Parts(names, module.DetachedVolume)...)
	}
	links.TakesAway = append(links.TakesAway, r.taken(out.Live, steps)...)
	// A clone can wait for a task's changes, or precede the loss of a volume, and a task with both is a cycle.
	loses := slices.Contains(links.TakesAway, names[0].With(module.Volumes, ""))
	builds := slices.ContainsFunc(steps, func(s idem.Step) bool {
		return !slices.Contains([]string{"delete", "detach", "stop", "start", "restart"}, s.Action)
	})
	if !loses || builds && !r.isSlotTask() {
		links.Provides = append(links.Provides, module.Parts(names, module.Config)...)
	}
	return &links
}

// excludeRefills lets no other entry list a slot that the task takes a volume from. Only a plan tells which namesake that is.
func (r *run) excludeRefills(links *module.Links, live *Live) {
	for _, w := range r.volumes {
		from := w.TakeFrom
		if from == nil || w.State != volume.Present || links.Removes {
			continue
		}
		ref := from.Guest
		if p := plan(r.Desired, r.caller, live, nil); p.guest != nil {
			if source, _, _ := p.referred("", *from); source != nil {
				ref = strconv.Itoa(source.VMID)
			}
		}
		links.Forbids[module.Guest(r.kind.typeOf(from.Slot), ref).With(module.OccupiedSlot, from.Slot)] = "which takes " + from.Slot +
			" away, so the next run would fill it anew; take that slot out of this entry"
	}
}

// held returns the links to the files and volumes that the guest has now, as far as the task could let go of them.
func (d *Desired) held(g *State) []module.Link {
	var links []module.Link
	for _, key := range g.keys() {
		if _, named := d.volumes[key]; d.isSlotTask() && !named {
			continue
		}
		for _, text := range []string{g.Current[key], g.Pending[key]} {
			switch {
			case text == "":
			case key == "hookscript" || key == "cicustom":
				for field := range strings.SplitSeq(text, ",") {
					links = append(links, volumeLinks(field[strings.Index(field, "=")+1:])...)
				}
			case d.kind.isSlot(key):
				v, _ := volume.Parse(text)
				if links = append(links, volumeLinks(string(v.ID.Base()))...); !v.OwnedBy(g.VMID) {
					links = append(links, volumeLinks(string(v.ID))...)
				}
			}
		}
	}
	return links
}

// lost returns the links that the steps break by destroying, detaching or moving the guest's volumes.
func (d *Desired) lost(g *State, names []module.Link, steps []idem.Step) []module.Link {
	var links []module.Link
	for _, step := range steps {
		leaves, slots := step.Action == "delete" || step.Action == "detach", []string{step.Slot}
		if !leaves && step.Action != "move" {
			continue
		}
		if step.Slot == "" {
			slots = slices.DeleteFunc(g.keys(), func(key string) bool { return !d.kind.isSlot(key) })
		}
		for _, slot := range slots {
			if leaves {
				links = append(links, module.NamedParts(names, module.Slot, slot)...)
			}
			if v, _ := g.volumeIn(slot); v.OwnedBy(g.VMID) && !v.ID.IsCloudInit() {
				if links = append(links, volumeLinks(string(v.ID))...); leaves && !volume.IsUnused(slot) {
					links = append(links, module.Parts(names, module.Volumes)...)
				}
			}
		}
	}
	return links
}

// taken returns the links that the steps break by taking volumes from other guests.
func (r *run) taken(live *Live, steps []idem.Step) []module.Link {
	var links []module.Link
	for _, step := range steps {
		if step.Action != "take" {
			continue
		}
		p := &planner{Desired: r.Desired, caller: r.caller, live: live, questions: map[string]question{}, guest: &State{Guest: writeOf(step).guest}}
		if source, v, _ := p.referred("", *r.volumes[step.Slot].TakeFrom); source != nil && v.ID != "" {
			names, slot := r.linkNames(source.VMID, source.Name), r.volumes[step.Slot].TakeFrom.Slot
			links = slices.Concat(links, module.NamedParts(names, module.Slot, slot), module.Parts(names, module.Volumes), volumeLinks(string(v.ID)))
		}
	}
	return links
}

// volumeLinks names a file by its ID. A path, and a guest's volume, go by their last part, which all spellings share.
func volumeLinks(text string) []module.Link {
	switch id := pve.VolumeID(text); {
	case id.Owner() != 0 || strings.HasPrefix(text, "/"):
		return []module.Link{module.BaseName(path.Base(id.Name()))}
	case !id.Valid():
		return nil
	case strings.Count(text, "/") > 1: // a disk inside an OVA
		return []module.Link{module.File(id), module.File(pve.VolumeID(path.Dir(text)))}
	}
	return []module.Link{module.File(pve.VolumeID(text))}
}
