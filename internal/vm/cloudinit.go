package vm

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// noDrive is the cloud_init.storage that sets the keys without a drive to carry them.
const noDrive = "none"

// cloudInitDrive returns the drive that the task's cloud_init asks for, if it asks for one.
func cloudInitDrive(b *plan.Builder) (volume.Want, bool) {
	args := b.Task.Args.Sub("cloud_init")
	storage, asked := args.Str("storage"), strings.ToLower(args.Str("slot"))
	if args == nil || storage == noDrive {
		return volume.Want{}, false
	}
	listed := slices.DeleteFunc(idem.Keys(b.Task.Volumes), func(slot string) bool {
		return !b.Task.Volumes[slot].CloudInit || b.Task.Volumes[slot].State != volume.Present
	})
	existing := slices.DeleteFunc(b.Guest().Slots(), func(slot string) bool {
		return !b.Guest().VolumeIn(slot).ID.IsCloudInit() || cmp.Or(b.Task.Volumes[slot].State, volume.Present) != volume.Present
	})
	w := volume.Want{Slot: asked, Path: "cloud_init", State: volume.Present, Storage: storage, CloudInit: true, Options: pve.Props{}}
	switch {
	case len(listed) > 0:
		if storage != "" && storage != b.Task.Volumes[listed[0]].Storage || asked != "" && asked != listed[0] {
			b.Refuse("cloud_init", "disagrees with disks.%s about the cloud-init drive; keep one of the two", listed[0])
		}
		return w, false
	case len(existing) > 0:
		if w.Slot = existing[0]; asked != "" && asked != w.Slot {
			b.Refuse("cloud_init.slot", "the cloud-init drive is in %s, and a VM has only one; give disks.%[1]s `state: absent` to move it", w.Slot)
		}
		return w, true
	case storage == "":
		checkDriveless(b)
		return w, false
	}
	w.Slot = freeCloudInitSlot(b, asked)
	return w, w.Slot != ""
}

// checkDriveless refuses to write cloud-init options that nothing would carry to the guest.
func checkDriveless(b *plan.Builder) {
	if b.Guest().Assumed {
		return
	}
	for _, s := range b.Task.Settings {
		if strings.HasPrefix(s.Path, "cloud_init") && !s.Remove {
			b.Missing("cloud_init.storage", "the VM has no cloud-init drive, so these options would have no effect; give the storage for one")
			return
		}
	}
}

func freeCloudInitSlot(b *plan.Builder, asked string) string {
	isFree := func(slot string) bool {
		w, named := b.Task.Volumes[slot]
		return b.Guest().Value(slot) == "" && (!named || w.State != volume.Present)
	}
	if asked != "" {
		if !b.Task.IsSlot(asked) || !volume.IsDisk(asked) || strings.HasPrefix(asked, "virtio") || !isFree(asked) {
			b.Refuse("cloud_init.slot", "%s is no free ide, sata or scsi slot; name one that is", asked)
			return ""
		}
		return asked
	}
	for _, slot := range []string{"ide2", "ide3", "ide0", "ide1"} {
		if isFree(slot) {
			return slot
		}
	}
	b.Refuse("cloud_init.slot", "all IDE slots are taken; name a free sata or scsi slot")
	return ""
}

func hasCloudInitDrive(g *model.State) bool {
	return slices.ContainsFunc(g.Slots(), func(slot string) bool { return g.Value(slot) != "" && g.VolumeIn(slot).ID.IsCloudInit() })
}

// snippets returns, by option, the files that PVE builds the cloud-init drive from at each start.
func snippets(g *model.State) map[string]pve.VolumeID {
	if !hasCloudInitDrive(g) {
		return nil
	}
	custom, _ := pve.ParseProps(g.Value("cicustom"), "")
	files := map[string]pve.VolumeID{}
	for part, id := range custom {
		files["cloud_init."+part+"_data"] = pve.VolumeID(id)
	}
	return files
}

func reviewCloudInit(r plan.Review) {
	args := r.Task.Args.Sub("cloud_init")
	custom, _ := pve.ParseProps(r.Config["cicustom"], "")
	for _, by := range []struct{ snippet, replaced string }{{"user", "user password ssh_keys upgrade"}, {"network", "ipconfig nameservers searchdomain"}} {
		for name := range strings.FieldsSeq(by.replaced) {
			if args.Has(name) && custom[by.snippet] != "" {
				r.Warn("cloud_init.%s is stored, but cloud_init.%s_data replaces the data that it goes into; put it in the snippet", name, by.snippet)
			}
		}
	}
	for _, slot := range idem.Keys(args.Sub("ipconfig")) {
		key := "ipconfig" + strings.TrimPrefix(slot, "net")
		fields, _ := pve.ParseProps(r.Config[key], "")
		if idle := task.IdleGateways(fields); len(idle) > 0 && r.Changes(key) {
			r.Flaw("cloud_init.ipconfig."+slot+"."+idle[0], "needs a fixed address beside it, or PVE ignores the whole entry; give one, or `unset` this")
		}
		if r.Config[slot] == "" && args.Sub("ipconfig").Sub(slot).Str("state") != "absent" {
			r.Warn("cloud_init.ipconfig.%s is stored, but has no effect until the VM has networks.%[1]s", slot)
		}
	}
}
