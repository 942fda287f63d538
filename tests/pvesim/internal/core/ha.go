package core

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/schema"
)

// haDelay is how long the HA manager takes to act on a request.
const haDelay = 10 * time.Second

// HAResource is a guest under the HA manager.
type HAResource struct {
	Kind    *Kind
	State   string        // requested: started, stopped, disabled or ignored
	Options schema.Values // comment, group, max_restart and so on
	Failed  bool          // the manager could not reach the state
}

// ServiceID returns the name that HA has for a guest, such as "vm:100".
func ServiceID(kind *Kind, vmid int) string {
	return strings.ToLower(kind.Label) + ":" + strconv.Itoa(vmid)
}

// InHA reports whether the guest is an HA resource, in whatever state. Destroy then needs purge.
func (c *Cluster) InHA(vmid int) bool { return c.HA[vmid] != nil }

// HAManaged reports whether a power or migrate call must go to the HA manager. The manager then
// makes the same call itself, and for that one this is false.
func (r *Request) HAManaged(vmid int) bool {
	return r.InHA(vmid) && r.HA[vmid].State != "ignored" && !r.fromHA
}

// HAStatus returns the "ha" of status/current.
func (c *Cluster) HAStatus(vmid int) map[string]any {
	res := c.HA[vmid]
	if res == nil || res.State == "ignored" {
		return map[string]any{"managed": 0}
	}
	status := map[string]any{"managed": 1, "state": c.HAState(vmid)}
	if res.Options.Has("group") {
		status["group"] = res.Options["group"]
	}
	return status
}

// HAState returns the state in which the manager holds a resource.
func (c *Cluster) HAState(vmid int) string {
	res, g := c.HA[vmid], c.guests[vmid]
	switch {
	case res.Failed:
		return "error"
	case res.State == "stopped" && g != nil && g.Running:
		return "request_stop"
	default:
		return res.State
	}
}

// SetHAState makes a guest an HA resource if it is none, and has the manager bring it to that state.
func (r *Request) SetHAState(kind *Kind, vmid int, state string) {
	if !r.InHA(vmid) {
		r.HA[vmid] = &HAResource{Kind: kind, Options: schema.Values{}}
	}
	res := r.HA[vmid]
	res.State, res.Failed = state, false
	r.Later(haDelay, func(r *Request) {
		switch g := r.guests[vmid]; {
		case g == nil || r.HA[vmid] != res || res.State == "ignored" || g.Running == (res.State == "started"):
		case g.Running:
			res.Failed = r.callAsHA(g, "status/shutdown", url.Values{"timeout": {"60"}, "forceStop": {"1"}}) != nil
		default:
			res.Failed = r.callAsHA(g, "status/start", nil) != nil
		}
	})
}

// RequestHAState is start ("started"), stop or shutdown ("stopped") of a managed guest: a task that only files the request.
func (r *Request) RequestHAState(vmid int, state string) (string, error) {
	verb, kind := "stop", r.HA[vmid].Kind
	if state == "started" {
		verb = "start"
	}
	return r.Fork("ha"+verb, strconv.Itoa(vmid), func(r *Request) error {
		r.Logf("Requesting HA %s for %s %d", verb, kind.Label, vmid)
		if err := r.Work(); err != nil {
			return err
		}
		if res := r.HA[vmid]; res != nil && res.Failed {
			r.Logf("service '%s' in error state, must be disabled and fixed first", ServiceID(kind, vmid))
			return Errorf("command 'ha-manager set %s --state %s' failed: exit code 255", ServiceID(kind, vmid), state)
		}
		r.SetHAState(kind, vmid, state)
		return nil
	})
}

// RequestHAMigration is migrate of a managed guest: a task that only files the request.
func (r *Request) RequestHAMigration(vmid int, target string) (string, error) {
	kind := r.HA[vmid].Kind
	return r.Fork("hamigrate", strconv.Itoa(vmid), func(r *Request) error {
		r.Logf("Requesting HA migration for %s %d to node %s", kind.Label, vmid, target)
		if err := r.Work(); err != nil {
			return err
		}
		r.QueueHAMigration(vmid, target)
		return nil
	})
}

// QueueHAMigration has the manager move a guest. If that fails, the guest stays where it is.
func (r *Request) QueueHAMigration(vmid int, target string) {
	r.Later(haDelay, func(r *Request) {
		g := r.guests[vmid]
		if g == nil || g.Node.Name == target {
			return
		}
		params := url.Values{"target": {target}}
		if g.Running && g.Kind == VM {
			params.Set("online", "1")
		} else if g.Running {
			params.Set("restart", "1")
		}
		_ = r.callAsHA(g, "migrate", params) // The failure shows in the manager's task.
	})
}

func (r *Request) callAsHA(g *Guest, action string, params url.Values) error {
	path := fmt.Sprintf("/nodes/%s/%s/%d/%s", g.Node.Name, g.Kind.Type, g.VMID, action)
	_, task, err := r.serve(Call{Method: http.MethodPost, Path: path, Params: params, User: Root, fromHA: true})
	if err != nil || task == nil {
		return err
	}
	r.Unlocked(func() { <-task.Done() })
	return task.Err()
}
