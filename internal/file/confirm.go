package file

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"idem.pve/internal/file/cache"
	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

// A write is an attempt to store the file that has succeeded, or may have.
type write struct {
	size   int64         // -1 if unknown
	digest source.Digest // where known
	sure   bool
	over   *stored // the file that was there before
	noted  bool    // it is in the cache
}

func (r *run) note(attempt *write, succeeded, unsure bool) {
	if succeeded || unsure {
		attempt.sure, attempt.over = succeeded, r.compared
		r.write = attempt
	}
}

func (w *write) fits(file *stored) bool { return file != nil && (w.size < 0 || w.size == file.Size) }

var errUnlisted = errors.New("not listed")

// confirmWrite reports whether the listed file is the one that this run stored, and if so remembers it.
func (r *run) confirmWrite(ctx context.Context, l *live) (bool, error) {
	w := r.write
	if w == nil || !w.sure && (!w.fits(l.file) || w.over != nil && *w.over == *l.file) {
		return false, nil
	}
	if !w.fits(l.file) {
		// A parallel task's upload of the same file empties it for a moment, and its swap removes it for a while.
		err := persist(ctx, func() error {
			r.awaitRivals(ctx)
			listed, err := r.list(ctx)
			if l.file = listed[r.names[0]]; err == nil && !w.fits(l.file) {
				return errUnlisted
			}
			return err
		}, func(err error) bool { return errors.Is(err, errUnlisted) && (l.file != nil || r.swapping) })
		if errors.Is(err, errUnlisted) {
			err = r.unlisted(l)
		}
		if err != nil {
			return false, err
		}
	}
	l.verdict = verdict{same: true, by: byName, size: l.file.Size}
	if w.digest != "" {
		l.verdict.by = byChecksum
	} else if r.seenByNode.value == l.file.Size && r.seenByNode.done {
		l.verdict.by = bySize
	}
	if !w.noted && r.contentType != snippets {
		w.noted = true
		r.remember(l.file, w.digest)
	}
	return true, nil
}

func (r *run) unlisted(l *live) error {
	hint := "check whether something else changes or removes it"
	if r.contentType == snippets {
		hint = "check that ssh_host is that node, and that the storage is mounted there"
	}
	if l.file == nil {
		return fmt.Errorf("the file was written, but node %s does not list %s; %s", r.node, l.volume, hint)
	}
	return fmt.Errorf("%d bytes were written, but node %s lists %s with %d; %s", r.write.size, r.node, l.volume, l.file.Size, hint)
}

func (r *run) remember(file *stored, digest source.Digest) {
	entry := cache.Entry{Stamp: file.Stamp, Origins: r.origins()}
	if digest != "" {
		entry.Digests = []source.Digest{digest}
	}
	if err := r.record(file, entry); err != nil {
		r.warnf("cannot remember what %s holds, so an edit that keeps its size may go unnoticed: %v; "+
			"set IDEM_PVE_CACHE_DIR to a writable folder", file.volume, err)
		return
	}
	// The ctime's second has begun, so it is over within one. If the clocks agree we can tell when.
	const slack = 50 * time.Millisecond
	left := time.Until(time.Unix(file.CTime+1, 0))
	if left > time.Second || left < -time.Second {
		left = time.Second
	}
	r.settles = time.Now().Add(left + slack)
}

// outwaitStamp returns once the second of our write is over. PVE lists whole seconds, so whatever
// overwrote the file right after this task could otherwise pass for what the cache remembers.
func (r *run) outwaitStamp(ctx context.Context) {
	select {
	case <-time.After(time.Until(r.settles)):
	case <-ctx.Done():
	}
}

const patience = 10 * time.Second

// persist repeats a call that changes nothing while it fails in a way that may pass.
func persist(ctx context.Context, call func() error, passing func(error) bool) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 25 * time.Millisecond
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := call()
		if err != nil && !passing(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(patience))
	return err
}

func transient(err error) bool {
	kind := pve.KindOf(err)
	return kind == pve.Unsent || kind == pve.Uncertain || kind == pve.Busy
}
