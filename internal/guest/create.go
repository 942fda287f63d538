package guest

import (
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

// planNew makes the guest that is missing, or says why it cannot.
func (p *planner) planNew() {
	if p.nextID && p.args.Has("vmid_range") {
		p.refuse("vmid_range", "has no effect beside `vmid: next`, which takes PVE's lowest free ID; remove one of the two")
	}
	switch {
	case p.unknownID:
		p.assumeGuest()
	case p.isSlotTask() && p.volumes[idem.Keys(p.volumes)[0]].State != volume.Present:
		p.warn("there is no %s that this login may see, so there is nothing to remove", p.label())
	case !p.args.Bool("create"):
		p.prerequisite(p.subject, "there is no %s that this login may see; check the name and VM.Audit, or create it first", p.label())
		p.assumeGuest()
	case p.clone != nil:
		p.checkVisible()
		p.planClone()
	case !p.kind.isVM() && !p.args.Has("ostemplate"):
		p.prerequisite("ostemplate", "there is no %s, and a new one needs `ostemplate` or `clone`", p.label())
		p.assumeGuest()
	default:
		p.checkVisible()
		p.planCreate()
	}
}

// checkVisible refuses to make a guest that this login could not see afterwards: every run would make another.
func (p *planner) checkVisible() {
	if p.root || p.pool == option.Unknown {
		return
	}
	path := "/vms/" + strconv.Itoa(p.live.freeID)
	sees, err := p.holds(path, "VM.Audit")
	if p.pool != "" && !sees && err == nil {
		path = "/pool/" + p.pool
		sees, err = p.holds(path, "VM.Audit")
	}
	if p.answered(p.subject, err) && !sees {
		p.refuse(p.subject, "needs VM.Audit on %s, which this login lacks, so it sees no %s and could not see a new one; "+
			"grant it there or on /vms, and if the token has privilege separation, to the token too", path, p.label())
	}
}

func (p *planner) newState(node string) *State {
	return &State{
		Guest:  cluster.Guest{Type: p.kind.Type, VMID: p.live.freeID, Node: node, Name: p.name, Status: stopped, Pool: p.pool},
		Config: cluster.NewConfig(), future: true,
	}
}

// assumeGuest lets check mode go on as if an earlier task had made the guest, with those volumes that this task could not.
func (p *planner) assumeGuest() {
	p.guest = p.newState(p.node)
	p.guest.phantom = true
	p.guest.Current[p.kind.nameKey()] = p.name
	for slot, w := range p.volumes {
		startsSystem := p.clone != nil && slices.Contains([]string{"scsi0", "virtio0", "sata0", "ide0"}, slot)
		isNew := w.Volume != "" || w.CD != "" || w.From != nil || w.TakeFrom != nil || w.ImportFrom != "" || w.CloudInit ||
			w.Storage != "" && (w.Sized || volume.IsFirmware(slot)) && !startsSystem && slot != "rootfs"
		if w.State == volume.Present && !isNew {
			p.guest.Current[slot] = option.Unknown
		}
	}
}

// placeNew returns the node for a new guest, or "" if there is none to be had.
func (p *planner) placeNew(fallback string) string {
	resources, err := p.resources()
	if !p.answered("node", err) {
		return ""
	}
	switch {
	case p.node != "":
		return p.checkNode(resources)
	case fallback != "":
		return fallback
	case len(resources.Nodes) == 1:
		return resources.Nodes[0]
	case p.args.Has("node"): // only the apply can know it
		return resources.Nodes[0]
	}
	p.refuse("node", "is required to create %s, as the cluster has several: %s", p.label(), strings.Join(resources.Nodes, ", "))
	return ""
}

// checkNode returns the task's node as PVE spells it, or "" if it is not to be had.
func (p *planner) checkNode(resources *cluster.Resources) string {
	i := slices.IndexFunc(resources.Nodes, func(node string) bool { return strings.EqualFold(node, p.node) })
	switch {
	case i < 0:
		p.refuse("node", "there is no node %s; the cluster has %s", p.node, strings.Join(resources.Nodes, ", "))
	case resources.Offline[resources.Nodes[i]]:
		p.refuse("node", "%s is down; bring it up, or name another", p.node)
	default:
		return resources.Nodes[i]
	}
	return ""
}

// planCreate sends all that it can with the creation, which PVE undoes as a whole if it fails.
func (p *planner) planCreate() {
	node := p.placeNew("")
	if node == "" {
		return
	}
	p.guest = p.newState(node)
	p.checkPool()
	g, params := p.guest, pve.Params{"vmid": strconv.Itoa(p.live.freeID)}
	step := idem.Step{Action: "create", Summary: "create " + p.label()}
	w := write{creates: true, blame: []blame{{p.subject, "VM.Allocate"}}}
	if p.pool != "" {
		params["pool"] = p.pool
		step.Changes = append(step.Changes, idem.Change{Path: "pool", After: p.pool})
	}
	if !p.kind.isVM() {
		p.prepareContainer(params)
	} else if len(p.volumes) == 0 && (p.state == stateStarted || p.state == stateRestarted) {
		p.warn("there was no %s, so this starts a new one without a disk; to manage only a VM that exists, add `create: false`", p.label())
	}
	edits := slices.Concat(p.settingEdits(), p.volumeEdits())
	for _, e := range edits {
		if p.waitsForCreation(e, edits) {
			continue
		}
		params[e.key] = g.Encode(e.key, e.send)
		g.Current[e.key] = e.result
		step.Changes = append(step.Changes, e.changes...)
		w.blame = append(w.blame, blame{e.path, e.privilege})
	}
	if p.kind.isVM() && params["boot"] == "" {
		g.set("boot", p.defaultBoot(), true)
	}
	filledIn := map[string]string{"memory": "512", "swap": "512"}
	if p.kind.isVM() {
		filledIn = map[string]string{"smbios1": "uuid=" + option.Unknown, "vmgenid": option.Unknown}
	}
	for key, made := range filledIn {
		if params[key] == "" {
			g.Current[key] = made
		}
	}
	w.calls = []pve.Call{{Method: http.MethodPost, Path: pve.Path("nodes", node, p.kind.Type), Params: params}}
	p.add(step, w)
}

// prepareContainer adds what only a container's creation takes.
func (p *planner) prepareContainer(params pve.Params) {
	for _, s := range p.settings {
		if s.row.CreateOnly && s.text != "" {
			params[s.key] = s.text
		}
	}
	// PVE's own default changed with 9.0, so it is always stated.
	params["unprivileged"] = "1"
	if p.args.Has("unprivileged") {
		params["unprivileged"] = p.args.Str("unprivileged")
	}
	p.guest.Current["unprivileged"] = params["unprivileged"]
	p.checkFile("ostemplate", pve.VolumeID(p.args.Str("ostemplate")))
	if _, ok := p.volumes["rootfs"]; !ok {
		p.refuse("rootfs", "is required to create %s; give its storage and size", p.label())
	}
}

// waitsForCreation reports whether an edit must be left to an update after the creation.
func (p *planner) waitsForCreation(e edit, edits []edit) bool {
	// PVE would unpack the template's files into a volume that is mounted at creation.
	attaches := func(e edit) bool { return option.SlotPrefix(e.key) == "mp" && !e.allocates }
	switch {
	case e.key == "tags" && p.kind.isVM() && p.pool != "":
		// PVE checks the right to tag a VM before the VM has joined the pool that grants it.
		may, err := p.holds("/vms", "VM.Config.Options")
		return p.answered("tags", err) && !may
	case e.key == "protection" && !p.kind.isVM():
		return slices.ContainsFunc(edits, attaches) ||
			slices.ContainsFunc(idem.Keys(p.volumes), func(slot string) bool { return p.volumes[slot].TakeFrom != nil })
	}
	return attaches(e)
}

// planDestroy removes the guest, if it is there and is the one that the task means.
func (p *planner) planDestroy() {
	g := p.guest
	if g == nil {
		return
	}
	if p.name != "" && g.Name != p.name {
		p.warn("%s is not called %s, so it is left alone", g.Guest, p.name)
		return
	}
	// It may be the namesake of the guest that an earlier run removed from that node.
	if p.vmid == 0 && p.args.Has("node") && !strings.EqualFold(p.node, g.Node) && !g.HA && len(p.done) == 0 {
		p.warn("%s is on %s and not on %s, so it is left alone; to remove it there, give its vmid or leave out `node`", g.Guest, g.Node, p.args.Str("node"))
		return
	}
	if g.Lock == lockSuspended {
		p.refuse("state", "%s is locked (%s); %s", g.Guest, g.Lock, unlockHint(g.Guest))
	}
	step := idem.Step{Action: "delete", Summary: "destroy " + p.label(),
		Changes: []idem.Change{{Path: "state", Before: statePresent, After: stateAbsent}}}
	if p.name == "" {
		step.Summary = "destroy " + g.String() // a freed VMID is reused, so show who has it
	}
	for _, slot := range p.slots() {
		for _, v := range p.volumesIn(slot) {
			if path, _ := p.kind.locate(slot); v.OwnedBy(g.VMID) {
				step.Changes = append(step.Changes, idem.Change{Path: path + ".volume", Before: string(v.ID)})
				step.Hazards = append(step.Hazards, p.breaks(path, v, "destroying "+g.String())...)
			}
		}
	}
	if g.isUp() {
		p.stop(nil, write{})
	}
	p.unprotect("state", "being destroyed", true)
	// Without purge, PVE refuses a guest that HA manages, and leaves backup jobs to whoever gets the VMID next.
	p.add(step, write{destroys: true, calls: p.call(http.MethodDelete, pve.Params{"purge": "1"}), blame: []blame{{"state", "VM.Allocate"}}})
	p.guest = nil
}
