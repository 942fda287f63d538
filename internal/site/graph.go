package site

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"idem.pve/internal/module"
)

// A graph is the order among the entries, by index.
type graph struct {
	before, after [][]int // for each entry, those that go directly before it and after it
	users         [][]int // those of before that refer to what it takes away
	order         []int
}

// An index finds entries by their links. Two addresses may be nodes of one cluster, so the address "" stands for any.
type index struct {
	ids       map[key][]module.Link // of the resources with a name
	providers map[key][]int
	droppers  map[module.Link][]int
}

func (s *Site) index(links []module.Links) *index {
	x := &index{ids: map[key][]module.Link{}, providers: map[key][]int{}, droppers: map[module.Link][]int{}}
	for i, entry := range s.entries {
		if name, id := (key{entry.address(), links[i].ByName}), links[i].ByVMID; id != (module.Link{}) && !slices.Contains(x.ids[name], id) {
			x.ids[name] = append(x.ids[name], id)
		}
	}
	for i, entry := range s.entries {
		address, provides, drops := entry.address(), slices.Concat(links[i].Manages, links[i].Provides), links[i].TakesAway
		if links[i].Removes {
			provides, drops = nil, slices.Concat(provides, drops)
		}
		if links[i].ByVMID == (module.Link{}) { // else it knows which of the namesakes is its own
			provides, drops = x.spellings(address, provides), x.spellings(address, drops)
		}
		for _, name := range provides {
			for _, k := range []key{{address, name}, {"", name}} {
				if !slices.Contains(drops, name) {
					x.providers[k] = append(x.providers[k], i)
				}
			}
		}
		for _, name := range drops {
			x.droppers[name] = append(x.droppers[name], i)
		}
	}
	return x
}

// spellings returns the links, and those that go by a name once more by ID.
func (x *index) spellings(address string, links []module.Link) []module.Link {
	all := slices.Clone(links)
	for _, link := range links {
		for _, id := range x.ids[key{address, link.Whole()}] {
			all = append(all, link.Of(id))
		}
	}
	return all
}

// sequence puts each entry after those that provide what it needs, and before those that take away what it needs
// or uses. The errors are by entry, and tell of a cycle.
func (s *Site) sequence(links []module.Links) (*graph, []error) {
	n := len(s.entries)
	g, x := &graph{before: make([][]int, n), after: make([][]int, n), users: make([][]int, n)}, s.index(links)
	edges := map[[2]int]bool{}
	add := func(first, second int) bool {
		fresh := first != second && !edges[[2]int{first, second}]
		if fresh {
			edges[[2]int{first, second}] = true
			g.after[first], g.before[second] = append(g.after[first], second), append(g.before[second], first)
		}
		return fresh
	}
	for i, entry := range s.entries {
		for _, name := range x.spellings(entry.address(), slices.Concat(links[i].Needs, links[i].Uses)) {
			for _, dropper := range x.droppers[name] {
				if add(i, dropper) {
					g.users[dropper] = append(g.users[dropper], i)
				}
			}
		}
	}
	yields := maps.Clone(edges)
	for i, entry := range s.entries {
		address := entry.address()
		for _, name := range x.spellings(address, links[i].Needs) {
			found := x.providers[key{address, name}]
			if found == nil {
				found = x.providers[key{"", name}]
			}
			for _, provider := range found {
				// A guest that is about to lose a volume exists, so its entry need not come first for that alone.
				if name != name.Whole() || !yields[[2]int{i, provider}] {
					add(provider, i)
				}
			}
		}
	}
	errs := make([]error, n)
	if members := g.sort(); members != nil {
		errs[members[0]] = s.cycle(g, members)
	}
	return g, errs
}

// sort fills in the order, or returns the members of a cycle.
func (g *graph) sort() []int {
	started, ended := make([]bool, len(g.before)), make([]bool, len(g.before))
	var trail []int
	var visit func(i int) []int
	visit = func(i int) []int {
		if ended[i] {
			return nil
		}
		if started[i] {
			return trail[slices.Index(trail, i):]
		}
		started[i], trail = true, append(trail, i)
		for _, earlier := range g.before[i] {
			if cycle := visit(earlier); cycle != nil {
				return cycle
			}
		}
		ended[i], trail, g.order = true, trail[:len(trail)-1], append(g.order, i)
		return nil
	}
	for i := range g.before {
		if cycle := visit(i); cycle != nil {
			return cycle
		}
	}
	return nil
}

func (s *Site) cycle(g *graph, members []int) error {
	var others []string
	remedy := "drop one of the references and add it in a later run"
	for n, i := range members {
		if others = append(others, s.entries[i].String()); slices.Contains(g.users[i], members[(n+1)%len(members)]) {
			remedy = fmt.Sprintf("%s takes away what another refers to, so leave that removal to a run of its own", s.entries[i].Links.Label)
		}
	}
	return fmt.Errorf("is in a cycle: it waits for %s, which waits for it; %s", strings.Join(others[1:], ", which waits for "), remedy)
}
