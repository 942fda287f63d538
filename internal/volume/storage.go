package volume

import (
	"slices"

	"idem.pve/pkg/pve"
)

// PVE's API does not tell what follows, so it goes by a storage's type. A type that is not named gets the benefit of the doubt.
var (
	fileTypes    = []string{"dir", "nfs", "cifs", "glusterfs", "btrfs"}
	rawTypes     = []string{"lvm", "lvmthin", "rbd"}
	typesOfBases = append([]string{"lvmthin", "zfspool", "zfs", "rbd"}, fileTypes...)
)

// KeepsFiles reports whether a type of storage is known to keep volumes as files in a folder.
func KeepsFiles(storageType string) bool { return slices.Contains(fileTypes, storageType) }

// MayKeepFiles is KeepsFiles, but also true of a type that is not known.
func MayKeepFiles(storageType string) bool {
	return KeepsFiles(storageType) || !HasBases(storageType) && !LacksBases(storageType)
}

// HasBases reports whether a type of storage is known to turn a template's volumes into bases for linked clones.
func HasBases(storageType string) bool { return slices.Contains(typesOfBases, storageType) }

// LacksBases reports whether a type of storage is known to have no base volumes: thick LVM, and LINSTOR's plugin.
func LacksBases(storageType string) bool { return storageType == "lvm" || storageType == "drbd" }

// LacksLinkedClones reports whether a type of storage is known to make no linked clone of a template's volume, or of another guest's.
// Only btrfs needs no base for one.
func LacksLinkedClones(storageType string, ofTemplate bool) bool {
	return LacksBases(storageType) || !ofTemplate && HasBases(storageType) && storageType != "btrfs"
}

// NeedsSize reports whether a type of storage is known to have no container volumes without a limit.
func NeedsSize(storageType string) bool { return slices.Contains(rawTypes, storageType) }

// TransfersAreKnown reports whether it is known which volumes a type of storage can send to another node, and take from one.
func TransfersAreKnown(storageType string) bool {
	return storageType == "zfspool" || KeepsFiles(storageType) || slices.Contains(rawTypes, storageType)
}

// MayTransfer reports whether PVE may be able to send a volume from one type of storage to another node's.
// It converts nothing on the way, so both must have a kind of stream in common.
func MayTransfer(fromType, toType, format string, hasSnapshots bool) bool {
	if !TransfersAreKnown(fromType) {
		return true
	}
	sent := stream(fromType, format, hasSnapshots)
	return sent != "" && (!TransfersAreKnown(toType) || sent == stream(toType, format, hasSnapshots))
}

// stream returns the kind of stream in which a type of storage sends and takes a volume, or "" if it has none.
func stream(storageType, format string, hasSnapshots bool) string {
	switch isImage := format == "qcow2" || format == "vmdk"; {
	case storageType == "zfspool":
		return "zfs"
	case isImage && KeepsFiles(storageType): // the file goes whole, with its snapshots inside
		return format
	case hasSnapshots && storageType == "btrfs":
		return "btrfs"
	case !hasSnapshots && (format == "raw" || KeepsFiles(storageType)):
		return format
	}
	return ""
}

// LargestUnit is the most that a storage rounds a size up to: LVM's usual extent.
const LargestUnit = 4 * pve.MiB

// Rounded returns the most that storages make of a size. A copy keeps the rounding of its
// original, so the storage that a volume is on now does not tell how it was rounded.
func Rounded(size pve.Size) pve.Size { return roundUp(size, LargestUnit) }

func roundUp(size, unit pve.Size) pve.Size { return (size + unit - 1) / unit * unit }
