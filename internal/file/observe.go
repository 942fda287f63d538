package file

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/file/cache"
	"idem.pve/internal/file/node"
	"idem.pve/internal/file/source"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A run is one attempt at a task. It fills in what the task left open, and keeps what is costly to learn twice.
type run struct {
	task
	env *module.Env

	alone    bool   // the cluster is known to have one node
	shared   bool   // the storage is known to be the same on all nodes
	template string // the appliance's file name in the index

	files      once[*node.Files]
	folder     once[string]
	payload    once[*source.Payload]
	head       once[[]byte]
	packedSum  once[source.Digest]
	seenByUs   once[source.Metadata]
	seenByNode once[int64]
	pageToNode bool // the server tells the node that the URL is HTML

	compared   *stored // the file that comparison is about
	comparison verdict
	write      *write    // the last attempt to store the file
	swapping   bool      // the node replaces the file by way of a spare
	oldGone    bool      // and the file that it set out to replace is gone
	fetched    string    // the name of the node's last download
	settles    time.Time // from when on another write would get another ctime
	lastSize   int64
	warnings   []string
}

// once remembers the outcome of one call.
type once[T any] struct {
	value T
	err   error
	done  bool
}

func (o *once[T]) get(call func() (T, error)) (T, error) {
	if !o.done {
		o.value, o.err = call()
		o.done = true
	}
	return o.value, o.err
}

func (r *run) close() {
	r.hangUp()
	if r.payload.value != nil {
		_ = r.payload.value.Close()
	}
}

func (r *run) warnf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

// Plan implements idem.Resource.
func (r *run) Plan(l live, _ []idem.Step) (idem.Plan, error) { return plan(&r.task, l), nil }

// Observe implements idem.Resource.
func (r *run) Observe(ctx context.Context, _ []idem.Step) (live, error) {
	l, err := r.observe(ctx)
	if l.file != nil {
		r.lastSize = l.file.Size
	}
	l.warnings = r.warnings
	return l, err
}

func (r *run) observe(ctx context.Context) (live, error) {
	unknown := live{volume: option.Unknown, verdict: verdict{size: -1}, byNode: r.source == nil}
	if r.unknownPlace {
		if r.absent {
			unknown.unwanted = []stored{{option.Unknown, cache.Stamp{Size: -1}}}
		}
		return unknown, nil
	}
	listed, err := r.survey(ctx)
	if err != nil {
		return live{}, err
	}
	if err := r.settleName(ctx, listed); err != nil {
		if r.excuses(err) {
			return unknown, nil
		}
		return live{}, err
	}
	if r.names != nil && losesLetters(r.given) && listed[r.given] == nil {
		r.warnf("name: PVE keeps only ASCII letters, so %s means %s, as other names may; set name to one without such letters", r.given, r.names[0])
	}
	if r.absent {
		return r.observeAbsent(ctx, listed)
	}
	return r.observePresent(ctx, listed)
}

// survey lists the storage. It saves a snippet a round trip by asking for its folder meanwhile.
func (r *run) survey(ctx context.Context) (listing, error) {
	if r.contentType == snippets && !r.absent {
		var ahead sync.WaitGroup
		defer ahead.Wait()
		ahead.Go(func() { _, _ = r.snippetFolder(ctx) })
	}
	if err := r.chooseNode(ctx); err != nil {
		return nil, err
	}
	return r.list(ctx)
}

// excuses turns a source that is not there into a warning in check mode, since an earlier task may provide it.
func (r *run) excuses(err error) bool {
	if !r.env.Check || !isUnavailable(err) {
		return false
	}
	r.warnf("%v; check mode assumes that an earlier task provides it", err)
	return true
}

