// Package storage simulates PVE's storage layer: storages, guest volumes, stored files and their routes.
//
// Guest volumes exist only in memory. Files (ISO images, templates, imports, snippets) are real
// files under the data directory. Every method takes the node on which PVE would run it.
package storage

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Storage is one section of storage.cfg.
type Storage struct {
	ID       string
	Type     string // dir, nfs, cifs, btrfs, lvmthin, lvm, zfspool, rbd or drbd
	Content  []string
	Path     string   // only file-based storages have one
	Nodes    []string // empty means every node
	Shared   bool
	Disabled bool
	Options  map[string]string // vgname, thinpool, pool and the rest
	Total    int64             // capacity in bytes, on each node unless shared
}

// Holds reports whether the content type is enabled.
func (s Storage) Holds(content string) bool { return slices.Contains(s.Content, content) }

// Formats lists the volume formats that the storage can allocate.
func (s Storage) Formats() []string {
	if s.hasVolumeChains() {
		return []string{"qcow2", "raw"}
	}
	return s.plugin().formats
}

// DefaultFormat is the format of a volume allocated without one.
func (s Storage) DefaultFormat() string {
	if format := s.Options["format"]; format != "" {
		return format
	}
	if s.hasVolumeChains() {
		return "qcow2"
	}
	return "raw"
}

// FormatFor returns the wanted format if the storage has it, else the default, as clone and move do.
func (s Storage) FormatFor(wanted string) string {
	if slices.Contains(s.Formats(), wanted) {
		return wanted
	}
	return s.DefaultFormat()
}

// contentDirs returns the folders that the option content-dirs sets: "snippets=custom/ci,iso=isos".
func (s Storage) contentDirs() map[string]string {
	dirs := map[string]string{}
	for entry := range strings.SplitSeq(s.Options["content-dirs"], ",") {
		if content, dir, ok := strings.Cut(entry, "="); ok {
			dirs[content] = dir
		}
	}
	return dirs
}

// subdir returns a content type's folder.
func (s Storage) subdir(content string) string {
	return cmp.Or(s.contentDirs()[content], subdirs[content])
}

func (s Storage) on(node string) bool { return len(s.Nodes) == 0 || slices.Contains(s.Nodes, node) }

// home names whose copy of the storage a node sees: its own, or "" for the one shared copy.
func (s Storage) home(node string) string {
	if s.Shared {
		return ""
	}
	return node
}

// Manager holds every storage of a cluster. It is safe for concurrent use and never calls out while locked.
type Manager struct {
	// SamplesURL is where SampleHandler is served, which the template index points to. Set it before the first request.
	SamplesURL string

	dataDir string

	mu       sync.Mutex
	storages []Storage
	volumes  map[place]*Volume
	serial   int // numbers the data of new volumes
}

