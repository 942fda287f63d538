package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// OutputLost starts the message for output that could not be written.
const OutputLost = "the output is incomplete: "

// WriteJSON writes a value and a line break. It also escapes the control characters from U+007F to U+009F,
// which JSON allows as they are and which a terminal would obey.
func WriteJSON(to io.Writer, value any, indent string) error {
	var plain, escaped strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if unicode.IsControl(r) && r != '\n' {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	_, err := io.WriteString(to, escaped.String())
	return err
}
