package storage

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const block = 4 * KiB

func (m *Manager) registerContent(c *core.Cluster) {
	const volume = onStorage + "/content/{volume...}"
	c.Handle("GET "+onStorage+"/content", core.Route{
		Params: schema.Object{"storage": storageID, "content": contentType, "vmid": schema.VMID()},
		Perm:   mayRead,
		Run:    m.listContent,
	})
	c.Handle("POST "+onStorage+"/content", core.Route{
		Params: schema.Object{
			"storage": storageID, "filename": schema.String().Required(), "vmid": schema.VMID().Required(),
			"size": schema.Pattern(`\d+[MG]?`).Required(), "format": schema.Enum("raw", "qcow2", "subvol", "vmdk").Requires("size"),
		},
		Perm: core.Needs("/storage/{storage}", "Datastore.AllocateSpace"),
		Run:  m.allocate,
	})
	c.Handle("GET "+volume, core.Route{Params: schema.Object{"storage": storageID}, Run: m.volumeInfo})
	c.Handle("DELETE "+volume, core.Route{
		Params: schema.Object{"storage": storageID, "delay": schema.Int().Range(1, 30)},
		Run:    m.deleteVolume,
	})
	c.Handle("POST "+volume, core.Route{
		Perm:   core.RootOnly,
		Params: schema.Object{"target": schema.String().Required(), "target_node": schema.Format("pve-node")},
		Run: func(*core.Request) (any, error) {
			return nil, core.Errorf("the simulator does not copy volumes")
		},
	})
}

type entry struct {
	volid, content string
	owner          int
	row            map[string]any
}

func (m *Manager) listContent(r *core.Request) (any, error) {
	s, err := m.Enabled(r.Node.Name, r.Params["storage"])
	if err != nil {
		return nil, err
	}
	entries := m.entries(r, s)
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(strings.ToLower(a.volid), strings.ToLower(b.volid)) })
	rows := []map[string]any{}
	for _, e := range entries {
		// PVE does not apply the filter vmid to snippets and imports.
		owned := r.VMID() == 0 || e.owner == r.VMID() || e.content == "snippets" || e.content == "import"
		if owned && s.Holds(e.content) && r.Params.Or("content", e.content) == e.content && m.CheckAccess(r, 0, e.volid, "") == nil {
			e.row["volid"], e.row["content"] = e.volid, e.content
			if e.owner != 0 {
				e.row["vmid"] = e.owner
			}
			rows = append(rows, e.row)
		}
	}
	return rows, nil
}

func (m *Manager) entries(r *core.Request, s Storage) []entry {
	m.mu.Lock()
	defer m.mu.Unlock()
	var entries []entry
	for _, v := range m.volumesOn(s, r.Node.Name) {
		content := "images"
		if owner := r.Guest(v.Owner); owner != nil && owner.Kind == core.CT {
			content = "rootdir"
		}
		entries = append(entries, entry{v.ID, content, v.Owner, s.volumeRow(r, v)})
	}
	for _, content := range s.Content {
		if content == "backup" {
			entries = append(entries, m.backupEntries(s, r.Node.Name)...)
			continue
		}
		for _, f := range m.files(s, r.Node.Name, content) {
			ref, _ := parseDirName(content + "/" + f.Name) // it was listed by the same pattern
			row := map[string]any{"format": f.Format, "size": f.Size, "ctime": f.Changed.Unix()}
			entries = append(entries, entry{fmt.Sprintf("%s:%s/%s", s.ID, content, f.Name), content, ref.Owner, row})
		}
	}
	return entries
}

// volumeRow has the fields, and the JSON types, that each plugin happens to give.
func (s Storage) volumeRow(r *core.Request, v *Volume) map[string]any {
	row := map[string]any{"format": v.Format, "size": v.Size}
	switch {
	case s.isLVM():
		row["ctime"] = strconv.FormatInt(v.Created.Unix(), 10)
		if s.hidesSize(r.Node.Name, v) && r.Version >= schema.V92 {
			delete(row, "size")
			row["approximate-size"] = s.roundUp("raw", v.Size+qcow2Overhead(v.Size))
		}
	case s.Type == "drbd":
	case s.Path != "":
		row["ctime"], row["used"], row["parent"] = v.Created.Unix(), block, nil
		if v.Parent != "" {
			row["parent"] = "../" + v.Parent
		}
	default:
		row["name"], row["parent"] = v.Name, nil
		if v.Parent != "" {
			row["parent"] = v.Parent + "@__base__"
		}
	}
	return row
}

