package safety

import (
	"cmp"
	"maps"
	"slices"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// guardUnusedSlots refuses a plan that puts a volume into an unusedN which the task destroys, at once or when a detach
// that it asks for takes effect. This run or the next would destroy a volume that was meant to stay.
func guardUnusedSlots(g *Gate) {
	slots := slices.DeleteFunc(idem.Keys(g.task.Volumes), func(slot string) bool {
		return !volume.IsUnused(slot) || g.task.Volumes[slot].State == volume.Present
	})
	if len(slots) == 0 {
		return
	}
	later := g.guest.Copy()
	maps.DeleteFunc(later.Deletes, func(slot string, _ bool) bool {
		if w, named := g.task.Volumes[slot]; named {
			return w.State != volume.Detached
		}
		return !g.task.Empties(g.guest, slot)
	})
	later.Apply(model.Effect{Kind: model.ApplyPending})
	observed := model.Existing(later.Traits, later.Observed, later.Answers)
	replaced := replacedVolumes(observed, later)
	for _, slot := range slots {
		w, id := g.task.Volumes[slot], pve.VolumeID(later.Current[slot])
		if id == "" && len(replaced) > 0 && slices.Contains(g.candidateUnusedSlots(observed, later), slot) {
			id = replaced[0]
		}
		switch at := cmp.Or(w.Path, "slot"); {
		case id == "" || w.Volume != "" && w.Volume != id:
		case slices.Contains(replaced, id):
			g.Refuse(at, "%s is being replaced by a pending change and may become %s, which this task destroys; "+
				"take %[2]s out of the task until that change has taken effect", id, slot)
		default:
			g.Refuse(at, "%s is being detached and would become %s, which this task destroys; "+
				"give its own slot `state: absent` if you mean that, or take %[2]s out of the task", id, slot)
		}
	}
}

// replacedVolumes returns the volumes that become unused because another is pending in their slot.
func replacedVolumes(observed, later *model.State) []pve.VolumeID {
	if observed == nil {
		return nil
	}
	var ids []pve.VolumeID
	for _, slot := range idem.Keys(observed.Pending) {
		if id := observed.InEffect(slot).ID; observed.IsBeingReplaced(slot) && later.UnusedSlot(id) != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// candidateUnusedSlots lists where a replaced volume may land instead of the predicted unusedN.
// PVE parks every other volume that is edited in the lowest free one for a moment, which pushes it further up.
func (g *Gate) candidateUnusedSlots(observed, later *model.State) []string {
	edited := observed.PendingKeys()
	for _, op := range g.history {
		edited = append(edited, op.WrittenKeys()...)
	}
	slices.Sort(edited)
	edited = slices.DeleteFunc(slices.Compact(edited), func(key string) bool { return !volume.IsSlot(key) || volume.IsUnused(key) })
	return later.FreeUnusedSlots(len(edited) - 1)
}
