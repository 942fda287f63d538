package cluster

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"idem.pve/pkg/pve"
)

// A guest may name a volume by its path on the node instead of its ID: as a device, or as a folder to bind.

var (
	mapperDevice = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^/dev/(?:mapper/|disk/by-id/dm-name-)((?:[^-]|--)+)-([^-].*)$`)
	})
	partition   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(-part|p)\d+$`) })
	ownerSuffix = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`_\d+$`) })
)

// plainPath spells a path one way: an LVM volume as /dev/GROUP/NAME, and a partition as its whole device.
func plainPath(text string) string {
	text = path.Clean(text)
	if match := mapperDevice().FindStringSubmatch(text); match != nil {
		text = "/dev/" + strings.ReplaceAll(match[1]+"/"+match[2], "--", "-")
	}
	if strings.HasPrefix(text, "/dev/") {
		return partition().ReplaceAllString(text, "")
	}
	return text
}

// pathNames returns the parts of a path, one of which is the name of the volume that it leads to or into.
func pathNames(text string) []string { return strings.Split(plainPath(text), "/")[1:] }

// namesInPath returns what a volume may be called in its path. Most storages use the end of its ID.
// But btrfs keeps NAME.raw as NAME/disk.raw, and LINSTOR leaves the owner off NAME_VMID.
func namesInPath(id pve.VolumeID) []string {
	name := path.Base(id.Name())
	if folder, isRaw := strings.CutSuffix(name, ".raw"); isRaw {
		return []string{name, folder + "/disk.raw"}
	}
	if resource := ownerSuffix().ReplaceAllString(name, ""); resource != name && id.Owner() == 0 {
		return []string{name, resource}
	}
	return []string{name}
}

// cephDevice turns QEMU's address of a Ceph image, rbd:POOL/NAME:OPTIONS, into the path of its device. Other texts stay.
func cephDevice(text string) string {
	address, isCeph := strings.CutPrefix(text, "rbd:")
	if !isCeph {
		return text
	}
	image, _, _ := strings.Cut(address, ":")
	return "/dev/rbd/" + image
}

// IsPathOf reports whether a path on a node leads to a volume, or into it.
// If the storage does not tell the volume's path, any path with its name in it counts.
func (a *Answers) IsPathOf(node, text string, id pve.VolumeID) bool {
	given, names := plainPath(text), namesInPath(id)
	hasName := slices.ContainsFunc(names, func(name string) bool { return strings.Contains(given+"/", "/"+name+"/") })
	if !strings.HasPrefix(given, "/") || !hasName {
		return false
	}
	info, err := Volume(node, id).Ask(a)
	own := plainPath(info.Path)
	endsInName := slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(own, "/"+name) })
	if err != nil || !strings.HasPrefix(own, "/") || !endsInName {
		return true
	}
	if strings.HasPrefix(own, "/dev/rbd") { // Ceph links a device under several folders, which all end in POOL/NAME
		return strings.HasSuffix(given, "/"+path.Base(path.Dir(own))+"/"+path.Base(own))
	}
	return strings.HasPrefix(given+"/", own+"/")
}
