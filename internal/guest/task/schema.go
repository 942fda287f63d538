// Package task knows what users may ask of a guest: the options, and how arguments become a Task.
// It also tells which parts of a guest's state a task means. It does no I/O and plans nothing.
package task

import (
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// A Schema is the options of one type of guest.
type Schema struct {
	Traits        *model.Traits
	Config        option.Table // PVE's config keys, but for the volumes; see WithStates
	VolumeOptions option.Table
	CloneOptions  option.Table // the fields of `clone` that only this type has
	AspectOptions option.Table // the properties outside the config
	Foreign       option.Table // other tools' names for the options, each refused with ours

	// Snippets returns, by option, the files that a start of the guest reads besides its hookscript. It may be nil.
	Snippets func(g *model.State) map[string]pve.VolumeID
}

// WithStates returns the table with a `state` in the entries of every collection.
func WithStates(table option.Table) option.Table {
	table = slices.Clone(table)
	for i := range table {
		switch o := &table[i]; o.Type {
		case option.Slots:
			o.Fields = slices.Concat(o.Fields, option.Table{{
				Name: "state", Type: option.String, Local: true, Enum: []string{Present, Absent},
				Doc: "`absent` removes the entry.",
			}})
		case option.Group:
			o.Fields = WithStates(o.Fields)
		}
	}
	return table
}

// Noun is what people call the type of guest.
func (s *Schema) Noun() string { return cluster.Noun(s.Traits.Type) }

// TypeWithSlot returns the type of guest that has a slot. Both have unusedN, which counts as this type's.
func (s *Schema) TypeWithSlot(slot string) string {
	switch {
	case volume.IsMount(slot):
		return cluster.LXC
	case volume.IsDisk(slot) || volume.IsFirmware(slot):
		return cluster.QEMU
	}
	return s.Traits.Type
}

// IsSlot reports whether this type of guest has a slot of that name.
func (s *Schema) IsSlot(name string) bool {
	_, row := s.VolumeOptions.Locate(name)
	return row != nil
}

// Locate returns the option path and the row of any config key. One that we do not know is plain text under `extra`.
func (s *Schema) Locate(key string) (string, *option.Option) {
	for _, table := range []option.Table{s.VolumeOptions, s.Config} {
		if path, row := table.Locate(key); row != nil {
			return path, row
		}
	}
	return "extra." + key, &extraRow
}

// Path returns the option path of any config key.
func (s *Schema) Path(key string) string {
	path, _ := s.Locate(key)
	return path
}

var extraRow = option.Option{Type: option.String}

// InternalKeys are keys of a config or of a request that are PVE's own business.
var InternalKeys = []string{
	"meta", "lxc", "parent", "snaptime", "snapstate", "vmstate", "runningcpu", "runningmachine", "running-nets-host-mtu",
	"pending", "snapshots", "background_delay", "archive", "restore", "live-restore", "unique", "import-working-storage",
	"digest", "lock", "template",
}

// IsExtra reports whether a key is one that `extra` may write.
func (s *Schema) IsExtra(key string) bool {
	_, row := s.Locate(key)
	return row == &extraRow && !s.IsSlot(option.SlotPrefix(key)+"0") && !slices.Contains(InternalKeys, key) &&
		s.taskOptions().Find(key) == nil && Steering.Find(key) == nil && refused.Find(key) == nil && s.Config.Find(key) == nil
}

// CanWrite reports whether a task has any way to write a config key.
func (s *Schema) CanWrite(key string) bool {
	_, row := s.Locate(key)
	return row != &extraRow || s.IsExtra(key)
}

// Parse reads the property string of any config key. A volume's size is left out, as no edit of the config changes it.
func (s *Schema) Parse(key, text string) (pve.Props, error) {
	if text == "" {
		return pve.Props{}, nil
	}
	if !volume.IsSlot(key) {
		_, row := s.Locate(key)
		return row.ParseProps(text)
	}
	v, err := volume.Parse(text)
	return v.With("volume", string(v.ID)).With("size", "").Props, err
}

// Fields is Parse for a value whose faults are reported elsewhere.
func (s *Schema) Fields(key, text string) pve.Props {
	fields, _ := s.Parse(key, text)
	return fields
}

// Entry returns the fields of a property string that we know, by our names and as a person would write them.
func (s *Schema) Entry(key, text string) map[string]any {
	_, row := s.Locate(key)
	entry := map[string]any{}
	for name, value := range s.Fields(key, text) {
		if field := row.Fields.Find(name); field != nil && field.Documented() {
			entry[field.Name] = field.Export(value)
		}
	}
	return entry
}

// MACs returns the hardware addresses of the interfaces in effect, in slot order.
func (s *Schema) MACs(g *model.State) []string {
	var macs []string
	for _, key := range g.Keys() {
		if option.SlotPrefix(key) == "net" && g.Current[key] != "" {
			mac, _ := s.Entry(key, g.Current[key])["mac"].(string)
			macs = append(macs, mac)
		}
	}
	return macs
}

// PendingPaths returns the options by which the pending values of the keys differ from those in effect.
func (s *Schema) PendingPaths(g *model.State, keys []string) []string {
	paths := []string{}
	for _, key := range keys {
		path, row := s.Locate(key)
		count := len(paths)
		if before, after := g.Current[key], g.Value(key); row.Fields != nil && (before != "" && after != "" || row.Name == "") {
			// A row without a name is several options in one key, and only those have a path.
			was, will := s.Fields(key, before), s.Fields(key, after)
			if g.VolumeIn(key).IsFuture() {
				will["format"] = was["format"] // only the prediction of a move has put that there
			}
			for _, change := range row.FieldChanges(path, was, will) {
				paths = append(paths, change.Path)
			}
		}
		if len(paths) == count {
			paths = append(paths, path)
		}
	}
	return paths
}
