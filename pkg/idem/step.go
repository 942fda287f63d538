// Package idem converges a resource on a desired state: it observes, plans, takes the first step and
// starts over until the plan is empty. It knows nothing of what the resource is.
package idem

import (
	"cmp"
	"fmt"
	"strings"
)

// A Step is one write, as data.
type Step struct {
	Action  string   // what kind of write it is: create, update, grow ...
	Slot    string   // the part of the resource that it touches, if only one
	Summary string   // one line for people
	Changes []Change // what differs afterwards
	Hazards []Hazard // what the user must allow
	Do      any      // what the resource's Apply needs to take the step

	// Repeatable says that others can make the step necessary again, so that taking it twice is no [StuckError].
	Repeatable bool
}

// A Change is one value that a step alters. An empty Before or After means that there is no value.
type Change struct {
	Path          string
	Before, After string
	Lines         bool // the values are texts, best compared line by line
}

// String gives the change on one line: "disks.scsi0.size: 8G -> 20G".
func (c Change) String() string {
	if c.Lines {
		return c.Path + ": edited"
	}
	return fmt.Sprintf("%s: %s -> %s", c.Path, cmp.Or(c.Before, "(none)"), cmp.Or(c.After, "(none)"))
}

// A Hazard is a harm that a step may do, which the user must allow by name.
type Hazard struct {
	Name   string
	Reason string
}

// A Plan is every step from the live state to the desired one.
type Plan struct {
	Steps    []Step
	Warnings []string
}

// A HazardError says that a plan has hazards that were not allowed.
type HazardError struct{ Hazards []Hazard }

func (e *HazardError) Error() string {
	lines := make([]string, len(e.Hazards))
	for i, h := range e.Hazards {
		lines[i] = fmt.Sprintf("%s; to accept that, add `allow: [%s]`", h.Reason, h.Name)
	}
	return strings.Join(lines, "\n")
}

// A StuckError says that a step succeeded and the next plan asked for it again.
type StuckError struct {
	Step   Step
	Change Change // the value that did not hold; zero if the step has no changes
}

func (e *StuckError) Error() string {
	if e.Change.Path == "" {
		return fmt.Sprintf("%q succeeded but is needed again; check whether something else undoes it", e.Step.Summary)
	}
	return fmt.Sprintf("%s: the write succeeded, but the value did not hold (%s); "+
		"check whether something else changes it, or give it as the server spells it", e.Change.Path, e.Change)
}
