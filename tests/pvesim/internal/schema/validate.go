package schema

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Problems maps a parameter to what is wrong with it: the "errors" of a 400 reply.
type Problems map[string]string

// String lists the problems as PVE does inside another error: one "key: text" per line.
func (p Problems) String() string {
	lines := make([]string, 0, len(p))
	for _, key := range slices.Sorted(maps.Keys(p)) {
		lines = append(lines, key+": "+p[key])
	}
	return strings.Join(lines, "\n")
}

// Errorf returns an error with one of PVE's texts.
func Errorf(format string, args ...any) error { return fmt.Errorf(format, args...) }

var (
	integerPattern = regexp.MustCompile(`^[+-]?\d+$`)
	numberPattern  = regexp.MustCompile(`^[+-]?(\d+\.\d+|\d+\.|\.\d+|\d+)([eE][+-]?\d+)?$`)
)

// Validate checks the parameters of a request.
func (o Object) Validate(v Version, params url.Values) (Values, Problems) {
	values, problems := make(Values, len(params)), Problems{}
	for key, list := range params {
		p, known := o.lookup(v, key)
		_, isList := lookupFormat(p.format)
		switch {
		case p.kind == kindArray:
			values[key] = strings.Join(list, "\x00")
		case len(list) > 1 && known && !isList:
			values[key] = ""
			problems[key] = fmt.Sprintf("type check ('%s') failed - got ARRAY", p.kind)
		default:
			values[key] = strings.Join(list, ",")
		}
	}
	o.check(v, "", values, problems)
	return values, problems
}

func (o Object) check(v Version, path string, values Values, problems Problems) {
	at := func(key string) string {
		if path == "" {
			return key
		}
		return path + "." + key
	}
	for key, value := range values {
		if p, _ := o.lookup(v, key); p.alias != "" {
			if values.Has(p.alias) {
				problems[at(key)] = fmt.Sprintf("cannot set both '%s' and its alias target '%s'", key, p.alias)
				continue
			}
			values[p.alias] = value
			delete(values, key)
		}
	}
	for key, p := range o {
		if (p.required || p.older != nil) && !values.Has(key) {
			if p, _ = o.lookup(v, key); p.required {
				problems[at(key)] = "property is missing and it is not optional"
			}
		}
	}
	for key, value := range values {
		p, known := o.lookup(v, key)
		switch {
		case !known:
			problems[at(key)] = "property is not defined in schema and the schema does not allow additional properties"
		case p.kind == kindArray:
			for i, item := range values.List(key) {
				p.items.report(v, fmt.Sprintf("%s[%d]", at(key), i), item, problems)
			}
		case p.alias == "":
			p.report(v, at(key), value, problems)
		}
		if p.requires != "" && !values.Has(p.requires) {
			problems[at(p.requires)] = fmt.Sprintf("missing property required by '%s'", at(key))
		}
	}
}

func (p Prop) report(v Version, path, value string, problems Problems) {
	if text := p.problem(v, path, value); text != "" && problems[path] == "" {
		problems[path] = text
	}
}

func (p Prop) problem(v Version, path, value string) string {
	if !p.hasType(value) {
		return fmt.Sprintf("type check ('%s') failed - got '%s'", p.kind, value)
	}
	if err := p.checkFormat(v, path, value); err != nil {
		return "invalid format - " + err.Error() + "\n"
	}
	switch length := utf8.RuneCountInString(value); {
	case p.pattern != nil && !p.pattern().MatchString(value):
		return "value does not match the regex pattern"
	case p.maxLen > 0 && length > p.maxLen:
		return fmt.Sprintf("value may only be %d characters long", p.maxLen)
	case length < p.minLen:
		return fmt.Sprintf("value must be at least %d characters long", p.minLen)
	}
	if n, err := strconv.ParseFloat(value, 64); err == nil {
		if p.max != nil && n > *p.max {
			return "value must have a maximum value of " + strconv.FormatFloat(*p.max, 'f', -1, 64)
		}
		if p.min != nil && n < *p.min {
			return "value must have a minimum value of " + strconv.FormatFloat(*p.min, 'f', -1, 64)
		}
	}
	if p.enum != nil && !slices.Contains(p.enum, value) {
		return fmt.Sprintf("value '%s' does not have a value in the enumeration '%s'", value, strings.Join(p.enum, ", "))
	}
	return ""
}

func (p Prop) hasType(value string) bool {
	switch p.kind {
	case kindBoolean:
		return value == "0" || value == "1"
	case kindInteger:
		return integerPattern.MatchString(value)
	case kindNumber:
		return numberPattern.MatchString(value)
	default:
		return true
	}
}

func (p Prop) checkFormat(v Version, path, value string) error {
	if p.object != nil {
		if _, err := p.object.ParseAt(v, path, value); err != nil {
			return err
		}
	}
	if p.format != "" {
		if err := CheckFormat(p.format, value); err != nil {
			return err
		}
	}
	if p.check != nil {
		return p.check(v, value)
	}
	return nil
}
