// Package site converges many resources in one process, each after those that it refers to and the rest in parallel.
package site

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/job"
)

// An Entry is a valid task of a site.
type Entry struct {
	*job.Job
	Where string // file:line, for messages
}

func (e Entry) String() string { return fmt.Sprintf("%s (%s)", e.Links.Label, e.Where) }

// address tells clusters apart, as far as that can be done without asking them.
func (e Entry) address() string {
	return strings.ToLower(e.Args.Str("api_host")) + " " + e.Args.Str("api_port")
}

// A Site is entries and the order among them.
type Site struct {
	entries       []Entry
	before, after [][]int // for each entry, those that go directly before it and after it
	order         []int
}

// New sequences entries. Two entries for one thing, or a cycle, are an error.
func New(entries []Entry) (*Site, error) {
	s := &Site{entries: entries, before: make([][]int, len(entries)), after: make([][]int, len(entries))}
	if err := s.distinct(); err != nil {
		return nil, err
	}
	s.link()
	return s, s.sort()
}

// Order lists the entries' indexes as the file has them, except that each comes after those that it waits for.
func (s *Site) Order() []int { return s.order }

// distinct refuses an entry that manages what another manages or provides.
func (s *Site) distinct() error {
	owners := map[[2]string]int{}
	for i, entry := range slices.Backward(s.entries) {
		for _, name := range entry.Links.Identity {
			owners[[2]string{entry.address(), name}] = i
		}
	}
	var errs []error
	for i, entry := range s.entries {
		for _, name := range slices.Concat(entry.Links.Identity, entry.Links.Provides) {
			if owner, taken := owners[[2]string{entry.address(), name}]; taken && owner != i {
				errs = append(errs, fmt.Errorf("%s: %s %w", entry.Where, entry.Links.Label, twinOf(s.entries[owner])))
				break
			}
		}
	}
	return errors.Join(errs...)
}

func twinOf(other Entry) error {
	return fmt.Errorf("manages the same thing as %s; merge the two entries", other)
}

func (s *Site) link() {
	// By address and name, and by name alone, since two addresses may be nodes of one cluster.
	providers := map[[2]string][]int{}
	for i, entry := range s.entries {
		for _, name := range slices.Concat(entry.Links.Identity, entry.Links.Provides) {
			for _, key := range [][2]string{{entry.address(), name}, {"", name}} {
				providers[key] = append(providers[key], i)
			}
		}
	}
	for i, entry := range s.entries {
		for _, name := range entry.Links.Needs {
			found := providers[[2]string{entry.address(), name}]
			if found == nil {
				found = providers[[2]string{"", name}]
			}
			for _, provider := range found {
				switch {
				case provider == i:
				case s.entries[provider].Links.Removes:
					s.sequence(i, provider)
				default:
					s.sequence(provider, i)
				}
			}
		}
	}
}

func (s *Site) sequence(first, second int) {
	s.after[first], s.before[second] = append(s.after[first], second), append(s.before[second], first)
}

func (s *Site) sort() error {
	started, ended := make([]bool, len(s.entries)), make([]bool, len(s.entries))
	var trail []int
	var visit func(i int) error
	visit = func(i int) error {
		if ended[i] {
			return nil
		}
		if started[i] {
			return s.cycle(trail[slices.Index(trail, i):])
		}
		started[i], trail = true, append(trail, i)
		for _, earlier := range s.before[i] {
			if err := visit(earlier); err != nil {
				return err
			}
		}
		ended[i], trail, s.order = true, trail[:len(trail)-1], append(s.order, i)
		return nil
	}
	for i := range s.entries {
		if err := visit(i); err != nil {
			return err
		}
	}
	return nil
}

func (s *Site) cycle(members []int) error {
	first := s.entries[members[0]]
	var others []string
	for _, i := range members[1:] {
		others = append(others, s.entries[i].String())
	}
	return fmt.Errorf("%s: a cycle: %s waits for %s, which waits for %[2]s; drop one of the references and add it in a later run",
		first.Where, first.Links.Label, strings.Join(others, ", which waits for "))
}
