// Package safety holds every rule that keeps a task from losing data or leaving a guest down unasked.
// A step gets into a plan only through Gate.Add, which runs all guards on it and predicts the state that follows.
package safety

import (
	"cmp"
	"slices"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
)

// stepGuards judge each step by its effects and by the state that it finds.
var stepGuards = []func(*Gate, *model.Op){
	guardPendingChanges, guardProtection, guardOtherSlots, guardSnapshots, guardBorrowers, guardDowntime, guardName, guardBackups,
}

// planGuards judge the state that the whole plan leads to.
var planGuards = []func(*Gate){guardUnusedSlots, guardStart}

// A Gate holds one plan while it is being made.
type Gate struct {
	Verdict
	task    *task.Task
	guest   *model.State
	history model.Ops // the steps done, and then those planned
	done    int
}

// NewGate starts a plan for a guest, which is nil if there is none, after the steps that the run has done.
func NewGate(t *task.Task, guest *model.State, done model.Ops, preview bool) *Gate {
	return &Gate{Verdict: Verdict{preview: preview}, task: t, guest: guest, history: slices.Clone(done), done: len(done)}
}

// Guest returns the state after the steps so far, or nil if there is no guest. Only Add may change a guest that exists.
func (g *Gate) Guest() *model.State { return g.guest }

// Draft gives a plan without a guest the one that it is going to make. The caller fills in its config.
func (g *Gate) Draft(blank *model.State) { g.guest = blank }

// History returns the steps done and those planned so far.
func (g *Gate) History() model.Ops { return g.history }

// Done returns the steps that the run has taken.
func (g *Gate) Done() model.Ops { return g.history[:g.done] }

// Planned returns the steps of this plan so far.
func (g *Gate) Planned() model.Ops { return g.history[g.done:] }

// Add puts a step into the plan. It is the only way in, so no step can skip a guard or its prediction.
func (g *Gate) Add(op model.Op) {
	if len(op.Effects) == 0 {
		panic("the step " + op.Summary + " states no effect")
	}
	g.guest.Foresee(&op)
	// A deletion that this run has left pending was judged when it was written.
	op.Losses = slices.DeleteFunc(op.Losses, func(l model.Loss) bool { return l.Cause == model.ApplyPending && g.history.Write(l.Slot) })
	if g.shutsDownToDestroy() {
		for i := range op.Losses {
			op.Losses[i].Cause = model.DestroyGuest
		}
	}
	for _, guard := range stepGuards {
		guard(g, &op)
	}
	g.guest.Apply(op.Effects...)
	g.history = append(g.history, &op)
}

// CheckPendingDestruction refuses a destruction that needs no step as it is pending already, if PVE could never carry it out.
func (g *Gate) CheckPendingDestruction(option, slot string) {
	op := &model.Op{Effects: []model.Effect{{Kind: model.Destroy, Option: option, Key: slot}}}
	g.guest.Foresee(op)
	guardOtherSlots(g, op)
	guardSnapshots(g, op)
}

// Close judges the state that the plan leads to, and returns its steps. Call it once, after the last Add.
func (g *Gate) Close() model.Ops {
	if g.guest != nil && g.guest.Status != model.Absent && !g.guest.Assumed {
		for _, guard := range planGuards {
			guard(g)
		}
	}
	return g.Planned()
}

// shutsDownToDestroy reports whether the guest runs and is to be destroyed, so that what is pending goes with it.
func (g *Gate) shutsDownToDestroy() bool { return g.task.State == task.Absent && g.guest.IsUp() }

// holder returns the guest that has the volume of a loss.
func (g *Gate) holder(l model.Loss) *model.State { return cmp.Or(l.Source, g.guest) }

// option returns the option to name for a loss. An earlier step may have made the volume an unusedN,
// and the user knows it by the slot that it is in now.
func (g *Gate) option(l model.Loss) string {
	slot := l.Slot
	if l.Option == "" && volume.IsUnused(slot) && g.guest.Exists() {
		now := model.Existing(g.guest.Traits, g.guest.Observed, nil)
		for _, other := range now.Slots() {
			if slices.ContainsFunc(now.VolumesIn(other), func(v volume.Volume) bool { return v.ID == l.Volume.ID }) {
				slot = other
			}
		}
	}
	return cmp.Or(l.Option, g.task.Path(slot))
}

// needAllow makes the step wait for the user to name a hazard in `allow`.
func needAllow(op *model.Op, hazard, reason string) {
	op.Hazards = append(op.Hazards, idem.Hazard{Name: hazard, Reason: reason})
}
