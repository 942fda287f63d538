package container

import (
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// needs knows that PVE counts a container's unusedN among its options, and not among its disks.
func needs(_ *model.State, e plan.Edit, _ bool, common []model.Need) []model.Need {
	switch {
	case volume.IsUnused(e.Key):
		common[0].Privilege = privOptions
	case e.Kind == model.Revert && e.Key == "features": // what that takes depends on the features in effect
		common[0].Privilege = ""
	}
	return common
}

// creationNeeds returns the privileges for what only a creation sends.
func creationNeeds(b *plan.Builder, c *plan.Creation) []model.Need {
	needs := plan.AccessNeeds("ostemplate", pve.VolumeID(c.Params["ostemplate"]))
	if c.Params["unprivileged"] == "0" && b.Version().AtLeast("9.0") {
		needs = append(needs, model.Need{Option: "unprivileged", Privilege: "Sys.Modify", Paths: []string{"/"}})
	}
	return needs
}
