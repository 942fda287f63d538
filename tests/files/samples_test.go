package files

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// Each sample comes in editions that have the same size and differ in one byte.

func blob(edition byte) []byte { return append(bytes.Repeat([]byte("data\r\n\x00\x1a"), 512), edition) }

func text(edition byte) []byte {
	return fmt.Appendf(nil, "#cloud-config\r\nhostname: wéb%d\r\n", edition)
}

func qcow2(edition byte) []byte {
	data := make([]byte, 4096)
	copy(data, "QFI\xfb\x00\x00\x00\x03")
	binary.BigEndian.PutUint64(data[24:], 1<<30)
	data[4000] = edition
	return data
}

// rawDisk has a partition table, and ends in a long run of zeros.
func rawDisk(edition byte) []byte {
	data := make([]byte, 1<<20)
	copy(data[510:], []byte{0x55, 0xaa, edition})
	return data
}

// Go has no bzip2 writer, so these are rawDisk(1) and rawDisk(2) as `bzip2` packs them.
var rawDiskBzip2 = map[byte]string{
	1: "425a6839314159265359dbe50a81000807c210e020020000100008200030c002953469aa8033b9da280b799b8100f8bb9229c28486df285408",
	2: "425a68393141592653591b18d101000807c210d020020000100008200030c002953469aa8033b9da280b799b8100f8bb9229c28480d8c68808",
}

func pack(name string, data []byte) []byte {
	var packed bytes.Buffer
	var w io.WriteCloser
	switch path.Ext(name) {
	case ".gz":
		w = gzip.NewWriter(&packed)
	case ".xz":
		w, _ = xz.NewWriter(&packed)
	case ".zst":
		w, _ = zstd.NewWriter(&packed)
	case ".bz2":
		data, _ = hex.DecodeString(rawDiskBzip2[data[512]])
		return data
	default:
		return data
	}
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

func checksum(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// web serves files with an ETag.
type web struct {
	*httptest.Server
	mu        sync.Mutex
	files     map[string][]byte
	modified  time.Time
	downloads int
	// before may answer a request itself, and then returns true.
	before func(http.ResponseWriter, *http.Request) bool
}

func newWeb(t *testing.T) *web {
	w := &web{files: map[string][]byte{}}
	w.Server = httptest.NewServer(w)
	t.Cleanup(w.Close)
	return w
}

func (w *web) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	data, found := w.files[r.URL.Path]
	before, modified := w.before, w.modified
	if r.Method == http.MethodGet {
		w.downloads++
	}
	w.mu.Unlock()
	switch {
	case before != nil && before(out, r):
	case !found:
		http.NotFound(out, r)
	default:
		out.Header().Set("ETag", `"`+checksum(data)+modified.String()+`"`)
		http.ServeContent(out, r, "", modified, bytes.NewReader(data))
	}
}

func (w *web) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *web) serve(name string, data []byte) string {
	w.locked(func() { w.files["/"+name] = data })
	return w.URL + "/" + name
}

func (w *web) intercept(before func(http.ResponseWriter, *http.Request) bool) {
	w.locked(func() { w.before = before })
}

// onlyForNode hides the server from the module, as a firewall would.
func (w *web) onlyForNode() {
	w.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.UserAgent() == "idem-pve" {
			panic(http.ErrAbortHandler)
		}
		return false
	})
}

func (w *web) takeDownloads() (count int) {
	w.locked(func() { count, w.downloads = w.downloads, 0 })
	return count
}
