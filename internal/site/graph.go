package site

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"idem.pve/internal/module"
)

// A graph is the order among the entries, which it knows by their indexes.
type graph struct {
	before, after [][]int // for each entry, those that it waits for, and those that wait for it
	users         [][]int // for each entry, those that refer to something that it takes away
	order         []int
	position      []int // of each entry in order
}

// An index finds entries by their links.
type index struct {
	vmids     map[linkAt][]module.Link // for a guest's name, the VMID of each guest that has it
	providers map[module.Link][]int    // those that provide the thing, at any address
	takers    map[module.Link][]int    // those that take it away, at any address
}

func (s *Site) index() *index {
	x := &index{vmids: map[linkAt][]module.Link{}, providers: map[module.Link][]int{}, takers: map[module.Link][]int{}}
	seen := map[[2]linkAt]bool{}
	for i, entry := range s.entries {
		name, vmid := linkAt{entry.address(), s.links[i].ByName}, linkAt{link: s.links[i].ByVMID}
		if vmid.link != (module.Link{}) && !seen[[2]linkAt{name, vmid}] {
			x.vmids[name], seen[[2]linkAt{name, vmid}] = append(x.vmids[name], vmid.link), true
		}
	}
	for i, links := range s.links {
		address, provides, takes := s.entries[i].address(), slices.Concat(links.Manages, links.Provides), links.TakesAway
		if links.Removes {
			provides, takes = nil, slices.Concat(provides, takes)
		}
		if links.ByVMID == (module.Link{}) { // it may mean any guest with that name
			provides, takes = x.alsoByVMID(address, provides), x.alsoByVMID(address, takes)
		}
		taken := map[module.Link]bool{}
		for _, link := range takes {
			x.takers[link], taken[link] = append(x.takers[link], i), true
		}
		for _, link := range provides {
			if !taken[link] {
				x.providers[link] = append(x.providers[link], i)
			}
		}
	}
	return x
}

// alsoByVMID returns the links, and repeats by VMID each one that gives a guest by name.
func (x *index) alsoByVMID(address string, links []module.Link) []module.Link {
	all := slices.Clone(links)
	for _, link := range links {
		for _, guest := range x.vmids[linkAt{address, link.Whole()}] {
			all = append(all, link.Of(guest))
		}
	}
	return all
}

// buildGraph puts each entry before those that take away what it needs or uses, and after those that provide what it needs.
func (s *Site) buildGraph() *graph {
	n := len(s.entries)
	g, x := &graph{before: make([][]int, n), after: make([][]int, n), users: make([][]int, n)}, s.index()
	edges := map[[2]int]bool{}
	addEdge := func(first, second int) (added bool) {
		if added = first != second && !edges[[2]int{first, second}]; added {
			edges[[2]int{first, second}] = true
			g.after[first], g.before[second] = append(g.after[first], second), append(g.before[second], first)
		}
		return added
	}
	for i, entry := range s.entries {
		for _, link := range x.alsoByVMID(entry.address(), slices.Concat(s.links[i].Needs, s.links[i].Uses)) {
			for _, taker := range x.takers[link] {
				if addEdge(i, taker) {
					g.users[taker] = append(g.users[taker], i)
				}
			}
		}
	}
	beforeTaker := maps.Clone(edges)
	for i, entry := range s.entries {
		address := entry.address()
		for _, link := range x.alsoByVMID(address, s.links[i].Needs) {
			for _, provider := range s.preferAddress(address, x.providers[link]) {
				// A guest that is about to lose a volume exists already. Waiting for its entry just for that would make a cycle.
				if link != link.Whole() || !beforeTaker[[2]int{i, provider}] {
					addEdge(provider, i)
				}
			}
		}
	}
	return g
}

// preferAddress returns those of the entries that have the address, or else all, since two addresses may be nodes of one cluster.
func (s *Site) preferAddress(address string, entries []int) []int {
	if near := slices.DeleteFunc(slices.Clone(entries), func(i int) bool { return s.entries[i].address() != address }); len(near) > 0 {
		return near
	}
	return entries
}

// sort fills in the order, or returns the members of a cycle.
func (g *graph) sort() []int {
	started, ended := make([]bool, len(g.before)), make([]bool, len(g.before))
	g.position = make([]int, len(g.before))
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
		g.position[i] = len(g.order)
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

func (s *Site) cycleError(g *graph, members []int) error {
	var others []string
	remedy := "drop one of the references and add it in a later run"
	for n, i := range members {
		if others = append(others, s.entries[i].String()); slices.Contains(g.users[i], members[(n+1)%len(members)]) {
			remedy = fmt.Sprintf("%s takes away what another refers to, so leave that removal to a run of its own", s.entries[i].Links.Label)
		}
	}
	return fmt.Errorf("is in a cycle: it waits for %s, which waits for it; %s", strings.Join(others[1:], ", which waits for "), remedy)
}
