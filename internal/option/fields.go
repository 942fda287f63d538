package option

import (
	"cmp"
	"maps"

	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Field returns the row of a property string's sub-key, or one for plain text if we do not know the key.
func (o *Option) Field(key string) *Option {
	if field := o.Fields.Find(key); field != nil {
		return field
	}
	return &Option{Name: key, Type: String}
}

// DifferingFields returns the sub-keys whose values mean something else in two property strings.
func (o *Option) DifferingFields(before, after pve.Props) []string {
	return idem.Diff(before, after, func(key, before, after string) bool { return o.Field(key).Equal(after, before) })
}

// FieldChanges describes how a property string changes, field by field.
func (o *Option) FieldChanges(path string, before, after pve.Props) []idem.Change {
	var changes []idem.Change
	for _, key := range o.DifferingFields(before, after) {
		field, was := o.Field(key), before[key]
		if len(before) > 0 {
			was = cmp.Or(was, field.Implied)
		}
		changes = append(changes, field.Change(Join(path, field.Name), was, after[key]))
	}
	return changes
}

// MergeFields returns have with the wanted fields put in. One that is already right keeps its spelling, or its absence.
func (o *Option) MergeFields(have, want pve.Props) pve.Props {
	merged := pve.Props{}
	maps.Copy(merged, have)
	for key, text := range want {
		switch {
		case o.Field(key).Equal(text, have[key]):
		case text == "":
			delete(merged, key)
		default:
			merged[key] = text
		}
	}
	return merged
}
