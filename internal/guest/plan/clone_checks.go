package plan

import (
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// checkClone refuses a clone that PVE would.
func (b *Builder) checkClone(source *model.State, full bool) {
	g, clone := b.Guest(), b.Task.Clone
	b.checkAwake("clone.source", source.Guest)
	for _, name := range []string{"storage", "format"} {
		if !full && clone.Has(name) {
			b.Refuse("clone."+name, "has no effect on a linked clone, which stays with its template; say `full: true`, or remove it")
		}
	}
	switch {
	case !source.IsUp() || clone.Has("snapname"):
	case full && !g.Traits.ClonesWhileRunning:
		b.Missing("clone.source", "%s runs, and PVE then clones only a snapshot; stop it, or give `snapname`", source.Guest)
	case source.Current["tpmstate0"] != "":
		b.Missing("clone.source", "%s runs, and PVE then cannot copy its TPM's state; stop it, or give `snapname`", source.Guest)
	}
	for _, slot := range g.Slots() {
		if v := g.VolumeIn(slot); v.IsPath() && !v.IsCD() {
			b.Refuse("clone.source", "PVE cannot clone %s, whose %s is %s on the node; remove that from the source", source.Guest, slot, v.ID)
			return
		}
	}
	b.checkStoragesCanClone(source, full)
}

// checkStoragesCanClone asks PVE whether the source's volumes allow the kind of clone.
func (b *Builder) checkStoragesCanClone(source *model.State, full bool) {
	g, awaitsUnlinkable := b.Guest(), !full && b.awaitsUnlinkableVolume(source)
	switch storages := strings.Join(storagesOf(g), ", "); {
	case full:
		// PVE copies a container's files, which it can from any snapshot.
		if b.Task.Clone.Has("snapname") && g.Type == cluster.QEMU && b.lacksFeature(source, "copy") {
			b.Refuse("clone.snapname", "%s has volumes on [%s], and PVE cannot copy the snapshot of one of them; leave out `snapname`", source.Guest, storages)
		}
	case !b.lacksFeature(source, "clone") && !awaitsUnlinkable:
	case !source.IsTemplate():
		b.Missing("clone.full", "%s is no template, so it has no linked clones; say `full: true`", source.Guest)
	case hasLoneTPMState(g) && b.copiesTPMState():
	case !awaitsUnlinkable && slices.ContainsFunc(g.Slots(), b.isUnconverted):
		b.Missing("clone.full", "%s has a disk that is no base volume yet; give it `template: true`, which converts that, or say `full: true`", source.Guest)
	default:
		b.Refuse("clone.full", "%s has volumes on [%s], and PVE makes no linked clone of one of them; say `full: true`", source.Guest, storages)
	}
}

// awaitsUnlinkableVolume reports whether an earlier entry of a site gives the source a volume that can have no linked clone.
// PVE cannot be asked about that volume yet.
func (b *Builder) awaitsUnlinkableVolume(source *model.State) bool {
	return !b.Task.Clone.Has("snapname") && slices.ContainsFunc(source.Slots(), func(slot string) bool {
		v := source.InEffect(slot)
		return v.IsFuture() && isConvertible(slot, v) && !b.isAlwaysCopied(slot, v) &&
			volume.LacksLinkedClones(b.storage(v.Storage()).Type, source.IsTemplate())
	})
}

// lacksFeature reports whether PVE says that not every volume of the source, or of the snapshot to clone, has a feature.
func (b *Builder) lacksFeature(source *model.State, feature string) bool {
	query, snapshot := pve.Params{"feature": feature}, b.Guest().CopiedSnapshot
	if snapshot != "" {
		query["snapname"] = snapshot
	} else if b.Task.Clone.Has("snapname") || !source.KeepsItsVolumes() { // PVE does not have what is to be cloned yet
		return false
	}
	reply, err := cluster.Reply[struct{ HasFeature pve.Text }](cluster.AboutGuest(source.VMID), source.Path("feature"), query).Ask(b.Answers)
	return err == nil && !reply.HasFeature.Bool()
}

// hasLoneTPMState reports whether the TPM's state is stored unlike any disk. Even a PVE that copies it for a linked clone
// counts it when asked whether it can make one, so its answer may then be a wrong no.
func hasLoneTPMState(g *model.State) bool {
	tpm := g.VolumeIn("tpmstate0").ID
	return tpm != "" && !slices.ContainsFunc(g.Slots(), func(slot string) bool {
		v := g.VolumeIn(slot)
		return slot != "tpmstate0" && isConvertible(slot, v) && v.Storage() == tpm.Storage() && v.ID.IsBase() == tpm.IsBase()
	})
}

// checkFormatInPlace checks the format of a clone whose volumes stay on their storages. PVE ignores one that a storage lacks.
func (b *Builder) checkFormatInPlace(format string) {
	if format == "" {
		return
	}
	all := storagesOf(b.Guest())
	lacking := slices.DeleteFunc(slices.Clone(all), func(id string) bool { return b.storage(id).FormatFor(format) == format })
	switch names := strings.Join(lacking, ", "); {
	case len(lacking) == 0:
	case len(lacking) == len(all):
		b.Refuse("clone.format", "has no effect, as the source's volumes are on [%s], which cannot hold %s; give a `storage` that can, or remove it", names, format)
	default:
		b.Warn("clone.format: the volumes on [%s] keep a format of their storage, which cannot hold %s", names, format)
	}
}
