package task

import (
	"strings"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// readUnset turns each path into a setting, or a field of one, whose wanted value is "".
// The functions that it calls return what is wrong with the path, or "".
func (t *Task) readUnset(paths []string, problems *option.Problems) {
	for _, path := range paths {
		parts := strings.Split(path, ".")
		var cause string
		switch aspect := t.AspectOptions.Find(parts[0]); {
		case aspect != nil:
			cause = t.unsetInAspect(aspect.Name, aspect, t.Args[aspect.Name], parts[1:])
		case len(parts) == 2 && parts[0] == "extra":
			cause = conflict(t.Settings[parts[1]] != nil)
			t.extra(parts[1], "unset", problems)
		case t.VolumeOptions.Find(parts[0]) != nil || t.IsSlot(parts[0]):
			cause = t.unsetVolumeOption(parts)
		default:
			cause = t.unsetSetting(t.Config, parts)
		}
		if cause != "" {
			problems.Addf("unset", "%s %s", path, cause)
		}
	}
}

func conflict(given bool) string {
	if given {
		return "is also given a value; keep one of the two"
	}
	return ""
}

// unsetInAspect follows the rest of a path down from the option at path, to which the task gives the value given.
func (t *Task) unsetInAspect(path string, row *option.Option, given any, rest []string) (cause string) {
	values, _ := given.(option.Values)
	switch hasParts := row.Type == option.Named || row.Type == option.Group && row.BareKey() == ""; {
	case len(rest) == 0 && hasParts:
		return "holds several options; name each one, as " + path + ".NAME"
	case len(rest) == 0 && (row.Keep || row.Required || row.Bare):
		return "cannot be removed; give it another value instead"
	case len(rest) == 0:
		t.unsetInAspects = append(t.unsetInAspects, path)
		return conflict(given != nil)
	case row.Type == option.Named:
		if row.HasDottedKeys() {
			rest = []string{strings.Join(rest, ".")}
		}
		name, err := row.EntryName(rest[0])
		if err != nil {
			return err.Error()
		}
		return t.unsetInAspect(option.Join(path, name), row.Entry, values[name], rest[1:])
	}
	field := row.Fields.Find(rest[0])
	if field == nil || field.Refuse != "" || row.Type != option.Group {
		return "is no option" + row.Fields.Suggest(rest[0])
	}
	return t.unsetInAspect(option.Join(path, field.Name), field, values[field.Name], rest[1:])
}

func (t *Task) unsetSetting(table option.Table, parts []string) (cause string) {
	row, rest := table.Find(parts[0]), parts[1:]
	if row == nil {
		return "is no config option" + table.Suggest(parts[0])
	}
	key := row.PVEKey()
	switch {
	case row.Local || row.Keep || row.Fixed || row.CreateOnly || row.Refuse != "":
		return "cannot be removed; give it another value instead"
	case (row.Type == option.Group || row.Type == option.Slots) && len(rest) == 0:
		return "holds several options; name each one, as " + row.Name + ".NAME"
	case row.Type == option.Group:
		return t.unsetSetting(row.Fields, rest)
	case row.Type == option.Slots:
		var ok bool
		if _, key, ok = row.Slot(rest[0]); !ok {
			return "is no slot; use one of " + row.SlotNames()
		}
		rest = rest[1:]
	case row.Within != "":
		key, rest = row.Within, parts
	}
	if len(rest) == 0 {
		cause = conflict(t.Settings[key] != nil)
		t.setting(key).Remove = true
		return cause
	}
	s := t.setting(key)
	return unsetField(s.Row.Fields, s.Fields, rest)
}

func (t *Task) unsetVolumeOption(parts []string) (cause string) {
	const hint = "would remove a volume; give its entry `state: detached` or `state: absent`"
	row := t.VolumeOptions.Find(parts[0])
	if row == nil || len(parts) < 2 {
		return hint
	}
	slot, rest := row.Name, parts[1:]
	if row.Type == option.Slots {
		var ok bool
		if slot, _, ok = row.Slot(rest[0]); !ok {
			return "is no slot; use one of " + row.SlotNames()
		}
		rest = rest[1:]
	}
	if len(rest) == 0 || volume.IsSource(rest[0]) {
		return hint
	}
	w, ok := t.Volumes[slot]
	if !ok {
		path, _ := t.Locate(slot)
		w = volume.Want{Slot: slot, Path: path, State: volume.Present, Options: pve.Props{}, IfThere: true}
		t.Volumes[slot] = w
	}
	return unsetField(row.Fields, w.Options, rest)
}

func unsetField(fields option.Table, wanted pve.Props, names []string) (cause string) {
	field := fields.Find(names[0])
	switch {
	case field == nil || len(names) > 1 || field.Local:
		return "is no option" + fields.Suggest(names[0])
	case field.Required || field.Fixed || field.Keep || field.Type == option.MAC,
		field.Default != "" && field.Implied == "": // we supply it because PVE has no default
		return "cannot be removed; give it another value instead"
	}
	cause = conflict(wanted[field.PVEKey()] != "")
	wanted[field.PVEKey()] = ""
	return cause
}
