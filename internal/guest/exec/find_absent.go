package exec

import (
	"context"
	"fmt"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

// locateToDestroy finds the guest of `state: absent`. PVE hands a freed VMID out again at once,
// so whoever has it after our attempt to destroy, or after somebody else's, must not be taken for that guest.
func (f *finder) locateToDestroy(ctx context.Context) (cluster.SearchResult, error) {
	locate := f.locate
	if f.task.VMID == 0 {
		locate = f.locateToDestroyByName
	}
	result, err := locate(ctx)
	switch g := result.Guest; {
	case err != nil || g == nil || f.destruction == nil:
	case f.destroyed:
		result.Guest = nil
	case g.Lock != "destroyed" && !f.destruction.wasMeantFor(g):
		err = fmt.Errorf("state: %s is not as it was when this task set out to destroy it, and may be a new guest with the same VMID, "+
			"so it is left alone; look at it before you run the task again", g.Guest)
	}
	return result, err
}

// wasMeantFor reports whether g is the guest that an attempt was to destroy. If the attempt may have run,
// every key but the lock must be as it was. Otherwise only those must that tell a guest from the next with its VMID.
func (a *attempt) wasMeantFor(g *cluster.Found) bool {
	return !slices.ContainsFunc(idem.Keys(g.Current, a.before.Current), func(key string) bool {
		identifies := slices.Contains([]string{"name", "hostname", "smbios", "meta", "rootfs", "net"}, option.SlotPrefix(key))
		return g.Current[key] != a.before.Current[key] && (identifies || a.inDoubt && key != "lock")
	})
}

// locateToDestroyByName never finds a namesake: neither once the guest is gone, nor on the next run,
// when `node` no longer has two to tell apart.
func (f *finder) locateToDestroyByName(ctx context.Context) (cluster.SearchResult, error) {
	name := f.task.Name
	if f.first != nil {
		result, err := f.findVMID(ctx, f.first.VMID)
		if g := result.Guest; g != nil && g.Name != name && g.Lock == "" {
			result.Guest = nil // somebody else has the VMID now
		}
		return result, err
	}
	result, err := f.reader.Find(ctx, f.search())
	if err != nil {
		return result, err
	}
	if result.Guest == nil {
		g, beingMade := f.beingMadeUnderOurName(result)
		if !beingMade {
			return result, nil
		}
		if err := f.awaitNameless(ctx, g); err != nil { // a killed run may have left it on its way
			return result, err
		}
		return f.locateToDestroyByName(ctx)
	}
	for _, other := range result.Listing.Named(name) {
		if other.HA && other.Name == name && other.VMID != result.Guest.VMID {
			return result, fmt.Errorf("name: HA may move %s to any node, so `node` does not tell it from %s; give the VMID of the one to remove", other, result.Guest.Guest)
		}
	}
	return result, nil
}
