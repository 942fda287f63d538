package option

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"

	"idem.pve/pkg/pve"
)

// Values are decoded options by name. A scalar is a string in PVE's spelling (a boolean is "1" or "0"),
// a list is a []string, and anything with fields or slots is Values again. What was not given is absent.
type Values map[string]any

// Has reports whether the option was given or has a default.
func (v Values) Has(name string) bool { return v[name] != nil }

// Str returns a scalar, or "".
func (v Values) Str(name string) string {
	s, _ := v[name].(string)
	return s
}

// Bool returns a boolean, or false.
func (v Values) Bool(name string) bool { return v.Str(name) == "1" }

// Int returns an integer, or 0.
func (v Values) Int(name string) int {
	n, _ := strconv.Atoi(v.Str(name))
	return n
}

// Size returns a size, or 0.
func (v Values) Size(name string) pve.Size {
	size, _ := pve.ParseSize(v.Str(name), 1)
	return size
}

// List returns a list, or nil.
func (v Values) List(name string) []string {
	list, _ := v[name].([]string)
	return list
}

// Sub returns the fields or slots of an option, or nil.
func (v Values) Sub(name string) Values {
	sub, _ := v[name].(Values)
	return sub
}

// Records returns the items of a list of mappings, or nil.
func (v Values) Records(name string) []Values {
	records, _ := v[name].([]Values)
	return records
}

// An Error is a fault in the option at Path. Its text gives the cause and the remedy.
type Error struct {
	Path string
	Text string
	// Unlisted says that the value is well-formed, and only outside its row's Enum or Pattern. PVE may have such a value all the same.
	Unlisted bool
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Text
	}
	return e.Path + ": " + e.Text
}

// Problems collects errors, so that the user sees them all at once.
type Problems struct{ all *multierror.Error }

// Addf records a fault in the option at path.
func (p *Problems) Addf(path, format string, args ...any) {
	p.Add(&Error{Path: path, Text: fmt.Sprintf(format, args...)})
}

// maxProblems keeps the answer to nonsense short and quick.
const maxProblems = 50

var errMore = errors.New("there may be more mistakes; correct these first")

func (p *Problems) full() bool { return len(p.all.WrappedErrors()) > maxProblems }

// Add records err, unless it is nil or already there.
func (p *Problems) Add(err error) {
	for _, e := range Split(err) {
		if !p.full() && !p.has(e) {
			if len(p.all.WrappedErrors()) == maxProblems {
				e = errMore
			}
			p.all = multierror.Append(p.all, e)
			p.all.ErrorFormat = listErrors
		}
	}
}

func (p *Problems) has(err error) bool {
	for _, e := range p.all.WrappedErrors() {
		if e.Error() == err.Error() {
			return true
		}
	}
	return false
}

// Err returns everything recorded as one error, or nil.
func (p *Problems) Err() error { return p.all.ErrorOrNil() }

// Split returns the single errors of which Problems made one.
func Split(err error) []error {
	if all, ok := errors.AsType[*multierror.Error](err); ok {
		return all.Errors
	}
	if err == nil {
		return nil
	}
	return []error{err}
}

func listErrors(errs []error) string {
	if len(errs) == 1 {
		return errs[0].Error()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d problems:", len(errs))
	for _, err := range errs {
		text.WriteString("\n- " + err.Error())
	}
	return text.String()
}
