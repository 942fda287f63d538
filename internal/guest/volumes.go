package guest

import (
	"cmp"
	"slices"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// slots returns the guest's slots that hold something, pending or not.
func (p *planner) slots() []string {
	return slices.DeleteFunc(p.guest.keys(), func(key string) bool { return !p.kind.isSlot(key) })
}

// volumeIn returns what a slot holds, even if that or its removal is pending.
func (p *planner) volumeIn(slot string) volume.Volume {
	v, err := p.guest.volumeIn(slot)
	if err != nil {
		path, _ := p.kind.locate(slot)
		p.refuse(path, "cannot read its value in PVE: %v; correct it there", err)
	}
	return v
}

// volumesIn is volumeIn, and the volume in effect too if that is another.
func (p *planner) volumesIn(slot string) []volume.Volume {
	if old, ok := p.guest.replaced(slot); ok {
		return []volume.Volume{old, p.volumeIn(slot)}
	}
	return []volume.Volume{p.volumeIn(slot)}
}

// wants returns what the task asks of the slots that are to hold something, the cloud-init drive included.
func (p *planner) wants() []volume.Want {
	var wants []volume.Want
	for _, slot := range idem.Keys(p.volumes) {
		if w := p.volumes[slot]; w.State == volume.Present && (!w.IfThere || p.guest.latest(slot) != "") {
			wants = append(wants, w)
		}
	}
	if w, ok := p.cloudInitDrive(); ok {
		wants = append(wants, w)
	}
	return wants
}

// volumeEdits returns the edits that fill empty slots, swap CDs and change options. None replaces a volume.
func (p *planner) volumeEdits() []edit {
	var edits []edit
	for _, w := range p.wants() {
		var e edit
		if p.guest.latest(w.Slot) != "" {
			e = p.alter(w)
		} else if w.TakeFrom == nil {
			e = p.fill(w)
		}
		if len(e.changes) > 0 {
			e.key, e.privilege = w.Slot, "VM.Config.Disk"
			e.path, _ = p.kind.locate(w.Slot)
			if w.CD != "" || w.CloudInit {
				e.privilege = "VM.Config.CDROM"
			}
			edits = append(edits, e)
		}
	}
	return edits
}

// fill puts something into an empty slot.
func (p *planner) fill(w volume.Want) edit {
	path, row := p.kind.locate(w.Slot)
	options := merge(row, nil, w.Options)
	for key, text := range w.Options {
		if text != "" && fieldRow(row, key).Fixed { // stated, in case PVE's default changes
			options[key] = text
		}
	}
	p.checkFields(w.Path, w.Slot, row, nil, options)
	e := edit{hot: p.plugsHot(w.Slot)}
	show := func(field, after string) {
		if after != "" {
			e.changes = append(e.changes, idem.Change{Path: option.Join(path, field), After: after})
		}
	}
	send, result := volume.Volume{Props: options}, volume.Volume{Props: options}
	switch id := p.attachment(w); {
	case w.CD != "":
		p.checkMedium(w)
		e.hot = e.hot && w.CD != "none" // PVE fails to plug in an empty drive
		send = volume.Volume{ID: w.CD, Props: options}.With("media", "cdrom")
		result = send
		show("cdrom", string(w.CD))
	case id != "":
		send.ID = id
		result = send.With("size", p.checkAttachment(w, id))
		show(p.attachmentField(w.Slot, send), string(id))
	case w.From != nil:
		return edit{}
	default:
		send, result = p.allocate(w, options)
		e.allocates = true
		show("storage", w.Storage)
		show("size", result.Props["size"])
		show("format", w.Format)
		show("import_from", string(w.ImportFrom))
		if w.CloudInit {
			e.changes = []idem.Change{{Path: "cloud_init.storage", After: w.Storage}, {Path: "cloud_init.slot", After: w.Slot}}
		}
	}
	e.changes = append(e.changes, fieldChanges(path, row, nil, options)...)
	e.send, e.result = p.text(w.Path, send), p.text(w.Path, result)
	return e
}

func (p *planner) attachmentField(slot string, v volume.Volume) string {
	if v.IsPath() && volume.IsMount(slot) {
		return "bind"
	}
	return "volume"
}

func (p *planner) text(path string, v volume.Volume) string {
	text, err := v.Text()
	p.answered(path, err)
	return text
}

// plugsHot reports whether a running guest takes a new volume in the slot.
func (p *planner) plugsHot(slot string) bool {
	prefix := option.SlotPrefix(slot)
	return prefix == "mp" || prefix == "unused" || (prefix == "scsi" || prefix == "virtio") && p.isHot("disk")
}

// allocate returns the request for a new volume, and what will come of it.
func (p *planner) allocate(w volume.Want, options pve.Props) (send, result volume.Volume) {
	switch needsSize := w.ImportFrom == "" && !w.CloudInit && !volume.IsFirmware(w.Slot); {
	case w.Storage == "" || needsSize && !w.Sized:
		p.prerequisite(cmp.Or(w.Path, "slot"), "%s is empty; give `storage` and `size` for a new volume, or name one that exists", w.Slot)
	default:
		p.checkStorage(w.At("storage"), p.guest.Node, w.Storage, w.Format)
	}
	send = volume.Volume{ID: volume.Request(w.Storage, w.Size), Props: options}.With("format", p.formatToSend(w))
	result = volume.Volume{ID: volume.Future(w.Storage), Props: send.Props}
	switch {
	case w.CloudInit:
		send.ID = volume.FutureCloudInit(w.Storage)
		return send, send.With("media", "cdrom")
	case w.ImportFrom != "":
		send.ID = volume.Request(w.Storage, 0)
		return send.With("import-from", string(w.ImportFrom)), result.With("size", p.checkImport(w))
	case volume.IsFirmware(w.Slot):
		send.ID = volume.Request(w.Storage, pve.GiB) // PVE wants a number, and ignores it
		return send, result
	}
	return send, result.With("size", w.Size.String())
}

// formatToSend leaves out the format of a TPM's state before PVE 9.1, where it is always raw and has no such key.
func (p *planner) formatToSend(w volume.Want) string {
	if w.Slot != "tpmstate0" || w.Format == "" {
		return w.Format
	}
	v := p.version()
	if v.IsZero() || v.AtLeast("9.1") {
		return w.Format
	}
	if w.Format != "raw" {
		p.refuse(w.At("format"), "needs PVE 9.1 or later, and this is %s; upgrade PVE or leave it out", v)
	}
	return ""
}

// alter changes the options or the medium of an occupied slot.
func (p *planner) alter(w volume.Want) edit {
	g, have := p.guest, p.volumeIn(w.Slot)
	path, row := p.kind.locate(w.Slot)
	if !p.fits(w, have) {
		return edit{}
	}
	if written, _ := volume.Parse(g.latest(w.Slot)); written.ID != have.ID {
		have = written // a pending request stays one
	}
	want := volume.Volume{ID: have.ID, Props: merge(row, have.Props, w.Options)}
	p.checkFields(w.Path, w.Slot, row, have.Props, want.Props)
	if w.CD != "" && w.CD != have.ID {
		p.checkMedium(w)
		want = volume.Volume{ID: w.CD, Props: want.Props}.With("size", "").With("media", "cdrom")
	}
	text := p.text(w.Path, want)
	current, next, wanted := p.fieldsOf(w.Slot, g.Current[w.Slot]), p.fieldsOf(w.Slot, g.latest(w.Slot)), p.fieldsOf(w.Slot, text)
	e := edit{send: text, result: text, changes: fieldChanges(path, row, next, wanted)}
	if pending := g.IsPending(w.Slot); pending && len(differing(row, current, wanted)) == 0 {
		e.revert = true
	} else if pending && !p.holdsBack(w.Slot) {
		e.changes = fieldChanges(path, row, current, wanted) // a write failed half way: send its volume again
	}
	for i := range e.changes {
		if have.IsCD() && e.changes[i].Path == path+".volume" {
			e.changes[i].Path = path + ".cdrom"
		}
	}
	if len(e.changes) > 0 && have.IsPath() && w.CD == "" {
		p.needRoot(cmp.Or(w.Path, "slot"), LogInAsRoot)
	}
	// PVE compares a drive's options as text, so a default that somebody spelt out is a change too.
	respelt := idem.Diff(current, wanted, func(_, before, after string) bool { return before == after })
	e.hot = p.kind.isVM() && len(current) > 0 && (have.IsCD() || p.fieldsHot(row, respelt))
	return e
}

// fits reports whether an occupied slot holds the kind of thing that the task wants there, and refuses if not.
func (p *planner) fits(w volume.Want, have volume.Volume) bool {
	if have.ID == option.Unknown {
		return true
	}
	id, asksForDisk := p.attachment(w), w.Storage != "" || w.Sized || w.ImportFrom != "" || w.TakeFrom != nil || w.Format != ""
	switch {
	case w.CD != "" && !have.IsCD(),
		w.CloudInit && !have.ID.IsCloudInit(),
		!w.CloudInit && asksForDisk && (have.IsCD() || have.IsPath() || have.ID.IsCloudInit()),
		id != "" && id != option.Unknown && id != have.ID:
		p.refuse(cmp.Or(w.Path, "slot"), "%s holds %s, and an occupied slot keeps what it has; "+
			"use a free slot, or first give this one `state: detached`", w.Slot, have.ID)
		return false
	}
	if w.ImportFrom != "" && p.guest.origin != nil {
		p.refuse(w.At("import_from"), "has no effect, as the clone brings its own %s; use a free slot, or leave out one of the two", w.Slot)
	}
	if size, ok := have.Size(); ok && w.PastedSize != 0 && size != w.PastedSize {
		p.refuse(w.At("size"), "says %s, but %s is %s; beside a volume ID a size is only checked, so to grow it give `size` alone",
			w.PastedSize, have.ID, size)
	}
	return true
}
