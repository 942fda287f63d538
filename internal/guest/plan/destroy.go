package plan

import (
	"net/http"
	"slices"
	"strings"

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
		Action: model.ActionDelete, Summary: "destroy " + t.Label(), Changes: []idem.Change{{Path: "state", Before: task.Present, After: task.Absent}},
		// Without purge, PVE refuses a guest that HA manages, and leaves backup jobs to whoever gets the VMID next.
		Calls: b.call(http.MethodDelete, pve.Params{"purge": "1"}),
		Needs: []model.Need{{Option: "state", Privilege: "VM.Allocate"}}, Effects: []model.Effect{{Kind: model.DestroyGuest}},
	}
	if t.Name == "" {
		op.Summary = "destroy " + g.String() // a freed VMID is reused, so show who has it
	}
	for _, slot := range g.Slots() {
		for _, v := range g.VolumesIn(slot) {
			if g.Owns(v) {
				op.Changes = append(op.Changes, idem.Change{Path: t.Path(slot) + ".volume", Before: string(v.ID)})
			}
		}
	}
	if b.planBeforePower(); g.IsUp() {
		b.stop(model.Effect{Kind: model.Stop, Asked: true})
	}
	b.liftProtectionToDestroy()
	b.Add(op)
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
