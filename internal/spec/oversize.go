package spec

import (
	"bytes"
	"errors"
	"slices"

	"gopkg.in/yaml.v3"

	"idem.pve/internal/module"
)

const (
	firstSample = 64 << 10
	// A cut inside a quoted text does not parse, so a few are tried.
	cutsPerSample = 4
)

// refuseEarly reads ever longer beginnings of a large file, and fails if one of them already passes a limit.
// The YAML parser cannot be stopped half way, and needs up to a hundred bytes of memory for each byte of a list.
func refuseEarly(text []byte, name string, modules []*module.Module) error {
	for size := firstSample; size <= len(text)/4; size *= 2 {
		root := parseBeginning(text[:size])
		if root == nil {
			continue
		}
		r := &reader{file: name}
		if r.entries(root, modules); r.stopped {
			return errors.Join(r.errs...)
		}
	}
	return nil
}

// parseBeginning parses a text up to one of its last commas or line breaks. It returns nil if that cannot be done.
func parseBeginning(text []byte) *yaml.Node {
	for range cutsPerSample {
		text = text[:max(0, bytes.LastIndexAny(text, ",\n"))]
		if root, err := parse(slices.Concat(text, []byte("\n"), missingBrackets(text)), ""); err == nil {
			return root
		}
	}
	return nil
}

// missingBrackets returns what would close the lists and mappings that are open at the end of a text.
// A stray bracket in a string misleads it, and then the text merely fails to parse.
func missingBrackets(text []byte) []byte {
	var missing []byte
	for _, c := range text {
		switch {
		case c == '[':
			missing = append(missing, ']')
		case c == '{':
			missing = append(missing, '}')
		case len(missing) > 0 && c == missing[len(missing)-1]:
			missing = missing[:len(missing)-1]
		}
	}
	slices.Reverse(missing)
	return missing
}
