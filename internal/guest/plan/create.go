package plan

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A Creation is the request that makes a guest, from nothing, as a clone or from a backup, while it is put together.
type Creation struct {
	Params  pve.Params
	Changes []idem.Change
	Needs   []model.Need // beside those for making a guest and for its keys
	// ACLPaths are those through which the login can have privileges on the new guest.
	ACLPaths []string
}

// planNew makes the guest that is missing, or says why it cannot.
func (b *Builder) planNew() {
	t, from := b.Task, b.in.Rules.CreateFrom
	if t.NextVMID && t.Args.Has("vmid_range") {
		b.Refuse("vmid_range", "has no effect beside `vmid: next`, which takes PVE's lowest free ID; remove one of the two")
	}
	switch {
	case t.UnknownGuest:
		b.assumeGuest()
	case t.Slot != "" && t.Volumes[t.Slot].State != volume.Present:
		b.Warn("there is no %s that this login may see, so there is nothing to remove", t.Label())
	case !t.Args.Bool("create"):
		b.Missing(t.GuestOption, "there is no %s that this login may see; check the name and VM.Audit, or create it first", t.Label())
		b.assumeGuest()
	case t.Clone != nil:
		b.planClone(b.newCreation())
	case t.Restore != nil:
		b.planRestore(b.newCreation())
	case from != "" && !t.Args.Has(from):
		b.Missing(from, "there is no %s, and a new one needs `%s` or `clone` or `restore`", t.Label(), from)
		b.assumeGuest()
	default:
		b.planCreate(b.newCreation())
	}
}

// newCreation starts the request with what the aspects add to it.
func (b *Builder) newCreation() *Creation {
	c := &Creation{Params: pve.Params{}, ACLPaths: []string{cluster.GuestACL(b.in.FreeVMID)}}
	for _, aspect := range b.aspects() {
		if aspect, ok := aspect.(CreatingAspect); ok {
			aspect.JoinCreation(b, c)
		}
	}
	b.checkVisible(c.ACLPaths)
	return c
}

// checkVisible refuses to make a guest that this login could not see afterwards, as every run would make another.
func (b *Builder) checkVisible(aclPaths []string) {
	if b.in.Root || strings.Contains(strings.Join(aclPaths, ""), option.Unknown) {
		return
	}
	for _, path := range aclPaths {
		if sees, err := b.Answers.HasPrivilege(path, "VM.Audit"); !b.Require(b.Task.GuestOption, err) || sees {
			return
		}
	}
	b.Refuse(b.Task.GuestOption, "needs VM.Audit on %s, which this login lacks, so it sees no %s and could not see a new one; "+
		"grant it there or on /vms, and if the token has privilege separation, to the token too", aclPaths[len(aclPaths)-1], b.Task.Label())
}

// RequireGuest is for a planner in Rules.Only. It returns the task's guest, or refuses the task and returns nil.
// A preview assumes that an earlier task makes it.
func (b *Builder) RequireGuest() *model.State {
	t := b.Task
	if b.Guest() == nil && !t.UnknownGuest {
		b.Missing("guest", "there is no VM or container %s that this login may see; check the name and VM.Audit, or create it first", t.Args.Str("guest"))
	}
	if b.Guest() == nil && (b.in.Preview || t.UnknownGuest) {
		b.assumeGuest()
	}
	return b.Guest()
}

// draftGuest gives the plan an empty guest on a node, and returns it to be filled in.
func (b *Builder) draftGuest(node string) *model.State {
	b.Draft(model.Blank(b.Task.Traits, b.in.FreeVMID, b.Task.Name, node, b.Answers))
	return b.Guest()
}

// assumeGuest lets a preview go on as if an earlier task had made the guest, with those volumes that this task could not.
func (b *Builder) assumeGuest() {
	t, g := b.Task, b.draftGuest(b.Task.Node)
	g.Assumed, g.Current[t.Traits.NameKey] = true, t.Name
	for slot, w := range t.Volumes {
		isSystemDisk := slot == "rootfs" || (t.Clone != nil || t.Restore != nil) && slices.Contains([]string{"scsi0", "virtio0", "sata0", "ide0"}, slot)
		isNew := w.Volume != "" || w.CD != "" || w.From != nil || w.TakeFrom != nil || w.ImportFrom != "" || w.CloudInit ||
			w.Storage != "" && (w.Sized || volume.IsFirmware(slot)) && !isSystemDisk
		if w.State == volume.Present && !isNew {
			g.Current[slot] = option.Unknown
		}
	}
}

