package guest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planUpdates writes the config: all in one request, but for a container's allocations,
// since PVE leaks a container's new volume if another part of the same request fails.
func (p *planner) planUpdates() {
	volumes := p.volumeEdits()
	if !p.kind.isVM() && len(volumes) > 0 {
		p.unprotect(volumes[0].path, "changing a mount point", false)
	}
	var edits []edit
	for _, e := range volumes {
		if e.allocates && !p.kind.isVM() {
			p.update([]edit{e}, write{})
		} else {
			edits = append(edits, e)
		}
	}
	edits = append(edits, p.settingEdits()...)
	if p.disturbsBoot(edits) {
		edits = slices.DeleteFunc(edits, func(e edit) bool { return e.key == "boot" })
		p.update(edits, write{})
		edits = p.settingEdits()
	}
	p.update(edits, write{})
}

// settingEdits returns the edits of all keys that hold no volume.
func (p *planner) settingEdits() []edit {
	settings := maps.Clone(p.settings)
	for _, key := range p.guest.keys() {
		if path, row := p.kind.Config.Locate(key); settings[key] == nil && row != nil && slices.Contains(p.args.List("prune"), row.Name) {
			settings[key] = &setting{key: key, path: path, row: row, remove: true}
		}
	}
	if text, marked := p.unmarked(); marked && settings["description"] == nil {
		path, row := p.kind.locate("description")
		settings["description"] = &setting{key: "description", path: path, row: row, text: text}
	}
	var edits []edit
	for _, key := range idem.Keys(settings) {
		if e, ok := p.settingEdit(settings[key]); ok {
			edits = append(edits, e)
		}
	}
	return edits
}

func (p *planner) settingEdit(s *setting) (edit, bool) {
	g := p.guest
	if s.row.CreateOnly {
		return edit{}, false
	}
	if s.key == passwordKey && !s.remove {
		return p.passwordEdit(s)
	}
	current, next := g.Current[s.key], g.Value(s.key)
	want := p.resolve(s, g.latest(s.key))
	e := edit{key: s.key, path: s.path, send: want, result: want, privilege: s.row.Privilege}
	switch pending := g.IsPending(s.key); {
	case p.same(s, want, next) && (!pending || p.holdsBack(s.key)):
		return e, false
	case pending && p.same(s, want, current):
		e.revert, e.changes = true, p.changes(s, next, current)
	case p.same(s, want, next): // left pending on a stopped guest, by a write that failed half way
		e.changes = p.changes(s, current, want)
	default:
		e.changes = p.changes(s, next, want)
	}
	if len(e.changes) == 0 {
		return e, false
	}
	if s.row.Fixed && !g.phantom {
		p.refuse(s.path, "is %s, and cannot change once the %s exists; give that value, or make a new %[2]s",
			s.row.Show(cmp.Or(current, s.row.Implied)), p.kind.noun())
	}
	p.checkRoot(s, current, want)
	e.hot = p.settingHot(s, current, want)
	e.result = p.withNewMAC(s, want)
	return e, true
}

// resolve returns the key's whole value as the task wants it, given the one it has.
func (p *planner) resolve(s *setting, have string) string {
	switch {
	case s.remove:
		return ""
	case s.row.Fields == nil && p.same(s, s.text, have):
		return have
	case s.row.Fields == nil:
		return s.text
	}
	fields, want := p.fieldsOf(s.key, have), maps.Clone(s.fields)
	unsetsOnly := len(want) > 0 && !slices.ContainsFunc(slices.Collect(maps.Values(want)), func(v string) bool { return v != "" })
	if have == "" && unsetsOnly {
		return ""
	}
	if have == "" {
		fields = nil
		for _, field := range s.row.Fields {
			if _, given := want[field.PVEKey()]; !given && field.Default != "" {
				want[field.PVEKey()] = field.Default
			}
		}
	}
	if p.kind.Complete != nil {
		p.kind.Complete(s.key, want, fields, p.wanted)
	}
	merged := merge(s.row, fields, want)
	if have == "" && (len(merged) > 0 || isEntry(s.row)) {
		for key, text := range want {
			if text != "" && (isEntry(s.row) || fieldRow(s.row, key).Required || fieldRow(s.row, key).Default != "") {
				merged[key] = text
			}
		}
	}
	if have != "" && maps.Equal(merged, fields) {
		return have
	}
	if len(merged) > 0 || have == "" && isEntry(s.row) {
		p.checkFields(s.path, s.key, s.row, fields, merged)
	}
	text, err := merged.Format(s.row.BareKey())
	p.answered(s.path, err)
	return text
}

