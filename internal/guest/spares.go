package guest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// reviewSpares refuses a plan that puts a volume into an unusedN which the task destroys, at once or when
// a detach that it asks for takes effect. This run or the next would destroy a volume that was meant to stay.
func (p *planner) reviewSpares() {
	later := p.guest.copy()
	maps.DeleteFunc(later.Deletes, func(slot string, _ bool) bool {
		w, named := p.volumes[slot]
		return named && w.State != volume.Detached || !named && (!p.kind.isSlot(slot) || !p.prunes(slot))
	})
	p.applyPending(later)
	strays := p.strays(later)
	for _, slot := range idem.Keys(p.volumes) {
		w, id := p.volumes[slot], pve.VolumeID(later.Current[slot])
		if id == "" && len(strays) > 0 && slices.Contains(p.withinReach(later), slot) {
			id = strays[0]
		}
		switch at := cmp.Or(w.Path, "slot"); {
		case !volume.IsUnused(slot) || id == "" || w.Volume != "" && w.Volume != id:
		case slices.Contains(strays, id):
			p.refuse(at, "%s is being replaced by a pending change and may become %s, which this task destroys; "+
				"take %[2]s out of the task until that change has taken effect", id, slot)
		default:
			p.refuse(at, "%s is being detached and would become %s, which this task destroys; "+
				"give its own slot `state: absent` if you mean that, or take %[2]s out of the task", id, slot)
		}
	}
}

// strays returns the volumes that a pending replacement makes unused.
func (p *planner) strays(later *State) []pve.VolumeID {
	var ids []pve.VolumeID
	if g := p.live.guest; g != nil {
		for _, slot := range idem.Keys(g.Pending) {
			if old, replaced := g.replaced(slot); replaced && p.kind.isSlot(slot) && later.unusedSlot(old.ID) != "" {
				ids = append(ids, old.ID)
			}
		}
	}
	return ids
}

// withinReach returns the free unusedN that a stray may take instead of the one predicted:
// PVE parks each other volume that is edited in the lowest free one for a moment.
func (p *planner) withinReach(later *State) []string {
	edited := p.live.guest.pendingKeys()
	for _, step := range p.history() {
		edited = append(edited, writeOf(step).keys...)
	}
	slices.Sort(edited)
	edited = slices.DeleteFunc(slices.Compact(edited), func(key string) bool { return !p.kind.isSlot(key) || volume.IsUnused(key) })
	var free []string
	for n := 0; len(free) < len(edited)-1; n++ {
		if slot := "unused" + strconv.Itoa(n); later.Current[slot] == "" {
			free = append(free, slot)
		}
	}
	return free
}
