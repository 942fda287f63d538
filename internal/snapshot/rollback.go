package snapshot

import (
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planRollback goes back to the snapshot in one request, which also starts the guest again, so that no killed run leaves it down.
func (p *planner) planRollback(b *plan.Builder) {
	g := b.Guest()
	if b.Done().Has(model.Rollback) {
		// PVE starts the guest in a task of its own, and tells nobody if that fails. Our own try shows why.
		if b.Done().Has(model.Start) && !g.IsUp() {
			b.Start()
		}
		return
	}
	if t := b.Task; t.VMID == 0 && t.Node != "" && !strings.EqualFold(t.Node, g.Node) && !g.HA {
		b.Refuse("node", "%s is on %s and not on %s, so it may be a namesake; to roll it back, give its VMID or leave out `node`", g.Guest, g.Node, t.Node)
	}
	snapshot, exists := p.listed.Find(p.name)
	back := model.Effect{Kind: model.Rollback, Option: "state", Value: p.name, Config: g.Clone().Current} // as if it had just been taken
	var changes []idem.Change
	switch {
	case exists:
		var err error
		if back.Config, err = cluster.SnapshotConfigOf(g.Observed, p.name).Ask(b.Answers); !b.Require("name", err) {
			return
		}
		p.checkNewer(b, back.Config)
		changes = rollbackChanges(b, back)
	case !g.Assumed && task.Known(p.name) != "":
		if b.Missing("name", "%s has no snapshot %s; it has [%s]", g.Guest, p.name, strings.Join(names(p.listed), ", ")); b.Err() != nil {
			return
		}
	}
	op := model.Op{
		Action: model.ActionRollback, Slot: p.name, Summary: "roll " + p.args.Str("guest") + " back to snapshot " + p.name, Changes: changes,
		Calls: []pve.Call{{Method: http.MethodPost, Path: g.Path("snapshot", p.name, "rollback"), Params: pve.Params{}}},
		Needs: []model.Need{{Option: "state", Privilege: "VM.Snapshot|VM.Snapshot.Rollback"}}, Effects: []model.Effect{back},
	}
	addPower(b, &op, snapshot)
	b.Add(op)
}

// addPower adds what a rollback does to the power. It kills a running guest, and a snapshot with memory starts the VM in any case.
func addPower(b *plan.Builder, op *model.Op, snapshot cluster.Snapshot) {
	g, start := b.Guest(), model.Effect{Kind: model.Start}
	switch {
	case g.IsUp():
		stop := model.Effect{Kind: model.Stop, Reason: "state: " + g.String() + " runs, and a rollback stops it and starts it again"}
		op.Effects = []model.Effect{stop, op.Effects[0], start}
	case !snapshot.VMState:
		return
	case g.HA:
		b.Refuse("state", "the snapshot %s has the VM's memory, so the rollback starts %s, and HA would stop it at once; start it first", snapshot.Name, g.Guest)
	default:
		b.Warn("the snapshot %s has the VM's memory, so the rollback starts %s", snapshot.Name, g.Guest)
		op.Effects = append(op.Effects, start)
	}
	if g.Status != cluster.Running {
		op.Changes = append(op.Changes, idem.Change{Path: "status", Before: string(g.Status), After: string(cluster.Running)})
	}
	if snapshot.VMState {
		return
	}
	if op.Calls[0].Params["start"] = "1"; g.Type == cluster.QEMU && b.Version().AtLeast("9.2") {
		op.Needs = append(op.Needs, model.Need{Option: "state", Privilege: "VM.PowerMgmt"})
	}
}

// checkNewer refuses a snapshot that a volume cannot go back to, as ZFS and LVM go only to its newest.
func (p *planner) checkNewer(b *plan.Builder, config map[string]string) {
	g := b.Guest()
	newer := names(p.listed)
	if newer = newer[slices.Index(newer, p.name)+1:]; len(newer) == 0 {
		return
	}
	storages, _ := cluster.StoragesOn(g.Node).Ask(b.Answers) // what is hidden is left to PVE, which refuses before it stops the guest
	for _, slot := range idem.Keys(config) {
		v, _ := volume.Parse(config[slot])
		if !volume.IsSlot(slot) || v.ID.IsCloudInit() || !slices.Contains([]string{"zfspool", "zfs", "lvm"}, storages[v.Storage()].Type) {
			continue
		}
		holders, err := g.SnapshotsWith(v.ID)
		if blockers := slices.DeleteFunc(holders, func(name string) bool { return !slices.Contains(newer, name) }); err == nil && len(blockers) > 0 {
			b.Refuse("name", "%s is on %s storage, which rolls back only to the newest snapshot; first delete %s with `state: absent`",
				v.ID, storages[v.Storage()].Type, strings.Join(blockers, ", "))
			return
		}
	}
}
