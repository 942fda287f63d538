// Package storagetest runs a cluster with storages and no HTTP, for the tests of the simulator's parts.
package storagetest

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// Rig sends calls written as "METHOD PATH key=value key=value". A path without a leading slash is under /nodes/pve1/.
type Rig struct {
	T       *testing.T
	Cluster *core.Cluster
	Disks   *storage.Manager

	User   string
	Fault  core.Fault
	Upload *core.Upload
}

// New returns a rig on two nodes that calls as root@pam.
func New(t *testing.T, o core.Options) Rig {
	t.Helper()
	o.Nodes, o.TimeScale = 2, 0.001
	disks, err := storage.New(t.TempDir(), []string{"pve1", "pve2"})
	require.NoError(t, err)
	c := core.New(o)
	t.Cleanup(c.Close)
	storage.Register(c, disks)
	return Rig{T: t, Cluster: c, Disks: disks, User: core.Root}
}

// As returns the rig for a new user who has the privileges everywhere.
func (r Rig) As(privs ...string) Rig {
	role := strings.Join(privs, "-")
	r.User = role + "@pve"
	r.Cluster.Do(func() {
		access := r.Cluster.Access
		access.Roles[role] = privs
		access.Users[r.User] = &core.User{Options: schema.Values{}}
		access.ACL["/"] = append(access.ACL["/"], core.Grant{Type: "user", Who: r.User, Role: role, Propagate: true})
	})
	return r
}

// With returns the rig that injects a fault into each call.
func (r Rig) With(fault core.Fault) Rig {
	r.Fault = fault
	return r
}

// Begin sends a call and does not wait for its task.
func (r Rig) Begin(line string) (any, *core.Task, error) {
	words := strings.Fields(line)
	call := core.Call{Method: words[0], Path: words[1], Params: url.Values{}, User: r.User, Fault: r.Fault, Upload: r.Upload}
	if !strings.HasPrefix(call.Path, "/") {
		call.Path = "/nodes/pve1/" + call.Path
	}
	for _, word := range words[2:] {
		key, value, _ := strings.Cut(word, "=")
		call.Params.Set(key, value)
	}
	reply, task, err := r.Cluster.Serve(call)
	return reply["data"], task, err
}

// Try sends a call, waits until the cluster is idle, and returns the failure of the call or of its task.
func (r Rig) Try(line string) error {
	_, task, err := r.Begin(line)
	r.Cluster.Idle()
	if err == nil && task != nil {
		return task.Err()
	}
	return err
}

// Do sends calls that must succeed.
func (r Rig) Do(lines ...string) {
	r.T.Helper()
	for _, line := range lines {
		require.NoError(r.T, r.Try(line), line)
	}
}

// Refuses sends a call that must fail with the text.
func (r Rig) Refuses(line, text string) {
	r.T.Helper()
	require.ErrorContains(r.T, r.Try(line), text, line)
}

// Get returns the data of a GET as JSON.
func (r Rig) Get(line string) string {
	r.T.Helper()
	data, _, err := r.Begin("GET " + line)
	require.NoError(r.T, err)
	text, err := json.Marshal(data)
	require.NoError(r.T, err)
	return string(text)
}

// Data returns the contents of every guest volume by its ID.
func (r Rig) Data() map[string]string {
	data := map[string]string{}
	for _, v := range r.Disks.Volumes() {
		data[v.ID] = v.Data
	}
	return data
}
