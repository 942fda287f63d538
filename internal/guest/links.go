package guest

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Links implements module.Task.
func (t *boundTask) Links() module.Links {
	links := t.linksAs(t.VMID, t.Name)
	t.addReferences(&links, nil)
	if t.Slot != "" {
		links.Provides = append(links.Provides, module.Parts(t.guestLinks(t.VMID, t.Name), module.Config)...)
	}
	return links
}

// guestLinks returns the links to the guest. Namesakes are different guests, so the VMID comes first.
func (t *boundTask) guestLinks(vmid int, name string) []module.Link {
	var names []module.Link
	if vmid != 0 {
		names = append(names, module.GuestByVMID(vmid))
	}
	if name != "" || vmid == 0 {
		names = append(names, module.Guest(t.Traits.Type, name))
	}
	return names
}

// linksAs returns the links to what the task manages, if its guest has that VMID and name.
func (t *boundTask) linksAs(vmid int, name string) module.Links {
	ref, names, slots := cmp.Or(t.Name, strconv.Itoa(t.VMID)), t.guestLinks(vmid, name), idem.Keys(t.Volumes)
	links := module.Links{
		Manages: module.NamedParts(names[:1], module.Slot, slots...), Provides: module.NamedParts(names[1:], module.Slot, slots...),
		Forbids: t.forbids(names),
	}
	for _, slot := range slots {
		if w := t.Volumes[slot]; w.State == volume.Present && !w.IfThere && t.State != task.Absent {
			links.Provides = append(links.Provides, module.NamedParts(names, module.OccupiedSlot, slot)...)
		}
	}
	if len(names) > 1 {
		links.ByName, links.ByVMID = names[1], names[0]
	}
	if t.Slot == "" {
		links.Label, links.Removes = t.kind.Name+" "+ref, t.State == task.Absent
		links.Manages, links.Provides = append(links.Manages, names[0]), append(links.Provides, names[1:]...)
		return links
	}
	links.Label, links.Needs = "disk "+ref+"/"+slots[0], names[:1:1]
	switch w := t.Volumes[slots[0]]; {
	case w.State != volume.Present:
		links.TakesAway = module.NamedParts(names, module.Slot, w.Slot)
	case volume.IsUnused(w.Slot):
	case volume.IsFirmware(w.Slot) || w.Slot == "rootfs" || w.CloudInit || w.From != nil || w.Volume.Owner() != 0 && w.Volume.Owner() != vmid:
		links.Provides = append(links.Provides, module.Parts(names, module.AddedDisk)...)
	default:
		links.Provides = append(links.Provides, module.Parts(names, module.AddedDisk, module.PrunableDisk)...)
	}
	return links
}

// forbids returns what the task would undo, on this run or the next, if another entry did it to the guest.
func (t *boundTask) forbids(names []module.Link) map[module.Link]string {
	if t.State == task.Absent {
		return map[module.Link]string{names[0].With(module.AddedDisk, ""): "which removes its guest; take this entry out, or give it `state: absent`"}
	}
	reasons := map[module.Link]string{}
	for _, name := range names {
		if t.PrunesAmong(t.kind.SampleSlot) {
			reasons[name.With(module.PrunableDisk, "")] = "whose `prune` would detach it on every run; move it into that entry, or drop `prune`"
		}
		for slot, w := range t.Volumes {
			if volume.IsUnused(slot) && w.State != volume.Present && w.Volume == "" {
				reasons[name.With(module.DetachedVolume, "")] = "which destroys an unusedN, where the volume that it detaches may land; give that one its `volume`"
			}
		}
	}
	return reasons
}

// addReferences adds the files, guests and volumes that the task names. g is the guest, if it is known to exist.
func (t *boundTask) addReferences(links *module.Links, g *model.State) {
	// What the guest has already need not be provided first; it only must not be taken away before this task.
	refer := func(has bool, names ...module.Link) {
		if has || links.Removes {
			links.Uses = append(links.Uses, names...)
		} else {
			links.Needs = append(links.Needs, names...)
		}
	}
	for _, key := range idem.Keys(t.Settings) {
		refer(false, fileLinks(key, t.Settings[key].Text)...)
		for _, field := range idem.Keys(t.Settings[key].Fields) {
			refer(false, fileLinks(key, t.Settings[key].Fields[field])...)
		}
	}
	if t.Clone != nil {
		source := []module.Link{module.Guest(t.Traits.Type, t.Clone.Str("source"))}
		if refer(g != nil, source...); g == nil && !links.Removes {
			refer(false, module.Parts(source, module.Config, module.Volumes)...)
			if name := t.Clone.Str("snapname"); name != "" {
				refer(false, module.NamedParts(source, module.Snapshot, name)...)
			}
		}
	}
	if archive := pve.VolumeID(t.Restore.Str("archive")); archive.Valid() {
		refer(g != nil, module.File(archive))
		// A backup of the task's own VMID comes after it, since it needs the guest.
		if original := cluster.BackedUpVMID(archive); g == nil && !links.Removes && original != 0 && original != t.VMID {
			refer(false, module.GuestByVMID(original).With(module.Backups, ""))
		}
	}
	for _, slot := range idem.Keys(t.Volumes) {
		w := t.Volumes[slot]
		has := w.State != volume.Present || g != nil && g.Latest(slot) != ""
		refer(w.State != volume.Present, volumeLinks(string(w.CD))...)
		for _, id := range []pve.VolumeID{w.Volume, w.ImportFrom} {
			refer(has, volumeLinks(string(id))...)
			if owner := pve.VolumeID("any:" + path.Base(id.Name())).Owner(); owner != 0 && owner != t.VMID {
				refer(has, module.GuestByVMID(owner))
			}
		}
		for _, ref := range []*volume.Ref{w.From, w.TakeFrom} {
			if ref != nil {
				other := module.Guest(t.TypeWithSlot(ref.Slot), ref.Guest)
				refer(has, other, other.With(module.Slot, ref.Slot))
			}
		}
	}
}

// fileLinks returns the links to the snippets and container templates in the value of a key that is no slot.
func fileLinks(key, value string) []module.Link {
	var links []module.Link
	for _, id := range cluster.VolumesNamed(key, value) {
		if folder := path.Dir(id.Name()); id.Valid() && (folder == "snippets" || folder == "vztmpl") {
			links = append(links, module.File(id))
		}
	}
	return links
}

// volumeLinks names a file by its ID. A path, and a guest's volume, go by their last part, which all spellings share.
func volumeLinks(text string) []module.Link {
	switch id := pve.VolumeID(text); {
	case id.Owner() != 0 || strings.HasPrefix(text, "/") || id.Valid() && !strings.Contains(text, "/"):
		return []module.Link{module.BaseName(path.Base(id.Name()))}
	case !id.Valid():
		return nil
	case strings.Count(text, "/") > 1: // a disk inside an OVA
		return []module.Link{module.File(id), module.File(pve.VolumeID(path.Dir(text)))}
	}
	return []module.Link{module.File(pve.VolumeID(text))}
}
