package guest

import (
	"cmp"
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

// A reader finds guests and reads them.
type reader struct {
	env    *module.Env
	client *pve.Client
	memo   *module.Memo // nil once this task has reason to look for itself

	lastResources *cluster.Resources
}

// A search names a guest of one type by VMID or else by name.
type search struct {
	guestType string
	name      string
	vmid      int
	node      string // tells namesakes apart
	paused    bool   // it matters whether a VM is paused
}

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

// A finding is the outcome of a search.
type finding struct {
	guest     *State // nil if there is none
	resources *cluster.Resources
	listing   *listing // only of a search by name
}

func (r *reader) find(ctx context.Context, s search) (finding, error) {
	look := r.findByName
	if s.vmid != 0 {
		look = r.findByID
	}
	found, err := look(ctx, s, r.memo)
	// A guest may move or go between the list and the read.
	for try := 0; pve.KindOf(err) == pve.NotFound && try < 5; try++ {
		found, err = look(ctx, s, nil)
	}
	return found, err
}

func (r *reader) readResources(ctx context.Context, memo *module.Memo) (*cluster.Resources, error) {
	return module.Recall(memo, "resources", func() (*cluster.Resources, error) { return cluster.ReadResources(ctx, r.client) })
}

func (r *reader) findByID(ctx context.Context, s search, memo *module.Memo) (finding, error) {
	resources, err := r.readResources(ctx, memo)
	if err != nil {
		return finding{}, err
	}
	found := finding{resources: resources}
	g, ok := resources.Guest(s.vmid)
	if !ok || g.Type != s.guestType {
		return found, nil
	}
	if resources.Offline[g.Node] {
		return found, fmt.Errorf("%s is on node %s, which is down; bring the node up, or wait until HA has moved the guest", g, g.Node)
	}
	if memo != nil && memo == r.env.Memo && r.env.Check {
		found.guest, err = r.readListed(ctx, g, memo)
	} else {
		found.guest, err = r.reread(ctx, g)
	}
	return found, err
}

// readListed halves the requests of a site's plan: one list of the node tells the power state of all its guests.
func (r *reader) readListed(ctx context.Context, g cluster.Guest, memo *module.Memo) (*State, error) {
	var config cluster.Config
	var group errgroup.Group
	group.Go(func() (err error) { config, err = cluster.ReadConfig(ctx, r.client, g); return err })
	power, err := module.Recall(memo, "power/"+g.Node+"/"+g.Type, func() (map[int]string, error) {
		guests, err := cluster.ReadGuests(ctx, r.client, g.Node, g.Type, true)
		power := make(map[int]string, len(guests))
		for _, listed := range guests {
			power[listed.VMID] = listed.Status
		}
		return power, err
	})
	if err := cmp.Or(group.Wait(), err); err != nil {
		return nil, err
	}
	if g.Status, g.Asked = power[g.VMID], true; g.Status == "" { // it has come since the list was read
		return r.reread(ctx, g)
	}
	return newState(g, config), nil
}

// reread reads a guest's config and power state side by side.
func (r *reader) reread(ctx context.Context, g cluster.Guest) (*State, error) {
	var config cluster.Config
	var now status
	var group errgroup.Group
	group.Go(func() (err error) { config, err = cluster.ReadConfig(ctx, r.client, g); return err })
	group.Go(func() (err error) { now, err = r.status(ctx, g); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	g.Status, g.Asked, g.HA = now.power(), true, g.HA || now.HA.Managed.Bool()
	return newState(g, config), nil
}

func newState(g cluster.Guest, config cluster.Config) *State {
	g.Name, g.Lock = config.Current["name"]+config.Current["hostname"], config.Current["lock"]
	return &State{Guest: g, Config: config}
}

type status struct {
	Status, QMPStatus, PID, Lock pve.Text
	HA                           struct{ Managed pve.Text }
}

func (s status) power() string { return cluster.Power(string(s.Status), string(s.QMPStatus)) }

func (r *reader) status(ctx context.Context, g cluster.Guest) (status, error) {
	return get[status](ctx, r.client, g.Path("status", "current"), nil)
}

// findByName takes two round trips: the cluster's index beside the list of the node that we talk to, then the
// other nodes' lists beside the config of the guest that the first trip suggests.
func (r *reader) findByName(ctx context.Context, s search, memo *module.Memo) (finding, error) {
	key := fmt.Sprintf("near/%s/%t", s.guestType, s.paused)
	near, err := module.Recall(memo, key, func() (*listing, error) { return r.listNear(ctx, s, memo) })
	if err != nil {
		return finding{}, err
	}
	var config cluster.Config
	var configErr error
	var guess cluster.Guest
	var reading sync.WaitGroup
	if namesakes := near.byName[strings.ToLower(s.name)]; len(namesakes) == 1 && !near.resources.Offline[namesakes[0].Node] {
		guess = namesakes[0]
		reading.Go(func() { config, configErr = cluster.ReadConfig(ctx, r.client, guess) })
	}
	all, err := near.whole()
	reading.Wait()
	if err != nil {
		return finding{}, err
	}
	found := finding{resources: all.resources, listing: all}
	g, err := all.match(s)
	if err != nil {
		return found, err
	}
	if g.VMID == 0 {
		return found, r.checkMoved(ctx, s, all)
	}
	if g.VMID != guess.VMID || g.Node != guess.Node {
		config, configErr = cluster.ReadConfig(ctx, r.client, g)
	}
	if configErr != nil {
		return found, configErr
	}
	if found.guest = newState(g, config); found.guest.Name != s.name && found.guest.Lock == "" && config.Current[keyOfName(g.Type)] != "" {
		return found, &pve.Error{Kind: pve.NotFound, Message: g.String() + " was renamed while it was being read"}
	}
	return found, nil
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

func keyOfName(guestType string) string { return (&Kind{Type: guestType}).nameKey() }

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
