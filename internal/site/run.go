package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"idem.pve/internal/module"
	"idem.pve/internal/report"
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
	OnStep     func(label, summary string)
	OnTransfer func(label string, size int64) io.WriteCloser
	OnTask     func(task pve.UPID, lastLogLine string)
	OnDone     func(index int, outcome Outcome) // told of each entry of Apply as it ends
}

// An Outcome is what became of an entry.
type Outcome struct {
	report.Report
	Skipped  string // why the entry was not run
	Deferred bool   // its plan is known only once earlier entries are applied; a warning says more
}

// Plan runs every entry in check mode. The outcomes are in the order of the entries.
func (s *Site) Plan(ctx context.Context, opt Options) ([]Outcome, error) {
	all, err := connect(s.entries, opt)
	if err != nil {
		return nil, err
	}
	defer all.close()
	return s.plan(ctx, all, opt, true), nil
}

// Apply plans every entry and, unless one is refused, converges them. A failure stops only what waits for it.
func (s *Site) Apply(ctx context.Context, opt Options) ([]Outcome, error) {
	all, err := connect(s.entries, opt)
	if err != nil {
		return nil, err
	}
	defer all.close()
	if opt.OnDone == nil {
		opt.OnDone = func(int, Outcome) {}
	}
	plans := make([]Outcome, len(s.entries))
	planned := len(s.entries) > 1 // a lone task refuses before its first write anyway
	if planned {
		plans = s.plan(ctx, all, opt, false)
		all.forget()
	}
	anyRefused := slices.ContainsFunc(plans, refused)
	return s.each(opt.Parallel, opt.OnDone, func(i int, done []Outcome) Outcome {
		switch {
		case plans[i].Failed():
			plans[i].Steps = nil // none was taken
			return plans[i]
		case anyRefused:
			return s.skip(i, "another entry was refused, so nothing was written")
		case planned && s.entries[i].Links.Removes && !plans[i].Changed() && !plans[i].Deferred:
			return plans[i] // what has its VMID by now is another entry's
		}
		for _, earlier := range s.before[i] {
			if done[earlier].Failed() || done[earlier].Skipped != "" {
				return s.skip(i, fmt.Sprintf("it waits for %s, which was not applied", s.entries[earlier]))
			}
		}
		all.byEntry[i].refresh(plans[i].Changed() || plans[i].Deferred)
		outcome := s.run(ctx, i, all.byEntry[i], s.applyEnv(i, opt))
		if len(all.distinct) > 1 && (outcome.Changed() || outcome.Failed()) {
			all.forget()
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

func (s *Site) plan(ctx context.Context, all *connections, opt Options, diff bool) []Outcome {
	plans := s.each(opt.Parallel, func(int, Outcome) {}, func(i int, _ []Outcome) Outcome {
		return s.run(ctx, i, all.byEntry[i], module.Env{Check: true, Diff: diff})
	})
	s.resequence(plans)
	// A removal harms those that still use the thing, but they go first and may have let go of it by then.
	moving := func(user int) bool { return plans[user].Changed() || plans[user].Deferred || plans[user].Failed() }
	for _, i := range s.order {
		if plan := &plans[i]; breaksOnlyMounts(plan.Cause) && slices.ContainsFunc(s.users[i], moving) {
			plan.Warnings = append(plan.Warnings, "it will be refused unless the entries before it change this: "+plan.Failure)
			plan.Failure, plan.Faults, plan.Cause, plan.Deferred = "", nil, nil, true
		}
	}
	return plans
}

func breaksOnlyMounts(err error) bool {
	harm, ok := errors.AsType[*idem.HazardError](err)
	return ok && !slices.ContainsFunc(harm.Hazards, func(h idem.Hazard) bool { return h.Name != "break_mounts" })
}

// resequence orders the entries by what only the cluster can tell: which names and IDs are one thing, who uses it,
// and what each entry takes away. It refuses the plans that then conflict.
func (s *Site) resequence(plans []Outcome) {
	links := make([]module.Links, len(plans))
	for i := range plans {
		links[i], plans[i].Links = *cmp.Or(plans[i].Links, &s.entries[i].Links), nil
	}
	conflicts := s.conflicts(links, false)
	if errors.Join(conflicts...) == nil {
		var g *graph
		if g, conflicts = s.sequence(links); errors.Join(conflicts...) == nil {
			s.graph = g
		}
	}
	for i, err := range conflicts {
		if err != nil {
			plans[i] = Outcome{Report: s.entries[i].Fail(err)}
		}
	}
}

func (s *Site) run(ctx context.Context, i int, c *connection, env module.Env) Outcome {
	switch {
	case ctx.Err() != nil:
		return s.skip(i, "the run was interrupted")
	case c.broken.Load():
		return s.skip(i, "its connection to PVE does not work")
	}
	env.Client, env.Memo = c.client, c.memo
	outcome := Outcome{Report: s.entries[i].Run(ctx, env)}
	if env.Check && hopeless(outcome.Cause) {
		c.broken.Store(true)
	}
	return outcome
}

func (s *Site) skip(i int, reason string) Outcome {
	return Outcome{Report: s.entries[i].Fail(nil), Skipped: reason}
}

// each calls do for every entry once those before it have ended, and for at most parallel at a time.
// do may read the outcomes of the entries before its own.
func (s *Site) each(parallel int, onDone func(int, Outcome), do func(i int, done []Outcome) Outcome) []Outcome {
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
		onDone(i, outcomes[i])
		for _, later := range s.after[i] {
			if waiting[later]--; waiting[later] == 0 {
				ready <- later
			}
		}
	}
	return outcomes
}
