package guest

import (
	"errors"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// What a slot is filled from must exist: another guest's volume, an image, a CD or a path.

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

// checkAwake refuses a source that is hibernated, since no waiting lifts that lock.
func (p *planner) checkAwake(path string, source *State) {
	if source.Lock == lockSuspended {
		p.prerequisite(path, "%s is locked (%s); %s", source.Guest, source.Lock, unlockHint(source.Guest))
	}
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
