package plan

import (
	"cmp"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// wantedVolumes returns what the task asks of the slots that are to hold something.
func (b *Builder) wantedVolumes() []volume.Want {
	var wants []volume.Want
	for _, slot := range idem.Keys(b.Task.Volumes) {
		if w := b.Task.Volumes[slot]; w.State == volume.Present && (!w.IfThere || b.Guest().Latest(slot) != "") {
			if have := b.Guest().VolumeIn(slot); w.MayBeDisk && have.ID == w.CD && !have.IsCD() {
				w.Volume, w.CD = w.CD, ""
			}
			wants = append(wants, w)
		}
	}
	if implied := b.in.Rules.ImpliedVolume; implied != nil {
		if w, ok := implied(b); ok {
			wants = append(wants, w)
		}
	}
	return wants
}

// volumeEdits returns the edits that fill empty slots, swap CDs and change options. None replaces a volume.
func (b *Builder) volumeEdits() []Edit {
	var edits []Edit
	for _, w := range b.wantedVolumes() {
		var e Edit
		if b.Guest().Latest(w.Slot) != "" {
			e = b.alterSlot(w)
		} else if w.TakeFrom == nil {
			e = b.fillSlot(w)
		}
		if len(e.Changes) > 0 {
			edits = append(edits, slotEdit(w, e))
		}
	}
	return edits
}

// slotEdit completes an edit of a slot with its key and the privilege that it takes.
func slotEdit(w volume.Want, e Edit) Edit {
	e.Key, e.Privilege = w.Slot, model.ConfigureDisks
	if w.CD != "" || w.CloudInit {
		e.Privilege = "VM.Config.CDROM"
	}
	return e
}

// fillSlot returns the edit that puts something into an empty slot.
func (b *Builder) fillSlot(w volume.Want) Edit {
	path, row := b.Task.Locate(w.Slot)
	options := row.MergeFields(nil, w.Options)
	for key, text := range w.Options {
		if text != "" && row.Field(key).Fixed { // stated, in case PVE's default changes
			options[key] = text
		}
	}
	b.checkFields(w.Path, w.Slot, row, nil, options)
	var e Edit
	e.Hot = b.isHotPluggable(w.Slot)
	show := func(field, after string) {
		if after != "" {
			e.Changes = append(e.Changes, idem.Change{Path: option.Join(path, field), After: after})
		}
	}
	var send, result volume.Volume
	switch id := b.volumeToAttach(w); {
	case w.CD != "":
		b.checkMedium(w)
		e.Hot = e.Hot && w.CD != "none" // PVE fails to plug in an empty drive
		send = volume.Volume{ID: w.CD, Props: options}.With("media", "cdrom")
		result = send
		show("cdrom", string(w.CD))
	case id != "":
		send = volume.Volume{ID: id, Props: options}
		result = send.With("size", b.checkAttachment(w, id))
		show(attachmentField(w.Slot, id), string(id))
	case w.From != nil: // its lender could not be read, which is refused already
		return Edit{}
	default:
		send, result = b.allocate(w, options)
		e.Allocates, e.Params = true, b.importParams(w)
		show("storage", w.Storage)
		show("size", result.Props["size"])
		show("format", w.Format)
		show("import_from", string(w.ImportFrom))
		if w.CloudInit {
			e.Changes = []idem.Change{{Path: "cloud_init.storage", After: w.Storage}, {Path: "cloud_init.slot", After: w.Slot}}
		}
	}
	e.Changes = append(e.Changes, row.FieldChanges(path, nil, options)...)
	e.Send, e.Value = b.volumeText(w.Path, send), b.volumeText(w.Path, result)
	return e
}

// attachmentField returns the option by which a task names an existing volume or path for a slot.
func attachmentField(slot string, id pve.VolumeID) string {
	if (volume.Volume{ID: id}).IsPath() && volume.IsMount(slot) {
		return "bind"
	}
	return "volume"
}

// volumeText writes a volume for the config, and refuses a field that cannot stand in a property string.
func (b *Builder) volumeText(path string, v volume.Volume) string {
	text, err := v.Text()
	b.Require(path, err)
	return text
}

// isHotPluggable reports whether a running guest takes a new volume in the slot.
func (b *Builder) isHotPluggable(slot string) bool {
	prefix := option.SlotPrefix(slot)
	return prefix == "mp" || prefix == "unused" || (prefix == "scsi" || prefix == "virtio") && b.isHot("disk")
}

// allocate returns the request for a new volume, and what will come of it.
func (b *Builder) allocate(w volume.Want, options pve.Props) (send, result volume.Volume) {
	needsSize := w.ImportFrom == "" && !w.CloudInit && !volume.IsFirmware(w.Slot)
	if w.Storage == "" || needsSize && !w.Sized {
		b.Missing(cmp.Or(w.Path, "slot"), "%s is empty; give `storage` and `size` for a new volume, or name one that exists", w.Slot)
	} else {
		b.checkStorage(w.At("storage"), b.Guest().Node, w.Storage, w.Format)
		b.checkTemplateCanAllocate(w)
	}
	if w.Unlimited {
		b.checkUnlimited(w.At("size"), w.Storage)
	}
	send = volume.Volume{ID: volume.Request(w.Storage, w.Size), Props: options}.With("format", b.formatToSend(w))
	result = volume.Volume{ID: volume.Future(w.Storage), Props: send.Props}
	switch {
	case w.CloudInit:
		send.ID = volume.FutureCloudInit(w.Storage)
		send = send.With("format", cmp.Or(w.Format, b.cloudInitFormat(w.Storage)))
		return send, send.With("media", "cdrom")
	case w.ImportFrom != "":
		send.ID = volume.Request(w.Storage, 0)
		return send.With("import-from", string(w.ImportFrom)), result.With("size", b.checkImport(w))
	case volume.IsFirmware(w.Slot):
		send.ID = volume.Request(w.Storage, pve.GiB) // PVE wants a number, and ignores it
		return send, result
	}
	return send, result.With("size", w.Size.String())
}

// formatToSend leaves out the format of a TPM's state before PVE 9.1, where it is always raw and has no such key.
func (b *Builder) formatToSend(w volume.Want) string {
	if w.Slot != "tpmstate0" || w.Format == "" {
		return w.Format
	}
	if !b.IsOlderThan("9.1") {
		return w.Format
	}
	if w.Format != "raw" {
		b.Refuse(w.At("format"), "needs PVE 9.1 or later, and this is %s; upgrade PVE or leave it out", b.Version())
	}
	return ""
}

// alterSlot returns the edit of the options or the medium of an occupied slot. It has no changes if none is needed.
func (b *Builder) alterSlot(w volume.Want) Edit {
	t, g := b.Task, b.Guest()
	path, row := t.Locate(w.Slot)
	have := g.VolumeIn(w.Slot)
	if !b.checkOccupant(w, have) {
		return Edit{}
	}
	written, _ := volume.Parse(g.Latest(w.Slot))
	if written.ID != have.ID {
		have = written // a pending request for a volume stays a request
	}
	want := volume.Volume{ID: have.ID, Props: row.MergeFields(have.Props, w.Options)}
	b.checkFields(w.Path, w.Slot, row, have.Props, want.Props)
	if w.CD != "" && w.CD != have.ID {
		b.checkMedium(w)
		want = volume.Volume{ID: w.CD, Props: want.Props}.With("size", "").With("media", "cdrom")
	}
	e := SetTo(w.Slot, b.volumeText(w.Path, want))
	current, next, wanted := t.Fields(w.Slot, g.Current[w.Slot]), t.Fields(w.Slot, g.Latest(w.Slot)), t.Fields(w.Slot, e.Send)
	e.Changes = row.FieldChanges(path, next, wanted)
	switch pending, oldSize := g.IsPending(w.Slot), written.Props["size"]; {
	case pending && len(row.DifferingFields(current, wanted)) == 0:
		e.Kind = model.Revert
	case pending && !b.mayStayPending(w.Slot):
		e.Changes = row.FieldChanges(path, current, wanted) // a write failed half way, so its volume is sent again
	case len(e.Changes) == 0 && b.History().Affect(model.Resize, w.Slot) && oldSize != "" && oldSize != have.Props["size"]:
		// This run grew the volume after the pending edit was written, which would bring the old size back into the config.
		e.Changes = []idem.Change{{Path: path + ".size", Before: oldSize + " (pending)", After: have.Props["size"]}}
	}
	for i := range e.Changes {
		if have.IsCD() && e.Changes[i].Path == path+".volume" {
			e.Changes[i].Path = path + ".cdrom"
		}
	}
	if len(e.Changes) > 0 && e.Kind != model.Revert && volume.IsISO(have.ID) && !have.IsCD() {
		b.refuseISOAsDisk(cmp.Or(w.Path, "slot"), have.ID)
	}
	if want.Props["ms-cert"] != have.Props["ms-cert"] && !pve.Text(have.Props["pre-enrolled-keys"]).Bool() {
		b.Refuse(w.At("ms_cert"), "has no effect, as PVE enrols certificates only in a disk that was made with `pre_enrolled_keys`; remove it")
	}
	if len(e.Changes) > 0 && have.IsPath() && w.CD == "" {
		b.NeedRoot(cmp.Or(w.Path, "slot"), task.LogInAsRoot)
	}
	// PVE compares a drive's options as text, so a default that somebody spelt out is a change too.
	respelt := idem.Diff(current, wanted, func(_, before, after string) bool { return before == after })
	e.Hot = g.Traits.EditsVolumesLive && len(current) > 0 && (have.IsCD() || b.fieldsAreHot(row, respelt))
	return e
}

// checkOccupant reports whether an occupied slot holds the kind of thing that the task wants there, and refuses if not.
func (b *Builder) checkOccupant(w volume.Want, have volume.Volume) bool {
	if have.ID == option.Unknown {
		return true
	}
	id, asksForDisk := b.volumeToAttach(w), w.Storage != "" || w.Sized || w.ImportFrom != "" || w.TakeFrom != nil || w.Format != ""
	switch {
	case w.CD != "" && !have.IsCD(),
		w.CloudInit && !have.ID.IsCloudInit(),
		!w.CloudInit && asksForDisk && (have.IsCD() || have.IsPath() || have.ID.IsCloudInit()),
		id != "" && id != option.Unknown && (id != have.ID || have.IsCD() && volume.IsISO(id)):
		b.Refuse(cmp.Or(w.Path, "slot"), "%s holds %s, and an occupied slot keeps what it has; "+
			"use a free slot, or first give this one `state: detached`", w.Slot, have.ID)
		return false
	}
	if w.ImportFrom != "" && b.Guest().IsCopy() {
		b.Refuse(w.At("import_from"), "has no effect, as the clone or the backup brings its own %s; use a free slot, or leave out one of the two", w.Slot)
	}
	if size, ok := have.Size(); ok && w.PastedSize != 0 && volume.Rounded(size) != volume.Rounded(w.PastedSize) {
		b.Refuse(w.At("size"), "says %s, but %s is %s; beside a volume ID a size is only checked, so to grow it give `size` alone",
			w.PastedSize, have.ID, size)
	}
	return true
}
