package cluster

import (
	"path"
	"regexp"
	"strings"
	"sync"

	"idem.pve/pkg/pve"
)

// A guest may name a volume by its path on the node instead of its ID: as a device, or as a folder to bind.

var (
	mapperDevice = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^/dev/(?:mapper/|disk/by-id/dm-name-)((?:[^-]|--)+)-([^-].*)$`)
	})
	partition = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(-part|p)\d+$`) })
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

// nameInPath returns the part of a volume's ID that its path has too.
func nameInPath(id pve.VolumeID) string { return path.Base(id.Name()) }

// IsPathOf reports whether a path on a node leads to a volume, or into it.
// If the storage does not tell the volume's path, any path with its name in it counts.
func (a *Answers) IsPathOf(node, text string, id pve.VolumeID) bool {
	given, name := plainPath(text), nameInPath(id)
	if !strings.HasPrefix(given, "/") || !strings.Contains(given+"/", "/"+name+"/") {
		return false
	}
	info, err := Volume(node, id).Ask(a)
	own := plainPath(info.Path)
	if err != nil || !strings.HasPrefix(own, "/") || path.Base(own) != name {
		return true
	}
	if strings.HasPrefix(own, "/dev/rbd") { // Ceph links a device under several folders, which all end in POOL/NAME
		return strings.HasSuffix(given, "/"+path.Base(path.Dir(own))+"/"+name)
	}
	return strings.HasPrefix(given+"/", own+"/")
}
