package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"idem.pve/pkg/pve"
)

// A Reader reads a cluster for one task.
type Reader struct {
	Client  *pve.Client
	Cache   *Cache
	Timeout time.Duration // the user's limit for a wait; 0 if there is none
	// Bulk says that many guests are read and none is written to, so one list of a node serves for their power states.
	Bulk bool
	// Forecast is laid over the guests and files that are read. Only the preview of a site has one.
	Forecast Forecast
}

// A Search names a guest of one type, by VMID or else by name.
type Search struct {
	Type string
	Name string
	VMID int
	Node string // tells namesakes apart
	// TellPaused has a search by name ask QEMU whether a running VM is paused, which takes PVE longer.
	TellPaused bool
}

// ParseRef reads a user's reference to a guest, which is a VMID if it is a number and else a name.
func ParseRef(ref string) (name string, vmid int) {
	if vmid, err := strconv.Atoi(ref); err == nil && vmid > 0 {
		return "", vmid
	}
	return ref, 0
}

// Found is a guest with its config.
type Found struct {
	Guest
	Config
	// Outside is empty unless a Forecast has made or changed the guest.
	Outside Outside

	isPredicted bool   // a Forecast has made or changed it
	reading     *Found // what the prediction started from
}

func newFound(g Guest, config Config) *Found {
	g.Name, g.Lock = config.GuestName(), config.Current["lock"]
	return &Found{Guest: g, Config: config}
}

// A SearchResult is the guest that a search found, and the lists that it was looked for in.
type SearchResult struct {
	Guest     *Found // nil if there is none
	Resources *Resources
	Listing   *Listing // only of a search by name
}

// Find looks for a guest. Its config is always read anew, and only the lists may come from the cache.
func (r *Reader) Find(ctx context.Context, s Search) (SearchResult, error) {
	find := r.findByName
	if s.VMID != 0 {
		find = r.findByVMID
	}
	result, err := find(ctx, s)
	// A guest may move or go between the list and the read.
	for try := 0; pve.KindOf(err) == pve.NotFound && try < 5; try++ {
		r.Cache.Forget()
		result, err = find(ctx, s)
	}
	result.Guest = r.Forecast.guest(s, result.Guest)
	return result, err
}

// FinishedGuest is the guest that a reference names, or nil. If it is still being made or moved, that is waited for.
// node tells namesakes apart.
func FinishedGuest(guestType, ref, node string) Fact[*Found] {
	s := Search{Type: guestType, Node: node}
	s.Name, s.VMID = ParseRef(ref)
	live := Fact[*Found]{fmt.Sprintf("guest %s %s %s", guestType, ref, node), Activity, func(ctx context.Context, r *Reader) (*Found, error) {
		result, err := r.Find(ctx, s)
		if err != nil || result.Guest == nil || !result.Guest.InFlight() {
			return result.Guest, err
		}
		if err := r.AwaitUnlock(ctx, result.Guest.Guest); err != nil {
			return nil, err
		}
		return r.ReadGuest(ctx, result.Guest.Guest)
	}}
	return withForecast(live, func(f Forecast, g *Found, err error) (*Found, error) { return f.guest(s, g), err })
}

func (r *Reader) findByVMID(ctx context.Context, s Search) (SearchResult, error) {
	resources, err := ClusterResources().Read(ctx, r)
	if err != nil {
		return SearchResult{}, err
	}
	result := SearchResult{Resources: resources}
	switch g, ok := resources.Guest(s.VMID); {
	case !ok || g.Type != s.Type:
	case resources.Offline[g.Node]:
		err = errNodeDown(g)
	case r.Bulk:
		result.Guest, err = r.readGuestInBulk(ctx, g)
	default:
		result.Guest, err = r.ReadGuest(ctx, g)
	}
	return result, err
}

func errNodeDown(g Guest) error {
	return fmt.Errorf("%s is on node %s, which is down; bring the node up, or wait until HA has moved the guest", g, g.Node)
}

