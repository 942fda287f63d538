package exec

import (
	"context"
	"slices"
	"time"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// undoTemporary is for a run that has failed. It starts a guest that the run has stopped for a change, protects one
// that it has unprotected, and reverts the destructions that it has left pending. It returns the steps that this took.
func (r *run) undoTemporary(ctx context.Context) []idem.Step {
	undo := r.task.NewTask(option.Values{})
	undo.State = task.Present
	for _, a := range r.attempts {
		for _, e := range a.Effects {
			switch {
			case e.Temporary && e.Kind == model.Stop:
				undo.State = task.Started
			case e.Temporary:
				undo.Settings[e.Key] = r.task.Settings[e.Key]
			case e.Kind == model.Destroy && !volume.IsUnused(e.Key) && !a.rejected && !a.before.Deletes[e.Key]:
				undo.Volumes[e.Key] = volume.Want{Slot: e.Key, State: volume.Present, IfThere: true, Options: pve.Props{}}
			default:
				continue
			}
			undo.VMID = a.Guest.VMID
		}
	}
	if undo.VMID == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	second := newRun(r.env, undo, r.rules)
	out, err := idem.Converge(ctx, second, r.env.Options(nil))
	if second.finder.last != nil {
		r.finder.last = second.finder.last
	}
	if err != nil {
		r.notes.add("guest %d may be stopped, unprotected or left with a pending deletion by this task, and that could not be undone: %v", undo.VMID, err)
	}
	return out.Steps
}

// noteLeftovers names each volume that a failed run may have detached and not destroyed, since no rerun can know of it.
func (r *run) noteLeftovers(steps []idem.Step) {
	done := opsOf(steps)
	for _, a := range r.attempts {
		for _, e := range a.Effects {
			if !e.ThenDestroy || !a.inDoubt && !slices.Contains(done, a.Op) {
				continue
			}
			isDestroyed := slices.ContainsFunc(done, func(op *model.Op) bool { return op.Action == model.ActionDelete && op.Slot == e.Key })
			if !isDestroyed && model.Existing(r.task.Traits, a.before, r.observation.Answers).OwnsData(e.Volume) {
				r.notes.add("%s was on its way out of %s and may still be there as an unusedN, which a rerun leaves alone; "+
					"if so, give that slot `state: absent`", e.Volume.ID, e.Key)
			}
		}
	}
}
