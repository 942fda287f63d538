package guest

import (
	"slices"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
)

// A VM's boot order is the one key that PVE edits by itself: it makes one up at creation,
// drops a device that is deleted, and appends a CD drive whenever that is written.

func (p *planner) orderIn(boot string) []string {
	if !p.kind.isVM() {
		return nil
	}
	return option.Words(p.fieldsOf("boot", boot)["order"])
}

func (p *planner) bootOrder() []string { return p.orderIn(p.guest.Value("boot")) }

// orderInEffect is what PVE edits, over any order that is pending.
func (p *planner) orderInEffect() []string { return p.orderIn(p.guest.Current["boot"]) }

// bootsFrom reports whether a disk is in the boot order in effect, which keeps PVE from unplugging it.
func (p *planner) bootsFrom(slot string) bool {
	if order := p.orderInEffect(); len(order) > 0 {
		return slices.Contains(order, slot)
	}
	return p.guest.Current["bootdisk"] == slot
}

// wantedOrder returns the boot order that the task gives, or nil.
func (p *planner) wantedOrder() []string {
	if s := p.settings["boot"]; s != nil {
		return option.Words(s.fields["order"])
	}
	return nil
}

func writesCD(e edit) bool {
	v, _ := volume.Parse(e.send)
	return volume.IsDisk(e.key) && v.IsCD()
}

// disturbsBoot reports whether the edits make PVE rewrite a boot order that the task gives,
// which must then wait for a request of its own.
func (p *planner) disturbsBoot(edits []edit) bool {
	have, want := p.orderInEffect(), p.wantedOrder()
	return p.settings["boot"] != nil && slices.ContainsFunc(edits, func(e edit) bool {
		return writesCD(e) && (!slices.Contains(have, e.key) || !slices.Contains(want, e.key))
	})
}

// predictBoot predicts, and describes, what PVE does to the boot order beside the edits.
func (p *planner) predictBoot(before []string, edits []edit) []idem.Change {
	order := slices.Clone(before)
	for _, e := range edits {
		switch {
		case e.key == "boot" || len(before) == 0:
			return nil
		case e.revert:
		case e.send == "":
			order = slices.DeleteFunc(order, func(device string) bool { return device == e.key })
		}
	}
	for _, e := range edits { // after the deletions, and not to an order that they have emptied
		if !e.revert && writesCD(e) && len(order) > 0 && !slices.Contains(order, e.key) {
			order = append(order, e.key)
		}
	}
	if slices.Equal(order, before) {
		return nil
	}
	old := p.guest.Value("boot")
	p.guest.set("boot", orderText(order), false)
	path, row := p.kind.locate("boot")
	return fieldChanges(path, row, p.fieldsOf("boot", old), p.fieldsOf("boot", orderText(order)))
}

func orderText(order []string) string {
	if len(order) == 0 {
		return ""
	}
	return "order=" + strings.Join(order, ";")
}

// defaultBoot is the order that PVE gives a new VM: its first disk, CD drive and interface.
func (p *planner) defaultBoot() string {
	var disk, cd, nic []string
	for _, bus := range []string{"ide", "scsi", "virtio", "sata", "net"} {
		for _, key := range p.guest.keys() {
			switch {
			case option.SlotPrefix(key) != bus:
			case bus == "net":
				nic = append(nic, key)
			case p.volumeIn(key).Props["media"] == "cdrom":
				cd = append(cd, key)
			default:
				disk = append(disk, key)
			}
		}
	}
	first := func(keys []string) []string { return keys[:min(len(keys), 1)] }
	return orderText(slices.Concat(first(disk), first(cd), first(nic)))
}

func (p *planner) reviewBoot() {
	if !p.kind.isVM() {
		return
	}
	// A creation takes any order, so a later `disk` task can bring the device. An update does not.
	updatesOrder := slices.ContainsFunc(p.steps, func(step idem.Step) bool {
		return step.Action == "update" && writeOf(step).calls[0].Params["boot"] != ""
	})
	for _, device := range p.wantedOrder() {
		switch {
		case p.guest.Value(device) != "":
		case updatesOrder:
			p.prerequisite("boot.order", "the VM has no %s; add that device, or take it out of the order", device)
		default:
			p.warn("boot.order names %s, which the VM does not have yet", device)
		}
	}
	var disks []string
	for _, key := range p.guest.keys() {
		if volume.IsDisk(key) && p.guest.Value(key) != "" && p.volumeIn(key).Props["media"] != "cdrom" {
			disks = append(disks, key)
		}
	}
	order := append(p.bootOrder(), p.guest.Value("bootdisk"))
	if len(disks) > 0 && !slices.ContainsFunc(disks, func(slot string) bool { return slices.Contains(order, slot) }) {
		p.warn("%s has disks and none is in its boot order; to boot from one, give the VM `boot: {order: [%s]}`", p.label(), disks[0])
	}
}
