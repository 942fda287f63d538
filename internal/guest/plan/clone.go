package plan

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// transitMark is the last line of a clone's description until it has reached its node. PVE clones onto another
// node only through shared storage, so others are cloned in place and migrated. A run that is killed in between
// leaves this line, by which the next one tells the clone from a guest that somebody moved on purpose.
const transitMark = "idem.pve: this clone is on its way to another node."

// descriptionWithoutTransitMark also reports whether the description had that line.
func (b *Builder) descriptionWithoutTransitMark() (string, bool) {
	text, marked := strings.CutSuffix(strings.TrimSpace(b.Guest().Value("description")), transitMark)
	return strings.TrimSpace(text), marked && b.Task.Clone != nil
}

func (b *Builder) planClone(c *Creation) {
	t, clone := b.Task, b.Task.Clone
	op := model.Op{
		Action: model.ActionClone, Summary: "clone " + t.Label(), Changes: []idem.Change{{Path: "clone.source", After: clone.Str("source")}},
		Needs: []model.Need{{Option: "clone", Privilege: "VM.Allocate", Paths: c.ACLPaths}}, Effects: []model.Effect{{Kind: model.Create}},
	}
	source, ok := b.cloneSource()
	if !ok {
		return
	}
	if source == nil {
		b.assumeGuest()
		b.Add(op)
		return
	}
	node := b.nodeForNew(source.Node)
	if node == "" {
		return
	}
	g := b.draftGuest(source.Node)
	if g.CopiedFrom = source.Observed; !b.copyConfig(source) {
		return
	}
	full := clone.Bool("full") || !clone.Has("full") && !source.IsTemplate()
	b.checkClone(source, full)
	params := c.Params
	params["newid"] = strconv.Itoa(g.VMID)
	for _, name := range []string{"full", "storage", "format", "snapname"} {
		if clone.Has(name) {
			params[name] = clone.Str(name)
		}
	}
	if t.Name != "" {
		params[t.Traits.NameKey], g.Current[t.Traits.NameKey] = t.Name, t.Name
		op.Changes = append(op.Changes, idem.Change{Path: "name", After: t.Name})
	}
	if node != source.Node {
		b.routeClone(params, node, full)
	}
	if params["storage"] != "" {
		b.checkStorage("clone.storage", g.Node, params["storage"], params["format"])
	}
	b.copyVolumes(params["storage"], params["format"], full)
	op.Calls, op.Source = []pve.Call{{Method: http.MethodPost, Path: source.Path("clone"), Params: params}}, &source.Guest
	b.Add(op)
}

// cloneSource returns the source, or nil if a preview must do without. ok is false if we cannot tell.
func (b *Builder) cloneSource() (source *model.State, ok bool) {
	t, ref := b.Task, b.Task.Clone.Str("source")
	if ref == option.Unknown {
		return nil, true
	}
	found, err := cluster.FinishedGuest(t.Traits.Type, ref, t.Node).Ask(b.Answers)
	if err == nil && found == nil {
		b.Missing("clone.source", "there is no %s %s that this login may see; check the name and VM.Audit", t.Noun(), ref)
	}
	return model.Existing(t.Traits, found, b.Answers), b.Require("clone.source", err)
}

// copyConfig gives the draft the config of the source or its snapshot, less what is the source's alone.
// It returns false if the snapshots cannot be read.
func (b *Builder) copyConfig(source *model.State) bool {
	config := source.Current
	if name := b.Task.Clone.Str("snapname"); name != "" {
		snapshots, err := source.Snapshots()
		switch {
		case !b.Require("clone.snapname", err):
			return false
		case snapshots[name] == nil:
			b.Missing("clone.snapname", "%s has no snapshot %s; it has [%s]", source.Guest, name, strings.Join(idem.Keys(snapshots), ", "))
		default:
			config = snapshots[name]
		}
	}
	for key, value := range config {
		if slices.Contains(task.InternalKeys, key) || volume.IsUnused(key) || strings.TrimSpace(value) == "" {
			continue
		}
		if _, row := b.Task.Locate(key); row.Fields.Find("mac") != nil {
			fields := b.Task.Fields(key, value)
			fields[row.Fields.Find("mac").PVEKey()] = option.Unknown
			value, _ = fields.Format(row.BareKey())
		}
		b.Guest().Current[key] = value
	}
	return true
}

