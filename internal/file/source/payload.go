package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
)

var errChanged = errors.New("the source changed while it was being read; run the task again")

// A Payload is the bytes to store. It can be read any number of times.
type Payload struct {
	Size int64

	data    io.ReaderAt
	source  *Source
	digests []Digest    // in the order in which they were computed
	edited  func() bool // reports whether a local file was written since it was opened; may be nil
	release func()      // may be nil
}

// Close releases the file behind the payload.
func (p *Payload) Close() error {
	if p.release != nil {
		p.release()
	}
	return nil
}

// Head returns at most the first n bytes.
func (p *Payload) Head(n int64) ([]byte, error) {
	head, err := io.ReadAll(io.NewSectionReader(p.data, 0, min(n, p.Size)))
	return head, p.source.explain(err)
}

// Known returns the first digest that was computed, or "".
func (p *Payload) Known() Digest {
	if p.digests == nil {
		return ""
	}
	return p.digests[0]
}

// Digest computes the digest, unless it is known in that algorithm.
func (p *Payload) Digest(ctx context.Context, algorithm string) (Digest, error) {
	if Find(p.digests, algorithm) == "" {
		if _, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, p.reader(ctx, algorithm), make([]byte, chunk)); err != nil {
			return "", p.source.explain(err)
		}
	}
	return Find(p.digests, algorithm), nil
}

// Reader reads from the start until ctx ends. It ends with an error instead of io.EOF if the file
// has changed since it was opened, so that a mixture of two versions is never stored.
func (p *Payload) Reader(ctx context.Context) io.Reader { return p.reader(ctx, Quick) }

func (p *Payload) reader(ctx context.Context, algorithm string) io.Reader {
	// The one byte more shows a file that has grown.
	return &payloadReader{ctx: ctx, payload: p, from: io.NewSectionReader(p.data, 0, p.Size+1), hashers: newHashers(algorithm)}
}

type payloadReader struct {
	ctx     context.Context
	payload *Payload
	from    io.Reader
	hashers hashers
	count   int64
}

func (r *payloadReader) Read(buffer []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	n, err := r.from.Read(buffer)
	_, _ = r.hashers.Write(buffer[:n])
	if r.count += int64(n); err != io.EOF {
		return n, err
	}
	p := r.payload
	if r.count != p.Size || p.edited != nil && p.edited() {
		return n, errChanged
	}
	for _, digest := range r.hashers.digests() {
		switch Find(p.digests, digest.Algorithm()) {
		case "":
			p.digests = append(p.digests, digest)
		case digest:
		default:
			return n, errChanged
		}
	}
	return n, io.EOF
}

// A spool is a temporary file with holes for runs of zeros, which are most of a raw disk image.
type spool struct {
	file *os.File
	size int64
}

func newSpool(folder string) (*spool, error) {
	file, err := os.CreateTemp(folder, "spool-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // so that a kill leaves nothing; Windows refuses until the file is closed
	return &spool{file: file}, nil
}

func (s *spool) Write(data []byte) (int, error) {
	if bytes.Count(data, []byte{0}) < len(data) {
		if _, err := s.file.WriteAt(data, s.size); err != nil {
			return 0, fmt.Errorf("%w; set IDEM_PVE_CACHE_DIR to a folder with room for the file", err)
		}
	}
	s.size += int64(len(data))
	return len(data), nil
}

func (s *spool) discard() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}
