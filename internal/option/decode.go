package option

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Input is what decoding may consult beside the arguments.
type Input struct {
	Check  bool                // accept Unknown
	Getenv func(string) string // nil: no environment
	// TakeUnlisted accepts the values that would be an Error with Unlisted.
	TakeUnlisted bool
}

// Decode validates raw arguments, as encoding/json gives them with UseNumber. It reports all faults at once,
// each an *Error, and also returns the options that were sound, so that further checks can add theirs.
func (t Table) Decode(raw map[string]any, in Input) (Values, error) {
	d := decoder{Input: in}
	values := d.fields(t, "", "", raw)
	d.complete(t, "", values, raw)
	return values, d.Err()
}

type decoder struct {
	Input
	Problems
}

// fields decodes a mapping. slot is set inside a collection, where not every field exists in every slot.
func (d *decoder) fields(t Table, path, slot string, raw map[string]any) Values {
	values := Values{}
	spelt := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(raw)) {
		o := t.Find(name)
		switch {
		case d.full():
		case o == nil && d.RunOn(path, name):
		case o == nil && raw[name] == nil && givesSecret(t, raw): // {password: a,b} has a key b
			d.Addf(path, "a key has no value and is no option; if it is the part of a secret after a comma, quote the secret")
		case o == nil:
			d.Addf(Join(path, clip(name)), "unknown option%s", t.Suggest(name))
		case raw[name] == nil:
		case o.Refuse != "":
			d.Addf(Join(path, name), "is no option; %s", o.Refuse)
		case spelt[o.Name] != "":
			d.Addf(Join(path, o.Name), "is given twice, as %s and as %s; keep one", spelt[o.Name], name)
		case slot != "" && !o.In(slot):
			d.Addf(Join(path, o.Name), "has no effect on %s, only on %s; remove it or use such a slot",
				SlotPrefix(slot), strings.Join(o.Only, ", "))
		default:
			spelt[o.Name] = name
			if value := d.value(o, Join(path, o.Name), raw[name]); value != nil {
				values[o.Name] = value
			}
		}
	}
	return values
}

// complete fills in the environment and the defaults, and asks for what is required.
func (d *decoder) complete(t Table, path string, values Values, raw map[string]any) {
	for i := range t {
		o := &t[i]
		if values.Has(o.Name) {
			continue
		}
		switch {
		case o.Env != "" && d.Getenv != nil && d.Getenv(o.Env) != "":
			values[o.Name] = d.value(o, o.Env, d.Getenv(o.Env))
		case o.Default != "":
			values[o.Name] = d.value(o, Join(path, o.Name), o.Default)
		case o.Required && !given(t, o, raw):
			d.Addf(Join(path, o.Name), "is required%s. %s", orEnv(o), o.Doc)
		}
	}
}

func given(t Table, o *Option, raw map[string]any) bool {
	for name, value := range raw {
		if value != nil && t.Find(name) == o {
			return true
		}
	}
	return false
}

func givesSecret(t Table, raw map[string]any) bool {
	for key, value := range raw {
		name, runsOn := CutKey(key)
		if o := t.Find(name); o != nil && o.Secret && (value != nil || runsOn) {
			return true
		}
	}
	return false
}

// CutKey returns the part of a key that may be shown. YAML reads {password:abc} as one key, with the value in it.
func CutKey(key string) (name string, runsOn bool) {
	if i := strings.IndexAny(key, ":=\r\n"); i >= 0 {
		return clip(key[:i]), true
	}
	return clip(key), false
}

// RunOn refuses a key that has its value in it, and reports whether it did.
func (p *Problems) RunOn(path, key string) bool {
	name, runsOn := CutKey(key)
	if runsOn {
		p.Addf(Join(path, name), "the key runs on into its value, as when the space after the colon is missing; write `%s: VALUE`", name)
	}
	return runsOn
}

func orEnv(o *Option) string {
	if o.Env == "" {
		return ""
	}
	return ", here or as " + o.Env
}

// value decodes one option, or records why it cannot and returns nil.
func (d *decoder) value(o *Option, path string, raw any) any {
	text, isText := raw.(string)
	if isText && trim(text) == "" && !o.Type.Blank {
		d.Addf(path, "is empty, as an unset variable would be; give a value or leave the option out")
		return nil
	}
	if len(text) > MaxPacked && (o.Type.Parse == nil || o.Type.Ansible == "list") {
		d.Addf(path, "%v", errTooLong)
		return nil
	}
	if o.Type == Records {
		return d.records(o, path, raw)
	}
	if o.Type.Parse == nil {
		if sub := d.structure(o, path, raw); sub != nil {
			return sub
		}
		return nil
	}
	if holdsUnknown(raw) {
		if !d.Check {
			d.Addf(path, "is %s, a result of check mode; run the task that it comes from for real", Unknown)
			return nil
		}
		return Unknown
	}
	if err := o.misplaced(trim(text)); err != nil {
		d.Addf(path, "%v", err)
		return nil
	}
	value, err := o.Type.Parse(o, raw)
	if err != nil {
		d.Addf(path, "%v%s", err, got(o, raw))
		return nil
	}
	valid, err := o.validate(value, raw)
	_, isUnlisted := errors.AsType[unlistedError](err)
	switch {
	case err == nil:
		return valid
	case isUnlisted && d.TakeUnlisted:
		return value
	}
	d.Add(&Error{Path: path, Text: err.Error() + got(o, raw), Unlisted: isUnlisted})
	return nil
}

