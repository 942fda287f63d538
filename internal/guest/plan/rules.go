package plan

import (
	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// Rules are what only one type of guest adds to planning. A function may be nil unless it says that it must be set.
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
