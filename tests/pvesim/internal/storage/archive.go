package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"idem.pve/tests/pvesim/internal/schema"
)

// Archive is what a backup holds. Its file is this as JSON, whatever its name says.
type Archive struct {
	Type       string // qemu or lxc
	Config     schema.Values
	ConfigText string // as extractconfig returns it
	Firewall   string // the guest's file, if it has one
	Volumes    []ArchivedVolume
}

// ArchivedVolume is the volume that was in a slot.
type ArchivedVolume struct {
	Key, Storage, Format, Data string
	Size                       int64
}

// ErrDamaged is the error for a file that is no archive.
var ErrDamaged = errors.New("not an archive")

// BackupID returns the volume ID of a guest's backup at a time. A PBS has no use for the extension of a compressor.
func (s Storage) BackupID(guestType string, vmid int, at time.Time, compressed string) string {
	if s.IsPBS() {
		return fmt.Sprintf("%s:backup/%s/%d/%s", s.ID, pbsTypes[guestType], vmid, at.UTC().Format(time.RFC3339))
	}
	format := map[string]string{"qemu": ".vma", "lxc": ".tar"}[guestType]
	return fmt.Sprintf("%s:backup/vzdump-%s-%d-%s%s%s", s.ID, guestType, vmid, at.UTC().Format(nameTime), format, compressed)
}

// WriteArchive stores a backup. It replaces a file of the same name, and leaves that one's notes and protection.
func (m *Manager) WriteArchive(node, volid string, archive Archive) error {
	s, _, host, err := m.locateBackup(node, volid)
	if err != nil {
		return err
	}
	data, err := json.Marshal(archive)
	if err != nil {
		return err
	}
	if total, used := m.Usage(node, s.ID); used+int64(len(data)) > total {
		return errors.New("write error - No space left on device")
	}
	if err := os.MkdirAll(filepath.Dir(host), 0o750); err != nil {
		return err
	}
	return os.WriteFile(host, data, 0o600)
}

// ReadArchive reads the backup with a volume ID, or at a path on the node. It also returns where the node has it.
func (m *Manager) ReadArchive(node, volid string) (archive Archive, nodePath string, err error) {
	nodePath = volid
	host, missing := m.HostPath(node, volid), fmt.Errorf("can't find file '%s'", volid)
	if _, _, ok := Split(volid); ok {
		s, ref, file, err := m.locateBackup(node, volid)
		if err != nil {
			return Archive{}, "", err
		}
		host, nodePath, missing = file, s.backupPath(ref), s.errNoBackup(ref)
	}
	archive, err = readArchive(host)
	if err != nil && !errors.Is(err, ErrDamaged) {
		err = missing
	}
	return archive, nodePath, err
}

func readArchive(host string) (archive Archive, err error) {
	data, err := os.ReadFile(host)
	if err == nil && (json.Unmarshal(data, &archive) != nil || archive.Type == "") {
		err = ErrDamaged
	}
	return archive, err
}

// Archived returns the volume as a backup holds it for a slot.
func (v Volume) Archived(key string) ArchivedVolume {
	return ArchivedVolume{Key: key, Storage: v.Storage, Format: v.Format, Data: v.Data, Size: v.Size}
}

// BackupDir is the folder on a node in which a file-based storage keeps backups.
func (s Storage) BackupDir() string { return s.nodePath(Ref{Content: "backup"}) }
