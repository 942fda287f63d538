// Package report turns what a task did into output for people and for programs, with its secrets hidden.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

// A Report is the outcome of a task, fit to be shown.
type Report struct {
	module.Result
	Failure string         // "" on success
	Faults  []option.Error // the parts of Failure, each with the option that it is about, if any
	Cause   error          // to tell kinds of failure apart; its text may hold secrets
	returns []module.Return
}

// New hides the secrets in a task's outcome. Facts stay as they are, since later tasks work with them.
func New(m *module.Module, result module.Result, err error, secrets *Secrets) Report {
	r := Report{returns: m.Returns}
	r.Found = result.Found
	r.Subject, r.Facts, r.Links, r.Prediction = secrets.Hide(result.Subject), result.Facts, result.Links, result.Prediction
	for _, warning := range result.Warnings {
		r.Warnings = append(r.Warnings, secrets.Hide(warning))
	}
	for _, step := range result.Steps {
		shown := idem.Step{Action: step.Action, Slot: step.Slot, Summary: secrets.Hide(step.Summary)}
		for _, c := range step.Changes {
			c.Before, c.After = option.MaskChange(c.Before, c.After, secrets.Hide)
			shown.Changes = append(shown.Changes, c)
		}
		r.Steps = append(r.Steps, shown)
	}
	if err != nil {
		r.Failure, r.Cause = secrets.Hide(err.Error()), err
	}
	for _, part := range option.Split(err) {
		fault := option.Error{Text: secrets.Hide(part.Error())}
		if known, ok := errors.AsType[*option.Error](part); ok && known.Error() == part.Error() {
			fault = option.Error{Path: secrets.Hide(known.Path), Text: secrets.Hide(known.Text)}
		}
		r.Faults = append(r.Faults, fault)
	}
	return r
}

// Changed reports whether steps were taken, or in check mode would be.
func (r Report) Changed() bool { return len(r.Steps) > 0 }

// Failed reports whether the task ended with an error.
func (r Report) Failed() bool { return r.Cause != nil }

// Pending returns the paths of the changes that are written and not yet in effect.
func (r Report) Pending() []string {
	paths, _ := r.Facts["pending"].([]string)
	return paths
}

// PendingNote tells of the changes that are not yet in effect, or is "" if there are none.
// It names the guest, as Ansible shows equal warnings only once.
func (r Report) PendingNote() string {
	if len(r.Pending()) == 0 {
		return ""
	}
	return r.Subject + ": pending until a restart: " + strings.Join(r.Pending(), ", ")
}

// Object returns the result as encoding/json would read it back. Every key is there, empty if need be.
func (r Report) Object(withDiff bool) map[string]any {
	object, err := r.facts()
	if err != nil && !r.Failed() {
		r.Failure, r.Cause = fmt.Sprintf("internal error: the result cannot be written as JSON: %v", err), err
	}
	steps, warnings := []any{}, []any{}
	for _, step := range r.Steps {
		steps = append(steps, map[string]any{"action": step.Action, "slot": step.Slot, "summary": step.Summary})
	}
	for _, warning := range r.Warnings {
		warnings = append(warnings, warning)
	}
	if note := r.PendingNote(); note != "" { // Ansible shows no other part of a result
		warnings = append(warnings, note)
	}
	maps.Copy(object, map[string]any{"changed": r.Changed(), "steps": steps, "warnings": warnings})
	if withDiff {
		object["diff"] = r.diffObject()
	}
	if r.Failed() {
		object["failed"], object["msg"] = true, r.Failure
	}
	return object
}

func (r Report) facts() (map[string]any, error) {
	facts := map[string]any{}
	text, err := json.Marshal(r.Facts)
	if err == nil && r.Facts != nil {
		err = json.Unmarshal(text, &facts)
	}
	for _, key := range r.returns {
		if facts[key.Name] == nil {
			facts[key.Name] = empty(key.Type)
		}
	}
	return facts, err
}

func empty(ansibleType string) any {
	switch ansibleType {
	case "int", "float":
		return 0.0
	case "bool":
		return false
	case "list":
		return []any{}
	case "dict":
		return map[string]any{}
	}
	return ""
}

// diffObject has the text that Ansible prints, and each value's before and after for programs.
// Those are not at the top, where Ansible would print them a second time.
func (r Report) diffObject() map[string]any {
	var prepared strings.Builder
	for _, line := range r.Diff() {
		prepared.WriteString(line.Text + "\n")
	}
	changes := []any{}
	for _, step := range r.Steps {
		for _, c := range step.Changes {
			changes = append(changes, map[string]any{"path": c.Path, "before": c.Before, "after": c.After})
		}
	}
	return map[string]any{"prepared": prepared.String(), "changes": changes}
}
