package ha

import (
	"net/http"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// isInError reports whether HA has given up on the guest. The list of guests says so for a while after it has left HA,
// so its node is asked too.
func isInError(b *plan.Builder) bool {
	g := b.Guest()
	if !g.HAError {
		return false
	}
	status, err := cluster.Reply[cluster.Status](cluster.Activity, g.Observed.Path("status", "current"), nil).Ask(b.Answers)
	return b.Require("state", err) && status.HAError()
}

// planRecovery disables the resource, where its error state is in the way of the task's `state`. HA then stops the guest.
func planRecovery(b *plan.Builder) {
	t, g := b.Task, b.Guest()
	op := model.Op{
		Action: model.ActionUpdate, Slot: "ha", Summary: "take " + t.Label() + " out of HA's error state",
		Changes: []idem.Change{{Path: "ha.state", Before: "error", After: disabled}},
		Calls:   write(g, http.MethodPut, pve.Params{"state": disabled}), Needs: needs("state"),
		Effects: []model.Effect{{Kind: model.RequestHA, Value: disabled}},
	}
	switch {
	case !g.IsUp() && (t.WantsRunning() || t.State == task.Stopped && wantsIn(t)):
		b.Add(op)
	case g.IsUp() && t.State != task.Present && (t.State != task.Started || t.Allows(task.AllowRestart)):
		op.Changes = append(op.Changes, idem.Change{Path: "status", Before: string(g.Status), After: string(cluster.Stopped)})
		op.Effects = append(op.Effects, model.Effect{Kind: model.Stop, Asked: true, Temporary: t.WantsRunning()})
		b.Add(op)
	case t.State == task.Started || t.State == task.Present && wantsIn(t):
		b.Warn("%s is in HA's `error` state, so HA does not look after it; %s", g.Guest, wayOutOfError(g))
	}
}

func wayOutOfError(g *model.State) string {
	if g.IsUp() {
		return "HA stops a guest to get it out, so give `state: started` and `allow: [restart]`"
	}
	return "`state: started` or `state: stopped` gets it out"
}
