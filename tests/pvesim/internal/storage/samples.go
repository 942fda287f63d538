package storage

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	isoSize      = 358400
	templateSize = 625
)

// SampleISO returns an image of the given size with an ISO 9660 volume descriptor.
func SampleISO(size int) []byte {
	const descriptor = 16 * 2048
	data := make([]byte, size)
	copy(data[min(descriptor, size):], "\x01CD001\x01")
	return data
}

// SampleQcow2 returns an empty qcow2 image, laid out as qemu-img does: header, refcount table, refcount block, L1 table.
func SampleQcow2(virtualSize uint64) []byte {
	const cluster, l2Span = 1 << 16, 512 << 20
	l1Entries := uint32((virtualSize + l2Span - 1) / l2Span) //nolint:gosec // sample images are small
	data := make([]byte, 3*cluster+8*int(l1Entries))
	be := binary.BigEndian
	copy(data, qcow2Magic)
	be.PutUint32(data[4:], 3)   // version
	be.PutUint32(data[20:], 16) // cluster bits
	be.PutUint64(data[24:], virtualSize)
	be.PutUint32(data[36:], l1Entries)
	be.PutUint64(data[40:], 3*cluster) // L1 table
	be.PutUint64(data[48:], cluster)   // refcount table
	be.PutUint32(data[56:], 1)         // its clusters
	be.PutUint32(data[96:], 4)         // refcount order
	be.PutUint32(data[100:], 104)      // header length
	be.PutUint64(data[cluster:], 2*cluster)
	for i := range 4 {
		be.PutUint16(data[2*cluster+2*i:], 1)
	}
	return data
}

// rootArchive is a tar archive of the least root file system that PVE recognises as the distribution.
func rootArchive(distribution, version string) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	text := "ID=" + distribution + "\nVERSION_ID=\"" + version + "\"\n"
	// Writing to memory cannot fail.
	_ = archive.WriteHeader(&tar.Header{Name: "./etc/os-release", Mode: 0o644, Size: int64(len(text))})
	_, _ = archive.Write([]byte(text))
	_ = archive.Close()
	return out.Bytes()
}

// compress packs data in memory, which cannot fail, as the extension says.
func compress(extension string, data []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch extension {
	case ".gz":
		w = gzip.NewWriter(&out)
	case ".xz":
		w, _ = xz.WriterConfig{DictCap: 1 << 16}.NewWriter(&out)
	default:
		w, _ = zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16))
	}
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

// sampleTemplate is a Debian template, padded to its size with a frame that zstd skips.
func sampleTemplate() []byte {
	const skippableFrame, frameHeader = 0x184D2A50, 8
	data := compress(".zst", rootArchive("debian", "12"))
	padding := templateSize - len(data) - frameHeader
	data = binary.LittleEndian.AppendUint32(data, skippableFrame)
	data = binary.LittleEndian.AppendUint32(data, uint32(padding)) //nolint:gosec // below templateSize
	return append(data, make([]byte, padding)...)
}

var (
	isoImage   = sync.OnceValue(func() []byte { return SampleISO(isoSize) })
	cloudImage = sync.OnceValue(func() []byte { return SampleQcow2(2 << 30) })
	samples    = map[string]func() []byte{
		"netinst.iso":    isoImage,
		"netinst.iso.gz": sync.OnceValue(func() []byte { return compress(".gz", isoImage()) }),
		"cloud.qcow2":    cloudImage,
		"cloud.img":      cloudImage,
		"cloud.qcow2.xz": sync.OnceValue(func() []byte { return compress(".xz", cloudImage()) }),
		"base.tar.zst":   sync.OnceValue(sampleTemplate),
		"text.txt":       func() []byte { return []byte("not an image\n") },
	}
)

// Sample returns the bytes that SampleHandler serves under a name, or nil. They must not be changed.
func Sample(name string) []byte {
	if sample := samples[name]; sample != nil {
		return sample()
	}
	for _, a := range appliances() {
		if a.template == name {
			return a.archive
		}
	}
	return nil
}

// SampleHandler serves netinst.iso, netinst.iso.gz, cloud.qcow2, cloud.img, cloud.qcow2.xz, base.tar.zst,
// text.txt and the templates of the index, under any directory. Every other name is 404.
func SampleHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data := Sample(path.Base(r.URL.Path))
		if data == nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	})
}

func (m *Manager) seed(node string) error {
	for name, data := range map[string][]byte{
		"template/cache/debian-12-standard_12.7-1_amd64.tar.zst": Sample("base.tar.zst"),
		"template/iso/debian-12.iso":                             isoImage(),
		"import/debian-12.qcow2":                                 cloudImage(),
		"snippets/user.yaml":                                     []byte("#cloud-config\nhostname: from-snippet\n"),
	} {
		if err := writeSparse(m.HostPath(node, "/var/lib/vz/"+name), data); err != nil {
			return err
		}
	}
	return nil
}

// writeSparse writes only the blocks that are not all zero, which makes a simulator cheap to start.
func writeSparse(name string, data []byte) error {
	f, err := os.Create(name) //nolint:gosec // the path lies in the data directory
	if err != nil {
		return err
	}
	var zeros [4096]byte
	err = f.Truncate(int64(len(data)))
	for at := 0; at < len(data) && err == nil; at += len(zeros) {
		if block := data[at:min(at+len(zeros), len(data))]; !bytes.Equal(block, zeros[:len(block)]) {
			_, err = f.WriteAt(block, int64(at))
		}
	}
	return errors.Join(err, f.Close())
}
