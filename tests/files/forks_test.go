package files

import (
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// elsewhere makes a task share no lock and no cache with the others, as if it ran on another controller.
func (b *bench) elsewhere(task args) args { return b.throughRelay(task, func(int) {}) }

// A meter tells how many bytes it has been given so far.
type meter struct {
	total  int
	report func(total int)
}

func (m *meter) Write(p []byte) (int, error) {
	m.total += len(p)
	m.report(m.total)
	return len(p), nil
}

// throughRelay makes a task reach the API through a port of its own, which reports what each connection has sent.
func (b *bench) throughRelay(task args, report func(sent int)) args {
	listener, err := new(net.ListenConfig).Listen(b.T.Context(), "tcp", "127.0.0.1:0")
	require.NoError(b.T, err)
	b.T.Cleanup(func() { _ = listener.Close() })
	api := net.JoinHostPort(b.Login["PROXMOX_HOST"], b.Login["PROXMOX_PORT"])
	relay := func(to net.Conn, from io.Reader) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := new(net.Dialer).DialContext(b.T.Context(), "tcp", api); err == nil {
				go relay(server, io.TeeReader(client, &meter{report: report}))
				go relay(client, server)
			}
		}
	}()
	return with(task, args{"api_port": listener.Addr().(*net.TCPAddr).Port})
}

// together runs tasks at the same time, which must succeed, and returns how many changed something.
func (b *bench) together(tasks ...args) int {
	b.ResetRequests()
	var forks sync.WaitGroup
	var changed atomic.Int32
	for _, task := range tasks {
		forks.Go(func() {
			r := b.Send(b.file(task), false)
			assert.False(b.T, r.Failed(), "after %s: %s", actions(r), r.Text("msg"))
			if r.Changed() {
				changed.Add(1)
			}
		})
	}
	forks.Wait()
	return int(changed.Load())
}

func TestForksOnOneControllerWriteOnce(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		task   func(b *bench) args
		writes int
	}{
		"src":     {func(b *bench) args { return args{"src": b.local("a.iso", blob(1))} }, 1},
		"url":     {func(b *bench) args { return args{"url": b.web.serve("a.iso", blob(1))} }, 1},
		"packed":  {func(b *bench) args { return args{"url": b.web.serve("a.iso.gz", pack(".gz", blob(1)))} }, 1},
		"snippet": {func(*bench) args { return snippet }, 0},
		"removal": {func(*bench) args { return absent("debian-12.iso") }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, pvesim.Options{Latency: 10 * time.Millisecond}).withSFTP()
			task := tc.task(b)
			require.Equal(t, 1, b.together(task, task, task, task))
			require.Len(t, b.Writes(), tc.writes)
			b.settled(task)
		})
	}
}

func TestForksOnSeveralControllersAllSucceed(t *testing.T) {
	t.Parallel()
	b := newBench(t, pvesim.Options{TaskTime: 20 * time.Millisecond}).withSFTP()
	for volume, task := range map[string]args{
		"local:iso/sent.iso":      {"src": b.local("sent.iso", text(1))},
		"local:iso/fetched.iso":   {"url": b.web.serve("fetched.iso", text(1))},
		"local:snippets/user.yml": {"src": b.local("user.yml", text(1))},
	} {
		require.Positive(t, b.together(task, b.elsewhere(task), b.elsewhere(task), b.elsewhere(task)))
		b.holds(volume, text(1))
		b.settled(task)
	}
}

func TestAForkWaitsOnlyForItsOwnFileAndNoLongerThanTheTimeout(t *testing.T) {
	t.Parallel()
	b := newBench(t, pvesim.Options{Nodes: 2})
	task := args{"src": b.local("tools.iso", blob(1)), "node": "pve1"}
	var started atomic.Bool
	var sameFile, otherNode moduletest.Result
	b.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/upload") && !started.Swap(true) {
			sameFile = b.Send(b.file(with(task, args{"timeout": 1})), false)
			otherNode = b.Send(b.file(with(task, args{"timeout": 5, "node": "pve2"})), false)
		}
		return pvesim.None
	})
	require.Equal(t, "upload", actions(b.run(task)))
	require.Contains(t, sameFile.Text("msg"), "timeout: another task on this machine")
	require.Equal(t, "upload", actions(otherNode), otherNode.Text("msg"))
}
