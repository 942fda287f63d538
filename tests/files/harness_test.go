// Package files tests the file module as users meet it: against the simulator and a real OpenSSH server,
// in process and as the Windows program under wine.
package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/internal/ansible"
	"idem.pve/internal/file"
	"idem.pve/internal/module"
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

type result struct {
	Changed, Failed bool
	Msg, Volume     string
	Size            any    `json:"size_bytes"`
	By              string `json:"compared_by"`
	Steps           []struct{ Action, Summary string }
	Warnings        []string
	Diff            struct{ Prepared string }

	raw    string
	writes []string // the last part of the path of each write
}

func (r result) actions() string {
	var actions []string
	for _, step := range r.Steps {
		actions = append(actions, step.Action)
	}
	return strings.Join(actions, " ")
}

// A bench is a simulated cluster, a web server and a folder of sources. By default it has a token and no SSH.
type bench struct {
	*testing.T
	sim     *pvesim.Sim
	env     map[string]string
	web     *web
	dir     string
	storage string
	roots   map[string]string // each storage's path on the node
	launch  func(arguments []byte) []byte
	// native spells a local path as the module's system does.
	native func(path string) string
}

func newBench(t *testing.T, options pvesim.Options) *bench {
	t.Helper()
	b := &bench{
		T: t, sim: pvesim.New(t, options), web: newWeb(t), dir: t.TempDir(), storage: "local",
		roots: map[string]string{"local": "/var/lib/vz", "nfs": "/mnt/pve/nfs"}, native: func(path string) string { return path },
	}
	b.env = b.sim.Env()
	maps.DeleteFunc(b.env, func(name, _ string) bool { return strings.HasPrefix(name, "PROXMOX_SSH_") })
	b.launch = func(arguments []byte) []byte {
		getenv := func(name string) string { return b.env[name] }
		output, _ := json.Marshal(ansible.Run(t.Context(), []*module.Module{file.Module}, arguments, getenv, io.Discard))
		return output
	}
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
	maps.Copy(b.env, b.sim.Env())
	return b
}

// withOpenSSH switches to a storage in a real folder, which a real sshd serves.
func (b *bench) withOpenSSH(config ...string) *sshd.Server {
	server := sshd.Start(b, config...)
	b.storage, b.roots["real"] = "real", filepath.Join(server.Home, "it's here")
	require.NoError(b, os.Mkdir(b.roots["real"], 0o700))
	b.call("POST", "/storage", "storage", "real", "type", "dir", "path", b.roots["real"], "content", "iso,vztmpl,import,snippets")
	maps.Copy(b.env, map[string]string{
		"PROXMOX_SSH_HOST": server.Host, "PROXMOX_SSH_PORT": strconv.Itoa(server.Port), "PROXMOX_SSH_USER": server.User,
		"PROXMOX_SSH_KEY_FILE": server.KeyFile, "PROXMOX_SSH_KNOWN_HOSTS": server.KnownHosts,
	})
	return server
}

func (b *bench) call(method, path string, pairs ...string) any {
	b.Helper()
	params := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		params[pairs[i]] = pairs[i+1]
	}
	data, err := b.sim.Call(method, path, params)
	require.NoError(b, err)
	return data
}

// limitTo logs in with a token that has just these privileges, by ACL path.
func (b *bench) limitTo(privileges map[string]string) {
	name := fmt.Sprintf("small%d", len(b.env["PROXMOX_TOKEN_ID"])) + b.env["PROXMOX_TOKEN_ID"]
	token := b.call("POST", "/access/users/root@pam/token/"+name, "privsep", "1")
	for path, list := range privileges {
		role := name + strings.ReplaceAll(path, "/", "-")
		b.call("POST", "/access/roles", "roleid", role, "privs", list)
		b.call("PUT", "/access/acl", "path", path, "roles", role, "tokens", "root@pam!"+name)
	}
	b.env["PROXMOX_TOKEN_ID"], b.env["PROXMOX_TOKEN_SECRET"] = name, token.(map[string]any)["value"].(string)
}

