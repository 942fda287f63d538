package guest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A goal is what must be seen after a write whose task ends before the work does.
type goal struct {
	power    string // under HA a task only files a request
	reboot   bool   // a VM's reboot task ends when the VM is down
	node     string
	up       bool // on that node
	template bool // a container's conversion does not tell its task
}

// settleTime is how long HA or a reboot may take, beyond the shutdown itself, unless `timeout` says otherwise.
const settleTime = 10 * time.Minute

// Apply implements idem.Resource.
func (r *run) Apply(ctx context.Context, step idem.Step) error {
	w := writeOf(step)
	defer r.env.Memo.Forget()
	if w.destroys {
		r.condemned = w
	}
	if err := r.recheck(ctx, w); err != nil {
		return r.failure(ctx, step, err, false)
	}
	r.tried = append(r.tried, w)
	if w.until.reboot {
		return r.restart(ctx, step)
	}
	for i, call := range w.calls {
		err := r.send(ctx, step, call)
		w.inDoubt = err != nil && (pve.KindOf(err) == pve.Uncertain || ctx.Err() != nil)
		if err != nil && lacksBridge(step, err) {
			return r.withdrawInterfaces(ctx, step, err)
		}
		if err != nil && !r.heldBack(err) {
			return r.failure(ctx, step, err, i > 0)
		}
	}
	if w.creates {
		r.pinned = &w.guest
	}
	r.destroyed = r.destroyed || w.destroys
	return r.await(ctx, w)
}

// send makes one of a step's requests, once, and waits for its task.
func (r *run) send(ctx context.Context, step idem.Step, call pve.Call) error {
	reply, err := r.client.Do(ctx, call)
	for _, warning := range reply.Warnings {
		r.note("%s: %s", step.Summary, warning)
	}
	if reply.Task != "" && strings.HasPrefix(reply.Task.Type(), "ha") {
		writeOf(step).guest.HA = true
	}
	return err
}

// recheck stands in for the digest in the writes that take none, a destroy among them. It cannot close the gap
// between our read and our write, but keeps it to one round trip however long the observation took.
func (r *run) recheck(ctx context.Context, w *write) error {
	if !r.lingered || w.creates || w.calls[0].Params["digest"] != "" {
		return nil
	}
	return r.unchanged(ctx)
}

// overtaken are PVE's words for a write that somebody else has just made needless.
var overtaken = []string{
	"already running", "not running", "convert a template to a template", "already at specified size", "already a pool member",
	"Configuration file", "unable to find configuration file", "target is local node",
}

// failure decides what follows from a failed write. partly says that earlier requests of its step went through.
func (r *run) failure(ctx context.Context, step idem.Step, err error, partly bool) error {
	w, kind := writeOf(step), pve.KindOf(err)
	explained := r.explain(step, err)
	if ctx.Err() != nil {
		return explained
	}
	var waitErr error
	switch {
	case kind == pve.Uncertain:
		waitErr = r.settle(ctx, w.guest)
	case kind == pve.Exists:
		r.contested[w.guest.VMID] = true
	case kind == pve.Locked && w.waitsOn != nil:
		waitErr = r.awaitUnlock(ctx, *w.waitsOn)
	case slices.ContainsFunc(overtaken, func(words string) bool { return strings.Contains(err.Error(), words) }):
		return &idem.Retry{Err: explained, Uncertain: partly}
	}
	if waitErr != nil {
		return fmt.Errorf("%s: %w", step.Summary, waitErr)
	}
	err = module.Retryable(explained)
	if retry, ok := errors.AsType[*idem.Retry](err); ok && partly {
		retry.Uncertain = true
	}
	return err
}

// settle waits for the guest's running tasks, one of which may be that of a request whose reply was lost.
func (r *run) settle(ctx context.Context, g cluster.Guest) error {
	if err := r.awaitTasks(ctx, g.Node, func(task pve.UPID) bool { return concerns(task, g) }); pve.KindOf(err) == pve.StillRunning {
		return err
	}
	return nil
}

// await waits for what a write's task does not.
func (r *run) await(ctx context.Context, w *write) error {
	g := w.guest
	switch {
	case w.until.template:
		return r.awaitConversion(ctx, g)
	case w.until.node != "":
		return r.awaitArrival(ctx, g, w.until)
	case w.until.power != "" && g.HA:
		return r.awaitPower(ctx, g, w.until.power)
	}
	return nil
}

func (r *run) awaitPower(ctx context.Context, g cluster.Guest, want string) error {
	limit, seen := r.env.Timeout(settleTime+time.Duration(r.args.Int("shutdown_timeout"))*time.Second), ""
	err := poll(ctx, limit, func() (bool, error) {
		now, err := r.status(ctx, g)
		if pve.KindOf(err) == pve.NotFound { // HA has chosen another node
			var resources *cluster.Resources
			if resources, err = cluster.ReadResources(ctx, r.client); err != nil {
				return false, err
			}
			var exists bool
			g, exists = resources.Guest(g.VMID)
			return !exists, nil
		}
		seen = now.power()
		return seen == want || want == running && seen == paused, err
	})
	if err != nil {
		return fmt.Errorf("%s was to be %s and is still %s: %w; PVE or its HA manager still has the request", g, want, seen, err)
	}
	return nil
}

func (r *run) awaitArrival(ctx context.Context, g cluster.Guest, until goal) error {
	r.pinned.Node = until.node
	if !g.HA {
		return nil
	}
	idleSince := time.Now()
	err := poll(ctx, r.env.Timeout(forever), func() (bool, error) {
		resources, err := cluster.ReadResources(ctx, r.client)
		if err != nil {
			return false, err
		}
		now, _ := resources.Guest(g.VMID)
		if now.Lock != "" {
			idleSince = time.Now()
		} else if time.Since(idleSince) > settleTime {
			return false, errTimeout
		}
		return now.Node == until.node && now.Lock == "", nil
	})
	if err != nil {
		return fmt.Errorf("HA has not moved %s to %s: %w; see `ha-manager status` and the migration's task log", g, until.node, err)
	}
	if g.Node = until.node; until.up {
		return r.awaitPower(ctx, g, running)
	}
	return nil
}

// awaitConversion finds the task that makes a container a template, which PVE starts without returning it.
func (r *run) awaitConversion(ctx context.Context, g cluster.Guest) error {
	query := pve.Params{"source": "all", "vmid": strconv.Itoa(g.VMID), "typefilter": "vztemplate"}
	tasks, err := r.tasks(ctx, g.Node, query, func(pve.UPID) bool { return true })
	if err != nil || len(tasks) == 0 {
		return err
	}
	if _, err := r.client.Wait(ctx, tasks[0]); err != nil { // the newest
		return module.Retryable(fmt.Errorf("make %s a template: %w", g, err))
	}
	return nil
}
