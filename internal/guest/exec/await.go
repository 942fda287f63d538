package exec

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/module"
	"idem.pve/pkg/pve"
)

// haTime is how long HA may take to act, beyond a shutdown itself, unless `timeout` says otherwise.
const haTime = 10 * time.Minute

// awaitEffects waits for the work that goes on after a step's task has ended. Under HA a task only files a request.
func (r *run) awaitEffects(ctx context.Context, a *attempt) error {
	for _, e := range (model.Ops{a.Op}).Effects(model.Migrate) {
		r.finder.pinned.Node = e.Value
	}
	switch {
	case a.Has(model.MakeTemplate) && r.task.Traits.ConversionHidesTask:
		return r.awaitConversion(ctx, a.Guest)
	case a.Has(model.RequestHA) && a.Guest.HAError:
		return r.awaitRecovery(ctx, a)
	case !a.underHA:
		return nil
	case a.Has(model.Migrate):
		return r.awaitArrival(ctx, a.Guest, r.finder.pinned.Node)
	case a.Has(model.Start):
		return r.awaitPower(ctx, a.Guest, cluster.Running)
	case a.Has(model.Stop):
		return r.awaitPower(ctx, a.Guest, cluster.Stopped)
	}
	return nil
}

// awaitOwnTasks waits for the guest's running tasks, one of which may be that of a request whose reply was lost.
// It fails only if one outlasts the wait.
func (r *run) awaitOwnTasks(ctx context.Context, g cluster.Guest) error {
	err := r.reader.AwaitTasks(ctx, g.Node, func(task pve.UPID) bool { return cluster.WritesTo(task, g.VMID) })
	if pve.KindOf(err) == pve.StillRunning {
		return err
	}
	return nil
}

func (r *run) awaitPower(ctx context.Context, g cluster.Guest, want cluster.Power) error {
	var seen cluster.Power
	var failed bool
	limit := r.env.Timeout(haTime + time.Duration(r.task.Args.Int("shutdown_timeout"))*time.Second)
	err := cluster.Poll(ctx, limit, func() (bool, error) {
		now, err := r.reader.ReadStatus(ctx, g)
		if pve.KindOf(err) == pve.NotFound { // HA has chosen another node
			var resources *cluster.Resources
			if resources, err = cluster.ReadResources(ctx, r.env.Client); err != nil {
				return false, err
			}
			var exists bool
			g, exists = resources.Guest(g.VMID)
			return !exists, nil
		}
		seen = now.Power()
		reached := seen == want || want == cluster.Running && seen == cluster.Paused
		failed = !reached && now.HAError()
		return reached || failed, err
	})
	if failed {
		return r.explainHAError(ctx, g, want)
	}
	if err != nil {
		return fmt.Errorf("%s was to be %s and is still %s: %w; PVE or its HA manager still has the request", g, want, seen, err)
	}
	return nil
}

// awaitConversion finds the task that makes a container a template, which PVE starts without returning it.
func (r *run) awaitConversion(ctx context.Context, g cluster.Guest) error {
	tasks, err := r.reader.Tasks(ctx, g.Node, pve.Params{"source": "all", "vmid": strconv.Itoa(g.VMID), "typefilter": "vztemplate"})
	if err != nil || len(tasks) == 0 {
		return err
	}
	if _, err := r.env.Client.Wait(ctx, tasks[0]); err != nil {
		return module.Retryable(fmt.Errorf("make %s a template: %w", g, err))
	}
	return nil
}
