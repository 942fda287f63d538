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

func (b *Builder) planClone(c *Creation) {
	t, clone := b.Task, b.Task.Clone
	op := model.Op{
		Action: model.ActionClone, Summary: "clone " + t.Label(), Effects: []model.Effect{{Kind: model.Create}},
		Needs: append([]model.Need{{Option: "clone", Privilege: "VM.Allocate", Paths: c.ACLPaths}}, c.Needs...),
	}
	source, ok := b.cloneSource()
	if !ok {
		return
	}
	if source == nil {
		b.assumeGuest()
		op.Changes = append(b.cloneChanges(nil, clone.Str("storage"), clone.Str("format")), c.Changes...)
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
	full := b.isFullClone(source)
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
	}
	if node != source.Node {
		b.routeClone(params, node, full)
	}
	if params["storage"] != "" {
		b.checkStorage("clone.storage", g.Node, params["storage"], params["format"])
		b.checkLiveClone(source, params["storage"])
	} else if full {
		b.checkFormatInPlace(task.Known(params["format"]))
	}
	b.copyVolumes(params["storage"], params["format"], full)
	op.Changes = append(b.cloneChanges(source, strings.Join(storagesOf(g), ", "), params["format"]), c.Changes...)
	op.Calls, op.Source = []pve.Call{{Method: http.MethodPost, Path: source.Path("clone"), Params: params}}, &source.Guest
	b.Add(op)
}

// isFullClone is false for a linked clone, which PVE makes of a template unless it is told otherwise.
func (b *Builder) isFullClone(source *model.State) bool {
	if clone := b.Task.Clone; clone.Has("full") {
		return clone.Bool("full")
	}
	return !source.IsTemplate()
}

// cloneChanges describes a clone for a reviewer, as far as it is known. source is nil if a preview has to assume it.
func (b *Builder) cloneChanges(source *model.State, storage, format string) []idem.Change {
	clone, full := b.Task.Clone, "false (a linked clone)"
	switch {
	case source == nil && !clone.Has("full"):
		full = "false (a linked clone, if the source is a template)"
	case b.isFullClone(source):
		full = "true"
	}
	return slices.DeleteFunc([]idem.Change{
		{Path: "clone.source", After: clone.Str("source")},
		{Path: "clone.snapname", After: clone.Str("snapname")},
		{Path: "clone.full", After: full},
		{Path: "clone.storage", After: storage},
		{Path: "clone.format", After: format},
		{Path: "name", After: b.Task.Name},
		{Path: "node", After: b.Guest().Node},
	}, func(c idem.Change) bool { return c.After == "" })
}

// storagesOf returns the sorted storages of a guest's volumes.
func storagesOf(g *model.State) []string {
	ids := map[string]bool{}
	for _, slot := range g.Slots() {
		if v := g.VolumeIn(slot); isOnStorage(v) {
			ids[v.Storage()] = true
		}
	}
	return idem.Keys(ids)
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
		case b.Answers.AwaitsSnapshot(source.Guest, name): // it will hold the config that the source has
		case snapshots[name] == nil:
			b.Missing("clone.snapname", "%s has no snapshot %s; it has [%s]", source.Guest, name, strings.Join(idem.Keys(snapshots), ", "))
		default:
			config, b.Guest().CopiedSnapshot = snapshots[name], name
		}
	}
	for key, value := range config {
		if !slices.Contains(task.InternalKeys, key) && !volume.IsUnused(key) && strings.TrimSpace(value) != "" {
			b.Guest().Current[key] = value
		}
	}
	b.renewMACs()
	return true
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
		target := cmp.Or(storage, v.Storage())
		after := b.formatAfterCopy(v, target, format)
		if !full && strings.Contains(v.ID.Name(), ".") && !b.isAlwaysCopied(slot, v) {
			after = b.formatAfterCopy(v, target, "qcow2") // a linked clone on file storage
		}
		g.Rename(slot, target, after)
		if v.ID.IsCloudInit() {
			b.noteCloudInitCopy(slot, after)
		}
	}
}

// isAlwaysCopied reports whether even a linked clone gets a copy of a volume.
func (b *Builder) isAlwaysCopied(slot string, v volume.Volume) bool {
	return v.ID.IsCloudInit() || slot == "tpmstate0" && b.copiesTPMState()
}

// copiesTPMState reports whether PVE may copy a TPM's state for a linked clone. It does since an update of 8.3, qemu-server 8.3.3.
func (b *Builder) copiesTPMState() bool { return !b.IsOlderThan("8.3") }

// noteCloudInitCopy records the format of the clone's cloud-init drive, on which it depends where that can go.
func (b *Builder) noteCloudInitCopy(slot, format string) {
	g := b.Guest()
	v := g.VolumeIn(slot)
	g.Current[slot] = b.volumeText("clone.source", v.With("format", format))
	if cmp.Or(b.cloudInitFormat(v.Storage()), format) != format {
		b.Warn("clone: PVE 9.2 fails to copy a cloud-init drive as %s to the LVM storage %s; "+
			"if it does, give the source a raw one, or say `format: raw`", format, v.Storage())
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
	if !asksForLink || v.ID.IsCloudInit() || !v.IsFuture() && b.storage(v.Storage()).Type != "lvmthin" {
		return false
	}
	source, _ := cluster.FinishedGuest(t.Traits.Type, t.Clone.Str("source"), t.Node).Ask(b.Answers)
	return source != nil && source.Current["template"] == "1" && source.Current[slot] != ""
}
