package plan

import (
	"slices"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Some of what a guest uses cannot go to another node: a path, a local CD, a device, or another guest's volume.

// isTiedToNode reports whether a slot holds a path or a CD that other nodes do not have.
func (b *Builder) isTiedToNode(v volume.Volume) bool {
	if v.IsPath() {
		return !pve.Text(v.Props["shared"]).Bool()
	}
	storage := b.storage(v.Storage())
	return v.IsCD() && (v.ID == "cdrom" || storage.ID != "" && !storage.Shared)
}

// clearBlockers writes those entries of the task ahead of the migration that untie a slot from the node.
func (b *Builder) clearBlockers() {
	g := b.Guest()
	for _, w := range b.wantedVolumes() {
		if !b.isTiedToNode(g.InEffect(w.Slot)) {
			continue
		}
		e := b.alterSlot(w)
		switch after, _ := volume.Parse(e.Value); {
		case after.ID == "" || b.isTiedToNode(after):
		case g.IsUp() && !e.Hot: // PVE goes by the config in effect
			b.planAgainStopped(b.Task.Path(w.Slot), "this change, without which it cannot migrate")
		case len(e.Changes) > 0:
			if g.Traits.ProtectionBlocksEdits {
				b.liftProtection(b.Task.Path(w.Slot), "changing a mount point")
			}
			b.update(slotEdit(w, e))
		}
	}
}

// checkBlockers refuses a migration to a node if the guest uses something that stays behind.
func (b *Builder) checkBlockers(node string) {
	g := b.Guest()
	there, knowsThere := b.storages("node", node)
	for _, slot := range g.Slots() {
		for _, v := range append(g.VolumesIn(slot), g.InEffect(slot)) {
			switch path, from := b.Task.Path(slot), b.storage(v.Storage()); {
			case v.IsCD() && b.isTiedToNode(v):
				b.Missing(path, "%s is only on %s, so it blocks the migration; eject it with `cdrom: none`", v.ID, g.Node)
			case b.isTiedToNode(v):
				b.Missing(path, "%s is a path on %s, so it blocks the migration; if every node has it, say `shared: true`, or else detach it", v.ID, g.Node)
			case from.ID == "": // PVE knows a storage that is hidden from the login, and will say
			case from.Shared && knowsThere && there[from.ID].ID == "":
				b.Refuse(path, "is on the shared storage %s, which node %s does not have; enable it there, or move the volume first", from.ID, node)
			case !from.Shared && (!g.Owns(v) || v.ID.Base() != ""):
				b.Refuse(path, "%s stays on %s, as it is not this guest's alone, so it blocks the migration; detach it or move it to shared storage", v.ID, g.Node)
			}
		}
	}
	b.checkSnapshotsHaveNoBlockers()
	b.checkDevicesCanMigrate()
}

func (b *Builder) checkSnapshotsHaveNoBlockers() {
	g := b.Guest()
	snapshots, err := g.Snapshots()
	b.Require("migrate", err)
	for _, name := range idem.Keys(snapshots) {
		for _, key := range idem.Keys(snapshots[name]) {
			v, _ := volume.Parse(snapshots[name][key])
			switch from := b.storage(v.Storage()); {
			case !volume.IsSlot(key):
			case v.IsCD() && b.isTiedToNode(v):
				b.Missing("migrate", "the snapshot %s has the CD %s, which is only on %s; delete the snapshot first, with idem.pve.snapshot", name, v.ID, g.Node)
			case from.ID != "" && !from.Shared && !g.Owns(v):
				b.Refuse("migrate", "the snapshot %s has %s, which is another guest's and stays on %s; delete the snapshot first, with idem.pve.snapshot", name, v.ID, g.Node)
			}
		}
	}
}

// checkDevicesCanMigrate checks a VM's devices. Whether a mapped PCI device can go while the VM runs is left for PVE to say.
func (b *Builder) checkDevicesCanMigrate() {
	g := b.Guest()
	for _, key := range idem.Keys(g.Current) {
		fields, _ := pve.ParseProps(g.Current[key], "host")
		isPortable := fields["mapping"] != "" || fields["host"] == "socket" || strings.EqualFold(fields["host"], "spice")
		switch prefix := option.SlotPrefix(key); {
		case key == "ivshmem" || slices.Contains([]string{"usb", "hostpci", "serial", "parallel"}, prefix) && !isPortable:
			if g.IsUp() || !g.HA { // HA forces a stopped VM across
				b.Missing(b.Task.Path(key), "is a device of %s, so it blocks the migration; remove it first, or use a resource mapping", g.Node)
			}
		case g.IsUp() && (prefix == "virtiofs" || prefix == "usb" && fields["mapping"] != ""):
			b.planAgainStopped("migrate", "migrating it with "+key)
		}
	}
}
