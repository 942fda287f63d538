package exec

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
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// A guest has no name while it is made, and the VMID is PVE's only mutex. So all who would create a guest of one name
// must reach for the same VMID: one derived from that name. Whoever loses waits, and then finds the winner's guest.

// A vmidStatus is what a run has learnt of a VMID that is in no list that it sees, or that has a stale lock.
type vmidStatus int

const (
	contested   vmidStatus = iota + 1 // PVE has said that it is taken
	staysHidden                       // it is taken, and waiting has not brought its guest into view
	passedOver                        // it is of no use to this task
)

// setStatus records what is known of a VMID, unless more is known already.
func (f *finder) setStatus(vmid int, status vmidStatus) { f.vmids[vmid] = max(f.vmids[vmid], status) }

// candidates yields every VMID of the task's range, starting at one that the name decides.
// Parallel runs of different releases must agree on it, so it never changes.
func (f *finder) candidates() iter.Seq[int] {
	low, size := f.task.VMIDRange[0], f.task.VMIDRange[1]-f.task.VMIDRange[0]+1
	sum := sha256.Sum256([]byte(f.task.Traits.Type + "/" + f.task.Name))
	first := int(binary.BigEndian.Uint32(sum[:])>>1) % size
	return func(yield func(int) bool) {
		for k := 0; k < size && yield(low+(first+k)%size); k++ {
		}
	}
}

// chooseVMID returns the VMID for a guest that a search did not find, or 0 if it has waited and the search must be repeated.
func (f *finder) chooseVMID(ctx context.Context, result cluster.SearchResult) (int, error) {
	switch {
	case f.task.VMID != 0:
		return f.checkGivenVMID(ctx, result.Resources)
	case f.task.NextVMID:
		return f.nextVMID(ctx)
	}
	for id := range f.candidates() {
		g, listed := result.Listing.Guest(id)
		other, inCluster := result.Resources.Guest(id)
		switch {
		case f.vmids[id] == passedOver:
		case listed && g.IsUnfinished():
			return 0, f.awaitNameless(ctx, g)
		case listed || inCluster && other.Type != f.task.Traits.Type:
		case f.vmids[id] == 0:
			return id, nil
		default:
			if free, err := f.isFree(ctx, id); free || err != nil {
				return id, err
			}
			if f.vmids[id] == contested {
				return 0, f.awaitHidden(ctx, id, result.Resources)
			}
			f.setStatus(id, passedOver)
		}
	}
	return 0, &option.Error{Path: "vmid_range", Text: fmt.Sprintf("every VMID from %d to %d is taken; widen the range", f.task.VMIDRange[0], f.task.VMIDRange[1])}
}

// beingMadeUnderOurName returns a guest that has no name yet, and a VMID that the task's name leads to.
func (f *finder) beingMadeUnderOurName(result cluster.SearchResult) (cluster.Guest, bool) {
	for id := range f.candidates() {
		if g, listed := result.Listing.Guest(id); !listed || g.Name == "" && g.InFlight() && f.vmids[id] != passedOver {
			return g, listed && !result.Resources.Offline[g.Node]
		}
	}
	return cluster.Guest{}, false
}

// checkGivenVMID makes sure that the task's own VMID is free, and not merely hidden from the login.
func (f *finder) checkGivenVMID(ctx context.Context, resources *cluster.Resources) (int, error) {
	t := f.task
	if other, ok := resources.Guest(t.VMID); ok {
		if t.State == task.Absent {
			f.notes.add("%d is a %s, so it is left alone", t.VMID, cluster.Noun(other.Type))
			return t.VMID, nil
		}
		return 0, fmt.Errorf("%d is the VMID of a %s, not of a %s; check it, or use the other module", t.VMID, cluster.Noun(other.Type), t.Noun())
	}
	for _, g := range resources.Guests {
		if g.Name == t.Name && t.Name != "" && g.Type == t.Traits.Type && t.State != task.Absent && t.Args.Bool("create") {
			f.notes.add("%s has that name already, so tasks without `vmid` will not tell the two apart; check the vmid", g)
		}
	}
	if free, err := f.isFree(ctx, t.VMID); free || err != nil {
		return t.VMID, err
	}
	if f.vmids[t.VMID] == staysHidden {
		return 0, fmt.Errorf("guest %d exists, but this login lacks VM.Audit on /vms/%[1]d and cannot see it; grant that, or give another VMID", t.VMID)
	}
	return 0, f.awaitHidden(ctx, t.VMID, resources)
}

// nextVMID reads PVE's lowest free ID before it lists the guests again, so that one who took it meanwhile is seen.
func (f *finder) nextVMID(ctx context.Context) (int, error) {
	var id pve.Text
	if err := f.reader.Client.Get(ctx, "/cluster/nextid", nil, &id); err != nil {
		return 0, err
	}
	f.reader.Cache.Forget()
	result, err := f.reader.Find(ctx, f.search())
	if err != nil || result.Guest != nil {
		return 0, err
	}
	for _, g := range result.Listing.Named("") {
		if g.IsUnfinished() && f.vmids[g.VMID] != passedOver {
			return 0, f.awaitNameless(ctx, g)
		}
	}
	return id.Int(), nil
}

// isFree is the one test of a VMID that does not depend on what the login may see.
func (f *finder) isFree(ctx context.Context, id int) (bool, error) {
	err := f.reader.Client.Get(ctx, "/cluster/nextid", pve.Params{"vmid": strconv.Itoa(id)}, nil)
	if pve.KindOf(err) == pve.Exists {
		return false, nil
	}
	return err == nil, err
}

// awaitHidden waits for whatever may be creating a guest that the login cannot see. A token with privileges
// on a pool sees even its own guest only once that is finished.
func (f *finder) awaitHidden(ctx context.Context, id int, resources *cluster.Resources) error {
	for _, node := range resources.Nodes {
		if resources.Offline[node] {
			continue
		}
		err := f.reader.AwaitTasks(ctx, node, func(task pve.UPID) bool { return strings.HasSuffix(task.Type(), "clone") || cluster.WritesTo(task, id) })
		if pve.KindOf(err) == pve.StillRunning {
			return err
		}
	}
	// PVE takes the VMID a moment before it starts the task.
	err := cluster.Poll(ctx, cluster.LockGrace, func() (bool, error) {
		now, err := cluster.ReadResources(ctx, f.reader.Client)
		if err != nil {
			return false, err
		}
		_, visible := now.Guest(id)
		return visible, nil
	})
	if errors.Is(err, cluster.ErrTimeout) {
		f.setStatus(id, staysHidden)
		return nil
	}
	return err
}
