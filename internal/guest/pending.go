package guest

import (
	"slices"

	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planRescue cancels the pending deletion of each volume that the task wants kept, before any step lets PVE carry it out.
func (p *planner) planRescue() {
	var edits []edit
	for _, slot := range idem.Keys(p.guest.Deletes) {
		w, named := p.volumes[slot]
		if named && (w.State == volume.Present || w.State == volume.Detached && p.guest.Deletes[slot]) {
			path, _ := p.kind.locate(slot)
			edits = append(edits, edit{key: slot, path: path, revert: true, privilege: "VM.Config.Disk",
				changes: []idem.Change{{Path: path + ".state", Before: "absent (pending)", After: volume.Present}}})
		}
	}
	p.update(edits, write{})
}

// planReverts drops the pending value of each key that the task removes from a container.
// PVE would keep it beside the deletion, and bring the key back at the next start.
func (p *planner) planReverts() {
	if p.kind.isVM() || len(p.guest.Pending) == 0 {
		return
	}
	settings := p.settingEdits()
	var edits []edit
	for _, key := range idem.Keys(p.guest.Pending) {
		path, row := p.kind.locate(key)
		w, named := p.volumes[key]
		if named && w.State != volume.Present && !p.leavesAlone(key) || !named && p.kind.isSlot(key) && p.prunes(key) ||
			slices.ContainsFunc(settings, func(e edit) bool { return e.key == key && e.send == "" && !e.revert }) {
			edits = append(edits, edit{key: key, path: path, revert: true, privilege: row.Privilege,
				changes: []idem.Change{{Path: path, Before: "(a pending change)", After: "(dropped)"}}})
		}
	}
	p.update(edits, write{})
}

// planSettle has PVE apply a stopped VM's pending disks, where a later step would act on the one in effect instead.
func (p *planner) planSettle() {
	g := p.guest
	if !p.kind.isVM() || g.isUp() {
		return
	}
	var edits []edit
	for _, slot := range p.slots() {
		_, named := p.volumes[slot]
		_, replaced := g.replaced(slot)
		renamed := p.args.Bool("template") && !g.isTemplate() && g.Pending[slot] != ""
		if renamed || replaced && (named && !p.leavesAlone(slot) || !named && p.prunes(slot)) {
			path, row := p.kind.locate(slot)
			edits = append(edits, edit{key: slot, path: path, send: g.Pending[slot], result: g.Pending[slot], privilege: "VM.Config.Disk",
				changes: fieldChanges(path, row, p.fieldsOf(slot, g.Current[slot]), p.fieldsOf(slot, g.Pending[slot]))})
			if replaced || !p.owns(slot) {
				p.warnForeign(path)
			}
		}
	}
	p.update(edits, write{})
}

// applyPending predicts that PVE applies what is pending on g.
func (p *planner) applyPending(g *State) {
	for _, key := range idem.Keys(g.Deletes) {
		switch {
		case !g.Deletes[key]:
			g.remove(key)
		case len(p.blockers(g, key)) > 0:
			continue
		default:
			delete(g.Current, key)
		}
		delete(g.Deletes, key)
	}
	for _, key := range idem.Keys(g.Pending) {
		value := g.Pending[key]
		if _, replaced := g.replaced(key); p.kind.isSlot(key) && replaced {
			g.remove(key)
		}
		if v, err := g.volumeIn(key); p.kind.isSlot(key) && err == nil && v.IsFuture() {
			value, _ = v.Text()
		}
		g.Current[key] = value
	}
	clear(g.Pending)
}

// blockers returns the snapshots that keep PVE from carrying out the pending destruction of a slot's volume.
func (p *planner) blockers(g *State, key string) []string {
	if v, _ := g.volumeIn(key); g.Deletes[key] && p.kind.isVM() && p.kind.isSlot(key) && v.OwnedBy(g.VMID) {
		return p.snapshotsOf(v.ID, p.ownSnapshots(p.subject))
	}
	return nil
}

// beforeFlush is foreignPending for a write to a stopped VM, which fails half way if PVE cannot apply all that is pending.
func (p *planner) beforeFlush(except []string) []idem.Hazard {
	for _, key := range idem.Keys(p.guest.Deletes) {
		if names := p.blockers(p.guest, key); len(names) > 0 && !slices.Contains(except, key) {
			path, _ := p.kind.locate(key)
			p.refuse(path, "its deletion is pending, but the snapshot %s has the volume, so PVE fails every write to the stopped VM; "+
				"list the slot to keep it, or delete the snapshot", names[0])
		}
	}
	return p.foreignPending(except)
}

// foreignPending is for a step that makes PVE apply all pending changes, but for the given keys. It warns of
// those that are somebody else's, and returns a hazard for each that destroys a volume.
func (p *planner) foreignPending(except []string) []idem.Hazard {
	var hazards []idem.Hazard
	for _, key := range p.guest.pendingKeys() {
		if slices.Contains(except, key) {
			continue
		}
		path, _ := p.kind.locate(key)
		switch forced := p.guest.Deletes[key] && p.kind.isSlot(key); {
		case forced && !p.wrote(func(w *write) bool { return slices.Contains(w.keys, key) }):
			hazards = append(hazards, p.checkPendingDestruction(path, key)...)
		case !p.owns(key) && key != "boot":
			p.warnForeign(path)
		}
	}
	return hazards
}

func (p *planner) warnForeign(path string) {
	p.warn("%s has a pending change that this task did not ask for, which PVE applies along with ours", path)
}

// noteForestalled warns of a volume that was to be destroyed, and that somebody's pending detach has made an unusedN first.
func (p *planner) noteForestalled(w volume.Want) {
	began := p.live.began
	if began == nil || w.State != volume.Absent || p.wrote(func(own *write) bool { return slices.Contains(own.keys, w.Slot) }) {
		return
	}
	v, _ := began.volumeIn(w.Slot)
	if _, pending := began.Deletes[w.Slot]; pending && v.OwnedBy(began.VMID) && p.guest.unusedSlot(v.ID) != "" && p.otherThanDescribed(w, v) == "" {
		path, _ := p.kind.locate(w.Slot)
		p.warn("%s: its detach was pending and takes effect first, so %s is kept as an unusedN; to destroy it, give that slot `state: absent`", path, v.ID)
	}
}

// checkPendingDestruction holds a deletion that this run did not ask for to the rules of one that it does.
func (p *planner) checkPendingDestruction(path, slot string) []idem.Hazard {
	var hazards []idem.Hazard
	if p.volumes[slot].State != volume.Absent || p.leavesAlone(slot) {
		hazards = append(hazards, idem.Hazard{Name: hazardPendingDeletes, Reason: path +
			": its deletion is pending, and this task would make PVE carry that out and destroy the volume; " +
			"list the slot to keep it, or revert the deletion in PVE"})
	}
	v := p.volumeIn(slot)
	if !v.OwnedBy(p.guest.VMID) || v.ID.IsCloudInit() || len(p.blockers(p.guest, slot)) > 0 {
		return hazards
	}
	p.checkProtection(path, "losing a volume whose deletion is pending")
	return append(hazards, p.checkDestruction(path, slot, v)...)
}

// owns reports whether the pending change of a key is one that the task asks for.
func (p *planner) owns(key string) bool {
	g := p.guest
	if len(p.blockers(g, key)) > 0 {
		return false // no restart would apply it
	}
	_, row := p.kind.locate(key)
	before, after := g.Current[key], g.Value(key)
	var named pve.Props
	if s := p.settings[key]; s != nil {
		named = s.fields
	} else if w, ok := p.volumes[key]; ok {
		if p.leavesAlone(key) {
			return false
		}
		named = w.Options
	} else if before == "" && p.args.Sub("cloud_init").Has("storage") && p.kind.isSlot(key) {
		return p.volumeIn(key).ID.IsCloudInit()
	} else {
		return after == "" && slices.Contains(p.args.List("prune"), row.Name)
	}
	if before == "" || after == "" || row.Fields == nil {
		return true
	}
	return slices.ContainsFunc(differing(row, p.fieldsOf(key, before), p.fieldsOf(key, after)), func(field string) bool {
		_, ok := named[field]
		return ok
	})
}

// holdsBack reports whether a pending key may stay so: the guest runs, or did when this run wrote it.
func (p *planner) holdsBack(key string) bool {
	return p.guest.isUp() || slices.ContainsFunc(p.done, func(s idem.Step) bool { return slices.Contains(writeOf(s).keys, key) })
}

// pendingPaths returns the paths of what waits for a restart, among the keys that pass the test.
func (p *planner) pendingPaths(test func(key string) bool) []string {
	g, paths := p.guest, []string{}
	for _, key := range slices.DeleteFunc(g.pendingKeys(), func(key string) bool { return !test(key) }) {
		path, row := p.kind.locate(key)
		var changes []idem.Change
		if before, after := g.Current[key], g.Value(key); row.Fields != nil && before != "" && after != "" {
			was, will := p.fieldsOf(key, before), p.fieldsOf(key, after)
			if v, _ := g.volumeIn(key); v.IsFuture() {
				will["format"] = was["format"] // which only the prediction of a move puts there
			}
			changes = fieldChanges(path, row, was, will)
		}
		for _, change := range changes {
			paths = append(paths, change.Path)
		}
		if len(changes) == 0 {
			paths = append(paths, path)
		}
	}
	return paths
}
