package storage

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
)

// SpareDisks are the block devices that every node has for passing through to a guest.
var SpareDisks = []string{"/dev/sdb", "/dev/disk/by-id/ata-PVESIM_SPARE_1"}

const spareDiskSize = 500 * GiB

// cephID stands for the fsid of every Ceph cluster.
const cephID = "5c1f0a52-7d3e-4b6a-9c41-2e8f6d0b7a19"

// nodePath is where a volume appears on a node.
func (s Storage) nodePath(ref Ref) string {
	switch {
	case s.isLVM():
		return path.Join("/dev", s.Options["vgname"], ref.Name)
	case s.Type == "zfspool" && ref.Format == "subvol":
		return path.Join(cmp.Or(s.Options["mountpoint"], "/"+s.Options["pool"]), ref.Name)
	case s.Type == "zfspool":
		return path.Join("/dev/zvol", s.Options["pool"], ref.Name)
	case s.Type == "rbd":
		return s.cephPath(ref)
	case s.Type == "drbd":
		return path.Join("/dev/drbd/by-res", drbdResource(ref.Name), "0")
	case ref.Content != "images":
		return path.Join(s.Path, s.subdir(ref.Content), ref.Name)
	}
	file := path.Join(s.Path, s.subdir("images"), s.volname(ref.Owner, ref.Name, ""))
	if subvolume, raw := strings.CutSuffix(file, ".raw"); raw && s.Type == "btrfs" {
		return subvolume + "/disk.raw"
	}
	return file
}

// cephPath is a block device only where the kernel maps the image. Otherwise it is QEMU's address for it.
func (s Storage) cephPath(ref Ref) string {
	image := path.Join(cmp.Or(s.Options["pool"], "rbd"), ref.Name)
	if s.Options["krbd"] == "1" {
		return path.Join("/dev/rbd-pve", cephID, image)
	}
	return fmt.Sprintf("rbd:%s:conf=/etc/pve/ceph.conf:id=%s:keyring=/etc/pve/priv/ceph/%s.keyring", image, cmp.Or(s.Options["username"], "admin"), s.ID)
}

// Dangles reports whether a path on a node is, or lies in, the place of a guest volume that does not exist.
func (m *Manager) Dangles(node, nodePath string) bool {
	for at := path.Clean(nodePath); path.IsAbs(at) && at != "/"; at = path.Dir(at) {
		for _, s := range m.Storages() {
			volname := path.Base(at)
			if s.Path != "" {
				volname = path.Base(path.Dir(at)) + "/" + volname
			}
			if ref, err := m.Parse(s.ID + ":" + volname); err == nil && ref.Content == "images" && s.nodePath(ref) == at {
				_, exists := m.VolumeAt(node, at)
				return !exists
			}
		}
	}
	return false
}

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
