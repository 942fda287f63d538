package vm

import (
	"slices"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
)

// A VM's boot order is the one key that PVE edits by itself: it makes one up at creation,
// drops a device that is deleted, and appends a CD drive whenever that is written.

// devicesIn returns the devices of a value of `boot`.
func devicesIn(b *plan.Builder, boot string) []string {
	return option.Words(b.Task.Fields("boot", boot)["order"])
}

// orderInEffect is what PVE edits, over any order that is pending.
func orderInEffect(b *plan.Builder) []string { return devicesIn(b, b.Guest().Current["boot"]) }

// wantedOrder returns the boot order that the task gives, or nil.
func wantedOrder(b *plan.Builder) []string {
	if s := b.Task.Settings["boot"]; s != nil {
		return option.Words(s.Fields["order"])
	}
	return nil
}

func orderText(order []string) string {
	if len(order) == 0 {
		return ""
	}
	return "order=" + strings.Join(order, ";")
}

// bootsFrom reports whether a disk is in the boot order in effect, which keeps PVE from unplugging it.
func bootsFrom(b *plan.Builder, slot string) bool {
	if order := orderInEffect(b); len(order) > 0 {
		return slices.Contains(order, slot)
	}
	return b.Guest().Current["bootdisk"] == slot
}

func writesCD(e plan.Edit) bool {
	v, _ := volume.Parse(e.Send)
	return volume.IsDisk(e.Key) && v.IsCD()
}

// overwritesBoot reports whether the edits make PVE rewrite a boot order that the task gives.
func overwritesBoot(b *plan.Builder, edits []plan.Edit) bool {
	have, want := orderInEffect(b), wantedOrder(b)
	return b.Task.Settings["boot"] != nil && slices.ContainsFunc(edits, func(e plan.Edit) bool {
		return writesCD(e) && (!slices.Contains(have, e.Key) || !slices.Contains(want, e.Key))
	})
}

// bootSideEffect returns what PVE does to the boot order beside the edits, if anything.
func bootSideEffect(b *plan.Builder, edits []plan.Edit) []plan.Edit {
	before := orderInEffect(b)
	if len(before) == 0 || slices.ContainsFunc(edits, func(e plan.Edit) bool { return e.Key == "boot" }) {
		return nil
	}
	order := slices.DeleteFunc(slices.Clone(before), func(device string) bool {
		return slices.ContainsFunc(edits, func(e plan.Edit) bool { return e.Key == device && e.Deletes() })
	})
	for _, e := range edits { // after the deletions, and not to an order that they have emptied
		if e.Kind != model.Revert && writesCD(e) && len(order) > 0 && !slices.Contains(order, e.Key) {
			order = append(order, e.Key)
		}
	}
	if slices.Equal(order, before) {
		return nil
	}
	path, row := b.Task.Locate("boot")
	e := plan.SetTo("boot", orderText(order))
	e.Automatic, e.Changes = true, row.FieldChanges(path, b.Task.Fields("boot", b.Guest().Value("boot")), b.Task.Fields("boot", e.Value))
	return []plan.Edit{e}
}

// defaultBoot is the order that PVE gives a new VM: its first disk, CD drive and interface.
func defaultBoot(g *model.State) string {
	var disk, cd, nic []string
	for _, bus := range []string{"ide", "scsi", "virtio", "sata", "net"} {
		for _, key := range g.Keys() {
			switch {
			case option.SlotPrefix(key) != bus:
			case bus == "net":
				nic = append(nic, key)
			case g.VolumeIn(key).Props["media"] == "cdrom":
				cd = append(cd, key)
			default:
				disk = append(disk, key)
			}
		}
	}
	first := func(keys []string) []string { return keys[:min(len(keys), 1)] }
	return orderText(slices.Concat(first(disk), first(cd), first(nic)))
}

func reviewBoot(r plan.Review) {
	g := r.Guest()
	// A creation takes any order, so a later `disk` task can bring the device. An update does not.
	updatesOrder := slices.ContainsFunc(r.Planned().Effects(model.Set), func(e model.Effect) bool { return e.Key == "boot" && !e.Automatic })
	for _, device := range wantedOrder(r.Builder) {
		switch {
		case r.Config[device] != "":
		case updatesOrder:
			r.Missing("boot.order", "the VM has no %s; add that device, or take it out of the order", device)
		default:
			r.Warn("boot.order names %s, which the VM does not have yet", device)
		}
	}
	disks := slices.DeleteFunc(g.Slots(), func(slot string) bool {
		return !volume.IsDisk(slot) || r.Config[slot] == "" || g.VolumeIn(slot).Props["media"] == "cdrom"
	})
	order := append(devicesIn(r.Builder, r.Config["boot"]), r.Config["bootdisk"])
	if len(disks) > 0 && !slices.ContainsFunc(disks, func(slot string) bool { return slices.Contains(order, slot) }) {
		r.Warn("%s has disks and none is in its boot order; to boot from one, give the VM `boot: {order: [%s]}`", r.Task.Label(), disks[0])
	}
}
