package site

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"idem.pve/internal/module"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

const (
	// DefaultParallel is enough entries and requests at once to hide the network's delay, and few enough
	// that a request does not queue for long behind the others at PVE's three workers.
	DefaultParallel = 8
	// minRequests leaves room for the reads that one entry makes side by side.
	minRequests = 4
)

// Options steer a run. The callbacks may be nil, and all but OnDone are called concurrently.
type Options struct {
	Parallel   int       // at least 1
	Debug      io.Writer // gets a line per request
	IsWhole    bool      // nothing runs before the site, so in a plan what no entry provides is an error
	OnStep     func(label, summary string)
	OnTransfer func(label string, size int64) io.WriteCloser
	OnTask     func(task pve.UPID, lastLogLine string)
	OnDone     func(Outcome) // told of each entry of Apply as it ends
}

// Plan runs every entry in check mode. The outcomes are in the order of the entries.
func (s *Site) Plan(ctx context.Context, opt Options) ([]Outcome, error) {
	all, err := connect(s.entries, opt, s.hasSeveral())
	if err != nil {
		return nil, err
	}
	defer all.close()
	return s.planToShow(ctx, all, opt), nil
}

// planToShow makes the plans that are the result of a run, and not the first stage of an apply.
func (s *Site) planToShow(ctx context.Context, all *connections, opt Options) []Outcome {
	plans := s.plan(ctx, all, opt, true)
	if opt.IsWhole {
		plans = s.dropAssumptions(ctx, all, opt, plans)
	}
	return plans
}

// hasSeveral tells a real site from a single task, which gains nothing from a cache and refuses before its first write anyway.
func (s *Site) hasSeveral() bool { return len(s.entries) > 1 }

// Apply plans every entry and, unless one is refused, converges them. A failure stops only what waits for it.
func (s *Site) Apply(ctx context.Context, opt Options) ([]Outcome, error) {
	all, err := connect(s.entries, opt, s.hasSeveral())
	if err != nil {
		return nil, err
	}
	defer all.close()
	plans := make([]Outcome, len(s.entries))
	if s.hasSeveral() {
		plans = s.plan(ctx, all, opt, false)
	}
	anyRefused, anyChanges := slices.ContainsFunc(plans, refused), slices.ContainsFunc(plans, Outcome.Changes)
	return s.inOrder(opt.Parallel, opt.OnDone, func(i int, done []Outcome) Outcome {
		switch {
		case plans[i].Failed():
			plans[i].Steps = nil // none was taken
			return plans[i]
		case anyRefused:
			return s.skip(i, "another entry was refused, so nothing was written")
		case s.hasSeveral() && s.entries[i].Links.Removes && !plans[i].Changes():
			return plans[i] // there was nothing to remove, and another entry may have taken the VMID since
		case !anyChanges && plans[i].Found != nil && len(plans[i].Warnings) == 0:
			return plans[i] // a second reading would show the same. What a plan only warns of, an apply may refuse.
		}
		for _, earlier := range s.before[i] {
			if done[earlier].Failed() || done[earlier].Skipped != "" {
				return s.skip(i, fmt.Sprintf("it waits for %s, which was not applied", s.entries[earlier]))
			}
		}
		all.refreshCache(i, plans[i].Changes())
		env := s.applyEnv(i, opt)
		env.Planned = plans[i].Found // every write outdates the lists of guests, so a search would list all of them for each entry
		outcome := s.runEntry(ctx, i, all.byEntry[i], env)
		if outcome.Changed() || outcome.Failed() {
			all.changes.Add(1)
		}
		return outcome
	}), nil
}

// refused tells a task that cannot be done as it stands from one that met a fault, such as a node that is down.
func refused(plan Outcome) bool {
	_, fault := errors.AsType[*pve.Error](plan.Cause)
	return plan.Failed() && !fault
}

func (s *Site) applyEnv(i int, opt Options) module.Env {
	env, entry := module.Env{Diff: true}, s.entries[i]
	if opt.OnStep != nil {
		env.OnStep = func(step idem.Step) { opt.OnStep(entry.Links.Label, entry.Secrets.Hide(step.Summary)) }
	}
	if opt.OnTransfer != nil {
		env.OnTransfer = func(label string, size int64) io.WriteCloser { return opt.OnTransfer(entry.Secrets.Hide(label), size) }
	}
	return env
}

func (s *Site) runEntry(ctx context.Context, i int, c *connection, env module.Env) Outcome {
	switch {
	case ctx.Err() != nil:
		return s.skip(i, "the run was interrupted")
	case c.broken.Load():
		return s.skip(i, "its connection to PVE does not work")
	}
	outcome := Outcome{Report: s.entries[i].Run(ctx, c.env(env)), Entry: &s.entries[i]}
	if env.Check && breaksLogin(outcome.Cause) {
		c.broken.Store(true)
	}
	return outcome
}

func (s *Site) skip(i int, reason string) Outcome {
	return Outcome{Report: s.entries[i].Fail(nil), Entry: &s.entries[i], Skipped: reason}
}

// inOrder calls do for every entry once those that it waits for have ended, and for at most parallel at a time.
// do may read the outcomes of the entries that it waited for. onDone may be nil.
func (s *Site) inOrder(parallel int, onDone func(Outcome), do func(i int, done []Outcome) Outcome) []Outcome {
	outcomes, waiting := make([]Outcome, len(s.entries)), make([]int, len(s.entries))
	ready, ended := make(chan int, len(s.entries)), make(chan int, len(s.entries))
	defer close(ready)
	for i := range s.entries {
		if waiting[i] = len(s.before[i]); waiting[i] == 0 {
			ready <- i
		}
	}
	for range min(parallel, len(s.entries)) {
		go func() {
			for i := range ready {
				outcomes[i] = do(i, outcomes)
				ended <- i
			}
		}()
	}
	for range s.entries {
		i := <-ended
		if onDone != nil {
			onDone(outcomes[i])
		}
		for _, later := range s.after[i] {
			if waiting[later]--; waiting[later] == 0 {
				ready <- later
			}
		}
	}
	return outcomes
}