// holdsUnknown reports whether a scalar, or an item of a list, has a value that only the apply can know.
func holdsUnknown(raw any) bool {
	if list, ok := raw.([]any); ok {
		return slices.ContainsFunc(list, holdsUnknown)
	}
	text, _ := raw.(string)
	return strings.Contains(text, Unknown)
}

// got quotes a short scalar back to the user, unless it may hold a secret.
// A part of a long one will not do, since a secret that is cut in two cannot be masked.
func got(o *Option, raw any) string {
	text, err := looseText(raw)
	if err != nil || o.Secret || o.Type.Lines || !quotable(text) || clip(text) != text {
		return ""
	}
	return fmt.Sprintf(" (got %q)", text)
}

// quotable rules out a URL and a text of several lines, whose secrets we could not tell from the rest.
func quotable(text string) bool {
	return !strings.Contains(text, "://") && !strings.ContainsAny(text, "\r\n")
}

func clip(text string) string {
	const most = 80
	if start := fmt.Sprintf("%.*s", most, text); start != text {
		return start + "..."
	}
	return text
}

func (d *decoder) structure(o *Option, path string, raw any) Values {
	raw, err := Unpack(raw)
	if err != nil {
		d.Addf(path, "%v", err)
		return nil
	}
	switch o.Type {
	case Slots:
		return d.slots(o, path, raw)
	case Props:
		return d.props(o, path, "", raw)
	case Map:
		return d.free(path, raw)
	case Named:
		return d.named(o, path, raw)
	}
	fields := d.mapping(o, path, raw)
	if fields == nil {
		return nil
	}
	values := d.group(o, path, fields)
	d.complete(o.Fields, path, values, fields)
	return values
}

// group decodes the fields of a Group, where PVE's own property string may stand for the rows Within it.
func (d *decoder) group(o *Option, path string, raw map[string]any) Values {
	raw, whole := maps.Clone(raw), Values{}
	for name, value := range raw {
		if spread := o.Fields.spread(fold(name)); spread != nil {
			delete(raw, name)
			if value != nil {
				sub, _ := d.value(spread, Join(path, name), value).(Values)
				maps.Copy(whole, sub)
			}
		}
	}
	values := d.fields(o.Fields, path, "", raw)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		field := o.Fields.Find(name)
		if whole.Has(name) {
			d.Addf(Join(path, name), "is given twice, also in %s; keep one", field.Within)
		} else if field.Within != "" {
			d.NoCommas(o.Fields, path, Values{name: values[name]})
		}
	}
	maps.Copy(values, whole)
	return values
}

// mapping returns the fields of an option, in which anything but a mapping stands for the bare field.
func (d *decoder) mapping(o *Option, path string, raw any) map[string]any {
	if fields, ok := raw.(map[string]any); ok {
		return fields
	}
	if bare := o.Fields.bare(); bare != nil {
		return map[string]any{bare.Name: raw}
	}
	d.Addf(path, "must be a mapping, with keys such as %s", o.Fields[0].Name)
	return nil
}

func (d *decoder) free(path string, raw any) Values {
	fields, ok := raw.(map[string]any)
	if !ok {
		d.Addf(path, "must be a mapping")
		return nil
	}
	values := Values{}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if d.RunOn(path, key) {
			continue
		}
		o := &Option{Type: String}
		switch fields[key].(type) {
		case nil:
			continue
		case bool:
			o.Type = Bool
		case json.Number:
			o.Type = Float
		}
		if value := d.value(o, Join(path, clip(key)), fields[key]); value != nil {
			values[key] = value
		}
	}
	return values
}

// Suggest returns "; did you mean ...?" for a name that is not in the table, or "".
func (t Table) Suggest(name string) string {
	best, score := "", 0.5
	name = fold(clip(name))
	for i := range t {
		o := &t[i]
		if !o.Documented() {
			continue
		}
		if path, _ := (Table{*o}).Locate(name); path != "" && o.Type.Parse == nil {
			return "; did you mean " + path + "?"
		}
		if o.Type == Group && o.Fields.Find(name) != nil {
			best, score = Join(o.Name, o.Fields.Find(name).Name), 0.9
		}
		for _, known := range o.Names() {
			if s := likeness(name, known); s > score {
				best, score = o.Name, s
			}
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

// likeness counts two swapped letters as the one slip that they are.
func likeness(typed, known string) float64 {
	for i := 1; i < len(typed) && len(typed) == len(known); i++ {
		if typed[:i-1]+typed[i:i+1]+typed[i-1:i]+typed[i+1:] == known {
			return 0.95
		}
	}
	return levenshtein.Match(typed, known, nil)
}
