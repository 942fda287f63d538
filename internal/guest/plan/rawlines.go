package plan

import (
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/pkg/idem"
)

// EditRawLines adds the step that changes a container's raw lines, which act from its next start.
func (b *Builder) EditRawLines(edits []cluster.RawEdit, changes []idem.Change) {
	// PVE keeps no record that raw lines are pending, so a run that was killed between the write and a restart could not be finished.
	if t := b.Task; b.Guest().IsUp() && t.Allows(task.AllowRestart) && t.State != task.Restarted {
		b.planAgainStopped("lxc", "its raw lines to take effect")
		return
	}
	op := model.Op{Action: model.ActionUpdate, Changes: changes, RawEdits: edits}
	var keys []string
	for _, edit := range edits {
		keys, op.Effects = append(keys, edit.Key), append(op.Effects, model.Effect{Kind: model.SetOutside, Key: edit.Key})
	}
	op.Summary = "update " + strings.Join(keys, ", ")
	b.Add(op)
}

// pendingRawKeys returns the keys of the raw lines that this run writes and that the running container has not read.
func (b *Builder) pendingRawKeys() []string {
	var keys []string
	for _, op := range b.History() {
		if op.Has(model.Start, model.Stop) {
			keys = nil
		}
		for _, edit := range op.RawEdits {
			if op.Guest.IsUp() && !slices.Contains(keys, edit.Key) {
				keys = append(keys, edit.Key)
			}
		}
	}
	return keys
}
