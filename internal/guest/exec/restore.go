package exec

import (
	"context"
	"errors"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// awaitStub is for a task that has found an empty VM, as one is while it is restored. No lock shows that,
// so this waits for PVE's tasks at work on it, once, and reports whether the search must be repeated.
func (f *finder) awaitStub(ctx context.Context, g *cluster.Found) (bool, error) {
	if g == nil || !g.IsRestoreStub() || f.awaitedStub {
		return false, nil
	}
	f.awaitedStub = true
	return true, f.reader.AwaitTasks(ctx, g.Node, func(task pve.UPID) bool { return cluster.WritesTo(task, g.VMID) })
}

// removeStub is for a run that has failed. PVE keeps an empty VM when a restore fails, which would hold the VMID
// against the next run. We remove it only if we have seen our own restore's task fail.
func (r *run) removeStub(ctx context.Context, cause error) {
	e, ok := errors.AsType[*pve.Error](cause)
	if !ok || e.Task == "" || e.Kind == pve.StillRunning || e.Kind == pve.Uncertain || len(r.attempts) == 0 {
		return
	}
	a := r.attempts[len(r.attempts)-1]
	if a.Action != model.ActionRestore || a.Guest.Type != cluster.QEMU {
		return
	}
	config, err := cluster.ReadConfig(ctx, r.env.Client, a.Guest)
	if err == nil && config.IsRestoreStub() {
		removal := r.task.NewTask(option.Values{})
		removal.State, removal.VMID = task.Absent, a.Guest.VMID
		_, err = idem.Converge(ctx, newRun(r.env, removal, r.rules), r.env.Options(nil))
	}
	if err != nil && pve.KindOf(err) != pve.NotFound {
		r.notes.add("the failed restore may have left an empty VM %d, and that could not be removed: %v", a.Guest.VMID, err)
	}
}
