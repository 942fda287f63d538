package ha

import (
	"net/http"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// PlanBeforePower takes the guest out of HA, or out of its error state, so that the later steps find nothing in their way.
func (Aspect) PlanBeforePower(b *plan.Builder) {
	if wantsOut(b.Task) && b.Task.State != task.Absent {
		planLeaving(b)
	} else if isInError(b) {
		planRecovery(b)
	}
}

func planLeaving(b *plan.Builder) {
	res, err := resourceOf(b.Guest())
	if !b.Require("ha", err) || res == nil {
		return
	}
	b.Add(model.Op{
		Action: model.ActionUpdate, Slot: "ha", Summary: "take " + b.Task.Label() + " out of HA",
		Changes: []idem.Change{{Path: "ha", Before: "true", After: "false"}},
		Calls:   write(b.Guest(), http.MethodDelete, nil), Needs: needs("ha"), Effects: []model.Effect{{Kind: model.RequestHA}},
	})
}

// Plan adds the guest to HA or edits its resource. A guest that is down joins as stopped, and the start that may follow asks HA.
func (Aspect) Plan(b *plan.Builder) {
	t := b.Task
	res, err := resourceOf(b.Guest())
	if !b.Require("ha", err) {
		return
	}
	switch {
	case wantsOut(t):
		res = nil
	case res != nil:
		res["state"] = stateAfter(b.Planned(), res["state"])
		planUpdate(b, res)
	case wantsIn(t):
		res = resource{}
		planJoining(b, res)
	}
	if res != nil && res["state"] != ignored && b.StartsLater() {
		res["state"] = started
	}
	b.Report("ha", res.result())
}

// stateAfter returns the requested state that the steps so far lead to: a recovery disables it, and HA rewrites it for a shutdown.
func stateAfter(steps model.Ops, state string) string {
	for _, op := range steps {
		switch {
		case op.Has(model.RequestHA):
			state = disabled
		case op.Guest.HA && op.Action == model.ActionStop:
			state = stopped
		}
	}
	return state
}

// stateNow is the requested state that leaves the power as it is.
func stateNow(g *model.State) string {
	if g.IsUp() {
		return started
	}
	return stopped
}

func planJoining(b *plan.Builder, res resource) {
	t, g := b.Task, b.Guest()
	if g.IsTemplate() || t.Args.Bool("template") {
		b.Refuse("ha", "a template never runs, so HA has nothing to manage; leave `ha` out, or set it to false")
	}
	params, changes := edit(t, res)
	res["state"], params["state"] = stateNow(g), stateNow(g) // without one, HA would start the guest
	b.Add(model.Op{
		Action: model.ActionUpdate, Slot: "ha", Summary: "add " + t.Label() + " to HA",
		Changes: append([]idem.Change{{Path: "ha", Before: "false", After: "true"}}, changes...),
		Calls:   write(g, http.MethodPost, params), Needs: needs("ha"),
		Effects: append(checkGroup(b, res["group"]), model.Effect{Kind: model.RequestHA, Value: res["state"]}),
	})
}

func planUpdate(b *plan.Builder, res resource) {
	t, g := b.Task, b.Guest()
	params, changes := edit(t, res)
	if state := wantedState(t, g, res["state"]); state != res["state"] {
		changes = append(changes, idem.Change{Path: "ha.state", Before: res["state"], After: state})
		res["state"], params["state"] = state, state
	}
	var effects []model.Effect
	if params["group"] != "" || b.Planned().Has(model.Migrate) && t.Args.Sub("ha").Has("group") {
		effects = checkGroup(b, res["group"])
	}
	switch {
	case len(changes) == 0:
	case isInError(b):
		b.Refuse("ha", "%s is in HA's `error` state, in which PVE takes no change; %s", g.Guest, wayOutOfError(g))
	default:
		b.Add(model.Op{
			Action: model.ActionUpdate, Slot: "ha", Summary: "update HA", Changes: changes,
			Calls: write(g, http.MethodPut, params), Needs: needs("ha"),
			Effects: append(effects, model.Effect{Kind: model.RequestHA, Value: res["state"]}),
		})
	}
}

// wantedState returns the state to ask HA for. Under `present` a request stands, since a guest that has crashed, or that HA
// is about to start or stop, has a power that nobody wants kept. A guest that is to be started is left to that step.
func wantedState(t *task.Task, g *model.State, state string) string {
	if wantsIn(t) && (state == ignored || t.State == task.Stopped || t.WantsRunning() && g.IsUp()) {
		return stateNow(g)
	}
	return state
}

// edit gives the resource the task's options, and returns the parameters and the changes for that.
func edit(t *task.Task, res resource) (pve.Params, []idem.Change) {
	params, given := pve.Params{}, t.Args.Sub("ha")
	var changes []idem.Change
	var deletes []string
	for _, o := range settings {
		switch path, want := "ha."+o.Name, given.Str(o.Name); {
		case want != "" && !o.Equal(want, res[o.Name]):
			params[o.Name] = want
		case t.Unsets(path) && res[o.Name] != "":
			deletes = append(deletes, o.Name)
		default:
			continue
		}
		changes = append(changes, o.Change("ha."+o.Name, res[o.Name], params[o.Name]))
		res[o.Name] = params[o.Name]
	}
	if deletes != nil {
		params["delete"] = strings.Join(deletes, ",")
	}
	return params, changes
}
