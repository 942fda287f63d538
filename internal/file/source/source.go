// Package source reads the bytes that a file task wants stored: from a local file, from text or from a URL,
// unpacked if need be, checked against a checksum, and in constant memory.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/cenkalti/backoff/v5"
)

const (
	chunk         = 256 << 10
	downloadTries = 3
)

// A Source is one of Path, URL and Text.
type Source struct {
	Path string
	URL  *URL
	Text string

	Option   string // the option that gives it
	Label    string // for people
	Packing  string // the extension of the compression to undo, if any
	Checksum Digest // of the source as it is, before unpacking
}

// Progress returns a writer that counts the bytes of a transfer. size is -1 if unknown.
type Progress func(label string, size int64) io.WriteCloser

// An UnavailableError says that a source is not there, or not within reach.
type UnavailableError struct{ Err error }

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// Algorithm is the one in which this source's digests are computed.
func (s *Source) Algorithm() string { return cmp.Or(s.Checksum.Algorithm(), DefaultAlgorithm) }

func (s *Source) fault(err error) error {
	if _, ok := errors.AsType[*MismatchError](err); ok || err == nil {
		return err
	}
	if failure, ok := errors.AsType[*os.PathError](err); ok && failure.Path == s.Path {
		err = failure.Err // Path may be a temporary copy, which means nothing to the user
	}
	return fmt.Errorf("%s: cannot read %s: %w", s.Option, s.Label, err)
}

// openLocal opens a source that is no URL, as it is.
func (s *Source) openLocal() (*Payload, error) {
	if s.Path == "" {
		return &Payload{data: strings.NewReader(s.Text), Size: int64(len(s.Text)), source: s}, nil
	}
	info, err := os.Stat(s.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &UnavailableError{errors.New("there is no such file")}
	}
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a file; to send the files of a folder, loop over them")
	}
	file, err := os.Open(s.Path)
	if err != nil {
		return nil, err
	}
	return &Payload{data: file, Size: info.Size(), source: s, release: func() { _ = file.Close() }}, nil
}

func (s *Source) open(ctx context.Context) (io.ReadCloser, int64, error) {
	if s.URL != nil {
		return s.URL.open(ctx)
	}
	payload, err := s.openLocal()
	if err != nil {
		return nil, 0, err
	}
	return struct {
		io.Reader
		io.Closer
	}{payload.Reader(ctx), payload}, payload.Size, nil
}

func (s *Source) verify(got Digest) error {
	if s.Checksum != "" && got != s.Checksum {
		return &MismatchError{Source: s.Label, Got: got, Want: s.Checksum}
	}
	return nil
}

// Head returns the first HeadSize bytes after unpacking.
func (s *Source) Head(ctx context.Context) ([]byte, error) {
	raw, _, err := s.open(ctx)
	if err != nil {
		return nil, s.fault(err)
	}
	defer raw.Close()
	unpacked, err := unpack(s.Packing, raw)
	if err != nil {
		return nil, s.fault(s.unpackFault(err))
	}
	defer unpacked.Close()
	head, err := io.ReadAll(io.LimitReader(unpacked, HeadSize))
	return head, s.fault(err)
}

// Sum hashes the source as it is, and holds that against its checksum.
func (s *Source) Sum(ctx context.Context) (Digest, error) {
	raw, _, err := s.open(ctx)
	if err != nil {
		return "", s.fault(err)
	}
	defer raw.Close()
	hasher := NewHasher(s.Algorithm())
	if _, err := io.CopyBuffer(hasher, raw, make([]byte, chunk)); err != nil {
		return "", s.fault(err)
	}
	return hasher.Digest(), s.verify(hasher.Digest())
}

// Direct reports whether the source can be sent as it lies, so that Load costs no copy.
func (s *Source) Direct() bool { return s.URL == nil && s.Packing == "" }

// Load makes the bytes to store available and verifies them. PVE must be told an upload's length beforehand,
// so a download or a packed file goes through a temporary file in the folder that scratch returns.
func (s *Source) Load(ctx context.Context, scratch func() string, progress Progress) (*Payload, error) {
	if !s.Direct() {
		payload, err := backoff.Retry(ctx, func() (*Payload, error) {
			payload, err := s.spool(ctx, scratch(), progress)
			if err != nil && !errors.Is(err, ErrBroken) {
				err = backoff.Permanent(err)
			}
			return payload, err
		}, backoff.WithMaxTries(downloadTries), backoff.WithMaxElapsedTime(0))
		return payload, s.fault(err)
	}
	payload, err := s.openLocal()
	if err != nil {
		return nil, s.fault(err)
	}
	if s.Checksum != "" {
		if payload.digest, err = s.Sum(ctx); err != nil {
			_ = payload.Close()
			return nil, err
		}
	}
	return payload, nil
}

func (s *Source) spool(ctx context.Context, folder string, progress Progress) (*Payload, error) {
	raw, size, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	copied, err := newSpool(folder)
	if err != nil {
		return nil, err
	}
	bar := progress("read "+s.Label, size)
	defer bar.Close()
	digest, err := s.copy(copied, io.TeeReader(raw, bar))
	if err == nil {
		err = copied.file.Truncate(copied.size) // it may end in a hole
	}
	if err != nil {
		copied.discard()
		return nil, err
	}
	return &Payload{data: copied.file, Size: copied.size, source: s, digest: digest, release: copied.discard}, nil
}

// copy unpacks raw into to, verifies it and returns the digest of what it wrote.
func (s *Source) copy(to io.Writer, raw io.Reader) (Digest, error) {
	read := NewHasher(s.Algorithm())
	written := read
	if raw = io.TeeReader(raw, read); s.Packing != "" {
		written = NewHasher(s.Algorithm())
		to = io.MultiWriter(to, written)
	}
	unpacked, err := unpack(s.Packing, raw)
	if err != nil {
		return "", s.unpackFault(err)
	}
	defer unpacked.Close()
	if _, err := io.CopyBuffer(to, struct{ io.Reader }{unpacked}, make([]byte, chunk)); err != nil {
		return "", s.unpackFault(err)
	}
	return written.Digest(), s.verify(read.Digest())
}

func (s *Source) unpackFault(err error) error {
	if _, ofFile := errors.AsType[*os.PathError](err); ofFile || s.Packing == "" || errors.Is(err, ErrBroken) {
		return err
	}
	return fmt.Errorf("it does not unpack as %s, so it is damaged or misnamed: %w", s.Packing[1:], err)
}
