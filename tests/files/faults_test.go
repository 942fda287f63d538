package files

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

// failOnce gives the next writes whose path holds part one fault each.
func (b *bench) failOnce(part string, faults ...pvesim.Fault) {
	var count atomic.Int32
	b.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Method != http.MethodGet && strings.Contains(r.Path, part) {
			if n := int(count.Add(1)); n <= len(faults) {
				return faults[n-1]
			}
		}
		return pvesim.None
	})
}

func cutShort(w http.ResponseWriter, data []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	_, _ = w.Write(data[:len(data)/2])
}

func TestTheOldFileIsKept(t *testing.T) {
	t.Parallel()
	longer, wrong := append(qcow2(2), 0), checksum([]byte("something else"))
	for name, tc := range map[string]struct {
		task func(b *bench) args
		msg  string
	}{
		"wrong checksum of a src": {func(b *bench) args { return args{"src": b.local("a.qcow2", longer), "checksum": wrong} }, "checksum: mismatch"},
		"wrong checksum of a URL": {func(b *bench) args { return args{"url": b.web.serve("a.qcow2", longer), "checksum": wrong} }, "checksum: mismatch"},
		"wrong checksum on the node": {func(b *bench) args {
			b.web.onlyForNode()
			return args{"url": b.web.serve("a.qcow2", longer), "checksum": wrong}
		}, "checksum: does not fit"},
		"dead URL":           {func(b *bench) args { return args{"url": b.web.URL + "/a.qcow2", "checksum": wrong} }, "404"},
		"dead URL and force": {func(b *bench) args { return args{"url": b.web.URL + "/a.qcow2", "force": true} }, "404"},
		"broken download": {func(b *bench) args {
			b.web.intercept(func(w http.ResponseWriter, _ *http.Request) bool { cutShort(w, longer); return true })
			return args{"url": b.web.URL + "/a.qcow2"}
		}, "the transfer broke"},
		"damaged archive": {func(b *bench) args {
			packed := pack(".xz", longer)
			return args{"src": b.local("a.qcow2.xz", packed[:len(packed)-20])}
		}, "does not unpack as xz"},
		"no image":       {func(b *bench) args { return args{"src": b.local("a.qcow2", text(1))} }, "not in qcow2 format"},
		"another format": {func(b *bench) args { return args{"src": b.local("a.qcow2", rawDisk(1))} }, "set name: a.raw"},
		"missing src":    {func(b *bench) args { return args{"src": b.dir + "/a.qcow2"} }, "no such file"},
		"folder as src":  {func(b *bench) args { return args{"src": b.dir, "name": "a.qcow2"} }, "not a file"},
		"full storage": {func(b *bench) args {
			b.SetCapacity("local", 1<<20)
			return args{"src": b.local("a.qcow2", append(qcow2(2), rawDisk(1)...))}
		}, "has room for"},
		"broken uploads": {func(b *bench) args {
			b.Intercept(func(r pvesim.Request) pvesim.Fault {
				if strings.HasSuffix(r.Path, "/upload") {
					return pvesim.Refuse
				}
				return pvesim.None
			})
			return args{"src": b.local("a.qcow2", longer), "timeout": 1}
		}, "cannot upload"},
	} {
		t.Run(name, func(t *testing.T) {
			b := parallel(t)
			b.plant("local:import/a.qcow2", qcow2(1))
			b.FailsCleanly(b.file(tc.task(b)), tc.msg)
			b.holds("local:import/a.qcow2", qcow2(1))
		})
	}
}

func TestADeadURL(t *testing.T) {
	b := parallel(t)
	task := args{"url": b.web.URL + "/tools.iso"}
	b.refused(task, "url:", "404")
	require.Contains(t, b.preview(task).Warnings()[0], "an earlier task")

	b.run(args{"url": b.web.serve("tools.iso", blob(1))})
	b.web.locked(func() { clear(b.web.files) })
	kept := b.settled(task)
	require.Equal(t, "name", kept.Text("compared_by"))
	require.Contains(t, kept.Warnings()[0], "404 Not Found")
	require.Regexp(t, `^url: cannot fetch .*; the stored file is kept, compared by name alone$`, kept.Warnings()[0])
	b.refused(args{"url": b.web.URL + "/v2/tools.iso"}, "404")
}

