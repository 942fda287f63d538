package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
)

// settingEdits returns the edits of all keys that hold no volume.
func (b *Builder) settingEdits() []Edit {
	t, settings := b.Task, maps.Clone(b.Task.Settings)
	for _, key := range b.Guest().Keys() {
		if settings[key] == nil && !volume.IsSlot(key) && t.PrunesAmong(key) {
			path, row := t.Locate(key)
			settings[key] = &task.Setting{Key: key, Path: path, Row: row, Remove: true}
		}
	}
	if text, marked := b.descriptionWithoutTransitMark(); marked && settings["description"] == nil {
		path, row := t.Locate("description")
		settings["description"] = &task.Setting{Key: "description", Path: path, Row: row, Text: text}
	}
	var edits []Edit
	for _, key := range idem.Keys(settings) {
		editor := b.in.Rules.Editors[key]
		if editor == nil || settings[key].Remove {
			editor = (*Builder).settingEdit
		}
		if e, differs := editor(b, settings[key]); differs {
			edits = append(edits, e)
		}
	}
	return edits
}

// checkUnwritable refuses a value that PVE would not take, unless the guest has it already or is copied with it.
func (b *Builder) checkUnwritable() {
	switch g := b.Guest(); {
	case len(b.Done()) > 0: // it was checked before the first step
	case b.in.Found != nil || g != nil && g.IsCopy():
		b.RefuseAll(b.Task.CheckUnwritable(g))
	default:
		b.RefuseAll(b.Task.CheckUnwritable(nil))
	}
}

// settingEdit returns the edit that a setting needs, and false if it needs none.
func (b *Builder) settingEdit(s *task.Setting) (Edit, bool) {
	g := b.Guest()
	if s.Row.CreateOnly {
		return Edit{}, false
	}
	current, next := g.Current[s.Key], g.Value(s.Key)
	want := b.wantedValue(s, g.Latest(s.Key))
	e := SetTo(s.Key, want)
	switch pending := g.IsPending(s.Key); {
	case b.same(s, want, next) && (!pending || b.mayStayPending(s.Key)):
		return e, false
	case pending && b.same(s, want, current):
		e.Kind, e.Changes = model.Revert, b.settingChanges(s, next, current)
	case b.same(s, want, next): // left pending on a stopped guest, by a write that failed half way
		e.Changes = b.settingChanges(s, current, want)
	default:
		e.Changes = b.settingChanges(s, next, want)
	}
	if len(e.Changes) == 0 {
		return e, false
	}
	if s.Row.Fixed && !g.Assumed {
		b.Refuse(s.Path, "is %s, and cannot change once the %s exists; give that value, or make a new %[2]s",
			s.Row.Show(cmp.Or(current, s.Row.Implied)), b.Task.Noun())
	}
	b.checkRootOnly(s, current, want)
	e.Privilege, e.Hot, e.Value = s.Row.Privilege, b.settingIsHot(s, current, want), b.withNewMAC(s, want)
	return e, true
}

// wantedValue returns a key's whole value as the task wants it, given the one it has.
func (b *Builder) wantedValue(s *task.Setting, have string) string {
	switch {
	case s.Remove:
		return ""
	case s.Row.Fields == nil && b.same(s, s.Text, have):
		return have
	case s.Row.Fields == nil:
		return s.Text
	}
	fields, want := b.Task.Fields(s.Key, have), maps.Clone(s.Fields)
	unsetsOnly := len(want) > 0 && !slices.ContainsFunc(slices.Collect(maps.Values(want)), func(v string) bool { return v != "" })
	if have == "" && unsetsOnly {
		return ""
	}
	if have == "" {
		fields = nil
		for _, field := range s.Row.Fields {
			if _, given := want[field.PVEKey()]; !given && field.Default != "" {
				want[field.PVEKey()] = field.Default
			}
		}
	}
	if complete := b.in.Rules.Complete; complete != nil {
		complete(s.Key, want, fields, b.Wanted)
	}
	merged := s.Row.MergeFields(fields, want)
	if have == "" && (len(merged) > 0 || isEntry(s.Row)) { // a new string states the fields that it cannot do without
		for key, text := range want {
			if field := s.Row.Field(key); text != "" && (isEntry(s.Row) || field.Required || field.Default != "") {
				merged[key] = text
			}
		}
	}
	if have != "" && maps.Equal(merged, fields) {
		return have
	}
	if len(merged) > 0 || have == "" && isEntry(s.Row) {
		b.checkFields(s.Path, s.Key, s.Row, fields, merged)
	}
	text, err := merged.Format(s.Row.BareKey())
	b.Require(s.Path, err)
	return text
}

