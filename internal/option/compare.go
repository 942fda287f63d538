package option

import (
	"cmp"
	"strings"

	"idem.pve/pkg/idem"
)

// Mask stands for a secret in all output.
const Mask = "********"

// Text returns a decoded scalar or list as PVE takes it.
func (o *Option) Text(value any) string {
	text, _ := value.(string)
	if list, ok := value.([]string); ok {
		text = strings.Join(list, o.sep())
	}
	if o.Type.Encode != nil && text != Unknown {
		return o.Type.Encode(text)
	}
	return text
}

// Canon brings PVE's text to the form that is compared.
func (o *Option) Canon(text string) string {
	if o.Type.Canon == nil || text == "" || text == Unknown {
		return text
	}
	return o.Type.Canon(o, text)
}

// Equal reports whether PVE's value is the wanted one. "" is an absent key, and equals PVE's default.
func (o *Option) Equal(want, live string) bool {
	want, live = o.Canon(cmp.Or(want, o.Implied)), o.Canon(cmp.Or(live, o.Implied))
	return want == live || o.Same != nil && o.Same(want, live)
}

// Show returns PVE's text as a person reads it in a diff.
func (o *Option) Show(text string) string {
	text = o.Canon(text)
	switch {
	case text == "" || text == Unknown:
		return text
	case o.Secret:
		return Mask
	case o.Type.Hide != nil:
		return o.Type.Hide(text)
	case o.Type == Bool && text == "1":
		return "true"
	case o.Type == Bool && text == "0":
		return "false"
	case o.Type == List || o.Type == Set || o.Type == Tags:
		return "[" + strings.Join(Words(text), ", ") + "]"
	}
	return text
}

// Change describes a change of the option at path.
func (o *Option) Change(path, before, after string) idem.Change {
	change := idem.Change{Path: path, Before: o.Show(before), After: o.Show(after), Lines: o.Type.Lines && !o.Secret}
	if change.Lines && o.Type.Hide != nil {
		change.Before, change.After = MaskChange(o.Canon(before), o.Canon(after), o.Type.Hide)
	}
	return change
}

// Export returns PVE's text as the value that a person would write in a spec.
func (o *Option) Export(text string) any {
	if text = o.Canon(text); o.Type.Export != nil && text != Unknown {
		return o.Type.Export(o, text)
	}
	return text
}

// Locate returns the path and the row of one of PVE's config keys, or "" and nil.
// For a key that is spread over several rows of a Group (see Within), it makes a Props row of them.
func (t Table) Locate(key string) (string, *Option) {
	for i := range t {
		o := &t[i]
		switch {
		case o.Local || o.Refuse != "" || o.Within != "":
		case o.Type == Slots:
			if slot, slotKey, ok := o.Slot(key); ok && slotKey == key {
				return Join(o.Name, slot), o
			}
		case o.Type == Group:
			if path, field := o.Fields.Locate(key); field != nil {
				return Join(o.Name, path), field
			}
			if spread := o.Fields.spread(key); spread != nil {
				return o.Name, spread
			}
		case o.PVEKey() == key:
			return o.Name, o
		}
	}
	return "", nil
}

func (t Table) spread(key string) *Option {
	var fields Table
	for _, o := range t {
		if o.Within != "" && o.Within == key {
			o.Within = ""
			fields = append(fields, o)
		}
	}
	if fields == nil {
		return nil
	}
	return &Option{Key: key, Type: Props, Fields: fields, Hot: fields[0].Hot, Privilege: fields[0].Privilege}
}
