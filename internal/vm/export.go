package vm

import (
	"idem.pve/internal/cluster"
	"idem.pve/internal/guest"
	"idem.pve/internal/volume"
)

func completeExport(e *guest.Export) {
	if e.Guest.Value("vmgenid") != "0" { // a new VM gets a generation ID of its own
		delete(e.Args, "vmgenid")
	}
	if cloudInit, ok := e.Args["cloud_init"].(map[string]any); ok && cloudInit["storage"] == nil {
		cloudInit["storage"] = noDrive
	}
	if e.Args["disks"] != nil || e.Args["networks"] != nil || e.Args["cloud_init"] != nil {
		e.UnsetIfAbsent("smbios1", "boot")
	} else {
		e.UnsetIfAbsent("smbios1")
	}
	if slot := unconvertedDisk(e); slot != "" {
		delete(e.Args, "template")
		e.Todo["template"] = "left out because its " + slot + " is not converted, and `template: true` would do that"
	}
}

// unconvertedDisk returns a slot of a template whose volume could be a base for linked clones and is none, or "".
func unconvertedDisk(e *guest.Export) string {
	g := e.Guest
	for _, slot := range g.Slots() {
		if v := g.VolumeIn(slot); g.IsTemplate() && !volume.IsUnused(slot) && !v.ID.IsBase() && g.OwnsData(v) {
			if storages, err := cluster.StoragesOn(g.Node).Ask(g.Answers); err != nil || volume.HasBases(storages[v.Storage()].Type) {
				return slot
			}
		}
	}
	return ""
}
