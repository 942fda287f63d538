// Package site converges many resources in one process. An entry runs after those that provide what it refers to,
// and before those that take that away. Entries that have nothing to do with each other run in parallel.
package site

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/spec"
)

// An Entry is a valid task of a site.
type Entry struct {
	*job.Job
	Source spec.Entry // as the user wrote it, so that messages can point there
}

func (e Entry) String() string { return fmt.Sprintf("%s (%s)", e.Links.Label, e.Source.Where("")) }

// address tells clusters apart, as far as that can be done without asking them.
func (e Entry) address() string {
	return strings.ToLower(e.Args.Str("api_host")) + " " + e.Args.Str("api_port")
}

// A Site is entries and the order among them.
type Site struct {
	entries []Entry
	links   []module.Links // of each entry: first as its arguments give them, then as its plan does
	*graph
}

// New puts entries in order. Two entries for one thing, or a cycle, are an error.
func New(entries []Entry) (*Site, error) {
	s := &Site{entries: entries, links: make([]module.Links, len(entries))}
	for i, entry := range entries {
		s.links[i] = entry.Links
	}
	errs := s.arrange(false)
	for i, err := range errs {
		if err != nil {
			errs[i] = fmt.Errorf("%s: %s %w", entries[i].Source.Where(""), entries[i].Links.Label, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return s, nil
}

// Order lists the entries' indexes as the file has them, except that each comes after those that it waits for.
func (s *Site) Order() []int { return s.order }

// arrange orders the entries by their links. If that is impossible, it keeps the old order and returns an error or nil for each entry.
func (s *Site) arrange(planned bool) []error {
	errs := s.conflicts(planned)
	if errors.Join(errs...) != nil {
		return errs
	}
	g := s.buildGraph()
	if cycle := g.sort(); cycle != nil {
		errs[cycle[0]] = s.cycleError(g, cycle)
		return errs
	}
	s.graph = g
	return nil
}

// A linkAt is a link on the cluster at an address.
type linkAt struct {
	address string
	link    module.Link
}

// conflicts returns an error for each entry that manages what another manages, or provides what another forbids.
// Until the entries are planned, a guest that one of them gives by name counts as the same as any guest with that name.
func (s *Site) conflicts(planned bool) []error {
	firstManager, forbidders := map[linkAt]int{}, map[linkAt][]int{}
	for i, entry := range slices.Backward(s.entries) {
		address := entry.address()
		for _, link := range s.links[i].Manages {
			firstManager[linkAt{address, link}] = i
		}
		for link := range s.links[i].Forbids {
			forbidders[linkAt{address, link}] = append(forbidders[linkAt{address, link}], i)
		}
	}
	errs := make([]error, len(s.entries))
	for i, entry := range s.entries {
		address := entry.address()
		for n, link := range slices.Concat(s.links[i].Manages, s.links[i].Provides) {
			for _, other := range slices.Backward(forbidders[linkAt{address, link}]) {
				if other != i {
					errs[i] = fmt.Errorf("conflicts with %s, %s", s.entries[other], s.links[other].Forbids[link])
					break
				}
			}
			manages := n < len(s.links[i].Manages)
			if other, managed := firstManager[linkAt{address, link}]; managed && other != i && (manages || !planned) {
				errs[i] = duplicateError(entry, s.entries[other])
			}
		}
	}
	return errs
}

func duplicateError(entry, other Entry) error {
	if entry.Links.Removes != other.Links.Removes {
		return fmt.Errorf("manages the same thing as %s, and one of them removes it; to replace it, remove it in a run of its own", other)
	}
	return fmt.Errorf("manages the same thing as %s; merge the two entries", other)
}
