// Package option declares a module's options as table rows. One row drives
// decoding, validation, comparison, masking, export, help and the Ansible docs.
package option

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/pkg/pve"
)

// Unknown stands for a value that only the apply can know. It is valid input in check mode alone.
const Unknown = "(known after apply)"

// Always is the Hot value of an option that a running guest takes on at once.
const Always = "always"

// An Option is one row of a table.
type Option struct {
	Name    string   // the user's name for it, with _ for -
	Key     string   // PVE's name, if it differs; accepted as an alias
	Aliases []string // further names, also recognised in PVE's property strings
	Type    *Type
	Doc     string

	// What is valid. For a list, these apply to each item.
	Enum     []string
	Hints    map[string]string // for values outside Enum that other tools take, in lower case: what to write instead
	Range    string            // "1..128", "16.." or "..100"
	MaxLen   int
	Pattern  string // a regular expression for the whole value
	Form     string // Pattern in words, for the error: "a DNS name such as web-1"
	Required bool   // in a property string: needed only when the string is new
	Needs    string // in a property string: the key of a field that must be set if this one is
	Excludes string // and of one that must not
	Refuse   string // the name is no option, and this is the hint

	Default string // ours; in a property string it is used only when the string is new
	Implied string // what PVE assumes when the key is absent, so asking for it changes nothing
	Env     string // the environment variable to fall back on

	// Automatic is a regular expression for the exported values that a new guest gets unasked, beside Default and Implied.
	// `plan --strict` does not report them.
	Automatic string

	// Structure.
	Sep     string          // what joins the items of a List or Set in PVE; "," if empty
	Fields  Table           // the sub-options of Props, Slots, Group and Records
	Bare    bool            // this field is the one whose key may be left out
	Keyed   bool            // this Bare field is still written with its key
	Slots   []SlotRange     // the slots of a Slots collection
	AnyText bool            // this field may hold commas, as it is encoded on its way into the string
	Only    []string        // this field exists only in slots with these prefixes
	Within  string          // this row of a Group is the sub-key Key of PVE's property string Within
	Rewrite func(pve.Props) // brings other spellings of a property string to the one that Fields describe

	// Of a Named mapping: the row of each value, and a function that checks a name and returns its usual spelling.
	Entry     *Option
	EntryName func(name string) (string, error)

	// How PVE treats it.
	Since      string                       // the first PVE release that has it, if after 8.0
	Until      string                       // the first PVE release that lacks it
	EnumSince  map[string]string            // Since, for single values
	Same       func(want, live string) bool // further values that count as equal
	Hot        string                       // Always, or the word of `hotplug` that lets a running guest take it on
	Privilege  string                       // what a write needs on the guest; "A|B" if either will do
	RootOnly   string                       // only a root@pam login may write it; the text is the way round
	RootUnless []string                     // values that are exempt from RootOnly
	RootBefore string                       // the first PVE release in which others than root@pam may write it
	CreateOnly bool                         // sent at creation and never compared
	Fixed      bool                         // compared, but cannot change after creation
	Keep       bool                         // PVE cannot delete the key, so it cannot be unset
	Local      bool                         // steers the module and is no key of PVE's

	Secret bool // never shown
	Hidden bool // left out of help and docs
}

// A Table lists options in the order of their documentation.
type Table []Option

// PVEKey returns the option's name in PVE.
func (o *Option) PVEKey() string { return cmp.Or(o.Key, o.Name) }

// Names returns every spelling of the option's name, its own first.
func (o *Option) Names() []string {
	names := []string{o.Name}
	others := o.Aliases
	if o.Within == "" { // a sub-key means something only inside its string
		others = append([]string{o.Key}, others...)
	}
	for _, name := range others {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Documented reports whether help and docs show the option.
func (o *Option) Documented() bool { return !o.Hidden && o.Refuse == "" }

// In reports whether a field exists in the given slot.
func (o *Option) In(slot string) bool {
	return len(o.Only) == 0 || slices.Contains(o.Only, SlotPrefix(slot))
}

// Find returns the row with the given name or alias, in any letter case and with - or _.
func (t Table) Find(name string) *Option {
	name = fold(name)
	for i := range t {
		if t[i].Name == name {
			return &t[i]
		}
	}
	for i := range t {
		if slices.ContainsFunc(t[i].Names(), func(n string) bool { return fold(n) == name }) {
			return &t[i]
		}
	}
	return nil
}

// bare returns the field whose key may be left out, or nil.
func (t Table) bare() *Option {
	for i := range t {
		if t[i].Bare {
			return &t[i]
		}
	}
	return nil
}

func fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

// Join makes an option path such as networks.net0.tag.
func Join(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "." + name
}
