package guest

import (
	"cmp"
	"errors"
	"slices"
	"strings"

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
	e.hot = p.kind.isVM() && len(current) > 0 && (have.IsCD() || p.fieldsHot(row, current, wanted))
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

// attachment returns the existing volume or path that the task wants in a slot, or "".
func (p *planner) attachment(w volume.Want) pve.VolumeID {
	if w.From == nil {
		return w.Volume
	}
	lender, v, ok := p.referred(w.At("from"), *w.From)
	switch {
	case !ok:
		return ""
	case lender == nil || v.ID == "":
		if w.From.Guest != option.Unknown {
			p.prerequisite(w.At("from"), "there is no guest %s with a volume in %s; create that first", w.From.Guest, w.From.Slot)
		}
		return option.Unknown
	case v.Props["media"] == "cdrom":
		p.refuse(w.At("from"), "%s of %s is a CD drive; give its medium as `cdrom`", w.From.Slot, lender.Guest)
	case lender.Node != p.guest.Node && !p.isShared(lender.Node, v.Storage()) && p.guest.Node != "":
		p.refuse(w.At("from"), "%s is local to %s, and this guest is on %s; put both guests on one node, or the volume on shared storage",
			v.ID, lender.Node, p.guest.Node)
	}
	return v.ID
}

// referred returns another guest and what it has in a slot. Either may be missing; ok is false if we cannot tell.
func (p *planner) referred(path string, ref volume.Ref) (other *State, v volume.Volume, ok bool) {
	guestType := p.kind.typeOf(ref.Slot)
	if ref.Guest == option.Unknown {
		return nil, v, true
	}
	if guestType == p.kind.Type && !p.kind.isSlot(ref.Slot) {
		p.refuse(path+".slot", "%s is no slot for a volume; give one such as scsi1 or mp0", ref.Slot)
		return nil, v, false
	}
	other, err := p.other(guestType, ref.Guest, p.guest.Node)
	if !p.answered(path, err) || other == nil {
		return nil, v, err == nil
	}
	if other.VMID == p.guest.VMID {
		p.refuse(path+".guest", "is this very guest; name another")
		return nil, v, false
	}
	v, err = volume.Parse(other.Current[ref.Slot])
	return other, v, p.answered(path, err)
}

// checkAttachment checks a volume or path that is to be attached, and returns its size as far as it is known.
func (p *planner) checkAttachment(w volume.Want, id pve.VolumeID) string {
	at := w.At(p.attachmentField(w.Slot, volume.Volume{ID: id}))
	if id == option.Unknown {
		return ""
	}
	if !id.Valid() {
		p.needRoot(at, LogInAsRoot+", or use a volume on a storage")
		return ""
	}
	for _, slot := range p.slots() {
		if p.volumeIn(slot).ID != id || volume.IsUnused(slot) {
			continue
		}
		if _, leaving := p.guest.Deletes[slot]; !leaving || p.needStopped(at, "moving a volume to another slot") {
			p.refuse(at, "%s is already attached as %s; give that slot `state: detached` to move it here", id, slot)
		}
	}
	size := p.sizeOfExisting(at, id)
	if size != 0 && w.PastedSize != 0 && size != w.PastedSize && size != volume.Rounded(p.storageType(id.Storage()), w.PastedSize) {
		p.refuse(w.At("size"), "says %s, but %s is %s; beside a volume ID a size is only checked", w.PastedSize, id, size)
	}
	return sizeText(size)
}

// checkImport checks the image that a disk is to be a copy of, and returns its size as far as it is known.
func (p *planner) checkImport(w volume.Want) string {
	at, id := w.At("import_from"), w.ImportFrom
	if id == option.Unknown {
		return ""
	}
	if !id.Valid() {
		p.needRoot(at, "store the image with idem.pve.file and `content_type: import` and give its volume, or "+LogInAsRoot)
		return ""
	}
	if strings.HasPrefix(id.Name(), "import/") {
		if v := p.version(); !v.IsZero() && !v.AtLeast("8.3") {
			p.refuse(at, "needs PVE 8.3 or later for `import` content, and this is %s; upgrade, or import by absolute path as root@pam", v)
			return ""
		}
		if strings.Count(id.Name(), "/") > 1 { // a disk inside an OVA has no entry of its own
			return ""
		}
	}
	return sizeText(p.sizeOfExisting(at, id))
}

func sizeText(size pve.Size) string {
	if size == 0 {
		return ""
	}
	return size.String()
}

// sizeOfExisting returns the size of a volume that must exist, or 0 if it cannot be read.
func (p *planner) sizeOfExisting(path string, id pve.VolumeID) pve.Size {
	if p.guest.Node == "" {
		return 0
	}
	size, err := p.volumeSize(p.guest.Node, id)
	switch {
	case err == nil || errors.Is(err, errUnasked) || pve.KindOf(err) == pve.Denied:
	case strings.Contains(err.Error(), "failed - no format"): // how PVE says that a file is missing
		p.prerequisite(path, "%s is not on node %s; check the ID, or create it first", id, p.guest.Node)
	default:
		p.prerequisite(path, "%s is not on node %s; check the ID, or create it first (%v)", id, p.guest.Node, err)
	}
	return size
}

func (p *planner) checkMedium(w volume.Want) {
	if (volume.Volume{ID: w.CD}).IsPath() {
		p.needRoot(w.At("cdrom"), "upload the ISO with idem.pve.file and give its volume, or "+LogInAsRoot)
	}
	p.checkFile(w.At("cdrom"), w.CD)
}

// checkFile checks that an ISO or a container template is there.
func (p *planner) checkFile(path string, id pve.VolumeID) {
	content, _, _ := strings.Cut(id.Name(), "/")
	if !id.Valid() || p.guest.Node == "" {
		return
	}
	if content != "iso" && content != "vztmpl" {
		p.refuse(path, "%s is no ISO or container template; give a volume such as local:vztmpl/NAME.tar.zst", id)
		return
	}
	files, err := p.stored(p.guest.Node, id.Storage(), content)
	if !errors.Is(err, errUnasked) && pve.KindOf(err) != pve.Denied && !files[id] {
		p.prerequisite(path, "%s is not on node %s; check the name, or put it there with idem.pve.file", id, p.guest.Node)
	}
}