// checkClone refuses a clone that PVE would.
func (b *Builder) checkClone(source *model.State, full bool) {
	g, clone := b.Guest(), b.Task.Clone
	b.checkAwake("clone.source", source.Guest)
	if !full && !source.IsTemplate() {
		b.Missing("clone.full", "%s is no template, so it has no linked clones; say `full: true`", source.Guest)
	}
	for _, name := range []string{"storage", "format"} {
		if !full && clone.Has(name) {
			b.Refuse("clone."+name, "has no effect on a linked clone, which stays with its template; say `full: true`, or remove it")
		}
	}
	switch {
	case !source.IsUp() || clone.Has("snapname"):
	case !g.Traits.ClonesWhileRunning:
		b.Missing("clone.source", "%s runs, and PVE then clones only a snapshot; stop it, or give `snapname`", source.Guest)
	case source.Current["tpmstate0"] != "":
		b.Missing("clone.source", "%s runs, and PVE then cannot copy its TPM's state; stop it, or give `snapname`", source.Guest)
	}
	for _, slot := range g.Slots() {
		switch v := g.VolumeIn(slot); {
		case v.IsCD() || v.ID.IsCloudInit() || slot == "tpmstate0": // never linked
		case v.IsPath():
			b.Refuse("clone.source", "PVE cannot clone %s, whose %s is %s on the node; remove that from the source", source.Guest, slot, v.ID)
		case !full && source.IsTemplate() && !b.canLink(slot, v):
			b.Refuse("clone.full", "the storage %s makes no linked clone of %s; say `full: true`", v.Storage(), v.ID)
		}
	}
}

// canLink reports whether a template's volume can back a linked clone. On file storage
// that is a qcow2 image, which a container cannot mount.
func (b *Builder) canLink(slot string, v volume.Volume) bool {
	storageType := b.storageType(v.Storage())
	return storageType != "lvm" && (!volume.IsMount(slot) || !volume.KeepsFiles(storageType))
}

// routeClone gets the clone to another node than its source's: at once if all storage is shared, else by a migration.
func (b *Builder) routeClone(params pve.Params, node string, full bool) {
	g := b.Guest()
	storages, ok := b.storages("node", g.Node)
	if !ok {
		return
	}
	isLocal := func(storage string) bool { return storage != "" && !storages[storage].Shared }
	if !isLocal(params["storage"]) && !slices.ContainsFunc(g.Slots(), func(slot string) bool { return isLocal(g.VolumeIn(slot).Storage()) }) {
		params["target"], g.Node = node, node
		return
	}
	if !full {
		b.Refuse("node", "a linked clone cannot leave %s, where its template is on local storage; "+
			"say `clone.full: true`, or keep a template of that name on %s", g.Node, node)
	}
	if _, here := storages[params["storage"]]; !here {
		delete(params, "storage") // the migration takes the volumes there
	}
	params["description"] = strings.TrimSpace(strings.TrimSpace(g.Current["description"]) + "\n\n" + transitMark)
	g.Current["description"] = params["description"]
}

// copyVolumes gives each volume of the draft a name that only the apply can know.
func (b *Builder) copyVolumes(storage, format string, full bool) {
	g := b.Guest()
	for _, slot := range g.Slots() {
		v := g.VolumeIn(slot)
		if v.IsCD() || v.Storage() == "" {
			continue
		}
		if _, noted := v.Size(); !noted && !v.ID.IsCloudInit() { // a borrowed mount may have no size in its config
			if info, err := cluster.Volume(g.CopiedFrom.Node, v.ID).Ask(b.Answers); err == nil {
				g.Current[slot] = b.volumeText("clone.source", v.With("size", sizeText(info.Size)))
			}
		}
		target, format := cmp.Or(storage, v.Storage()), format
		if !full && strings.Contains(v.ID.Name(), ".") {
			format = "qcow2" // a linked clone on file storage
		}
		g.Rename(slot, target, b.formatAfterCopy(v, target, format))
	}
}

// isLinkedClone reports whether a slot's volume has a template's as its base.
// LVM-thin does not show that in the ID, so there the task's `clone` decides.
func (b *Builder) isLinkedClone(slot string, v volume.Volume) bool {
	if v.ID.Base() != "" {
		return true
	}
	t := b.Task
	asksForLink := t.Clone != nil && !t.Clone.Bool("full") && (t.Clone.Has("full") || b.History().HasAction(model.ActionClone))
	if !asksForLink || v.ID.IsCloudInit() || !v.IsFuture() && b.storageType(v.Storage()) != "lvmthin" {
		return false
	}
	source, _ := cluster.FinishedGuest(t.Traits.Type, t.Clone.Str("source"), t.Node).Ask(b.Answers)
	return source != nil && source.Current["template"] == "1" && source.Current[slot] != ""
}
