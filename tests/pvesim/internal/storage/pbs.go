package storage

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/schema"
)

// A Proxmox Backup Server is a folder under the data directory. Nothing connects to the server that a storage names.
// The texts of its own errors are imitations.
var (
	pbsPlugin = plugin{
		content: []string{"backup"}, defaultContent: []string{"backup"}, formats: []string{"raw"}, shared: true,
		required: []string{"server", "datastore"},
		optional: []string{"namespace", "port", "username", "password", "fingerprint"},
		extent:   KiB, capacity: 4096 * GiB, parse: parsePBSName,
	}
	pbsOptions = schema.Object{
		"namespace": schema.String(), "port": schema.Int().Range(1, 65535), "password": schema.String().MaxLen(256),
		"fingerprint": schema.Pattern(`([A-Fa-f0-9]{2}:){31}[A-Fa-f0-9]{2}`),
	}
	pbsTypes = map[string]string{"qemu": "vm", "lxc": "ct"}
	pbsName  = regexp.MustCompile(`^backup/(([^\s_]+)/([^\s_]+)/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)$`)
)

// IsPBS reports whether the storage is a Proxmox Backup Server.
func (s Storage) IsPBS() bool { return s.Type == "pbs" }

// OnPBS reports whether a volume ID names a backup on a Proxmox Backup Server.
func (m *Manager) OnPBS(volid string) bool {
	s, _, err := m.lookupStorage(volid)
	return err == nil && s.IsPBS()
}

func parsePBSName(volname string) (Ref, error) {
	match := pbsName.FindStringSubmatch(volname)
	if match == nil {
		return Ref{}, fmt.Errorf("unable to parse PBS volume name '%s'", volname)
	}
	return Ref{Content: "backup", Name: match[1], Format: "pbs-" + match[2], Owner: number(match[3])}, nil
}

// pbsDir is the real folder of a namespace, which every storage that names it shares.
func (m *Manager) pbsDir(s Storage) string {
	return filepath.Join(m.dataDir, "pbs", url.QueryEscape(s.Options["server"]+"/"+s.Options["datastore"]+"/"+s.Options["namespace"]))
}

func (s Storage) pbsPath(ref Ref) string {
	server := s.Options["server"]
	if port := s.Options["port"]; port != "" && port != "8007" {
		server += ":" + port
	}
	path := fmt.Sprintf("pbs://%s@%s:%s/%s", cmp.Or(s.Options["username"], "root@pam"), server, s.Options["datastore"], ref.Name)
	if namespace := s.Options["namespace"]; namespace != "" {
		path += "?ns=" + strings.ReplaceAll(namespace, "/", "%2f")
	}
	return path
}

// pbsBackups lists a namespace. A backup's size is that of all that it holds, before deduplication.
func (m *Manager) pbsBackups(s Storage) (backups []Backup) {
	entries, _ := os.ReadDir(m.pbsDir(s)) // a missing directory is an empty one
	for _, entry := range entries {
		name, _ := url.QueryUnescape(entry.Name())
		_, ref, err := m.parse(s.ID + ":backup/" + name)
		if err != nil {
			continue // notes or a protection
		}
		archive, _ := readArchive(filepath.Join(m.pbsDir(s), entry.Name()))
		b := Backup{Ref: ref, Type: archive.Type, Size: int64(len(archive.ConfigText))}
		b.Time, _ = time.Parse(time.RFC3339, name[strings.LastIndex(name, "/")+1:])
		for _, v := range archive.Volumes {
			b.Size += v.Size
		}
		backups = append(backups, b)
	}
	return backups
}

func errPBS(format string, args ...any) error {
	return fmt.Errorf("proxmox-backup-client failed: Error: "+format, args...)
}
