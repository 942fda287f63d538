package option

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// MaxPacked limits a text that stands for a mapping or a list, such as a property string.
const MaxPacked = 64 << 10

var (
	errTooLong = fmt.Errorf("is longer than %d KiB, which is the limit for a text that holds a mapping or a list; give it as one", MaxPacked>>10)
	errNotJSON = errors.New("looks like JSON but is not; put quotes round keys and text, and commas between entries")
)

// Unpack reads a mapping or list that came as text, as ad-hoc arguments and some templates do. Like Ansible's
// dict type, it takes JSON and Python's notation. Any other value is returned as it is. Its errors quote nothing.
func Unpack(raw any) (any, error) {
	text, _ := raw.(string)
	if text = trim(text); !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
		return raw, nil
	}
	if len(text) > MaxPacked {
		return nil, errTooLong
	}
	if !json.Valid([]byte(text)) {
		text = pythonToken().ReplaceAllStringFunc(text, tokenAsJSON)
	}
	reader := json.NewDecoder(strings.NewReader(text))
	reader.UseNumber()
	if reader.Decode(&raw) != nil || reader.More() {
		return nil, errNotJSON
	}
	return raw, nil
}

// pythonToken matches what Python may spell otherwise than JSON: a string, a constant, and a comma after the last entry.
// A comma after no entry is matched with its bracket, so that it stays and is refused.
var pythonToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|True|False|None|[\[{]\s*,|,\s*[\]}]`)
})

func tokenAsJSON(token string) string {
	switch first := token[0]; {
	case token == "True", token == "False":
		return strings.ToLower(token)
	case token == "None":
		return "null"
	case first == ',':
		return token[1:]
	case first == '\'', first == '"' && !json.Valid([]byte(token)):
		quoted, _ := json.Marshal(unescapePython(token[1 : len(token)-1])) // a string always can be
		return string(quoted)
	}
	return token
}

// unescapePython resolves the escapes of a string. They are Go's, but an unknown one keeps its backslash.
func unescapePython(text string) string {
	var plain strings.Builder
	for text != "" {
		var quote byte
		if strings.HasPrefix(text, `\'`) || strings.HasPrefix(text, `\"`) {
			quote = text[1]
		}
		r, _, rest, err := strconv.UnquoteChar(text, quote)
		if err != nil {
			r, rest = '\\', text[1:]
		}
		plain.WriteRune(r)
		text = rest
	}
	return plain.String()
}
