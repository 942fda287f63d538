package safety

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
)

// guardBorrowers needs `break_mounts` for each further use of a volume that the step destroys, renames or rolls back.
func guardBorrowers(g *Gate, op *model.Op) {
	// Nobody else knows yet of a volume that this run has made.
	hasOnlyNewVolumes := g.history.Has(model.Create) && !g.history.Has(model.Take)
	for _, l := range op.Losses {
		if v := l.Volume; !v.IsFuture() && v.Storage() != "" && !v.ID.IsCloudInit() && (!hasOnlyNewVolumes || !g.guest.Owns(v)) {
			g.checkUsers(op, l)
		}
	}
}

func (g *Gate) checkUsers(op *model.Op, l model.Loss) {
	holder, path, id := g.holder(l), g.option(l), l.Volume.ID
	users, err := g.guest.Answers.UsersOf(g.guest.Node, id)
	if !g.Require(path, err) {
		return
	}
	g.warnings = append(g.warnings, users.Warnings...)
	doing, known := cmp.Or(causes[l.Cause].doing, "destroying "+holder.String()), len(op.Hazards)
	takes := cmp.Or(causes[l.Cause].takes, "it")
	for _, use := range users.Uses {
		// What a borrower has detached is of no use to it, but the owner's unusedN is still the owner's.
		isLeftOver := volume.IsUnused(use.Key) && use.Guest.VMID != holder.Owner(l.Volume)
		// The guest's own slots have guardOtherSlots. Its devices, args and raw lines lose the volume as another guest's do.
		isOwn := (use.Guest.VMID == g.guest.VMID || use.Guest.VMID == holder.VMID) && (volume.IsSlot(use.Key) || causes[l.Cause].takesAllSlots)
		if !isOwn && !isLeftOver {
			needAllow(op, task.AllowBreakMounts, fmt.Sprintf("%s: %s is used by %s, and %s would take %s away", path, id, use, doing, takes))
		}
	}
	// Its owner may be no guest at all, as with a CSI driver's volumes.
	if len(op.Hazards) == known && !holder.Owns(l.Volume) {
		needAllow(op, task.AllowBreakMounts, fmt.Sprintf("%s: %s is only borrowed, and %s would take %s away from its owner", path, id, doing, takes))
	}
	var clones []string
	for _, use := range users.Clones {
		clones = append(clones, use.Guest.String())
	}
	if slices.Sort(clones); len(clones) > 0 {
		g.Missing(path, "%s is the base of linked clones, which PVE will not break; first remove %s", id, strings.Join(slices.Compact(clones), ", "))
	}
}