// qcow2Overhead is about what the tables of a full qcow2 image take: 10 bytes for each cluster, and five clusters.
func qcow2Overhead(size int64) int64 {
	const cluster = 64 * KiB
	return size/cluster*10 + 5*cluster
}

func (m *Manager) allocate(r *core.Request) (any, error) {
	name, format, sizeText := r.Params["filename"], r.Params["format"], r.Params["size"]
	if !strings.ContainsAny(sizeText, "MG") {
		sizeText += "K"
	}
	size, _ := schema.ParseSize(sizeText) // validated
	if extension := strings.TrimPrefix(path.Ext(name), "."); slices.Contains([]string{"raw", "qcow2", "vmdk"}, extension) {
		if format != "" && format != extension {
			return nil, core.BadParam("format", "different storage formats (%s != %s)", format, extension)
		}
		format = extension
	}
	return m.Alloc(r.Node.Name, r.Params["storage"], r.VMID(), format, name, size)
}

// requestedVolume is the volume ID in the path, which may leave out its storage.
func requestedVolume(r *core.Request) (string, error) {
	storage, volume := r.Params["storage"], r.Params["volume"]
	if !strings.Contains(volume, ":") {
		return storage + ":" + volume, nil
	}
	switch named, _, ok := Split(volume); {
	case !ok:
		return "", core.BadParam("volume", "unable to parse volume ID '%s'\n", volume)
	case named != storage:
		return "", core.BadParam("volume", "storage ID mismatch (%s != %s)\n", named, storage)
	}
	return volume, nil
}

func (m *Manager) volumeInfo(r *core.Request) (any, error) {
	volid, err := requestedVolume(r)
	if err != nil {
		return nil, err
	}
	if err := m.CheckAccess(r, 0, volid, ""); err != nil {
		return nil, err
	}
	s, ref, err := m.lookupStorage(volid)
	if err != nil {
		return nil, err
	}
	if ref.Content == "backup" {
		return m.backupInfo(r.Node.Name, s, ref)
	}
	v, err := m.Lookup(r.Node.Name, volid)
	switch {
	case err != nil && (s.Path != "" || s.Type == "drbd" || ref.Format == "qcow2"), s.hidesSize(r.Node.Name, &v):
		return nil, core.Errorf("volume_size_info on '%s' failed - no format", volid)
	case err != nil && s.isLVM():
		return nil, core.Errorf("can't get size of '%s':   Failed to find logical volume \"%s/%s\"", s.nodePath(ref), s.Options["vgname"], ref.Name)
	case err != nil:
		return nil, err
	case v.Size == 0 && v.Format != "subvol":
		return nil, core.Errorf("volume '%s' has size zero", volid)
	}
	var used int64
	if s.Path != "" {
		used = block
		if info, err := os.Stat(m.hostFile(s, r.Node.Name, ref)); err == nil {
			used = (info.Size() + block - 1) / block * block
		}
	}
	format := v.Format
	if strings.HasPrefix(format, "ov") {
		format = "raw" // PVE's fallback for what qemu-img does not know
	}
	return map[string]any{"path": s.nodePath(ref), "size": v.Size, "used": used, "format": format}, nil
}

func (m *Manager) lookupStorage(volid string) (Storage, Ref, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.parse(volid)
}

func (m *Manager) deleteVolume(r *core.Request) (any, error) {
	volid, err := requestedVolume(r)
	if err != nil {
		return nil, err
	}
	ref, err := m.Parse(volid)
	if err != nil {
		return nil, err
	}
	id, allowed := ref.Storage, core.Needs(ACLPath(ref.Storage), "Datastore.Allocate")
	if ref.Owner != 0 {
		id = fmt.Sprintf("%d@%s", ref.Owner, ref.Storage)
	}
	if ref.Owner != 0 && ref.Content == "backup" {
		allowed = core.AllOf(core.Needs(ACLPath(ref.Storage), "Datastore.AllocateSpace"), core.Needs(core.VMPath(ref.Owner), "VM.Backup"))
	}
	if err := allowed(r); err != nil {
		return nil, err
	}
	upid, err := r.Fork("imgdel", id, func(r *core.Request) error {
		if err := r.Work(); err != nil {
			return err
		}
		if err := m.Free(r.Node.Name, volid); err != nil {
			return err
		}
		r.Logf("Removed volume '%s'", volid)
		return nil
	})
	if err != nil || !r.Params.Has("delay") {
		return upid, err
	}
	if task := r.Await(upid, time.Duration(r.Params.Int("delay"))*time.Second); !task.Running() {
		return nil, task.Err()
	}
	return upid, nil
}
