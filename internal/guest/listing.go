package guest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// A listing is the guests of one type, by their real names.
type listing struct {
	resources *cluster.Resources
	byID      map[int]cluster.Guest
	byName    map[string][]cluster.Guest // in lower case
	unread    []cluster.Guest            // on nodes that are down, so with stale names or none

	// whole completes a listing of the near node, once. It is not in the memo by itself, where it could
	// outlive the listing that it was made from.
	whole func() (*listing, error)
}

// listNear returns the live list of the node that we talk to, and as unread the index's guests of the others.
func (r *reader) listNear(ctx context.Context, s search, memo *module.Memo) (*listing, error) {
	var resources *cluster.Resources
	var local []cluster.Guest
	var group errgroup.Group
	group.Go(func() (err error) { resources, err = r.readResources(ctx, memo); return err })
	group.Go(func() (err error) {
		local, err = cluster.ReadGuests(ctx, r.client, "localhost", s.guestType, s.paused)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	// The list does not say which node it is. Its guests do, unless the index disagrees because one is moving.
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
			l.addLive(home, local)
		}
	}
	for _, g := range resources.Guests {
		if g.Type == s.guestType && g.Node != home {
			l.addUnread(g)
		}
	}
	l.whole = sync.OnceValues(func() (*listing, error) { return r.listFar(ctx, s, l) })
	return l, nil
}

// listFar completes a listing with the live lists of the other nodes that have such guests.
func (r *reader) listFar(ctx context.Context, s search, near *listing) (*listing, error) {
	if len(near.unread) == 0 {
		return near, nil
	}
	nodes := slices.DeleteFunc(slices.Clone(near.resources.Nodes), func(node string) bool {
		return near.resources.Offline[node] || !slices.ContainsFunc(near.unread, func(g cluster.Guest) bool { return g.Node == node })
	})
	lists, errs := make([][]cluster.Guest, len(nodes)), make([]error, len(nodes))
	var reading sync.WaitGroup
	for i, node := range nodes {
		reading.Go(func() { lists[i], errs[i] = cluster.ReadGuests(ctx, r.client, node, s.guestType, s.paused) })
	}
	reading.Wait()
	all, read := newListing(near.resources), map[string]bool{}
	for i, node := range nodes {
		if read[node] = errs[i] == nil; read[node] {
			all.addLive(node, lists[i])
		}
	}
	unread := map[int]bool{}
	for _, g := range near.unread {
		unread[g.VMID] = true
	}
	for _, g := range near.byID {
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

func newListing(resources *cluster.Resources) *listing {
	return &listing{resources: resources, byID: map[int]cluster.Guest{}, byName: map[string][]cluster.Guest{}}
}

func (l *listing) add(g cluster.Guest) {
	name := strings.ToLower(g.Name)
	l.byID[g.VMID], l.byName[name] = g, append(l.byName[name], g)
}

func (l *listing) addUnread(g cluster.Guest) {
	l.add(g)
	l.unread = append(l.unread, g)
}

func (l *listing) addLive(node string, guests []cluster.Guest) {
	for _, g := range guests {
		indexed, _ := l.resources.Guest(g.VMID)
		g.Node, g.Pool, g.HA = node, indexed.Pool, indexed.HA
		if g.Status == running && indexed.Status == paused && !g.Asked {
			g.Status = paused
		}
		l.add(g)
	}
}

// match returns the one guest with the name, or a zero Guest if there surely is none.
func (l *listing) match(s search) (cluster.Guest, error) {
	similar := l.byName[strings.ToLower(s.name)]
	matches := slices.DeleteFunc(slices.Clone(similar), func(g cluster.Guest) bool { return g.Name != s.name })
	if onNode := slices.DeleteFunc(slices.Clone(matches), func(g cluster.Guest) bool { return !strings.EqualFold(g.Node, s.node) }); len(onNode) > 0 {
		matches = onNode
	}
	fail := func(format string, args ...any) (cluster.Guest, error) {
		return cluster.Guest{}, &option.Error{Text: fmt.Sprintf(format, args...)}
	}
	noun := cluster.Noun(s.guestType)
	switch {
	case len(matches) > 1:
		return fail("%d %ss are called %s: %s; give the VMID of the one that you mean, or its `node`", len(matches), noun, s.name, describe(matches))
	case len(matches) == 1 && slices.Contains(l.unread, matches[0]):
		return fail("%s is on node %s, which is down; bring the node up, or wait until HA has moved the guest", matches[0], matches[0].Node)
	case len(matches) == 1:
		return matches[0], nil
	case len(similar) > 0:
		return fail("no %s is called %s, but there is %s; spell the name as PVE does, or give a VMID", noun, s.name, describe(slices.Clone(similar)))
	}
	if nameless := slices.DeleteFunc(slices.Clone(l.unread), func(g cluster.Guest) bool { return g.Name != "" }); len(nameless) > 0 {
		return fail("cannot tell whether there is a %s %s, as a node is down and the names of %s cannot be read; bring the node up, or give a VMID",
			noun, s.name, describe(nameless))
	}
	return cluster.Guest{}, nil
}

func describe(guests []cluster.Guest) string {
	slices.SortFunc(guests, func(a, b cluster.Guest) int { return a.VMID - b.VMID })
	names := make([]string, len(guests))
	for i, g := range guests {
		names[i] = g.String() + " on " + g.Node
	}
	return strings.Join(names, ", ")
}

// checkMoved fails as NotFound if a guest may have slipped between the nodes' lists, so that absence is not certain.
func (r *reader) checkMoved(ctx context.Context, s search, l *listing) error {
	missed := slices.DeleteFunc(slices.Clone(l.resources.Guests), func(g cluster.Guest) bool {
		_, listed := l.byID[g.VMID]
		return listed || g.Type != s.guestType
	})
	if len(missed) == 0 {
		return nil
	}
	resources, err := cluster.ReadResources(ctx, r.client)
	if err != nil {
		return err
	}
	for _, g := range missed {
		if now, exists := resources.Guest(g.VMID); exists && (now.Node != g.Node || now.Name == s.name) {
			return &pve.Error{Kind: pve.NotFound, Message: g.String() + " moved while the guests were being listed; run the task again"}
		}
	}
	return nil
}
