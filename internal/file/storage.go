package file

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

func (r *run) storagePath(under ...any) string {
	return pve.Path(append([]any{"nodes", r.node, "storage", r.storage}, under...)...)
}

func (r *run) storages(ctx context.Context, node string) (cluster.Storages, error) {
	return cluster.ReadStorages(ctx, r.env.Client, node)
}

// nodes returns whether each node is up.
func (r *run) nodes(ctx context.Context) (map[string]bool, error) {
	return module.Recall(r.env.Memo, "file/nodes", func() (map[string]bool, error) {
		var rows []struct{ Node, Status pve.Text }
		err := r.env.Client.Get(ctx, "/nodes", nil, &rows)
		up := map[string]bool{}
		for _, row := range rows {
			up[string(row.Node)] = row.Status != "offline"
		}
		return up, err
	})
}

// chooseNode finds a node for a task that names none, provided that the choice makes no difference.
func (r *run) chooseNode(ctx context.Context) error {
	if r.node != "" {
		return nil
	}
	up, err := r.nodes(ctx)
	if err != nil {
		return err
	}
	names := idem.Keys(up)
	if r.alone = len(names) == 1; r.alone {
		r.node = names[0]
		return nil
	}
	// An upload to any node but the one that receives it costs a second copy.
	if i := slices.IndexFunc(names, r.isAPIHost); i > 0 {
		names[0], names[i] = names[i], names[0]
	}
	var holders, unread []string
	for _, name := range names {
		var storages cluster.Storages
		if up[name] {
			storages, err = r.storages(ctx, name)
		}
		switch storage, has := storages[r.storage]; {
		case !up[name] || pve.KindOf(err) == pve.Unsent:
			unread = append(unread, name)
		case err != nil:
			return err
		case has && storage.Shared && storage.Active:
			r.node = name
			return nil
		case has:
			holders = append(holders, name)
		}
	}
	switch {
	case len(holders) == 0:
		return fmt.Errorf("storage: no node that is up has a storage %s that this login may see; "+
			"check the name, and that it has Datastore.Audit on /storage/%[1]s", r.storage)
	case len(holders)+len(unread) > 1:
		return fmt.Errorf("node: is required, since storage %s is not shared and each node has its own; give one of %s",
			r.storage, strings.Join(slices.Sorted(slices.Values(append(holders, unread...))), ", "))
	}
	r.node = holders[0]
	return nil
}

func (r *run) isAPIHost(node string) bool {
	host, _, _ := strings.Cut(r.env.Client.Host(), ".")
	return strings.EqualFold(host, node)
}

// explainListing names the option that is to blame for a storage that cannot be listed.
func (r *run) explainListing(ctx context.Context, err error) error {
	switch pve.KindOf(err) {
	case pve.Denied:
		return fmt.Errorf("storage: cannot list the files of %s: %w", r.storage, err)
	case pve.NotFound, pve.Other, pve.Unsent:
		up, unread := r.nodes(ctx)
		if unread != nil {
			return err
		}
		if _, exists := up[r.node]; !exists {
			return fmt.Errorf("node: there is no node %s; give one of %s", r.node, strings.Join(idem.Keys(up), ", "))
		}
		_, unfit := r.checkStorage(ctx)
		return cmp.Or(unfit, err)
	}
	return err
}

// gate refuses what this PVE release cannot store.
func (r *run) gate(ctx context.Context) error {
	found := extension{suffix: ".img", since: diskImportSince}
	if len(r.names) == 1 {
		found = extensionOf(r.names[0])
	}
	if r.contentType == snippets || r.names == nil || found.since == "" {
		return nil
	}
	version, err := r.env.Client.Version(ctx)
	switch {
	case err != nil || version.AtLeast(found.since):
		return err
	case r.from == "oci":
		return fmt.Errorf("oci: needs PVE %s or later, and this is %s; upgrade PVE, or use appliance", found.since, version)
	case found.since == diskImportSince:
		return fmt.Errorf("content_type: a disk image as import content needs PVE %s or later, and this is %s; upgrade PVE, "+
			"or store it as iso under a name that ends in .img, and import it by its path with a root@pam login", found.since, version)
	}
	return fmt.Errorf("content_type: a %s file as %s content needs PVE %s or later, and this is %s; upgrade PVE, or use another format",
		found.suffix, r.contentType, found.since, version)
}

// checkStorage refuses a storage that cannot take the file. PVE would say so only after the whole upload.
func (r *run) checkStorage(ctx context.Context) (cluster.Storage, error) {
	if err := r.gate(ctx); err != nil {
		return cluster.Storage{}, err
	}
	storages, err := r.storages(ctx, r.node)
	if err != nil {
		return cluster.Storage{}, err
	}
	others := ""
	if fit := storages.Holding(r.contentType); fit != nil {
		others = ", or use " + strings.Join(fit, " or ")
	}
	storage, exists := storages[r.storage]
	switch {
	case !exists:
		err = fmt.Errorf("storage: node %s has no enabled storage %s that this login may see; check the name%s", r.node, r.storage, others)
	case !slices.Contains(storage.Content, r.contentType):
		err = fmt.Errorf("storage: %s does not take %s content; if it holds files, enable that under Datacenter > Storage%s",
			r.storage, r.contentType, others)
	case !storage.Active:
		err = fmt.Errorf("storage: %s is not active on node %s; bring it online%s", r.storage, r.node, others)
	}
	return storage, err
}

// checkRoom refuses a file that does not fit: when PVE's copy over an old file fails, it removes both.
func (r *run) checkRoom(storage cluster.Storage, size int64, overwritten *stored) error {
	room := int64(storage.Free)
	if overwritten != nil {
		room += overwritten.Size
	}
	if size > room {
		return fmt.Errorf("storage: %s has room for %d bytes, and the file has %d; free some space, or use another storage", r.storage, room, size)
	}
	return nil
}

// require refuses a task whose login lacks a privilege on the storage.
func (r *run) require(ctx context.Context, blame, purpose, privilege string) error {
	return r.requireOn(ctx, "/storage/"+r.storage, blame, purpose, privilege)
}

func (r *run) requireOn(ctx context.Context, path, blame, purpose, privilege string) error {
	held, err := cluster.Holds(ctx, r.env.Client, path, privilege)
	if err != nil || held {
		return err
	}
	return fmt.Errorf("%s: %s needs the privilege %s on %s, which this login lacks; "+
		"grant it to the user and, if it is a token with privilege separation, to the token too", blame, purpose, privilege, path)
}
