package module

import (
	"errors"
	"slices"

	"idem.pve/internal/option"
)

// A Tolerant task takes a value that no table lists, as long as its resource has that value already.
// PVE writes some that its own API refuses, and a newer PVE has more than we know.
type Tolerant interface {
	// Tolerate reports whether the resource could have the value that the fault is about.
	// If so, Run fails with that fault, before any write, unless it does.
	Tolerate(fault *option.Error) bool
}

// loadUnlisted returns a task if unlisted values are the only faults of the arguments, and the task tolerates them all.
func (m *Module) loadUnlisted(raw map[string]any, in option.Input, decodeErr error) (Task, option.Values) {
	var faults []*option.Error
	for _, err := range option.Split(decodeErr) {
		fault, ok := errors.AsType[*option.Error](err)
		if !ok || !fault.Unlisted {
			return nil, nil
		}
		faults = append(faults, fault)
	}
	if faults == nil {
		return nil, nil
	}
	in.TakeUnlisted = true
	args, decodeErr := m.AllOptions().Decode(raw, in)
	task, err := m.Prepare(args)
	tolerant, ok := task.(Tolerant)
	if !ok || decodeErr != nil || err != nil || slices.ContainsFunc(faults, func(fault *option.Error) bool { return !tolerant.Tolerate(fault) }) {
		return nil, nil
	}
	return task, args
}
