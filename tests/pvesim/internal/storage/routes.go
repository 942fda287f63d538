package storage

import (
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const onStorage = "/nodes/{node}/storage/{storage}"

var (
	storageID   = schema.Format("pve-storage-id")
	contentType = schema.String().Check(checkContent)
	contentList = schema.String().Check(func(v schema.Version, list string) error {
		for _, content := range schema.SplitList(list) {
			if err := checkContent(v, content); err != nil {
				return err
			}
		}
		return nil
	})
	mayRead = core.NeedsAny("/storage/{storage}", "Datastore.Audit", "Datastore.AllocateSpace")
)

func checkContent(v schema.Version, content string) error {
	if subdirs[content] == "" && content != "none" || content == "import" && v < schema.V82 {
		return core.Errorf("invalid content type '%s'", content)
	}
	return nil
}

// Register adds the storage routes to a cluster.
func Register(c *core.Cluster, m *Manager) {
	for _, s := range m.Storages() {
		_ = m.change(s.ID, func(s *Storage) error { // the storage exists
			s.Content = s.plugin().supported(c.Version, s.Content)
			return nil
		})
	}
	m.registerConfig(c)
	m.registerContent(c)
	m.registerBackups(c)
	m.registerTransfers(c)
	m.registerCatalogues(c)
	c.Handle("GET "+onStorage+"/import-metadata", core.Route{
		Since: schema.V82, Params: schema.Object{"storage": storageID, "volume": schema.String().Required()}, Run: m.importMetadata,
	})
	c.Handle("GET /nodes/{node}/storage", core.Route{
		Params: schema.Object{
			"storage": storageID, "content": contentList, "enabled": schema.Bool(),
			"target": schema.Format("pve-node"), "format": schema.Bool(),
		},
		Run: m.listStatus,
	})
	c.Handle("GET "+onStorage+"/status", core.Route{
		Params: schema.Object{"storage": storageID},
		Perm:   mayRead,
		Run: func(r *core.Request) (any, error) {
			s, err := m.Config(r.Params["storage"])
			if err != nil {
				return nil, errNoSuchStorage
			}
			return m.status(s, r.Node.Name), nil
		},
	})
}

var errNoSuchStorage = core.BadParam("storage", "No such storage.")

// supported returns those of the content types that the storage type holds in a release.
func (p plugin) supported(v schema.Version, content []string) []string {
	return slices.DeleteFunc(slices.Clone(content), func(c string) bool {
		return !slices.Contains(p.content, c) || c == "import" && v < schema.V83
	})
}

func (m *Manager) status(s Storage, node string) map[string]any {
	usable := !s.Disabled && s.on(node)
	var total, used int64
	if usable {
		total, used = m.Usage(node, s.ID)
	}
	return map[string]any{
		"type": s.Type, "content": strings.Join(s.Content, ","), "shared": core.Flag(s.Shared),
		"enabled": core.Flag(usable), "active": core.Flag(usable), "total": total, "used": used, "avail": total - used,
	}
}

func (m *Manager) listStatus(r *core.Request) (any, error) {
	node, only, target := r.Node.Name, r.Params["storage"], r.Params["target"]
	matching := slices.DeleteFunc(m.Storages(), func(s Storage) bool {
		holds := !s.Disabled && s.on(node) && slices.ContainsFunc(schema.SplitList(r.Params["content"]), s.Holds)
		return only != "" && s.ID != only || r.Params.Has("content") && !holds
	})
	if only != "" && len(matching) == 0 {
		return nil, errNoSuchStorage
	}
	remote := target != "" && target != node && target != "localhost"
	rows := []map[string]any{}
	for _, s := range matching {
		if !mayList(r, s) || r.Params.Bool("enabled") && s.Disabled || remote && (!s.Shared || !s.on(node) || !s.on(target)) {
			continue
		}
		row := m.status(s, node)
		row["storage"] = s.ID
		if row["active"] == 1 {
			total, used := m.Usage(node, s.ID)
			row["used_fraction"] = float64(used) / float64(max(total, 1))
			if r.Params.Bool("format") {
				addFormats(row, s, r.Version)
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func addFormats(row map[string]any, s Storage, v schema.Version) {
	valid := map[string]int{}
	for _, format := range s.Formats() {
		valid[format] = 1
	}
	row["format"] = []any{valid, s.DefaultFormat()}
	if v >= schema.V91 {
		row["formats"] = map[string]any{"supported": s.Formats(), "default": s.DefaultFormat()}
	}
}

func mayList(r *core.Request, s Storage) bool {
	return r.CanAny(ACLPath(s.ID), "Datastore.Audit", "Datastore.AllocateSpace")
}
