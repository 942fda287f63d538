// Package guest converges a VM or a container. It reads a task into a Desired, observes PVE into a Live,
// and plans the steps between them in a pure function, which predicts what each step leaves behind.
package guest

import (
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// A Kind is what sets one type of guest apart. Its functions may be nil.
type Kind struct {
	Type    string       // cluster.QEMU or cluster.LXC
	Config  option.Table // PVE's config keys, but for those in Volumes; see WithStates
	Volumes option.Table
	Foreign option.Table // other tools' names for the kind's options, each refused with ours

	// Complete may alter the fields that a task wants in a property string, given those that it has (nil if
	// it is new) and the config's other keys as the task leaves them.
	Complete func(key string, want, have pve.Props, config func(key string) string)
	// Hot reports whether a running guest takes on a change at once, where that depends on more than a row can state.
	Hot func(c Change, byRow bool) bool
	// RootOnly returns the way round if a change needs root@pam for a reason that no row can state.
	RootOnly func(key, before, after string, config func(key string) string) string
	// Review looks over the config that a plan leads to.
	Review func(r Review)
}

// A Change is that of one config key of a running guest. "" is an absent key.
type Change struct {
	Key, Before, After string
	InEffect           map[string]string // the whole config
	Version            func() pve.Version
}

// A Review is the config that a plan leads to, and the means to object to it.
type Review struct {
	Config map[string]string
	Args   option.Values
	Names  func(key string) bool // whether the task names a config key
	// Changes reports whether the plan gives a key another value.
	Changes func(key string) bool
	Refuse  func(path, format string, args ...any)
	Warn    func(format string, args ...any)
	// Flaw is for a config that PVE stores and that cannot work. It is refused, but for a new guest that is
	// left stopped: that harms nothing, and the export of a flawed guest must be able to make it again.
	Flaw func(path, format string, args ...any)
}

// WithStates returns the table with a `state` in the entries of every collection.
func WithStates(table option.Table) option.Table {
	table = slices.Clone(table)
	for i := range table {
		switch o := &table[i]; o.Type {
		case option.Slots:
			o.Fields = slices.Concat(o.Fields, option.Table{{
				Name: "state", Type: option.String, Local: true, Enum: []string{"present", "absent"},
				Doc: "`absent` removes the entry.",
			}})
		case option.Group:
			o.Fields = WithStates(o.Fields)
		}
	}
	return table
}

// Module completes the description of a module with what the kind knows.
func (k *Kind) Module(m module.Module) *module.Module {
	m.Options, m.Returns, m.Export = k.Options(), k.Returns(), k.Export
	m.Prepare = func(args option.Values) (module.Task, error) { return k.Read(args) }
	return &m
}

// typeOf returns the type of guest that has a slot. Both have unusedN, which counts as the kind's own.
func (k *Kind) typeOf(slot string) string {
	switch {
	case volume.IsMount(slot):
		return cluster.LXC
	case volume.IsDisk(slot) || volume.IsFirmware(slot):
		return cluster.QEMU
	}
	return k.Type
}

func (k *Kind) isVM() bool   { return k.Type == cluster.QEMU }
func (k *Kind) noun() string { return cluster.Noun(k.Type) }

// pick returns the first value for a VM and the second for a container.
func (k *Kind) pick(vm, container string) string {
	if k.isVM() {
		return vm
	}
	return container
}

func (k *Kind) nameKey() string { return k.pick("name", "hostname") }

// content is what a storage must accept to hold the guest's volumes.
func (k *Kind) content() string { return k.pick("images", "rootdir") }

// isSlot reports whether a config key holds a volume.
func (k *Kind) isSlot(key string) bool {
	_, row := k.Volumes.Locate(key)
	return row != nil
}

// locate returns the path and the row of any config key. One that we do not know is plain text under `extra`.
func (k *Kind) locate(key string) (string, *option.Option) {
	for _, table := range []option.Table{k.Volumes, k.Config} {
		if path, row := table.Locate(key); row != nil {
			return path, row
		}
	}
	return "extra." + key, &extraRow
}

var extraRow = option.Option{Type: option.String}
