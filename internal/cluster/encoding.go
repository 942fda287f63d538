package cluster

import (
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// The API shows a guest's config file as Latin-1, one character for each byte, but for the description. The guest
// reads those bytes as UTF-8. And one character beyond Latin-1 in a write makes PVE garble all other keys' text.

// Decode returns the text that a config value stands for. latin1 says that its bytes are no UTF-8, as the web interface leaves them.
func Decode(key, value string) (text string, latin1 bool) {
	bytes, err := charmap.ISO8859_1.NewEncoder().String(value)
	switch {
	case key == "description" || err != nil:
		return value, false
	case !utf8.ValidString(bytes):
		return value, true
	}
	return bytes, false
}

// Encode returns what to send for a key to hold a text. A key in Latin-1 stays so, or its other fields would change.
func (c *Config) Encode(key, text string) string {
	if _, err := charmap.ISO8859_1.NewEncoder().String(text); key == "description" || c.latin1[key] && err == nil {
		return text
	}
	value, _ := charmap.ISO8859_1.NewDecoder().String(text) // every byte is a character
	return value
}

// decode is Decode for a value of this config.
func (c *Config) decode(key, value string) string {
	text, latin1 := Decode(key, value)
	if latin1 {
		c.latin1[key] = true
	}
	return text
}
