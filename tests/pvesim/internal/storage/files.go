package storage

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A file is one entry of a content directory.
type file struct {
	Name    string
	Format  string
	Size    int64
	Changed time.Time
}

// files reads a content directory as PVE's glob does: no dot files, no folders, only known extensions.
func (m *Manager) files(s Storage, node, content string) []file {
	pattern := fileNames[content]
	if s.Path == "" || pattern == nil {
		return nil
	}
	dir := filepath.Join(m.root(s, node), s.subdir(content))
	entries, _ := os.ReadDir(dir) // a missing directory is an empty one
	var found []file
	for _, entry := range entries {
		name := entry.Name()
		match := pattern.FindStringSubmatch(name)
		info, err := os.Stat(filepath.Join(dir, name))
		if match == nil || err != nil || info.IsDir() || name[0] == '.' || content == "import" && strings.Contains(name, " ") {
			continue
		}
		found = append(found, file{name, listedFormat(content, match[1]), info.Size(), changeTime(filepath.Join(dir, name))})
	}
	return found
}

func listedFormat(content, extension string) string {
	switch content {
	case "iso":
		return "iso"
	case "snippets":
		return "snippet"
	case "vztmpl":
		return strings.Replace(extension, "tar.", "t", 1)
	}
	return extension
}

// hostFile is the real file behind a reference; for a disk inside an OVA, the archive.
func (m *Manager) hostFile(s Storage, node string, ref Ref) string {
	name, _, _ := strings.Cut(ref.Name, "/")
	return filepath.Join(m.root(s, node), s.subdir(ref.Content), name)
}

// fileVolume describes a stored file. Its Data is "file:" and its ID, which an import passes on.
func (m *Manager) fileVolume(s Storage, node string, ref Ref) (*Volume, error) {
	host := m.hostFile(s, node, ref)
	if info, err := os.Stat(host); err != nil || info.IsDir() {
		return nil, s.errMissing(ref)
	}
	_, member, _ := strings.Cut(ref.Name, "/")
	img, err := inspectFile(host, member, s.nodePath(ref), strings.TrimPrefix(ref.Format, "ova+"))
	if err != nil {
		return nil, err
	}
	return &Volume{Ref: ref, Node: s.home(node), Size: img.size, Created: changeTime(host), Data: "file:" + ref.ID}, nil
}

// HostFile returns the real path of a stored file, which must exist.
func (m *Manager) HostFile(node, volid string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ref, err := m.locate(node, volid)
	if err != nil {
		return "", err
	}
	host := m.hostFile(s, node, ref)
	if info, err := os.Stat(host); err != nil || !info.Mode().IsRegular() {
		return "", s.errMissing(ref)
	}
	return host, nil
}