func TestABrokenDownloadIsTriedAgain(t *testing.T) {
	b := parallel(t)
	packed := pack(".gz", rawDisk(1))
	var broke atomic.Bool
	b.web.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Encoding", "gzip") // as some servers say of a .gz
		if r.Method != http.MethodGet || broke.Swap(true) {
			return false
		}
		cutShort(w, packed)
		return true
	})
	b.run(args{"url": b.web.serve("a.raw.gz", packed), "checksum": checksum(packed)})
	b.holds("local:import/a.raw", rawDisk(1))
}

func TestLostRequestsAndReplies(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]pvesim.Fault{
		"refused": pvesim.Refuse, "lost reply": pvesim.LoseReply, "595": pvesim.Status595, "596": pvesim.Status596, "dead worker": pvesim.DeadWorker,
	} {
		t.Run(name, func(t *testing.T) {
			b := parallel(t)
			for _, step := range []struct {
				task    args
				action  string
				edition byte
			}{
				{args{"url": b.web.serve("tools.iso", blob(1)), "checksum": checksum(blob(1))}, "download", 1},
				{args{"src": b.local("tools.iso", blob(2))}, "upload", 2},
				{args{"name": "tools.iso", "state": "absent"}, "delete", 0},
			} {
				b.failOnce("/storage/", fault)
				require.Equal(t, step.action, actions(b.run(step.task)))
				b.Idle()
				b.settled(step.task)
				if step.edition > 0 {
					b.holds(toolsISO, blob(step.edition))
				}
			}
			require.NoFileExists(t, b.path(toolsISO))
		})
	}
}

func TestOnlyTheNodeReachesTheURL(t *testing.T) {
	b := parallel(t)
	b.web.onlyForNode()
	b.converge(args{"url": b.web.serve("tools.iso", blob(1)), "checksum": checksum(blob(1))}, "download")
	files := len(b.Files())

	task := args{"url": b.web.serve("tools.iso", blob(2)), "checksum": checksum(blob(2))}
	b.converge(task, "download delete download delete")
	b.holds(toolsISO, blob(2))

	task = args{"url": b.web.serve("tools.iso", blob(3)), "checksum": checksum(blob(3))}
	b.failOnce("/download-url", pvesim.None, pvesim.FailTask)
	stopped := b.Run(b.file(task), false)
	require.True(t, stopped.Failed())
	require.Equal(t, "download delete", actions(stopped))
	b.converge(task, "download delete")
	b.holds(toolsISO, blob(3))
	require.Len(t, b.Files(), files, "no spare is left")

	b.refused(args{"url": b.web.serve("a.raw.xz", nil)}, "must be unpacked here")
	b.refused(args{"url": b.web.serve("noble.img", qcow2(1)), "content_type": "import"}, "set name: noble.qcow2")
}

func TestAWriteThatIsNotListedIsAnError(t *testing.T) {
	b := parallel(t)
	b.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/content") {
			_ = os.Remove(b.path(toolsISO))
		}
		return pvesim.None
	})
	r := b.Run(b.file(args{"src": b.local("tools.iso", blob(1))}), false)
	require.True(t, r.Failed() && r.Changed())
	require.Contains(t, r.Text("msg"), "does not list "+toolsISO)
	require.Equal(t, []string{"POST upload"}, writes(b.Writes()))
}

