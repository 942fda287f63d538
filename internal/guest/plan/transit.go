package plan

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// PVE makes a clone on its source's node, and hands it to another only if all its storage is shared. Any other
// clone is in transit for a while: it is migrated, and its volumes are moved to a storage that only its node has.

// transitMark is the last line of the description of a clone in transit. A run that is killed on the way
// leaves this line, by which the next one tells the clone from a guest that somebody moved on purpose.
const transitMark = "idem.pve: this clone is on its way to another node."

// descriptionWithoutTransitMark also reports whether the description had that line.
func (b *Builder) descriptionWithoutTransitMark() (string, bool) {
	text, marked := strings.CutSuffix(strings.TrimSpace(b.Guest().Value("description")), transitMark)
	return strings.TrimSpace(text), marked && b.Task.Clone != nil
}

func (b *Builder) isInTransit() bool {
	_, marked := b.descriptionWithoutTransitMark()
	return marked
}

// routeClone adapts the request for a clone that is to be on another node than its source.
func (b *Builder) routeClone(params pve.Params, node string, full bool) {
	g := b.Guest()
	here, knowsHere := b.storages("node", g.Node)
	there, knowsThere := b.storages("node", node)
	if !knowsHere || !knowsThere {
		return
	}
	_, isHere := here[params["storage"]]
	movesLater := params["storage"] != "" && !isHere
	if movesLater {
		b.checkStorage("clone.storage", node, params["storage"], params["format"])
		delete(params, "storage")
		delete(params, "format")
	}
	staysBehind := func(storage string) bool { return storage != "" && !there[storage].Shared }
	migrates := staysBehind(params["storage"]) || slices.ContainsFunc(g.Slots(), func(slot string) bool { return staysBehind(g.VolumeIn(slot).Storage()) })
	if !migrates {
		params["target"], g.Node = node, node
	} else if !full {
		b.Refuse("node", "a linked clone cannot leave %s, where its template is on local storage; "+
			"say `clone.full: true`, or keep a template of that name on %s", g.Node, node)
	}
	if migrates || movesLater {
		params["description"] = strings.TrimSpace(strings.TrimSpace(g.Current["description"]) + "\n\n" + transitMark)
		g.Current["description"] = params["description"]
	}
}

// transitStorage returns the storage that the migration of a clone in transit takes its local volumes to. It is ""
// if PVE may not send them to the clone's own storage but can to storages of the same name, from which they move later.
func (b *Builder) transitStorage(node string) string {
	storage := b.Task.Clone.Str("storage")
	there, _ := b.storages("node", node)
	local := b.localVolumes()
	fitsAtOnce := volume.TransfersAreKnown(there[storage].Type) &&
		!slices.ContainsFunc(local, func(l localVolume) bool { return !b.mayTransfer(l, there[storage]) })
	fitsAsItIs := !slices.ContainsFunc(local, func(l localVolume) bool {
		same, exists := there[l.Storage()]
		return !exists || !b.mayTransfer(l, same)
	})
	if !fitsAtOnce && fitsAsItIs {
		return ""
	}
	return storage
}

// finishTransit moves the volumes that the way to the node has left on another storage than the clone's, or in another format.
func (b *Builder) finishTransit() {
	t, g := b.Task, b.Guest()
	if !b.isInTransit() || task.Known(t.Clone.Str("storage")) == "" || b.Err() != nil {
		return
	}
	entries := map[string]volume.Want{}
	for _, w := range b.wantedVolumes() {
		entries[w.Slot] = w
	}
	for _, slot := range g.Slots() {
		v, entry := g.VolumeIn(slot), entries[slot]
		if !isOnStorage(v) || !g.Owns(v) || entry.Storage != "" || v.Storage() == t.Args.Sub("migrate").Str("target_storage") {
			continue
		}
		w := volume.Want{Slot: slot, Path: "clone", Storage: t.Clone.Str("storage")}
		if !v.ID.IsCloudInit() && slot != "tpmstate0" && !volume.IsUnused(slot) {
			w.Format = cmp.Or(entry.Format, t.Clone.Str("format"))
		}
		b.move(w, "clone.storage")
	}
}
