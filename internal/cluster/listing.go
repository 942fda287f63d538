package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// A Listing is the guests of one type, with their names from the nodes' own lists, since those in /cluster/resources lag.
type Listing struct {
	resources *Resources
	byID      map[int]Guest
	byName    map[string][]Guest // in lower case
	unread    []Guest            // on nodes whose list was not read, so with old names or none

	// withOtherNodes completes a local listing, once. As a fact of its own it could outlive the listing that it is made from.
	withOtherNodes func() (*Listing, error)
}

// Guest returns the guest with a VMID.
func (l *Listing) Guest(vmid int) (Guest, bool) {
	g, listed := l.byID[vmid]
	return g, listed
}

// Named returns the guests with a name in any letter case; for "", those that have none.
func (l *Listing) Named(name string) []Guest { return l.byName[strings.ToLower(name)] }

func localListing(s Search) Fact[*Listing] {
	return Fact[*Listing]{fmt.Sprintf("listing %s %t", s.Type, s.TellPaused), Activity, func(ctx context.Context, r *Reader) (*Listing, error) {
		return r.listLocalNode(ctx, s)
	}}
}

// listLocalNode reads the list of the node that we talk to. The guests of other nodes are added as unread.
func (r *Reader) listLocalNode(ctx context.Context, s Search) (*Listing, error) {
	var resources *Resources
	var local []Guest
	var group errgroup.Group
	group.Go(func() (err error) { resources, err = ClusterResources().Read(ctx, r); return err })
	group.Go(func() (err error) {
		local, err = ReadGuests(ctx, r.Client, "localhost", s.Type, s.TellPaused)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	// The list does not say which node it is. Its guests do, unless /cluster/resources disagrees because one is moving.
	homes := map[string]bool{}
	for _, g := range local {
		if indexed, ok := resources.Guest(g.VMID); ok {
			homes[indexed.Node] = true
		}
	}
	if len(resources.Nodes) == 1 {
		homes[resources.Nodes[0]] = true
	}
	l, home := newListing(resources), ""
	if len(homes) == 1 {
		for home = range homes {
			l.addListed(home, local)
		}
	}
	for _, g := range resources.Guests {
		if g.Type == s.Type && g.Node != home {
			l.addUnread(g)
		}
	}
	l.withOtherNodes = sync.OnceValues(func() (*Listing, error) { return r.listOtherNodes(ctx, s, l) })
	return l, nil
}

// listOtherNodes completes a local listing with the lists of the other nodes that have such guests.
func (r *Reader) listOtherNodes(ctx context.Context, s Search, local *Listing) (*Listing, error) {
	if len(local.unread) == 0 {
		return local, nil
	}
	nodes := slices.DeleteFunc(slices.Clone(local.resources.Nodes), func(node string) bool {
		return local.resources.Offline[node] || !slices.ContainsFunc(local.unread, func(g Guest) bool { return g.Node == node })
	})
	lists, errs := make([][]Guest, len(nodes)), make([]error, len(nodes))
	var reading sync.WaitGroup
	for i, node := range nodes {
		reading.Go(func() { lists[i], errs[i] = ReadGuests(ctx, r.Client, node, s.Type, s.TellPaused) })
	}
	reading.Wait()
	all, read := newListing(local.resources), map[string]bool{}
	for i, node := range nodes {
		if read[node] = errs[i] == nil; read[node] {
			all.addListed(node, lists[i])
		}
	}
	unread := map[int]bool{}
	for _, g := range local.unread {
		unread[g.VMID] = true
	}
	for _, g := range local.byID {
		switch _, listed := all.byID[g.VMID]; {
		case listed:
		case !unread[g.VMID]:
			all.add(g)
		case !read[g.Node]:
			all.addUnread(g)
		}
	}
	return all, context.Cause(ctx)
}

func newListing(resources *Resources) *Listing {
	return &Listing{resources: resources, byID: map[int]Guest{}, byName: map[string][]Guest{}}
}

func (l *Listing) add(g Guest) {
	name := strings.ToLower(g.Name)
	l.byID[g.VMID], l.byName[name] = g, append(l.byName[name], g)
}

func (l *Listing) addUnread(g Guest) {
	l.add(g)
	l.unread = append(l.unread, g)
}

func (l *Listing) addListed(node string, guests []Guest) {
	for _, g := range guests {
		indexed, _ := l.resources.Guest(g.VMID)
		g.Node, g.Pool, g.HA, g.HAError = node, indexed.Pool, indexed.HA, indexed.HAError
		if g.Status == Running && indexed.Status == Paused && !g.PauseKnown {
			g.Status = Paused
		}
		l.add(g)
	}
}

// match returns the one guest with the name, or a zero Guest if there surely is none.
func (l *Listing) match(s Search) (Guest, error) {
	similar := l.Named(s.Name)
	matches := slices.DeleteFunc(slices.Clone(similar), func(g Guest) bool { return g.Name != s.Name })
	matches = narrow(matches, func(g Guest) bool { return strings.EqualFold(g.Node, s.Node) })
	fail := func(format string, args ...any) (Guest, error) {
		return Guest{}, &option.Error{Text: fmt.Sprintf(format, args...)}
	}
	noun := Noun(s.Type)
	switch {
	case len(matches) > 1:
		return fail("%d %ss are called %s: %s; give the VMID of the one that you mean, or its `node`", len(matches), noun, s.Name, describe(matches))
	case len(matches) == 1 && slices.Contains(l.unread, matches[0]):
		return fail("%v", errNodeDown(matches[0]))
	case len(matches) == 1:
		return matches[0], nil
	case len(similar) > 0:
		return fail("no %s is called %s, but there is %s; spell the name as PVE does, or give a VMID", noun, s.Name, describe(slices.Clone(similar)))
	}
	if nameless := slices.DeleteFunc(slices.Clone(l.unread), func(g Guest) bool { return g.Name != "" }); len(nameless) > 0 {
		return fail("cannot tell whether there is a %s %s, as a node is down and the names of %s cannot be read; bring the node up, or give a VMID",
			noun, s.Name, describe(nameless))
	}
	return Guest{}, nil
}

func describe(guests []Guest) string {
	slices.SortFunc(guests, func(a, b Guest) int { return a.VMID - b.VMID })
	names := make([]string, len(guests))
	for i, g := range guests {
		names[i] = g.String() + " on " + g.Node
	}
	return strings.Join(names, ", ")
}

// checkNoneMoved fails as NotFound if a guest migrated while the nodes were listed, so that it may be in none of their lists.
func (r *Reader) checkNoneMoved(ctx context.Context, s Search, l *Listing) error {
	missed := slices.DeleteFunc(slices.Clone(l.resources.Guests), func(g Guest) bool {
		_, listed := l.byID[g.VMID]
		return listed || g.Type != s.Type
	})
	if len(missed) == 0 {
		return nil
	}
	resources, err := ReadResources(ctx, r.Client)
	if err != nil {
		return err
	}
	for _, g := range missed {
		if now, exists := resources.Guest(g.VMID); exists && (now.Node != g.Node || now.Name == s.Name) {
			return &pve.Error{Kind: pve.NotFound, Message: g.String() + " moved while the guests were being listed; run the task again"}
		}
	}
	return nil
}
