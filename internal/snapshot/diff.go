package snapshot

import (
	"cmp"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/container"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
)

// rollbackChanges returns what a rollback does to the config, in the options of the guest's module.
func rollbackChanges(b *plan.Builder, back model.Effect) []idem.Change {
	before, after := b.Guest(), b.Guest().Copy()
	after.Apply(back)
	var changes []idem.Change
	for _, key := range idem.Keys(before.Current, after.Current) {
		// PVE gives the VM a new generation ID in any case.
		if key != "vmgenid" && !slices.Contains(task.InternalKeys, key) {
			changes = append(changes, keyChanges(b.Task, key, before.Current[key], after.Current[key])...)
		}
	}
	if before.Type == cluster.LXC {
		changes = append(changes, rawChanges(b, back.Value)...)
	}
	for _, path := range b.Task.PendingPaths(before, before.PendingKeys()) {
		changes = append(changes, idem.Change{Path: path, Before: "(a pending change)", After: "(dropped)"})
	}
	return changes
}

func rawChanges(b *plan.Builder, snapshot string) []idem.Change {
	before, err := cluster.RawLinesOf(b.Guest().Observed, "").Ask(b.Answers)
	after, snapshotErr := cluster.RawLinesOf(b.Guest().Observed, snapshot).Ask(b.Answers)
	if !b.Require("name", cmp.Or(err, snapshotErr)) {
		return nil
	}
	return container.RawChanges(before, after)
}

func keyChanges(t *task.Task, key, before, after string) []idem.Change {
	path, row := t.Locate(key)
	switch {
	case before == after || row.Fields == nil && row.Equal(after, before):
		return nil
	case row.Fields == nil:
		return []idem.Change{row.Change(path, cmp.Or(before, row.Implied), cmp.Or(after, row.Implied))}
	}
	changes := row.FieldChanges(path, t.Fields(key, before), t.Fields(key, after))
	if !volume.IsSlot(key) {
		return changes
	}
	was, _ := volume.Parse(before)
	if will, _ := volume.Parse(after); was.Props["size"] != will.Props["size"] {
		changes = append(changes, idem.Change{Path: path + ".size", Before: was.Props["size"], After: will.Props["size"]})
	}
	return changes
}
