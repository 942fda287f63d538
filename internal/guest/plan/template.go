package plan

import (
	"net/http"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

var templateNeeds = []model.Need{{Option: "template", Privilege: "VM.Allocate"}}

// planTemplate converts the guest after all other changes, since that freezes its volumes.
func (b *Builder) planTemplate() {
	switch args, g := b.Task.Args, b.Guest(); {
	case !args.Bool("template"):
		if g.IsTemplate() && args.Has("template") {
			b.Refuse("template", "%s is a template, which PVE cannot undo; make a full clone of it instead", g.Guest)
		}
	case g.IsTemplate():
		if g.Traits.ConvertsDiskByDisk && !b.Done().Has(model.MakeTemplate) {
			b.convertLeftoverDisks()
		}
	case g.IsUp():
		b.planAgainStopped("template", "becoming a template")
	default:
		b.convertGuest()
	}
}

func (b *Builder) convertGuest() {
	t, g := b.Task, b.Guest()
	effects := []model.Effect{{Kind: model.MakeTemplate}}
	for _, slot := range g.Slots() {
		switch v := g.VolumeIn(slot); {
		case v.IsPath() && volume.IsMount(slot):
			b.Refuse("template", "PVE converts no container that has a bind mount; remove %s first", t.Path(slot))
		case !isConvertible(slot, v):
		case volume.LacksBases(b.storage(v.Storage()).Type): // a VM's disk stays as it is
			if volume.IsMount(slot) {
				b.Refuse("template", "PVE converts no container that has a volume on %s, which has no base volumes; give %s another `storage`", v.Storage(), t.Path(slot))
			}
		default:
			if w := t.Volumes[slot]; (w.Volume != "" || w.From != nil) && volume.HasBases(b.storage(v.Storage()).Type) {
				b.Refuse(t.Path(slot), "names %s, which the conversion to a template renames, so the task could never hold; leave out its `volume` or `from`", v.ID)
			}
			effects = append(effects, conversion(slot, v))
		}
	}
	b.Add(model.Op{
		Action: model.ActionTemplate, Summary: "make " + t.Label() + " a template", Changes: []idem.Change{{Path: "template", Before: "false", After: "true"}},
		Calls: b.call(http.MethodPost, nil, "template"), Needs: templateNeeds, Effects: effects,
	})
}

// convertLeftoverDisks converts the disks that a failed conversion has left. PVE flags a VM as a
// template first, and no linked clone can be made until each disk is a base volume.
func (b *Builder) convertLeftoverDisks() {
	g := b.Guest()
	for _, slot := range g.Slots() {
		v := g.VolumeIn(slot)
		// PVE makes a template's new disk a base volume, but not the copy of another volume.
		imported := b.Task.Volumes[slot].ImportFrom.Valid() && g.Exists() && g.Observed.Value(slot) == ""
		if v.IsFuture() && !imported || !b.isUnconverted(slot) || !g.Owns(v) {
			continue
		}
		b.Add(model.Op{
			Action: model.ActionTemplate, Slot: slot, Summary: "make " + slot + " a template's disk",
			Changes: []idem.Change{{Path: b.Task.Path(slot) + ".volume", Before: string(v.ID), After: option.Unknown}},
			Calls:   b.call(http.MethodPost, pve.Params{"disk": slot}, "template"), Needs: templateNeeds, Effects: []model.Effect{conversion(slot, v)},
		})
	}
}

// checkTemplateCanAllocate refuses a template's new disk that PVE would make, and then fail to turn into a base volume.
func (b *Builder) checkTemplateCanAllocate(w volume.Want) {
	g := b.Guest()
	becomesBase := g.IsTemplate() && g.Traits.ConvertsDiskByDisk && !w.CloudInit && !w.ImportFrom.Valid()
	if becomesBase && volume.LacksBases(b.storage(w.Storage).Type) {
		b.Refuse(w.At("storage"), "%s is a template, and PVE makes no new disk for one on %s, which has no base volumes; use another storage", g.Guest, w.Storage)
	}
}

// checkTemplateCanMove refuses the move of a container template's volume that PVE would copy, and then fail to turn into a base volume.
func (b *Builder) checkTemplateCanMove(at, slot, storage string) {
	if g := b.Guest(); g.IsTemplate() && volume.IsMount(slot) && volume.LacksBases(b.storage(storage).Type) {
		b.Refuse(at, "%s is a template, and PVE moves no volume of one to %s, which has no base volumes; use another storage", g.Guest, storage)
	}
}

// isUnconverted reports whether a slot holds a volume that could be a base volume and is none.
func (b *Builder) isUnconverted(slot string) bool {
	v := b.Guest().VolumeIn(slot)
	return isConvertible(slot, v) && !v.ID.IsBase() && volume.HasBases(b.storage(v.Storage()).Type)
}

// isConvertible reports whether the conversion to a template touches what a slot holds.
func isConvertible(slot string, v volume.Volume) bool {
	return v.Storage() != "" && v.Props["media"] != "cdrom" && !volume.IsUnused(slot)
}

func conversion(slot string, v volume.Volume) model.Effect {
	return model.Effect{Kind: model.ConvertVolume, Key: slot, Storage: v.Storage(), Format: v.Format()}
}
