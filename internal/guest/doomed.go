package guest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"idem.pve/pkg/idem"
)

// locateDoomed finds the guest that is to be removed. PVE hands a freed VMID out again at once,
// so whoever has it after our request to destroy must not be taken for that guest.
func (r *run) locateDoomed(ctx context.Context) (finding, error) {
	locate := r.locateGuest
	if r.vmid == 0 {
		locate = r.locateDoomedByName
	}
	found, err := locate(ctx)
	switch g := found.guest; {
	case err != nil || g == nil || r.condemned == nil:
	case r.destroyed:
		found.guest = nil
	case g.Lock != "destroyed" && !sameButForLock(g, r.condemned):
		err = fmt.Errorf("state: %s is not as it was when PVE was asked to destroy it, and may be a new guest with the same VMID, "+
			"so it is left alone; look at it before you run the task again", g.Guest)
	}
	return found, err
}

func sameButForLock(a, b *State) bool {
	return !slices.ContainsFunc(idem.Keys(a.Current, b.Current), func(key string) bool { return key != "lock" && a.Current[key] != b.Current[key] })
}

// locateDoomedByName never finds a namesake: neither once the guest is gone, nor on the next run,
// when `node` no longer has two to tell apart.
func (r *run) locateDoomedByName(ctx context.Context) (finding, error) {
	s := r.search()
	if r.first != nil {
		found, err := r.find(ctx, search{guestType: s.guestType, vmid: r.first.VMID})
		if g := found.guest; g != nil && g.Name != r.name && g.Lock == "" {
			found.guest = nil // somebody else has the VMID now
		}
		return found, err
	}
	found, err := r.find(ctx, s)
	if err == nil && found.guest == nil {
		if g, ok := r.inFlightAs(found.listing); ok { // a killed run may still be making it
			if err := r.awaitStranger(ctx, g); err != nil {
				return found, err
			}
			r.memo = nil
			return r.locateDoomedByName(ctx)
		}
	}
	if g := found.guest; err == nil && g != nil {
		for _, other := range found.listing.byName[strings.ToLower(r.name)] {
			if other.HA && other.Name == r.name && other.VMID != g.VMID {
				return found, fmt.Errorf("name: HA may move %s to any node, so `node` does not tell it from %s; give the VMID of the one to remove", other, g.Guest)
			}
		}
	}
	return found, err
}
