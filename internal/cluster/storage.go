package cluster

import (
	"context"
	"slices"
	"strings"

	"idem.pve/pkg/pve"
)

// A Storage is a storage as one node sees it.
type Storage struct {
	ID      string
	Type    string // dir, lvmthin, zfspool ...
	Content []string
	Shared  bool
	Active  bool
	Free    pve.Size
}

// Storages are those of one node that the caller may see, by ID.
type Storages map[string]Storage

// StoragesOn is a node's enabled storages.
func StoragesOn(node string) Fact[Storages] {
	return Fact[Storages]{"storages " + node, Settings, func(ctx context.Context, r *Reader) (Storages, error) { return ReadStorages(ctx, r.Client, node) }}
}

// MayBeShared reports whether other nodes may see a storage. One that is hidden from the login may be shared.
func (s Storages) MayBeShared(id string) bool {
	storage, visible := s[id]
	return storage.Shared || !visible
}

// ReadStorages lists a node's enabled storages, with the room that they have now.
func ReadStorages(ctx context.Context, client *pve.Client, node string) (Storages, error) {
	var rows []struct{ Storage, Type, Content, Shared, Active, Enabled, Avail pve.Text }
	if err := client.Get(ctx, pve.Path("nodes", node, "storage"), nil, &rows); err != nil {
		return nil, err
	}
	storages := Storages{}
	for _, row := range rows {
		if row.Enabled != "0" {
			storages[string(row.Storage)] = Storage{
				ID: string(row.Storage), Type: string(row.Type), Content: strings.Split(string(row.Content), ","),
				Shared: row.Shared.Bool(), Active: row.Active.Bool(), Free: pve.Size(row.Avail.Int64()),
			}
		}
	}
	return storages, nil
}

// Holding returns the sorted IDs of the storages that take a type of content.
func (s Storages) Holding(content string) []string {
	var ids []string
	for id, storage := range s {
		if slices.Contains(storage.Content, content) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
