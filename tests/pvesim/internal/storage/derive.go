package storage

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Target says where a copy goes. An empty Format or Name is chosen by the storage; Size 0 is the source's.
type Target struct {
	Storage string
	Owner   int
	Format  string
	Name    string
	Size    int64
}

// Copy makes a full copy of a volume, of its named snapshot or of an image file, and returns the new ID.
func (m *Manager) Copy(node, volid, snapshot string, to Target) (string, error) {
	return m.derive(node, volid, func(_ Storage, source *Volume) (*Volume, error) {
		data, err := source.dataAt(snapshot)
		if err != nil {
			return nil, err
		}
		if to.Size == 0 {
			to.Size = source.Size
		}
		v, err := m.alloc(node, to.Storage, to.Owner, to.Format, to.Name, to.Size)
		if err == nil {
			v.Data = data
		}
		return v, err
	})
}

// LinkedClone makes a volume that is backed by a base volume, or by a snapshot, on the same storage.
func (m *Manager) LinkedClone(node, volid, snapshot string, owner int) (string, error) {
	return m.derive(node, volid, func(s Storage, base *Volume) (*Volume, error) {
		if !s.hasFeature("clone", base.Ref, snapshot) {
			return nil, errors.New("clone_image only works on base images")
		}
		data, err := base.dataAt(snapshot)
		if err != nil {
			return nil, err
		}
		format, parent := base.Format, ""
		independent := s.Type == "btrfs" && (format == "raw" || format == "subvol") // The file system shares the blocks.
		if s.Path != "" && !independent {
			format = "qcow2"
		}
		if snapshot == "" && !independent {
			parent = s.place(node, base.Ref).name
		}
		v := &Volume{Size: base.Size, Created: time.Now(), Data: data}
		return v, m.put(s, node, v, owner, m.freeName(s, node, owner, format), parent)
	})
}

// CreateBase renames a volume to a base volume, whoever uses it, and returns the new ID.
func (m *Manager) CreateBase(node, volid string) (string, error) {
	return m.derive(node, volid, func(s Storage, v *Volume) (*Volume, error) {
		name := v.Name
		switch {
		case s.Type == "lvm" || s.Type == "drbd":
			return nil, fmt.Errorf("can't create base images in %s storage", s.Type)
		case v.Base:
			return nil, errors.New("create_base not possible with base image")
		case s.Type == "zfspool" && v.Format == "subvol":
			name = "basevol-" + strings.TrimPrefix(name, "subvol-")
		case s.Type == "btrfs" && v.Format == "subvol":
			name = "base-" + strings.TrimPrefix(name, "subvol-")
		case strings.HasPrefix(name, "vm-"):
			name = "base-" + strings.TrimPrefix(name, "vm-")
		default:
			return nil, fmt.Errorf("file '%s' already exists", s.nodePath(v.Ref))
		}
		return v, m.put(s, node, v, v.Owner, name, v.Parent)
	})
}

// Rename gives a volume to another VMID, whoever uses it, and returns the new ID.
func (m *Manager) Rename(node, volid string, owner int) (string, error) {
	return m.derive(node, volid, func(s Storage, v *Volume) (*Volume, error) {
		name := m.freeName(s, node, owner, v.Format)
		if s.Type == "drbd" {
			if !strings.HasPrefix(v.Name, "pm-") {
				return nil, dieAt("rename_volume only possible for uuid disk names", "Custom/LINSTORPlugin.pm line 640")
			}
			name = fmt.Sprintf("%s_%d", drbdResource(v.Name), owner)
		}
		return v, m.put(s, node, v, owner, name, v.Parent)
	})
}

func (m *Manager) derive(node, volid string, from func(Storage, *Volume) (*Volume, error)) (string, error) {
	var id string
	err := m.edit(node, volid, func(s Storage, source *Volume) error {
		v, err := from(s, source)
		if err == nil {
			id = v.ID
		}
		return err
	})
	return id, err
}
