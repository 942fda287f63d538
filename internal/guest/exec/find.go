package exec

import (
	"context"
	"errors"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/task"
	"idem.pve/pkg/pve"
)

// A finder finds a task's guest before each plan, or else a VMID for it.
type finder struct {
	task   *task.Task
	reader *cluster.Reader
	notes  *notes

	pinned      *cluster.Guest // once it is found or made, the guest is not searched for again
	first, last *cluster.Found

	vmids           map[int]vmidStatus
	awaitedRestores bool
	awaitedStub     bool

	destruction *attempt // our last attempt to destroy the guest
	destroyed   bool     // PVE has confirmed that it is gone
}

func (f *finder) search() cluster.Search {
	t := f.task
	return cluster.Search{Type: t.Traits.Type, Name: t.Name, VMID: t.VMID, Node: t.Node, TellPaused: t.State == task.Started}
}

func (f *finder) findVMID(ctx context.Context, vmid int) (cluster.SearchResult, error) {
	return f.reader.Find(ctx, cluster.Search{Type: f.task.Traits.Type, VMID: vmid})
}

// find returns the guest, or if there is none the VMID that a new one would get.
func (f *finder) find(ctx context.Context) (found *cluster.Found, freeVMID int, err error) {
	t, locate := f.task, f.locate
	if t.State == task.Absent {
		locate = f.locateToDestroy
	}
	for !t.UnknownGuest {
		result, err := locate(ctx)
		if err != nil {
			return nil, 0, err
		}
		if waited, err := f.awaitStub(ctx, result.Guest); err != nil {
			return nil, 0, err
		} else if waited {
			continue
		}
		if result.Guest != nil {
			pinned := result.Guest.Guest
			if f.pinned, f.last = &pinned, result.Guest; f.first == nil {
				f.first = result.Guest
			}
			return result.Guest, 0, nil
		}
		f.pinned = nil
		if waited, err := f.awaitRestores(ctx, result.Listing); err != nil {
			return nil, 0, err
		} else if waited {
			continue
		}
		if t.State == task.Absent && f.last == nil && len(result.Resources.Guests) == 0 {
			f.noteIfBlind(ctx)
		}
		if creates := t.State != task.Absent && t.Args.Bool("create"); !creates && (t.VMID == 0 || f.last != nil) {
			break
		}
		if freeVMID, err = f.chooseVMID(ctx, result); err != nil || freeVMID != 0 {
			return nil, freeVMID, err
		}
		f.reader.Cache.Forget()
	}
	return nil, 0, nil
}

func (f *finder) locate(ctx context.Context) (result cluster.SearchResult, err error) {
	if f.pinned == nil {
		return f.reader.Find(ctx, f.search())
	}
	result.Guest, err = f.reader.ReadGuest(ctx, *f.pinned)
	// It has gone or moved. PVE drops a guest's ACLs with it, so even a 403 can mean that.
	if slices.Contains([]pve.Kind{pve.NotFound, pve.Unsent, pve.Denied}, pve.KindOf(err)) {
		f.reader.Cache.Forget()
		result, err = f.findVMID(ctx, f.pinned.VMID)
	}
	// A freed VMID is handed out again at once, so the name is checked every time.
	if g := result.Guest; err == nil && f.task.VMID == 0 && (g == nil || g.Name != f.task.Name && g.Lock == "") {
		f.reader.Cache.Forget()
		return f.reader.Find(ctx, f.search())
	}
	return result, err
}

// awaitRestores is for a name that no guest has. A guest has none while it is restored, so this waits for the
// restores that ran when the task began, and reports whether the search must be repeated.
func (f *finder) awaitRestores(ctx context.Context, listing *cluster.Listing) (bool, error) {
	if listing == nil || f.awaitedRestores {
		return false, nil
	}
	f.awaitedRestores = true
	guests, err := f.reader.PossibleRestores(ctx, listing)
	for _, g := range guests {
		if err := f.awaitNameless(ctx, g); err != nil {
			return false, err
		}
	}
	return len(guests) > 0, err
}

// awaitNameless waits for a locked guest without a name, which may turn out to be ours. One whose task has died is passed over.
func (f *finder) awaitNameless(ctx context.Context, g cluster.Guest) error {
	err := f.reader.AwaitUnlock(ctx, g)
	_, isStale := errors.AsType[*cluster.StaleLockError](err)
	if isStale {
		f.notes.add("%v; until then its VMID is passed over", err)
	}
	if isStale || err == nil && g.IsHibernated() {
		f.setStatus(g.VMID, passedOver)
		return nil
	}
	return err
}

// noteIfBlind keeps a token without privileges, as a new one is, from passing for proof that a guest is gone.
func (f *finder) noteIfBlind(ctx context.Context) {
	if sees, err := f.reader.HasPrivilege(ctx, "/vms", "VM.Audit"); err == nil && !sees {
		f.notes.add("this login sees no guest at all and lacks VM.Audit on /vms, so the guest may only be hidden; " +
			"a token with privilege separation needs grants of its own")
	}
}
