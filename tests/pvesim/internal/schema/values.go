package schema

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Values is a set of parameters, a parsed property string or a section of a config.
type Values map[string]string

// Has reports whether the key is there, even if empty.
func (v Values) Has(key string) bool {
	_, ok := v[key]
	return ok
}

// Bool reports whether the value is true to Perl: there, and neither "" nor "0".
func (v Values) Bool(key string) bool { return v[key] != "" && v[key] != "0" }

// Int returns the value as a number, or 0.
func (v Values) Int(key string) int {
	n, _ := strconv.Atoi(v[key])
	return n
}

// Or returns the value, or fallback if the key is not there.
func (v Values) Or(key, fallback string) string {
	if value, ok := v[key]; ok {
		return value
	}
	return fallback
}

// Take removes the key and returns its value.
func (v Values) Take(key string) string {
	value := v[key]
	delete(v, key)
	return value
}

// List returns the items of an Array parameter. For a "-list" format use SplitList.
func (v Values) List(key string) []string {
	if !v.Has(key) {
		return nil
	}
	return strings.Split(v[key], "\x00")
}

// Keys returns the keys, sorted.
func (v Values) Keys() []string { return slices.Sorted(maps.Keys(v)) }

// Clone returns a copy that is never nil.
func (v Values) Clone() Values {
	clone := make(Values, len(v))
	maps.Copy(clone, v)
	return clone
}

// SplitList splits at commas, semicolons and white space, or at NUL if there is one.
func SplitList(text string) []string {
	if strings.Contains(text, "\x00") {
		return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
	}
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}

// ParseBool reads a boolean as a property string spells it, and returns "1" or "0".
func ParseBool(text string) (string, bool) {
	switch strings.ToLower(text) {
	case "1", "on", "yes", "true":
		return "1", true
	case "0", "off", "no", "false":
		return "0", true
	}
	return text, false
}

const sizeUnits = "KMGT"

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)(?:([KMGT])(?:iB)?)?$`)

// ParseSize reads "1.5G", "32GiB" or a bare number of bytes.
func ParseSize(text string) (int64, bool) {
	m := sizePattern.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	size, _ := strconv.ParseFloat(m[1], 64)
	if m[2] != "" {
		size *= math.Pow(1024, float64(strings.Index(sizeUnits, m[2])+1))
	}
	return int64(size), true
}

// FormatSize writes a number of bytes in the largest unit that divides it. Zero is "0T".
func FormatSize(size int64) string {
	unit := ""
	for _, next := range sizeUnits {
		if size%1024 != 0 {
			break
		}
		size, unit = size/1024, string(next)
	}
	return strconv.FormatInt(size, 10) + unit
}
