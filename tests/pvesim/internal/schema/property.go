package schema

import "strings"

// Parse reads and validates a property string. Aliases are resolved and booleans become 0 or 1.
func (o Object) Parse(v Version, text string) (Values, error) { return o.ParseAt(v, "", text) }

// ParseAt is Parse for the value of the parameter path, which its errors then name ("scsi0.ssd: ...").
func (o Object) ParseAt(v Version, path, text string) (Values, error) {
	values, err := o.Split(v, text)
	if err != nil {
		return nil, err
	}
	problems := Problems{}
	if o.check(v, path, values, problems); len(problems) > 0 {
		return nil, Errorf("format error\n%s", problems)
	}
	return values, nil
}

// Split is Parse without validating keys and values: fast, for text that is known to be good.
func (o Object) Split(v Version, text string) (Values, error) {
	values := Values{}
	for part := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		key, value, named := strings.Cut(part, "=")
		if !named {
			if key, value = o.defaultKey(v), part; key == "" {
				return nil, Errorf("value without key, but schema does not define a default key")
			}
		} else if value = strings.TrimSuffix(value, "\n"); key == "" || value == "" || strings.Contains(value, "\n") {
			return nil, Errorf("missing key in comma-separated list property")
		}
		if err := o.set(v, values, key, value); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (o Object) set(v Version, values Values, key, value string) error {
	if values.Has(key) {
		return Errorf("duplicate key in comma-separated list property: %s", key)
	}
	p, _ := o.lookup(v, key)
	if p.alias != "" {
		if p.keyAlias != "" {
			if values.Has(p.keyAlias) {
				return Errorf("key alias '%s' is already defined", p.keyAlias)
			}
			values[p.keyAlias] = key
		}
		if key = p.alias; values.Has(key) {
			return Errorf("key '%s' is already defined (via alias)", key)
		}
		p, _ = o.lookup(v, key)
	}
	if p.kind == kindBoolean {
		value, _ = ParseBool(value)
	}
	values[key] = value
	return nil
}

func (o Object) defaultKey(v Version) string {
	for key, p := range o {
		if p.defaultKey && o.Has(v, key) {
			return key
		}
	}
	return ""
}

// Print writes a property string in PVE's order: the default key, the required keys, then the rest by
// name. A "disk-size" value may be bytes or have a unit; it is written in the largest exact unit.
func (o Object) Print(values Values, skip ...string) string {
	rest := values.Clone()
	for _, key := range skip {
		delete(rest, key)
	}
	var parts []string
	for _, inTurn := range []func(Prop) bool{
		func(p Prop) bool { return p.defaultKey },
		func(p Prop) bool { return p.required },
		func(Prop) bool { return true },
	} {
		for _, key := range rest.Keys() {
			if rest.Has(key) && inTurn(o[key]) {
				parts = append(parts, o.takePart(rest, key))
			}
		}
	}
	return strings.Join(parts, ",")
}

func (o Object) takePart(rest Values, key string) string {
	value, p := rest.Take(key), o[key]
	if alias := o[value]; alias.keyAlias == key && rest.Has(alias.alias) {
		return value + "=" + rest.Take(alias.alias)
	}
	if size, ok := ParseSize(value); ok && p.format == "disk-size" {
		value = FormatSize(size)
	}
	if p.defaultKey {
		return value
	}
	return key + "=" + value
}
