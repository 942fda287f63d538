// Package moduletest runs the modules in process against a simulator, through Ansible's protocol,
// and holds each task to the promises: the preview is the apply, and the second run writes nothing.
package moduletest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"idem.pve/internal/ansible"
	"idem.pve/internal/registry"
	"idem.pve/tests/pvesim"
)

// OSTemplate is the container template that every simulator starts with.
const OSTemplate = "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst"

// Modules are those that manage a resource. Run also knows the others.
var Modules = registry.Resources

// A Task is a module's name and its arguments.
type Task struct {
	Module string
	Args   map[string]any
}

// Parse reads a task written as in a site file: "vm: {name: web}".
func Parse(text string) Task {
	var entry map[string]map[string]any
	if err := yaml.Unmarshal([]byte(text), &entry); err != nil || len(entry) != 1 {
		panic(fmt.Sprintf("not one task: %v\n%s", err, text))
	}
	name := slices.Collect(maps.Keys(entry))[0]
	return Task{Module: name, Args: entry[name]}
}

// encode returns the task as the program reads it, in diff mode.
func (t Task) encode(check bool) []byte {
	args := maps.Clone(t.Args)
	args["_idem_module"], args["_ansible_check_mode"], args["_ansible_diff"] = t.Module, check, true
	raw, err := json.Marshal(args)
	if err != nil {
		panic(err)
	}
	return raw
}

// Run runs a task with the given environment, in diff mode.
func Run(ctx context.Context, env map[string]string, task Task, check bool) Result {
	return ansible.Run(ctx, registry.All, task.encode(check), func(name string) string { return env[name] }, io.Discard)
}

// A Cluster is a simulator and a login to it.
type Cluster struct {
	*pvesim.Sim
	T     testing.TB
	Login map[string]string // the modules' environment; at first a token of root

	// Folders are watched for changes to their files, since what goes by SSH shows in no request.
	Folders []string
	// Program, if set, runs each task instead of this process. It takes the arguments and returns the result, as JSON.
	Program func(env map[string]string, args []byte) []byte
}

// New starts a cluster that ends with the test.
func New(t testing.TB, options pvesim.Options) *Cluster {
	sim := pvesim.New(t, options)
	return &Cluster{Sim: sim, T: t, Login: sim.Env()}
}

func (c *Cluster) as(changes map[string]string) *Cluster {
	other := *c
	other.Login = maps.Clone(c.Login)
	maps.Copy(other.Login, changes)
	return &other
}

// AsRoot returns the cluster with a root@pam login instead of a token.
func (c *Cluster) AsRoot() *Cluster {
	return c.as(map[string]string{"PROXMOX_USER": "root@pam", "PROXMOX_PASSWORD": c.Login["PVESIM_ROOT_PASSWORD"],
		"PROXMOX_TOKEN_ID": "", "PROXMOX_TOKEN_SECRET": ""})
}

// AsToken returns the cluster with a new user's token that has just the given privileges, by ACL path.
func (c *Cluster) AsToken(name string, grants map[string]string) *Cluster {
	c.T.Helper()
	user := name + "@pve"
	c.Do("POST", "/access/users", "userid="+user)
	for i, path := range slices.Sorted(maps.Keys(grants)) {
		role := fmt.Sprint(name, i)
		c.Do("POST", "/access/roles", "roleid="+role, "privs="+grants[path])
		c.Do("PUT", "/access/acl", "path="+path, "roles="+role, "users="+user)
	}
	token, _ := c.Do("POST", "/access/users/"+user+"/token/small", "privsep=0").(map[string]any)
	return c.as(map[string]string{"PROXMOX_USER": user, "PROXMOX_TOKEN_ID": "small", "PROXMOX_TOKEN_SECRET": Result(token).Text("value")})
}

// Do makes a request by hand, as root, with parameters written key=value. It must succeed.
func (c *Cluster) Do(method, path string, params ...string) any {
	c.T.Helper()
	values := map[string]string{}
	for _, param := range params {
		key, value, _ := strings.Cut(param, "=")
		values[key] = value
	}
	reply, err := c.Call(method, path, values)
	require.NoError(c.T, err, "%s %s %v", method, path, params)
	return reply
}

// Writes returns the writes since the last task began, as "PUT qemu/100/resize disk=scsi0 size=8G".
// Digests, which are random, are left out, and so is /nodes/pve1/. So is the download by which
// the file module has PVE hash a stored file, which writes nothing. A config that was replaced by SSH comes last, as "SSH lxc/100.conf".
func (c *Cluster) Writes() []string {
	var writes []string
	for _, r := range c.Requests() {
		if r.Method == http.MethodGet || r.Path == "/access/ticket" || r.Params.Get("url") == "http:///only-to-compare" {
			continue
		}
		words := []string{r.Method, strings.TrimPrefix(r.Path, "/nodes/pve1/")}
		for _, key := range slices.Sorted(maps.Keys(r.Params)) {
			if !strings.HasSuffix(key, "digest") {
				words = append(words, key+"="+r.Params.Get(key))
			}
		}
		writes = append(writes, strings.Join(words, " "))
	}
	for _, r := range c.SSHRequests() {
		if name, isConfig := strings.CutPrefix(r.Path, "/etc/pve/nodes/"); isConfig && r.Operation == "Rename" {
			writes = append(writes, "SSH "+strings.TrimPrefix(name, "pve1/"))
		}
	}
	return writes
}

