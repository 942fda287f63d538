package option

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"idem.pve/pkg/pve"
)

// validate holds a parsed value against its row, and gives enum values the row's letter case.
func (o *Option) validate(value, raw any) (any, error) {
	switch value := value.(type) {
	case string:
		return o.validateText(value)
	case []string:
		for i, item := range value {
			valid, err := o.validateText(item)
			if err != nil {
				return nil, cmp.Or(o.firstWrongWord(raw), fmt.Errorf("an item %w", err))
			}
			value[i] = valid
		}
	}
	return value, nil
}

// firstWrongWord finds the fault of a list in the order in which it was typed. A text of several lines may be a file
// pasted by mistake, with any word a secret, so there the line is named and nothing is quoted.
func (o *Option) firstWrongWord(raw any) error {
	texts, _ := items(raw, func(text string) iter.Seq[string] { return slices.Values([]string{text}) })
	for _, text := range texts {
		number := 0
		for line := range strings.Lines(text) {
			number++
			for word := range eachWord(line) {
				switch _, err := o.validateText(word); {
				case err == nil:
				case strings.ContainsAny(text, "\r\n"):
					return fmt.Errorf("a word on line %d %w", number, err)
				case o.Secret || !quotable(text):
					return fmt.Errorf("an item %w", err)
				default:
					return fmt.Errorf("%q %w", clip(word), err)
				}
			}
		}
	}
	return nil
}

// An unlistedError is that of a value outside its row's Enum or Pattern.
type unlistedError string

func (e unlistedError) Error() string { return string(e) }

func (o *Option) validateText(text string) (string, error) {
	if len(o.Enum) > 0 {
		i := slices.IndexFunc(o.Enum, func(choice string) bool { return strings.EqualFold(choice, text) })
		if hint := o.Hints[strings.ToLower(text)]; i < 0 && hint != "" {
			return "", unlistedError("must be one of " + strings.Join(o.Enum, ", ") + "; " + hint)
		}
		if i < 0 {
			return "", unlistedError("must be one of " + strings.Join(o.Enum, ", "))
		}
		text = o.Enum[i]
	}
	if o.MaxLen > 0 && utf8.RuneCountInString(text) > o.MaxLen {
		return "", fmt.Errorf("must be at most %d characters long", o.MaxLen)
	}
	if o.Pattern != "" && !compiled(o.Pattern).MatchString(text) {
		return "", unlistedError("must be " + cmp.Or(o.Form, "of the form "+o.Pattern))
	}
	return text, o.validateRange(text)
}

func (o *Option) validateRange(text string) error {
	low, high, _ := strings.Cut(o.Range, "..")
	n, _ := strconv.ParseFloat(text, 64)
	if least, err := strconv.ParseFloat(low, 64); err == nil && n < least {
		return errors.New("must be at least " + low)
	}
	if most, err := strconv.ParseFloat(high, 64); err == nil && n > most {
		return errors.New("must be at most " + high)
	}
	return nil
}

// patterns are compiled on first use, since a task names few of the hundreds of options.
var patterns sync.Map

func compiled(pattern string) *regexp.Regexp {
	if cached, ok := patterns.Load(pattern); ok {
		if re, ok := cached.(*regexp.Regexp); ok {
			return re
		}
	}
	re := regexp.MustCompile(`^(?:` + pattern + `)$`)
	patterns.Store(pattern, re)
	return re
}

// Walk visits every given option, sub-options and the fields of each slot included.
func (t Table) Walk(path string, values Values, visit func(path string, o *Option, value any)) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		o := t.Find(name)
		if o == nil || values[name] == nil {
			continue
		}
		at, sub := Join(path, name), values.Sub(name)
		visit(at, o, values[name])
		if o.Type != Slots {
			o.Fields.Walk(at, sub, visit)
			continue
		}
		for _, slot := range slices.Sorted(maps.Keys(sub)) {
			o.Fields.Walk(Join(at, slot), sub.Sub(slot), visit)
		}
	}
}

// CheckRelease refuses the given options that a PVE release lacks. It calls version only if one of them depends on it.
func (t Table) CheckRelease(values Values, version func() pve.Version) error {
	var problems Problems
	t.Walk("", values, func(path string, o *Option, value any) {
		since := o.Since
		for choice, release := range o.EnumSince {
			if slices.Contains(Words(o.Text(value)), choice) {
				since = later(since, release)
			}
		}
		if since == "" && o.Until == "" {
			return
		}
		switch v := version(); {
		case v.IsZero():
		case since != "" && !v.AtLeast(since):
			problems.Addf(path, "needs PVE %s or later, and this is %s; upgrade PVE or leave it out", since, v)
		case o.Until != "" && v.AtLeast(o.Until):
			problems.Addf(path, "was dropped in PVE %s, and this is %s; leave it out", o.Until, v)
		}
	})
	return problems.Err()
}

// later returns the later of two releases, of which the first may be "".
func later(a, b string) string {
	if version, err := pve.ParseVersion(a); err == nil && version.AtLeast(b) {
		return a
	}
	return b
}
