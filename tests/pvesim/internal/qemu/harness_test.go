package qemu_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/qemu"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// A pve takes requests written as "PUT /100/config cores=2 name=a". The path is below pve1's /qemu
// unless it starts with /nodes.
type pve struct {
	*core.Cluster
	t     *testing.T
	store *storage.Manager
	user  string
	fault core.Fault
}

func start(t *testing.T, version schema.Version) pve {
	t.Helper()
	c := core.New(core.Options{Version: version, Nodes: 2, TimeScale: 0.001})
	t.Cleanup(c.Close)
	store, err := storage.New(t.TempDir(), []string{"pve1", "pve2"})
	require.NoError(t, err)
	qemu.Register(c, store)
	return pve{Cluster: c, t: t, store: store, user: core.Root}
}

// given starts the newest release and makes requests that must succeed.
func given(t *testing.T, requests ...string) pve {
	t.Helper()
	p := start(t, schema.V92)
	p.ok(requests...)
	return p
}

func (p pve) under(fault core.Fault) pve {
	p.fault = fault
	return p
}

// as returns a user with just these privileges, by path.
func (p pve) as(privileges map[string]string) pve {
	p.user = "test@pve"
	p.Do(func() {
		p.Access.Users[p.user] = &core.User{Options: schema.Values{"enable": "1"}}
		clear(p.Access.ACL)
		for path, names := range privileges {
			p.Access.Roles[path] = strings.Fields(names)
			p.Access.ACL[path] = []core.Grant{{Type: "user", Who: p.user, Role: path, Propagate: true}}
		}
	})
	return p
}

func (p pve) send(request string) (any, *core.Task, error) {
	words := strings.FieldsFunc(request, func(r rune) bool { return r == ' ' })
	call := core.Call{Method: words[0], Path: words[1], Params: url.Values{}, User: p.user, Fault: p.fault}
	if !strings.HasPrefix(call.Path, "/nodes") {
		call.Path = "/nodes/pve1/qemu" + call.Path
	}
	for _, param := range words[2:] {
		key, value, _ := strings.Cut(param, "=")
		call.Params.Set(key, value)
	}
	reply, task, err := p.Serve(call)
	return reply["data"], task, err
}

// try returns the failure of the request or of its task, once nothing runs any more.
func (p pve) try(request string) error {
	_, task, err := p.send(request)
	if p.Idle(); err != nil || task == nil {
		return err
	}
	return task.Err()
}

func (p pve) ok(requests ...string) {
	p.t.Helper()
	for _, request := range requests {
		require.NoError(p.t, p.try(request), request)
	}
}

func (p pve) fails(request, text string) {
	p.t.Helper()
	assert.ErrorContains(p.t, p.try(request), text, request)
}

func (p pve) get(request string) any {
	p.t.Helper()
	data, _, err := p.send("GET " + request)
	require.NoError(p.t, err)
	return data
}

// guest returns a copy, which is empty if there is no such guest.
func (p pve) guest(vmid int) (g core.Guest) {
	p.change(vmid, func(live *core.Guest) { g = *live })
	return g
}

func (p pve) change(vmid int, edit func(*core.Guest)) {
	p.Do(func() {
		if g := p.Guest(vmid); g != nil {
			edit(g)
		}
	})
}

func (p pve) values(vmid int) schema.Values { return p.guest(vmid).Conf.Values }

func (p pve) pending(vmid int) []string { return p.guest(vmid).Conf.Pending.Keys() }

// volumes asserts all guest volumes, written as NODE/VOLID.
func (p pve) volumes(want ...string) {
	p.t.Helper()
	var have []string
	for _, v := range p.store.Volumes() {
		have = append(have, v.Node+"/"+v.ID)
	}
	assert.ElementsMatch(p.t, want, have)
}

func (p pve) lastTask() (task core.Task) {
	p.Do(func() { task = *p.Tasks()[len(p.Tasks())-1] })
	return task
}

func (p pve) lastLog() string { return strings.Join(p.lastTask().Log, "\n") }
