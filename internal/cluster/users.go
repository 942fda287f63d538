package cluster

import (
	"context"
	"fmt"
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
	ID    pve.VolumeID // or a path on the node
}

func (u Use) String() string { return fmt.Sprintf("%s as %s", u.Guest, u.Key) }

// Users are the guests that use one volume. PVE itself keeps no such record, so every config is searched.
type Users struct {
	Uses     []Use
	Clones   []Use    // the volumes of linked clones that have it as their base
	Warnings []string // why some guests could not be searched
}

// UsersOf returns who uses a volume of a node, by its ID or by its path. With node "" all nodes are searched.
func (a *Answers) UsersOf(node string, id pve.VolumeID) (Users, error) {
	scope := node
	if node != "" {
		storages, err := StoragesOn(node).Ask(a)
		if err != nil {
			return Users{}, err
		}
		if storages.MayBeShared(id.Storage()) {
			scope = ""
		}
	}
	index, err := useIndexOf(scope).Ask(a)
	if err != nil {
		return Users{}, err
	}
	users := Users{Uses: slices.Clone(index.byID[withoutBase(id)]), Clones: index.byBase[id], Warnings: index.warnings}
	for _, name := range namesInPath(id) {
		first, _, _ := strings.Cut(name, "/")
		for _, use := range index.byPathName[first] {
			if a.IsPathOf(use.Guest.Node, string(use.ID), id) {
				users.Uses = append(users.Uses, use)
			}
		}
	}
	return users, nil
}

// A useIndex has all uses among some guests.
type useIndex struct {
	byID, byBase map[pve.VolumeID][]Use
	byPathName   map[string][]Use
	warnings     []string
}

// scanWidth keeps a search of every guest from swamping PVE's three workers.
const scanWidth = 6

// useIndexOf searches the guests of a node, or all guests if node is "". After a write of ours it reads only
// the guests that are new or were written to, as the others' uses are still in the cache.
func useIndexOf(node string) Fact[*useIndex] {
	return Fact[*useIndex]{"uses on " + node, Activity, func(ctx context.Context, r *Reader) (*useIndex, error) {
		resources, err := ClusterResources().Read(ctx, r)
		if err != nil {
			return nil, err
		}
		index := &useIndex{byID: map[pve.VolumeID][]Use{}, byBase: map[pve.VolumeID][]Use{}, byPathName: map[string][]Use{}}
		uses, seesAll := make([][]Use, len(resources.Guests)), false
		var unread []string
		var group errgroup.Group
		group.SetLimit(scanWidth)
		group.Go(func() (err error) { seesAll, err = r.HasPrivilege(ctx, "/vms", "VM.Audit"); return err })
		for i, g := range resources.Guests {
			switch {
			case node != "" && g.Node != node:
			case resources.Offline[g.Node]:
				unread = append(unread, "node "+g.Node+" is down and its guests cannot be read")
			default:
				group.Go(func() (err error) { uses[i], err = UsesOf(g).Read(ctx, r); return err })
			}
		}
		if err := group.Wait(); err != nil {
			return nil, fmt.Errorf("cannot tell which guests use the volume: %w", err)
		}
		if slices.Sort(unread); !seesAll {
			unread = slices.Insert(unread, 0, "this login lacks VM.Audit on /vms and may not see all guests")
		}
		for _, reason := range slices.Compact(unread) {
			index.warnings = append(index.warnings, reason+", so a guest that uses the same volume could go unnoticed")
		}
		for _, use := range slices.Concat(uses...) {
			index.add(use)
		}
		return index, nil
	}}
}

func (x *useIndex) add(use Use) {
	if !use.ID.Valid() {
		for _, name := range pathNames(string(use.ID)) {
			x.byPathName[name] = append(x.byPathName[name], use)
		}
		return
	}
	x.byID[withoutBase(use.ID)] = append(x.byID[withoutBase(use.ID)], use)
	if base := use.ID.Base(); base != "" {
		x.byBase[base] = append(x.byBase[base], use)
	}
}

// UsesOf is what one guest uses. The lock is part of the key, as a clone or restore fills the config before it lifts that.
func UsesOf(g Guest) Fact[[]Use] {
	return Fact[[]Use]{"uses " + g.Path() + " " + g.Lock, AboutGuest(g.VMID), func(ctx context.Context, r *Reader) ([]Use, error) {
		uses, err := r.readUses(ctx, g)
		if pve.KindOf(err) != pve.NotFound {
			return uses, err
		}
		// It has moved or gone since it was listed.
		resources, err := ReadResources(ctx, r.Client)
		if err != nil {
			return nil, err
		}
		if moved, ok := resources.Guest(g.VMID); ok && moved.Node != g.Node {
			return r.readUses(ctx, moved)
		}
		return nil, nil
	}}
}

func (r *Reader) readUses(ctx context.Context, g Guest) ([]Use, error) {
	config, err := ReadConfig(ctx, r.Client, g)
	if err != nil {
		return nil, err
	}
	g.Name = config.GuestName()
	var uses []Use
	for _, key := range idem.Keys(config.Current, config.Pending) {
		for _, id := range VolumesNamed(key, config.Current[key]+","+config.Pending[key]) {
			uses = append(uses, Use{g, key, id})
		}
	}
	if g.Type != LXC {
		return uses, nil
	}
	lines, err := RawLinesOf(&Found{Guest: g, Config: config}, "").Read(ctx, r)
	for _, path := range lines.mountedPaths() {
		uses = append(uses, Use{g, mountEntry, path})
	}
	return uses, err
}

// VolumesNamed returns the volume IDs and paths in a config value, once each.
// Drives, mounts, devices, cicustom, hookscript and args all have them as the values of a property string.
func VolumesNamed(key, value string) []pve.VolumeID {
	if key == "description" {
		return nil
	}
	var ids []pve.VolumeID
	for part := range strings.FieldsFuncSeq(value, func(c rune) bool { return c == ',' || c == ' ' && key == "args" }) {
		field, text, keyed := strings.Cut(part, "=")
		if !keyed {
			text = part
		}
		if key == "args" {
			text = cephDevice(text)
		}
		id := pve.VolumeID(text)
		isOnNode := strings.HasPrefix(text, "/") && field != "mp" // mp is the path inside the container
		if (id.Valid() || isOnNode) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}
