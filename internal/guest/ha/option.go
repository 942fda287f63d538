// Package ha is a guest's resource in PVE's high availability manager: joining, leaving, its options and its error state.
package ha

import (
	"strings"
	"unicode"

	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
)

// Aspect is the option `ha`.
type Aspect struct{}

var _ interface {
	plan.Aspect
	plan.CheckingAspect
	plan.ReportingAspect
	plan.PowerAspect
} = Aspect{}

// settings are the options of a resource, but for its requested state.
var settings = option.Table{
	{Name: "max_restart", Type: option.Int, Range: "0..", Implied: "1", Doc: "How often a start that fails is tried again on the same node."},
	{Name: "max_relocate", Type: option.Int, Range: "0..", Implied: "1", Doc: "On how many other nodes it is tried after that."},
	{Name: "failback", Type: option.Bool, Implied: "1", Since: "9.0",
		Doc: "Move the guest back when a node that its affinity rule prefers comes up."},
	{Name: "group", Type: option.String, Pattern: `[A-Za-z][\w-]+`, Form: "the name of an HA group",
		Doc: "The HA group whose nodes the guest should run on. A cluster that has migrated its groups to rules has none."},
	{Name: "comment", Type: option.String, MaxLen: 4096, Doc: "A note in HA's list, of one line and in Latin-1."},
}

var optionRow = option.Option{
	Name: "ha", Type: option.Group,
	Doc: "Have HA manage the guest: true, false to take it out of HA, or a mapping. It does not change the power, which `state` does.",
	Fields: append(option.Table{
		{Name: "enabled", Type: option.Bool, Bare: true, Default: "true", Doc: "Whether the guest is in HA. If false, the other keys do not apply."},
		{Name: "state", Type: option.String, Refuse: "HA's requested state follows the task's own `state`, and `ha: false` takes the guest out of HA"},
	}, settings...),
}

func (Aspect) Option() option.Option { return optionRow }

func (Aspect) DescribeResult() (string, any) {
	return "If the task names `ha`: whether the guest is in HA, and if so its requested state and its options.",
		map[string]any{"enabled": true, "state": started, "max_restart": 2, "max_relocate": 1}
}

func (Aspect) Check(t *task.Task, problems *option.Problems) {
	if fault := commentFault(t.Args.Sub("ha").Str("comment")); fault != "" {
		problems.Addf("ha.comment", "%s", fault)
	}
}

// commentFault says why PVE cannot store a comment, or returns "".
func commentFault(comment string) string {
	switch {
	case comment == "0":
		return "is 0, which PVE does not store; write more"
	case strings.ContainsFunc(comment, func(r rune) bool { return r > unicode.MaxLatin1 }):
		return "has a character beyond Latin-1, which would garble it and the comments of other guests; leave that out"
	case strings.ContainsFunc(comment, unicode.IsControl):
		return "has a control character"
	}
	return ""
}

// wantsIn reports whether the task asks for the guest to be in HA. To unset one of its options asks neither way.
func wantsIn(t *task.Task) bool { return t.Args.Has("ha") && !wantsOut(t) }

func wantsOut(t *task.Task) bool { return t.Unsets("ha") || t.Args.Sub("ha").Str("enabled") == "0" }
