package exec

import (
	"context"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// An Observation is one reading of the guest and the plan that follows from it.
// The two are made together, because only planning shows which further facts must be read.
type Observation struct {
	Found   *cluster.Found // nil if there is no such guest
	Answers *cluster.Answers
	plan.Plan
}

// maxRereads is how often we read again because one reading contradicts another.
const maxRereads = 5

// Observe implements idem.Resource. It waits out locks.
func (r *run) Observe(ctx context.Context, done []idem.Step) (*Observation, error) {
	for rereads := 0; ; {
		found, freeVMID, err := r.finder.find(ctx)
		if err != nil {
			return nil, err
		}
		if found == nil || !found.InFlight() {
			if r.observation, err = r.planFrom(ctx, found, freeVMID, opsOf(done)); err != nil || found == nil {
				return r.observation, err
			}
			if rereads < maxRereads && r.mustReread(ctx) {
				rereads++
				continue
			}
			if found.Lock == "" || found.IsHibernated() || r.env.Check || len(r.observation.Steps) == 0 {
				return r.observation, nil
			}
		}
		if err := r.reader.AwaitUnlock(ctx, found.Guest); err != nil {
			return nil, err
		}
		if found.InFlight() {
			r.finder.pinned = nil // its creation may have failed, and somebody else may have the VMID now
		}
	}
}

func (r *run) planFrom(ctx context.Context, found *cluster.Found, freeVMID int, done model.Ops) (*Observation, error) {
	o := &Observation{Found: found, Answers: cluster.NewAnswers()}
	in := plan.Input{
		Task: r.task, Rules: r.rules, Root: r.env.Client.IsRoot(), WhyNotRoot: r.whyNotRoot(), Preview: r.env.AssumesEarlierTasks(),
		Found: found, AtFirst: found, FreeVMID: freeVMID, Done: done, Answers: o.Answers,
	}
	if len(r.attempts) > 0 {
		in.AtFirst = r.attempts[0].before
	}
	err := r.reader.Answer(ctx, o.Answers, func() { o.Plan = plan.Make(in) })
	if err == nil {
		r.checkPrivileges(ctx, o)
		r.checkNodeLogin(ctx, o)
	}
	return o, err
}

// Plan implements idem.Resource.
func (r *run) Plan(o *Observation, _ []idem.Step) (idem.Plan, error) {
	steps := make([]idem.Step, len(o.Steps))
	for i, op := range o.Steps {
		steps[i] = op.Step()
	}
	return idem.Plan{Steps: steps, Warnings: o.Warnings}, o.Err
}

// configMayBeStale reports whether other requests ran after the config was read.
func (o *Observation) configMayBeStale() bool { return !o.Answers.Empty() }

// mustReread reports whether the last observation may show a state that the guest was never in.
func (r *run) mustReread(ctx context.Context) bool {
	o, g := r.observation, r.observation.Found.Guest
	if o.Found.IsPredicted() { // PVE knows nothing of a prediction
		return false
	}
	if o.Err != nil && o.configMayBeStale() {
		// A handover takes the volume from one config before it puts it in the other. If the wait fails, the refusal stands.
		_ = r.reader.AwaitTasks(ctx, g.Node, func(task pve.UPID) bool { return cluster.IsHandover(task) && cluster.WritesTo(task, g.VMID) })
		if kind := pve.KindOf(r.checkUnchanged(ctx)); kind == pve.Stale || kind == pve.NotFound {
			r.reader.Cache.ForgetAll()
			return true
		}
	}
	// A paused VM must be resumed before a shutdown, and the lists tell late that it is paused, or no longer.
	return r.task.Traits.CanPause && g.IsUp() && !g.PauseKnown && o.Steps.Has(model.Stop)
}

// checkUnchanged fails as Stale if the guest's config is no longer the one last observed.
func (r *run) checkUnchanged(ctx context.Context) error {
	seen := r.observation.Found
	config, err := cluster.ReadConfig(ctx, r.env.Client, seen.Guest)
	if err == nil && config.Digest != seen.Digest {
		return &pve.Error{Kind: pve.Stale, Message: "somebody else has changed " + seen.String()}
	}
	return err
}
