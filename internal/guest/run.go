package guest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

func (d *Desired) start(env *module.Env) *run {
	return &run{
		Desired: d, reader: reader{env: env, client: env.Client, memo: cmp.Or(env.Memo, &module.Memo{})},
		caller:  caller{root: env.Client.IsRoot(), check: env.Check},
		lasting: map[string]answer{}, contested: map[int]bool{}, awaited: map[int]bool{}, skipped: map[int]bool{},
	}
}

// Run implements module.Task.
func (d *Desired) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	r := d.start(env)
	out, err := idem.Converge(ctx, r, env.Options(d.args.List("allow")))
	result := module.Result{Steps: out.Steps, Warnings: out.Warnings, Links: r.seenLinks(out, err)}
	if err != nil {
		r.noteLeftovers(out.Steps)
		r.makeAmends(ctx, &result)
	}
	// After a real run the last plan is empty, so what it predicts is what is there.
	end := &planner{Desired: d, guest: r.last}
	if err == nil && env.Check {
		end = plan(d, r.caller, out.Live, nil)
	} else if out.Live != nil && err == nil {
		end.guest = out.Live.guest
	}
	addresses := []string{}
	if err == nil && end.guest != nil && d.args.Bool("wait_for_ip") {
		if env.Check && len(out.Steps) > 0 || end.guest.future || !end.guest.isUp() {
			addresses = []string{option.Unknown}
		} else {
			addresses, err = r.awaitAddresses(ctx, end.guest)
		}
	}
	for _, note := range r.notes {
		if !slices.Contains(result.Warnings, note) {
			result.Warnings = append(result.Warnings, note)
		}
	}
	result.Subject, result.Facts = r.facts(end, addresses)
	return result, err
}

// noteLeftovers names each volume that a failed run may have detached and not destroyed, since no rerun can know of it.
func (r *run) noteLeftovers(done []idem.Step) {
	for _, w := range r.tried {
		if !w.doomed || w.detached.Owner() != w.guest.VMID || w.detached.IsCloudInit() {
			continue
		}
		slot := w.keys[0]
		ran := w.inDoubt || slices.ContainsFunc(done, func(s idem.Step) bool { return writeOf(s) == w })
		if ran && !slices.ContainsFunc(done, func(s idem.Step) bool { return s.Action == "delete" && s.Slot == slot }) {
			r.note("%s was on its way out of %s and may still be there as an unusedN, which a rerun leaves alone; if so, give that slot `state: absent`", w.detached, slot)
		}
	}
}

// makeAmends puts back what a failed run took away for the time being: the guest's protection and its power.
func (r *run) makeAmends(ctx context.Context, result *module.Result) {
	owed := r.kind.desire(option.Values{}, r.subject)
	owed.state = statePresent
	for _, w := range r.tried {
		if w.lifts {
			owed.vmid, owed.settings["protection"] = w.guest.VMID, r.settings["protection"]
		} else if w.resume {
			owed.vmid, owed.state = w.guest.VMID, stateStarted
		}
	}
	if owed.vmid == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	amends := owed.start(r.env)
	amends.memo = nil
	out, err := idem.Converge(ctx, amends, r.env.Options(nil))
	result.Steps = append(result.Steps, out.Steps...)
	if amends.last != nil {
		r.last = amends.last
	}
	if err != nil {
		r.note("guest %d was stopped or unprotected for this task, and that could not be undone: %v", owed.vmid, err)
	}
}

// Exists reports whether there is a guest of the kind with the given name or VMID.
func (k *Kind) Exists(ctx context.Context, env *module.Env, ref, node string) (bool, error) {
	name, vmid := splitRef(ref)
	r := reader{env: env, client: env.Client, memo: env.Memo}
	found, err := r.find(ctx, search{guestType: k.Type, name: name, vmid: vmid, node: node})
	return found.guest != nil, err
}
