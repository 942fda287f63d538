// Package schema validates parameters and property strings as PVE does, with PVE's error texts.
//
// A schema is a table. Everything is optional unless it says Required:
//
//	var nic = schema.Object{
//		"model":   schema.Enum("e1000", "virtio").Required().DefaultKey(),
//		"virtio":  schema.Alias("macaddr").KeyAlias("model"), // virtio=MAC sets both keys
//		"macaddr": schema.Format("mac-addr"),
//		"tag":     schema.Int().Range(1, 4094),
//	}
//	var config = schema.Merge(
//		schema.Object{"cores": schema.Int().Min(1), "allow-ksm": schema.Bool().Since(schema.V91)},
//		schema.Slots("net", 32, schema.PropertyString(nic)),
//	)
//
// Declare tables as package variables, so that patterns are compiled once.
package schema

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"sync"
)

// Version is a PVE release. Releases compare with < and >=.
type Version int

// The releases that the simulator can be.
const (
	V80 Version = 80
	V81 Version = 81
	V82 Version = 82
	V83 Version = 83
	V84 Version = 84
	V90 Version = 90
	V91 Version = 91
	V92 Version = 92
)

// String returns the release as PVE writes it, such as "9.2".
func (v Version) String() string { return fmt.Sprintf("%d.%d", v/10, v%10) }

type kind string

const (
	kindString  kind = "string"
	kindInteger kind = "integer"
	kindNumber  kind = "number"
	kindBoolean kind = "boolean"
	kindArray   kind = "array"
)

// Prop describes one parameter, or one key of a property string. Its methods return a changed copy.
type Prop struct {
	kind                 kind
	required, defaultKey bool
	enum                 []string
	min, max             *float64
	minLen, maxLen       int
	pattern              func() *regexp.Regexp
	format               string
	object               Object
	check                func(Version, string) error
	items                *Prop
	alias, keyAlias      string
	requires             string
	since, until         Version
	older                *Prop
	olderBefore          Version
}

// Object is the parameters of a route, or the keys of a property string.
type Object map[string]Prop

// String accepts any text.
func String() Prop { return Prop{kind: kindString} }

// Int accepts a whole number.
func Int() Prop { return Prop{kind: kindInteger} }

// Number accepts a decimal number.
func Number() Prop { return Prop{kind: kindNumber} }

// Bool accepts 0 and 1, and inside a property string also on, yes, true, off, no and false.
func Bool() Prop { return Prop{kind: kindBoolean} }

// Enum accepts one of the values. The error lists them in this order.
func Enum(values ...string) Prop { return Prop{kind: kindString, enum: values} }

// Format accepts text in one of the named formats of formats.go; "NAME-list" accepts a list of them.
func Format(name string) Prop { return String().Format(name) }

// Pattern accepts text that matches the whole expression.
func Pattern(expr string) Prop { return String().Pattern(expr) }

// PropertyString accepts "[default,]key=value,..." with the keys of o.
func PropertyString(o Object) Prop { return Prop{kind: kindString, object: o} }

// Array accepts a repeated parameter. Values.List returns its items.
func Array(item Prop) Prop { return Prop{kind: kindArray, items: &item} }

// Alias is another name for the key target.
func Alias(target string) Prop { return Prop{alias: target} }

// VMID accepts a guest's ID.
func VMID() Prop { return Int().Format("pve-vmid").Range(100, 999999999) }

// Digest accepts a config's digest.
func Digest() Prop { return String().MaxLen(40) }

// Required makes a missing value an error.
func (p Prop) Required() Prop { p.required = true; return p }

// Optional undoes Required.
func (p Prop) Optional() Prop { p.required = false; return p }

// DefaultKey marks the key of a property string that may be written without its name.
func (p Prop) DefaultKey() Prop { p.defaultKey = true; return p }

// KeyAlias makes an Alias also store its own name under key.
func (p Prop) KeyAlias(key string) Prop { p.keyAlias = key; return p }

// Min sets the lowest value.
func (p Prop) Min(n float64) Prop { p.min = &n; return p }

// Max sets the highest value.
func (p Prop) Max(n float64) Prop { p.max = &n; return p }

// Range sets the lowest and the highest value.
func (p Prop) Range(lowest, highest float64) Prop { return p.Min(lowest).Max(highest) }

// MinLen sets the least number of characters.
func (p Prop) MinLen(n int) Prop { p.minLen = n; return p }

// MaxLen sets the greatest number of characters.
func (p Prop) MaxLen(n int) Prop { p.maxLen = n; return p }

// OneOf limits a value of any type to those listed.
func (p Prop) OneOf(values ...string) Prop { p.enum = values; return p }

// Pattern requires a match of the whole value. Pass (?:a|b) for a Perl qr/a|b/; a bare a|b is
// anchored as loosely as PVE anchors a pattern given as a string.
func (p Prop) Pattern(expr string) Prop {
	p.pattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^" + expr + `\n?$`) })
	return p
}

// Format requires a named format. An unknown name panics.
func (p Prop) Format(name string) Prop {
	if check, _ := lookupFormat(name); check == nil {
		panic("schema: unknown format " + name)
	}
	p.format = name
	return p
}

// Check adds a format of the caller's own, run after any other. Its error is reported as
// "invalid format - TEXT\n". It may return the error of Object.Parse.
func (p Prop) Check(check func(v Version, value string) error) Prop { p.check = check; return p }

// Requires makes it an error to give this key without the other.
func (p Prop) Requires(other string) Prop { p.requires = other; return p }

// Since makes the key unknown before release v.
func (p Prop) Since(v Version) Prop { p.since = v; return p }

// Until makes the key unknown from release v on.
func (p Prop) Until(v Version) Prop { p.until = v; return p }

// Before gives the key another description in releases before v.
func (p Prop) Before(v Version, older Prop) Prop { p.older, p.olderBefore = &older, v; return p }

// Merge returns one table with the rows of all. A later row wins.
func Merge(objects ...Object) Object {
	merged := Object{}
	for _, o := range objects {
		maps.Copy(merged, o)
	}
	return merged
}

// Slots returns the rows prefix0 to prefix(count-1).
func Slots(prefix string, count int, p Prop) Object {
	o := make(Object, count)
	for i := range count {
		o[prefix+strconv.Itoa(i)] = p
	}
	return o
}

// Has reports whether release v knows the key.
func (o Object) Has(v Version, key string) bool {
	_, ok := o.lookup(v, key)
	return ok
}

func (o Object) lookup(v Version, key string) (Prop, bool) {
	p, ok := o[key]
	if !ok || v < p.since || (p.until != 0 && v >= p.until) {
		return Prop{}, false
	}
	for p.older != nil && v < p.olderBefore {
		p = *p.older
	}
	return p, true
}

// JSON returns a config value as a reply holds it: integers and booleans as numbers, the rest as text.
func (o Object) JSON(v Version, key, value string) any {
	if p, _ := o.lookup(v, key); p.kind == kindInteger || p.kind == kindBoolean {
		if n, err := strconv.ParseInt(value, 10, 64); err == nil {
			return n
		}
	}
	return value
}

// Row returns all the values as a reply holds them.
func (o Object) Row(v Version, values Values) map[string]any {
	row := make(map[string]any, len(values))
	for key, value := range values {
		row[key] = o.JSON(v, key, value)
	}
	return row
}
