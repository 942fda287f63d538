package storage

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
)

// Binary size units.
const (
	KiB int64 = 1 << 10
	MiB int64 = 1 << 20
	GiB int64 = 1 << 30
)

// A plugin is what tells one type of storage from another.
type plugin struct {
	content        []string // what it can hold
	defaultContent []string
	formats        []string
	required       []string // options fixed at creation
	optional       []string
	extent         int64 // a block volume's size is a multiple of it
	capacity       int64
	shared         bool
	features       map[string][]string // the states of a volume (current, base, snap) that have each feature
	parse          func(volname string) (Ref, error)
}

var (
	guestContent = []string{"images", "rootdir"}
	subdirs      = map[string]string{
		"images": "images", "rootdir": "private", "iso": "template/iso", "vztmpl": "template/cache",
		"backup": "dump", "snippets": "snippets", "import": "import",
	}
	thinFeatures = map[string][]string{
		"snapshot": {"current"}, "clone": {"base", "snap"}, "template": {"current"},
		"copy": {"base", "current", "snap"}, "rename": {"current"},
	}
)

var plugins = map[string]plugin{
	"dir":  filePlugin(false, guestContent, "path"),
	"nfs":  filePlugin(true, []string{"images"}, "server", "export"),
	"cifs": filePlugin(true, []string{"images"}, "server", "share"),
	"lvmthin": {
		content: guestContent, defaultContent: guestContent, formats: []string{"raw"}, required: []string{"vgname", "thinpool"},
		extent: 4 * MiB, capacity: 1024 * GiB, features: thinFeatures, parse: parseThinName,
	},
	"lvm": {
		content: guestContent, defaultContent: []string{"images"}, formats: []string{"raw"}, required: []string{"vgname"},
		optional: []string{"shared", "saferemove"}, extent: 4 * MiB, capacity: 1024 * GiB, parse: parseLVMName,
		features: map[string][]string{"copy": {"base", "current"}, "rename": {"current"}},
	},
	"zfspool": {
		content: guestContent, defaultContent: guestContent, formats: []string{"raw", "subvol"}, required: []string{"pool"},
		optional: []string{"sparse", "blocksize", "mountpoint"}, extent: MiB, capacity: 1024 * GiB, parse: parseZFSName,
		features: map[string][]string{
			"snapshot": {"current", "snap"}, "clone": {"base"}, "template": {"current"},
			"copy": {"base", "current"}, "rename": {"current"}, "replicate": {"base", "current"},
		},
	},
	"rbd": {
		content: guestContent, defaultContent: []string{"images"}, formats: []string{"raw"}, shared: true,
		optional: []string{"pool", "monhost", "username", "krbd"}, extent: MiB, capacity: 1024 * GiB,
		features: thinFeatures, parse: parseRBDName,
	},
}

func filePlugin(shared bool, defaultContent []string, required ...string) plugin {
	p := plugin{
		content:        []string{"images", "rootdir", "vztmpl", "iso", "backup", "snippets", "import"},
		defaultContent: defaultContent, formats: []string{"qcow2", "raw", "subvol", "vmdk"},
		required: required, optional: []string{"format", "shared", "mkdir", "is_mountpoint", "content-dirs", "preallocation"},
		extent: KiB, capacity: 252 * GiB, shared: shared, parse: parseDirName,
		features: map[string][]string{
			"snapshot": {"current", "snap"}, "clone": {"base"}, "template": {"current"},
			"copy": {"base", "current", "snap"}, "rename": {"current"},
		},
	}
	if shared {
		p.formats = []string{"qcow2", "raw", "vmdk"}
		p.optional = []string{"format", "path", "options", "username", "mkdir", "preallocation"}
	}
	return p
}

func (s Storage) plugin() plugin { return plugins[s.Type] }

func (s Storage) isLVM() bool { return strings.HasPrefix(s.Type, "lvm") }

// thick reports whether a volume takes its whole size from the storage at once.
func (s Storage) thick() bool {
	return s.Type == "lvm" || s.Type == "zfspool" && s.Options["sparse"] != "1"
}

func (s Storage) roundUp(format string, size int64) int64 {
	extent := s.plugin().extent
	if format == "subvol" {
		extent = KiB
	}
	return (size + extent - 1) / extent * extent
}

