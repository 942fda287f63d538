package pve

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// A Symptom is a cause of failure that has no [Kind] and that only PVE's wording tells.
type Symptom int

// The symptoms that [Shows] knows.
const (
	AlreadyRunning Symptom = iota + 1 // a guest was to start
	NotRunning                        // a guest was to stop
	Overtaken                         // somebody else has just made the write needless, or has taken its guest away
	NoSuchBridge                      // an interface names a bridge that the node lacks
	NoSuchFile                        // the storage finds no image under a volume's ID
	HotplugRefused                    // a running VM did not take a change, which PVE keeps as pending
)

// symptomWordings has, for each symptom, the ways in which PVE says it. A line must have all parts of one of them.
var symptomWordings = map[Symptom][][]string{
	AlreadyRunning: {{"already running"}},
	NotRunning:     {{"not running"}},
	Overtaken: {
		{"already running"}, {"not running"}, {"convert a template to a template"}, {"already at specified size"},
		{"already a pool member"}, {"Configuration file"}, {"unable to find configuration file"}, {"target is local node"},
		{"resource ID '", "' already defined"}, {"no such resource '"}, {"cannot delete service '", "not HA managed"},
		{"alias '", "' already exists"}, {"IPSet '", "' already exists"}, {"address '", "' already exists"}, {"no such IPSet '"},
	},
	NoSuchBridge:   {{"bridge '", "' does not exist"}},
	NoSuchFile:     {{"failed - no format"}},
	HotplugRefused: {{"hotplug problem"}},
}

// Shows reports whether the [Error] in err's chain has the symptom.
func Shows(err error, symptom Symptom) bool { return len(LinesShowing(err, symptom)) > 0 }

// LinesShowing returns the parts of the [Error] in err's chain that have the symptom:
// its message, lines of its task's log, and complaints about parameters.
func LinesShowing(err error, symptom Symptom) []string {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return nil
	}
	lines := slices.Concat([]string{e.Message}, e.Log)
	for _, key := range slices.Sorted(maps.Keys(e.Fields)) {
		lines = append(lines, key+": "+e.Fields[key])
	}
	return slices.DeleteFunc(lines, func(line string) bool {
		return !slices.ContainsFunc(symptomWordings[symptom], func(parts []string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
		})
	})
}
