package guest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// inTransit is the last line of a clone's description until it has reached its node. PVE clones onto another
// node only through shared storage, so others are cloned in place and migrated; a run that is killed in between
// leaves this line, by which the next one tells the clone from a guest that somebody moved on purpose.
const inTransit = "idem.pve: this clone is on its way to another node."

// unmarked returns the description without the inTransit line, and whether it had one.
func (p *planner) unmarked() (string, bool) {
	text, marked := strings.CutSuffix(strings.TrimSpace(p.guest.Value("description")), inTransit)
	return strings.TrimSpace(text), marked && p.clone != nil
}

func (p *planner) planClone() {
	step := idem.Step{Action: "clone", Summary: "clone " + p.label(),
		Changes: []idem.Change{{Path: "clone.source", After: p.clone.Str("source")}}}
	source, ok := p.cloneSource()
	if !ok {
		return
	}
	if source == nil {
		p.assumeGuest()
		p.add(step, write{})
		return
	}
	node := p.placeNew(source.Node)
	if node == "" {
		return
	}
	p.guest = p.newState(source.Node)
	p.guest.origin = &source.Guest
	p.checkPool()
	if !p.copyConfig(source) {
		return
	}
	g, full := p.guest, p.clone.Bool("full") || !p.clone.Has("full") && !source.isTemplate()
	p.checkClone(source, full)
	params := optional(pve.Params{"newid": strconv.Itoa(p.live.freeID)}, p.clone, "full", "storage", "format", "snapname")
	if p.name != "" {
		params[p.kind.nameKey()], g.Current[p.kind.nameKey()] = p.name, p.name
		step.Changes = append(step.Changes, idem.Change{Path: "name", After: p.name})
	}
	if p.pool != "" {
		params["pool"] = p.pool
	}
	if node != source.Node {
		p.routeClone(params, node, full)
	}
	if params["storage"] != "" {
		p.checkStorage("clone.storage", g.Node, params["storage"], params["format"])
	}
	p.predictCopies(params["storage"], params["format"], full)
	p.add(step, write{
		creates: true, waitsOn: &source.Guest, blame: []blame{{"clone", "VM.Clone"}},
		calls: []pve.Call{{Method: http.MethodPost, Path: source.Path("clone"), Params: params}},
	})
}

// cloneSource returns the source, or nil if check mode must do without.
func (p *planner) cloneSource() (*State, bool) {
	ref := p.clone.Str("source")
	if ref == option.Unknown {
		return nil, true
	}
	source, err := p.other(p.kind.Type, ref, p.node)
	if !p.answered("clone.source", err) {
		return nil, false
	}
	if source == nil {
		p.prerequisite("clone.source", "there is no %s %s that this login may see; check the name and VM.Audit", p.kind.noun(), ref)
	}
	return source, true
}

// copyConfig predicts the clone's config: that of the source or its snapshot, less what is the source's alone.
func (p *planner) copyConfig(source *State) bool {
	config := source.Current
	if name := p.clone.Str("snapname"); name != "" {
		snapshots, err := p.snapshots(source.Guest)
		if !p.answered("clone.snapname", err) {
			return false
		}
		if snapshots[name] == nil {
			p.prerequisite("clone.snapname", "%s has no snapshot %s; it has [%s]", source.Guest, name, strings.Join(idem.Keys(snapshots), ", "))
		} else {
			config = map[string]string{}
			for key, value := range snapshots[name] {
				config[key], _ = cluster.Decode(key, string(value))
			}
		}
	}
	for key, value := range config {
		if slices.Contains(internalKeys, key) || volume.IsUnused(key) || strings.TrimSpace(value) == "" {
			continue
		}
		if _, row := p.kind.locate(key); row.Fields.Find("mac") != nil {
			fields := p.fieldsOf(key, value)
			fields[row.Fields.Find("mac").PVEKey()] = option.Unknown
			value, _ = fields.Format(row.BareKey())
		}
		p.guest.Current[key] = value
	}
	return true
}

