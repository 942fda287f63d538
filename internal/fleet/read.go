// Package fleet reads many guests at once, for guest_info, the inventory, list and export. It takes two lists from each
// node and, if asked, one config for each guest. A node or a guest that cannot be read costs a warning, not the rest.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

const (
	// width is how many nodes or guests are read at once. It is the client's default limit, so no read waits long for its turn.
	width = 8
	// rounds bounds how often a guest is looked for that moves while it is being read.
	rounds = 3
)

// A Row is a guest with what a Detail made of it.
type Row[T any] struct {
	Guest
	Details T // the zero value if the guest's config could not be read

	missed bool // it was not where the lists had it
}

// A Detail describes a guest, given its config. It is called for several guests at once.
type Detail[T any] func(ctx context.Context, g *cluster.Found) (T, error)

// Read returns the guests that match decoded Filters, by rising VMID. With a nil detail it reads no config.
func Read[T any](ctx context.Context, s *Survey, filters option.Values, detail Detail[T]) ([]Row[T], error) {
	f := filter{filters}
	resources, err := cluster.ClusterResources().Read(ctx, s.Reader)
	if err != nil {
		return nil, err
	}
	s.checkFilter(ctx, f, resources)
	var rows []Row[T]
	for wanted, round := resources.Guests, 1; ; round++ {
		listed, missed, err := s.list(ctx, f, resources, wanted)
		if err != nil {
			return nil, err
		}
		more, err := describeAll(ctx, s, listed, detail)
		if err != nil {
			return nil, err
		}
		for _, row := range more {
			if row.missed {
				missed = append(missed, row.Guest)
			} else {
				rows = append(rows, row)
			}
		}
		if len(missed) == 0 {
			break
		}
		if resources, err = cluster.ReadResources(ctx, s.Reader.Client); err != nil {
			return nil, err
		}
		wanted = s.relocate(f, resources, missed, round == rounds)
	}
	slices.SortFunc(rows, func(a, b Row[T]) int { return a.VMID - b.VMID })
	return rows, context.Cause(ctx)
}

// checkFilter warns of a filter that no guest can match.
func (s *Survey) checkFilter(ctx context.Context, f filter, resources *cluster.Resources) {
	if f.Has("node") && resources.Node(f.Str("node")) == "" {
		s.Warn(fmt.Sprintf("node: there is no node %s; the cluster has %s", f.Str("node"), strings.Join(resources.Nodes, ", ")))
	}
	pool := f.Str("pool")
	if pool == "" || slices.Contains(resources.Pools, pool) || slices.ContainsFunc(resources.Guests, func(g cluster.Guest) bool { return g.Pool == pool }) {
		return
	}
	if i := slices.IndexFunc(resources.Pools, func(have string) bool { return strings.EqualFold(have, pool) }); i >= 0 {
		s.Warn(fmt.Sprintf("pool: there is no pool %s, but there is %s; spell the name as PVE does", pool, resources.Pools[i]))
	} else if audits, err := s.Reader.HasPrivilege(ctx, "/pool/"+pool, "Pool.Audit"); err == nil && !audits {
		s.Warn(fmt.Sprintf("pool: PVE hides who is in %s from this login; grant it Pool.Audit on /pool/%[1]s", pool))
	} else {
		s.Warn("pool: there is no pool " + pool)
	}
}

// relocate returns the missed guests as they are now, and warns of those that it gives up on.
func (s *Survey) relocate(f filter, resources *cluster.Resources, missed []Guest, lastRound bool) (again []cluster.Guest) {
	for _, g := range missed {
		switch now, exists := resources.Guest(g.VMID); {
		case exists && !lastRound:
			again = append(again, now)
		case exists:
			s.warnUnread(g, "it keeps moving")
		case f.matches(g):
			s.Warn("left out, because it was removed while it was being read", g.Guest)
		}
	}
	return again
}

// A place is one of a node's two lists.
type place struct{ node, guestType string }

// list looks up the wanted guests in their nodes' lists, since names and states in /cluster/resources lag by seconds.
func (s *Survey) list(ctx context.Context, f filter, resources *cluster.Resources, wanted []cluster.Guest) (listed, missed []Guest, _ error) {
	var candidates []Guest
	lists := map[place]map[int]cluster.Guest{}
	for _, g := range wanted {
		if at := (place{g.Node, g.Type}); f.mayMatch(Guest{g}) {
			if candidates = append(candidates, Guest{g}); lists[at] == nil {
				lists[at] = map[int]cluster.Guest{}
			}
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(width)
	for at, list := range lists {
		if resources.Offline[at.node] {
			s.giveUp(at.node, "is down")
			continue
		}
		group.Go(func() error { return s.readList(groupCtx, at, list) })
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	for _, g := range candidates {
		if live, found := lists[place{g.Node, g.Type}][g.VMID]; found {
			live.Pool, live.HA = g.Pool, g.HA
			g.Guest = live
		} else if s.warnIfDown(g) {
			g.Status = Unknown
		} else {
			missed = append(missed, g)
			continue
		}
		if f.matches(g) {
			listed = append(listed, g)
		}
	}
	return listed, missed, nil
}

func (s *Survey) readList(ctx context.Context, at place, into map[int]cluster.Guest) error {
	bounded, cancel := s.Patiently(ctx)
	defer cancel()
	guests, err := cluster.ReadGuests(bounded, s.Reader.Client, at.node, at.guestType, true)
	if IsFatal(ctx, err) {
		return err
	}
	if err != nil {
		s.giveUp(at.node, "does not list its guests ("+Cause(err)+")")
	}
	for _, g := range guests {
		into[g.VMID] = g
	}
	return nil
}

func describeAll[T any](ctx context.Context, s *Survey, guests []Guest, detail Detail[T]) ([]Row[T], error) {
	rows := make([]Row[T], len(guests))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(width)
	for i, g := range guests {
		if rows[i].Guest = g; detail != nil && g.Status != Unknown {
			group.Go(func() error { return rows[i].describe(ctx, s, detail) })
		}
	}
	return rows, group.Wait()
}

// describe fills in the row's details. It returns only an error that ends the survey.
func (row *Row[T]) describe(ctx context.Context, s *Survey, detail Detail[T]) error {
	if s.warnIfDown(row.Guest) {
		return nil
	}
	var details T
	found, err := s.readConfig(ctx, row.Guest.Guest)
	if err == nil {
		details, err = detail(ctx, found)
	}
	switch kind := pve.KindOf(err); {
	case err == nil:
		row.Details = details
	case isGone(err):
		row.missed = true
	case IsFatal(ctx, err) || kind == pve.Denied:
		return err
	case kind == pve.Unsent || kind == pve.Uncertain:
		s.giveUp(row.Node, "has stopped answering ("+Cause(err)+")")
		s.warnIfDown(row.Guest)
	default:
		s.warnUnread(row.Guest, "PVE answers: "+Cause(err))
	}
	return nil
}

// isGone reports whether a guest is no longer where it was listed. Its ACLs go with it, so that can be a refusal too.
func isGone(err error) bool {
	failure, ok := errors.AsType[*pve.Error](err)
	return ok && (failure.Kind == pve.NotFound || failure.Kind == pve.Denied && failure.Privilege == "VM.Audit")
}

func (s *Survey) readConfig(ctx context.Context, g cluster.Guest) (*cluster.Found, error) {
	ctx, cancel := s.Patiently(ctx)
	defer cancel()
	config, err := cluster.ReadConfig(ctx, s.Reader.Client, g)
	g.Lock = config.Current["lock"]
	return &cluster.Found{Guest: g, Config: config}, err
}
