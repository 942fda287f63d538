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

	summed Digest // what Sum found, which Load must find again
}

// Progress returns a writer that counts the bytes of a transfer. size is -1 if unknown.
type Progress func(label string, size int64) io.WriteCloser

// NoProgress is the Progress that shows nothing.
func NoProgress(string, int64) io.WriteCloser { return silent{io.Discard} }

type silent struct{ io.Writer }

func (silent) Close() error { return nil }

// An UnavailableError says that a source is not there, or not within reach.
type UnavailableError struct{ Err error }

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// Algorithm is the one in which this source's digests are computed.
func (s *Source) Algorithm() string { return cmp.Or(s.Checksum.Algorithm(), DefaultAlgorithm) }

// explain names the option and the source in an error.
func (s *Source) explain(err error) error {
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
	opened := changeTime(file)
	return &Payload{
		data: file, Size: info.Size(), source: s,
		edited: func() bool { return changeTime(file) != opened }, release: func() { _ = file.Close() },
	}, nil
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
	if s.summed != "" && got != s.summed {
		return errChanged
	}
	return nil
}

// Head returns the first HeadSize bytes after unpacking.
func (s *Source) Head(ctx context.Context) ([]byte, error) {
	raw, _, err := s.open(ctx)
	if err != nil {
		return nil, s.explain(err)
	}
	defer raw.Close()
	unpacked, err := unpack(s.Packing, raw)
	if err != nil {
		return nil, s.explain(s.explainUnpacking(err))
	}
	defer unpacked.Close()
	head, err := io.ReadAll(io.LimitReader(unpacked, HeadSize))
	return head, s.explain(err)
}

// Sum hashes a local source as it is, and holds that against its checksum.
func (s *Source) Sum(ctx context.Context) (Digest, error) {
	payload, err := s.openLocal()
	if err != nil {
		return "", s.explain(err)
	}
	defer payload.Close()
	if s.summed, err = payload.Digest(ctx, s.Algorithm()); err != nil {
		return "", err
	}
	return s.summed, s.verify(s.summed)
}

// Direct reports whether the source can be sent as it lies, so that Load costs no copy.
func (s *Source) Direct() bool { return s.URL == nil && s.Packing == "" }

// Load makes the bytes to store available and verifies them. PVE must be told an upload's length beforehand,
// so a download or a packed file goes through a temporary file in the folder that scratch returns.
func (s *Source) Load(ctx context.Context, scratch func() string, progress Progress) (*Payload, error) {
	if !s.Direct() {
		payload, err := retryWhileBroken(ctx, func() (*Payload, error) { return s.spool(ctx, scratch(), progress) })
		return payload, s.explain(err)
	}
	payload, err := s.openLocal()
	if err != nil || s.Checksum == "" {
		return payload, s.explain(err)
	}
	digest, err := payload.Digest(ctx, s.Algorithm())
	if err = cmp.Or(err, s.verify(digest)); err != nil {
		_ = payload.Close()
		return nil, err
	}
	return payload, nil
}

func retryWhileBroken[T any](ctx context.Context, download func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		value, err := download()
		if err != nil && !errors.Is(err, errBroken) {
			err = backoff.Permanent(err)
		}
		return value, err
	}, backoff.WithMaxTries(downloadTries), backoff.WithMaxElapsedTime(0))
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
	digests, err := s.copy(copied, io.TeeReader(raw, bar))
	if err == nil {
		err = copied.file.Truncate(copied.size) // it may end in a hole
	}
	if err != nil {
		copied.discard()
		return nil, err
	}
	return &Payload{data: copied.file, Size: copied.size, source: s, digests: digests, release: copied.discard}, nil
}

// copy unpacks raw into to, and returns the digests of what it wrote. The checksum is held against raw, before unpacking.
func (s *Source) copy(to io.Writer, raw io.Reader) ([]Digest, error) {
	outputHashers := newHashers(s.Algorithm())
	rawHasher := outputHashers[0] // without packing, the output is raw itself
	if s.Packing != "" {
		rawHasher = NewHasher(s.Algorithm())
		raw = io.TeeReader(raw, rawHasher)
	}
	unpacked, err := unpack(s.Packing, raw)
	if err != nil {
		return nil, s.explainUnpacking(err)
	}
	defer unpacked.Close()
	// The struct hides any WriteTo method, with which CopyBuffer would ignore our buffer.
	if _, err := io.CopyBuffer(io.MultiWriter(to, outputHashers), struct{ io.Reader }{unpacked}, make([]byte, chunk)); err != nil {
		return nil, s.explainUnpacking(err)
	}
	if _, err := io.Copy(io.Discard, raw); err != nil { // the checksum also covers what follows a packed stream
		return nil, err
	}
	return outputHashers.digests(), s.verify(rawHasher.Digest())
}

// explainUnpacking blames the packed data for an error, unless reading or writing failed.
func (s *Source) explainUnpacking(err error) error {
	_, ofFile := errors.AsType[*os.PathError](err)
	_, ofTime := errors.AsType[timeoutError](err)
	if s.Packing == "" || ofFile || ofTime || errors.Is(err, errBroken) || errors.Is(err, errChanged) {
		return err
	}
	return fmt.Errorf("it does not unpack as %s, so it is damaged or misnamed: %w", s.Packing[1:], err)
}
