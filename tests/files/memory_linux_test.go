package files

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func TestLargeFilesTakeConstantMemory(t *testing.T) {
	const size, limitKiB = 256 << 20, 50 << 10
	b := parallel(t)
	b.withOpenSSH()
	exe := program(t, "linux")
	require.NoError(t, os.Truncate(b.local("big.iso", blob(1)), size))
	big, err := os.Open(filepath.Join(b.dir, "big.iso"))
	require.NoError(t, err)
	defer big.Close()
	var packed bytes.Buffer
	packer, err := zstd.NewWriter(&packed)
	require.NoError(t, err)
	_, err = packer.ReadFrom(big)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	b.local("big.raw.zst", packed.Bytes())
	server := httptest.NewServer(http.FileServer(http.Dir(b.dir)))
	defer server.Close()

	// The peak is read at each request, the last of which follows the transfer. The one in rusage
	// would not do: it counts what this test held when it started the program.
	var pid, peak atomic.Int64
	b.Intercept(func(pvesim.Request) pvesim.Fault {
		status, _ := os.ReadFile("/proc/" + strconv.FormatInt(pid.Load(), 10) + "/status")
		if match := peakLine.FindSubmatch(status); match != nil {
			kib, _ := strconv.ParseInt(string(match[1]), 10, 64)
			peak.Store(kib)
		}
		return pvesim.None
	})
	b.Program = func(env map[string]string, arguments []byte) []byte {
		var output bytes.Buffer
		cmd := exec.CommandContext(t.Context(), exe, "-")
		cmd.Stdin, cmd.Stdout, cmd.Env = bytes.NewReader(arguments), &output, os.Environ()
		for name, value := range env {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		require.NoError(t, cmd.Start())
		pid.Store(int64(cmd.Process.Pid))
		_ = cmd.Wait()
		return output.Bytes()
	}
	for _, task := range []args{
		{"src": big.Name()}, {"url": server.URL + "/big.raw.zst"}, {"url": server.URL + "/big.iso", "content_type": "snippets"},
	} {
		peak.Store(0)
		r := b.run(task)
		require.EqualValues(t, size, r["size_bytes"])
		require.Positive(t, peak.Load())
		require.Less(t, peak.Load(), int64(limitKiB), r.Text("volume"))
		t.Logf("%s: %d KiB", r.Text("volume"), peak.Load())
		require.NoError(t, os.Remove(b.path(r.Text("volume"))))
	}
}
