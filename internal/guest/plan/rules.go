package plan

import (
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// Rules are what only one type of guest adds to planning. Any function may be nil.
type Rules struct {
	Aspects []Aspect
	// Only takes the place of all phases, in a task that is not about the guest's config but about its snapshots or backups.
	Only func(*Builder)

	// Complete may alter the fields that a task wants in a property string, given those that it has (nil if
	// it is new) and the config's other keys as the task leaves them.
	Complete func(key string, want, have pve.Props, config func(key string) string)
	// Hot reports whether a running guest takes on a change at once, where that depends on more than a row can state.
	Hot func(c Change, byRow bool) bool
	// RootOnly returns the way round if a change needs root@pam for a reason that no row can state.
	RootOnly func(key, before, after string, config func(key string) string) string
	// Needs returns the privileges for an edit, given those that any type of guest would need. It must be set.
	Needs func(g *model.State, e Edit, atCreation bool, common []model.Need) []model.Need
	// Editors plan the keys that cannot be compared as text. They return false if there is nothing to write.
	Editors map[string]func(*Builder, *task.Setting) (Edit, bool)

	// ImpliedVolume returns a volume that the task asks for by another option than a slot's entry.
	ImpliedVolume func(*Builder) (volume.Want, bool)
	// StaysPlugged reports whether PVE keeps a running guest's slot from being unplugged, although its bus could.
	StaysPlugged func(b *Builder, slot string) bool
	// SideEffects returns the edits that PVE makes by itself beside those of a request.
	SideEffects func(*Builder, []Edit) []Edit
	// LaterKeys returns the keys that PVE would spoil beside the other edits, so that they need a request after those.
	LaterKeys func(*Builder, []Edit) []string
	// Unread returns the values that a running guest has booted with, for keys that PVE applies at once
	// and the guest reads only then. atFirst is the guest before the run's first write.
	Unread func(b *Builder, atFirst *cluster.Found) map[string]string

	// CreateFrom is the option without which no guest can be made from nothing, if there is one.
	CreateFrom string
	// BeforeCreate checks a creation, and may add parameters to it.
	BeforeCreate func(*Builder, *Creation)
	// BeforeRestore completes the request that restores a guest, and turns the draft from the archive's config
	// into the one that PVE makes of it. It must be set.
	BeforeRestore func(*Builder, *Creation)
	// WaitsForCreation reports whether an edit must be left to an update after the creation.
	WaitsForCreation func(b *Builder, c *Creation, e Edit, all []Edit) bool
	// FinishCreation may alter the request once the edits are in it.
	FinishCreation func(*Builder, *Creation)
	// CreationDefaults returns the keys that PVE fills in unless the creation has them. It must be set.
	CreationDefaults func(*model.State) map[string]string

	// Review looks over the config that a plan leads to. It must be set.
	Review func(Review)
}

// A Change is that of one config key of a running guest. "" is an absent key.
type Change struct {
	Key, Before, After string
	InEffect           map[string]string // the whole config
	Version            func() pve.Version
}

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

// IsPreview reports whether the plan is only shown.
func (b *Builder) IsPreview() bool { return b.in.Preview }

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
