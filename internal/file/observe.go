package file

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"idem.pve/internal/cluster"
	"idem.pve/internal/file/cache"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// start fills in what the task leaves open (the node, the checksum, the stored name), and takes a first look.
// That is all that a task with nothing to do costs.
func (r *run) start(ctx context.Context) (state, error) {
	t := r.task
	if t.unknownPlace {
		return unknownState(t), nil
	}
	files, err := r.firstListing(ctx)
	if err != nil {
		return state{}, err
	}
	if err := t.resolveChecksum(ctx); r.assumeProvided(err) {
		t.unknownContent = true
	} else if err != nil {
		return state{}, err
	}
	if err := (resolver{t, r.storage, r.cache, r.source}).resolveName(ctx, files); r.assumeProvided(err) {
		t.unknownPlace = true
		return unknownState(t), nil
	} else if err != nil {
		return state{}, err
	}
	if t.names != nil && losesLetters(t.given) && files[t.given] == nil && !t.exactName {
		r.warnings.addf("name: PVE keeps only ASCII letters, so %s means %s, as other names may; set name to one without such letters", t.given, t.names[0])
	}
	return r.judge(ctx, files)
}

// firstListing chooses the node and lists the storage. It saves a snippet a round trip by asking for its folder meanwhile.
func (r *run) firstListing(ctx context.Context) (listing, error) {
	if r.task.contentType == snippets && !r.task.absent {
		var ahead sync.WaitGroup
		defer ahead.Wait()
		ahead.Go(func() { _, _ = r.node.folders(ctx) })
	}
	if err := r.storage.chooseNode(ctx); err != nil {
		return nil, err
	}
	r.task.node = r.storage.node
	files, err := r.storage.list(ctx)
	if err != nil && pve.KindOf(err) == pve.Other { // an older PVE does not know the content type
		err = cmp.Or(r.task.checkVersion(ctx, r.env.Client), err)
	}
	return files, err
}

// assumeProvided turns a source that is not there into a warning in check mode, since an earlier task may provide it.
func (r *run) assumeProvided(err error) bool {
	if !r.env.AssumesEarlierTasks() || !isUnavailable(err) {
		return false
	}
	r.warnings.addf("%v; check mode assumes that an earlier task provides it", err)
	return true
}

// unknownState previews a task whose file only the apply can name. It assumes that there is work to do.
func unknownState(t *task) state {
	s := state{volume: option.Unknown, comparison: comparison{size: -1}, byNode: t.source == nil}
	if t.absent {
		s.unwanted = []storedFile{{option.Unknown, cache.Stamp{Size: -1}}}
	}
	return s
}

// Observe implements idem.Resource.
func (r *run) Observe(ctx context.Context, _ []idem.Step) (state, error) {
	if r.task.unknownPlace {
		return unknownState(r.task), nil
	}
	files, err := r.storage.list(ctx)
	if err != nil {
		return state{}, err
	}
	s, err := r.judge(ctx, files)
	if err == nil && s.needsWrite(r.task) {
		err = r.checkWrites(ctx, &s, files)
	}
	return s, err
}

// judge holds a listing against the task.
func (r *run) judge(ctx context.Context, files listing) (s state, err error) {
	t := r.task
	if t.absent {
		return r.judgeAbsent(ctx, files)
	}
	name := t.names[0]
	s = state{
		volume: t.volume(name), file: files[name], unwanted: files.spares(name),
		spare: t.volume(spareName(name, t.label()+t.origin())),
	}
	s.originalIsGone = r.writer.originalIsGone(r.original, s, files)
	if err := r.writer.confirm(ctx, &s, files); err != nil || s.written {
		return s, err
	}
	if s.file == nil {
		if err := t.checkVersion(ctx, r.env.Client); err != nil {
			return s, err
		}
	}
	if s.comparison, err = r.comparer.compare(ctx, s.file); r.assumeProvided(err) {
		s.comparison, err = comparison{size: -1, unread: true}, nil
	}
	return s, err
}

