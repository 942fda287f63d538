// Package files tests the file module as users meet it: against the simulator and a real OpenSSH server,
// in process and as the Windows program under wine.
package files

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/sshd"
)

// workDir lasts for all tests, and holds the cache and the programs that they build.
var workDir string

func TestMain(m *testing.M) {
	var err error
	if workDir, err = os.MkdirTemp("", "idem-files-"); err != nil {
		panic(err)
	}
	// Anything that is not on loopback ends here instead of on the network.
	elsewhere := httptest.NewServer(http.NotFoundHandler())
	for name, value := range map[string]string{
		"IDEM_PVE_CACHE_DIR": filepath.Join(workDir, "cache"),
		"HTTP_PROXY":         elsewhere.URL, "HTTPS_PROXY": elsewhere.URL, "NO_PROXY": "", "no_proxy": "", "SSH_AUTH_SOCK": "",
	} {
		_ = os.Setenv(name, value)
	}
	status := m.Run()
	stopWine()
	elsewhere.Close()
	_ = os.RemoveAll(workDir)
	os.Exit(status)
}

type args = map[string]any

func with(base args, more args) args {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	return merged
}

// A bench is a cluster with a web server and a folder of sources. By default it has a token and no SSH.
type bench struct {
	*moduletest.Cluster
	web     *web
	dir     string
	storage string            // of the tasks that name none
	roots   map[string]string // each storage's path on the node
	// native spells a local path as the module's system does.
	native func(path string) string
}

func newBench(t *testing.T, options pvesim.Options) *bench {
	t.Helper()
	options.DataDir = t.TempDir()
	b := &bench{
		Cluster: moduletest.New(t, options), web: newWeb(t), dir: t.TempDir(), storage: "local",
		roots: map[string]string{"local": "/var/lib/vz", "nfs": "/mnt/pve/nfs"}, native: func(path string) string { return path },
	}
	for _, tree := range []string{"pve1", "pve2", "pve3", "shared"} {
		b.Folders = append(b.Folders, filepath.Join(options.DataDir, tree))
	}
	maps.DeleteFunc(b.Login, func(name, _ string) bool { return strings.HasPrefix(name, "PROXMOX_SSH_") })
	return b
}

// parallel starts a bench with one node of the newest release.
func parallel(t *testing.T) *bench {
	t.Helper()
	t.Parallel()
	return newBench(t, pvesim.Options{})
}

// withSFTP uses the simulator's own server, which has no shell.
func (b *bench) withSFTP() *bench {
	maps.Copy(b.Login, b.Env())
	return b
}

// withOpenSSH switches to a storage in a real folder, which a real sshd serves.
func (b *bench) withOpenSSH(config ...string) *sshd.Server {
	server := sshd.Start(b.T, config...)
	root := filepath.Join(server.Home, `it's "here" $HOME`)
	require.NoError(b.T, os.Mkdir(root, 0o700))
	b.storage, b.roots["real"], b.Folders = "real", root, append(b.Folders, root)
	b.Do("POST", "/storage", "storage=real", "type=dir", "path="+root, "content=iso,vztmpl,import,snippets")
	maps.Copy(b.Login, map[string]string{
		"PROXMOX_SSH_HOST": server.Host, "PROXMOX_SSH_PORT": strconv.Itoa(server.Port), "PROXMOX_SSH_USER": server.User,
		"PROXMOX_SSH_KEY_FILE": server.KeyFile, "PROXMOX_SSH_KNOWN_HOSTS": server.KnownHosts,
	})
	return server
}

// file makes a task of the file module on the bench's storage.
func (b *bench) file(task args) moduletest.Task {
	return moduletest.Task{Module: "file", Args: with(args{"storage": b.storage}, task)}
}

// run runs a task once, which must succeed.
func (b *bench) run(task args) moduletest.Result {
	b.T.Helper()
	r := b.Run(b.file(task), false)
	require.False(b.T, r.Failed(), r.Text("msg"))
	return r
}

// converge is Converge for a task that must take the given actions.
func (b *bench) converge(task args, want string) moduletest.Result {
	b.T.Helper()
	r, _ := b.Converge(b.file(task))
	require.Equal(b.T, want, actions(r))
	return r
}

func (b *bench) preview(task args) moduletest.Result { return b.Preview(b.file(task)) }
func (b *bench) settled(task args) moduletest.Result { return b.Settled(b.file(task)) }

func (b *bench) refused(task args, words ...string) moduletest.Result {
	return b.Refused(b.file(task), false, words...)
}

func actions(r moduletest.Result) string { return strings.Join(r.Steps(), " ") }

// writes returns the method and the last part of the path of each of Writes.
func writes(all []string) (short []string) {
	for _, write := range all {
		words := strings.Fields(write)
		short = append(short, words[0]+" "+path.Base(words[1]))
	}
	return short
}

var folders = map[string]string{"iso": "template/iso", "vztmpl": "template/cache", "import": "import", "snippets": "snippets"}

func (b *bench) pathOn(node, volume string) string {
	storage, rest, _ := strings.Cut(volume, ":")
	contentType, name, _ := strings.Cut(rest, "/")
	return b.HostPath(node, b.roots[storage]+"/"+folders[contentType]+"/"+name)
}

func (b *bench) path(volume string) string { return b.pathOn("pve1", volume) }

func (b *bench) holds(volume string, want []byte) {
	b.T.Helper()
	got, err := os.ReadFile(b.path(volume))
	require.NoError(b.T, err)
	require.True(b.T, bytes.Equal(want, got), "%s has other bytes: %d instead of %d", volume, len(got), len(want))
}

// plant stores a file behind the module's back.
func (b *bench) plant(volume string, data []byte) { b.write(b.path(volume), data) }

func (b *bench) write(path string, data []byte) {
	b.T.Helper()
	require.NoError(b.T, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(b.T, os.WriteFile(path, data, 0o644))
}

// local writes a source file and returns its path for src.
func (b *bench) local(name string, data []byte) string {
	b.write(filepath.Join(b.dir, name), data)
	return b.native(filepath.Join(b.dir, name))
}
