package storage

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// VolumeSnapshot is a volume as it was when the snapshot was taken.
type VolumeSnapshot struct {
	Name, Data string
	Size       int64
}

func (v *Volume) snapshotIndex(name string) int {
	return slices.IndexFunc(v.Snapshots, func(s VolumeSnapshot) bool { return s.Name == name })
}

// Snapshot records a volume's data and size under a name.
func (m *Manager) Snapshot(node, volid, name string) error {
	return m.editSnapshots(node, volid, "-c", name, func(s Storage, v *Volume) error {
		if !s.hasFeature("snapshot", v.Ref, "") {
			return errors.New("can't snapshot this image format")
		}
		v.Snapshots = append(v.Snapshots, VolumeSnapshot{name, v.Data, v.Size})
		return nil
	})
}

// DeleteSnapshot forgets a snapshot of a volume.
func (m *Manager) DeleteSnapshot(node, volid, name string) error {
	return m.editSnapshots(node, volid, "-d", name, func(_ Storage, v *Volume) error {
		_, err := v.dataAt(name)
		v.Snapshots = slices.DeleteFunc(v.Snapshots, func(s VolumeSnapshot) bool { return s.Name == name })
		return err
	})
}

// CheckRollback fails if the storage knows in advance that it cannot roll back.
// ZFS and volume chains go only to the newest snapshot.
func (m *Manager) CheckRollback(node, volid, name string) error {
	s, ref, err := m.lookupStorage(volid)
	shown := volid
	if s.hasVolumeChains() {
		shown = ref.Volname
	} else if s.Type != "zfspool" {
		return err
	}
	v, err := m.Lookup(node, volid)
	switch i := v.snapshotIndex(name); {
	case err != nil:
		return err
	case i < 0:
		return fmt.Errorf("can't rollback, snapshot '%s' does not exist on '%s'", name, shown)
	case i < len(v.Snapshots)-1:
		return fmt.Errorf("can't rollback, '%s' is not most recent snapshot on '%s'", name, shown)
	}
	return nil
}

// Rollback puts a snapshot's data and size back. With keepQuota a subvolume keeps its size.
func (m *Manager) Rollback(node, volid, name string, keepQuota bool) error {
	return m.editSnapshots(node, volid, "-a", name, func(s Storage, v *Volume) error {
		data, err := v.dataAt(name)
		if err != nil {
			return err
		}
		if v.Data = data; !keepQuota || v.Format != "subvol" {
			v.Size = v.Snapshots[v.snapshotIndex(name)].Size
		}
		if s.isLVM() {
			v.Created = time.Now() // The volume is removed and made anew from the snapshot.
		}
		return nil
	})
}

// editSnapshots is edit with the error of qemu-img, whose flag is given, for a qcow2 file that is missing.
func (m *Manager) editSnapshots(node, volid, flag, name string, edit func(Storage, *Volume) error) error {
	s, ref, _ := m.lookupStorage(volid) // edit reports an ID that cannot be read
	if _, err := m.Lookup(node, volid); err != nil && ref.Format == "qcow2" {
		return fmt.Errorf("command '/usr/bin/qemu-img snapshot %s %s %s' failed: exit code 1", flag, name, s.nodePath(ref))
	}
	return m.edit(node, volid, edit)
}

func (v *Volume) dataAt(snapshot string) (string, error) {
	if snapshot == "" {
		return v.Data, nil
	}
	i := v.snapshotIndex(snapshot)
	if i < 0 {
		return "", fmt.Errorf("snapshot '%s' of volume '%s' does not exist", snapshot, v.ID)
	}
	return v.Snapshots[i].Data, nil
}
