package option

import (
	"maps"
	"slices"
	"strconv"
)

// HasDottedKeys reports whether the keys of a mapping may hold dots, so that all the rest of a path is one key.
func (o *Option) HasDottedKeys() bool {
	return o.Type == Map || o.Type == Named && o.Entry.Fields == nil
}

// named decodes a Named mapping. Its keys come out in their usual spelling.
func (d *decoder) named(o *Option, path string, raw any) Values {
	entries, ok := raw.(map[string]any)
	if !ok {
		d.Addf(path, "must be a mapping by name")
		return nil
	}
	values, spelt := Values{}, map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		switch name, err := o.EntryName(key); {
		case d.full() || d.RunOn(path, key):
		case err != nil:
			d.Addf(Join(path, clip(key)), "%v", err)
		case entries[key] == nil && o.Entry.Type.Blank: // where "" is a value, YAML's null may be meant as that
			d.Addf(Join(path, name), `has no value; write "" for an empty one, or leave the key out`)
		case entries[key] == nil:
		case spelt[name] != "":
			d.Addf(Join(path, name), "is given twice, as %s and as %s; keep one", spelt[name], key)
		default:
			spelt[name] = key
			if value := d.value(o.Entry, Join(path, name), entries[key]); value != nil {
				values[name] = value
			}
		}
	}
	return values
}

// records decodes a list of mappings to a []Values, or returns nil. Paths count the items from 0.
func (d *decoder) records(o *Option, path string, raw any) any {
	raw, err := Unpack(raw)
	list, ok := raw.([]any)
	switch {
	case err != nil:
		d.Addf(path, "%v", err)
		return nil
	case !ok:
		d.Addf(path, "must be a list of mappings, with keys such as %s", o.Fields[0].Name)
		return nil
	case len(list) > maxItems:
		d.Addf(path, "has more than %d items, which is the limit", maxItems)
		return nil
	}
	records, row := []Values{}, &Option{Type: Group, Fields: o.Fields}
	for i, item := range list {
		if item != nil && !d.full() {
			records = append(records, d.structure(row, Join(path, strconv.Itoa(i)), item))
		}
	}
	return records
}
