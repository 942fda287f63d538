package site

import (
	"fmt"
	"strings"

	"idem.pve/internal/report"
)

// An Outcome is what became of an entry.
type Outcome struct {
	report.Report
	Entry    *Entry
	Skipped  string // why the entry was not run
	Deferred bool   // its plan is known only once earlier entries are applied; a warning says more
}

// Changes reports whether the entry changed something, or in a plan may do so.
func (o Outcome) Changes() bool { return o.Changed() || o.Deferred }

// Errors returns the parts of the entry's failure, each behind the place in the site that it is about.
func (o Outcome) Errors() []string { return o.Entry.messages(o.Report) }

func (e *Entry) messages(r report.Report) []string {
	var lines []string
	for _, fault := range r.Faults {
		line := fault.Error()
		if e.Source.Listed && fault.Path == "" && r.Subject != "" {
			line = r.Subject + ": " + line
		}
		// If PVE or the network fails a spec with a single task, no line of the file is to blame.
		if where := e.Source.Where(fault.Path); where != "" && (fault.Path != "" || e.Source.Listed || r.Subject == "") {
			line = where + ": " + line
		}
		lines = append(lines, line)
	}
	return lines
}

// Object returns the entry's result for JSON.
func (o Outcome) Object(withDiff bool) map[string]any {
	object := o.Report.Object(withDiff)
	object["changed"] = o.Changes()
	if o.Skipped != "" {
		object["skipped"], object["msg"] = true, o.Skipped
	}
	return object
}

// Object returns the result of a whole site for JSON.
func Object(outcomes []Outcome, check, withDiff bool) map[string]any {
	entries, changed := make([]any, len(outcomes)), false
	for i, outcome := range outcomes {
		object := outcome.Object(withDiff)
		object["module"], object["where"] = outcome.Entry.Module.Name, outcome.Entry.Source.Where("")
		entries[i], changed = object, changed || outcome.Changes()
	}
	object := map[string]any{"changed": changed, "entries": entries}
	if total := Count(outcomes); !total.Complete() {
		object["failed"], object["msg"] = true, total.Summary(check)
	}
	return object
}

// A Tally counts what became of the entries.
type Tally struct{ Changed, Unchanged, Failed, Skipped int }

// Count counts each entry once.
func Count(outcomes []Outcome) Tally {
	var t Tally
	for _, outcome := range outcomes {
		switch {
		case outcome.Failed():
			t.Failed++
		case outcome.Skipped != "":
			t.Skipped++
		case outcome.Changes():
			t.Changed++
		default:
			t.Unchanged++
		}
	}
	return t
}

// Complete reports whether every entry ran and succeeded.
func (t Tally) Complete() bool { return t.Failed+t.Skipped == 0 }

// Summary is the last line of a plan, with check, or of an apply.
func (t Tally) Summary(check bool) string {
	text := fmt.Sprintf("Result: %d changed, %d unchanged", t.Changed, t.Unchanged)
	if check {
		text = fmt.Sprintf("Plan: %d to change, %d unchanged", t.Changed, t.Unchanged)
	}
	if t.Failed > 0 {
		text += fmt.Sprintf(", %d failed", t.Failed)
	}
	if t.Skipped > 0 {
		text += fmt.Sprintf(", %d skipped", t.Skipped)
	}
	return text + "."
}

// SkipNotes gives each reason for skipping once, with the first few entries that it holds back.
func (s *Site) SkipNotes(outcomes []Outcome) []string {
	const most = 5
	var reasons, notes []string
	subjects := map[string][]string{}
	for _, i := range s.order {
		if reason := outcomes[i].Skipped; reason != "" {
			if subjects[reason] == nil {
				reasons = append(reasons, reason)
			}
			subjects[reason] = append(subjects[reason], outcomes[i].Subject)
		}
	}
	for _, reason := range reasons {
		names := strings.Join(subjects[reason][:min(most, len(subjects[reason]))], ", ")
		if more := len(subjects[reason]) - most; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		notes = append(notes, "skipped "+names+": "+reason)
	}
	return notes
}
