package source

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

var unpackers = map[string]func(io.Reader) (io.ReadCloser, error){
	".gz":   func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
	".bz2":  func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil },
	".zst":  unpackZstd,
	".zstd": unpackZstd,
	".xz": func(r io.Reader) (io.ReadCloser, error) {
		unpacked, err := xz.NewReader(r)
		return io.NopCloser(unpacked), err
	},
}

func unpackZstd(r io.Reader) (io.ReadCloser, error) {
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

// signatures tell the formats of disk images. Those of a container format come first.
var signatures = []struct {
	format string
	offset int
	magic  string
}{
	{"qcow2", 0, "QFI\xfb"},
	{"vmdk", 0, "KDMV"},
	{"raw", 510, "\x55\xaa"},  // a partition table, GPT's protective one too
	{"raw", 1080, "\x53\xef"}, // a bare ext file system
	{"raw", 0, "XFSB"},
}

// HeadSize is how much of a file ImageFormat needs.
const HeadSize = 2048

// ImageFormat returns qcow2, vmdk or raw for the start of a disk image, or "" if that does not tell.
func ImageFormat(head []byte) string {
	for _, s := range signatures {
		if bytes.HasPrefix(head[min(s.offset, len(head)):], []byte(s.magic)) {
			return s.format
		}
	}
	return ""
}
