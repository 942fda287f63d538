package files

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

var page = []byte("\n<!DOCTYPE html>\n<html><body>Please log in</body></html>\n")

func tarOf(member string, data []byte) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	_ = w.WriteHeader(&tar.Header{Name: member, Size: int64(len(data))})
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func zipOf(data []byte) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	member, _ := w.Create("disk.raw")
	_, _ = member.Write(data)
	_ = w.Close()
	return out.Bytes()
}

// uploads converges a task that must send one upload, which leaves these bytes.
func (b *bench) uploads(task args, volume string, want []byte) {
	b.T.Helper()
	r, sent := b.Converge(b.file(task))
	require.Equal(b.T, "upload", actions(r))
	require.Equal(b.T, []string{"POST upload"}, writes(sent))
	b.holds(volume, want)
}

func TestWhatIsPlainlyNoImageIsNeverStored(t *testing.T) {
	t.Parallel()
	const raw = "local:import/a.raw"
	for name, tc := range map[string]struct {
		file        string
		data        []byte
		volume, msg string
	}{
		"empty iso":      {"e.iso", nil, toolsISO, "is empty"},
		"empty template": {"e.tar.gz", nil, "local:vztmpl/a.tar.gz", "is empty"},
		"empty, packed":  {"e.raw.gz", pack(".gz", nil), raw, "is empty"},
		"page, packed":   {"p.raw.xz", pack(".xz", page), raw, "is a web page"},
		"tar":            {"cloud.tar.xz", pack(".xz", tarOf("disk.raw", rawDisk(2))), raw, "is a tar archive"},
		"zip":            {"z.img.zip", zipOf(rawDisk(2)), raw, "is a zip archive"},
		"7z":             {"z.7z", append([]byte("7z\xbc\xaf\x27\x1c"), blob(1)...), toolsISO, "is a 7z archive"},
		"gz":             {"dl", pack(".gz", blob(2)), toolsISO, "set name: tools.iso.gz"},
		"xz":             {"dl", pack(".xz", rawDisk(2)), raw, "set name: a.raw.xz"},
		"zst":            {"dl", pack(".zst", rawDisk(2)), raw, "set name: a.raw.zst"},
		"bz2":            {"dl", pack(".bz2", rawDisk(2)), raw, "set name: a.raw.bz2"},
		"qcow2 as raw":   {"cloud.img", qcow2(1), raw, "set name: a.qcow2"},
	} {
		t.Run(name, func(t *testing.T) {
			b := parallel(t)
			src, url := b.local(tc.file, tc.data), b.web.serve(tc.file, tc.data)
			refuse := func(tasks ...args) {
				for _, task := range tasks {
					task["name"] = path.Base(tc.volume)
					b.Refused(b.file(task), true, tc.msg)
					b.refused(task, tc.msg)
				}
			}
			refuse(args{"src": src}, args{"url": url})
			if name == "qcow2 as raw" || name == "zip" {
				refuse(args{"url": url, "checksum": checksum(tc.data)})
			}
			b.plant(tc.volume, blob(1))
			refuse(args{"src": src}, args{"url": url, "force": true})
			b.holds(tc.volume, blob(1))
		})
	}
}

func TestASavedWebPageOrAnArchiveNeedsNoNameToBeRefused(t *testing.T) {
	b := parallel(t)
	b.plant(toolsISO, blob(1))
	b.refused(args{"src": b.local("tools.iso", page)}, "is a web page")
	b.refused(with(asImport, args{"src": b.local("z.img.zip", zipOf(rawDisk(1)))}), "is a zip archive")
}

func TestAnyOtherBytesAreAnImage(t *testing.T) {
	t.Parallel()
	random := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for volume, data := range map[string][]byte{
		"local:iso/random.iso": random, "local:import/text.raw": []byte("a <b> c"), "local:import/zeros.raw": make([]byte, 4096),
		"local:iso/initrd.img": pack(".gz", blob(1)), "local:vztmpl/a.tar.gz": pack(".gz", tarOf("a", blob(1))),
		"local:import/a.ova": tarOf("a.ovf", blob(1)),
	} {
		t.Run(path.Base(volume), func(t *testing.T) {
			b := parallel(t)
			contentType := path.Dir(volume)[len("local:"):]
			b.uploads(args{"src": b.local(path.Base(volume), data), "content_type": contentType}, volume, data)
		})
	}
}

func TestTheNameHasAnUnmarkedSourceUnpacked(t *testing.T) {
	b := parallel(t)
	b.uploads(args{"url": b.web.serve("dl", pack(".gz", blob(1))) + "?f=1", "name": "tools.iso.gz"}, toolsISO, blob(1))
}