// readGuestInBulk takes the power state from the node's list, which halves the requests for many guests.
func (r *Reader) readGuestInBulk(ctx context.Context, g Guest) (*Found, error) {
	var config Config
	var group errgroup.Group
	group.Go(func() (err error) { config, err = ReadConfig(ctx, r.Client, g); return err })
	power, err := Fact[map[int]Power]{"power " + g.Node + " " + g.Type, Activity, func(ctx context.Context, r *Reader) (map[int]Power, error) {
		guests, err := ReadGuests(ctx, r.Client, g.Node, g.Type, true)
		power := make(map[int]Power, len(guests))
		for _, listed := range guests {
			power[listed.VMID] = listed.Status
		}
		return power, err
	}}.Read(ctx, r)
	if err := cmp.Or(group.Wait(), err); err != nil {
		return nil, err
	}
	if g.Status, g.PauseKnown = power[g.VMID], true; g.Status == "" { // it has come since the list was read
		return r.ReadGuest(ctx, g)
	}
	return newFound(g, config), nil
}

// ReadGuest reads the config and the power state of a guest whose node is known, side by side.
func (r *Reader) ReadGuest(ctx context.Context, g Guest) (*Found, error) {
	var config Config
	var status Status
	var group errgroup.Group
	group.Go(func() (err error) { config, err = ReadConfig(ctx, r.Client, g); return err })
	group.Go(func() (err error) { status, err = r.ReadStatus(ctx, g); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	g.Status, g.PauseKnown, g.HA, g.HAError = status.Power(), true, status.HA.Managed.Bool(), status.HAError()
	return newFound(g, config), nil
}

// Status is the reply of a guest's status/current.
type Status struct {
	Status, QMPStatus, PID pve.Text
	HA                     struct{ Managed, State pve.Text }
}

// haError is the state of a guest that HA has failed to start or to stop.
const haError = "error"

// HAError reports whether HA has given up on the guest.
func (s Status) HAError() bool { return s.HA.State == haError }

// Power returns whether the guest is running, paused or stopped.
func (s Status) Power() Power { return powerOf(s.Status, s.QMPStatus) }

// ReadStatus asks a guest's node how it is now.
func (r *Reader) ReadStatus(ctx context.Context, g Guest) (Status, error) {
	return get[Status](ctx, r.Client, g.Path("status", "current"), nil)
}

// findByName takes two round trips. The first reads /cluster/resources and the list of the node that we talk to.
// The second reads the other nodes' lists, and the config of the guest that the first suggests.
func (r *Reader) findByName(ctx context.Context, s Search) (SearchResult, error) {
	local, err := localListing(s).Read(ctx, r)
	if err != nil {
		return SearchResult{}, err
	}
	var config Config
	var configErr error
	var guess Guest
	var reading sync.WaitGroup
	if namesakes := local.Named(s.Name); len(namesakes) == 1 && !local.resources.Offline[namesakes[0].Node] {
		guess = namesakes[0]
		reading.Go(func() { config, configErr = ReadConfig(ctx, r.Client, guess) })
	}
	all, err := local.withOtherNodes()
	reading.Wait()
	if err != nil {
		return SearchResult{}, err
	}
	result := SearchResult{Resources: all.resources, Listing: all}
	g, err := all.match(s)
	if err != nil {
		return result, err
	}
	if g.VMID == 0 {
		return result, r.checkNoneMoved(ctx, s, all)
	}
	if g.VMID != guess.VMID || g.Node != guess.Node {
		config, configErr = ReadConfig(ctx, r.Client, g)
	}
	if configErr != nil {
		return result, configErr
	}
	result.Guest = newFound(g, config)
	if name := result.Guest.Name; name != s.Name && name != "" && result.Guest.Lock == "" {
		return result, &pve.Error{Kind: pve.NotFound, Message: g.String() + " was renamed while it was being read"}
	}
	return result, nil
}