func (r *run) observePresent(ctx context.Context, listed listing) (live, error) {
	name := r.names[0]
	l := live{volume: r.volume(name), file: listed[name], unwanted: listed.spares(name)}
	l.spare = r.volume(spareName(name, r.label()+r.identity()))
	err := r.checkFetched(listed)
	if err != nil {
		return l, err
	}
	l.renewed = r.noticeRival(l, listed)
	if l.written, err = r.confirmWrite(ctx, &l); err != nil || l.written {
		return l, err
	}
	if l.file == nil {
		if err := r.gate(ctx); err != nil {
			return l, err
		}
	}
	if l.verdict, err = r.compare(ctx, l.file); err != nil {
		if !r.excuses(err) {
			return l, err
		}
		l.verdict, r.unknownContent = verdict{size: -1}, true
	}
	if l.outdated(&r.task) {
		err = r.prepareWrite(ctx, &l)
		l.spareIncomplete = r.incomplete(listed[fileName(l.spare)])
	}
	return l, err
}

// prepareWrite chooses the way of the file, and refuses what would fail on it.
func (r *run) prepareWrite(ctx context.Context, l *live) error {
	storage, err := r.checkStorage(ctx)
	if err != nil {
		return err
	}
	if r.shared = storage.Shared; r.contentType == snippets {
		if _, _, err := r.reach(ctx); err != nil {
			return err
		}
		if r.env.Diff && !r.unknownContent && !l.verdict.same {
			if l.verdict.text, err = r.textChange(ctx, l.file); err != nil && !r.excuses(err) {
				return err
			}
		}
		return r.checkRoom(storage, l.verdict.size, nil)
	}
	if err := r.require(ctx, "storage", "storing a file", "Datastore.AllocateTemplate"); err != nil {
		return err
	}
	if err = r.chooseRoute(ctx, l); err == nil {
		err = r.inspect(ctx)
	}
	if err != nil && !r.excuses(err) {
		return err
	}
	if !l.byNode {
		return r.checkRoom(storage, l.verdict.size, l.file)
	}
	if l.file != nil {
		r.swapping = true
		if err := r.require(ctx, r.from, "replacing a file that only the node can fetch", "Datastore.Allocate"); err != nil {
			return err
		}
		if err := r.findUsers(ctx, l); err != nil {
			return err
		}
	}
	return r.checkRoom(storage, l.verdict.size, nil)
}

func (r *run) findUsers(ctx context.Context, l *live) error {
	storages, err := r.storages(ctx, r.node)
	if err != nil {
		return err
	}
	scope := r.node
	if storage, seen := storages[r.storage]; storage.Shared || !seen {
		scope = ""
	}
	var memo *module.Memo
	if r.env.Check { // before a real write, only a reading of our own is fresh enough
		memo = r.env.Memo
	}
	users, err := module.Recall(memo, "users/"+scope, func() (*cluster.Users, error) { return cluster.ReadUsers(ctx, r.env.Client, scope) })
	if err != nil {
		return err
	}
	l.users, r.warnings = users.Of, append(r.warnings, users.Blind...)
	return nil
}

func (r *run) load(ctx context.Context) (*source.Payload, error) {
	return r.payload.get(func() (*source.Payload, error) { return r.source.Load(ctx, cache.Scratch, r.progress) })
}

func (r *run) progress(label string, size int64) io.WriteCloser {
	if r.env.OnTransfer == nil {
		return silent{io.Discard}
	}
	return r.env.OnTransfer(label, size)
}

type silent struct{ io.Writer }

func (silent) Close() error { return nil }

// A listing is a storage's files of one content type, by name.
type listing map[string]*stored

func (r *run) list(ctx context.Context) (listing, error) {
	var rows []struct{ VolID, Size, CTime pve.Text }
	if err := r.env.Client.Get(ctx, r.storagePath("content"), pve.Params{"content": r.contentType}, &rows); err != nil {
		return nil, r.explainListing(ctx, err)
	}
	listed := listing{}
	for _, row := range rows {
		volume := pve.VolumeID(row.VolID)
		listed[fileName(volume)] = &stored{volume, cache.Stamp{Size: row.Size.Int64(), CTime: row.CTime.Int64()}}
	}
	return listed, nil
}

func fileName(volume pve.VolumeID) string {
	_, name, _ := strings.Cut(volume.Name(), "/")
	return name
}

func (l listing) spares(name string) []stored {
	var spares []stored
	for _, candidate := range idem.Keys(l) {
		if isSpareOf(candidate, name) {
			spares = append(spares, *l[candidate])
		}
	}
	return spares
}
