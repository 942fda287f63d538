package snapshot

import (
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A planner plans one run of a task.
type planner struct {
	args option.Values
	name string

	listed, planned cluster.Snapshots // the guest's, before and after the last plan
	thinned         []string          // those that it deletes for `retain`
	isTaken         bool              // it takes the task's snapshot
}

func (p *planner) plan(b *plan.Builder) {
	state := p.args.Str("state")
	if p.listed, p.planned, p.thinned, p.isTaken = nil, nil, nil, false; state == task.Absent && b.Guest() == nil {
		b.Warn("there is no VM or container %s that this login may see, so there is nothing to remove", p.args.Str("guest"))
		return
	}
	g := b.RequireGuest()
	if g == nil {
		return
	}
	if g.Exists() {
		var err error
		if p.listed, err = cluster.SnapshotListOf(g.Guest, g.Digest).Ask(b.Answers); !b.Require("guest", err) {
			return
		}
	}
	p.planned = slices.Clone(p.listed)
	snapshot, exists := p.listed.Find(p.name)
	if i := slices.IndexFunc(p.listed, func(s cluster.Snapshot) bool { return strings.EqualFold(s.Name, p.name) }); i >= 0 && !exists {
		b.Warn("name: %s has a snapshot %s, which is not %s, as letter case matters to PVE", g.Guest, p.listed[i].Name, p.name)
	}
	switch {
	case state == task.Absent:
		if exists {
			p.remove(b, "state", snapshot)
		}
	case snapshot.Unfinished != "" && g.Lock == "":
		b.Refuse("name", "the snapshot %s of %s is incomplete, as a task to %s it has died; delete it with `state: absent`", p.name, g.Guest, snapshot.Unfinished)
	case state == rollback:
		p.planRollback(b)
	case !exists || snapshot.Unfinished != "": // the run waits for the lock, and then sees what has come of it
		p.take(b)
		p.deleteOldest(b)
	default:
		p.update(b, snapshot)
		p.deleteOldest(b)
	}
}

func (p *planner) take(b *plan.Builder) {
	g, params := b.Guest(), pve.Params{"snapname": p.name}
	changes := []idem.Change{{Path: path(p.name), After: task.Present}}
	if text := p.args.Str("description"); text != "" {
		params["description"], changes = text, append(changes, idem.Change{Path: path(p.name) + ".description", After: text})
	}
	if p.args.Bool("vmstate") {
		params["vmstate"], changes = "1", append(changes, idem.Change{Path: path(p.name) + ".vmstate", After: "true"})
	}
	if !g.Assumed {
		p.checkTake(b)
	}
	b.Add(model.Op{
		Action: model.ActionSnapshot, Slot: p.name, Summary: "take snapshot " + p.name + " of " + p.args.Str("guest"), Changes: changes,
		Calls: []pve.Call{{Method: http.MethodPost, Path: g.Path("snapshot"), Params: params}},
		Needs: needs("name"), Effects: []model.Effect{{Kind: model.TakeSnapshot, Value: p.name}},
	})
	p.planned, p.isTaken = append(without(p.planned, p.name), cluster.Snapshot{Name: p.name}), true
}

// checkTake refuses what PVE would refuse, or silently leave out.
func (p *planner) checkTake(b *plan.Builder) {
	g := b.Guest()
	if g.Type == cluster.QEMU && strings.EqualFold(p.name, "pending") || isOfBackup(g, p.name) {
		b.Refuse("name", "PVE keeps %s for itself on a %s; choose another name", p.name, b.Task.Noun())
	}
	switch {
	case !p.args.Bool("vmstate"):
	case g.Type == cluster.LXC:
		b.Refuse("vmstate", "PVE cannot save the memory of a container; remove it")
	case !g.IsUp():
		b.Missing("vmstate", "%s does not run, so it has no memory to save; start it first, or remove `vmstate`", g.Guest)
	}
	if g.IsTemplate() {
		b.Refuse("guest", "%s is a template, which never changes and can have no snapshot", g.Guest)
	} else if g.KeepsItsVolumes() {
		checkVolumes(b)
	}
}

func checkVolumes(b *plan.Builder) {
	g := b.Guest()
	feature, err := cluster.Reply[struct{ HasFeature pve.Text }](cluster.Activity, g.Path("feature"), pve.Params{"feature": "snapshot"}).Ask(b.Answers)
	if err == nil && !feature.HasFeature.Bool() { // if PVE does not tell, the write will
		var volumes []string
		for _, slot := range g.Slots() {
			if v := g.InEffect(slot); v.ID != "" && !v.IsCD() && !v.ID.IsCloudInit() && !volume.IsUnused(slot) {
				volumes = append(volumes, slot+" is "+string(v.ID))
			}
		}
		b.Refuse("guest", "%s has a volume that can have no snapshot, as a raw file, plain LVM, a device and a bind mount cannot (%s); "+
			"move it to LVM-thin, ZFS or Ceph, make a VM's disk qcow2, or use idem.pve.backup", g.Guest, strings.Join(volumes, ", "))
	}
}

// update brings the description of a snapshot that exists up to date. Nothing else about it can change.
func (p *planner) update(b *plan.Builder, snapshot cluster.Snapshot) {
	if p.args.Bool("vmstate") && !snapshot.VMState {
		b.Warn("vmstate: the snapshot %s exists without the guest's memory, and is never taken anew", p.name)
	}
	want, have := p.args.Str("description"), option.Text.Canon(nil, snapshot.Description)
	if !p.args.Has("description") || want == have {
		return
	}
	b.Add(model.Op{
		Action: model.ActionUpdate, Slot: p.name, Summary: "update snapshot " + p.name,
		Changes: []idem.Change{{Path: path(p.name) + ".description", Before: have, After: want}},
		Calls:   []pve.Call{{Method: http.MethodPut, Path: b.Guest().Path("snapshot", p.name, "config"), Params: pve.Params{"description": want}}},
		Needs:   needs("description"), Effects: []model.Effect{{Kind: model.SetOutside, Key: "description"}},
	})
}

// deleteOldest deletes those of the series in `retain` that are older than the newest to keep, but never the task's own.
// So two runs with different names cannot delete each other's snapshot.
func (p *planner) deleteOldest(b *plan.Builder) {
	prefix, keep := task.Known(p.args.Sub("retain").Str("prefix")), p.args.Sub("retain").Int("keep")
	if prefix == "" || keep == 0 {
		return
	}
	series := slices.DeleteFunc(slices.Clone(p.planned), func(s cluster.Snapshot) bool {
		return !strings.HasPrefix(s.Name, prefix) || s.Unfinished == "prepare" || isOfBackup(b.Guest(), s.Name)
	})
	for _, s := range without(series[:max(0, len(series)-keep)], p.name) {
		p.remove(b, "retain", s)
		p.thinned = append(p.thinned, s.Name)
	}
}

// remove adds the step that deletes a snapshot, for the option at.
func (p *planner) remove(b *plan.Builder, at string, s cluster.Snapshot) {
	params := pve.Params{}
	if s.Unfinished == "prepare" { // some of its volumes have no snapshot to delete
		params["force"] = "1"
	}
	b.Add(model.Op{
		Action: model.ActionDelete, Slot: s.Name, Summary: "delete snapshot " + s.Name + " of " + p.args.Str("guest"),
		Changes: []idem.Change{{Path: path(s.Name), Before: task.Present}},
		Calls:   []pve.Call{{Method: http.MethodDelete, Path: b.Guest().Path("snapshot", s.Name), Params: params}},
		Needs:   needs(at), Effects: []model.Effect{{Kind: model.DeleteSnapshot, Value: s.Name}},
	})
	p.planned = without(p.planned, s.Name)
}

// isOfBackup reports whether a name is that of the snapshot which a container's backup reads from.
func isOfBackup(g *model.State, name string) bool { return g.Type == cluster.LXC && name == "vzdump" }

func needs(at string) []model.Need { return []model.Need{{Option: at, Privilege: "VM.Snapshot"}} }

// path names a snapshot in a diff.
func path(name string) string { return "snapshots." + name }

func without(snapshots cluster.Snapshots, name string) cluster.Snapshots {
	return slices.DeleteFunc(snapshots, func(s cluster.Snapshot) bool { return s.Name == name })
}

func names(snapshots cluster.Snapshots) []string {
	list := []string{}
	for _, s := range snapshots {
		list = append(list, s.Name)
	}
	return list
}
