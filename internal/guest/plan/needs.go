package plan

import (
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// editNeeds returns the privileges that PVE asks for an edit. The first is the one on the guest for the key itself.
func (b *Builder) editNeeds(e Edit, atCreation bool) []model.Need {
	g, at := b.Guest(), b.Task.Path(e.Key)
	if e.Kind == model.Revert {
		return b.in.Rules.Needs(g, e, atCreation, []model.Need{{Option: at, Privilege: e.Privilege}})
	}
	needs := slices.Concat([]model.Need{{Option: at, Privilege: e.Privilege}},
		model.BridgeNeeds(at, e.Key, e.Send), model.BridgeNeeds(at, e.Key, g.Current[e.Key]))
	if v, _ := volume.Parse(e.Send); volume.IsSlot(e.Key) {
		source := pve.VolumeID(v.Props["import-from"])
		switch {
		case v.ID.IsCloudInit():
		case v.Allocated().IsFuture() && !v.IsFuture():
			needs = append(needs, cluster.StorageNeed(at, model.AllocateSpace, v.Storage()))
		case v.ID.Owner() != g.VMID:
			needs = append(needs, AccessNeeds(at, v.ID)...)
		}
		if storage := e.Params[workingStorageParam]; storage != "" {
			needs = append(needs, cluster.StorageNeed(at, model.AllocateSpace, storage))
		}
		if source.Owner() != 0 {
			needs = append(needs, model.Need{Option: at, Privilege: "VM.Clone", Paths: []string{cluster.GuestACL(source.Owner())}})
		} else {
			needs = append(needs, AccessNeeds(at, source)...)
		}
	}
	return b.in.Rules.Needs(g, e, atCreation, needs)
}

// AccessNeeds returns the privileges for using a file, or a volume that is another guest's.
func AccessNeeds(at string, id pve.VolumeID) []model.Need {
	const anyVolume = "|Datastore.Allocate"
	switch folder, _, _ := strings.Cut(id.Name(), "/"); {
	case !id.Valid():
	case folder == "iso" || folder == "vztmpl" || folder == "import":
		return []model.Need{cluster.StorageNeed(at, "Datastore.Audit|"+model.AllocateSpace+anyVolume, id.Storage())}
	case id.Owner() != 0:
		return []model.Need{
			cluster.StorageNeed(at, "Datastore.Audit"+anyVolume, id.Storage()),
			{Option: at, Privilege: model.ConfigureDisks + anyVolume, Paths: []string{cluster.GuestACL(id.Owner()), "/storage/" + id.Storage()}},
		}
	}
	return nil
}
