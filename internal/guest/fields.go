package guest

import (
	"cmp"
	"maps"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// fieldsOf parses the property string of any config key.
func (p *planner) fieldsOf(key, text string) pve.Props {
	path, row := p.kind.locate(key)
	props, err := p.kind.parse(key, row, text)
	if err != nil {
		p.refuse(path, "cannot read its value in PVE: %v; correct it there", err)
	}
	return props
}

func (k *Kind) parse(key string, row *option.Option, text string) (pve.Props, error) {
	if text == "" {
		return pve.Props{}, nil
	}
	if !k.isSlot(key) {
		return row.ParseProps(text)
	}
	v, err := volume.Parse(text)
	return v.With("volume", string(v.ID)).With("size", "").Props, err
}

// fieldRow returns the row of a sub-key, or one for plain text if we do not know the key.
func fieldRow(row *option.Option, key string) *option.Option {
	if field := row.Fields.Find(key); field != nil {
		return field
	}
	return &option.Option{Name: key, Type: option.String}
}

// differing returns the sub-keys whose values differ.
func differing(row *option.Option, before, after pve.Props) []string {
	return idem.Diff(before, after, func(key, before, after string) bool { return fieldRow(row, key).Equal(after, before) })
}

// fieldChanges describes how a property string changes, field by field.
func fieldChanges(path string, row *option.Option, before, after pve.Props) []idem.Change {
	var changes []idem.Change
	for _, key := range differing(row, before, after) {
		field, was := fieldRow(row, key), before[key]
		if len(before) > 0 {
			was = cmp.Or(was, field.Implied)
		}
		changes = append(changes, field.Change(option.Join(path, field.Name), was, after[key]))
	}
	return changes
}

// merge returns have with the wanted fields put in. One that is already right keeps its spelling, or its absence.
func merge(row *option.Option, have, want pve.Props) pve.Props {
	merged := pve.Props{}
	maps.Copy(merged, have)
	for key, text := range want {
		switch {
		case fieldRow(row, key).Equal(text, have[key]):
		case text == "":
			delete(merged, key)
		default:
			merged[key] = text
		}
	}
	return merged
}

// checkFields refuses a property string whose fields are incomplete or at odds, or that changes one that is fixed.
func (p *planner) checkFields(path, slot string, row *option.Option, have, merged pve.Props) {
	for i := range row.Fields {
		field := &row.Fields[i]
		at, key := option.Join(path, field.Name), field.PVEKey()
		switch isSet := !field.Equal(merged[key], ""); {
		case isSet && field.Needs != "" && fieldRow(row, field.Needs).Equal(merged[field.Needs], "") && !p.guest.phantom:
			p.refuse(at, "has no effect without `%s`, so PVE refuses it; give both or neither", field.Needs)
		case isSet && field.Excludes != "" && !fieldRow(row, field.Excludes).Equal(merged[field.Excludes], ""):
			p.refuse(at, "cannot stand beside `%s`; keep one, and `unset` the other", field.Excludes)
		case field.Required && merged[key] == "" && field.In(slot) && !p.guest.phantom:
			p.refuse(at, "is required here. %s", field.Doc)
		case field.Fixed && len(have) > 0 && !field.Equal(merged[key], have[key]) && !p.guest.phantom:
			p.refuse(at, "is %s, and cannot change once the volume exists; give that value, or detach the volume for a new one",
				cmp.Or(field.Show(cmp.Or(have[key], field.Implied)), "not set"))
		}
	}
}
