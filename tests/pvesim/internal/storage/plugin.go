package storage

import (
	"fmt"
	"slices"
	"strings"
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
	"dir":   filePlugin(false, guestContent, "path"),
	"nfs":   filePlugin(true, []string{"images"}, "server", "export"),
	"cifs":  filePlugin(true, []string{"images"}, "server", "share"),
	"btrfs": btrfsPlugin(),
	"lvmthin": {
		content: guestContent, defaultContent: guestContent, formats: []string{"raw"}, required: []string{"vgname", "thinpool"},
		extent: 4 * MiB, capacity: 1024 * GiB, features: thinFeatures, parse: parseThinName,
	},
	"lvm": {
		content: guestContent, defaultContent: []string{"images"}, formats: []string{"raw"}, required: []string{"vgname"},
		optional: []string{"shared", "saferemove", volumeChains}, extent: 4 * MiB, capacity: 1024 * GiB, parse: parseLVMName,
		features: map[string][]string{"snapshot": {"current", "snap"}, "copy": {"base", "current", "snap"}, "rename": {"current"}},
	},
	"zfspool": {
		content: guestContent, defaultContent: guestContent, formats: []string{"raw", "subvol"}, required: []string{"pool"},
		optional: []string{"sparse", "blocksize", "mountpoint"}, extent: MiB, capacity: 1024 * GiB, parse: parseZFSName,
		features: map[string][]string{
			"snapshot": {"current", "snap"}, "clone": {"base"}, "template": {"current"},
			"copy": {"base", "current"}, "rename": {"current"}, "replicate": {"base", "current"},
		},
	},
	"pbs": pbsPlugin,
	"rbd": {
		content: guestContent, defaultContent: []string{"images"}, formats: []string{"raw"}, shared: true,
		optional: []string{"pool", "monhost", "username", "krbd"}, extent: MiB, capacity: 1024 * GiB,
		features: thinFeatures, parse: parseRBDName,
	},
	// LINSTOR's plugin, which is no part of PVE and names its volumes in its own way.
	"drbd": {
		content: guestContent, defaultContent: []string{"images"}, formats: []string{"raw"}, shared: true,
		required: []string{"resourcegroup"}, optional: []string{"controller"}, extent: 4 * KiB, capacity: 1024 * GiB, parse: parseDRBDName,
		features: map[string][]string{"snapshot": {"current"}, "copy": {"base", "current"}, "rename": {"current"}},
	},
}

// volumeChains is the option that lets thick LVM hold qcow2 volumes, and so snapshots.
const volumeChains = "snapshot-as-volume-chain"

func btrfsPlugin() plugin {
	p := filePlugin(false, guestContent, "path")
	p.formats = []string{"raw", "subvol"}
	p.features["clone"] = []string{"base", "current", "snap"}
	return p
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

func (s Storage) hasVolumeChains() bool { return s.Type == "lvm" && s.Options[volumeChains] == "1" }

// Extension returns what ends the name of a volume in that format, if anything does.
func (s Storage) Extension(format string) string {
	if s.Path != "" || s.Type == "lvm" && format == "qcow2" {
		return "." + format
	}
	return ""
}

// thick reports whether a volume takes its whole size from the storage at once.
func (s Storage) thick() bool {
	return s.Type == "lvm" || s.Type == "zfspool" && s.Options["sparse"] != "1"
}

func (s Storage) roundUp(format string, size int64) int64 {
	extent := s.plugin().extent
	if format != "raw" {
		extent = KiB
	}
	if s.Type == "drbd" {
		size = max(size, 3*MiB)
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
	switch subvol := ref.Format == "subvol"; {
	case s.Type == "btrfs":
		if subvol && feature == "rename" || feature == "clone" && state != "base" && ref.Format != "raw" {
			return false
		}
	case s.Path != "" || s.Type == "lvm":
		if (feature == "snapshot" || state == "snap") && ref.Format != "qcow2" || subvol && feature != "template" {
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
	case s.Type == "lvm" && format == "qcow2" && !s.hasVolumeChains():
		return dieAt("snapshot-as-volume-chain option need to be enabled to use qcow2 format", "LVMPlugin.pm line 698")
	case s.Type == "lvm" && name != "" && strings.HasSuffix(name, ".qcow2") != (format == "qcow2"):
		stem, _, _ := strings.Cut(name, ".")
		return fmt.Errorf("volume name '%s' does not match requested format '%s' (did you mean '%s'?)", name, format, stem+s.Extension(format))
	case s.Type != "rbd" && !slices.Contains(s.Formats(), format):
		source := map[string]string{
			"lvm": "LVMPlugin.pm line 696", "lvmthin": "LvmThinPlugin.pm line 102", "zfspool": "ZFSPoolPlugin.pm line 292",
			"drbd": "Custom/LINSTORPlugin.pm line 400",
		}[s.Type]
		return dieAt(fmt.Sprintf("unsupported format '%s'", format), source)
	case s.Type == "drbd" && strings.HasPrefix(name, "pm-"):
		return nil
	case s.Type == "zfspool" && format == "subvol":
		prefix = fmt.Sprintf("subvol-%d-", owner)
	}
	if name != "" && !strings.HasPrefix(name, prefix) {
		return fmt.Errorf("illegal name '%s' - should be '%s*'", name, prefix)
	}
	return nil
}
