package module

import (
	"errors"

	"idem.pve/internal/option"
)

func faultyPaths(err error) map[string]bool {
	paths := map[string]bool{}
	for _, e := range option.Split(err) {
		if fault, ok := errors.AsType[*option.Error](e); ok {
			paths[fault.Path] = true
		}
	}
	return paths
}

// follows reports whether err is about an option that did not decode, and so only looks absent.
func follows(err error, faulty map[string]bool) bool {
	fault, ok := errors.AsType[*option.Error](err)
	return ok && faulty[fault.Path]
}
