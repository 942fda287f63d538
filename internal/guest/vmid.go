package guest

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// A guest in flight has no name, and the VMID is PVE's only mutex. So all who would create a guest of one name
// must reach for the same VMID: one derived from that name. Whoever loses waits, and then finds the winner's guest.

// candidates yields every VMID of the range, starting at one that the name decides.
// Parallel runs of different releases must agree on it, so it never changes.
func candidates(guestType, name string, bounds [2]int) iter.Seq[int] {
	size := bounds[1] - bounds[0] + 1
	sum := sha256.Sum256([]byte(guestType + "/" + name))
	first := int(binary.BigEndian.Uint32(sum[:])>>1) % size
	return func(yield func(int) bool) {
		for k := 0; k < size && yield(bounds[0]+(first+k)%size); k++ {
		}
	}
}

// reserve returns the VMID for a guest that a search did not find, or 0 if it has waited and the search must be repeated.
func (r *run) reserve(ctx context.Context, found finding) (int, error) {
	switch {
	case r.vmid != 0:
		return r.claimGiven(ctx, found.resources)
	case r.nextID:
		return r.claimNext(ctx)
	}
	for id := range candidates(r.kind.Type, r.name, r.idRange) {
		g, listed := found.listing.byID[id]
		indexed, inIndex := found.resources.Guest(id)
		switch {
		case r.skipped[id]:
		case listed && g.Name == "" && g.Lock != "":
			return 0, r.awaitStranger(ctx, g)
		case listed || inIndex && indexed.Type != r.kind.Type:
		case r.contested[id]:
			if free, err := r.isFree(ctx, id); free || err != nil {
				return id, err
			}
			if r.skipped[id] = r.awaited[id]; !r.skipped[id] {
				return 0, r.awaitHidden(ctx, id, found.resources)
			}
		default:
			return id, nil
		}
	}
	return 0, &option.Error{Path: "vmid_range", Text: fmt.Sprintf("every VMID from %d to %d is taken; widen the range", r.idRange[0], r.idRange[1])}
}

// inFlightAs returns a guest that has no name yet, and a VMID that the task's name leads to.
func (r *run) inFlightAs(l *listing) (cluster.Guest, bool) {
	for id := range candidates(r.kind.Type, r.name, r.idRange) {
		if g, listed := l.byID[id]; !listed || g.Name == "" && inFlight(g.Lock) && !r.skipped[id] {
			return g, listed && !l.resources.Offline[g.Node]
		}
	}
	return cluster.Guest{}, false
}

// claimGiven makes sure that the task's own VMID is free, and not merely hidden from us.
func (r *run) claimGiven(ctx context.Context, resources *cluster.Resources) (int, error) {
	if other, ok := resources.Guest(r.vmid); ok {
		if r.state == stateAbsent {
			r.note("%d is a %s, so it is left alone", r.vmid, cluster.Noun(other.Type))
			return r.vmid, nil
		}
		return 0, fmt.Errorf("%d is the VMID of a %s, not of a %s; check it, or use the other module", r.vmid, cluster.Noun(other.Type), r.kind.noun())
	}
	for _, g := range resources.Guests {
		if g.Type == r.kind.Type && g.Name == r.name && r.name != "" && r.state != stateAbsent && r.args.Bool("create") {
			r.note("%s has that name already, so tasks without `vmid` will not tell the two apart; check the vmid", g)
		}
	}
	if free, err := r.isFree(ctx, r.vmid); free || err != nil {
		return r.vmid, err
	}
	if r.awaited[r.vmid] {
		return 0, fmt.Errorf("guest %d exists, but this login lacks VM.Audit on /vms/%[1]d and cannot see it; grant that, or give another VMID", r.vmid)
	}
	return 0, r.awaitHidden(ctx, r.vmid, resources)
}

// claimNext reads PVE's lowest free ID before it lists the guests, so that one who took it meanwhile is seen.
func (r *run) claimNext(ctx context.Context) (int, error) {
	id, err := get[pve.Text](ctx, r.client, "/cluster/nextid", nil)
	if err != nil {
		return 0, err
	}
	r.memo = nil
	found, err := r.find(ctx, r.search())
	if err != nil || found.guest != nil {
		return 0, err
	}
	for _, g := range found.listing.byName[""] {
		if g.Lock != "" && !r.skipped[g.VMID] {
			return 0, r.awaitStranger(ctx, g)
		}
	}
	return id.Int(), nil
}

// isFree is the one test of a VMID that does not depend on what we may see.
func (r *run) isFree(ctx context.Context, id int) (bool, error) {
	err := r.client.Get(ctx, "/cluster/nextid", pve.Params{"vmid": strconv.Itoa(id)}, nil)
	if pve.KindOf(err) == pve.Exists {
		return false, nil
	}
	return err == nil, err
}

// awaitStranger waits for a guest in flight, which may turn out to be ours. One whose task has died is passed over.
func (r *run) awaitStranger(ctx context.Context, g cluster.Guest) error {
	err := r.awaitUnlock(ctx, g)
	if _, dead := errors.AsType[*deadLockError](err); dead || err == nil && g.Lock == lockSuspended {
		r.skipped[g.VMID] = true
		if dead {
			r.note("%v; until then its VMID is passed over", err)
		}
		return nil
	}
	return err
}

// awaitHidden waits for whatever may be creating a guest that we cannot see: a token with rights on a pool
// sees even its own guest only once that is finished.
func (r *run) awaitHidden(ctx context.Context, id int, resources *cluster.Resources) error {
	r.awaited[id] = true
	for _, node := range resources.Nodes {
		if resources.Offline[node] {
			continue
		}
		err := r.awaitTasks(ctx, node, func(task pve.UPID) bool {
			return strings.HasSuffix(task.Type(), "clone") || concerns(task, cluster.Guest{VMID: id})
		})
		if pve.KindOf(err) == pve.StillRunning {
			return err
		}
	}
	// PVE takes the VMID a moment before it starts the task.
	err := poll(ctx, lockGrace, func() (bool, error) {
		now, err := cluster.ReadResources(ctx, r.client)
		if err != nil {
			return false, err
		}
		_, visible := now.Guest(id)
		return visible, nil
	})
	if !errors.Is(err, errTimeout) {
		r.awaited[id] = false
		return err
	}
	return nil
}
