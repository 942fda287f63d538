package model

import (
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// An Action is what users see a step called.
type Action string

const (
	ActionCreate   Action = "create"
	ActionClone    Action = "clone"
	ActionRestore  Action = "restore"
	ActionUpdate   Action = "update"
	ActionGrow     Action = "grow"
	ActionMove     Action = "move"
	ActionTake     Action = "take"
	ActionDetach   Action = "detach"
	ActionDelete   Action = "delete"
	ActionMigrate  Action = "migrate"
	ActionTemplate Action = "template"
	ActionStart    Action = "start"
	ActionStop     Action = "stop"
	ActionRestart  Action = "restart"
	ActionSnapshot Action = "snapshot"
	ActionRollback Action = "rollback"
	ActionBackup   Action = "backup"
)

// An Op is one step of a plan: what users see of it, its requests, and what PVE does on them.
type Op struct {
	Action  Action
	Slot    string
	Summary string
	Changes []idem.Change
	// Repeatable is for a step that another run at the same time can make necessary again.
	Repeatable bool

	Calls   []pve.Call
	Needs   []Need
	Source  *cluster.Guest // another guest that the requests read or write, and whose lock can hold them up
	Effects []Effect
	// RawEdits are written to a container's config file on its node. A step with them has no Calls.
	RawEdits []cluster.RawEdit

	// These are filled in on the way into a plan.
	Guest   cluster.Guest // as the step finds it
	Losses  []Loss
	Hazards []idem.Hazard
}

// Step returns the op for the loop of package idem.
func (op *Op) Step() idem.Step {
	return idem.Step{Action: string(op.Action), Slot: op.Slot, Summary: op.Summary, Changes: op.Changes, Hazards: op.Hazards, Repeatable: op.Repeatable, Do: op}
}

// OpOf is the inverse of Op.Step.
func OpOf(step idem.Step) *Op {
	op, _ := step.Do.(*Op)
	return op
}

// Has reports whether the op has an effect of one of the kinds.
func (op *Op) Has(kinds ...Kind) bool {
	return slices.ContainsFunc(op.Effects, func(e Effect) bool { return slices.Contains(kinds, e.Kind) })
}

// Writes reports whether the op's request names a config key.
func (op *Op) Writes(key string) bool {
	return slices.ContainsFunc(op.Effects, func(e Effect) bool { return e.Key == key && e.writesKey() })
}

// WrittenKeys returns the config keys that the op's request names.
func (op *Op) WrittenKeys() []string {
	var keys []string
	for _, e := range op.Effects {
		if e.writesKey() {
			keys = append(keys, e.Key)
		}
	}
	return keys
}

// Ops are steps in their order.
type Ops []*Op

// Has reports whether one of the ops has an effect of one of the kinds.
func (ops Ops) Has(kinds ...Kind) bool {
	return slices.ContainsFunc(ops, func(op *Op) bool { return op.Has(kinds...) })
}

// HasAction reports whether one of the ops has one of the actions.
func (ops Ops) HasAction(actions ...Action) bool {
	return slices.ContainsFunc(ops, func(op *Op) bool { return slices.Contains(actions, op.Action) })
}

// Write reports whether one of the ops writes a config key.
func (ops Ops) Write(key string) bool {
	return slices.ContainsFunc(ops, func(op *Op) bool { return op.Writes(key) })
}

// Affect reports whether one of the ops has an effect of a kind on a config key.
func (ops Ops) Affect(kind Kind, key string) bool {
	for _, op := range ops {
		for i := range op.Effects { // by index, since a plan asks this for every slot and an Effect is large
			if op.Effects[i].Kind == kind && op.Effects[i].Key == key {
				return true
			}
		}
	}
	return false
}

// Effects returns the effects of one kind.
func (ops Ops) Effects(kind Kind) []Effect {
	var effects []Effect
	for _, op := range ops {
		for _, e := range op.Effects {
			if e.Kind == kind {
				effects = append(effects, e)
			}
		}
	}
	return effects
}
