package pve

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// Text is a field of a reply. PVE sends the same field now as a number, now as a string.
type Text string

// UnmarshalJSON takes a string, a number, a boolean (as 1 or 0) or null (as "").
// An array or object is kept as JSON text.
func (t *Text) UnmarshalJSON(data []byte) error {
	switch raw := string(data); {
	case raw == "null":
		*t = ""
	case raw == "true":
		*t = "1"
	case raw == "false":
		*t = "0"
	case strings.HasPrefix(raw, `"`):
		return json.Unmarshal(data, (*string)(t))
	default:
		*t = Text(raw)
	}
	return nil
}

// Int64 is the number without its fraction, or 0 if t is no number.
func (t Text) Int64() int64 {
	if n, err := strconv.ParseInt(string(t), 10, 64); err == nil {
		return n
	}
	// Perl prints large numbers as 1.5e+15.
	if f, err := strconv.ParseFloat(string(t), 64); err == nil && math.Abs(f) < math.MaxInt64 {
		return int64(f)
	}
	return 0
}

// Int is [Text.Int64] as an int.
func (t Text) Int() int { return int(t.Int64()) }

// Bool reports whether t is a number other than 0, or one of PVE's words for true.
func (t Text) Bool() bool {
	switch strings.ToLower(string(t)) {
	case "on", "yes", "true":
		return true
	}
	return t.Int64() != 0
}
