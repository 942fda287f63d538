// Package input holds all modules and both front ends to two promises: bad input gets a clear message before any
// write, and no secret gets out.
package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/cli"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

func TestMain(m *testing.M) {
	testscript.Main(isolated{m}, map[string]func(){"idem-pve": func() { os.Exit(cli.Main("idem-pve", moduletest.Modules...)) }})
}

// isolated keeps the tests away from the user's cache and SSH agent.
type isolated struct{ *testing.M }

func (m isolated) Run() int {
	tier.Economize()
	cache, err := os.MkdirTemp("", "idem-cache-")
	if err = errors.Join(err, os.Setenv("IDEM_PVE_CACHE_DIR", cache), os.Unsetenv("SSH_AUTH_SOCK")); err != nil {
		panic(err)
	}
	defer os.RemoveAll(cache)
	return m.M.Run()
}

// An output is what a run of the program left.
type output struct {
	stdout, stderr string
	status         int
}

func (o output) all() string { return o.stdout + o.stderr }

func (o output) result(t testing.TB) moduletest.Result {
	t.Helper()
	var result moduletest.Result
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &result), o.all())
	return result
}

// program runs idem-pve in a process of its own, which has no environment but env.
func program(t testing.TB, env map[string]string, stdin string, args ...string) output {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "idem-pve", args...)
	cache := os.Getenv("IDEM_PVE_CACHE_DIR")
	cmd.Env = []string{"IDEM_PVE_CACHE_DIR=" + cache, "HOME=" + cache}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func with[V any](base, changes map[string]V) map[string]V {
	merged := map[string]V{}
	maps.Copy(merged, base)
	maps.Copy(merged, changes)
	return merged
}

// A frontEnd applies a task that must fail, and returns the message.
type frontEnd func(t *testing.T, env map[string]string, module, args string) string

func byAnsible(t *testing.T, env map[string]string, module, args string) string {
	t.Helper()
	out := program(t, env, args, module, "-")
	result := out.result(t)
	assert.Equal(t, []any{1, true, false, ""}, []any{out.status, result.Failed(), result.Changed(), out.stderr}, "status, failed, changed, stderr")
	return result.Text("msg")
}

func byCommandLine(t *testing.T, env map[string]string, module, spec string) string {
	t.Helper()
	out := program(t, env, spec, module, "apply", "-f", "-")
	assert.Equal(t, []any{1, ""}, []any{out.status, out.stdout}, "status, stdout")
	return out.stderr
}

var frontEnds = map[string]frontEnd{"ansible": byAnsible, "cli": byCommandLine}

// requireClear requires one message, on one line, with each of the parts.
func requireClear(t *testing.T, message string, parts ...string) {
	t.Helper()
	require.NotContains(t, strings.TrimSpace(message), "\n", "one mistake, one message")
	require.Less(t, len(message), 1000)
	for _, part := range parts {
		assert.Contains(t, message, part)
	}
}

// furnished starts a cluster with the VM web (100) and the container app (200).
func furnished(t *testing.T) *moduletest.Cluster {
	t.Helper()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=web", "scsi0=local-lvm:1", "net0=virtio,bridge=vmbr0", "ide2=local-lvm:cloudinit")
	c.Do("POST", "/nodes/pve1/lxc", "vmid=200", "hostname=app", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1",
		"mp0=local-lvm:1,mp=/data", "net0=name=eth0,bridge=vmbr0")
	return c
}

// validTasks has a task for each module that is sound on a furnished cluster.
var validTasks = map[string]map[string]any{
	"vm":        {"name": "web", "cores": "2"},
	"container": {"name": "app", "cores": "2"},
	"disk":      {"guest": "web", "slot": "scsi0", "ssd": true},
	"snapshot":  {"guest": "web", "name": "before"},
	"backup":    {"guest": "web", "storage": "local", "notes": "before"},
	"file":      {"storage": "local", "name": "a.iso", "content": "text"},
}
