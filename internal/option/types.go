package option

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"idem.pve/pkg/pve"
)

// A Type says how a value is read, compared and written out again.
type Type struct {
	// Ansible is the type in an argument spec: bool, int, float, str, list, dict or raw.
	Ansible string
	// Elements is the type of a list's items in an argument spec, if it is not str.
	Elements string
	// Parse turns the user's value (a string, bool, json.Number, []any or map[string]any) into a string
	// in PVE's spelling or a []string. Its error is a cause and a remedy, and need not quote the value.
	Parse func(o *Option, raw any) (any, error)
	// Canon brings PVE's text to the form that is compared and shown. Nil keeps it as it is.
	Canon func(o *Option, text string) string
	// Encode is a last step on the way to PVE, which Canon undoes.
	Encode func(text string) string
	// Export turns canonical text into the value that a person would write. Nil gives the text.
	Export func(o *Option, text string) any
	// Hide masks the secret parts of canonical text, for a value that is otherwise shown.
	Hide func(text string) string
	// Secrets returns those parts of the user's value, which need not be valid, each as name=value.
	Secrets func(o *Option, raw any) []string
	// Blank says that "" is a value; elsewhere it is taken for an empty variable.
	Blank bool
	// Lines says that the value has several lines and changes are shown line by line.
	Lines bool
}

// The types with fields.
var (
	// Props is one of PVE's property strings, given as such or as a mapping.
	Props = &Type{Ansible: "raw"}
	// Slots is a collection of property strings: a mapping by slot, or a list of entries with `slot`.
	Slots = &Type{Ansible: "raw"}
	// Group is a mapping of options that are no property string. A scalar stands for its Bare field.
	Group = &Type{Ansible: "dict"}
	// Map is a mapping of any keys to scalars.
	Map = &Type{Ansible: "dict"}
	// Named is a mapping whose keys the user chooses and whose values all follow one row, its Entry.
	Named = &Type{Ansible: "dict"}
	// Records is a list of mappings with the same Fields, in an order that matters.
	Records = &Type{Ansible: "list", Elements: "dict"}
)

// The scalar types.
var (
	// String is one line, without its outer spaces. With an Enum, letter case does not matter.
	String = &Type{Ansible: "str", Parse: parseString}
	// ID is a String that may be a number, also one that arithmetic left as 100.0.
	ID = &Type{Ansible: "str", Parse: parseID}
	// Verbatim is text that is kept byte for byte, such as a password.
	Verbatim = &Type{Ansible: "str", Parse: func(_ *Option, raw any) (any, error) { return scalarText(raw) }}
	// Quoted is a String that YAML spoils when it reads it as a number, such as the mode 0644.
	Quoted = &Type{Ansible: "str", Parse: parseQuoted}
	// Text has several lines, and "" clears it.
	Text = &Type{Ansible: "str", Parse: parseText, Canon: canonText, Blank: true, Lines: true}
	// Bool takes every spelling that YAML, Ansible or PVE has.
	Bool = &Type{Ansible: "bool", Parse: parseBool, Canon: canonByParsing(parseBool),
		Export: func(_ *Option, text string) any { return text == "1" }}
	// Int is a whole number.
	Int = &Type{Ansible: "int", Parse: parseInt, Canon: canonByParsing(parseInt), Export: exportNumber}
	// Float is any number.
	Float = &Type{Ansible: "float", Parse: parseFloat, Canon: canonByParsing(parseFloat), Export: exportNumber}
	// Size is the size of a disk; a bare number is GiB.
	Size = &Type{Ansible: "raw", Parse: parseSize}
	// MiB is an amount of memory, which PVE counts in MiB, as does a bare number.
	MiB = &Type{Ansible: "raw", Parse: parseMiB, Canon: canonByParsing(parseMiB), Export: exportNumber}
	// MAC is a hardware address.
	MAC = &Type{Ansible: "str", Parse: parseMAC, Canon: canonByParsing(parseMAC)}
	// Choice is a String with an Enum, some of whose values YAML reads as booleans or numbers: `discard: on`.
	Choice = &Type{Ansible: "raw", Parse: parseChoice}
)

var errQuote = errors.New("YAML did not read this as text and may have changed it; quote it")

func scalarText(raw any) (string, error) {
	switch raw := raw.(type) {
	case string:
		return raw, nil
	case json.Number:
		if _, err := raw.Int64(); err != nil {
			return "", errQuote
		}
		return raw.String(), nil
	case bool:
		return "", errQuote
	}
	return "", errors.New("must be a single value, not a list or a mapping")
}

// looseText is the text of any scalar, for types that then parse it.
func looseText(raw any) (string, error) {
	switch raw := raw.(type) {
	case bool:
		return strconv.FormatBool(raw), nil
	case json.Number:
		return raw.String(), nil
	}
	text, err := scalarText(raw)
	return trim(text), err
}

