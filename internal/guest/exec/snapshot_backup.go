package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// lostTaskGrace is how long a task gets to show up in the node's list after the reply to its request was lost.
const lostTaskGrace = time.Second

// isSnapshotOrBackup reports whether a step makes, deletes or goes back to a snapshot or a backup. Each is one request and one task.
func isSnapshotOrBackup(op *model.Op) bool {
	return op.Has(model.TakeSnapshot, model.DeleteSnapshot, model.Rollback, model.TakeBackup, model.DeleteBackup)
}

// trySnapshotOrBackup takes such a step.
func (r *run) trySnapshotOrBackup(ctx context.Context, a *attempt) error {
	var err error
	switch {
	case a.Has(model.TakeBackup):
		err = r.backUp(ctx, a)
	case a.Has(model.Rollback):
		if err = r.sendOnce(ctx, a, "rollback"); err == nil {
			r.task.VMID = a.Guest.VMID          // the guest may have another name now
			err = r.awaitOwnTasks(ctx, a.Guest) // the start that follows
		}
	default:
		if err = r.send(ctx, a, a.Calls[0]); err != nil {
			err = r.handleTaskFailure(ctx, a, err)
		}
	}
	if err != nil {
		return err
	}
	return r.awaitEffects(ctx, a)
}

// backUp first waits for any other backup of the guest, which may be the one that the task wants.
// No lock shows one that is queued behind the backups of other guests.
func (r *run) backUp(ctx context.Context, a *attempt) error {
	isOvertaken := false
	err := r.reader.AwaitTasks(ctx, a.Guest.Node, func(task pve.UPID) bool {
		isRival := task.Type() == "vzdump" && cluster.WritesTo(task, a.Guest.VMID)
		isOvertaken = isOvertaken || isRival
		return isRival
	})
	switch {
	case err != nil:
		return r.explain(a, err)
	case isOvertaken:
		return &idem.Retry{Err: fmt.Errorf("%s: another task is backing %s up", a.Summary, a.Guest), Contended: true}
	}
	return r.sendOnce(ctx, a, "vzdump")
}

// sendOnce is for a step that no observation can tell to have happened. If its reply is lost,
// it looks for a new task of the guest whose type ends in taskType, and takes that one's outcome.
func (r *run) sendOnce(ctx context.Context, a *attempt, taskType string) error {
	list := func() ([]pve.UPID, error) {
		tasks, err := r.reader.Tasks(ctx, a.Guest.Node, pve.Params{"source": "all", "vmid": strconv.Itoa(a.Guest.VMID)})
		return slices.DeleteFunc(tasks, func(task pve.UPID) bool { return !strings.HasSuffix(task.Type(), taskType) }), err
	}
	earlier, err := list()
	if err != nil {
		return r.explain(a, err)
	}
	reply, err := r.env.Client.Do(ctx, a.Calls[0])
	if pve.KindOf(err) == pve.Uncertain && ctx.Err() == nil {
		cause := err
		err = cluster.Poll(ctx, lostTaskGrace, func() (bool, error) {
			tasks, err := list()
			if err != nil || len(tasks) == 0 || slices.Contains(earlier, tasks[0]) {
				return false, err
			}
			reply, err = r.env.Client.Wait(ctx, tasks[0])
			return true, err
		})
		if errors.Is(err, cluster.ErrTimeout) {
			return &idem.Retry{Err: r.explain(a, cause)}
		}
		if kind := pve.KindOf(err); kind == pve.Uncertain || kind == pve.Unsent {
			return fmt.Errorf("%w; see the tasks of %s before you run again (%w)", r.explain(a, cause), a.Guest, err)
		}
	}
	for _, warning := range reply.Warnings {
		r.notes.add("%s: %s", a.Summary, warning)
	}
	switch {
	case err != nil:
		return r.handleTaskFailure(ctx, a, err)
	case reply.Task == "": // vzdump answers OK and does nothing for a guest that has just left the node
		return &idem.Retry{Err: fmt.Errorf("%s: %s started no task, as %s is no longer there", a.Summary, a.Guest.Node, a.Guest)}
	}
	return nil
}

// handleTaskFailure is handleFailure for a task that a rival may have made needless, or that may have left its lock behind.
func (r *run) handleTaskFailure(ctx context.Context, a *attempt, err error) error {
	failure, _ := errors.AsType[*pve.Error](err)
	if failure == nil || failure.Task == "" || !cluster.IsRefusal(err) || ctx.Err() != nil {
		return r.handleFailure(ctx, a, err, false)
	}
	r.reader.Cache.ForgetAll()
	if r.isNeedless(ctx, a) {
		return &idem.Retry{Err: r.explain(a, err)}
	}
	if a.before != nil {
		if now, _ := r.reader.ReadGuest(ctx, a.Guest); now != nil {
			if r.finder.last = now; now.Lock != "" {
				return fmt.Errorf("%w; %s", r.explain(a, err), now.LockedMessage())
			}
		}
	}
	return r.handleFailure(ctx, a, err, false)
}

// isNeedless reports whether the snapshot or backup of a failed step is by now as the step was to leave it.
func (r *run) isNeedless(ctx context.Context, a *attempt) bool {
	switch e := a.Effects[0]; e.Kind {
	case model.TakeSnapshot, model.DeleteSnapshot:
		snapshots, err := cluster.SnapshotListOf(a.Guest, "").Read(ctx, r.reader)
		snapshot, exists := snapshots.Find(e.Value)
		return err == nil && snapshot.Unfinished == "" && exists == (e.Kind == model.TakeSnapshot)
	case model.DeleteBackup:
		backups, err := cluster.BackupsOf(a.Guest, e.Backup.Volume.Storage()).Read(ctx, r.reader)
		return err == nil && !slices.ContainsFunc(backups, func(b cluster.Backup) bool { return b.Volume == e.Backup.Volume })
	}
	return false
}
