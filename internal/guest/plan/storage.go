package plan

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
)

// storages returns a node's storages. If they cannot be read, it refuses the option at path and returns false.
func (b *Builder) storages(path, node string) (cluster.Storages, bool) {
	storages, err := cluster.StoragesOn(node).Ask(b.Answers)
	return storages, b.Require(path, err)
}

// storage returns a storage of the guest's node, or the zero value if it is not known.
func (b *Builder) storage(id string) cluster.Storage {
	if b.Guest().Node == "" {
		return cluster.Storage{}
	}
	storages, _ := cluster.StoragesOn(b.Guest().Node).Ask(b.Answers)
	return storages[id]
}

// checkStorage checks that a node can make the guest's volumes on a storage, in a format if one is given.
func (b *Builder) checkStorage(path, node, id, format string) {
	if node == "" || id == option.Unknown {
		return
	}
	if storage, ok := b.RequireStorage(path, node, id, b.Task.Traits.Content); ok && task.Known(format) != "" && !storage.Keeps(format) {
		b.Refuse(strings.TrimSuffix(path, "storage")+"format", "%s cannot hold %s, as this %s storage has only [%s]; use one of those, or another storage",
			id, format, storage.Type, strings.Join(storage.Formats, ", "))
	}
}

// RequireStorage returns a node's storage if it takes a type of content. If not, it refuses the option at path and returns false.
func (b *Builder) RequireStorage(path, node, id, content string) (cluster.Storage, bool) {
	storages, ok := b.storages(path, node)
	suitable := storages.Holding(content)
	switch storage, exists := storages[id]; {
	case !ok:
	case !exists:
		b.Refuse(path, "node %s has no storage %s, or this login lacks Datastore.AllocateSpace on /storage/%[2]s; it can use [%s]",
			node, id, strings.Join(suitable, ", "))
	case !slices.Contains(suitable, id):
		b.Refuse(path, "%s does not take `%s` content; enable that in PVE, or use one of [%s]", id, content, strings.Join(suitable, ", "))
	default:
		return storage, true
	}
	return cluster.Storage{}, false
}

// checkUnlimited checks that a storage can make a container's volume of size 0.
func (b *Builder) checkUnlimited(path, id string) {
	if storageType := b.storage(id).Type; volume.NeedsSize(storageType) {
		b.Refuse(path, "a size of 0 means no limit, which the %s storage %s cannot give; set a size first, or use ZFS or a file storage", storageType, id)
	}
}

// formatAfterCopy returns the format of a volume's copy on a storage: the one
// asked for or else its own, and the storage's default if it cannot hold that.
func (b *Builder) formatAfterCopy(v volume.Volume, storage, asked string) string {
	return b.storage(storage).FormatFor(cmp.Or(asked, v.Format()))
}

// cloudInitFormat returns the format to ask for when a cloud-init drive is made on a storage, or "" to leave it to PVE.
// PVE can make one as qcow2 on LVM, but fails to copy one in that format there, so its VM could not be cloned.
func (b *Builder) cloudInitFormat(id string) string {
	if storage := b.storage(id); storage.Type == "lvm" && storage.Keeps("qcow2") {
		return "raw"
	}
	return ""
}