// isEntry reports whether a row is that of a collection, where an entry with nothing but defaults is not the same as none.
func isEntry(row *option.Option) bool { return row.Type == option.Slots }

// Wanted returns a scalar key's value as the task leaves it.
func (b *Builder) Wanted(key string) string {
	if s := b.Task.Settings[key]; s != nil && s.Row.Fields == nil {
		return s.Text
	}
	return b.Guest().Value(key)
}

// InEffectAtFirst returns the value that a key had before the run's first write, or "" if the run has made the guest.
func (b *Builder) InEffectAtFirst(key string) string {
	if b.in.AtFirst == nil {
		return ""
	}
	return b.in.AtFirst.Current[key]
}

// same reports whether two whole values of a key mean the same.
func (b *Builder) same(s *task.Setting, want, have string) bool {
	switch {
	case want == have:
		return true
	case s.Row.Type == option.Tags:
		return s.Row.Equal(want, have) || s.Row.Equal(strings.ToLower(want), strings.ToLower(have)) && !b.Answers.TagsAreCaseSensitive()
	case s.Row.Fields == nil:
		return s.Row.Equal(want, have)
	case isEntry(s.Row) && (want == "" || have == ""):
		return false
	}
	return len(b.differingFields(s, have, want)) == 0
}

func (b *Builder) differingFields(s *task.Setting, before, after string) []string {
	return s.Row.DifferingFields(b.Task.Fields(s.Key, before), b.Task.Fields(s.Key, after))
}

func (b *Builder) settingChanges(s *task.Setting, before, after string) []idem.Change {
	if s.Row.Fields == nil {
		if g := b.Guest(); g.Exists() || g.IsCopy() {
			before = cmp.Or(before, s.Row.Implied)
		}
		return []idem.Change{s.Row.Change(s.Path, before, after)}
	}
	changes := s.Row.FieldChanges(s.Path, b.Task.Fields(s.Key, before), b.Task.Fields(s.Key, after))
	if len(changes) == 0 && (before == "") != (after == "") { // an entry that has only defaults comes or goes
		return []idem.Change{{Path: s.Path, Before: presence(before), After: presence(after)}}
	}
	return changes
}

func presence(text string) string {
	if text == "" {
		return ""
	}
	return task.Present
}

// checkRootOnly refuses what PVE keeps for root@pam. PVE looks at the old value too, and at the whole of a property string.
func (b *Builder) checkRootOnly(s *task.Setting, before, after string) {
	check := func(path string, row *option.Option, texts ...string) {
		for _, text := range texts {
			if row.RootOnly != "" && text != "" && !slices.Contains(row.RootUnless, text) {
				b.NeedRoot(path, row.RootOnly)
			}
		}
	}
	check(s.Path, s.Row, before, after)
	if release := s.Row.RootBefore; release != "" && !b.in.Root {
		if b.IsOlderThan(release) {
			b.NeedRoot(s.Path, "upgrade to PVE "+release+", or "+task.LogInAsRoot)
		}
	}
	if s.Row.Fields != nil {
		old, next := b.Task.Fields(s.Key, before), b.Task.Fields(s.Key, after)
		for _, key := range idem.Keys(old, next) {
			field := s.Row.Field(key)
			check(option.Join(s.Path, field.Name), field, old[key], next[key])
		}
	}
	if rootOnly := b.in.Rules.RootOnly; rootOnly != nil {
		if wayRound := rootOnly(s.Key, before, after, b.Wanted); wayRound != "" {
			b.NeedRoot(s.Path, wayRound)
		}
	}
}

func (b *Builder) settingIsHot(s *task.Setting, before, after string) bool {
	hot := b.isHot(s.Row.Hot)
	if s.Row.Fields != nil && before != "" && after != "" {
		hot = b.fieldsAreHot(s.Row, b.differingFields(s, before, after))
	}
	if b.in.Rules.Hot == nil || !b.Guest().IsUp() {
		return hot
	}
	return b.in.Rules.Hot(Change{Key: s.Key, Before: before, After: after, InEffect: b.Guest().Current, Version: b.Version}, hot)
}

// withNewMAC predicts the address that PVE makes up for an interface without one.
func (b *Builder) withNewMAC(s *task.Setting, text string) string {
	mac := s.Row.Fields.Find("mac")
	if mac == nil || text == "" || b.Task.Fields(s.Key, text)[mac.PVEKey()] != "" {
		return text
	}
	return text + "," + mac.PVEKey() + "=" + option.Unknown
}
