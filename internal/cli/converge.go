package cli

import (
	"context"
	"fmt"

	"idem.pve/internal/site"
)

// A mode holds the flags of plan. Its zero value is apply.
type mode struct{ check, strict, exitCode bool }

// converge is plan and apply. It returns the exit status.
func (a *app) converge(ctx context.Context, t tasks, m mode) int {
	w, err := a.load(t, m.check)
	var outcomes []site.Outcome
	if err == nil {
		outcomes, err = a.runSite(ctx, w, t.Parallel, m)
	}
	if err != nil {
		return a.fail(err)
	}
	total := site.Count(outcomes)
	if a.json {
		a.console.json(w.object(outcomes, m))
	} else {
		a.showFindings(w.findings)
		a.showSummary(w, outcomes, m.check)
	}
	switch {
	case !total.Complete():
		return exitError
	case m.exitCode && total.Changed+len(w.findings) > 0:
		return exitDrift
	}
	return exitOK
}

func (w *work) object(outcomes []site.Outcome, m mode) (object map[string]any) {
	if w.lone {
		object = outcomes[0].Object(true)
	} else {
		object = site.Object(outcomes, m.check, true)
	}
	if m.strict {
		object["unnamed"] = append([]site.Finding{}, w.findings...)
	}
	return object
}

func (a *app) showSummary(w *work, outcomes []site.Outcome, check bool) {
	switch total := site.Count(outcomes); {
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
func (a *app) runSite(ctx context.Context, w *work, parallel int, m mode) (outcomes []site.Outcome, err error) {
	opt := site.Options{Parallel: parallel, Debug: a.log, IsWhole: true}
	a.console.watch(&opt)
	defer a.console.status("")
	opt.OnDone = a.show
	switch {
	case !m.check:
		return w.site.Apply(ctx, opt)
	case m.strict:
		outcomes, err = a.planStrict(ctx, w, opt)
	default:
		outcomes, err = w.site.Plan(ctx, opt)
	}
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
	if note := outcome.PendingNote(); note != "" {
		a.console.say(note)
	}
	for _, fault := range outcome.Errors() {
		a.console.failure(fault)
	}
}
