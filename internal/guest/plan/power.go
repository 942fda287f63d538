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

// planAgainStopped is for a phase that cannot do its work on a running guest.
// This plan is then thrown away, and the next begins with a shutdown.
func (b *Builder) planAgainStopped(path, what string) {
	if b.stopReason == "" {
		b.stopReason = path + ": " + b.Guest().String() + " runs, and must be stopped for " + what
	}
}

func (b *Builder) planStop() {
	switch t := b.Task; {
	case !b.Guest().IsUp():
	case t.State == task.Stopped:
		b.stop(model.Effect{Kind: model.Stop, Asked: true})
	case b.stopReason != "":
		b.stop(model.Effect{Kind: model.Stop, Asked: t.State == task.Restarted, Reason: b.stopReason, Temporary: !t.Args.Bool("template")})
	}
}

// StartsLater reports whether the guest is down, and the plan ends by starting it.
func (b *Builder) StartsLater() bool {
	stoppedForAChange := slices.ContainsFunc(b.History().Effects(model.Stop), func(e model.Effect) bool { return e.Temporary })
	return !b.Guest().IsUp() && (b.Task.WantsRunning() || stoppedForAChange)
}

// planStart brings the guest up, or restarts it, once all else is done.
func (b *Builder) planStart() {
	t, g := b.Task, b.Guest()
	var toApply []string
	if g.IsUp() && t.Allows(task.AllowRestart) {
		running := b.asRunning()
		toApply = t.PendingPaths(running, slices.DeleteFunc(running.PendingKeys(), func(key string) bool { return !t.AsksForPending(running, key) }))
	}
	switch {
	case t.WantsRunning() && g.IsTemplate():
		b.Refuse("state", "%s is a template, which cannot run; clone it instead", g.Guest)
	case !g.IsUp():
		if b.StartsLater() {
			b.Start()
		}
	case t.State == task.Restarted && !b.History().HasAction(model.ActionStart, model.ActionRestart):
		b.restart("restart " + t.Label())
	case len(toApply) > 0:
		b.restart("restart " + t.Label() + " to apply " + strings.Join(toApply, ", "))
	case t.WantsRunning() && g.Status == cluster.Paused:
		b.changePower(model.ActionStart, "resume", cluster.Running, b.resumeCalls(), model.Effect{Kind: model.Resume})
	}
}

var powerNeeds = []model.Need{{Option: "state", Privilege: "VM.PowerMgmt"}}

func (b *Builder) changePower(action model.Action, verb string, to cluster.Power, calls []pve.Call, effect model.Effect) {
	b.Add(model.Op{
		Action: action, Summary: verb + " " + b.Task.Label(), Changes: []idem.Change{{Path: "status", Before: string(b.Guest().Status), After: string(to)}},
		Calls: calls, Needs: powerNeeds, Effects: []model.Effect{effect},
	})
}

// Start adds the step that starts the guest.
func (b *Builder) Start() {
	b.changePower(model.ActionStart, "start", cluster.Running, b.statusCall("start", nil), model.Effect{Kind: model.Start})
}

func (b *Builder) stop(effect model.Effect) {
	b.changePower(model.ActionStop, "shut down", cluster.Stopped, b.shutdownCalls(), effect)
}

// restart uses PVE's reboot where it can, as that finishes the job even if we are killed.
func (b *Builder) restart(summary string) {
	calls := slices.Concat(b.shutdownCalls(), b.statusCall("start", nil))
	if b.Task.Traits.RebootPullsPlug == b.Task.Allows(task.AllowForceStop) {
		calls = slices.Concat(b.resumeCalls(), b.statusCall("reboot", b.withShutdownTimeout(pve.Params{})))
	}
	b.Add(model.Op{
		Action: model.ActionRestart, Summary: summary, Calls: calls, Needs: powerNeeds,
		Effects: []model.Effect{{Kind: model.Stop, Asked: true, Temporary: true}, {Kind: model.Start}},
	})
}

func (b *Builder) statusCall(verb string, params pve.Params) []pve.Call {
	return b.call(http.MethodPost, params, "status", verb)
}

func (b *Builder) shutdownCalls() []pve.Call {
	params := b.withShutdownTimeout(pve.Params{})
	if b.Task.Allows(task.AllowForceStop) {
		params["forceStop"] = "1"
	}
	return slices.Concat(b.resumeCalls(), b.statusCall("shutdown", params))
}

// resumeCalls resume a guest that is paused, as it could not hear a request to shut down.
func (b *Builder) resumeCalls() []pve.Call {
	if b.Guest().Status != cluster.Paused {
		return nil
	}
	return b.statusCall("resume", nil)
}

func (b *Builder) withShutdownTimeout(params pve.Params) pve.Params {
	if b.Task.Args.Has("shutdown_timeout") {
		params["timeout"] = b.Task.Args.Str("shutdown_timeout")
	}
	return params
}
