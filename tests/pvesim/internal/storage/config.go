package storage

import (
	"crypto/sha1" //nolint:gosec // PVE's digest is SHA-1.
	"fmt"
	"path"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	storageType = schema.Enum(
		"btrfs", "cephfs", "cifs", "dir", "drbd", "esxi", "iscsi", "iscsidirect", "lvm", "lvmthin", "nfs", "pbs", "rbd", "zfs", "zfspool")
	changeableOptions = schema.Merge(retentionOptions, pbsOptions, schema.Object{
		"storage": storageID.Required(), "content": contentList, "nodes": schema.Format("pve-node-list"),
		"disable": schema.Bool(), "shared": schema.Bool(), "format": schema.Enum("raw", "qcow2", "subvol", "vmdk"),
		"mkdir": schema.Bool(), "is_mountpoint": schema.String(), "preallocation": schema.Enum("off", "metadata", "falloc", "full"),
		"options": schema.String(), "username": schema.String(), "saferemove": schema.Bool(), "pool": schema.String(),
		"sparse": schema.Bool(), "blocksize": schema.String(), "mountpoint": schema.String(), "monhost": schema.String(),
		"krbd": schema.Bool(), "server": schema.String(), "content-dirs": schema.String(),
		volumeChains: schema.Bool().Since(schema.V90), "controller": schema.String(), "resourcegroup": schema.String(),
	})
	allOptions = schema.Merge(changeableOptions, schema.Object{
		"type": storageType.Required(), "path": schema.String(), "export": schema.String(), "share": schema.String(),
		"vgname": schema.String(), "thinpool": schema.String(), "datastore": schema.String(),
	})
)

func (m *Manager) registerConfig(c *core.Cluster) {
	admin := core.Needs("/storage", "Datastore.Allocate")
	c.Handle("GET /storage", core.Route{
		Params: schema.Object{"type": storageType},
		Run: func(r *core.Request) (any, error) {
			rows := []map[string]any{}
			for _, s := range m.Storages() {
				if mayList(r, s) && r.Params.Or("type", s.Type) == s.Type {
					rows = append(rows, m.describe(s, r.Version))
				}
			}
			return rows, nil
		},
	})
	c.Handle("GET /storage/{storage}", core.Route{
		Params: schema.Object{"storage": storageID},
		Perm:   core.Needs("/storage/{storage}", "Datastore.Allocate"),
		Run: func(r *core.Request) (any, error) {
			s, err := m.Config(r.Params["storage"])
			return m.describe(s, r.Version), err
		},
	})
	c.Handle("POST /storage", core.Route{Params: allOptions, Perm: admin, Run: m.create})
	c.Handle("PUT /storage/{storage}", core.Route{
		Params: schema.Merge(changeableOptions, schema.Object{"delete": schema.Format("pve-configid-list"), "digest": schema.Digest()}),
		Perm:   admin,
		Run:    m.update,
	})
	c.Handle("DELETE /storage/{storage}", core.Route{Params: schema.Object{"storage": storageID}, Perm: admin, Run: m.remove})
}

func (m *Manager) digest() string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, m.Storages()))) //nolint:gosec // PVE's digest is SHA-1.
}

// options returns a storage's section of storage.cfg.
func (s Storage) options() schema.Values {
	all := schema.Values(s.Options).Clone()
	for key, value := range map[string]string{"path": s.Path, "content": strings.Join(s.Content, ","), "nodes": strings.Join(s.Nodes, ",")} {
		if value != "" {
			all[key] = value
		}
	}
	for key, set := range map[string]bool{"shared": s.Shared, "disable": s.Disabled} {
		if set {
			all[key] = "1"
		}
	}
	return all
}

// setOptions is the reverse of options. Like PVE, it silently drops content that the type cannot hold.
func (s *Storage) setOptions(v schema.Version, all schema.Values) error {
	kind := s.plugin()
	delete(all, "password") // PVE keeps it in a file of its own.
	s.Content = kind.defaultContent
	if all.Has("content") {
		s.Content = kind.supported(v, schema.SplitList(all.Take("content")))
	}
	if len(s.Content) == 0 && !slices.Contains(kind.content, "iso") {
		return core.Errorf("storage does not support content type 'none'")
	}
	s.Shared, s.Disabled = all.Take("shared") == "1" || kind.shared, all.Take("disable") == "1"
	s.Nodes, s.Path = schema.SplitList(all.Take("nodes")), all.Take("path")
	if s.Path == "" && slices.Contains(kind.optional, "path") {
		s.Path = "/mnt/pve/" + s.ID
	}
	if s.Path != "" {
		s.Path = path.Clean(s.Path)
	}
	if s.Type == "zfspool" {
		all["mountpoint"] = all.Or("mountpoint", "/"+all["pool"])
	}
	s.Options = all
	return nil
}

