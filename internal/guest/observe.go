package guest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"idem.pve/internal/cluster"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A run is one task at work: the idem.Resource of a guest.
type run struct {
	*Desired
	reader
	caller

	pinned      *cluster.Guest // once found or made, the guest is not searched for again
	first, last *State
	notes       []string
	tried       []*write // also those that failed, or that we cannot be sure of
	lasting     map[string]answer
	condemned   *write // our last attempt to destroy the guest
	destroyed   bool   // PVE has confirmed that it is gone
	lingered    bool   // more was read after the config of last

	// What we have learnt of VMIDs: taken under our hands, waited for, and of no use.
	contested, awaited, skipped map[int]bool
}

func (r *run) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

func (r *run) search() search {
	return search{guestType: r.kind.Type, name: r.name, vmid: r.vmid, node: r.node, paused: r.state == stateStarted}
}

// maxTorn is how often we read again because one reading contradicts another.
const maxTorn = 5

// Observe reads the guest, and then whatever else the planner asks for. It waits out locks.
func (r *run) Observe(ctx context.Context, done []idem.Step) (*Live, error) {
	for torn := 0; ; {
		live, err := r.look(ctx)
		if err != nil {
			return nil, err
		}
		g := live.guest
		if g == nil || !inFlight(g.Lock) {
			p, err := r.answer(ctx, live, done)
			r.memo = nil
			if err == nil && g != nil && p.problems.Err() != nil && r.lingered && torn < maxTorn && r.wasTorn(ctx) {
				torn++
				continue
			}
			if err == nil && g != nil && r.kind.isVM() && g.isUp() && !g.Asked && p.did("stop", "restart") && torn < maxTorn {
				torn++ // the index is late to tell that a VM is paused, or no longer, and a shutdown depends on it
				continue
			}
			if err != nil || g == nil || g.Lock == "" || g.Lock == lockSuspended || r.check || len(p.steps) == 0 {
				return live, err
			}
		}
		if err := r.awaitUnlock(ctx, g.Guest); err != nil {
			return nil, err
		}
		if r.memo = nil; inFlight(g.Lock) {
			r.pinned = nil // its creation may have failed, and somebody else may have the VMID now
		}
	}
}

// look finds the guest, or else a VMID for it.
func (r *run) look(ctx context.Context) (*Live, error) {
	live := &Live{answers: maps.Clone(r.lasting)}
	locate := r.locateGuest
	if r.state == stateAbsent {
		locate = r.locateDoomed
	}
	for torn := 0; !r.unknownID; {
		found, err := locate(ctx)
		if err != nil {
			return nil, err
		}
		if found.resources != nil {
			r.lastResources = found.resources
		}
		if live.guest = found.guest; live.guest != nil {
			r.pinned, r.last = &found.guest.Guest, found.guest
			if r.first == nil {
				r.first = found.guest
			}
			if r.setsPool && indexLags(found) && torn < maxTorn {
				r.memo, torn = nil, torn+1
				continue
			}
			break
		}
		r.pinned = nil
		if r.state == stateAbsent && r.last == nil && len(found.resources.Guests) == 0 {
			r.noteBlindness(ctx)
		}
		if creates := r.state != stateAbsent && r.args.Bool("create"); !creates && (r.vmid == 0 || r.last != nil) {
			break
		}
		if live.freeID, err = r.reserve(ctx, found); err != nil {
			return nil, err
		} else if live.freeID != 0 {
			break
		}
		r.memo = nil
	}
	if live.notes, live.began = slices.Clone(r.notes), live.guest; len(r.tried) > 0 {
		live.began = r.tried[0].found
	}
	return live, nil
}

// indexLags reports whether the index was read before the guest was finished, and so before it joined its pool.
func indexLags(found finding) bool {
	indexed, ok := found.resources.Guest(found.guest.VMID)
	return !ok || indexed.Lock != found.guest.Lock
}

// wasTorn reports whether the guest changed or moved in the middle of an observation, so that a refusal may rest on a state
// that never was. A handover is waited for, as it takes the volume from one config before it puts it in the other.
func (r *run) wasTorn(ctx context.Context) bool {
	g := r.last.Guest
	_ = r.awaitTasks(ctx, g.Node, func(task pve.UPID) bool { return strings.Contains(task.ID(), ">") && concerns(task, g) }) // else the refusal stands
	kind := pve.KindOf(r.unchanged(ctx))
	return kind == pve.Stale || kind == pve.NotFound
}

// unchanged fails as Stale if the guest's config is no longer the one last observed.
func (r *run) unchanged(ctx context.Context) error {
	config, err := cluster.ReadConfig(ctx, r.client, r.last.Guest)
	if err == nil && config.Digest != r.last.Digest {
		return &pve.Error{Kind: pve.Stale, Message: "somebody else has changed " + r.last.String()}
	}
	return err
}

// noteBlindness keeps a token without rights, as a new one is, from passing for proof that a guest is gone.
func (r *run) noteBlindness(ctx context.Context) {
	if sees, err := cluster.Holds(ctx, r.client, "/vms", "VM.Audit"); err == nil && !sees {
		r.note("this login sees no guest at all and lacks VM.Audit on /vms, so the guest may only be hidden; " +
			"a token with privilege separation needs grants of its own")
	}
}

func (r *run) locateGuest(ctx context.Context) (finding, error) {
	s := r.search()
	if r.pinned == nil {
		return r.find(ctx, s)
	}
	found, err := finding{}, error(nil)
	if !r.setsPool { // only the cluster's index tells the pool
		found.guest, err = r.reread(ctx, *r.pinned)
	}
	if found.guest == nil && (err == nil || pve.KindOf(err) == pve.NotFound || pve.KindOf(err) == pve.Unsent || pve.KindOf(err) == pve.Denied) {
		// It has gone or moved. PVE drops a guest's ACLs with it, so even a 403 can mean that.
		found, err = r.find(ctx, search{guestType: s.guestType, vmid: r.pinned.VMID})
	}
	// A freed VMID is handed out again at once, so the name is checked every time.
	if g := found.guest; err == nil && r.vmid == 0 && (g == nil || g.Name != r.name && g.Lock == "") {
		return r.find(ctx, s)
	}
	return found, err
}

// answer plans until the planner has no more questions, and returns that plan.
func (r *run) answer(ctx context.Context, live *Live, done []idem.Step) (*planner, error) {
	for r.lingered = false; ; r.lingered = true {
		p := plan(r.Desired, r.caller, live, done)
		if len(p.questions) == 0 {
			return p, nil
		}
		keys := idem.Keys(p.questions)
		answers := make([]answer, len(keys))
		var reading sync.WaitGroup
		for i, key := range keys {
			reading.Go(func() { answers[i].value, answers[i].err = p.questions[key].read(ctx, &r.reader) })
		}
		reading.Wait()
		for i, key := range keys {
			// A refusal is an answer, which the planner may do without. A failure to ask is none.
			if kind := pve.KindOf(answers[i].err); ctx.Err() != nil || !slices.Contains([]pve.Kind{pve.Other, pve.NotFound, pve.Denied, pve.RootOnly}, kind) {
				return nil, cmp.Or(answers[i].err, context.Cause(ctx))
			}
			live.answers[key] = answers[i]
			if p.questions[key].lasting && answers[i].err == nil {
				r.lasting[key] = answers[i]
			}
		}
	}
}

// Plan implements idem.Resource.
func (r *run) Plan(live *Live, done []idem.Step) (idem.Plan, error) {
	p := plan(r.Desired, r.caller, live, done)
	return idem.Plan{Steps: p.steps, Warnings: p.warnings}, p.problems.Err()
}
