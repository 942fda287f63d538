// Package site converges many resources in one process: each after those that provide what it refers to, before
// those that take that away, and the rest in parallel.
package site

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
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
	entries []Entry
	*graph  // by the entries' arguments at first, and then by their plans
}

// New sequences entries. Two entries for one thing, or a cycle, are an error.
func New(entries []Entry) (*Site, error) {
	links := make([]module.Links, len(entries))
	for i, entry := range entries {
		links[i] = entry.Links
	}
	s := &Site{entries: entries}
	conflicts := s.conflicts(links, true)
	if errors.Join(conflicts...) == nil {
		s.graph, conflicts = s.sequence(links)
	}
	for i, err := range conflicts {
		if err != nil {
			conflicts[i] = fmt.Errorf("%s: %s %w", entries[i].Where, entries[i].Links.Label, err)
		}
	}
	if err := errors.Join(conflicts...); err != nil {
		return nil, err
	}
	return s, nil
}

// Order lists the entries' indexes as the file has them, except that each comes after those that it waits for.
func (s *Site) Order() []int { return s.order }

// A key is a link at an address.
type key struct {
	address string
	link    module.Link
}

// conflicts returns, by entry, an error if it manages what another manages, or provides what another excludes.
// A further name counts only while the cluster is unseen, as it may turn out to be a namesake's.
func (s *Site) conflicts(links []module.Links, unseen bool) []error {
	owners, excluders := map[key]int{}, map[key][]int{}
	for i, entry := range slices.Backward(s.entries) {
		address := entry.address()
		for _, name := range links[i].Manages {
			owners[key{address, name}] = i
		}
		for name := range links[i].Forbids {
			excluders[key{address, name}] = append(excluders[key{address, name}], i)
		}
	}
	errs := make([]error, len(s.entries))
	for i, entry := range s.entries {
		address := entry.address()
		for n, name := range slices.Concat(links[i].Manages, links[i].Provides) {
			for _, other := range excluders[key{address, name}] {
				if other != i {
					errs[i] = fmt.Errorf("conflicts with %s, %s", s.entries[other], links[other].Forbids[name])
				}
			}
			if owner, owned := owners[key{address, name}]; owned && owner != i && (unseen || n < len(links[i].Manages)) {
				errs[i] = twinOf(entry, s.entries[owner])
			}
		}
	}
	return errs
}

func twinOf(entry, other Entry) error {
	if entry.Links.Removes != other.Links.Removes {
		return fmt.Errorf("manages the same thing as %s, and one of them removes it; to replace it, remove it in a run of its own", other)
	}
	return fmt.Errorf("manages the same thing as %s; merge the two entries", other)
}
