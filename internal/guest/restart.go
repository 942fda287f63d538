package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"idem.pve/internal/module"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// restart takes a step that brings a guest down and up again. No later observation could tell how far it got,
// so unlike any other step it deals with a lost reply by itself.
func (r *run) restart(ctx context.Context, step idem.Step) error {
	w := writeOf(step)
	before, err := r.status(ctx, w.guest)
	if err != nil {
		return err
	}
	for _, call := range w.calls {
		verb := path.Base(call.Path)
		if verb == "start" {
			if err := r.startAgain(ctx, step, call); err != nil {
				return fmt.Errorf("%s was shut down, and did not start again: %w", w.guest, r.explain(step, err))
			}
			continue
		}
		err := r.send(ctx, step, call)
		isDown := verb == "shutdown" && err != nil && strings.Contains(err.Error(), "not running")
		if err != nil && !isDown && !r.wentDown(ctx, w, before, err) {
			return r.failure(ctx, step, err, false)
		}
		if verb == "shutdown" && w.guest.HA {
			if err := r.awaitPower(ctx, w.guest, stopped); err != nil {
				return err
			}
		}
	}
	if w.guest.HA {
		return r.await(ctx, w)
	}
	return r.awaitReturn(ctx, step)
}

// returnGrace is how long PVE's event daemon gets to start a VM that a reboot has brought down.
const returnGrace = 10 * time.Second

// awaitReturn waits for the guest to run again. The daemon tells nobody if its start fails, so then we try, and learn why.
func (r *run) awaitReturn(ctx context.Context, step idem.Step) error {
	g := writeOf(step).guest
	err := poll(ctx, returnGrace, func() (bool, error) {
		now, err := r.status(ctx, g)
		return now.power() != stopped, err
	})
	if !errors.Is(err, errTimeout) {
		return err
	}
	if err := r.startAgain(ctx, step, pve.Call{Method: http.MethodPost, Path: g.Path("status", "start")}); err != nil {
		return fmt.Errorf("%s was shut down, and did not start again: %s: %w", g, step.Summary, err)
	}
	return nil
}

// wentDown reports whether the guest's process has ended although the reply was lost.
func (r *run) wentDown(ctx context.Context, w *write, before status, cause error) bool {
	if pve.KindOf(cause) != pve.Uncertain || r.settle(ctx, w.guest) != nil {
		return false
	}
	now, err := r.status(ctx, w.guest)
	return err == nil && now.PID != before.PID
}

// startAgain is the second half of a restart. It gets past transient faults, looking at the guest before each try.
func (r *run) startAgain(ctx context.Context, step idem.Step, call pve.Call) error {
	g := writeOf(step).guest
	var fault error
	err := poll(ctx, r.env.Options(nil).Patience, func() (bool, error) {
		if fault = r.send(ctx, step, call); fault == nil || strings.Contains(fault.Error(), "already running") {
			return true, nil
		}
		if _, passes := errors.AsType[*idem.Retry](module.Retryable(fault)); !passes {
			return false, fault
		}
		waitErr := r.settle(ctx, g)
		now, err := r.status(ctx, g)
		return now.power() == running, cmp.Or(waitErr, err)
	})
	if errors.Is(err, errTimeout) {
		return fault
	}
	return err
}
