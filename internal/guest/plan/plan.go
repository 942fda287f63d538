// Package plan works out the steps from a guest's state to what a task wants. It is pure: it has no client,
// context or clock, and asks cluster.Answers for what the config does not tell.
package plan

import (
	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/safety"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Input is all that a plan is made from.
type Input struct {
	Task    *task.Task
	Rules   *Rules
	Root    bool // logged in as root@pam, which no token is
	Preview bool // check mode, in which an earlier task may be assumed to provide what is missing
	// WhyNotRoot is added to a refusal for want of root@pam, if the task may have been meant to log in as that.
	WhyNotRoot string

	Found    *cluster.Found // nil if there is no such guest
	AtFirst  *cluster.Found // the guest before the run's first write; nil if the run has made it
	FreeVMID int            // for a new guest
	Done     model.Ops
	Answers  *cluster.Answers
}

// A Plan is the steps still to take. It is worthless while its answers are incomplete.
type Plan struct {
	Steps     model.Ops
	Guest     *model.State   // after the steps; nil if there is none
	Pending   []string       // the options whose change waits for a restart after the steps
	Results   map[string]any // of the aspects, by option
	Predicted map[string]any // what the aspects have passed to Builder.Predict
	Warnings  []string
	Err       error // the refusals
}

// Make plans a task.
func Make(in Input) Plan {
	b := build(in, "")
	if b.stopReason != "" && !in.Answers.Incomplete() {
		b = build(in, b.stopReason) // stop first, so that every change takes effect at once
	}
	steps := b.Close()
	if len(steps) > 0 || b.Err() != nil {
		b.checkRelease()
	}
	return Plan{Steps: steps, Guest: b.Guest(), Pending: b.pendingPaths(), Results: b.results, Predicted: b.predicted, Warnings: b.Warnings(), Err: b.Err()}
}

// A Builder makes one plan. Each phase adds its steps to the gate, whose prediction lets later phases see past them.
type Builder struct {
	*safety.Gate
	Task    *task.Task
	Answers *cluster.Answers

	in        Input
	results   map[string]any
	predicted map[string]any
	// stopReason is why the guest must be stopped for this plan, if a phase has found that it must.
	stopReason string
}

// build runs the phases in their order.
func build(in Input, stopReason string) *Builder {
	gate := safety.NewGate(in.Task, model.Existing(in.Task.Traits, in.Found, in.Answers), in.Done, in.Preview)
	b := &Builder{Gate: gate, Task: in.Task, Answers: in.Answers, in: in, results: map[string]any{}, predicted: map[string]any{}, stopReason: stopReason}
	switch {
	case in.Rules.Only != nil:
		if in.Rules.Only(b); b.Guest() != nil {
			b.review()
		}
		return b
	case b.Task.State == task.Absent:
		b.planDestroy()
		return b
	case in.Found == nil:
		b.planNew()
	default:
		b.checkName()
		b.checkNoStub()
		b.checkReadable()
	}
	if b.checkUnwritable(); b.Guest() == nil || b.Err() != nil {
		return b
	}
	b.cancelPendingDeletions()
	b.dropPendingOfRemoved()
	b.planBeforePower()
	b.planStop()
	b.applyPendingDisks()
	b.planRemovals() // before a migration, which copies volumes and may rename them
	b.planMigration()
	b.finishDestructions() // a container restarts to migrate
	b.planTakes()
	b.growBeforePendingEdits()
	b.planUpdates()
	b.planMovesAndGrowth()
	for _, aspect := range b.aspects() {
		aspect.Plan(b)
	}
	b.planTemplate()
	b.planStart()
	b.finishDestructions()
	b.review()
	return b
}

// Version returns PVE's release. It is zero in a plan that is going to be made again or refused.
func (b *Builder) Version() pve.Version {
	version, err := cluster.Version().Ask(b.Answers)
	b.Require("", err)
	return version
}

// IsOlderThan reports whether PVE is known to be older than a release.
func (b *Builder) IsOlderThan(release string) bool {
	v := b.Version()
	return !v.IsZero() && !v.AtLeast(release)
}

// IsPreview reports whether the plan is only shown.
func (b *Builder) IsPreview() bool { return b.in.Preview }

// IsRoot reports whether the login is root@pam, which no token is.
func (b *Builder) IsRoot() bool { return b.in.Root }

// NeedRoot refuses an option unless the login is root@pam.
func (b *Builder) NeedRoot(path, wayRound string) {
	if !b.in.Root {
		b.Refuse(path, "PVE lets only root@pam write this, and no API token counts as root@pam, not even root's own; %s%s", wayRound, b.in.WhyNotRoot)
	}
}

// call returns a request to a path under the guest's own, as the only one of a step.
func (b *Builder) call(method string, params pve.Params, under ...any) []pve.Call {
	return []pve.Call{{Method: method, Path: b.Guest().Path(under...), Params: params}}
}

// checkRelease refuses the options that this PVE lacks. A task with nothing to do has no need to ask.
func (b *Builder) checkRelease() {
	t, args := b.Task, b.Task.Args
	if t.Slot != "" { // the arguments of a `disk` task are one entry
		_, row := t.Locate(t.Slot)
		if row.Type == option.Slots {
			args = option.Values{t.Slot: args}
		}
		args = option.Values{row.Name: args}
	}
	b.RefuseAll(t.Config.CheckRelease(args, b.Version))
	b.RefuseAll(t.AspectOptions.CheckRelease(args, b.Version))
	b.RefuseAll(t.VolumeOptions.CheckRelease(args, b.Version))
}

func (b *Builder) checkName() {
	t, g := b.Task, b.Guest()
	if t.VMID != 0 && t.Name != "" && g.Name != "" && g.Name != t.Name && !t.Allows(task.AllowRename) {
		b.Refuse("name", "%s is not called %s; check the vmid, or to rename that %s add `allow: [rename]`", g.Guest, t.Name, t.Noun())
	}
}

// checkReadable refuses a config with a slot, or a property string that the task names, which does not parse.
// The phases can then parse without looking at errors.
func (b *Builder) checkReadable() {
	t, g := b.Task, b.Guest()
	for _, key := range append(g.Slots(), idem.Keys(t.Settings)...) {
		path, row := t.Locate(key)
		for _, text := range []string{g.Current[key], g.Pending[key]} {
			if _, err := t.Parse(key, text); row.Fields != nil && err != nil {
				b.Refuse(path, "cannot read its value in PVE: %v; correct it there", err)
			}
		}
	}
}
