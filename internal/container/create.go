package container

import (
	"cmp"
	"slices"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

func beforeCreate(b *plan.Builder, c *plan.Creation) {
	t := b.Task
	// PVE's own default changed with 9.0, so it is always stated.
	c.Params["unprivileged"] = cmp.Or(t.Args.Str("unprivileged"), "1")
	b.Guest().Current["unprivileged"] = c.Params["unprivileged"]
	c.Changes = append(c.Changes, t.Config.Find("unprivileged").Change("unprivileged", "", c.Params["unprivileged"]))
	b.CheckFile("ostemplate", pve.VolumeID(t.Args.Str("ostemplate")))
	c.Needs = creationNeeds(b, c)
	if !t.NamesKey("rootfs") {
		b.Refuse("rootfs", "is required to create %s; give its storage and size", t.Label())
	}
}

// waitsForCreation holds back existing volumes, as PVE unpacks the template into all that is mounted at creation.
// The protection then waits too, since it would block attaching them.
func waitsForCreation(b *plan.Builder, _ *plan.Creation, e plan.Edit, all []plan.Edit) bool {
	attaches := func(e plan.Edit) bool { return option.SlotPrefix(e.Key) == "mp" && !e.Allocates }
	if e.Key != "protection" {
		return attaches(e)
	}
	return slices.ContainsFunc(all, attaches) ||
		slices.ContainsFunc(idem.Keys(b.Task.Volumes), func(slot string) bool { return b.Task.Volumes[slot].TakeFrom != nil })
}

func creationDefaults(*model.State) map[string]string {
	return map[string]string{"memory": "512", "swap": "512"}
}
