package task

import (
	"fmt"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// An unwritable is a value that we would not write. A task may still state it if the guest has it, so that a pasted config passes.
type unwritable struct {
	fault *option.Error // for a guest that does not
	isIn  func(*model.State) bool
}

// Tolerate implements module.Tolerant for the values that go into the config.
func (t *Task) Tolerate(fault *option.Error) bool {
	isIn := t.comparison(fault.Path)
	if isIn != nil {
		t.unwritables = append(t.unwritables, unwritable{fault, isIn})
	}
	return isIn != nil
}

// comparison returns a function that tells whether a guest has the task's value for an option, or nil if no config holds that option.
func (t *Task) comparison(path string) func(*model.State) bool {
	for key, s := range t.Settings {
		if s.Row.Fields != nil {
			if isIn := t.fieldComparison(path, s.Path, key, s.Fields); isIn != nil {
				return isIn
			}
		} else if s.Path == path && path != "name" && !s.Row.CreateOnly { // a guest is searched for by its name
			return func(g *model.State) bool { return s.Row.Equal(s.Text, g.Value(key)) }
		}
	}
	for slot, w := range t.Volumes {
		if isIn := t.fieldComparison(path, w.Path, slot, w.Options); isIn != nil {
			return isIn
		}
	}
	return nil
}

// fieldComparison is comparison for the wanted fields of one property string, which the task gives at entryPath.
func (t *Task) fieldComparison(path, entryPath, key string, want pve.Props) func(*model.State) bool {
	_, row := t.Locate(key)
	for name, text := range want {
		if field := row.Field(name); option.Join(entryPath, field.Name) == path {
			return func(g *model.State) bool { return field.Equal(text, t.Fields(key, g.Value(key))[name]) }
		}
	}
	return nil
}

// readVolume makes a Want of one entry. An unusedN that only states its volume, as in a pasted config, asks for nothing.
func (t *Task) readVolume(fields option.Table, path, slot string, entry option.Values, problems *option.Problems) volume.Want {
	w := volume.Read(fields, path, slot, entry, problems)
	if !volume.IsUnused(slot) || w.State != volume.Present || w.Volume == "" {
		return w
	}
	fault := &option.Error{Path: w.At("state"), Text: fmt.Sprintf("%s does not hold %s, so it can only be `absent`; "+
		"to use that volume, give it as `volume` of another slot", slot, w.Volume)}
	t.unwritables = append(t.unwritables, unwritable{fault, func(g *model.State) bool { return g.VolumeIn(slot).ID == w.Volume }})
	return volume.Want{Slot: slot, Path: path, State: volume.Present, IfThere: true, Options: pve.Props{}}
}

// CheckUnwritable returns the fault of each unwritable value, unless the guest has that value already. g is nil if there is no guest.
func (t *Task) CheckUnwritable(g *model.State) error {
	var problems option.Problems
	for _, u := range t.unwritables {
		if g == nil || !u.isIn(g) {
			problems.Add(u.fault)
		}
	}
	return problems.Err()
}
