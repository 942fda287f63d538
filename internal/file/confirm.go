package file

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

// A write is an attempt to store the file.
type write struct {
	size      int64         // -1 if unknown
	digest    source.Digest // where known
	over      *storedFile   // the file that was there before
	uncertain bool          // the reply was lost
}

func (w *writer) record(attempt write, err error) {
	if attempt.uncertain = pve.KindOf(err) == pve.Uncertain; err == nil || attempt.uncertain {
		w.last = &attempt
	}
}

func (w *write) fits(file *storedFile) bool {
	return file != nil && (w.size < 0 || w.size == file.Size)
}

// originalIsGone reports whether the file that the task first saw has since been replaced, by this task or another.
// Size and ctime may not show that, but a task deletes the spare, which all share, only at the end of its swap.
func (w *writer) originalIsGone(original *storedFile, s state, files listing) bool {
	changed := s.file == nil || original == nil || *s.file != *original
	return w.sawGap || changed || w.madeSpare && files[fileName(s.spare)] == nil
}

// confirm sets s.written if the listed file is the one that this run stored. It fails if a write has left something else.
func (w *writer) confirm(ctx context.Context, s *state, files listing) error {
	if file := files[w.downloaded]; w.source.isIncomplete(file) { // stop before it takes the place of a good copy
		return fmt.Errorf("%s: the node got only %d bytes of %s, so %s is incomplete; run the task again, which replaces it",
			w.task.from, file.Size, w.task.label(), file.volume)
	}
	last := w.last
	if last == nil || last.uncertain && (!last.fits(s.file) || last.over != nil && *last.over == *s.file) {
		return nil
	}
	if !last.fits(s.file) {
		if err := w.awaitListing(ctx, s); err != nil {
			return err
		}
	}
	s.written, s.comparison = true, comparison{same: true, by: byName, size: s.file.Size}
	if last.digest != "" {
		s.comparison.by = byChecksum
	} else if seen := w.source.seenByNode; seen.done && seen.value.size == s.file.Size {
		s.comparison.by = bySize
	}
	return nil
}

var errUnlisted = errors.New("not listed")

// awaitListing waits for the written file to show in s.file. An upload of the same file from another machine
// empties it for a moment, and a swap removes it for a while.
func (w *writer) awaitListing(ctx context.Context, s *state) error {
	name := w.task.names[0]
	err := persist(ctx, func() error {
		if w.swapping {
			w.storage.awaitDownloads(ctx, name)
		}
		files, err := w.storage.list(ctx)
		if s.file = files[name]; err == nil && !w.last.fits(s.file) {
			return errUnlisted
		}
		return err
	}, func(err error) bool { return errors.Is(err, errUnlisted) && (s.file != nil || w.swapping) })
	if !errors.Is(err, errUnlisted) {
		return err
	}
	hint := "check whether something else changes or removes it"
	if w.task.contentType == snippets {
		hint = "check that ssh_host is that node, and that the storage is mounted there"
	}
	if s.file == nil {
		return fmt.Errorf("the file was written, but node %s does not list %s; %s", w.task.node, s.volume, hint)
	}
	return fmt.Errorf("%d bytes were written, but node %s lists %s with %d; %s", w.last.size, w.task.node, s.volume, s.file.Size, hint)
}

const patience = 10 * time.Second

// persist repeats a call that changes nothing while it fails in a way that may pass.
func persist(ctx context.Context, call func() error, mayPass func(error) bool) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 25 * time.Millisecond
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := call()
		if err != nil && !mayPass(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(patience))
	return err
}
