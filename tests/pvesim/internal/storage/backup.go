package storage

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const (
	// As in PVE, the notes and the protection of a backup are files beside it.
	notesSuffix     = ".notes"
	protectedSuffix = ".protected"

	nameTime = "2006_01_02-15_04_05" // Every node's time zone is UTC.
)

var (
	backupType   = regexp.MustCompile(`^vzdump-(lxc|openvz|qemu)-`)
	standardName = regexp.MustCompile(`^vzdump-\w+-[1-9]\d{2,8}-(\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d)\.(tgz|tar|vma)(\.\w+)?$`)
)

// Backup is a row of a storage's backups.
type Backup struct {
	Ref
	Type      string // qemu, lxc or unknown
	Time      time.Time
	Size      int64
	Notes     string
	Protected bool
	Renamed   bool // Its name is not vzdump's, so Time is that of the file, and pruning spares it.
}

// Backups lists the backups that a node sees on a storage, oldest first.
func (m *Manager) Backups(node string, s Storage) []Backup {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.backups(s, node)
}

// BackupsOf is Backups for one guest.
func (m *Manager) BackupsOf(node string, s Storage, guestType string, vmid int) []Backup {
	return slices.DeleteFunc(m.Backups(node, s), func(b Backup) bool { return b.Owner != vmid || b.Type != guestType })
}

