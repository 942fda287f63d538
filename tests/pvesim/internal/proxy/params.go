package proxy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
)

var percentEscape = regexp.MustCompile(`%[0-9a-fA-F]{2}`)

// decodeForm reads a query or form as PVE does: ";" separates too, a raw "=" ends a value, a name
// without "=" has no value, and a broken escape stays as it is.
func decodeForm(form string) url.Values {
	params := url.Values{}
	for pair := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		if parts := strings.Split(pair, "="); len(parts) > 1 && parts[0] != "_dc" {
			params.Add(unescape(parts[0]), strings.ToValidUTF8(unescape(parts[1]), "\uFFFD"))
		}
	}
	return params
}

func unescape(text string) string {
	return percentEscape.ReplaceAllStringFunc(strings.ReplaceAll(text, "+", " "), func(escape string) string {
		char, _ := url.PathUnescape(escape) // The pattern admits only good escapes.
		return char
	})
}

func decodeJSON(body []byte) (url.Values, error) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
		return nil, err
	}
	params := url.Values{}
	for key, value := range object {
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			switch item := item.(type) {
			case nil:
			case bool:
				params.Add(key, fmt.Sprint(core.Flag(item)))
			default:
				params.Add(key, fmt.Sprint(item))
			}
		}
	}
	return params, nil
}
