package guest

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// noDrive is the cloud_init.storage that sets the keys without a drive to carry them.
const noDrive = "none"

// cloudInitDrive returns the drive that the task's cloud_init asks for, if it asks for one.
func (p *planner) cloudInitDrive() (volume.Want, bool) {
	args := p.args.Sub("cloud_init")
	storage, asked := args.Str("storage"), strings.ToLower(args.Str("slot"))
	if args == nil || storage == noDrive {
		return volume.Want{}, false
	}
	listed := slices.DeleteFunc(idem.Keys(p.volumes), func(slot string) bool {
		return !p.volumes[slot].CloudInit || p.volumes[slot].State != volume.Present
	})
	existing := slices.DeleteFunc(p.slots(), func(slot string) bool {
		return !p.volumeIn(slot).ID.IsCloudInit() || cmp.Or(p.volumes[slot].State, volume.Present) != volume.Present
	})
	w := volume.Want{Slot: asked, Path: "cloud_init", State: volume.Present, Storage: storage, CloudInit: true, Options: pve.Props{}}
	switch {
	case len(listed) > 0:
		if storage != "" && storage != p.volumes[listed[0]].Storage || asked != "" && asked != listed[0] {
			p.refuse("cloud_init", "disagrees with disks.%s about the cloud-init drive; keep one of the two", listed[0])
		}
		return w, false
	case len(existing) > 0:
		if w.Slot = existing[0]; asked != "" && asked != w.Slot {
			p.refuse("cloud_init.slot", "the cloud-init drive is in %s, and a VM has only one; give disks.%[1]s `state: absent` to move it", w.Slot)
		}
		return w, true
	case storage == "":
		p.checkDriveless()
		return w, false
	}
	w.Slot = p.freeCloudInitSlot(asked)
	return w, w.Slot != ""
}

// checkDriveless refuses to write cloud-init options that nothing would carry to the guest.
func (p *planner) checkDriveless() {
	if p.guest.phantom {
		return
	}
	for _, s := range p.settings {
		if strings.HasPrefix(s.path, "cloud_init") && !s.remove {
			p.prerequisite("cloud_init.storage", "the VM has no cloud-init drive, so these options would have no effect; give the storage for one")
			return
		}
	}
}

func (p *planner) freeCloudInitSlot(asked string) string {
	isFree := func(slot string) bool {
		w, named := p.volumes[slot]
		return p.guest.Value(slot) == "" && (!named || w.State != volume.Present)
	}
	if asked != "" {
		if !p.kind.isSlot(asked) || !volume.IsDisk(asked) || strings.HasPrefix(asked, "virtio") || !isFree(asked) {
			p.refuse("cloud_init.slot", "%s is no free ide, sata or scsi slot; name one that is", asked)
			return ""
		}
		return asked
	}
	for _, slot := range []string{"ide2", "ide3", "ide0", "ide1"} {
		if isFree(slot) {
			return slot
		}
	}
	p.refuse("cloud_init.slot", "all IDE slots are taken; name a free sata or scsi slot")
	return ""
}

// noteCloudInit says that a running VM will see new cloud-init options only at its next start.
func (p *planner) noteCloudInit() {
	if !p.guest.isUp() || p.did("start", "restart") {
		return
	}
	for _, step := range p.steps {
		if slices.ContainsFunc(step.Changes, func(c idem.Change) bool { return strings.HasPrefix(c.Path, "cloud_init.") }) {
			p.warn("cloud_init: the VM runs, and reads the new options when PVE next starts it; `state: restarted` does that")
			return
		}
	}
}

// reviewSnippets refuses to boot a VM whose snippet is missing: after a restart it would stay down.
func (p *planner) reviewSnippets() {
	boots := slices.ContainsFunc(p.steps, func(s idem.Step) bool { return s.Action == "start" || s.Action == "restart" })
	if !boots || p.settings["cicustom"] == nil {
		return
	}
	custom := p.fieldsOf("cicustom", p.guest.Value("cicustom"))
	for _, part := range idem.Keys(custom) {
		id := pve.VolumeID(custom[part])
		if !id.Valid() {
			continue
		}
		files, err := p.stored(p.guest.Node, id.Storage(), "snippets")
		if err != nil || files[id] {
			continue
		}
		// Without this privilege PVE lists no snippet at all.
		if sees, _ := p.holds("/storage/"+id.Storage(), "Datastore.Allocate"); sees {
			p.prerequisite("cloud_init."+part+"_data", "%s is not on node %s, so the VM could not start; check the name, or put it there with idem.pve.file", id, p.guest.Node)
		}
	}
}
