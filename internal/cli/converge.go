package cli

import (
	"context"
	"fmt"
	"strings"

	"idem.pve/internal/site"
	"idem.pve/internal/spec"
)

// A tally counts what became of the entries.
type tally struct{ changed, unchanged, failed, skipped int }

func count(outcomes []site.Outcome) tally {
	var t tally
	for _, outcome := range outcomes {
		switch {
		case outcome.Failed():
			t.failed++
		case outcome.Skipped != "":
			t.skipped++
		case outcome.Changed() || outcome.Deferred:
			t.changed++
		default:
			t.unchanged++
		}
	}
	return t
}

func (t tally) status(exitCode bool) int {
	switch {
	case t.failed+t.skipped > 0:
		return exitError
	case exitCode && t.changed > 0:
		return exitDrift
	}
	return exitOK
}

func (t tally) summary(check bool) string {
	text := fmt.Sprintf("Result: %d changed, %d unchanged", t.changed, t.unchanged)
	if check {
		text = fmt.Sprintf("Plan: %d to change, %d unchanged", t.changed, t.unchanged)
	}
	if t.failed > 0 {
		text += fmt.Sprintf(", %d failed", t.failed)
	}
	if t.skipped > 0 {
		text += fmt.Sprintf(", %d skipped", t.skipped)
	}
	return text + "."
}

// converge is plan with check, and apply without.
func (a *app) converge(ctx context.Context, t tasks, check bool) tally {
	w, err := a.load(t, check)
	var outcomes []site.Outcome
	if err == nil {
		outcomes, err = a.runSite(ctx, w, t.Parallel, check)
	}
	if err != nil {
		a.fail(err)
		return tally{failed: 1}
	}
	total := count(outcomes)
	switch {
	case a.json && w.lone:
		a.console.json(resultObject(outcomes[0]))
	case a.json:
		a.console.json(siteObject(w, outcomes, check))
	case !w.lone:
		a.showSkipped(w, outcomes)
		a.console.say(total.summary(check))
	case total.unchanged == 1:
		a.console.say(outcomes[0].Subject + ": no changes.")
	case total.changed == 1:
		a.console.say(stepCount(len(outcomes[0].Steps), check))
	case total.skipped == 1:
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
	opt.OnDone = func(i int, outcome site.Outcome) {
		if !a.json {
			a.show(w.entries[i], outcome)
		}
	}
	if !check {
		return w.site.Apply(ctx, opt)
	}
	outcomes, err := w.site.Plan(ctx, opt)
	if err != nil {
		return nil, err
	}
	for _, i := range w.site.Order() {
		opt.OnDone(i, outcomes[i])
	}
	return outcomes, nil
}

func (a *app) show(entry *spec.Entry, outcome site.Outcome) {
	a.console.diff(outcome.Diff())
	for _, warning := range outcome.Warnings {
		a.console.warning(outcome.Subject + ": " + warning)
	}
	if paths := outcome.Pending(); len(paths) > 0 {
		a.console.say(outcome.Subject + ": pending until a restart: " + strings.Join(paths, ", "))
	}
	for _, fault := range locate(entry, outcome.Report) {
		a.console.failure(fault)
	}
}

// showSkipped gives each reason once, with the first few entries that it holds back.
func (a *app) showSkipped(w *work, outcomes []site.Outcome) {
	const most = 5
	var reasons []string
	held := map[string][]string{}
	for _, i := range w.site.Order() {
		if reason := outcomes[i].Skipped; reason != "" {
			if held[reason] == nil {
				reasons = append(reasons, reason)
			}
			held[reason] = append(held[reason], outcomes[i].Subject)
		}
	}
	for _, reason := range reasons {
		names := strings.Join(held[reason][:min(most, len(held[reason]))], ", ")
		if more := len(held[reason]) - most; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		a.console.warning("skipped " + names + ": " + reason)
	}
}

func resultObject(outcome site.Outcome) map[string]any {
	object := outcome.Object(true)
	if outcome.Skipped != "" {
		object["skipped"], object["msg"] = true, outcome.Skipped
	}
	if outcome.Deferred {
		object["changed"] = true
	}
	return object
}

func siteObject(w *work, outcomes []site.Outcome, check bool) map[string]any {
	entries, changed := make([]any, len(outcomes)), false
	for i, outcome := range outcomes {
		object := resultObject(outcome)
		object["module"], object["where"] = w.entries[i].Module.Name, w.entries[i].Where("")
		entries[i], changed = object, changed || object["changed"] == true
	}
	object := map[string]any{"changed": changed, "entries": entries}
	if total := count(outcomes); total.status(false) == exitError {
		object["failed"], object["msg"] = true, total.summary(check)
	}
	return object
}
