// Package guest makes a module of a type of guest. It wires the packages below it together, and turns
// their outcome into results, exports and the links that order a site.
package guest

import (
	"context"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/exec"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// A Kind is all that sets one type of guest apart. Make one with NewKind.
type Kind struct {
	Name string // of its module
	task.Schema
	Rules plan.Rules

	// CheckTask finishes reading a task, with the checks that no row can state. It may be nil.
	CheckTask func(*task.Task, *option.Problems)
	// CompleteExport corrects and adds to what the option tables make of a guest's config.
	CompleteExport func(*Export)
	// SampleSlot stands for all slots in the documentation of results.
	SampleSlot string
}

// NewKind gives a kind the options of its aspects.
func NewKind(k Kind) *Kind {
	for _, aspect := range k.Rules.Aspects {
		k.AspectOptions = append(k.AspectOptions, aspect.Option())
	}
	return &k
}

// Module completes the description of a module with what the kind knows.
func (k *Kind) Module(m module.Module) *module.Module {
	m.Name, m.Options, m.Returns, m.Export = k.Name, k.Options(), k.returns(), k.Export
	m.Prepare = func(args option.Values) (module.Task, error) {
		var problems option.Problems
		t, err := k.Read(args)
		if problems.Add(err); k.CheckTask != nil {
			k.CheckTask(t, &problems)
		}
		for _, aspect := range k.Rules.Aspects {
			if aspect, ok := aspect.(plan.CheckingAspect); ok {
				aspect.Check(t, &problems)
			}
		}
		return k.Bind(t), problems.Err()
	}
	return &m
}

// Bind makes a task runnable.
func (k *Kind) Bind(t *task.Task) module.Task { return &boundTask{t, k} }

// A boundTask is a task with the kind that plans it.
type boundTask struct {
	*task.Task
	kind *Kind
}

// Run implements module.Task.
func (t *boundTask) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	out, err := exec.Run(ctx, env, t.Task, &t.kind.Rules)
	result := module.Result{Steps: out.Steps, Warnings: out.Warnings}
	result.Subject, result.Facts = t.describe(out, err)
	if o := out.Observation; env.Check && env.Cache != nil && o != nil && o.Err == nil {
		result.Links, result.Prediction = t.plannedLinks(o), t.prediction(o)
		if live := o.Found.Reading(); live != nil {
			result.Found = new(live.Guest) // a copy, so that the site does not keep every config
		}
	}
	return result, err
}

// prediction returns the guest that a preview leads to, if it differs from the one found and is more than a guess.
func (t *boundTask) prediction(o *exec.Observation) *cluster.Prediction {
	g := o.Guest
	if len(o.Steps) == 0 || g == nil || g.Assumed || g.Status == model.Absent {
		return nil
	}
	guest := g.Guest
	if o.Found == nil {
		guest.VMID = t.VMID // only the apply knows a VMID that the task does not give
	}
	return cluster.PredictGuest(o.Found, guest, g.Config, cluster.Outside{Planned: o.Predicted, Source: g.CopiedFrom, Snapshot: g.CopiedSnapshot})
}
