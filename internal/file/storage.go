package file

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/file/cache"
	"idem.pve/internal/module"
	"idem.pve/internal/nodefs"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// storageAPI is PVE's API for the files of one content type on one storage.
type storageAPI struct {
	env         *module.Env
	reader      *cluster.Reader
	id          string
	contentType string
	node        string // "" until chooseNode, if the task names none
	onlyNode    bool   // the cluster is known to have no other node
	shared      once[bool]
}

func (s *storageAPI) path(under ...any) string {
	return pve.Path(append([]any{"nodes", s.node, "storage", s.id}, under...)...)
}

func (s *storageAPI) storagesOn(ctx context.Context, node string) (cluster.Storages, error) {
	return cluster.ReadStorages(ctx, s.env.Client, node)
}

func (s *storageAPI) isShared(ctx context.Context) (bool, error) {
	return s.shared.get(func() (bool, error) {
		storages, err := s.storagesOn(ctx, s.node)
		return storages[s.id].Shared, err
	})
}

// nodes returns whether each node is up.
func (s *storageAPI) nodes(ctx context.Context) (map[string]bool, error) {
	rows, err := cluster.Reply[[]struct{ Node, Status pve.Text }](cluster.Activity, "/nodes", nil).Read(ctx, s.reader)
	up := map[string]bool{}
	for _, row := range rows {
		up[string(row.Node)] = row.Status != "offline"
	}
	return up, err
}

// chooseNode finds a node for a task that names none, provided that the choice makes no difference.
func (s *storageAPI) chooseNode(ctx context.Context) error {
	if s.node != "" {
		return nil
	}
	up, err := s.nodes(ctx)
	if err != nil {
		return err
	}
	names := idem.Keys(up)
	if s.onlyNode = len(names) == 1; s.onlyNode {
		s.node = names[0]
		return nil
	}
	// An upload to any node but the one that receives it costs a second copy.
	if i := slices.IndexFunc(names, func(name string) bool { return nodefs.IsAPIHost(s.env.Client, name) }); i > 0 {
		names[0], names[i] = names[i], names[0]
	}
	var holders, unread []string
	for _, name := range names {
		var storages cluster.Storages
		if up[name] {
			storages, err = s.storagesOn(ctx, name)
		}
		switch storage, has := storages[s.id]; {
		case !up[name] || pve.KindOf(err) == pve.Unsent:
			unread = append(unread, name)
		case err != nil:
			return err
		case has && storage.Shared && storage.Active:
			s.node = name
			return nil
		case has:
			holders = append(holders, name)
		}
	}
	switch {
	case len(holders) == 0:
		return fmt.Errorf("storage: no node that is up has a storage %s that this login may see; "+
			"check the name, and that it has Datastore.Audit on /storage/%[1]s", s.id)
	case len(holders)+len(unread) > 1:
		return fmt.Errorf("node: is required, since storage %s is not shared and each node has its own; give one of %s",
			s.id, strings.Join(slices.Sorted(slices.Values(append(holders, unread...))), ", "))
	}
	s.node = holders[0]
	return nil
}

// A storedFile is a file as PVE lists it.
type storedFile struct {
	volume pve.VolumeID
	cache.Stamp
}

// A listing is a storage's files of one content type, by name.
type listing map[string]*storedFile

func (l listing) spares(name string) (spares []storedFile) {
	for _, candidate := range idem.Keys(l) {
		if isSpareOf(candidate, name) {
			spares = append(spares, *l[candidate])
		}
	}
	return spares
}

func (s *storageAPI) list(ctx context.Context) (listing, error) {
	var rows []struct{ VolID, Size, CTime pve.Text }
	if err := s.env.Client.Get(ctx, s.path("content"), pve.Params{"content": s.contentType}, &rows); err != nil {
		return nil, s.explainListing(ctx, err)
	}
	files := listing{}
	for _, row := range rows {
		volume := pve.VolumeID(row.VolID)
		files[fileName(volume)] = &storedFile{volume, cache.Stamp{Size: row.Size.Int64(), CTime: row.CTime.Int64()}}
	}
	return files, nil
}

// explainListing names the option that is to blame for a storage that cannot be listed.
func (s *storageAPI) explainListing(ctx context.Context, err error) error {
	switch pve.KindOf(err) {
	case pve.Denied:
		return fmt.Errorf("storage: cannot list the files of %s: %w", s.id, err)
	case pve.NotFound, pve.Other, pve.Unsent:
		up, unread := s.nodes(ctx)
		if unread != nil {
			return err
		}
		if _, exists := up[s.node]; !exists {
			return fmt.Errorf("node: there is no node %s; give one of %s", s.node, strings.Join(idem.Keys(up), ", "))
		}
		_, unfit := s.checkFit(ctx)
		return cmp.Or(unfit, err)
	}
	return err
}

// checkFit refuses a storage that cannot take the file, which PVE would do only after the whole upload. It returns the free bytes.
func (s *storageAPI) checkFit(ctx context.Context) (free int64, err error) {
	storages, err := s.storagesOn(ctx, s.node)
	if err != nil {
		return 0, err
	}
	others := ""
	if fit := storages.Holding(s.contentType); fit != nil {
		others = ", or use " + strings.Join(fit, " or ")
	}
	storage, exists := storages[s.id]
	switch {
	case !exists:
		err = fmt.Errorf("storage: node %s has no enabled storage %s that this login may see; check the name%s", s.node, s.id, others)
	case !slices.Contains(storage.Content, s.contentType):
		err = fmt.Errorf("storage: %s does not take %s content; if it holds files, enable that under Datacenter > Storage%s",
			s.id, s.contentType, others)
	case !storage.Active:
		err = fmt.Errorf("storage: %s is not active on node %s; bring it online%s", s.id, s.node, others)
	}
	return int64(storage.Free), err
}

// checkRoom refuses a file that does not fit: when PVE's copy over an old file fails, it removes both.
func (s *storageAPI) checkRoom(free, size int64) error {
	if size > free {
		return fmt.Errorf("storage: %s has room for %d bytes, and the file has %d; free some space, or use another storage", s.id, free, size)
	}
	return nil
}

// users reads which guests use a file.
func (s *storageAPI) users(ctx context.Context, file pve.VolumeID) (users cluster.Users, err error) {
	answers := cluster.NewAnswers()
	unread := s.reader.Answer(ctx, answers, func() { users, err = answers.UsersOf(s.node, file) })
	return users, cmp.Or(unread, err)
}

// awaitDownloads waits for the node's running downloads of a file. What came of them is for the next listing to tell.
func (s *storageAPI) awaitDownloads(ctx context.Context, name string) {
	var tasks []struct{ UPID pve.UPID }
	_ = s.env.Client.Get(ctx, pve.Path("nodes", s.node, "tasks"), pve.Params{"source": "active"}, &tasks)
	for _, task := range tasks {
		if task.UPID.ID() == name {
			_, _ = s.env.Client.Wait(ctx, task.UPID)
			s.reader.Cache.ForgetAll()
		}
	}
}
