// Package cluster reads what the modules need to know of a PVE cluster, through one cache. It finds guests,
// waits for locks and tasks, and tells who owns and who uses a volume. It never writes.
package cluster

import (
	"context"
	"maps"
	"strings"

	"idem.pve/pkg/pve"
)

// The two types of guest, as the API's paths spell them.
const (
	QEMU = "qemu"
	LXC  = "lxc"
)

// Config is a guest's configuration, with what is in effect apart from what is pending.
type Config struct {
	Current map[string]string
	Pending map[string]string
	Deletes map[string]bool // pending deletions; true if one will also destroy the volume
	Digest  string

	latin1 map[string]bool // see Decode
}

// Value returns a key's value once everything pending is applied, or "".
func (c *Config) Value(key string) string {
	if value, ok := c.Pending[key]; ok {
		return value
	}
	if _, ok := c.Deletes[key]; ok {
		return ""
	}
	return c.Current[key]
}

// GuestName returns a VM's name or a container's hostname.
func (c *Config) GuestName() string { return c.Current["name"] + c.Current["hostname"] }

// IsPending reports whether a change or deletion of the key waits to be applied.
func (c *Config) IsPending(key string) bool {
	_, changed := c.Pending[key]
	_, deleted := c.Deletes[key]
	return changed || deleted
}

// Clone returns a copy that shares nothing with c.
func (c *Config) Clone() Config {
	out := NewConfig()
	maps.Copy(out.Current, c.Current)
	maps.Copy(out.Pending, c.Pending)
	maps.Copy(out.Deletes, c.Deletes)
	maps.Copy(out.latin1, c.latin1)
	out.Digest = c.Digest
	return out
}

// NewConfig returns an empty Config.
func NewConfig() Config {
	return Config{Current: map[string]string{}, Pending: map[string]string{}, Deletes: map[string]bool{}, latin1: map[string]bool{}}
}

// ReadConfig reads /pending, since a plain GET of the config shows pending values as if they were applied.
func ReadConfig(ctx context.Context, client *pve.Client, g Guest) (Config, error) {
	var rows []struct {
		Key     string
		Value   pve.Text
		Pending *pve.Text
		Delete  pve.Text
	}
	config := NewConfig()
	if err := client.Get(ctx, g.Path("pending"), nil, &rows); err != nil {
		return config, err
	}
	for _, row := range rows {
		if row.Key == "digest" {
			config.Digest = string(row.Value)
			continue
		}
		if strings.TrimSpace(string(row.Value)) != "" { // an emptied key reads back as one space
			config.Current[row.Key] = config.decode(row.Key, string(row.Value))
		}
		if row.Pending != nil {
			config.Pending[row.Key] = strings.TrimSpace(config.decode(row.Key, string(*row.Pending)))
		}
		if row.Delete.Int() > 0 {
			config.Deletes[row.Key] = row.Delete.Int() == 2
		}
	}
	return config, nil
}
