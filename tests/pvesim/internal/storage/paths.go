package storage

import (
	"os"
	"path"
	"slices"
)

// SpareDisks are the block devices that every node has for passing through to a guest.
var SpareDisks = []string{"/dev/sdb", "/dev/disk/by-id/ata-PVESIM_SPARE_1"}

const spareDiskSize = 500 * GiB

// VolumeAt returns the volume or file that an absolute path on a node names. A file need not exist.
func (m *Manager) VolumeAt(node, nodePath string) (Ref, bool) {
	nodePath = path.Clean(nodePath)
	for _, v := range m.Volumes() {
		if at, _ := m.Path(v.ID); at == nodePath && (v.Node == "" || v.Node == node) {
			return v.Ref, true
		}
	}
	for _, s := range m.Storages() {
		for content := range fileNames {
			if s.Path != "" && path.Dir(nodePath) == path.Join(s.Path, s.subdir(content)) {
				ref, err := m.Parse(s.ID + ":" + content + "/" + path.Base(nodePath))
				return ref, err == nil
			}
		}
	}
	return Ref{}, false
}

// ImageAt returns the virtual size and the Data of the volume, spare disk or file at an absolute path on a node.
func (m *Manager) ImageAt(node, nodePath string) (size int64, data string, found bool) {
	if ref, ok := m.VolumeAt(node, nodePath); ok {
		v, err := m.Lookup(node, ref.ID)
		return v.Size, v.Data, err == nil
	}
	if slices.Contains(SpareDisks, nodePath) {
		return spareDiskSize, "file:" + nodePath, true
	}
	host := m.HostPath(node, nodePath)
	if info, err := os.Stat(host); err != nil || !info.Mode().IsRegular() {
		return 0, "", false
	}
	img, err := inspectFile(host, "", nodePath, "")
	return img.size, "file:" + nodePath, err == nil
}
