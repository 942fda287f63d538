package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Identify returns the guest of either type that a name or VMID stands for, from the lists alone, which a later Find
// reuses. node tells namesakes apart. If there is no such guest, the VMID is 0 and the type is the likelier one to appear.
func (r *Reader) Identify(ctx context.Context, ref, node string) (Guest, error) {
	name, vmid := ParseRef(ref)
	for _, guestType := range []string{QEMU, LXC} {
		if predicted := r.Forecast.guest(Search{Type: guestType, Name: name, VMID: vmid, Node: node}, nil); predicted != nil {
			return predicted.Guest, nil
		}
	}
	if vmid != 0 {
		resources, err := ClusterResources().Read(ctx, r)
		if err != nil {
			return Guest{}, err
		}
		g, _ := resources.Guest(vmid)
		g.Type = cmp.Or(g.Type, QEMU)
		return g, nil
	}
	types := []string{QEMU, LXC}
	listings := make([]*Listing, len(types))
	var group errgroup.Group
	for i, guestType := range types {
		group.Go(func() error {
			local, err := localListing(Search{Type: guestType}).Read(ctx, r)
			if err == nil {
				listings[i], err = local.withOtherNodes()
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Guest{}, err
	}
	var matches []Guest
	for _, l := range listings {
		matches = append(matches, l.Named(name)...)
	}
	matches = narrow(matches, func(g Guest) bool { return g.Name == name })
	matches = narrow(matches, func(g Guest) bool { return strings.EqualFold(g.Node, node) })
	if len(matches) == 0 {
		// A guest has no name while it is restored.
		if slices.ContainsFunc(listings[1].Named(""), Guest.InFlight) {
			return Guest{Type: LXC}, nil
		}
		return Guest{Type: QEMU}, nil
	}
	if slices.ContainsFunc(matches, func(g Guest) bool { return g.Type != matches[0].Type }) {
		return Guest{}, fmt.Errorf("guest: both a VM and a container are called %s: %s; give the VMID", name, describe(matches))
	}
	return listings[slices.Index(types, matches[0].Type)].match(Search{Type: matches[0].Type, Name: name, Node: node})
}

// narrow returns the guests that pass a test, or all of them if none does.
func narrow(guests []Guest, test func(Guest) bool) []Guest {
	if !slices.ContainsFunc(guests, test) {
		return guests
	}
	return slices.DeleteFunc(guests, func(g Guest) bool { return !test(g) })
}
