package source

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
)

// A Payload is the bytes to store. It can be read any number of times.
type Payload struct {
	Size int64

	data    io.ReaderAt
	source  *Source
	digest  Digest
	release func()
}

// Close releases the file behind the payload.
func (p *Payload) Close() error {
	if p.release != nil {
		p.release()
	}
	return nil
}

// Reader reads from the start until ctx ends. It goes past Size if the file has grown, so that this is noticed.
func (p *Payload) Reader(ctx context.Context) io.Reader {
	return interruptible{ctx, io.NewSectionReader(p.data, 0, p.Size+1)}
}

// Head returns at most the first n bytes.
func (p *Payload) Head(ctx context.Context, n int64) ([]byte, error) {
	head, err := io.ReadAll(io.LimitReader(p.Reader(ctx), n))
	return head, p.source.fault(err)
}

// Known returns the first digest that was computed, or "".
func (p *Payload) Known() Digest { return p.digest }

// Digest computes the digest, unless it is known in that algorithm.
func (p *Payload) Digest(ctx context.Context, algorithm string) (Digest, error) {
	if p.digest.Algorithm() == algorithm {
		return p.digest, nil
	}
	reader := p.hashed(ctx, algorithm)
	_, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, reader, make([]byte, chunk))
	return reader.hasher.Digest(), p.source.fault(err)
}

// Checked is a Reader that computes a digest on the way. It ends with an error instead of io.EOF if the
// bytes are not those that were measured before, so that a file which is being edited is never stored.
func (p *Payload) Checked(ctx context.Context) io.Reader {
	return p.hashed(ctx, cmp.Or(p.digest.Algorithm(), Quick))
}

func (p *Payload) hashed(ctx context.Context, algorithm string) *checked {
	return &checked{payload: p, from: p.Reader(ctx), hasher: NewHasher(algorithm)}
}

type checked struct {
	payload *Payload
	from    io.Reader
	hasher  Hasher
	count   int64
}

func (c *checked) Read(buffer []byte) (int, error) {
	n, err := c.from.Read(buffer)
	c.hasher.Write(buffer[:n])
	c.count += int64(n)
	if err != io.EOF {
		return n, err
	}
	p, digest := c.payload, c.hasher.Digest()
	if c.count != p.Size || p.digest.Algorithm() == digest.Algorithm() && p.digest != digest {
		return n, fmt.Errorf("%s changed while it was being read; run the task again", p.source.Label)
	}
	p.digest = cmp.Or(p.digest, digest) // the first has been verified, and stays the one to send by
	return n, io.EOF
}

type interruptible struct {
	ctx  context.Context
	from io.Reader
}

func (r interruptible) Read(buffer []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.from.Read(buffer)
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
