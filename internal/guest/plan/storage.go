package plan

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
)

// storages returns a node's storages. If they cannot be read, it refuses the option at path and returns false.
func (b *Builder) storages(path, node string) (cluster.Storages, bool) {
	storages, err := cluster.StoragesOn(node).Ask(b.Answers)
	return storages, b.Require(path, err)
}

// checkStorage checks that a node can make the guest's volumes on a storage, in a format if one is given.
func (b *Builder) checkStorage(path, node, id, format string) {
	if node == "" || id == option.Unknown {
		return
	}
	storages, ok := b.storages(path, node)
	content := b.Task.Traits.Content
	suitable := storages.Holding(content)
	switch storage, exists := storages[id]; {
	case !ok:
	case !exists:
		b.Refuse(path, "node %s has no storage %s, or this login lacks Datastore.AllocateSpace on /storage/%[2]s; it can use [%s]",
			node, id, strings.Join(suitable, ", "))
	case !slices.Contains(suitable, id):
		b.Refuse(path, "%s does not take `%s` content; enable that in PVE, or use one of [%s]", id, content, strings.Join(suitable, ", "))
	case format != "" && !volume.Keeps(storage.Type, format):
		b.Refuse(strings.TrimSuffix(path, "storage")+"format", "%s is %s storage, which cannot hold %s; use raw, or a file storage", id, storage.Type, format)
	}
}

// storageType returns the type of a storage of the guest's node, or "" if it is not known.
func (b *Builder) storageType(id string) string {
	if b.Guest().Node == "" {
		return ""
	}
	storages, _ := cluster.StoragesOn(b.Guest().Node).Ask(b.Answers)
	return storages[id].Type
}

// formatAfterCopy returns the format of a volume's copy on a storage: the one asked for or else its own, if the storage can hold that.
func (b *Builder) formatAfterCopy(v volume.Volume, storage, asked string) string {
	format := cmp.Or(asked, v.Format())
	if storage != v.Storage() && !volume.Keeps(b.storageType(storage), format) {
		return "raw"
	}
	return format
}
