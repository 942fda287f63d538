package guest

import (
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

var templateBlame = []blame{{"template", "VM.Allocate"}}

// planTemplate converts the guest, last of all, since that freezes its volumes.
func (p *planner) planTemplate() {
	g := p.guest
	if g.isTemplate() && p.args.Has("template") && !p.args.Bool("template") {
		p.refuse("template", "%s is a template, which PVE cannot undo; make a full clone of it instead", g.Guest)
	}
	if g.isTemplate() && p.args.Bool("template") && p.kind.isVM() && !p.converted() {
		p.finishTemplate()
	}
	if g.isTemplate() || !p.args.Bool("template") || !p.needStopped("template", "becoming a template") {
		return
	}
	step := idem.Step{Action: "template", Summary: "make " + p.label() + " a template",
		Changes: []idem.Change{{Path: "template", Before: "false", After: "true"}}}
	if snapshots := p.ownSnapshots("template"); len(snapshots) > 0 {
		p.refuse("template", "PVE converts no guest that has snapshots; delete %s first", strings.Join(idem.Keys(snapshots), ", "))
	}
	for _, slot := range p.slots() {
		path, _ := p.kind.locate(slot)
		switch v := p.volumeIn(slot); {
		case v.IsPath() && !p.kind.isVM():
			p.refuse("template", "PVE converts no container that has a bind mount; remove %s first", path)
		case v.Storage() != "" && v.Props["media"] != "cdrom" && !volume.IsUnused(slot):
			if w := p.volumes[slot]; (w.Volume != "" || w.From != nil) && volume.HasBases(p.storageType(v.Storage())) {
				p.refuse(path, "names %s, which the conversion to a template renames, so the task could never hold; leave out its `volume` or `from`", v.ID)
			}
			step.Hazards = append(step.Hazards, p.breaks(path, v, "the conversion to a template, which renames it,")...)
			p.predictMove(slot, v.Storage(), v.Format())
		}
	}
	g.Current["template"] = "1"
	p.add(step, write{calls: p.post(nil, "template"), until: goal{template: g.Type == cluster.LXC}, blame: templateBlame})
}

// finishTemplate converts the disks that a failed conversion has left. PVE flags a VM as a
// template first, and no linked clone can be made until each disk is a base volume.
func (p *planner) finishTemplate() {
	for _, slot := range p.slots() {
		v := p.volumeIn(slot)
		// PVE makes a template's new disk a base volume, but not the copy of another volume.
		imported := p.volumes[slot].ImportFrom.Valid() && p.live.guest != nil && p.live.guest.Value(slot) == ""
		if !v.OwnedBy(p.guest.VMID) || v.IsFuture() && !imported || v.ID.IsBase() || v.Props["media"] == "cdrom" || volume.IsUnused(slot) ||
			!volume.HasBases(p.storageType(v.Storage())) {
			continue
		}
		path, _ := p.kind.locate(slot)
		p.add(idem.Step{Action: "template", Slot: slot, Summary: "make " + slot + " a template's disk",
			Changes: []idem.Change{{Path: path + ".volume", Before: string(v.ID), After: option.Unknown}},
			Hazards: p.breaks(path, v, "the conversion to a template, which renames it,")},
			write{calls: p.post(pve.Params{"disk": slot}, "template"), blame: templateBlame})
		p.predictMove(slot, v.Storage(), v.Format())
	}
}

// converted reports whether this run has converted the whole guest.
func (p *planner) converted() bool {
	return slices.ContainsFunc(p.done, func(s idem.Step) bool { return s.Action == "template" && s.Slot == "" })
}
