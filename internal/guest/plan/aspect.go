package plan

import (
	"slices"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
)

// An Aspect is a property of a guest outside its config, such as its pool. Its option is decoded, unset,
// documented and exported like any other. The planner calls an aspect only if the task names that option.
type Aspect interface {
	Option() option.Option
	// Plan adds the aspect's steps. It runs after the config and the volumes are planned, and before the start.
	Plan(b *Builder)
	// Export returns the option's value for a guest, or nil if it has none. It calls leaveOut for what no task could state.
	Export(g *model.State, leaveOut func(path, why string)) any
}

// A CheckingAspect has rules for its option that no row can state and that need no cluster.
type CheckingAspect interface {
	Check(t *task.Task, problems *option.Problems)
}

// A ReportingAspect is a result too, under its option's name. Its Plan calls Builder.Report.
type ReportingAspect interface {
	// DescribeResult documents that result, which is a mapping.
	DescribeResult() (doc string, sample any)
}

// A PowerAspect decides how the guest is stopped, started and moved, whether the task names it or not.
type PowerAspect interface {
	// PlanBeforePower runs before any step that does one of these, also when the guest is to be destroyed.
	PlanBeforePower(b *Builder)
}

// A CreatingAspect has a part in the request that makes a guest.
type CreatingAspect interface {
	JoinCreation(b *Builder, c *Creation)
}

// An IdentifyingAspect can tell that a guest found by name is only a namesake of the one that a task is to destroy.
type IdentifyingAspect interface {
	// MayBeNamesake also warns or refuses when it returns true.
	MayBeNamesake(b *Builder) bool
}

// Report sets the result of a ReportingAspect, to what the guest has after the plan's steps.
func (b *Builder) Report(option string, value any) { b.results[option] = value }

// Predict records a property that a clone inherits, as it is after the plan's steps. A site's later entries find it among
// their guest's Origins, and must copy the value before they change it.
func (b *Builder) Predict(option string, value any) { b.predicted[option] = value }

func (b *Builder) planBeforePower() {
	for _, aspect := range b.in.Rules.Aspects {
		if aspect, ok := aspect.(PowerAspect); ok {
			aspect.PlanBeforePower(b)
		}
	}
}

// aspects returns those that the task names.
func (b *Builder) aspects() []Aspect {
	return slices.DeleteFunc(slices.Clone(b.in.Rules.Aspects), func(a Aspect) bool { return !b.Task.NamesAspect(a.Option().Name) })
}
