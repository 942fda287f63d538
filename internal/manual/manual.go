// Package manual puts option rows into words, for --help, the Ansible docs and the reference.
package manual

import (
	"maps"
	"slices"
	"strings"

	"idem.pve/internal/option"
)

// Rows returns the documented rows of a table.
func Rows(table option.Table) option.Table {
	return slices.DeleteFunc(slices.Clone(table), func(o option.Option) bool { return !o.Documented() })
}

// TypeName says in a word or two what an option takes.
func TypeName(o *option.Option) string {
	switch o.Type {
	case option.Slots:
		return "slots"
	case option.Props:
		return "properties"
	case option.Group, option.Map, option.Named:
		return "mapping"
	case option.Size, option.MiB:
		return "size"
	case option.LocalPath:
		return "path"
	case option.SSHKeys, option.EscapedSSHKeys:
		return "list"
	case option.Choice:
		return "str"
	}
	if o.Type.Ansible == "raw" {
		return "any"
	}
	return o.Type.Ansible
}

// Notes returns, as sentences, what a row says beside its Doc, choices and aliases. code marks up a literal.
// parent is the option that o is a field of, or nil.
func Notes(o, parent *option.Option, code func(string) string) []string {
	var notes []string
	note := func(applies bool, words ...string) {
		if applies {
			notes = append(notes, strings.TrimSuffix(strings.Join(words, ""), ".")+".")
		}
	}
	low, high, _ := strings.Cut(o.Range, "..")
	when := ""
	if parent != nil && parent.Type != option.Group && parent.Type != option.Records {
		when = " when new"
	}
	note(o.Type == option.Slots, "Slots: ", o.SlotNames())
	note(o.Bare, "A value without a key is this one")
	if lacking := lacking(o, parent); len(lacking) > 0 && len(lacking) < len(o.Only) {
		note(true, "Not on ", List(lacking, code))
	} else {
		note(len(o.Only) > 0, "Only on ", List(o.Only, code))
	}
	note(o.Required && o.Env == "", "Required", when)
	note(low != "" && high != "", "From ", low, " to ", high)
	note(low != "" && high == "", "At least ", low)
	note(low == "" && high != "", "At most ", high)
	note(o.Default != "", "Default", when, ": ", code(o.Show(o.Default)))
	note(o.Implied != "", "PVE's default: ", code(o.Show(o.Implied)))
	note(o.Env != "" && o.Required, "Required, here or as ", code(o.Env), " in the environment")
	note(o.Env != "" && !o.Required, "Environment: ", code(o.Env))
	note(o.Since != "", "Needs PVE ", o.Since)
	for _, choice := range slices.Sorted(maps.Keys(o.EnumSince)) {
		note(true, code(choice), " needs PVE ", o.EnumSince[choice])
	}
	note(o.Until != "", "Dropped in PVE ", o.Until)
	note(o.CreateOnly, "Create-only: never compared afterwards")
	note(o.Fixed, "Cannot change after creation")
	note(o.RootOnly != "" && len(o.RootUnless) == 0, "Needs a root@pam login")
	note(o.RootOnly != "" && len(o.RootUnless) > 0, "Needs a root@pam login, except for ", List(o.RootUnless, code))
	note(o.Secret, "Never shown")
	return notes
}

// lacking returns the kinds of slot of a collection that do not have one of its fields.
func lacking(field, collection *option.Option) []string {
	if collection == nil {
		return nil
	}
	var prefixes []string
	for _, r := range collection.Slots {
		if !field.In(r.Prefix) {
			prefixes = append(prefixes, r.Prefix)
		}
	}
	return prefixes
}

// List joins literals with commas.
func List(words []string, code func(string) string) string {
	marked := make([]string, len(words))
	for i, word := range words {
		marked[i] = code(word)
	}
	return strings.Join(marked, ", ")
}
