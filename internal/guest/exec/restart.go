package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// restart takes a step that brings a guest down and up again. No later observation could tell how far it got,
// so unlike any other step it deals with a lost reply by itself.
func (r *run) restart(ctx context.Context, a *attempt) error {
	before, err := r.reader.ReadStatus(ctx, a.Guest)
	if err != nil {
		return err
	}
	for _, call := range a.Calls {
		verb := path.Base(call.Path)
		if verb == "start" {
			if err := r.startAgain(ctx, a, call); err != nil {
				return fmt.Errorf("%s was shut down, and did not start again: %w", a.Guest, r.explain(a, err))
			}
			continue
		}
		err := r.send(ctx, a, call)
		isDown := verb == "shutdown" && pve.Shows(err, pve.NotRunning)
		if err != nil && !isDown && !r.wentDown(ctx, a.Guest, before, err) {
			return r.handleFailure(ctx, a, err, false)
		}
		if verb == "shutdown" && a.underHA {
			if err := r.awaitPower(ctx, a.Guest, cluster.Stopped); err != nil {
				return err
			}
		}
	}
	if a.underHA {
		return r.awaitPower(ctx, a.Guest, cluster.Running)
	}
	return r.awaitReturn(ctx, a)
}

// returnGrace is how long PVE's event daemon gets to start a VM that a reboot has brought down.
const returnGrace = 10 * time.Second

// awaitReturn waits for the guest to run again. The daemon tells nobody if its start fails, so then we try, and learn why.
func (r *run) awaitReturn(ctx context.Context, a *attempt) error {
	err := cluster.Poll(ctx, returnGrace, func() (bool, error) {
		now, err := r.reader.ReadStatus(ctx, a.Guest)
		return now.Power() != cluster.Stopped, err
	})
	if !errors.Is(err, cluster.ErrTimeout) {
		return err
	}
	if err := r.startAgain(ctx, a, pve.Call{Method: http.MethodPost, Path: a.Guest.Path("status", "start")}); err != nil {
		return fmt.Errorf("%s was shut down, and did not start again: %s: %w", a.Guest, a.Summary, err)
	}
	return nil
}

// wentDown reports whether the guest's process has ended although the reply was lost.
func (r *run) wentDown(ctx context.Context, g cluster.Guest, before cluster.Status, cause error) bool {
	if pve.KindOf(cause) != pve.Uncertain || r.awaitOwnTasks(ctx, g) != nil {
		return false
	}
	now, err := r.reader.ReadStatus(ctx, g)
	return err == nil && now.PID != before.PID
}

// startAgain is the second half of a restart. It gets past transient faults, looking at the guest before each try.
func (r *run) startAgain(ctx context.Context, a *attempt, call pve.Call) error {
	var fault error
	err := cluster.Poll(ctx, r.env.Options(nil).Patience, func() (bool, error) {
		if fault = r.send(ctx, a, call); fault == nil || pve.Shows(fault, pve.AlreadyRunning) {
			return true, nil
		}
		if _, isTransient := errors.AsType[*idem.Retry](module.Retryable(fault)); !isTransient {
			return false, fault
		}
		waitErr := r.awaitOwnTasks(ctx, a.Guest)
		now, err := r.reader.ReadStatus(ctx, a.Guest)
		return now.Power() == cluster.Running, cmp.Or(waitErr, err)
	})
	if errors.Is(err, cluster.ErrTimeout) {
		return fault
	}
	return err
}