func (m *Manager) backups(s Storage, node string) (backups []Backup) {
	if s.IsPBS() {
		backups = m.pbsBackups(s)
	}
	for _, f := range m.files(s, node, "backup") {
		_, ref, _ := m.parse(s.ID + ":backup/" + f.Name) // it was listed by the same pattern
		b := Backup{Ref: ref, Type: "unknown", Time: f.Changed, Size: f.Size, Renamed: true}
		b.Format = f.Format
		if match := backupType.FindStringSubmatch(f.Name); match != nil {
			b.Type = match[1]
		}
		if match := standardName.FindStringSubmatch(f.Name); match != nil {
			if at, err := time.Parse(nameTime, match[1]); err == nil {
				b.Time, b.Renamed = at, false
			}
		}
		backups = append(backups, b)
	}
	for i, b := range backups {
		backups[i].Notes, backups[i].Protected = readAttributes(m.backupFile(s, node, b.Ref))
	}
	slices.SortFunc(backups, func(a, b Backup) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	return backups
}

func readAttributes(host string) (notes string, protected bool) {
	text, _ := os.ReadFile(host + notesSuffix) // no file, no notes
	return string(text), exists(host + protectedSuffix)
}

func exists(host string) bool {
	_, err := os.Stat(host)
	return err == nil
}

func removeIfThere(host string) error {
	if err := os.Remove(host); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// backupFile is the real file of a backup, which need not exist.
func (m *Manager) backupFile(s Storage, node string, ref Ref) string {
	if s.IsPBS() {
		return filepath.Join(m.pbsDir(s), url.QueryEscape(ref.Name))
	}
	return m.hostFile(s, node, ref)
}

func (m *Manager) locateBackup(node, volid string) (s Storage, ref Ref, host string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ref, err = m.locate(node, volid)
	return s, ref, m.backupFile(s, node, ref), err
}

func (s Storage) backupPath(ref Ref) string {
	if s.IsPBS() {
		return s.pbsPath(ref)
	}
	return s.nodePath(ref)
}

func (s Storage) errNoBackup(ref Ref) error {
	if s.IsPBS() {
		return errPBS("snapshot %s does not exist.", ref.Name)
	}
	return s.errMissing(ref)
}

// freeBackup removes a backup and its notes. Only a PBS minds if it is gone already.
func (m *Manager) freeBackup(s Storage, node string, ref Ref) error {
	host := m.backupFile(s, node, ref)
	switch protected := exists(host + protectedSuffix); {
	case s.IsPBS() && !exists(host):
		return s.errNoBackup(ref)
	case s.IsPBS() && protected:
		return errPBS("cannot remove protected snapshot")
	case protected:
		return fmt.Errorf("cannot remove protected volume '%s' on '%s'", ref.Volname, s.ID)
	}
	return cmp.Or(removeIfThere(host), removeIfThere(host+notesSuffix))
}

// attributeFile returns the file beside a backup that holds "notes" or "protected". Only a PBS minds if the backup is missing.
func (m *Manager) attributeFile(node, volid, attribute string) (string, error) {
	s, ref, host, err := m.locateBackup(node, volid)
	switch {
	case err != nil:
		return "", err
	case s.IsPBS() && !exists(host):
		return "", s.errNoBackup(ref)
	case !s.IsPBS() && s.Path == "":
		return "", fmt.Errorf("attribute '%s' is not supported for storage type '%s'", attribute, s.Type)
	case ref.Content != "backup" && attribute == "notes":
		return "", errors.New("only backups can have notes")
	case ref.Content != "backup":
		return "", fmt.Errorf("only backups support attribute '%s'", attribute)
	}
	return host + "." + attribute, nil
}

// SetNotes replaces a backup's notes.
func (m *Manager) SetNotes(node, volid, notes string) error {
	file, err := m.attributeFile(node, volid, "notes")
	switch {
	case err != nil:
		return err
	case notes == "":
		return removeIfThere(file)
	}
	return os.WriteFile(file, []byte(notes), 0o600)
}

// SetProtected protects a backup, within the caller's limit, or lifts its protection.
func (m *Manager) SetProtected(r *core.Request, volid string, protected bool) error {
	file, err := m.attributeFile(r.Node.Name, volid, "protected")
	switch {
	case err != nil || protected == exists(file):
		return err
	case !protected:
		return os.Remove(file)
	}
	s, ref, _ := m.lookupStorage(volid) // it was just found
	for _, b := range m.Backups(r.Node.Name, s) {
		if b.ID == volid && ref.Owner != 0 {
			err = m.CheckMayProtect(r, s, b.Type, ref.Owner)
		}
	}
	if err != nil {
		return err
	}
	return os.WriteFile(file, nil, 0o600)
}

// CheckMayProtect fails if a guest has as many protected backups as the storage allows the caller.
func (m *Manager) CheckMayProtect(r *core.Request, s Storage, guestType string, vmid int) error {
	limit := 5
	if options := schema.Values(s.Options); options.Has("max-protected-backups") {
		limit = options.Int("max-protected-backups")
	} else if r.Can(ACLPath(s.ID), "Datastore.Allocate") {
		limit = -1
	}
	protected := slices.DeleteFunc(m.BackupsOf(r.Node.Name, s, guestType, vmid), func(b Backup) bool { return !b.Protected })
	if limit >= 0 && len(protected) >= limit {
		return fmt.Errorf("The number of protected backups per guest is limited to %d on storage '%s'", limit, s.ID)
	}
	return nil
}

// backupEntries are the rows of the content listing, which show only the first line of the notes.
func (m *Manager) backupEntries(s Storage, node string) (entries []entry) {
	for _, b := range m.backups(s, node) {
		row := map[string]any{"format": b.Format, "size": b.Size, "ctime": b.Time.Unix(), "subtype": b.Type}
		if b.Notes != "" {
			row["notes"], _, _ = strings.Cut(b.Notes, "\n")
		}
		if b.Protected {
			row["protected"] = 1
		}
		entries = append(entries, entry{b.ID, "backup", b.Owner, row})
	}
	return entries
}

// backupInfo is the reply to GET content/VOLID.
func (m *Manager) backupInfo(node string, s Storage, ref Ref) (any, error) {
	const sector = 512
	backups := m.Backups(node, s)
	i := slices.IndexFunc(backups, func(b Backup) bool { return b.ID == ref.ID })
	switch {
	case i < 0 && s.IsPBS():
		return nil, s.errNoBackup(ref)
	case i < 0:
		return nil, core.Errorf("volume_size_info on '%s' failed - no format", ref.ID)
	}
	b := backups[i]
	info := map[string]any{"path": s.backupPath(ref), "format": ref.Format, "notes": b.Notes}
	if s.IsPBS() {
		info["size"], info["used"], info["protected"] = b.Size, b.Size, b.Protected // PVE passes on the server's true or false.
	} else {
		info["size"], info["used"] = (b.Size+sector-1)/sector*sector, (b.Size+block-1)/block*block
		info["protected"] = core.Flag(b.Protected)
	}
	return info, nil
}

// updateAttributes is PUT content/VOLID.
func (m *Manager) updateAttributes(r *core.Request) (any, error) {
	volid, err := requestedVolume(r)
	if err == nil {
		err = m.CheckAccess(r, 0, volid, "")
	}
	if err == nil && r.Params.Has("notes") {
		err = m.SetNotes(r.Node.Name, volid, r.Params["notes"])
	}
	if err == nil && r.Params.Has("protected") {
		err = m.SetProtected(r, volid, r.Params.Bool("protected"))
	}
	return nil, err
}
