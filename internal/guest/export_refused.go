package guest

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// dropRefused leaves out the values that a task would be refused for, so that the rest of an export can be planned.
// PVE writes some that its own API does not take, and an administrator can put any into a config file.
func dropRefused(options option.Table, spec module.Spec) error {
	text, err := json.Marshal(spec.Args)
	if err != nil {
		return err
	}
	var raw map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&raw); err != nil {
		return err
	}
	_, refusals := options.Decode(raw, option.Input{})
	for _, refusal := range option.Split(refusals) {
		if fault, ok := errors.AsType[*option.Error](refusal); ok && remove(spec.Args, fault.Path) {
			spec.Todo[fault.Path] = "left out because a task does not take the value that it has"
		}
	}
	return nil
}

// remove deletes the option at a path, and reports whether it was there.
func remove(at map[string]any, path string) bool {
	if _, found := at[path]; found {
		delete(at, path)
		return true
	}
	first, rest, _ := strings.Cut(path, ".")
	next, nested := at[first].(map[string]any)
	return nested && remove(next, rest)
}
