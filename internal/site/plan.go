package site

import (
	"context"
	"errors"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/pkg/idem"
)

// plan previews every entry, each on the cluster as the entries that it waits for will leave it.
func (s *Site) plan(ctx context.Context, all *connections, opt Options, diff bool) []Outcome {
	preview := func(i int, done []Outcome) Outcome {
		return s.runEntry(ctx, i, all.byEntry[i], module.Env{Check: true, Diff: diff, Forecast: s.forecast(i, done)})
	}
	first, firstOrder := s.inOrder(opt.Parallel, nil, preview), s.graph
	s.rearrange(first)
	// The plans may have shown that an entry waits for one more, such as for a guest that it knows only by VMID.
	isRedone := make([]bool, len(first))
	plans := s.inOrder(opt.Parallel, nil, func(i int, done []Outcome) Outcome {
		isRedone[i] = s.graph != firstOrder && !s.links[i].Removes && slices.ContainsFunc(s.before[i], func(earlier int) bool {
			return isRedone[earlier] || done[earlier].Prediction != nil && !slices.Contains(firstOrder.before[i], earlier)
		})
		if isRedone[i] {
			return preview(i, done)
		}
		return first[i]
	})
	// A removal is refused while other guests use the volume. But their entries run first, and may end that use.
	mayChange := func(user int) bool { return plans[user].Changes() || plans[user].Failed() }
	for _, i := range s.order {
		if plan := &plans[i]; breaksOnlyMounts(plan.Cause) && slices.ContainsFunc(s.users[i], mayChange) {
			plan.Warnings = append(plan.Warnings, "it will be refused unless the entries before it change this: "+plan.Failure)
			plan.Failure, plan.Faults, plan.Cause, plan.Deferred = "", nil, nil, true
		}
	}
	return plans
}

// dropAssumptions previews again each entry that may have taken an earlier one to provide something, if none changes anything.
func (s *Site) dropAssumptions(ctx context.Context, all *connections, opt Options, plans []Outcome) []Outcome {
	return s.inOrder(opt.Parallel, nil, func(i int, done []Outcome) Outcome {
		mayProvide := func(earlier int) bool {
			return done[earlier].Changes() || done[earlier].Failed() || done[earlier].Skipped != ""
		}
		if plan := plans[i]; len(plan.Warnings) == 0 || plan.Failed() || slices.ContainsFunc(s.before[i], mayProvide) {
			return plan // an assumption always comes with a warning
		}
		return s.runEntry(ctx, i, all.byEntry[i], module.Env{Check: true, Diff: true, RunsFirst: true})
	})
}

// forecast returns what the entries that one waits for will have made.
func (s *Site) forecast(i int, plans []Outcome) (forecast cluster.Forecast) {
	for _, earlier := range slices.SortedFunc(slices.Values(s.before[i]), func(a, b int) int { return s.position[a] - s.position[b] }) {
		if plan := plans[earlier]; plan.Prediction != nil && !plan.Failed() {
			forecast = append(forecast, *plan.Prediction)
		}
	}
	return forecast
}

func breaksOnlyMounts(err error) bool {
	harm, ok := errors.AsType[*idem.HazardError](err)
	return ok && !slices.ContainsFunc(harm.Hazards, func(h idem.Hazard) bool { return h.Name != "break_mounts" })
}

// rearrange orders the entries anew by what their plans have learnt from the cluster: which name goes with which VMID,
// who uses a volume, and what each entry takes away. The plans that then conflict become failures.
func (s *Site) rearrange(plans []Outcome) {
	for i := range plans {
		if plans[i].Links != nil {
			s.links[i], plans[i].Links = *plans[i].Links, nil
		}
	}
	for i, err := range s.arrange(true) {
		if err != nil {
			plans[i] = Outcome{Report: s.entries[i].Fail(err), Entry: &s.entries[i]}
		}
	}
}