// send runs a task. It is safe for concurrent use.
func (b *bench) send(task args) result {
	arguments, _ := json.Marshal(with(args{"storage": b.storage, "_ansible_diff": true}, task))
	output := b.launch(arguments)
	r := result{raw: string(output)}
	if err := json.Unmarshal(output, &r); err != nil {
		r.Failed, r.Msg = true, fmt.Sprintf("%v: %s", err, output)
	}
	return r
}

func (b *bench) try(task args) result {
	b.sim.ResetRequests()
	r := b.send(task)
	for _, request := range b.sim.Requests() {
		if request.Method != http.MethodGet && !strings.HasSuffix(request.Params.Get("url"), "only-to-compare") {
			r.writes = append(r.writes, request.Method+" "+filepath.Base(request.Path))
		}
	}
	return r
}

func (b *bench) run(task args) result {
	b.Helper()
	r := b.try(task)
	require.False(b, r.Failed, r.Msg)
	return r
}

func check(task args) args { return with(task, args{"_ansible_check_mode": true}) }

// converge previews, applies and reruns a task, which must take the given actions.
func (b *bench) converge(task args, actions string) result {
	b.Helper()
	before := b.snapshot()
	preview := b.run(check(task))
	require.Equal(b, before, b.snapshot(), "check mode wrote")
	for _, request := range b.sim.Requests() {
		require.Equal(b, http.MethodGet, request.Method, "check mode sent %s", request.Path)
	}
	applied := b.run(task)
	require.Equal(b, actions, applied.actions())
	require.Equal(b, applied.Steps, preview.Steps, "the preview")
	require.Equal(b, applied.Volume, preview.Volume, "the preview")
	b.settled(task)
	return applied
}

// settled runs a task that must have nothing to do.
func (b *bench) settled(task args) result {
	b.Helper()
	before := b.snapshot()
	r := b.run(task)
	require.False(b, r.Changed, "%v", r.Steps)
	require.Empty(b, r.writes)
	require.Equal(b, before, b.snapshot())
	return r
}

// refused runs a task that must fail with all the given words, and leave every file as it is.
func (b *bench) refused(task args, words ...string) result {
	b.Helper()
	before := b.snapshot()
	r := b.try(task)
	require.True(b, r.Failed, r.raw)
	for _, word := range words {
		require.Contains(b, r.Msg, word)
	}
	require.False(b, r.Changed)
	require.Equal(b, before, b.snapshot())
	return r
}

// snapshot describes every file of the storage, hidden ones too.
func (b *bench) snapshot() map[string]string {
	files := map[string]string{}
	_ = filepath.Walk(b.sim.HostPath("pve1", b.roots[b.storage]), func(path string, info os.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			files[path] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return nil
	})
	return files
}

var folders = map[string]string{"iso": "template/iso", "vztmpl": "template/cache", "import": "import", "snippets": "snippets"}

func (b *bench) pathOn(node, volume string) string {
	storage, rest, _ := strings.Cut(volume, ":")
	contentType, name, _ := strings.Cut(rest, "/")
	return b.sim.HostPath(node, b.roots[storage]+"/"+folders[contentType]+"/"+name)
}

func (b *bench) path(volume string) string { return b.pathOn("pve1", volume) }

func (b *bench) holds(volume string, want []byte) {
	b.Helper()
	got, err := os.ReadFile(b.path(volume))
	require.NoError(b, err)
	require.True(b, bytes.Equal(want, got), "%s has other bytes: %d instead of %d", volume, len(got), len(want))
}

// plant stores a file behind the module's back.
func (b *bench) plant(volume string, data []byte) { b.write(b.path(volume), data) }

func (b *bench) write(path string, data []byte) {
	b.Helper()
	require.NoError(b, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(b, os.WriteFile(path, data, 0o644))
}

// local writes a source file and returns its path for src.
func (b *bench) local(name string, data []byte) string {
	b.write(filepath.Join(b.dir, name), data)
	return b.native(filepath.Join(b.dir, name))
}