func (s Storage) hasFeature(feature string, ref Ref, snapshot string) bool {
	state := "current"
	if snapshot != "" {
		state = "snap"
	} else if ref.Base {
		state = "base"
	}
	if s.Path != "" {
		if (feature == "snapshot" || state == "snap") && ref.Format != "qcow2" || ref.Format == "subvol" && feature != "template" {
			return false
		}
	}
	return slices.Contains(s.plugin().features[feature], state)
}

// volname spells a guest volume as this storage does. Thin LVM does not show a linked clone's base.
func (s Storage) volname(owner int, name, parent string) string {
	if s.Path != "" {
		name = fmt.Sprintf("%d/%s", owner, name)
	}
	if parent != "" && !s.isLVM() {
		return parent + "/" + name
	}
	return name
}

// nodePath is where a volume appears on a node.
func (s Storage) nodePath(ref Ref) string {
	switch {
	case s.isLVM():
		return path.Join("/dev", s.Options["vgname"], ref.Name)
	case s.Type == "zfspool" && ref.Format == "subvol":
		return path.Join("/", s.Options["pool"], ref.Name)
	case s.Type == "zfspool":
		return path.Join("/dev/zvol", s.Options["pool"], ref.Name)
	case s.Type == "rbd":
		return "rbd:" + path.Join(s.Options["pool"], ref.Name)
	case ref.Content == "images":
		return path.Join(s.Path, "images", s.volname(ref.Owner, ref.Name, ""))
	}
	return path.Join(s.Path, s.subdir(ref.Content), ref.Name)
}

// checkNew refuses a name or format that the storage cannot allocate. The name may be empty.
func (s Storage) checkNew(owner int, format, name string) error {
	prefix := fmt.Sprintf("vm-%d-", owner)
	switch {
	case s.Path != "" && name == "":
		return nil
	case s.Path != "":
		ref, err := parseImageFile(name)
		if err == nil && ref.Format != format {
			return fmt.Errorf("illegal name '%s' - wrong extension for format ('%s != '%s')", name, ref.Format, format)
		}
		return err
	case s.Type == "lvm" && format == "qcow2":
		return dieAt("snapshot-as-volume-chain option need to be enabled to use qcow2 format", "LVMPlugin.pm line 698")
	case s.Type != "rbd" && !slices.Contains(s.Formats(), format):
		source := map[string]string{
			"lvm": "LVMPlugin.pm line 696", "lvmthin": "LvmThinPlugin.pm line 102", "zfspool": "ZFSPoolPlugin.pm line 292",
		}[s.Type]
		return dieAt(fmt.Sprintf("unsupported format '%s'", format), source)
	case s.Type == "zfspool" && format == "subvol":
		prefix = fmt.Sprintf("subvol-%d-", owner)
	}
	if name != "" && !strings.HasPrefix(name, prefix) {
		return fmt.Errorf("illegal name '%s' - should be '%s*'", name, prefix)
	}
	return nil
}

// dieAt is a Perl error without a final newline, to which Perl adds its place.
func dieAt(text, source string) error {
	return core.Errorf("%s at /usr/share/perl5/PVE/Storage/%s.", text, source)
}

func (s Storage) errExists(ref Ref) error {
	switch s.Type {
	case "lvm", "lvmthin":
		return fmt.Errorf("lvcreate '%s/%s' error:   Logical Volume \"%[2]s\" already exists in volume group \"%[1]s\"", s.Options["vgname"], ref.Name)
	case "zfspool":
		return fmt.Errorf("zfs error: cannot create '%s/%s': dataset already exists", s.Options["pool"], ref.Name)
	case "rbd":
		return fmt.Errorf("rbd create '%s' error: rbd: create error: (17) File exists", ref.Name)
	}
	return fmt.Errorf("disk image '%s' already exists", s.nodePath(ref))
}

func (s Storage) errMissing(ref Ref) error {
	switch s.Type {
	case "lvm", "lvmthin":
		return fmt.Errorf("no such logical volume %s/%s", s.Options["vgname"], ref.Name)
	case "zfspool":
		return fmt.Errorf("zfs error: cannot open '%s/%s': dataset does not exist", s.Options["pool"], ref.Name)
	case "rbd":
		return fmt.Errorf("rbd error: rbd: error opening image %s: (2) No such file or directory", ref.Name)
	}
	return fmt.Errorf("volume '%s' does not exist", ref.ID)
}

func (s Storage) errFull(name string, free, size int64) error {
	if s.Type == "zfspool" {
		return fmt.Errorf("zfs error: cannot create '%s/%s': out of space", s.Options["pool"], name)
	}
	return fmt.Errorf("not enough free space (%d < %d)", free, size/KiB)
}
