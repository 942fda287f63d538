package option

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"idem.pve/pkg/pve"
)

// BareKey returns the key of a property string that is left out in writing it, or "".
func (o *Option) BareKey() string {
	if bare := o.Fields.bare(); bare != nil && !bare.Keyed {
		return bare.PVEKey()
	}
	return ""
}

// ParseProps reads a property string, the user's or PVE's. Known fields are under their PVEKey; the others stay.
func (o *Option) ParseProps(text string) (pve.Props, error) {
	bareKey := ""
	if bare := o.Fields.bare(); bare != nil {
		bareKey = bare.PVEKey()
	}
	props, err := pve.ParseProps(strings.TrimSpace(text), bareKey)
	if err != nil {
		return nil, err
	}
	if o.Rewrite != nil {
		o.Rewrite(props)
	}
	for _, key := range slices.Sorted(maps.Keys(props)) {
		if field := o.Fields.Find(key); field != nil && props[field.PVEKey()] == "" {
			props[field.PVEKey()] = props[key]
			delete(props, key)
		}
	}
	return props, nil
}

// joinPairs makes a property string of a list of key=value, and leaves anything else as it is.
func joinPairs(raw any) any {
	list, _ := raw.([]any)
	var pairs []string
	for _, item := range list {
		if text, _ := item.(string); strings.Contains(text, "=") {
			pairs = append(pairs, text)
		}
	}
	if len(pairs) == 0 || len(pairs) < len(list) {
		return raw
	}
	return strings.Join(pairs, ",")
}

// props decodes one property string, given as text, as a mapping or as a list of key=value.
func (d *decoder) props(o *Option, path, slot string, raw any) Values {
	if text, ok := joinPairs(raw).(string); ok {
		if len(text) > MaxPacked {
			d.Addf(path, "%v", errTooLong)
			return nil
		}
		if strings.Contains(text, "://") && slices.ContainsFunc(o.Fields, namesVolume) && compiled(urlText).MatchString(text) {
			d.Addf(path, "%v", errURL) // before its = and commas split it into keys
			return nil
		}
		props, err := o.ParseProps(trim(text))
		if err != nil && !quotable(trim(text)) {
			err = errors.New("it holds a line break or a URL; write key=value pairs on one line")
		}
		if err != nil || len(props) == 0 {
			d.Addf(path, "is no property string (key=value,...): %v; or give a mapping", orEmpty(err))
			return nil
		}
		fields := map[string]any{}
		for key, value := range props {
			fields[key] = value
		}
		raw = fields
	}
	fields := d.mapping(o, path, raw)
	if fields == nil {
		return nil
	}
	values := d.fields(o.Fields, path, slot, fields)
	d.NoCommas(o.Fields, path, values)
	return values
}

func orEmpty(err error) any {
	if err == nil {
		return "it is empty"
	}
	return err
}

// NoCommas refuses a value that would add a key to the property string that it goes into.
func (p *Problems) NoCommas(fields Table, path string, values Values) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if field := fields.Find(name); field != nil && field.Type.Parse != nil && !field.Local && !field.AnyText &&
			strings.Contains(field.Text(values[name]), ",") {
			p.Addf(Join(path, name), "holds a comma, which PVE would take for the start of another option; remove it")
		}
	}
}

// slots decodes a collection: a mapping by slot, or a list of entries that each name theirs.
func (d *decoder) slots(o *Option, path string, raw any) Values {
	values := Values{}
	add := func(name string, entry any) {
		slot, _, ok := o.Slot(name)
		switch {
		case !ok && d.RunOn(path, name):
		case !ok:
			d.Addf(Join(path, clip(name)), "is no slot; use one of %s", o.SlotNames())
		case entry == nil:
		case values.Has(slot):
			d.Addf(Join(path, slot), "is given twice; keep one entry")
		default:
			if fields := d.props(o, Join(path, slot), slot, entry); fields != nil {
				values[slot] = fields
			}
		}
	}
	switch raw := raw.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(raw)) {
			add(name, raw[name])
		}
	case []any:
		for i, item := range raw {
			entry, _ := item.(map[string]any)
			if name, ok := entry["slot"].(string); ok {
				entry = maps.Clone(entry)
				delete(entry, "slot")
				add(name, entry)
			} else if item != nil {
				d.Addf(path, "entry %d names no slot; make it a mapping with `slot`, one of %s", i+1, o.SlotNames())
			}
		}
	default:
		d.Addf(path, "must be a mapping by slot (%s), or a list of entries with `slot`", o.SlotNames())
		return nil
	}
	return values
}
