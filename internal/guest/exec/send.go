package exec

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Apply implements idem.Resource.
func (r *run) Apply(ctx context.Context, step idem.Step) error {
	op := model.OpOf(step)
	err := r.try(ctx, &attempt{Op: op, before: r.observation.Found, underHA: op.Guest.HA})
	if err != nil {
		r.reader.Cache.ForgetAll()
	} else {
		r.reader.Cache.Forget(subjectsOf(op)...)
	}
	return err
}

// subjectsOf returns the guests and volumes that a step writes to.
func subjectsOf(op *model.Op) []cluster.Subject {
	subjects := []cluster.Subject{cluster.AboutGuest(op.Guest.VMID)}
	if op.Source != nil {
		subjects = append(subjects, cluster.AboutGuest(op.Source.VMID))
	}
	for _, e := range op.Effects {
		subjects = append(subjects, cluster.AboutVolume(e.Volume.ID))
	}
	for _, loss := range op.Losses {
		subjects = append(subjects, cluster.AboutVolume(loss.Volume.ID))
	}
	return subjects
}

// try sends a step's requests, once each, and waits until the step has taken effect.
func (r *run) try(ctx context.Context, a *attempt) error {
	if len(a.RawEdits) > 0 {
		return r.writeRawLines(ctx, a)
	}
	if a.Has(model.DestroyGuest) {
		r.finder.destruction = a
	}
	// Some writes take no digest, a destruction among them. Reading the config once more cannot close the gap
	// between our read and our write, but keeps it to one round trip however long the observation took.
	if r.observation.configMayBeStale() && a.before != nil && !a.Has(model.Create) && a.Calls[0].Params["digest"] == "" {
		if err := r.checkUnchanged(ctx); err != nil {
			return r.handleFailure(ctx, a, err, false)
		}
	}
	r.attempts = append(r.attempts, a)
	if a.Action == model.ActionRestart {
		return r.restart(ctx, a)
	}
	if isSnapshotOrBackup(a.Op) {
		return r.trySnapshotOrBackup(ctx, a)
	}
	for i, call := range a.Calls {
		err := r.send(ctx, a, call)
		a.inDoubt = err != nil && (pve.KindOf(err) == pve.Uncertain || ctx.Err() != nil)
		a.rejected = i == 0 && slices.Contains([]pve.Kind{pve.Stale, pve.Busy, pve.Locked, pve.Unsent, pve.Denied}, pve.KindOf(err))
		switch {
		case pve.Shows(err, pve.NoSuchBridge) && len(a.WrittenKeys()) > 0:
			return r.withdrawInterfaces(ctx, a, err)
		case pve.Shows(err, pve.HotplugRefused): // PVE keeps that change as pending
			for _, line := range pve.LinesShowing(err, pve.HotplugRefused) {
				r.notes.add("the running VM refused a change, which is now pending: %s", strings.TrimSpace(line))
			}
		case err != nil:
			return r.handleFailure(ctx, a, err, i > 0)
		}
	}
	switch {
	case a.Has(model.Create):
		r.finder.pinned = new(a.Guest)
	case a.Has(model.DestroyGuest):
		r.finder.destroyed = true
	}
	return r.awaitEffects(ctx, a)
}

// send makes one of a step's requests, once, and waits for its task.
func (r *run) send(ctx context.Context, a *attempt, call pve.Call) error {
	reply, err := r.env.Client.Do(ctx, call)
	for _, warning := range reply.Warnings {
		r.notes.add("%s: %s", a.Summary, warning)
	}
	a.underHA = a.underHA || strings.HasPrefix(reply.Task.Type(), "ha")
	return err
}

// handleFailure decides whether a failed write is worth a new plan, and first waits for what is in the way.
// partly says that earlier requests of its step went through.
func (r *run) handleFailure(ctx context.Context, a *attempt, err error, partly bool) error {
	explained := r.explain(a, err)
	if ctx.Err() != nil {
		return explained
	}
	var waitErr error
	switch kind := pve.KindOf(err); {
	case kind == pve.Uncertain:
		waitErr = r.awaitOwnTasks(ctx, a.Guest)
	case kind == pve.Exists:
		r.finder.setStatus(a.Guest.VMID, contested)
	case kind == pve.Locked && a.Source != nil:
		waitErr = r.reader.AwaitUnlock(ctx, *a.Source)
	case pve.Shows(err, pve.Overtaken):
		return &idem.Retry{Err: explained, Uncertain: partly}
	}
	if waitErr != nil {
		return fmt.Errorf("%s: %w", a.Summary, waitErr)
	}
	err = module.Retryable(explained)
	if retry, ok := errors.AsType[*idem.Retry](err); ok && partly {
		retry.Uncertain = true
	}
	return err
}

// withdrawInterfaces is for a write that named a missing bridge. PVE has saved the interface all the same,
// which would keep the guest from starting, so this reverts it if it is pending. It always returns an error.
func (r *run) withdrawInterfaces(ctx context.Context, a *attempt, cause error) error {
	config, err := cluster.ReadConfig(ctx, r.env.Client, a.Guest)
	keys := slices.DeleteFunc(a.WrittenKeys(), func(key string) bool { return option.SlotPrefix(key) != "net" || config.Pending[key] == "" })
	if err == nil && len(keys) > 0 {
		_, err = r.env.Client.Do(ctx, pve.Call{Method: http.MethodPut, Path: a.Guest.Path("config"),
			Params: pve.Params{"revert": strings.Join(keys, ","), "digest": config.Digest}})
	}
	remedy := "check its name"
	if err != nil || len(keys) == 0 { // a stopped container has no pending change to revert
		remedy = "PVE may have saved the change all the same, and " + a.Guest.String() + " cannot start until its interface is corrected"
	}
	return fmt.Errorf("networks: node %s has no such bridge; %s (%s: %w)", a.Guest.Node, remedy, a.Summary, cause)
}
