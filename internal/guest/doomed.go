package guest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"idem.pve/pkg/idem"
)

// locateDoomed finds the guest that is to be removed. PVE hands a freed VMID out again at once,
// so whoever has it after our attempt to destroy, or a rival's, must not be taken for that guest.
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
	case g.Lock != "destroyed" && !r.condemned.wasMeantFor(g):
		err = fmt.Errorf("state: %s is not as it was when this task set out to destroy it, and may be a new guest with the same VMID, "+
			"so it is left alone; look at it before you run the task again", g.Guest)
	}
	return found, err
}

// marks are the config keys that tell a guest from the next one with its VMID.
var marks = regexp.MustCompile(`^(name|hostname|smbios1|meta|rootfs|net\d+)$`)

// wasMeantFor reports whether g is the guest of a destruction. If that may have run, any difference but the lock says no.
func (w *write) wasMeantFor(g *State) bool {
	return !slices.ContainsFunc(idem.Keys(g.Current, w.found.Current), func(key string) bool {
		return g.Current[key] != w.found.Current[key] && (marks.MatchString(key) || w.inDoubt && key != "lock")
	})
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
