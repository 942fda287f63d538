package vm

import (
	"cmp"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// beforeRestore completes the request, and makes of the archive's config what PVE will.
func beforeRestore(b *plan.Builder, c *plan.Creation) {
	t, g := b.Task, b.Guest()
	c.Params["archive"] = t.Restore.Str("archive")
	if t.Restore.Has("storage") {
		c.Params["storage"] = t.Restore.Str("storage")
	}
	if g.IsTemplate() && t.Args.Has("template") && !t.Args.Bool("template") {
		c.Params["template"] = "0"
		delete(g.Current, "template")
	}
	for _, slot := range g.Slots() {
		restoreDrive(b, c, slot)
	}
	if id := g.Current["vmgenid"]; id != "" && id != "0" {
		g.Current["vmgenid"] = option.Unknown
	}
	if smbios := g.Current["smbios1"]; smbios != "" && t.Restore.Bool("unique") {
		fields, _ := pve.ParseProps(smbios, "")
		fields["uuid"] = option.Unknown
		g.Current["smbios1"], _ = fields.Format("")
	}
	for _, key := range g.Keys() {
		if path := mappingPath(key, g.Current[key]); path != "" {
			c.Needs = append(c.Needs, model.Need{Option: "restore", Privilege: "Mapping.Use", Paths: []string{path}})
		}
		if isHostDevice(key, t.Fields(key, g.Current[key])) {
			b.NeedRoot("restore", "the archive's "+t.Path(key)+" is a device of the node, so log in as root@pam with its password")
		}
	}
}

// restoreDrive predicts what becomes of one slot, and warns if its data is not in the archive.
func restoreDrive(b *plan.Builder, c *plan.Creation, slot string) {
	g, storage := b.Guest(), b.Task.Restore.Str("storage")
	disk, isArchived := g.RestoredFrom.Disks[slot]
	switch v := g.VolumeIn(slot); {
	case v.Props["backup"] != "" && !pve.Text(v.Props["backup"]).Bool():
		b.Warn("restore: %s (%s) was not backed up, so the restored VM lacks it; PVE notes its line in the description", b.Task.Path(slot), v.ID)
		g.Current["description"] = strings.TrimPrefix(g.Current["description"]+"\n"+slot+": "+g.Current[slot], "\n")
		delete(g.Current, slot)
	case isArchived:
		b.RestoreVolume(c, slot, cmp.Or(storage, disk.Storage, "local"), disk.Format)
	case v.ID.IsCloudInit():
		b.RestoreVolume(c, slot, cmp.Or(storage, v.Storage()), v.Format())
	case !v.IsCD():
		b.Warn("restore: %s was not backed up, and the restored VM still names the original's volume %s there; detach it before a start",
			b.Task.Path(slot), v.ID)
	}
}

// isHostDevice reports whether a key passes a device through without a resource mapping, which only root@pam may restore.
func isHostDevice(key string, fields pve.Props) bool {
	prefix := option.SlotPrefix(key)
	return (prefix == "hostpci" || prefix == "usb") && fields["host"] != "" && !strings.EqualFold(fields["host"], "spice")
}
