package volume

import (
	"slices"

	"idem.pve/pkg/pve"
)

// storageTypes says which formats each of PVE's own storage types keeps, and to what it rounds sizes up.
var storageTypes = map[string]struct {
	formats []string
	unit    pve.Size
}{
	"dir":       {fileFormats, pve.KiB},
	"nfs":       {fileFormats, pve.KiB},
	"cifs":      {fileFormats, pve.KiB},
	"glusterfs": {fileFormats, pve.KiB},
	"btrfs":     {[]string{"raw"}, pve.KiB},
	"lvm":       {[]string{"raw", "qcow2"}, LargestUnit},
	"lvmthin":   {[]string{"raw"}, LargestUnit},
	"zfspool":   {[]string{"raw"}, pve.MiB},
	"zfs":       {[]string{"raw"}, pve.MiB},
	"rbd":       {[]string{"raw"}, pve.MiB},
}

var fileFormats = []string{"raw", "qcow2", "vmdk"}

// LargestUnit is the most that a storage rounds to: LVM's usual extent.
const LargestUnit = 4 * pve.MiB

// Keeps reports whether a type of storage can hold a format. A third party's type gets the benefit of the doubt.
func Keeps(storageType, format string) bool {
	known, ok := storageTypes[storageType]
	return !ok || slices.Contains(known.formats, format)
}

// KeepsFiles reports whether a type of storage is known to keep volumes as image files of any format.
func KeepsFiles(storageType string) bool {
	return slices.Equal(storageTypes[storageType].formats, fileFormats)
}

// HasBases reports whether a type of storage is known to turn a template's volumes into bases for linked clones.
func HasBases(storageType string) bool {
	_, known := storageTypes[storageType]
	return known && storageType != "lvm"
}

// Rounded returns the size of the volume that a type of storage makes when asked for size.
func Rounded(storageType string, size pve.Size) pve.Size {
	if known, ok := storageTypes[storageType]; ok {
		return roundUp(size, known.unit)
	}
	return roundUp(size, LargestUnit)
}

func roundUp(size, unit pve.Size) pve.Size { return (size + unit - 1) / unit * unit }