// park redirects every URL to a page. If hidden is set, only the node gets that far.
func (w *web) park(hidden bool) {
	w.intercept(func(out http.ResponseWriter, r *http.Request) bool {
		switch {
		case hidden && r.UserAgent() == "idem-pve":
			panic(http.ErrAbortHandler)
		case r.URL.Path != "/login":
			http.Redirect(out, r, "/login", http.StatusFound)
		default:
			_, _ = out.Write(page)
		}
		return true
	})
}

func TestAURLThatLeadsToAWebPageIsDead(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		file   string
		hidden bool
	}{"iso": {"tools.iso", false}, "template": {"a.tar.gz", false}, "packed": {"a.iso.gz", false}, "only the node reaches it": {"tools.iso", true}} {
		t.Run(name, func(t *testing.T) {
			b := parallel(t)
			task := args{"url": b.web.serve(tc.file, pack(tc.file, blob(1)))}
			volume := b.run(task).Text("volume")
			good, err := os.ReadFile(b.path(volume))
			require.NoError(t, err)

			b.web.park(tc.hidden)
			require.Contains(t, b.settled(task).Warnings()[0], "web page")
			b.refused(with(task, args{"force": true}), "web page")
			b.refused(with(task, args{"name": "new-" + tc.file}), "web page")
			b.holds(volume, good)
		})
	}
}

func TestAPageThatOnlyAGETShowsIsNotFetched(t *testing.T) {
	b := parallel(t)
	b.web.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			_, _ = w.Write(page)
		}
		return r.Method == http.MethodGet
	})
	task := args{"url": b.web.serve("tools.iso", blob(1))}
	b.refused(task, "web page")
	b.plant(toolsISO, text(1))
	b.refused(task, "web page")
}

func TestAWebPageIsASnippetOnlyIfItIsMeant(t *testing.T) {
	b := parallel(t).withSFTP()
	task := args{"url": b.web.serve("user.yml", text(1))}
	b.run(task)
	b.web.park(false)
	b.refused(task, "web page")
	b.holds("local:snippets/user.yml", text(1))
	for _, meant := range []args{{"name": "a.html", "content_type": "snippets"}, {"checksum": checksum(page)}} {
		b.holds(b.converge(with(task, meant), "upload").Text("volume"), page)
	}
}

func TestAServerThatCallsAnImageHTML(t *testing.T) {
	b := parallel(t)
	b.web.intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Type", "text/html; charset=UTF-8")
		return false
	})
	url := b.web.serve("tools.iso", blob(1))
	b.uploads(args{"url": url}, toolsISO, blob(1))
	b.converge(args{"url": url, "name": "pinned.iso", "checksum": checksum(blob(1))}, "download")
	b.holds("local:iso/pinned.iso", blob(1))
}

// hangUpAfter answers a GET with no length, so that the end of the connection is the end of the file.
func hangUpAfter(w http.ResponseWriter, data []byte) {
	w.Header().Set("Transfer-Encoding", "identity")
	_, _ = w.Write(data)
}

func TestATransferWithoutALengthIsHeldAgainstHEAD(t *testing.T) {
	b := parallel(t)
	b.plant(toolsISO, text(1))
	var sent atomic.Int64
	b.web.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			hangUpAfter(w, blob(1)[:sent.Load()])
		}
		return r.Method == http.MethodGet
	})
	task := args{"url": b.web.serve("tools.iso", blob(1))}
	sent.Store(3000)
	b.refused(task, "the transfer broke after 3000 of 4097 bytes")
	b.holds(toolsISO, text(1))
	sent.Store(4097)
	b.uploads(task, toolsISO, blob(1))
}

func TestACopyThatIsShorterThanHEADSaysIsComparedAgain(t *testing.T) {
	b := parallel(t)
	b.plant(toolsISO, text(1))
	short := blob(1)[:3000]
	b.web.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Length", strconv.Itoa(len(short)))
			_, _ = w.Write(short)
		}
		return r.Method == http.MethodGet
	})
	task := args{"url": b.web.serve("tools.iso", blob(1))}
	b.uploads(task, toolsISO, short)
	b.web.intercept(nil)
	b.uploads(task, toolsISO, blob(1))
}

