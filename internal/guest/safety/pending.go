package safety

import (
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
)

// guardPendingChanges is for a step that makes PVE apply everybody's pending changes. It needs `pending_deletes`
// for a destruction that the task does not ask for, and warns of other changes that are not the task's.
func guardPendingChanges(g *Gate, op *model.Op) {
	if !op.Has(model.ApplyPending) || g.shutsDownToDestroy() {
		return
	}
	guest := g.guest
	for _, key := range guest.PendingKeys() {
		if op.Writes(key) {
			continue
		}
		path := g.task.Path(key)
		// A start or stop gets past a deletion that PVE cannot carry out, but a write fails half way.
		if names := guest.BlockingSnapshots(key); len(names) > 0 && !op.Has(model.Start, model.Stop, model.TakeBackup) {
			g.Refuse(path, "its deletion is pending, but the snapshot %s has the volume, so PVE fails every write to the stopped VM; "+
				"list the slot to keep it, or delete the snapshot with idem.pve.snapshot", names[0])
		}
		switch destroys := guest.Deletes[key] && volume.IsSlot(key) && !g.history.Write(key); {
		case destroys && (g.task.Volumes[key].State != volume.Absent || !g.task.Empties(guest, key)):
			needAllow(op, task.AllowPendingDeletes, path+": its deletion is pending, and this task would make PVE carry that out "+
				"and destroy the volume; list the slot to keep it, or revert the deletion in PVE")
		case !destroys && !op.Has(model.Rollback) && key != guest.Traits.SelfEditedKey && !g.task.AsksForPending(guest, key):
			g.WarnOfForeignChange(path)
		}
	}
}

// WarnOfForeignChange says that a step applies somebody else's pending change of an option.
func (g *Gate) WarnOfForeignChange(path string) {
	g.Warn("%s has a pending change that this task did not ask for, which PVE applies along with ours", path)
}