// New returns the storages of a fresh cluster, with the sample files on every node's `local`.
func New(dataDir string, nodes []string) (*Manager, error) {
	m := &Manager{dataDir: dataDir, volumes: map[place]*Volume{}}
	for _, s := range []Storage{
		{ID: "local", Type: "dir", Path: "/var/lib/vz", Content: []string{"backup", "import", "iso", "snippets", "vztmpl"}},
		{ID: "local-lvm", Type: "lvmthin", Content: []string{"images", "rootdir"},
			Options: map[string]string{"vgname": "pve", "thinpool": "data"}},
		{ID: "nfs", Type: "dir", Path: "/mnt/pve/nfs", Shared: true, Content: []string{"images", "iso", "rootdir", "snippets"}},
	} {
		if err := m.Add(s, nodes); err != nil {
			return nil, err
		}
	}
	for _, node := range nodes {
		if err := m.seed(node); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Add defines a storage and makes its directories on the given nodes.
func (m *Manager) Add(s Storage, nodes []string) error {
	kind, ok := plugins[s.Type]
	if !ok {
		return fmt.Errorf("unknown section type '%s'", s.Type)
	}
	s.Shared = s.Shared || kind.shared
	if s.Total == 0 {
		s.Total = kind.capacity
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, err := m.config(s.ID); err == nil {
		return fmt.Errorf("storage ID '%s' already defined", s.ID)
	}
	if err := m.activate(s, nodes); err != nil {
		return err
	}
	m.storages = append(m.storages, s)
	return nil
}

// activate makes the directory of each enabled content type, as PVE does whenever it uses a storage.
func (m *Manager) activate(s Storage, nodes []string) error {
	if s.Path == "" {
		return nil
	}
	for _, node := range nodes {
		for _, content := range s.Content {
			if !s.on(node) || subdirs[content] == "" {
				continue
			}
			if err := os.MkdirAll(filepath.Join(m.root(s, node), s.subdir(content)), 0o750); err != nil {
				return fmt.Errorf("unable to activate storage '%s' - %w", s.ID, err)
			}
		}
	}
	return nil
}

// Storages lists every storage in the order of its definition.
func (m *Manager) Storages() []Storage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.storages)
}

// Config returns a storage, whether or not it is usable.
func (m *Manager) Config(id string) (Storage, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.config(id)
}

func (m *Manager) config(id string) (Storage, error) {
	for _, s := range m.storages {
		if s.ID == id {
			return s, nil
		}
	}
	return Storage{}, fmt.Errorf("storage '%s' does not exist", id)
}

// Enabled returns a storage that exists, is not disabled and is available on the node.
func (m *Manager) Enabled(node, id string) (Storage, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.enabled(node, id)
}

func (m *Manager) enabled(node, id string) (Storage, error) {
	s, err := m.config(id)
	switch {
	case err != nil:
		return s, err
	case s.Disabled:
		return s, fmt.Errorf("storage '%s' is disabled", id)
	case !s.on(node):
		return s, fmt.Errorf("storage '%s' is not available on node '%s'", id, node)
	}
	return s, nil
}

// change edits a storage's definition; an error from edit leaves it as it was.
func (m *Manager) change(id string, edit func(*Storage) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, err := m.config(id)
	if err != nil {
		return err
	}
	if err := edit(&s); err != nil {
		return err
	}
	m.storages[slices.IndexFunc(m.storages, func(s Storage) bool { return s.ID == id })] = s
	return nil
}

// SetCapacity sets a storage's total size, so that a test can make it run out of space.
func (m *Manager) SetCapacity(id string, total int64) error {
	return m.change(id, func(s *Storage) error {
		s.Total = total
		return nil
	})
}

// Usage returns the capacity and the bytes in use. Guest volumes count only where they are not thin.
func (m *Manager) Usage(node, id string) (total, used int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, err := m.config(id)
	if err != nil {
		return 0, 0
	}
	return s.Total, min(m.used(s, node), s.Total)
}

func (m *Manager) used(s Storage, node string) int64 {
	var used int64
	for _, v := range m.volumesOn(s, node) {
		if s.thick() {
			used += v.Size
		}
	}
	for _, content := range s.Content {
		for _, file := range m.files(s, node, content) {
			used += file.Size
		}
	}
	return used
}

// root is the real directory of a file-based storage. A path that a test made itself is taken as it is.
func (m *Manager) root(s Storage, node string) string {
	for _, own := range []string{os.TempDir(), m.dataDir} {
		if rel, err := filepath.Rel(own, s.Path); err == nil && filepath.IsLocal(rel) {
			return s.Path
		}
	}
	if s.Shared {
		node = "shared"
	}
	return filepath.Join(m.dataDir, node, filepath.FromSlash(s.Path))
}

// HostPath maps an absolute path on a node to the real one. What is in no storage lands in the node's own tree.
func (m *Manager) HostPath(node, nodePath string) string {
	nodePath = path.Clean("/" + nodePath)
	host, longest := filepath.Join(m.dataDir, node, filepath.FromSlash(nodePath)), 0
	for _, s := range m.Storages() {
		rest, inside := strings.CutPrefix(nodePath+"/", s.Path+"/")
		if inside && len(s.Path) > longest && s.on(node) {
			host, longest = filepath.Join(m.root(s, node), filepath.FromSlash(rest)), len(s.Path)
		}
	}
	return host
}
