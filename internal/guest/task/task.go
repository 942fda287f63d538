package task

import (
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// A Task is what valid arguments ask of one guest.
type Task struct {
	*Schema
	Args option.Values

	GuestOption  string // the option that names the guest, for errors
	Name         string
	VMID         int
	NextVMID     bool // `vmid: next`
	VMIDRange    [2]int
	UnknownGuest bool // a preview in which the guest is named by a value that only the apply can know
	Node         string

	State    string
	Clone    option.Values
	Restore  option.Values
	Settings map[string]*Setting    // by PVE's key
	Volumes  map[string]volume.Want // by slot
	Slot     string                 // the one slot of a `disk` task
	// AddsCloudInitDrive says that an option other than a slot's entry asks for that drive.
	AddsCloudInitDrive bool

	unwritables    []unwritable
	unsetInAspects []string // paths, in their usual spelling
}

// A Setting is what a task wants of one config key that holds no volume.
type Setting struct {
	Key    string
	Path   string
	Row    *option.Option
	Text   string    // a scalar; "" removes the key
	Fields pve.Props // of a property string, by PVE's key; "" removes one
	Remove bool      // the whole key
}

// NewTask returns a task that names no guest and no config key yet.
func (s *Schema) NewTask(args option.Values) *Task {
	return &Task{
		Schema: s, Args: args, GuestOption: "name", Node: Known(args.Str("node")), State: args.Str("state"),
		Clone: args.Sub("clone"), Restore: args.Sub("restore"), Settings: map[string]*Setting{}, Volumes: map[string]volume.Want{},
	}
}

// Known returns a value, or "" if only the apply can know it.
func Known(value string) string {
	if value == option.Unknown {
		return ""
	}
	return value
}

// Label names the guest in a summary, in words that are the same before and after it has its VMID.
func (t *Task) Label() string {
	if t.Name != "" {
		return t.Noun() + " " + t.Name
	}
	return t.Noun() + " " + strconv.Itoa(t.VMID)
}

// Allows reports whether `allow` lists a hazard.
func (t *Task) Allows(hazard string) bool { return slices.Contains(t.Args.List("allow"), hazard) }

// WantsRunning reports whether the guest is to run in the end.
func (t *Task) WantsRunning() bool { return t.State == Started || t.State == Restarted }

// Unprotects reports whether the task says `protection: false`, the only consent to lose a protected guest's data.
func (t *Task) Unprotects() bool {
	return t.Settings["protection"] != nil && t.Settings["protection"].Text == "0"
}

// NamesKey reports whether the task says anything about a config key.
func (t *Task) NamesKey(key string) bool {
	_, isVolume := t.Volumes[key]
	return isVolume || t.Settings[key] != nil
}

// NamesAspect reports whether the task gives or unsets the option of a property outside the config, or a part of it.
func (t *Task) NamesAspect(name string) bool {
	return t.Args.Has(name) || t.Unsets(name) || len(t.UnsetBelow(name)) > 0
}

// Unsets reports whether `unset` lists a path in the option of a property outside the config, such as ha.comment.
func (t *Task) Unsets(path string) bool { return slices.Contains(t.unsetInAspects, path) }

// UnsetBelow returns what follows such a path in those that `unset` lists: db, if it lists firewall.aliases.db.
func (t *Task) UnsetBelow(path string) []string {
	var names []string
	for _, listed := range t.unsetInAspects {
		if name, ok := strings.CutPrefix(listed, path+"."); ok && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// PrunesAmong reports whether `prune` lists the collection that a config key belongs to.
func (t *Task) PrunesAmong(key string) bool {
	if !t.Args.Has("prune") {
		return false
	}
	_, row := t.Locate(key)
	return slices.Contains(t.Args.List("prune"), row.Name)
}

// Empties reports whether the task takes the volume out of a slot, by its entry or by `prune`.
func (t *Task) Empties(g *model.State, slot string) bool {
	if w, named := t.Volumes[slot]; named {
		return w.State != volume.Present && t.ExpectedInstead(g, slot) == ""
	}
	if !volume.IsSlot(slot) || !t.PrunesAmong(slot) || volume.IsUnused(slot) || volume.IsFirmware(slot) {
		return false
	}
	v := g.VolumeIn(slot)
	return v.IsCD() || v.IsPath() || g.OwnsData(v)
}

// ExpectedInstead returns what an entry that empties a slot says is in it, if the slot holds something else.
// Such a slot is left alone, so that an entry for a CD or a borrowed volume never costs the guest a disk of its own.
func (t *Task) ExpectedInstead(g *model.State, slot string) string {
	switch w, v := t.Volumes[slot], g.VolumeIn(slot); {
	case w.State == volume.Present || v.ID == "" || v.ID == option.Unknown:
	case Known(string(w.Volume)) != "" && w.Volume != v.ID:
		return string(w.Volume)
	case w.From != nil && g.Owns(v):
		return "a volume of guest " + w.From.Guest
	case w.CD != "" && !v.IsCD():
		return "a CD drive"
	case w.CloudInit && !v.ID.IsCloudInit():
		return "a cloud-init drive"
	}
	return ""
}

// AsksForPending reports whether the pending change of a key is one that the task asks for, and not somebody else's.
func (t *Task) AsksForPending(g *model.State, key string) bool {
	before, after := g.Current[key], g.Value(key)
	var named pve.Props
	switch w, isVolume := t.Volumes[key]; {
	case len(g.BlockingSnapshots(key)) > 0: // no restart would apply it
		return false
	case t.Settings[key] != nil:
		named = t.Settings[key].Fields
	case isVolume && t.ExpectedInstead(g, key) != "":
		return false
	case isVolume:
		named = w.Options
	case before == "" && t.AddsCloudInitDrive && volume.IsSlot(key):
		return g.VolumeIn(key).ID.IsCloudInit()
	default:
		return after == "" && t.PrunesAmong(key)
	}
	_, row := t.Locate(key)
	if before == "" || after == "" || row.Fields == nil {
		return true
	}
	return slices.ContainsFunc(row.DifferingFields(t.Fields(key, before), t.Fields(key, after)), func(field string) bool {
		_, ok := named[field]
		return ok
	})
}