// nodeForNew returns the node for a new guest, or "" if there is none to be had.
func (b *Builder) nodeForNew(fallback string) string {
	resources, err := cluster.ClusterResources().Ask(b.Answers)
	switch {
	case !b.Require("node", err):
		return ""
	case b.Task.Node != "":
		return b.checkNode(resources)
	case fallback != "":
		return fallback
	case len(resources.Nodes) == 1 || b.Task.Args.Has("node"): // in the second case only the apply can know it
		return resources.Nodes[0]
	}
	b.Refuse("node", "is required to create %s, as the cluster has several: %s", b.Task.Label(), strings.Join(resources.Nodes, ", "))
	return ""
}

// checkNode returns the task's node as PVE spells it, or "" if it is not to be had.
func (b *Builder) checkNode(resources *cluster.Resources) string {
	switch node := resources.Node(b.Task.Node); {
	case node == "":
		b.Refuse("node", "there is no node %s; the cluster has %s", b.Task.Node, strings.Join(resources.Nodes, ", "))
	case resources.Offline[node]:
		b.Refuse("node", "%s is down; bring it up, or name another", b.Task.Node)
	default:
		return node
	}
	return ""
}

// planCreate sends all that it can with the creation, which PVE undoes as a whole if it fails.
func (b *Builder) planCreate(c *Creation) {
	t, rules, node := b.Task, b.in.Rules, b.nodeForNew("")
	if node == "" {
		return
	}
	g := b.draftGuest(node)
	c.Params["vmid"] = strconv.Itoa(g.VMID)
	c.Changes = append(c.Changes, idem.Change{Path: "node", After: node})
	for _, key := range idem.Keys(t.Settings) {
		if s := t.Settings[key]; s.Row.CreateOnly && s.Text != "" {
			c.Params[key], c.Changes = s.Text, append(c.Changes, s.Row.Change(s.Path, "", s.Text))
		}
	}
	if rules.BeforeCreate != nil {
		rules.BeforeCreate(b, c)
	}
	needs := []model.Need{{Option: t.GuestOption, Privilege: "VM.Allocate", Paths: c.ACLPaths}}
	needs = append(needs, c.Needs...)
	edits := slices.Concat(b.settingEdits(), b.volumeEdits())
	for _, e := range edits {
		if !b.waitsForCreation(c, e, edits) {
			c.Changes, needs = append(c.Changes, e.Changes...), append(needs, b.editNeeds(e, true)...)
			c.Params[e.Key], g.Current[e.Key] = g.Encode(e.Key, e.Send), e.Value
			maps.Copy(c.Params, e.Params)
		}
	}
	if rules.FinishCreation != nil {
		rules.FinishCreation(b, c)
	}
	for key, value := range rules.CreationDefaults(g) {
		if c.Params[key] == "" && value != "" {
			g.Current[key] = value
		}
	}
	b.Add(model.Op{
		Action: model.ActionCreate, Summary: "create " + t.Label(), Changes: c.Changes, Needs: needs, Effects: []model.Effect{{Kind: model.Create}},
		Calls: []pve.Call{{Method: http.MethodPost, Path: pve.Path("nodes", node, g.Type), Params: c.Params}},
	})
}

// waitsForCreation reports whether an edit must be left to an update after the creation.
func (b *Builder) waitsForCreation(c *Creation, e Edit, all []Edit) bool {
	// PVE checks the privilege for tags before the guest has joined the pool that may grant it.
	if e.Key == "tags" && len(c.ACLPaths) > 1 && !b.in.Root {
		mayTag, err := b.Answers.HasPrivilege(c.ACLPaths[0], e.Privilege)
		return b.Require("tags", err) && !mayTag
	}
	waits := b.in.Rules.WaitsForCreation
	return waits != nil && waits(b, c, e, all)
}
