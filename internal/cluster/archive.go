package cluster

import (
	"context"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"idem.pve/pkg/pve"
)

// An Archive is the guest in a backup, as far as the backup's copy of its config tells.
type Archive struct {
	Type     string // QEMU or LXC
	Config   Config
	RawLines RawLines
	// Disks are those of a VM whose data is in the archive, by slot.
	Disks map[string]ArchivedDisk
}

// An ArchivedDisk says where a disk was when it was backed up. A device of the node has no storage.
type ArchivedDisk struct{ Storage, Format string }

// ArchiveOf is what a node reads from a backup, be that a file or on a Proxmox Backup Server.
func ArchiveOf(node string, id pve.VolumeID) Fact[*Archive] {
	return Fact[*Archive]{"archive " + node + " " + string(id), AboutVolume(id), func(ctx context.Context, r *Reader) (*Archive, error) {
		text, err := get[string](ctx, r.Client, pve.Path("nodes", node, "vzdump", "extractconfig"), pve.Params{"volume": string(id)})
		if err != nil {
			return nil, err
		}
		return parseArchive(text), nil
	}}
}

// parseArchive reads the text of a config file, to which vzdump has added a comment for each disk that it has saved.
func parseArchive(text string) *Archive {
	a := &Archive{Type: QEMU, Config: NewConfig(), Disks: map[string]ArchivedDisk{}}
	var description, environment []string
	inSection := false
	for line := range strings.SplitSeq(text, "\n") {
		key, value, isSetting := strings.Cut(line, ":")
		value = a.Config.decode(key, strings.Trim(value, " \t\r"))
		switch disk := strings.Split(value, ":"); {
		case key == "#qmdump#map" && len(disk) > 3: // SLOT:DEVICE:STORAGE:FORMAT
			a.Disks[disk[0]] = ArchivedDisk{Storage: disk[2], Format: disk[3]}
		case inSection || strings.HasPrefix(line, "["):
			inSection = true
		case strings.HasPrefix(line, "#qmdump#") || strings.HasPrefix(line, "#vzdump#"):
		case strings.HasPrefix(line, "#"):
			description = append(description, unescapeComment(line[1:]))
		case key == "lxc.environment.runtime":
			environment = append(environment, value)
		case strings.HasPrefix(key, "lxc."):
			a.RawLines = append(a.RawLines, RawLine{Key: key, Value: value})
		case isSetting && value != "":
			a.Config.Current[key] = value
		}
	}
	if description != nil {
		a.Config.Current["description"] = strings.Join(description, "\n")
	}
	if environment != nil {
		a.Config.Current["env"] = strings.Join(environment, "\x00")
	}
	if a.Config.Current["rootfs"] != "" {
		a.Type = LXC
	}
	return a
}

// unescapeComment decodes a line of a description. One that was written by hand may have a bare %, and stays as it is.
func unescapeComment(line string) string {
	if plain, err := url.PathUnescape(line); err == nil {
		return plain
	}
	return line
}

var backupName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^backup/(?:vzdump-[a-z]+-|vm/|ct/)(\d+)[-/]`) })

// BackedUpVMID returns the VMID that a backup was made of, or 0 if its name does not tell.
func BackedUpVMID(id pve.VolumeID) int {
	match := backupName().FindStringSubmatch(id.Name())
	if match == nil {
		return 0
	}
	vmid, _ := strconv.Atoi(match[1])
	return vmid
}
