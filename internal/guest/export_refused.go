package guest

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// dropRefused leaves out the values that no task can hold, such as a number beyond our range, so that one of them
// in a config file does not keep a whole site from being planned.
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
	_, refusals := options.Decode(raw, option.Input{TakeUnlisted: true})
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
