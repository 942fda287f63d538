package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// workingStorageParam names the storage on which PVE unpacks a disk of an OVA before it imports it.
const workingStorageParam = "import-working-storage"

// checkImport checks the image that a disk is to be a copy of, and returns its size as far as it is known.
func (b *Builder) checkImport(w volume.Want) string {
	at, id := w.At("import_from"), w.ImportFrom
	_, row := b.Task.Locate(w.Slot)
	for _, field := range row.Fields {
		if field.Fixed && field.In(w.Slot) && w.Options[field.PVEKey()] == "" {
			b.Refuse(w.At(field.Name), "is required beside `import_from`, as PVE cannot tell it from the image")
		}
	}
	if id == option.Unknown {
		return ""
	}
	if !id.Valid() {
		b.NeedRoot(at, "store the image with idem.pve.file and `content_type: import` and give its volume, or "+task.LogInAsRoot)
		return ""
	}
	if strings.HasPrefix(id.Name(), "import/") {
		if b.IsOlderThan("8.3") {
			b.Refuse(at, "needs PVE 8.3 or later for `import` content, and this is %s; upgrade, or import by absolute path as root@pam", b.Version())
			return ""
		}
	}
	if volume.OVAOf(id) != "" {
		return sizeText(b.sizeInOVA(at, id))
	}
	return sizeText(b.sizeOfExisting(at, id))
}

// sizeInOVA returns the size of a disk in an OVA that must exist, or 0 if it cannot be read.
func (b *Builder) sizeInOVA(path string, id pve.VolumeID) pve.Size {
	ova := volume.OVAOf(id)
	if b.sizeOfExisting(path, ova) == 0 {
		return 0
	}
	disks, err := cluster.DisksIn(b.Guest().Node, ova).Ask(b.Answers)
	size, isDescribed := disks[id]
	if err == nil && !isDescribed { // PVE also unpacks a file that the OVA does not describe
		b.Warn("%s: %s describes no such disk, so the import may fail; it has %v", path, ova, slices.Sorted(maps.Keys(disks)))
	}
	return size
}

// importParams returns what a request must say beside a slot's value for PVE to import its image.
func (b *Builder) importParams(w volume.Want) pve.Params {
	node := b.Guest().Node
	if volume.OVAOf(w.ImportFrom) == "" || node == "" {
		return nil
	}
	storages, ok := b.storages(w.At("import_from"), node)
	if !ok {
		return nil
	}
	// A third party's storage may keep files too, so one that the task names gets the benefit of the doubt.
	suitable := slices.DeleteFunc(storages.Holding("images"), func(id string) bool { return !volume.MayKeepFiles(storages[id].Type) })
	if named := b.namedWorkingStorage(w); named != "" {
		if named != option.Unknown && !slices.Contains(suitable, named) {
			b.Refuse(w.At("import_working_storage"), "%s is no file storage of node %s that takes `images` content; this login can use [%s]",
				named, node, strings.Join(suitable, ", "))
		}
		return pve.Params{workingStorageParam: named}
	}
	own := w.ImportFrom.Storage()
	usable := slices.DeleteFunc(suitable, func(id string) bool {
		return id != own && (!volume.KeepsFiles(storages[id].Type) || !storages[id].Active) || b.Answers.Denies(cluster.StorageNeed("", model.AllocateSpace, id))
	})
	switch _, isVisible := storages[own]; {
	case slices.Contains(usable, own) || !isVisible: // PVE's default
		return nil
	case len(usable) == 0:
		b.Refuse(w.At("import_from"), "PVE unpacks an OVA on a file storage that takes `images` content, and node %s has none on which this login "+
			"has Datastore.AllocateSpace; enable that content on %s, or name a storage as `import_working_storage`", node, own)
		return nil
	}
	roomiest := slices.MaxFunc(usable, func(x, y string) int { return cmp.Compare(storages[x].Free, storages[y].Free) })
	return pve.Params{workingStorageParam: roomiest}
}

// namedWorkingStorage returns the working storage that any entry of the task names, since one request takes only one.
func (b *Builder) namedWorkingStorage(w volume.Want) string {
	named := w.WorkingStorage
	for _, other := range b.wantedVolumes() {
		if named = cmp.Or(named, other.WorkingStorage); other.WorkingStorage != "" && other.WorkingStorage != named {
			b.Refuse(other.At("import_working_storage"), "is %s, and another disk says %s; a task unpacks all on one storage", other.WorkingStorage, named)
		}
	}
	return named
}
