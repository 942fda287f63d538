package guest

import (
	"fmt"

	"idem.pve/internal/cluster"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

func (e *Export) exportVolume(slot string) {
	g := e.Guest
	if _, err := volume.Parse(g.Value(slot)); err != nil {
		e.LeaveOut(slot, "its value cannot be read: "+err.Error())
		return
	}
	v, entry := g.VolumeIn(slot), e.kind.Entry(slot, g.Value(slot))
	delete(entry, "volume")
	delete(entry, "format")
	delete(entry, "ms_cert") // PVE's note on the keys that it enrolled
	usable := true
	switch {
	case volume.IsUnused(slot):
		e.LeaveOut(slot, string(v.ID)+" is detached, and a task cannot make a volume so")
		return
	case v.ID.IsCloudInit():
		e.Put("cloud_init", map[string]any{"storage": v.Storage(), "slot": slot})
		return
	case v.IsCD():
		entry["cdrom"] = string(v.ID)
	case v.IsPath() && volume.IsMount(slot) && slot != "rootfs":
		entry["bind"] = string(v.ID)
	case v.Storage() == "":
		entry["volume"] = string(v.ID)
	case g.Owns(v):
		usable = e.describeOwn(slot, v, entry)
	default:
		usable = e.describeBorrowed(slot, v, entry)
	}
	if usable {
		e.Put(e.kind.Path(slot), entry)
	}
}

// describeOwn completes the entry of a volume that a new guest gets anew. It returns false if it has left the slot out.
func (e *Export) describeOwn(slot string, v volume.Volume, entry map[string]any) bool {
	entry["storage"] = v.Storage()
	if !volume.IsMount(slot) && v.Format() != "raw" {
		entry["format"] = v.Format()
	}
	if volume.IsFirmware(slot) {
		return true
	}
	// The config's size may be missing, or too small after a resize beside a pending edit.
	size, _ := v.Size()
	stored, err := cluster.Volume(e.Guest.Node, v.ID).Ask(e.Guest.Answers)
	if size == 0 || stored.Size-size >= volume.LargestUnit {
		size = stored.Size
	}
	if size == 0 && (!v.IsUnlimited() || v.Format() != "subvol") {
		e.leaveOutSizeless(slot, v, err)
		return false
	}
	entry["size"] = withUnit(size)
	if volume.IsDisk(slot) {
		e.Todo["clone"] = "a new VM's disks are empty; give the source to clone, or `import_from` in a disk"
	}
	return true
}

// describeBorrowed is describeOwn for a volume that is another guest's, or nobody's.
func (e *Export) describeBorrowed(slot string, v volume.Volume, entry map[string]any) bool {
	if from := e.lender(v); from != nil {
		entry["from"] = from
		return true
	}
	if _, err := cluster.Volume(e.Guest.Node, v.ID).Ask(e.Guest.Answers); err != nil && pve.KindOf(err) != pve.Denied {
		e.leaveOutSizeless(slot, v, err)
		return false
	}
	entry["volume"], e.Todo[e.kind.Path(slot)+".volume"] = string(v.ID), "no entry makes this volume, so it must exist"
	return true
}

func (e *Export) leaveOutSizeless(slot string, v volume.Volume, err error) {
	if err != nil {
		e.LeaveOut(slot, fmt.Sprintf("%s cannot be read: %v", v.ID, err))
	} else {
		e.LeaveOut(slot, string(v.ID)+" has no size")
	}
}

// lender returns the `from` that names a borrowed volume's owner and slot, or nil if it has none.
func (e *Export) lender(v volume.Volume) map[string]any {
	answers, vmid := e.Guest.Answers, e.Guest.Owner(v)
	resources, err := cluster.ClusterResources().Ask(answers)
	if err != nil {
		return nil
	}
	owner, ok := resources.Guest(vmid)
	if !ok {
		return nil
	}
	uses, _ := cluster.UsesOf(owner).Ask(answers)
	for _, use := range uses {
		if use.ID == v.ID && volume.IsSlot(use.Key) && !volume.IsUnused(use.Key) {
			return map[string]any{"guest": vmid, "slot": use.Key}
		}
	}
	return nil
}
