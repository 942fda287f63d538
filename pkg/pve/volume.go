package pve

import (
	"path"
	"regexp"
	"strconv"
	"strings"
)

// VolumeID is what a config holds for a volume: STORAGE:NAME, or else a path, "none" or "cdrom".
type VolumeID string

var (
	storageName = lazyRegexp(`^[A-Za-z][A-Za-z0-9._-]*[A-Za-z0-9]$`)
	// The groups are a linked clone's base, the owner and the last part of the name.
	fileImageName  = lazyRegexp(`^(?:(\d+/[^/]+)/)?(\d+)/([^/]+)$`)
	blockImageName = lazyRegexp(`^(?:((?:base|basevol)-\d+-[^/]+)/)?(?:vm|base|subvol|basevol)-(\d+)-([^/]+)$`)
	cloudInitName  = lazyRegexp(`^(?:\d+/)?(?:vm-\d+-)?cloudinit(?:\.(?:raw|qcow2|vmdk))?$`)
)

func (v VolumeID) split() (storage, name string) {
	storage, name, _ = strings.Cut(string(v), ":")
	if name == "" || strings.ContainsAny(name, "\r\n") || !storageName().MatchString(storage) {
		return "", string(v)
	}
	return storage, name
}

// Valid reports whether v has the form STORAGE:NAME. A path, "none" and "cdrom" do not.
func (v VolumeID) Valid() bool { return v.Storage() != "" }

// Storage is the part before the colon, or "" if v is not [VolumeID.Valid].
func (v VolumeID) Storage() string {
	storage, _ := v.split()
	return storage
}

// Name is all that follows the storage, such as "iso/tools.iso". Without a storage it is v itself.
func (v VolumeID) Name() string {
	_, name := v.split()
	return name
}

// image takes apart the name of a guest's volume. Anything else has no owner.
func (v VolumeID) image() (base string, owner int) {
	storage, name := v.split()
	if storage == "" {
		return "", 0
	}
	for _, syntax := range []*regexp.Regexp{fileImageName(), blockImageName()} {
		if match := syntax.FindStringSubmatch(name); match != nil {
			if vmid, err := strconv.Atoi(match[2]); err == nil {
				return match[1], vmid
			}
		}
	}
	return "", 0
}

// Owner is the VMID of the guest whose removal destroys the volume, or 0 if there is none.
// On file storage the directory decides, not the file's name. A linked clone owns its own volume.
func (v VolumeID) Owner() int {
	_, owner := v.image()
	return owner
}

// Base is the template's volume that a linked clone's ID shows, else "". LVM-thin never shows it.
func (v VolumeID) Base() VolumeID {
	base, _ := v.image()
	if base == "" {
		return ""
	}
	return VolumeID(v.Storage() + ":" + base)
}

// IsBase reports whether v is a template's volume.
func (v VolumeID) IsBase() bool { return v.isImage("base-") || v.isImage("basevol-") }

func (v VolumeID) isImage(prefix string) bool {
	return v.Owner() != 0 && strings.HasPrefix(path.Base(v.Name()), prefix)
}

// IsCloudInit reports whether v is a cloud-init drive, or the request for one (STORAGE:cloudinit).
func (v VolumeID) IsCloudInit() bool { return v.Valid() && cloudInitName().MatchString(v.Name()) }

// Format is raw, qcow2, vmdk or subvol, as far as the name tells.
func (v VolumeID) Format() string {
	switch ext := path.Ext(v.Name()); ext {
	case ".raw", ".qcow2", ".vmdk", ".subvol":
		return ext[1:]
	}
	if v.isImage("subvol-") || v.isImage("basevol-") {
		return "subvol"
	}
	return "raw"
}
