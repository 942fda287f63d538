package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"idem.pve/pkg/pve"
)

// A Snapshot is one entry of a guest's list of snapshots.
type Snapshot struct {
	Name        string
	Parent      string
	Description string // without the white space at its end, which PVE removes or adds
	Time        time.Time
	VMState     bool // it has the VM's memory
	// Unfinished is `prepare` or `delete` while PVE takes or deletes it, and stays so if that task dies.
	Unfinished string
}

// Snapshots are those of one guest, oldest first.
type Snapshots []Snapshot

// Find returns the snapshot with a name.
func (s Snapshots) Find(name string) (Snapshot, bool) {
	if i := slices.IndexFunc(s, func(one Snapshot) bool { return one.Name == name }); i >= 0 {
		return s[i], true
	}
	return Snapshot{}, false
}

// SnapshotListOf is a guest's snapshots. digest is that of the config which they are to go with, or "" for any.
func SnapshotListOf(g Guest, digest string) Fact[Snapshots] {
	return Fact[Snapshots]{"snapshots " + g.Path() + " " + digest, Activity, func(ctx context.Context, r *Reader) (Snapshots, error) {
		type row struct{ Name, Parent, Description, SnapTime, VMState, SnapState pve.Text }
		rows, err := get[[]row](ctx, r.Client, g.Path("snapshot"), nil)
		var snapshots Snapshots
		for _, row := range rows {
			// A container's backup makes the snapshot vzdump, and deletes it before it lifts its lock.
			if row.Name == "current" || row.Name == "vzdump" && g.Type == LXC && g.Lock != "" {
				continue
			}
			snapshots = append(snapshots, Snapshot{
				Name: string(row.Name), Parent: string(row.Parent), Description: strings.TrimRightFunc(string(row.Description), unicode.IsSpace),
				Time: time.Unix(row.SnapTime.Int64(), 0).UTC(), VMState: row.VMState.Bool(), Unfinished: string(row.SnapState),
			})
		}
		return snapshots.byAge(), err
	}}
}

// byAge sorts the snapshots. PVE counts whole seconds and a clock can be set back, so a child never counts as older than its parent.
func (s Snapshots) byAge() Snapshots {
	latest, depth := map[string]int64{}, map[string]int{}
	for _, one := range s {
		for at, ok := one, true; ok && depth[one.Name] < len(s); at, ok = s.Find(at.Parent) {
			latest[one.Name] = max(latest[one.Name], at.Time.Unix())
			depth[one.Name]++
		}
	}
	slices.SortFunc(s, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(latest[a.Name], latest[b.Name]), depth[a.Name]-depth[b.Name], cmp.Compare(a.Name, b.Name))
	})
	return s
}

// SnapshotConfigOf is the config that one snapshot holds. Unlike snapshot/NAME/config, this route masks the cloud-init password.
func SnapshotConfigOf(g *Found, name string) Fact[map[string]string] {
	key := "snapshot " + name + " " + g.Path() + " " + g.Digest
	return Fact[map[string]string]{key, Activity, func(ctx context.Context, r *Reader) (map[string]string, error) {
		reply, err := get[map[string]pve.Text](ctx, r.Client, g.Path("config"), pve.Params{"snapshot": name})
		config := make(map[string]string, len(reply))
		for key, value := range reply {
			config[key], _ = Decode(key, string(value))
		}
		return config, err
	}}
}

// SnapshotConfigs are the configs that a guest's snapshots hold, by the snapshot's name.
type SnapshotConfigs map[string]map[string]string

// SnapshotsOf is the snapshots that belong to a reading of a guest's config.
func SnapshotsOf(g *Found) Fact[SnapshotConfigs] {
	return Fact[SnapshotConfigs]{g.Path("snapshot") + " " + g.Digest, Activity, func(ctx context.Context, r *Reader) (SnapshotConfigs, error) {
		snapshots, err := SnapshotListOf(g.Guest, g.Digest).Read(ctx, r)
		if err != nil {
			return nil, err
		}
		configs := SnapshotConfigs{}
		for _, snapshot := range snapshots {
			if configs[snapshot.Name], err = SnapshotConfigOf(g, snapshot.Name).Read(ctx, r); err != nil {
				return nil, err
			}
		}
		return configs, nil
	}}
}
