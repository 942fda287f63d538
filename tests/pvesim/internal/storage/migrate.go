package storage

import (
	"fmt"
	"slices"
	"strings"
)

// Migrate copies a local volume to a storage of another node and returns its ID there. The name is kept
// if it is free. The source stays until the caller frees it; a shared volume that stays put is not copied.
func (m *Manager) Migrate(node, volid, targetNode, targetStorage string) (string, error) {
	return m.derive(node, volid, func(s Storage, source *Volume) (*Volume, error) {
		if s.Shared && s.ID == targetStorage {
			return source, nil
		}
		target, err := m.enabled(targetNode, targetStorage)
		switch {
		case err != nil:
			return nil, err
		case s.Type != target.Type && !slices.Contains(target.Formats(), source.Format):
			return nil, fmt.Errorf("unsupported format '%s' for storage type %s", source.Format, target.Type)
		case s.stream(source) == "" || s.stream(source) != target.stream(source):
			return nil, fmt.Errorf("cannot migrate from storage type '%s' to '%s'", s.Type, target.Type)
		}
		name := strings.TrimSuffix(source.Name, "."+source.Format) + target.Extension(source.Format)
		if m.volumes[target.place(targetNode, Ref{Owner: source.Owner, Name: name})] != nil {
			name = m.freeName(target, targetNode, source.Owner, source.Format)
		}
		v := source.copy()
		v.Size = target.roundUp(v.Format, v.Size)
		if err := m.reserve(target, targetNode, name, v.Size); err != nil {
			return nil, err
		}
		return &v, m.put(target, targetNode, &v, v.Owner, name, "")
	})
}

// SendsSnapshots reports whether a VM's volume in that format can take its snapshots to another node.
func (s Storage) SendsSnapshots(format string) bool {
	return s.Type == "zfspool" || s.Type == "btrfs" && format == "raw" || format == "qcow2" && !s.hasVolumeChains()
}

// stream names the form in which the storage sends and receives such a volume, or is empty if it cannot.
// A volume goes only to a storage that names the same.
func (s Storage) stream(v *Volume) string {
	// PVE cannot convert on the way, so it sends an image format whole, as if it had snapshots.
	isImage, hasSnapshots := v.Format == "qcow2" || v.Format == "vmdk", len(v.Snapshots) > 0
	switch {
	case s.Type == "zfspool":
		return "zfs"
	case s.Path != "" && isImage:
		return v.Format + "+size"
	case s.Type == "btrfs" && hasSnapshots:
		return "btrfs"
	case s.Type == "drbd", isImage, hasSnapshots:
		return ""
	case v.Format == "subvol":
		return "tar+size"
	}
	return "raw+size"
}
