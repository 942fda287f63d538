package plan

import (
	"errors"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// What a slot is filled from must exist: another guest's volume, a CD or a path.

// volumeToAttach returns the existing volume or path that the task wants in a slot, or "".
func (b *Builder) volumeToAttach(w volume.Want) pve.VolumeID {
	if w.From == nil {
		return w.Volume
	}
	lender, v, ok := b.otherGuestsSlot(w.At("from"), *w.From)
	switch node := b.Guest().Node; {
	case !ok:
		return ""
	case v.ID == "":
		if w.From.Guest != option.Unknown {
			b.Missing(w.At("from"), "there is no guest %s with a volume in %s; create that first", w.From.Guest, w.From.Slot)
		}
		return option.Unknown
	case v.Props["media"] == "cdrom":
		b.Refuse(w.At("from"), "%s of %s is a CD drive; give its medium as `cdrom`", w.From.Slot, lender.Guest)
	case lender.Node != node && node != "":
		if storages, _ := cluster.StoragesOn(lender.Node).Ask(b.Answers); !storages.MayBeShared(v.Storage()) {
			b.Refuse(w.At("from"), "%s is local to %s, and this guest is on %s; put both guests on one node, or the volume on shared storage",
				v.ID, lender.Node, node)
		}
	}
	if v.IsFuture() { // an earlier entry of the site makes it
		return option.Unknown
	}
	return v.ID
}

// otherGuestsSlot returns another guest and what it has in a slot. Either may be missing; ok is false if we cannot tell.
func (b *Builder) otherGuestsSlot(path string, ref volume.Ref) (other *model.State, v volume.Volume, ok bool) {
	t, guestType := b.Task, b.Task.TypeWithSlot(ref.Slot)
	if ref.Guest == option.Unknown {
		return nil, v, true
	}
	if guestType == t.Traits.Type && !t.IsSlot(ref.Slot) {
		b.Refuse(path+".slot", "%s is no slot for a volume; give one such as scsi1 or mp0", ref.Slot)
		return nil, v, false
	}
	found, err := cluster.FinishedGuest(guestType, ref.Guest, b.Guest().Node).Ask(b.Answers)
	if !b.Require(path, err) || found == nil {
		return nil, v, err == nil
	}
	if found.VMID != 0 && found.VMID == b.Guest().VMID {
		b.Refuse(path+".guest", "is this very guest; name another")
		return nil, v, false
	}
	v, err = volume.Parse(found.Current[ref.Slot])
	// The traits count only in a handover, which is between guests of one type.
	return model.Existing(t.Traits, found, b.Answers), v, b.Require(path, err)
}

// checkAwake refuses a source that is hibernated, since no waiting lifts that lock.
func (b *Builder) checkAwake(path string, source cluster.Guest) {
	if source.IsHibernated() {
		b.Missing(path, "%s", source.LockedMessage())
	}
}

// checkAttachment checks a volume or path that is to be attached, and returns its size as far as it is known.
func (b *Builder) checkAttachment(w volume.Want, id pve.VolumeID) string {
	g, at := b.Guest(), w.At(attachmentField(w.Slot, id))
	if id == option.Unknown {
		return ""
	}
	if !id.Valid() {
		b.NeedRoot(at, task.LogInAsRoot+", or use a volume on a storage")
		return ""
	}
	if volume.IsISO(id) {
		b.refuseISOAsDisk(at, id)
		return ""
	}
	for _, slot := range g.Slots() {
		switch _, isLeaving := g.Deletes[slot]; {
		case volume.IsUnused(slot) || g.VolumeIn(slot).ID != id:
		case isLeaving && g.IsUp():
			b.planAgainStopped(at, "moving a volume to another slot")
		default:
			b.Refuse(at, "%s is already attached as %s; give that slot `state: detached` to move it here", id, slot)
		}
	}
	size := b.sizeOfExisting(at, id)
	if size != 0 && w.PastedSize != 0 && volume.Rounded(size) != volume.Rounded(w.PastedSize) {
		b.Refuse(w.At("size"), "says %s, but %s is %s; beside a volume ID a size is only checked", w.PastedSize, id, size)
	}
	return sizeText(size)
}

// refuseISOAsDisk is for a write. An older PVE or an edit by hand may have left such a line, and it may stay.
func (b *Builder) refuseISOAsDisk(path string, id pve.VolumeID) {
	b.Refuse(path, "%s is CD media, which PVE writes only as a CD; give it as `cdrom` in an ide, sata or scsi slot", id)
}

func sizeText(size pve.Size) string {
	if size == 0 {
		return ""
	}
	return size.String()
}

// sizeOfExisting returns the size of a volume that must exist, or 0 if it cannot be read.
func (b *Builder) sizeOfExisting(path string, id pve.VolumeID) pve.Size {
	node := b.Guest().Node
	if node == "" {
		return 0
	}
	info, err := cluster.Volume(node, id).Ask(b.Answers)
	switch {
	case err == nil || errors.Is(err, cluster.ErrUnanswered) || pve.KindOf(err) == pve.Denied:
	case pve.Shows(err, pve.NoSuchFile):
		b.Missing(path, "%s is not on node %s; check the ID, or create it first", id, node)
	default:
		b.Missing(path, "%s is not on node %s; check the ID, or create it first (%v)", id, node, err)
	}
	return info.Size
}

func (b *Builder) checkMedium(w volume.Want) {
	if (volume.Volume{ID: w.CD}).IsPath() {
		b.NeedRoot(w.At("cdrom"), "upload the ISO with idem.pve.file and give its volume, or "+task.LogInAsRoot)
	}
	if w.CD.Valid() && !volume.IsISO(w.CD) {
		b.Refuse(w.At("cdrom"), "%s is no ISO; give a volume such as %s:iso/NAME.iso", w.CD, w.CD.Storage())
		return
	}
	b.CheckFile(w.At("cdrom"), w.CD)
}

// CheckFile checks that an ISO or a container template is on the guest's node. at is the option that names it.
func (b *Builder) CheckFile(at string, id pve.VolumeID) {
	switch node := b.Guest().Node; {
	case !id.Valid() || node == "": // it is no file on a storage, or only the apply knows the node
	case !strings.HasPrefix(id.Name(), "iso/") && !strings.HasPrefix(id.Name(), "vztmpl/"):
		b.Refuse(at, "%s is no ISO or container template; give a volume such as local:vztmpl/NAME.tar.zst", id)
	case b.Answers.Lacks(node, id):
		b.Missing(at, "%s is not on node %s; check the name, or put it there with idem.pve.file", id, node)
	}
}
