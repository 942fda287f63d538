package plan

import (
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planDestroy removes the guest, if it is there and is the one that the task means.
func (b *Builder) planDestroy() {
	t, g := b.Task, b.Guest()
	if g == nil || b.mayBeAnotherGuest() {
		return
	}
	if b.checkReadable(); g.IsHibernated() {
		b.Refuse("state", "%s", g.LockedMessage())
	}
	op := model.Op{
		Action: model.ActionDelete, Summary: "destroy " + t.Label(), Changes: b.destructionChanges(),
		// Without purge, PVE refuses a guest that HA manages, and leaves backup jobs to whoever gets the VMID next.
		Calls: b.call(http.MethodDelete, pve.Params{"purge": "1"}),
		Needs: []model.Need{{Option: "state", Privilege: "VM.Allocate"}}, Effects: []model.Effect{{Kind: model.DestroyGuest}},
	}
	if t.Name == "" {
		op.Summary = "destroy " + g.String() // a freed VMID is reused, so show who has it
	}
	if b.planBeforePower(); g.IsUp() {
		b.stop(model.Effect{Kind: model.Stop, Asked: true})
	}
	b.liftProtectionToDestroy()
	b.Add(op)
}

// destructionChanges show which guest is meant, and what goes with it.
func (b *Builder) destructionChanges() []idem.Change {
	t, g := b.Task, b.Guest()
	changes := []idem.Change{{Path: "state", Before: task.Present, After: task.Absent}}
	show := func(path, before string) {
		if before != "" {
			changes = append(changes, idem.Change{Path: path, Before: before})
		}
	}
	show("node", g.Node)
	show("pool", g.Pool)
	show("tags", t.Config.Find("tags").Show(g.Current["tags"]))
	if g.IsTemplate() {
		show("template", "true")
	}
	if g.HA {
		show("ha", task.Present)
	}
	show("snapshots", b.snapshotNames())
	for _, slot := range g.Slots() {
		for _, v := range g.VolumesIn(slot) {
			if g.Owns(v) {
				show(t.Path(slot)+".volume", string(v.ID))
			}
		}
	}
	return changes
}

// snapshotNames lists the guest's snapshots for a diff, or gives "" if it has none.
func (b *Builder) snapshotNames() string {
	g := b.Guest()
	snapshots, err := cluster.SnapshotListOf(g.Guest, g.Digest).Ask(b.Answers)
	switch {
	case err != nil:
		return "(cannot be read)"
	case len(snapshots) == 0:
		return ""
	}
	names := make([]string, len(snapshots))
	for i, snapshot := range snapshots {
		names[i] = snapshot.Name
	}
	return "[" + strings.Join(names, ", ") + "]"
}

// mayBeAnotherGuest reports, with a warning, whether the guest differs from what the task says of the one to destroy.
// By name it may be the namesake of the guest that an earlier run has removed.
func (b *Builder) mayBeAnotherGuest() bool {
	switch t, g := b.Task, b.Guest(); {
	case t.Name != "" && g.Name != t.Name:
		b.Warn("%s is not called %s, so it is left alone", g.Guest, t.Name)
		return true
	case t.VMID != 0 || len(b.Done()) > 0:
		return false
	case t.Args.Has("node") && !strings.EqualFold(t.Node, g.Node) && !g.HA:
		b.Warn("%s is on %s and not on %s, so it is left alone; to remove it there, give its vmid or leave out `node`", g.Guest, g.Node, t.Args.Str("node"))
		return true
	}
	return slices.ContainsFunc(b.aspects(), func(aspect Aspect) bool {
		identifying, ok := aspect.(IdentifyingAspect)
		return ok && identifying.MayBeNamesake(b)
	})
}
