package volume

import (
	"slices"

	"idem.pve/pkg/pve"
)

// PVE's API does not tell what follows, so it goes by a storage's type. A third party's type is in none of the lists.
var (
	fileTypes    = []string{"dir", "nfs", "cifs", "glusterfs", "btrfs"}
	rawTypes     = []string{"lvm", "lvmthin", "rbd"}
	typesOfBases = append([]string{"lvmthin", "zfspool", "zfs", "rbd"}, fileTypes...)
)

// KeepsFiles reports whether a type of storage is known to keep volumes as files in a folder.
func KeepsFiles(storageType string) bool { return slices.Contains(fileTypes, storageType) }

// MayKeepFiles is KeepsFiles, but gives a third party's type the benefit of the doubt.
func MayKeepFiles(storageType string) bool {
	return KeepsFiles(storageType) || !HasBases(storageType) && !LacksBases(storageType)
}

// HasBases reports whether a type of storage is known to turn a template's volumes into bases for linked clones.
func HasBases(storageType string) bool { return slices.Contains(typesOfBases, storageType) }

// LacksBases reports whether a type of storage is known not to.
func LacksBases(storageType string) bool { return storageType == "lvm" }

// NeedsSize reports whether a type of storage is known to have no container volumes without a limit.
func NeedsSize(storageType string) bool { return slices.Contains(rawTypes, storageType) }

// MayTransfer reports whether PVE may be able to send a volume from one type of storage to another node's.
// It converts nothing on the way, so both must have a kind of stream in common.
func MayTransfer(fromType, toType, format string, hasSnapshots bool) bool {
	sent, knowsSender := stream(fromType, format, hasSnapshots)
	taken, knowsTaker := stream(toType, format, hasSnapshots)
	return !knowsSender || sent != "" && (!knowsTaker || sent == taken)
}

// stream returns the kind of stream in which a type of storage sends and takes a volume, or "" if it has none.
func stream(storageType, format string, hasSnapshots bool) (kind string, known bool) {
	switch isImage := format == "qcow2" || format == "vmdk"; {
	case storageType == "zfspool":
		return "zfs", true
	case storageType == "btrfs" && hasSnapshots && !isImage:
		return "btrfs", true
	case KeepsFiles(storageType) && (isImage || !hasSnapshots), slices.Contains(rawTypes, storageType) && format == "raw" && !hasSnapshots:
		return format, true
	}
	return "", KeepsFiles(storageType) || slices.Contains(rawTypes, storageType)
}

// LargestUnit is the most that a storage rounds a size up to: LVM's usual extent.
const LargestUnit = 4 * pve.MiB

// Rounded returns the most that storages make of a size. A copy keeps the rounding of its
// original, so the storage that a volume is on now does not tell how it was rounded.
func Rounded(size pve.Size) pve.Size { return roundUp(size, LargestUnit) }

func roundUp(size, unit pve.Size) pve.Size { return (size + unit - 1) / unit * unit }
