package cluster

import (
	"context"
	"slices"
	"strings"

	"idem.pve/pkg/idem"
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

	Formats       []string // of guests' volumes, sorted
	DefaultFormat string
}

// Keeps reports whether the storage can hold a volume in a format.
func (s Storage) Keeps(format string) bool { return slices.Contains(s.Formats, format) }

// FormatFor returns the format that PVE gives a copy on the storage: the one wished for if it can, or else its default.
// A storage that is not known grants the wish.
func (s Storage) FormatFor(wish string) string {
	if s.ID == "" || wish == "" || s.Keeps(wish) {
		return wish
	}
	return s.DefaultFormat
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
	var rows []storageRow
	if err := client.Get(ctx, pve.Path("nodes", node, "storage"), pve.Params{"format": "1"}, &rows); err != nil {
		return nil, err
	}
	storages := Storages{}
	for _, row := range rows {
		if row.Enabled != "0" {
			formats, defaultFormat := row.formats()
			storages[string(row.Storage)] = Storage{
				ID: string(row.Storage), Type: string(row.Type), Content: strings.Split(string(row.Content), ","),
				Shared: row.Shared.Bool(), Active: row.Active.Bool(), Free: pve.Size(row.Avail.Int64()), Formats: formats, DefaultFormat: defaultFormat,
			}
		}
	}
	return storages, nil
}

type storageRow struct {
	Storage, Type, Content, Shared, Active, Enabled, Avail pve.Text

	Formats struct { // from PVE 9.1
		Supported []string
		Default   string
	}
	Format [2]any // before that: the set of formats, and the default
}

// formats returns raw for a storage that names none, as PVE assumes.
func (row storageRow) formats() (supported []string, defaultFormat string) {
	if len(row.Formats.Supported) > 0 {
		return row.Formats.Supported, row.Formats.Default
	}
	set, _ := row.Format[0].(map[string]any)
	if defaultFormat, _ = row.Format[1].(string); len(set) > 0 {
		return idem.Keys(set), defaultFormat
	}
	return []string{"raw"}, "raw"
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
