package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"idem.pve/internal/option"
)

// environmentType is a set of NAME=value. PVE separates them with NUL; they are compared and shown one to a line.
var environmentType = &option.Type{
	Ansible: "raw",
	Lines:   true,
	Parse:   parseEnvironment,
	Encode:  func(text string) string { return strings.ReplaceAll(text, "\n", "\x00") },
	Canon: func(_ *option.Option, text string) string {
		// PVE drops white space at the end of a config line.
		return strings.TrimSpace(strings.Join(slices.Sorted(slices.Values(splitEnvironment(text))), "\n"))
	},
	Export: func(_ *option.Option, text string) any {
		variables := map[string]any{}
		for _, entry := range splitEnvironment(text) {
			name, value, _ := strings.Cut(entry, "=")
			variables[name] = value
		}
		return variables
	},
	Hide: func(text string) string {
		entries := splitEnvironment(text)
		for i, entry := range entries {
			if name, _, _ := strings.Cut(entry, "="); isSecretVariable(entry) {
				entries[i] = name + "=" + option.Mask
			}
		}
		return strings.Join(entries, "\n")
	},
	Secrets: func(o *option.Option, raw any) []string {
		entries, _ := environmentEntries(o, raw) // what cannot be read is neither sent nor quoted
		return slices.DeleteFunc(entries, func(entry string) bool { return !isSecretVariable(entry) })
	},
}

// secretWords, in any letter case, mark the name of a variable whose value is never shown.
var secretWords = []string{"PASS", "_PWD", "SECRET", "TOKEN", "KEY", "CREDENTIAL", "AUTH"}

func isSecretVariable(entry string) bool {
	name, value, _ := strings.Cut(entry, "=")
	return value != "" && value != option.Unknown &&
		slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(strings.ToUpper(name), word) })
}

func splitEnvironment(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 || r == '\n' || r == '\r' })
}

// parseEnvironment quotes no value in its errors, since people keep secrets in variables.
func parseEnvironment(o *option.Option, raw any) (any, error) {
	entries, err := environmentEntries(o, raw)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for i, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		switch {
		case !ok || name == "" || strings.ContainsFunc(name, notInVariableName):
			return nil, fmt.Errorf("entry %d must be NAME=value, with a name of letters, digits and _", i+1)
		case strings.ContainsFunc(value, func(r rune) bool { return r <= unicode.MaxASCII && r != '\t' && unicode.IsControl(r) }):
			return nil, fmt.Errorf("%s holds a line break or control character, which PVE cannot store; remove it", name)
		case seen[name]:
			return nil, fmt.Errorf("%s is given twice; keep one", name)
		}
		seen[name] = true
	}
	slices.Sort(entries)
	return entries, nil
}

func notInVariableName(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }

func environmentEntries(o *option.Option, raw any) ([]string, error) {
	entries := []string{}
	switch raw := raw.(type) {
	case string:
		text := strings.TrimPrefix(raw, "\ufeff")
		if !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
			return splitEnvironment(text), nil
		}
		var structure any // an ad-hoc argument is always text
		reader := json.NewDecoder(strings.NewReader(text))
		reader.UseNumber()
		if reader.Decode(&structure) != nil || reader.More() {
			return nil, errors.New("looks like JSON but is not; put double quotes round names and values")
		}
		return environmentEntries(o, structure)
	case []any:
		for i, item := range raw {
			entry, ok := item.(string)
			if !ok {
				return nil, fmt.Errorf("entry %d must be text of the form NAME=value", i+1)
			}
			entries = append(entries, entry)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(raw)) {
			if start, runsOn := option.CutKey(name); runsOn {
				return nil, fmt.Errorf("a name runs on into its value, as when the space after the colon is missing; write `%s: VALUE`", start)
			}
			if raw[name] == nil {
				continue
			}
			value, err := option.Verbatim.Parse(o, raw[name])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			entries = append(entries, fmt.Sprintf("%s=%s", name, value))
		}
	default:
		return nil, errors.New("must be a mapping, or a list of NAME=value")
	}
	return entries, nil
}