// trim also drops the byte order mark that a value read from a file may start with.
func trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }

func parseString(_ *Option, raw any) (any, error) {
	text, err := scalarText(raw)
	if text = trim(text); strings.ContainsFunc(text, unicode.IsControl) {
		return nil, errors.New("must be one line; remove the line break or control character")
	}
	return text, err
}

func parseID(o *Option, raw any) (any, error) {
	text, _ := looseText(raw)
	if digits, whole := strings.CutSuffix(text, ".0"); whole && digits != "" && strings.Trim(digits, "0123456789") == "" {
		return digits, nil
	}
	return parseString(o, raw)
}

func parseQuoted(o *Option, raw any) (any, error) {
	if _, ok := raw.(json.Number); ok {
		return nil, errors.New("YAML read this as a number and may have changed it; quote it")
	}
	return parseString(o, raw)
}

func parseText(o *Option, raw any) (any, error) {
	text, err := scalarText(raw)
	return canonText(o, strings.TrimPrefix(text, "\ufeff")), err
}

// canonText drops white space at the end, which PVE removes from a VM and adds to a container.
func canonText(_ *Option, text string) string {
	return strings.TrimRightFunc(strings.ReplaceAll(text, "\r\n", "\n"), unicode.IsSpace)
}

func parseBool(_ *Option, raw any) (any, error) {
	text, err := looseText(raw)
	if err != nil {
		return nil, err
	}
	switch strings.ToLower(text) {
	case "1", "true", "yes", "on", "y", "t":
		return "1", nil
	case "0", "false", "no", "off", "n", "f":
		return "0", nil
	}
	return nil, errors.New("must be true or false")
}

func parseChoice(o *Option, raw any) (any, error) {
	if truth, err := parseBool(o, raw); err == nil {
		words := []string{"off", "ignore", "0", "no"}
		if truth == "1" {
			words = []string{"on", "1", "yes"}
		}
		if i := slices.IndexFunc(words, func(w string) bool { return slices.Contains(o.Enum, w) }); i >= 0 {
			return words[i], nil
		}
	}
	return looseText(raw)
}

func number(raw any) (float64, error) {
	text, err := looseText(raw)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || math.Abs(n) > 1<<53 {
		return 0, errors.New("must be a number, written in digits with a point for decimals")
	}
	return n + 0, nil
}

func parseFloat(_ *Option, raw any) (any, error) {
	n, err := number(raw)
	return strconv.FormatFloat(n, 'f', -1, 64), err
}

func parseInt(_ *Option, raw any) (any, error) {
	n, err := number(raw)
	if err != nil || n != math.Trunc(n) {
		return nil, errors.New("must be a whole number")
	}
	return strconv.FormatInt(int64(n), 10), nil
}

func size(raw any, bare pve.Size) (pve.Size, error) {
	text, err := looseText(raw)
	if err != nil {
		return 0, err
	}
	s, err := pve.ParseSize(text, bare)
	if err != nil && !quotable(text) {
		err = errors.New("must be a size such as 20G")
	}
	return s, err
}

func parseSize(_ *Option, raw any) (any, error) {
	s, err := size(raw, pve.GiB)
	if s%pve.KiB != 0 { // without a unit it would be read as GiB
		return s.String() + "B", err
	}
	return s.String(), err
}

func parseMiB(_ *Option, raw any) (any, error) {
	if text, ok := raw.(string); ok { // a VM's memory is a property string with this one key
		raw = strings.TrimPrefix(text, "current=")
	}
	s, err := size(raw, pve.MiB)
	if err == nil && s%pve.MiB != 0 {
		err = fmt.Errorf("must be a whole number of MiB, such as %dM", s/pve.MiB+1)
	}
	return strconv.FormatInt(int64(s/pve.MiB), 10), err
}

func parseMAC(o *Option, raw any) (any, error) {
	text, err := parseQuoted(o, raw)
	if err != nil {
		return nil, err
	}
	mac, err := net.ParseMAC(fmt.Sprint(text))
	if err != nil || len(mac) != 6 {
		return nil, errors.New("must be a MAC address such as BC:24:11:00:00:01")
	}
	if mac[0]&1 == 1 {
		return nil, errors.New("is a multicast address, which no interface can have; make the first byte even")
	}
	return strings.ToUpper(mac.String()), nil
}

// canonByParsing reads PVE's text as it would the user's, and keeps what it cannot read.
func canonByParsing(parse func(*Option, any) (any, error)) func(*Option, string) string {
	return func(o *Option, text string) string {
		if value, err := parse(o, text); err == nil {
			return fmt.Sprint(value)
		}
		return text
	}
}

func exportNumber(_ *Option, text string) any {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		return n
	}
	return text
}