func TestAnIncompleteDownloadByTheNodeReplacesNothing(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, 3000} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			b := parallel(t)
			b.plant(toolsISO, text(1))
			files := len(b.Files())
			b.web.intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if r.UserAgent() == "idem-pve" {
					panic(http.ErrAbortHandler)
				}
				if r.Method == http.MethodGet {
					hangUpAfter(w, blob(1)[:size])
				}
				return r.Method == http.MethodGet
			})
			replacement := args{"url": b.web.serve("tools.iso", blob(1))}
			creation := with(replacement, args{"name": "new.iso"})
			for _, task := range []args{replacement, creation} {
				r := b.Run(b.file(task), false)
				require.True(t, r.Failed() && r.Changed(), fmt.Sprint(r))
				require.Contains(t, r.Text("msg"), "is incomplete")
				require.Equal(t, []string{"POST download-url"}, writes(b.Writes()))
			}
			b.holds(toolsISO, text(1))

			b.web.onlyForNode()
			b.converge(replacement, "delete download delete download delete")
			b.holds(toolsISO, blob(1))
			b.converge(creation, "download delete download delete")
			b.holds("local:iso/new.iso", blob(1))
			require.Len(t, b.Files(), files+1, "no spare is left")
		})
	}
}

func TestAServersErrorIsNoImage(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ mediaType, body, msg string }{
		"JSON":         {"application/json", `{"error":"token expired"}`, "JSON"},
		"long JSON":    {"application/octet-stream", "\ufeff\n[" + strings.Repeat(`{"code":7},`, 500) + "{}]", "JSON"},
		"XML":          {"application/xml", `<?xml version="1.0"?><Error/>`, "XML"},
		"XML, no head": {"text/plain", `<Error><Code>NoSuchKey</Code></Error>`, "XML"},
		"plain text":   {"text/plain", "404: Not Found\n", "an error message"},
	} {
		t.Run(name, func(t *testing.T) {
			b := parallel(t)
			b.plant(toolsISO, blob(1))
			b.web.intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set("Content-Type", tc.mediaType)
				return false
			})
			url := b.web.serve("tools.iso", []byte(tc.body))
			b.refused(args{"url": url, "force": true}, tc.msg)
			b.refused(args{"url": url, "name": "new.tar.gz"}, tc.msg)
			b.refused(args{"src": b.local("tools.iso", []byte(tc.body))}, tc.msg)
			b.Run(b.file(args{"url": url}), false) // it fails or warns, by whether a HEAD request shows the error
			b.holds(toolsISO, blob(1))
		})
	}
}

func TestAnErrorThatOnlyTheNodeSeesIsNoImage(t *testing.T) {
	b := parallel(t)
	b.plant(toolsISO, blob(1))
	b.web.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.UserAgent() == "idem-pve" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "application/json")
		return false
	})
	require.Contains(t, b.settled(args{"url": b.web.serve("tools.iso", []byte(`{"error":1}`))}).Warnings()[0], "JSON")
}

func TestJSONAndXMLAreStoredWhereTheyMayBeMeant(t *testing.T) {
	b := parallel(t).withSFTP()
	xml := []byte(`<?xml version="1.0"?><unattend/>`)
	b.converge(args{"url": b.web.serve("a.yml", []byte(`{"error":1}`))}, "upload")
	b.converge(args{"url": b.web.serve("unattend.txt", xml)}, "upload")
	b.refused(args{"url": b.web.serve("a.yml", xml)}, "XML")
	b.uploads(args{"content": args{"a": 1}, "name": "tools.iso"}, toolsISO, []byte(`{"a":1}`))
}

func TestBytesAfterAPackedStreamAreIgnored(t *testing.T) {
	t.Parallel()
	trailer := bytes.Repeat([]byte("# signature\n"), 50_000)
	for name, tc := range map[string]struct{ packed, want []byte }{
		"signed.raw.gz":  {slices.Concat(pack(".gz", rawDisk(1)), trailer), rawDisk(1)},
		"padded.raw.gz":  {append(pack(".gz", rawDisk(1)), 0), rawDisk(1)},
		"joined.raw.gz":  {slices.Concat(pack(".gz", rawDisk(1)), pack(".gz", blob(1)), trailer), slices.Concat(rawDisk(1), blob(1))},
		"signed.raw.bz2": {slices.Concat(pack(".bz2", rawDisk(1)), trailer), rawDisk(1)},
	} {
		t.Run(name, func(t *testing.T) {
			b := parallel(t)
			b.uploads(args{"url": b.web.serve(name, tc.packed), "name": "a.raw", "checksum": checksum(tc.packed)}, "local:import/a.raw", tc.want)
			b.refused(args{"src": b.local("cut"+path.Ext(name), tc.packed[:30]), "name": "a.raw"}, "does not unpack")
		})
	}
}
