package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"idem.pve/internal/file/cache"
	"idem.pve/internal/file/source"
)

// A sourceReader learns what a run needs to know of the task's source, each fact once, since that may take a download.
type sourceReader struct {
	task    *task
	storage *storageAPI

	payload    once[*source.Payload]
	head       once[[]byte]
	packedSum  once[source.Digest]
	seenByUs   once[source.Metadata]
	seenByNode once[nodeView]
}

func (r *sourceReader) close() {
	if r.payload.value != nil {
		_ = r.payload.value.Close()
	}
}

func (r *sourceReader) progress(label string, size int64) io.WriteCloser {
	if show := r.storage.env.OnTransfer; show != nil {
		return show(label, size)
	}
	return source.NoProgress(label, size)
}

// load returns the bytes to store, verified and inspected.
func (r *sourceReader) load(ctx context.Context) (*source.Payload, error) {
	return r.payload.get(func() (*source.Payload, error) {
		payload, err := r.task.source.Load(ctx, cache.Scratch, r.progress)
		if err != nil {
			return nil, err
		}
		head, err := payload.Head(source.HeadSize)
		if err == nil {
			err = r.task.checkContent(head)
		}
		return payload, err
	})
}

func (r *sourceReader) readHead(ctx context.Context) ([]byte, error) {
	return r.head.get(func() ([]byte, error) { return r.task.source.Head(ctx) })
}

// packedOrigin hashes a packed local file as it is, and returns that as an origin.
func (r *sourceReader) packedOrigin(ctx context.Context) (string, error) {
	sum, err := r.packedSum.get(func() (source.Digest, error) { return r.task.source.Sum(ctx) })
	return source.Fingerprint(string(sum)), err
}

// origins are the fingerprints under which the source, as it is now, can be recognised without reading it.
func (r *sourceReader) origins() []string {
	origins := []string{r.task.origin(), r.seenByUs.value.Edition}
	if r.packedSum.value != "" {
		origins = append(origins, source.Fingerprint(string(r.packedSum.value)))
	}
	return slices.DeleteFunc(origins, func(origin string) bool { return origin == "" })
}

// inspect looks at the start of a source that is yet to be loaded: in check mode, or if the node fetches it, there is no later chance.
func (r *sourceReader) inspect(ctx context.Context) error {
	t := r.task
	if t.source == nil || t.from == fromAppliance || r.payload.done {
		return nil
	}
	if t.source.URL != nil {
		published, _ := source.CutPacking(t.source.URL.Path())
		if t.source.Checksum != "" && extensionOf(published) == extensionOf(t.names[0]) {
			return nil // the publisher's name and the checksum vouch for it
		}
		if _, err := r.askServer(ctx); err != nil {
			return nil //nolint:nilerr // only the node reaches it
		}
	}
	switch head, err := r.readHead(ctx); {
	case err == nil:
		return t.checkContent(head)
	case source.IsDocument(err):
		return err
	}
	return nil // the transfer will tell, and tries again where that helps
}

// isIncomplete reports whether a download by the node, which no checksum vouches for, is shorter than the source.
func (r *sourceReader) isIncomplete(file *storedFile) bool {
	return file != nil && r.task.source != nil && r.task.source.Checksum == "" && file.Size < max(1, r.seenByNode.value.size)
}

// unavailablef says that the source cannot be had now.
func unavailablef(format string, args ...any) error {
	return &source.UnavailableError{Err: fmt.Errorf(format, args...)}
}

func isUnavailable(err error) bool {
	_, ok := errors.AsType[*source.UnavailableError](err)
	return ok
}
