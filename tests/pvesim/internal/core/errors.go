package core

import (
	"fmt"
	"net/http"

	"idem.pve/tests/pvesim/internal/schema"
)

// StatusNoConnection is the status of a call that could not be forwarded to its node.
const StatusNoConnection = 595

// Error is a failure with a status of its own. Any other error is answered as a 500 with its text.
// Texts have no final newline: the HTTP layer adds the one that Perl's die has.
type Error struct {
	Status   int
	Message  string
	Problems schema.Problems
}

// Error returns the text that PVE shows when the error ends a task or is quoted in another.
func (e *Error) Error() string {
	if len(e.Problems) == 0 {
		return fmt.Sprintf("%d %s", e.Status, e.Message)
	}
	return fmt.Sprintf("%d %s\n%s", e.Status, e.Message, e.Problems)
}

// Errorf is Perl's die: a 500, or a task's failure. It does not wrap, so quote another error with %v.
func Errorf(format string, args ...any) error { return schema.Errorf(format, args...) }

// BadParam is a 400 that blames one parameter. The text is sent as it is, so it ends in "\n" where PVE's does.
func BadParam(param, format string, args ...any) error {
	return BadParams(schema.Problems{param: fmt.Sprintf(format, args...)})
}

// BadParams is a 400 that blames several parameters.
func BadParams(problems schema.Problems) error {
	return &Error{Status: http.StatusBadRequest, Message: "Parameter verification failed.", Problems: problems}
}

// Forbidden is a 403: "Permission check failed (what)", or without the brackets if what is empty.
func Forbidden(what string) error {
	if what != "" {
		what = " (" + what + ")"
	}
	return &Error{Status: http.StatusForbidden, Message: "Permission check failed" + what}
}

// CheckDigest refuses a write that was planned for another config. An empty digest passes.
func CheckDigest(have, given string) error {
	if given != "" && have != "" && given != have {
		return Errorf("detected modified configuration - file changed by other user? Try again.")
	}
	return nil
}
