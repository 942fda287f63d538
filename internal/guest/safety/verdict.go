package safety

import (
	"errors"
	"fmt"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
)

// A Verdict collects the refusals and warnings of one plan. A plan with a refusal is not begun.
type Verdict struct {
	preview  bool
	problems option.Problems
	warnings []string
}

// Refuse fails the task because of the option at path. The text gives the cause and the remedy.
func (v *Verdict) Refuse(path, format string, args ...any) { v.problems.Addf(path, format, args...) }

// RefuseAll records errors that name their options already. err may be nil.
func (v *Verdict) RefuseAll(err error) { v.problems.Add(err) }

// Warn tells the user, and lets the task go on.
func (v *Verdict) Warn(format string, args ...any) {
	v.warnings = append(v.warnings, fmt.Sprintf(format, args...))
}

// Missing is Refuse for something that an earlier task of the playbook may provide, so a preview only warns.
func (v *Verdict) Missing(path, format string, args ...any) {
	if !v.preview {
		v.Refuse(path, format, args...)
		return
	}
	v.Warn("%s: %s (the preview assumes that an earlier task sees to it)", path, fmt.Sprintf(format, args...))
}

// Require reports whether a fact was had, given its error. If PVE would not tell, it refuses the task.
func (v *Verdict) Require(path string, err error) bool {
	if err != nil && !errors.Is(err, cluster.ErrUnanswered) {
		v.Refuse(path, "%v", err)
	}
	return err == nil
}

// Err returns all refusals as one error, or nil.
func (v *Verdict) Err() error { return v.problems.Err() }

// Warnings returns the warnings in their order.
func (v *Verdict) Warnings() []string { return v.warnings }
