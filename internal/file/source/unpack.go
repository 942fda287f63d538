package source

import (
	"bufio"
	"cmp"
	"compress/bzip2"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

var unpackers = map[string]func(*bufio.Reader) (io.ReadCloser, error){
	".gz": unpackGzip,
	".bz2": func(r *bufio.Reader) (io.ReadCloser, error) {
		return io.NopCloser(bzip2Streams{bzip2.NewReader(r)}), nil
	},
	".zst":  unpackZstd,
	".zstd": unpackZstd,
	".xz": func(r *bufio.Reader) (io.ReadCloser, error) {
		unpacked, err := xz.NewReader(r)
		return io.NopCloser(unpacked), err
	},
}

// gzipStreams ignores what follows the last stream, as `gzip -d` does. Router images have a signature there.
type gzipStreams struct {
	stream *gzip.Reader
	packed *bufio.Reader
}

func unpackGzip(r *bufio.Reader) (io.ReadCloser, error) {
	stream, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(gzipStreams{stream, r}), nil
}

func (g gzipStreams) Read(p []byte) (int, error) {
	g.stream.Multistream(false)
	n, err := g.stream.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	next, err := g.packed.Peek(2)
	if string(next) == "\x1f\x8b" {
		return n, g.stream.Reset(g.packed)
	}
	return n, cmp.Or(err, io.EOF)
}

// bzip2Streams ignores what follows the last stream, as `bzip2 -d` does.
type bzip2Streams struct{ io.Reader }

func (b bzip2Streams) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if errors.Is(err, bzip2.StructuralError("bad magic value in continuation file")) {
		err = io.EOF
	}
	return n, err
}

func unpackZstd(r *bufio.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

// CutPacking splits "a.raw.xz" into "a.raw" and ".xz". The packing is empty if the name shows none.
func CutPacking(name string) (stem, packing string) {
	extension := path.Ext(name)
	if unpackers[strings.ToLower(extension)] == nil {
		return name, ""
	}
	return strings.TrimSuffix(name, extension), strings.ToLower(extension)
}

func unpack(packing string, r io.Reader) (io.ReadCloser, error) {
	if packing == "" {
		return io.NopCloser(r), nil
	}
	return unpackers[packing](bufio.NewReaderSize(r, chunk))
}
