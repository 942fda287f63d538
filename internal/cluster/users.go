package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A Use is a config key of a guest that names a volume or a file.
type Use struct {
	Guest Guest
	Key   string
}

func (u Use) String() string { return fmt.Sprintf("%s as %s", u.Guest, u.Key) }

// Users tells which guests use which volumes. PVE itself keeps no such record.
type Users struct {
	Of    map[pve.VolumeID][]Use
	Blind []string // why some guests could not be read, as warnings
}

// Using returns the uses of a volume. A linked clone's goes by two IDs, with and without its base.
func (u *Users) Using(id pve.VolumeID) []Use {
	short := func(id pve.VolumeID) string {
		return id.Storage() + ":" + strings.TrimPrefix(id.Name(), id.Base().Name()+"/")
	}
	var uses []Use
	for _, other := range slices.Sorted(maps.Keys(u.Of)) {
		if short(other) == short(id) {
			uses = append(uses, u.Of[other]...)
		}
	}
	return uses
}

// scanWidth keeps a scan of every guest from swamping PVE's three workers.
const scanWidth = 6

// ReadUsers reads the configs of a node's guests, or of all guests if node is "" (for shared storage).
func ReadUsers(ctx context.Context, client *pve.Client, node string) (*Users, error) {
	resources, err := ReadResources(ctx, client)
	if err != nil {
		return nil, err
	}
	guests := slices.DeleteFunc(resources.Guests, func(g Guest) bool { return node != "" && g.Node != node })
	configs, unread := make([]Config, len(guests)), make([]bool, len(guests))
	var seesAll bool
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(scanWidth)
	group.Go(func() (err error) {
		seesAll, err = Holds(ctx, client, "/vms", "VM.Audit")
		return err
	})
	for i, g := range guests {
		if unread[i] = resources.Offline[g.Node]; !unread[i] {
			group.Go(func() (err error) {
				configs[i], err = readWherever(ctx, client, g)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("cannot tell which guests use the volume: %w", err)
	}
	users := &Users{Of: map[pve.VolumeID][]Use{}}
	if !seesAll {
		users.blind("this login lacks VM.Audit on /vms and may not see all guests")
	}
	for i, g := range guests {
		if unread[i] {
			users.blind("node " + g.Node + " is down and its guests cannot be read")
		}
		users.add(g, configs[i])
	}
	return users, nil
}

// readWherever follows a guest that moved since it was listed. One that is gone has an empty config.
func readWherever(ctx context.Context, client *pve.Client, g Guest) (Config, error) {
	config, err := ReadConfig(ctx, client, g)
	if pve.KindOf(err) != pve.NotFound {
		return config, err
	}
	resources, err := ReadResources(ctx, client)
	if err != nil {
		return config, err
	}
	if moved, ok := resources.Guest(g.VMID); ok && moved.Node != g.Node {
		return ReadConfig(ctx, client, moved)
	}
	return config, nil
}

func (u *Users) blind(reason string) {
	if warning := reason + ", so a guest that uses the same volume could go unnoticed"; !slices.Contains(u.Blind, warning) {
		u.Blind = append(u.Blind, warning)
	}
}

func (u *Users) add(g Guest, config Config) {
	g.Name = config.Current["name"] + config.Current["hostname"]
	for _, key := range idem.Keys(config.Current, config.Pending) {
		if key == "description" {
			continue
		}
		// Drives, mounts, cicustom and hookscript all hold volume IDs as the values of a property string.
		for part := range strings.SplitSeq(config.Current[key]+","+config.Pending[key], ",") {
			id := pve.VolumeID(part[strings.IndexByte(part, '=')+1:])
			if use := (Use{g, key}); id.Storage() != "" && !slices.Contains(u.Of[id], use) {
				u.Of[id] = append(u.Of[id], use)
			}
		}
	}
}

// Holds reports whether the caller has a privilege on an ACL path.
func Holds(ctx context.Context, client *pve.Client, path, privilege string) (bool, error) {
	var held map[string]map[string]pve.Text
	if err := client.Get(ctx, "/access/permissions", pve.Params{"path": path}, &held); err != nil {
		return false, err
	}
	_, ok := held[path][privilege]
	return ok, nil
}
