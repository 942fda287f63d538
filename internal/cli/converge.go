package cli

import (
	"context"
	"fmt"
	"strings"

	"idem.pve/internal/site"
)

func exitStatus(total site.Tally, exitCode bool) int {
	switch {
	case !total.Complete():
		return exitError
	case exitCode && total.Changed > 0:
		return exitDrift
	}
	return exitOK
}

// converge is plan with check, and apply without.
func (a *app) converge(ctx context.Context, t tasks, check bool) site.Tally {
	w, err := a.load(t, check)
	var outcomes []site.Outcome
	if err == nil {
		outcomes, err = a.runSite(ctx, w, t.Parallel, check)
	}
	if err != nil {
		a.fail(err)
		return site.Tally{Failed: 1}
	}
	total := site.Count(outcomes)
	switch {
	case a.json && w.lone:
		a.console.json(outcomes[0].Object(true))
	case a.json:
		a.console.json(site.Object(outcomes, check, true))
	case !w.lone:
		for _, note := range w.site.SkipNotes(outcomes) {
			a.console.warning(note)
		}
		a.console.say(total.Summary(check))
	case total.Unchanged == 1:
		a.console.say(outcomes[0].Subject + ": no changes.")
	case total.Changed == 1:
		a.console.say(stepCount(len(outcomes[0].Steps), check))
	case total.Skipped == 1:
		a.console.failure(outcomes[0].Skipped)
	}
	return total
}

func stepCount(n int, check bool) string {
	steps := fmt.Sprintf("%d steps", n)
	if n == 1 {
		steps = "1 step"
	}
	if check {
		return "Plan: " + steps + " to take."
	}
	return "Result: " + steps + " taken."
}

// runSite shows an apply's entries as they end, and a plan's in an order that is the same every time.
func (a *app) runSite(ctx context.Context, w *work, parallel int, check bool) ([]site.Outcome, error) {
	opt := site.Options{Parallel: parallel, Debug: a.log}
	a.console.watch(&opt)
	defer a.console.status("")
	opt.OnDone = a.show
	if !check {
		return w.site.Apply(ctx, opt)
	}
	outcomes, err := w.site.Plan(ctx, opt)
	if err != nil {
		return nil, err
	}
	for _, i := range w.site.Order() {
		a.show(outcomes[i])
	}
	return outcomes, nil
}

func (a *app) show(outcome site.Outcome) {
	if a.json {
		return
	}
	a.console.diff(outcome.Diff())
	for _, warning := range outcome.Warnings {
		a.console.warning(outcome.Subject + ": " + warning)
	}
	if paths := outcome.Pending(); len(paths) > 0 {
		a.console.say(outcome.Subject + ": pending until a restart: " + strings.Join(paths, ", "))
	}
	for _, fault := range outcome.Errors() {
		a.console.failure(fault)
	}
}
