package idem

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// A Resource is something that can be brought to a desired state. L is its live state.
// done holds the steps taken so far, and lets a planner end one-off steps such as a restart.
type Resource[L any] interface {
	// Observe reads the live state and writes nothing.
	Observe(ctx context.Context, done []Step) (L, error)
	// Plan is a pure function.
	Plan(live L, done []Step) (Plan, error)
	// Apply takes one step, once. It wraps an error in Retry if a fresh plan may get past it.
	Apply(ctx context.Context, step Step) error
}

// Retry is an error of Apply after which the loop observes and plans again. A write is never simply resent.
type Retry struct { //nolint:errname // it is a verdict on Err, and reads best as one
	Err error
	// Uncertain says that the step may have been taken. It counts as done if the next plan lacks it.
	Uncertain bool
	// Contended says that others were at work on the resource, which may go on for long.
	Contended bool
}

func (r *Retry) Error() string { return r.Err.Error() }
func (r *Retry) Unwrap() error { return r.Err }

// Options steer Converge.
type Options struct {
	Check    bool          // plan only
	Allow    []string      // the hazards that are allowed
	Patience time.Duration // how long to retry one step after faults; 0 means 30 seconds
	Wait     time.Duration // how long to retry one step while it is contended; 0 means an hour
	OnStep   func(Step)    // called before each step is taken
}

// An Outcome is what Converge did, or in check mode would do. It is valid beside an error too.
type Outcome[L any] struct {
	Live     L // the last observation
	Steps    []Step
	Warnings []string
}

// Converge brings r to its desired state. It takes no step of a plan that has a hazard which is not allowed,
// and it succeeds only once it has seen an empty plan.
func Converge[L any](ctx context.Context, r Resource[L], opt Options) (Outcome[L], error) {
	var out Outcome[L]
	var unsure *Step
	pace := newPace(opt)
	for {
		plan, err := out.plan(ctx, r)
		if err != nil {
			return out, err
		}
		if unsure != nil && repeated(plan.Steps, []Step{*unsure}) == nil {
			out.Steps, unsure = append(out.Steps, *unsure), nil
			continue // the planner may depend on it being done
		}
		if err := forbidden(plan.Steps, opt.Allow); err != nil {
			return out, err
		}
		if opt.Check || len(plan.Steps) == 0 {
			out.Steps = append(out.Steps, plan.Steps...)
			return out, nil
		}
		step := plan.Steps[0]
		if err := repeated(plan.Steps[:1], out.Steps); err != nil && !step.Repeatable {
			return out, err
		}
		if opt.OnStep != nil {
			opt.OnStep(step)
		}
		err = r.Apply(ctx, step)
		if err == nil {
			out.Steps, unsure, pace = append(out.Steps, step), nil, newPace(opt)
			continue
		}
		retry, ok := errors.AsType[*Retry](err)
		if !ok {
			return out, err
		}
		if retry.Uncertain {
			unsure = &step
		}
		if err := pace.pause(ctx, retry); err != nil {
			return out, err
		}
	}
}

func (out *Outcome[L]) plan(ctx context.Context, r Resource[L]) (Plan, error) {
	live, err := r.Observe(ctx, out.Steps)
	if err != nil {
		return Plan{}, err
	}
	out.Live = live
	plan, err := r.Plan(live, out.Steps)
	for _, warning := range plan.Warnings {
		if !slices.Contains(out.Warnings, warning) {
			out.Warnings = append(out.Warnings, warning)
		}
	}
	return plan, err
}

func forbidden(steps []Step, allow []string) error {
	var hazards []Hazard
	for _, step := range steps {
		for _, h := range step.Hazards {
			if !slices.Contains(allow, h.Name) && !slices.Contains(hazards, h) {
				hazards = append(hazards, h)
			}
		}
	}
	if hazards == nil {
		return nil
	}
	return &HazardError{Hazards: hazards}
}

// repeated returns an error if a planned step asks for a value that a step of the same kind has written.
func repeated(planned, done []Step) error {
	for _, step := range planned {
		for _, old := range done {
			if old.Action != step.Action {
				continue
			}
			if len(step.Changes) == 0 && len(old.Changes) == 0 && old.Slot == step.Slot {
				return &StuckError{Step: step}
			}
			for _, c := range step.Changes {
				if slices.ContainsFunc(old.Changes, func(o Change) bool { return o.Path == c.Path && o.After == c.After }) {
					return &StuckError{Step: step, Change: c}
				}
			}
		}
	}
	return nil
}

// A pace bounds the retries of one step by time, with jitter, so that rivals drift apart.
type pace struct {
	opt            Options
	backoff        *backoff.ExponentialBackOff
	start, faulted time.Time
}

func newPace(opt Options) *pace {
	if opt.Patience == 0 {
		opt.Patience = 30 * time.Second
	}
	if opt.Wait == 0 {
		opt.Wait = time.Hour
	}
	b := backoff.NewExponentialBackOff()
	b.InitialInterval, b.MaxInterval = 20*time.Millisecond, 2*time.Second
	return &pace{opt: opt, backoff: b, start: time.Now()}
}

func (p *pace) pause(ctx context.Context, retry *Retry) error {
	if retry.Contended {
		p.faulted = time.Time{}
	} else if p.faulted.IsZero() {
		p.faulted = time.Now()
	}
	spent := time.Since(p.start)
	if retry.Contended && spent > p.opt.Wait || !retry.Contended && time.Since(p.faulted) > p.opt.Patience {
		return fmt.Errorf("%w (still so after trying for %s)", retry.Err, spent.Round(time.Second))
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("%w while waiting to get past: %w", context.Cause(ctx), retry.Err)
	case <-time.After(p.backoff.NextBackOff()):
		return nil
	}
}
