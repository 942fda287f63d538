package safety

import (
	"maps"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// guardDowntime needs `restart` for a shutdown that the task does not ask for.
func guardDowntime(_ *Gate, op *model.Op) {
	for _, e := range op.Effects {
		if e.Kind == model.Stop && !e.Asked {
			needAllow(op, task.AllowRestart, e.Reason)
		}
	}
}

// guardStart checks what a start needs, named by the task or not, so that no guest is shut down that cannot come back.
// A migration is held to the same, as far as the old node had it, since the next start would fail on the new one.
func guardStart(g *Gate) {
	planned, guest := g.Planned(), g.guest
	starts, migrates := planned.Has(model.Start), planned.Has(model.Migrate) && guest.Exists()
	if !starts && !migrates {
		return
	}
	isLacking := func(lacks func(node string) bool) bool {
		return lacks(guest.Node) && (starts || !lacks(guest.Observed.Node))
	}
	files := g.filesToStart(!migrates)
	for _, path := range idem.Keys(files) {
		if id := files[path]; id.Valid() && isLacking(func(node string) bool { return guest.Answers.Lacks(node, id) }) {
			g.Missing(path, "%s is not on node %s, so the %s could not start; check the name, or put it there with idem.pve.file",
				id, guest.Node, g.task.Noun())
		}
	}
	if planned.Has(model.Stop) && !migrates {
		g.checkOwnVolumesExist()
	}
	for _, key := range guest.Keys() {
		if option.SlotPrefix(key) != "net" {
			continue
		}
		bridge := task.Known(g.task.Fields(key, guest.Value(key))["bridge"])
		if bridge == "" || !isLacking(func(node string) bool { return guest.Answers.LacksBridge(node, bridge) }) {
			continue
		}
		const text = "node %s has no such bridge as %s, so the %s could not start; check the name, or add the bridge"
		// PVE does not list a bridge that was made behind its back, so a start that risks nothing is tried all the same.
		if path := g.task.Path(key) + ".bridge"; planned.Has(model.Stop) || migrates {
			g.Missing(path, text, guest.Node, bridge, g.task.Noun())
		} else {
			g.Warn("%s: "+text, path, guest.Node, bridge, g.task.Noun())
		}
	}
}

// checkOwnVolumesExist is for a restart. A running guest keeps a volume open that somebody has deleted, and loses its data when it stops.
func (g *Gate) checkOwnVolumesExist() {
	guest := g.guest
	for _, slot := range guest.Slots() {
		v, _ := volume.Parse(guest.Value(slot))
		if v.IsFuture() || volume.IsUnused(slot) || !guest.OwnsData(v) {
			continue
		}
		if _, err := cluster.Volume(guest.Node, v.ID).Ask(guest.Answers); cluster.IsRefusal(err) && pve.KindOf(err) != pve.Denied {
			g.Missing(g.task.Path(slot), "%s is not on node %s, so the %s could not start; save its data while it runs, and detach the slot (%v)",
				v.ID, guest.Node, g.task.Noun(), err)
		}
	}
}

// filesToStart returns, by option, the files and volumes that a start opens and that others may have removed.
// What the plan itself puts into a slot is checked where it does so, and so are the volumes of a migration.
func (g *Gate) filesToStart(withVolumes bool) map[string]pve.VolumeID {
	guest := g.guest
	files := map[string]pve.VolumeID{"hookscript": pve.VolumeID(guest.Value("hookscript"))}
	if g.task.Snippets != nil {
		maps.Copy(files, g.task.Snippets(guest))
	}
	for _, slot := range guest.Slots() {
		v, _ := volume.Parse(guest.Value(slot))
		isInherited := !g.Planned().Write(slot) && (guest.Exists() || guest.RestoredFrom != nil)
		if withVolumes && isInherited && v.ID.Valid() && !v.IsFuture() && !volume.IsUnused(slot) && !guest.Owns(v) {
			files[g.task.Path(slot)] = v.ID
		}
	}
	return files
}
