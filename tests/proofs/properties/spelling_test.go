package properties

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// A form is a way in which one value has several spellings.
type form int

const (
	text form = iota
	word
	boolean
	onOff
	number
	mebibytes
	gibibytes
	set
	list
	mac
)

// A speller chooses among spellings. The zero value always takes the first, which is the manual's.
type speller struct{ *rand.Rand }

func choose[T any](s speller, choices ...T) T {
	if s.Rand == nil {
		return choices[0]
	}
	return choices[s.IntN(len(choices))]
}

func shuffled[T any](s speller, items []T) []T {
	items = slices.Clone(items)
	if s.Rand != nil {
		s.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	}
	return items
}

func words(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(",; ", r) })
}

// value spells one of PVE's values. inline says that it must be fit for a property string.
func (s speller) value(f form, value string, inline bool) any {
	n, _ := strconv.Atoi(value)
	switch f {
	case word:
		return choose(s, value, strings.ToUpper(value))
	case boolean:
		return choose[any](s, n == 1, n, value, []string{"no", "yes"}[n], []string{"off", "on"}[n], []string{"False", "True"}[n])
	case onOff:
		return choose[any](s, value, value == "on", strings.ToUpper(value))
	case number:
		if !strings.Contains(value, ".") {
			return choose[any](s, n, value, json.Number(value+".0"))
		}
		return choose[any](s, json.Number(value), value, value+"0")
	case mebibytes:
		return choose[any](s, n, value, value+"M", value+"MiB", fmt.Sprint(float64(n)/1024, "G"), fmt.Sprint(n*1024, "k"))
	case gibibytes:
		return choose[any](s, value+"G", n, value+"g", value+"GB", value+" GiB", fmt.Sprint(n*1024, "M"))
	case mac:
		return choose(s, value, strings.ToLower(value), strings.ReplaceAll(value, ":", "-"))
	case set, list:
		items := words(value)
		if f == set {
			items = shuffled(s, choose(s, items, append(items, items[0])))
		}
		if inline {
			return strings.Join(items, ";")
		}
		return choose[any](s, items, strings.Join(items, ","), strings.Join(items, ";"), strings.Join(items, " "))
	}
	return value
}

// name spells an option's name: its own, PVE's, in capitals or with hyphens.
func (s speller) name(name, key string) string {
	return choose(s, name, name, key, strings.ToUpper(name), strings.ReplaceAll(name, "_", "-"))
}

// pairs spells sub-keys as the parts of a property string, in any order.
func (s speller) pairs(of setting, values props) []string {
	var parts []string
	for _, key := range shuffled(s, slices.Sorted(maps.Keys(values))) {
		f := of.field(key)
		part := fmt.Sprint(s.value(f.form, values[key], true))
		if key != of.bare || choose(s, true, false) {
			part = s.name(f.name, key) + "=" + part
		}
		parts = append(parts, part)
	}
	return parts
}

// mapping spells sub-keys as a mapping, in which null means that one is not given.
func (s speller) mapping(of setting, values props) map[string]any {
	fields := map[string]any{}
	for _, f := range of.fields {
		if value, given := values[f.key]; given {
			fields[s.name(f.name, f.key)] = s.value(f.form, value, false)
		} else if f.name != "" && choose(s, false, false, false, true) {
			fields[f.name] = nil
		}
	}
	return fields
}

func (s speller) setting(of setting, values props) any {
	switch {
	case of.isScalar():
		return s.value(of.fields[0].form, values[""], false)
	case len(values) > 0 && choose(s, false, true):
		return strings.Join(s.pairs(of, values), ",")
	}
	return s.mapping(of, values)
}

// slot spells what a task wants in a slot. PVE's syntax serves where it can say the same.
func (s speller) slot(of setting, w slotWant, asMapping bool) any {
	first := ""
	switch {
	case w.state != "" || w.from != "" || w.takeFrom != "":
	case w.storage != "" && w.size != 0 && w.image == "":
		first = fmt.Sprintf("%s:%d", w.storage, w.size)
	case w.cdrom != "":
		first = w.cdrom + ",media=cdrom"
	case w.volume != "":
		first = w.volume
	}
	if first != "" && !asMapping && choose(s, false, true) {
		return strings.Join(append([]string{first}, s.pairs(of, w.options)...), ",")
	}
	fields := s.mapping(of, w.options)
	for _, part := range [][2]string{{"state", w.state}, {"storage", w.storage}, {"volume", w.volume}, {"cdrom", w.cdrom}, {"import_from", w.image}} {
		if part[1] != "" {
			fields[s.name(part[0], part[0])] = part[1]
		}
	}
	if w.size != 0 {
		fields["size"] = s.value(gibibytes, strconv.Itoa(w.size), false)
	}
	if w.from+w.takeFrom != "" {
		name := map[bool]string{true: "from", false: "take_from"}[w.from != ""]
		fields[name] = map[string]any{"guest": w.lender, "slot": w.from + w.takeFrom}
	}
	return fields
}

// collection spells entries as a mapping by slot, or if they are all mappings as a list in any order.
func (s speller) collection(bySlot map[string]any) any {
	var entries []any
	for _, slot := range shuffled(s, slices.Sorted(maps.Keys(bySlot))) {
		fields, ok := bySlot[slot].(map[string]any)
		if !ok {
			return bySlot
		}
		fields = maps.Clone(fields)
		fields["slot"] = slot
		entries = append(entries, fields)
	}
	return choose[any](s, bySlot, entries)
}

// adHoc turns values into the text that `ansible -a` would hand over.
func (s speller) adHoc(args map[string]any) {
	for name, value := range args {
		switch value := value.(type) {
		case nil:
		case []string:
			args[name] = strings.Join(value, ",")
		case map[string]any, []any:
			args[name] = asJSON(value)
		default:
			args[name] = fmt.Sprint(value)
		}
	}
}

func asJSON(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}