// isEntry reports whether a row is that of a collection, where an entry with nothing but defaults is not the same as none.
func isEntry(row *option.Option) bool { return row.Type == option.Slots }

// wanted returns a scalar key's value as the task leaves it.
func (p *planner) wanted(key string) string {
	if s := p.settings[key]; s != nil && s.row.Fields == nil {
		return s.text
	}
	return p.guest.Value(key)
}

// same reports whether two whole values of a key mean the same.
func (p *planner) same(s *setting, want, have string) bool {
	switch {
	case want == have:
		return true
	case s.row.Type == option.Tags:
		return p.sameTags(s.row, want, have)
	case s.row.Fields == nil:
		return s.row.Equal(want, have)
	case isEntry(s.row) && (want == "" || have == ""):
		return false
	}
	return len(differing(s.row, p.fieldsOf(s.key, have), p.fieldsOf(s.key, want))) == 0
}

// sameTags ignores letter case unless the datacenter heeds it.
func (p *planner) sameTags(row *option.Option, want, have string) bool {
	if row.Equal(want, have) {
		return true
	}
	if !row.Equal(strings.ToLower(want), strings.ToLower(have)) {
		return false
	}
	style, _ := p.tagStyle() // unreadable counts as PVE's default
	plain := strings.NewReplacer(`"`, "", " ", "", ":", "=").Replace(string(style))
	return !strings.Contains(plain, "case-sensitive=1") && !strings.Contains(plain, "case-sensitive=true")
}

func (p *planner) changes(s *setting, before, after string) []idem.Change {
	if s.row.Fields == nil {
		if !p.guest.future || p.guest.origin != nil {
			before = cmp.Or(before, s.row.Implied)
		}
		return []idem.Change{s.row.Change(s.path, before, after)}
	}
	changes := fieldChanges(s.path, s.row, p.fieldsOf(s.key, before), p.fieldsOf(s.key, after))
	if len(changes) == 0 && (before == "") != (after == "") {
		return []idem.Change{{Path: s.path, Before: presence(before), After: presence(after)}}
	}
	return changes
}

func presence(text string) string {
	if text == "" {
		return ""
	}
	return statePresent
}

// checkRoot refuses what PVE would. It looks at the old value too, and at the whole of a property string.
func (p *planner) checkRoot(s *setting, before, after string) {
	check := func(path string, row *option.Option, texts ...string) {
		for _, text := range texts {
			if row.RootOnly != "" && text != "" && !slices.Contains(row.RootUnless, text) {
				p.needRoot(path, row.RootOnly)
			}
		}
	}
	check(s.path, s.row, before, after)
	if release := s.row.RootBefore; release != "" && !p.root {
		if v := p.version(); !v.IsZero() && !v.AtLeast(release) {
			p.needRoot(s.path, "upgrade to PVE "+release+", or "+LogInAsRoot)
		}
	}
	if s.row.Fields != nil {
		old, next := p.fieldsOf(s.key, before), p.fieldsOf(s.key, after)
		for _, key := range idem.Keys(old, next) {
			field := fieldRow(s.row, key)
			check(option.Join(s.path, field.Name), field, old[key], next[key])
		}
	}
	if p.kind.RootOnly != nil {
		if wayRound := p.kind.RootOnly(s.key, before, after, p.wanted); wayRound != "" {
			p.needRoot(s.path, wayRound)
		}
	}
}

func (p *planner) settingHot(s *setting, before, after string) bool {
	hot := p.isHot(s.row.Hot)
	if s.row.Fields != nil && before != "" && after != "" {
		hot = p.fieldsHot(s.row, differing(s.row, p.fieldsOf(s.key, before), p.fieldsOf(s.key, after)))
	}
	if p.kind.Hot == nil || !p.guest.isUp() {
		return hot
	}
	return p.kind.Hot(Change{Key: s.key, Before: before, After: after, InEffect: p.guest.Current, Version: p.version}, hot)
}

// withNewMAC predicts the address that PVE makes up for an interface without one.
func (p *planner) withNewMAC(s *setting, text string) string {
	mac := s.row.Fields.Find("mac")
	if mac == nil || text == "" || p.fieldsOf(s.key, text)[mac.PVEKey()] != "" {
		return text
	}
	return text + "," + mac.PVEKey() + "=" + option.Unknown
}

// optional adds the given arguments to a request, under PVE's names.
func optional(params pve.Params, values option.Values, names ...string) pve.Params {
	for _, name := range names {
		if values.Has(name) {
			params[name] = values.Str(name)
		}
	}
	return params
}