// Files returns the size and time of every file under Folders, hidden ones too, by path.
func (c *Cluster) Files() map[string]string {
	files := map[string]string{}
	for _, folder := range c.Folders {
		_ = filepath.Walk(folder, func(path string, info os.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				files[path] = fmt.Sprint(info.Size(), info.ModTime())
			}
			return nil
		})
	}
	return files
}

// Send runs a task once and keeps the requests so far, so that several can run at the same time.
func (c *Cluster) Send(task Task, check bool) Result {
	if c.Program == nil {
		return Run(c.T.Context(), c.Login, task, check)
	}
	var result Result
	output := c.Program(c.Login, task.encode(check))
	if err := json.Unmarshal(output, &result); err != nil {
		c.T.Errorf("the program's output is no result: %v: %s", err, output)
	}
	return result
}

// Run runs a task once, for real or in check mode, after forgetting the requests so far.
func (c *Cluster) Run(task Task, check bool) Result {
	c.ResetRequests()
	return c.Send(task, check)
}

// runHarmless runs a task that must leave the watched files alone. In check mode it must start no task of PVE's either.
func (c *Cluster) runHarmless(task Task, check bool) Result {
	c.T.Helper()
	before := c.Files()
	result := c.Run(task, check)
	require.Equal(c.T, before, c.Files(), "%v changed files (check mode: %t): %s", task, check, result.Text("msg"))
	for _, r := range c.Requests() {
		require.False(c.T, check && strings.HasSuffix(r.Path, "/download-url"), "the preview started a download")
	}
	return result
}

// Preview runs a task in check mode, which must succeed without a write.
func (c *Cluster) Preview(task Task) Result {
	c.T.Helper()
	result := c.runHarmless(task, true)
	require.False(c.T, result.Failed(), "preview of %v: %s", task, result.Text("msg"))
	require.Empty(c.T, c.Writes(), "the preview wrote")
	return result
}

// Settled requires that a task succeeds with no change and no write.
func (c *Cluster) Settled(task Task) Result {
	c.T.Helper()
	result := c.runHarmless(task, false)
	require.False(c.T, result.Failed(), "%v: %s", task, result.Text("msg"))
	require.Empty(c.T, c.Writes(), "%v wrote", task)
	require.False(c.T, result.Changed(), "%v reported a change", task)
	return result
}

// Converge previews a task, applies it and runs it again. The preview must show the very steps that the apply
// takes, and the second run must write nothing. It returns the apply's result and writes.
func (c *Cluster) Converge(task Task) (Result, []string) {
	c.T.Helper()
	preview, files := c.Preview(task), c.Files()
	result := c.Run(task, false)
	writes := c.Writes()
	require.False(c.T, result.Failed(), "%v: %s\nwrites: %q", task, result.Text("msg"), writes)
	require.Equal(c.T, preview["steps"], result["steps"], "the preview's steps are not the apply's")
	require.Equal(c.T, preview["pending"], result["pending"], "the preview's pending changes are not the apply's")
	if task.Module == "file" {
		require.Equal(c.T, preview["volume"], result["volume"], "the preview's volume is not the apply's")
	}
	require.Equal(c.T, len(writes) > 0 || !maps.Equal(files, c.Files()), result.Changed(), "changed, given the writes %q", writes)
	c.Settled(task)
	return result, writes
}

// Refused requires that a task fails before any write, with a message that has each of the parts.
func (c *Cluster) Refused(task Task, check bool, parts ...string) Result {
	c.T.Helper()
	result := c.fails(task, check, parts)
	require.Empty(c.T, c.Writes(), "%v wrote before it failed: %s", task, result.Text("msg"))
	return result
}

// FailsCleanly is Refused for a fault that only a write can bring out. The task must report no change.
func (c *Cluster) FailsCleanly(task Task, parts ...string) Result {
	c.T.Helper()
	result := c.fails(task, false, parts)
	require.False(c.T, result.Changed(), "%v took the steps %q", task, result.Steps())
	return result
}

func (c *Cluster) fails(task Task, check bool, parts []string) Result {
	c.T.Helper()
	result := c.runHarmless(task, check)
	require.True(c.T, result.Failed(), "%v succeeded (check mode: %t) with the steps %q", task, check, result.Steps())
	for _, part := range parts {
		require.Contains(c.T, result.Text("msg"), part)
	}
	return result
}