func (m *Manager) describe(s Storage, v schema.Version) map[string]any {
	row := map[string]any{"storage": s.ID, "type": s.Type, "digest": m.digest()}
	for key, value := range s.options() {
		row[key] = allOptions.JSON(v, key, value)
	}
	if dirs := s.contentDirs(); len(dirs) > 0 { // Written as a string, and read as an object.
		row["content-dirs"] = dirs
	}
	return row
}

func (p plugin) checkKeys(given schema.Values) error {
	known := slices.Concat([]string{"content", "nodes", "disable"}, p.required, p.optional)
	if slices.Contains(p.content, "backup") {
		known = append(known, retentionKeys...)
	}
	for _, key := range given.Keys() {
		if !slices.Contains(known, key) {
			return core.Errorf("unexpected property '%s'", key)
		}
	}
	return nil
}

func nodeNames(r *core.Request) []string {
	var names []string
	for _, node := range r.Nodes {
		names = append(names, node.Name)
	}
	return names
}

func (m *Manager) create(r *core.Request) (any, error) {
	s := Storage{ID: r.Params.Take("storage"), Type: r.Params.Take("type")}
	kind, ok := plugins[s.Type]
	if !ok {
		return nil, core.Errorf("create storage failed: the simulator has no storage of type '%s'", s.Type)
	}
	if err := kind.checkKeys(r.Params); err != nil {
		return nil, err
	}
	for _, key := range kind.required {
		if !r.Params.Has(key) {
			return nil, core.Errorf("missing value for required option '%s'", key)
		}
	}
	if err := s.setOptions(r.Version, r.Params); err != nil {
		return nil, err
	}
	if err := m.Add(s, nodeNames(r)); err != nil {
		return nil, core.Errorf("create storage failed: %v", err)
	}
	return map[string]any{"storage": s.ID, "type": s.Type}, nil
}

func (m *Manager) update(r *core.Request) (any, error) {
	id, deletes := r.Params.Take("storage"), schema.SplitList(r.Params.Take("delete"))
	reply := map[string]any{"storage": id}
	err := core.CheckDigest(m.digest(), r.Params.Take("digest"))
	if err == nil {
		err = m.change(id, func(s *Storage) error {
			reply["type"] = s.Type
			if err := s.edit(r.Version, r.Params, deletes); err != nil {
				return err
			}
			return m.activate(*s, nodeNames(r))
		})
	}
	if err != nil {
		return nil, core.Errorf("update storage failed: %v", err)
	}
	return reply, nil
}

func (s *Storage) edit(v schema.Version, changes schema.Values, deletes []string) error {
	kind, all := s.plugin(), s.options()
	if err := kind.checkKeys(changes); err != nil {
		return err
	}
	for key, value := range changes {
		if slices.Contains(kind.required, key) {
			return core.Errorf("can't change value of fixed parameter '%s'", key)
		}
		all[key] = value
	}
	for _, key := range deletes {
		switch {
		case kind.checkKeys(schema.Values{key: ""}) != nil:
			return core.Errorf("no such option '%s'", key)
		case slices.Contains(kind.required, key):
			return core.Errorf("unable to delete required option '%s'", key)
		case changes.Has(key):
			return core.Errorf("cannot set and delete property '%s' at the same time!", key)
		}
		delete(all, key)
	}
	return s.setOptions(v, all)
}

// remove forgets a definition. What the storage holds stays, and is back if it is defined again.
func (m *Manager) remove(r *core.Request) (any, error) {
	id := r.Params["storage"]
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, err := m.config(id); err != nil {
		return nil, core.Errorf("delete storage failed: %v", err)
	}
	m.storages = slices.DeleteFunc(m.storages, func(s Storage) bool { return s.ID == id })
	delete(r.Access.ACL, ACLPath(id))
	return nil, nil
}