func (r *run) judgeAbsent(ctx context.Context, files listing) (state, error) {
	var s state
	t := r.task
	if t.from == fromAppliance && !r.env.Args.Has("name") { // a package means the index's version alone
		for _, name := range idem.Keys(files) {
			if name != t.template && strings.HasPrefix(name, strings.ToLower(t.appliance)+"_") {
				r.warnings.addf("appliance: %s is not the version in the index, so it stays; to remove it, give it as name", name)
			}
		}
	}
	if t.names == nil {
		return s, nil
	}
	name := t.names[0]
	s.unwanted = files.spares(name)
	// A file that was put there by hand may have a name that PVE's upload would have rewritten.
	if t.given != name && files[t.given] != nil {
		if files[name] != nil {
			return s, fmt.Errorf("name: may mean %q or %s, which is how that name is stored, and both exist; "+
				"give the one to remove as volume: %s or volume: %s", t.given, name, t.volume(t.given), t.volume(name))
		}
		name = t.given
	}
	if s.volume, s.file = t.volume(name), files[name]; s.file != nil {
		s.unwanted = append(s.unwanted, *s.file)
		if r.env.Args.Has("checksum") {
			r.warnings.addf("checksum: is not compared with state: absent, so %s is removed whatever it holds", s.volume)
		}
	}
	if s.unwanted == nil && t.contentType == snippets { // PVE hides them instead of refusing
		return s, privilege{"Datastore.Allocate", storageACL(t), "storage", "listing snippets"}.require(ctx, r.storage.reader)
	}
	return s, nil
}

// checkWrites adds to the state what the plan's steps depend on, and refuses what would make one of them fail.
func (r *run) checkWrites(ctx context.Context, s *state, files listing) error {
	t := r.task
	if !t.absent && s.outdated(t) {
		if err := r.checkTransfer(ctx, s); err != nil {
			return err
		}
		s.spareIncomplete = r.source.isIncomplete(files[fileName(s.spare)])
	}
	if err := checkPrivileges(ctx, r.storage.reader, neededPrivileges(t, *s)); err != nil {
		return err
	}
	if !t.absent && !s.needsSwap(t) { // only these delete a file that a guest may use
		return nil
	}
	s.users = map[pve.VolumeID][]cluster.Use{}
	for _, file := range append(slices.Clone(s.unwanted), storedFile{volume: s.volume}) {
		users, err := r.storage.users(ctx, file.volume)
		if err != nil {
			return err
		}
		s.users[file.volume] = users.Uses
		r.warnings.add(users.Warnings...)
	}
	return nil
}

// checkTransfer chooses who moves the bytes, and refuses a storage or a source that is unfit.
func (r *run) checkTransfer(ctx context.Context, s *state) error {
	if err := r.task.checkVersion(ctx, r.env.Client); err != nil {
		return err
	}
	free, err := r.storage.checkFit(ctx)
	if err != nil {
		return err
	}
	if r.task.contentType == snippets {
		err = r.checkSnippet(ctx, s)
	} else {
		if err = r.source.chooseRoute(ctx, s); err == nil && !s.comparison.unread {
			err = r.source.inspect(ctx)
		}
		if !s.byNode && s.file != nil { // an upload takes the place of the old file
			free += s.file.Size
		}
	}
	if err != nil && !r.assumeProvided(err) {
		return err
	}
	if !s.outdated(r.task) { // another task has made the swap that force asks for
		return nil
	}
	return r.storage.checkRoom(free, s.comparison.size)
}

// checkSnippet makes sure that the snippet's folder is within reach, and reads the edit if it will be shown.
func (r *run) checkSnippet(ctx context.Context, s *state) (err error) {
	err = r.node.checkStorageFolder(ctx)
	if err == nil && r.env.Diff && !s.comparison.unread && !s.comparison.same {
		s.comparison.text, err = r.comparer.textChange(ctx, s.file)
	}
	return err
}
