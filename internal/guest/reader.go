package guest

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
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

func keyOfName(guestType string) string { return (&Kind{Type: guestType}).nameKey() }