func (p *planner) checkClone(source *State, full bool) {
	p.checkAwake("clone.source", source)
	if !full && !source.isTemplate() {
		p.prerequisite("clone.full", "%s is no template, so it has no linked clones; say `full: true`", source.Guest)
	}
	for _, name := range []string{"storage", "format"} {
		if !full && p.clone.Has(name) {
			p.refuse("clone."+name, "has no effect on a linked clone, which stays with its template; say `full: true`, or remove it")
		}
	}
	if !p.kind.isVM() && source.isUp() && !p.clone.Has("snapname") {
		p.prerequisite("clone.source", "%s runs, and PVE then clones only a snapshot; stop it, or give `snapname`", source.Guest)
	}
	if source.isUp() && source.Current["tpmstate0"] != "" && !p.clone.Has("snapname") {
		p.prerequisite("clone.source", "%s runs, and PVE then cannot copy its TPM's state; stop it, or give `snapname`", source.Guest)
	}
	for _, slot := range p.slots() {
		switch v := p.volumeIn(slot); {
		case v.IsCD() || v.ID.IsCloudInit() || slot == "tpmstate0": // never linked
		case v.IsPath():
			p.refuse("clone.source", "PVE cannot clone %s, whose %s is %s on the node; remove that from the source", source.Guest, slot, v.ID)
		case !full && source.isTemplate() && !p.canLink(v):
			p.refuse("clone.full", "the storage %s makes no linked clone of %s; say `full: true`", v.Storage(), v.ID)
		}
	}
}

// canLink reports whether a template's volume can back a linked clone. On file storage
// that is a qcow2 image, which a container cannot use.
func (p *planner) canLink(v volume.Volume) bool {
	storageType := p.storageType(v.Storage())
	return storageType != "lvm" && (p.kind.isVM() || !volume.KeepsFiles(storageType))
}

// routeClone gets the clone to another node than its source's: at once if all storage is shared, else by a migration.
func (p *planner) routeClone(params pve.Params, node string, full bool) {
	g := p.guest
	storages, err := p.storages(g.Node)
	if !p.answered("node", err) {
		return
	}
	isLocal := func(storage string) bool { return storage != "" && !storages[storage].Shared }
	if !isLocal(params["storage"]) && !slices.ContainsFunc(p.slots(), func(slot string) bool { return isLocal(p.volumeIn(slot).Storage()) }) {
		params["target"], g.Node = node, node
		return
	}
	if !full {
		p.refuse("node", "a linked clone cannot leave %s, where its template is on local storage; "+
			"say `clone.full: true`, or keep a template of that name on %s", g.Node, node)
	}
	if _, here := storages[params["storage"]]; !here {
		delete(params, "storage") // the migration takes the volumes there
	}
	params["description"] = strings.TrimSpace(strings.TrimSpace(g.Current["description"]) + "\n\n" + inTransit)
	g.Current["description"] = params["description"]
}

// predictCopies gives each volume of the clone a name that only the apply can know.
func (p *planner) predictCopies(storage, format string, full bool) {
	for _, slot := range p.slots() {
		v := p.volumeIn(slot)
		if v.IsCD() || v.Storage() == "" {
			continue
		}
		if _, noted := v.Size(); !noted && !v.ID.IsCloudInit() { // a borrowed mount may have no size in its config
			if size, err := p.volumeSize(p.guest.origin.Node, v.ID); err == nil {
				p.guest.Current[slot] = p.text("clone.source", v.With("size", sizeText(size)))
			}
		}
		kept := cmp.Or(format, v.Format())
		if !full && strings.Contains(v.ID.Name(), ".") {
			kept = "qcow2" // a linked clone on file storage
		}
		p.predictMove(slot, cmp.Or(storage, v.Storage()), kept)
	}
}

// isLinked reports whether a slot's volume leans on a template's. LVM-thin does not show it, so the task's word counts too.
func (p *planner) isLinked(slot string, v volume.Volume) bool {
	if v.ID.Base() != "" {
		return true
	}
	cloned := p.clone != nil && !p.clone.Bool("full") && (p.clone.Has("full") || p.did("clone"))
	if !cloned || v.ID.IsCloudInit() || !v.IsFuture() && p.storageType(v.Storage()) != "lvmthin" {
		return false
	}
	source, _ := p.other(p.kind.Type, p.clone.Str("source"), p.node)
	return source != nil && source.isTemplate() && source.Current[slot] != ""
}