func TestCredentialsInAURLStayWithItsServer(t *testing.T) {
	b := parallel(t)
	mirror := newWeb(t)
	var leaked atomic.Bool
	mirror.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		leaked.CompareAndSwap(false, r.Header.Get("Authorization")+r.Referer()+r.URL.RawQuery != "")
		return false
	})
	b.web.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		switch {
		case password != "PLANTED" && r.URL.Query().Get("token") != "PLANTED":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/a.iso":
			http.Redirect(w, r, b.web.URL+"/b.iso", http.StatusFound)
		case r.URL.Path == "/b.iso":
			http.Redirect(w, r, mirror.serve("c.iso", blob(1)), http.StatusFound)
		default:
			return false
		}
		return true
	})
	withUser := strings.Replace(b.web.URL, "://", "://me:PLANTED@", 1)
	for url, fails := range map[string]bool{
		withUser + "/a.iso": false, b.web.URL + "/b.iso?token=PLANTED": false,
		withUser + "/gone.iso?x=PLANTED": true, withUser + ":bad/a.iso": true, "ftp" + withUser[4:] + "/a.iso": true,
	} {
		r := b.Run(b.file(args{"url": url}), false)
		require.Equal(t, fails, r.Failed(), r.Text("msg"))
		require.NotContains(t, fmt.Sprint(r), "PLANTED")
		for _, request := range b.Requests() {
			require.NotContains(t, request.Params.Encode(), "PLANTED")
		}
	}
	b.holds("local:iso/a.iso", blob(1))
	b.holds("local:iso/b.iso", blob(1))
	require.False(t, leaked.Load())
}

func TestAURLsCertificateIsVerified(t *testing.T) {
	b := parallel(t)
	b.web.serve("tools.iso", blob(1))
	secure := httptest.NewTLSServer(b.web)
	defer secure.Close()
	task := args{"url": secure.URL + "/tools.iso"}
	b.refused(task, "verify_certificates")
	task["verify_certificates"] = false
	b.converge(task, "download")
	b.web.serve("tools.iso", blob(2))
	b.converge(task, "upload")
}

func TestASrcThatIsRewrittenDuringItsUploadReplacesNothing(t *testing.T) {
	const size = 48 << 20 // more than the sockets buffer
	b := parallel(t)
	b.plant(toolsISO, blob(1))
	src := b.local("tools.iso", blob(2))
	require.NoError(t, os.Truncate(src, size))
	before, err := os.Stat(src)
	require.NoError(t, err)
	file, err := os.OpenFile(src, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	rewrite := sync.OnceFunc(func() {
		for _, offset := range []int64{0, size - 3} {
			_, err := file.WriteAt([]byte("new"), offset)
			assert.NoError(t, err)
		}
		assert.NoError(t, os.Chtimes(src, time.Time{}, before.ModTime()))
	})
	task := b.throughRelay(args{"src": src}, func(sent int) {
		if sent > 1<<20 {
			rewrite()
		}
	})
	b.FailsCleanly(b.file(task), "changed while it was being read")
	b.holds(toolsISO, blob(1))
}

func TestAnEndlessDownloadEndsAtTheTimeout(t *testing.T) {
	t.Parallel()
	for name, task := range map[string]func(url string) args{
		"image":        func(url string) args { return args{"url": url + "/tools.iso?private"} },
		"packed image": func(url string) args { return args{"url": url + "/tools.iso.gz"} },
		"snippet":      func(url string) args { return args{"url": url + "/user.yml"} },
		"checksum file": func(url string) args {
			return args{"content": "x", "name": "tools.iso", "checksum": "sha256:" + url + "/SUMS"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := parallel(t).withSFTP()
			b.web.intercept(func(w http.ResponseWriter, r *http.Request) bool {
				for r.Method == http.MethodGet && r.Context().Err() == nil {
					_, _ = w.Write(pack(r.URL.Path, blob(1)))
					w.(http.Flusher).Flush()
					time.Sleep(10 * time.Millisecond)
				}
				return true
			})
			require.NotContains(t, b.refused(with(task(b.web.URL), args{"timeout": 1}), "timed out after 1s", "raise timeout").Text("msg"), "damaged")
		})
	}
}
