package cluster

import (
	"context"

	"idem.pve/pkg/pve"
)

// SnapshotConfigs are the configs that a guest's snapshots hold, by the snapshot's name.
type SnapshotConfigs map[string]map[string]string

// SnapshotsOf is the snapshots that belong to a reading of a guest's config.
func SnapshotsOf(g *Found) Fact[SnapshotConfigs] {
	return Fact[SnapshotConfigs]{g.Path("snapshot") + " " + g.Digest, Activity, func(ctx context.Context, r *Reader) (SnapshotConfigs, error) {
		rows, err := get[[]struct{ Name string }](ctx, r.Client, g.Path("snapshot"), nil)
		if err != nil {
			return nil, err
		}
		configs := SnapshotConfigs{}
		for _, row := range rows {
			// A container's backup makes the snapshot vzdump, and deletes it before it lifts its lock.
			if row.Name == "current" || row.Name == "vzdump" && g.Type == LXC && g.Lock != "" {
				continue
			}
			config, err := get[map[string]pve.Text](ctx, r.Client, g.Path("config"), pve.Params{"snapshot": row.Name})
			if err != nil {
				return nil, err
			}
			configs[row.Name] = map[string]string{}
			for key, value := range config {
				configs[row.Name][key], _ = Decode(key, string(value))
			}
		}
		return configs, nil
	}}
}
