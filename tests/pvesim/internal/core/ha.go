package core

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/schema"
)

// HAResource is a guest's entry in HA's configuration.
type HAResource struct {
	Kind    *Kind
	Options schema.Values // as they were sent: state, comment, group, max_restart and so on
}

// State returns the requested state: started, stopped, disabled or ignored.
func (res *HAResource) State() string {
	if state := res.Options.Or("state", "enabled"); state != "enabled" {
		return state
	}
	return "started"
}

// WithDefaults returns the options as the manager takes them.
func (res *HAResource) WithDefaults() schema.Values {
	options := schema.Values{"failback": "1", "max_restart": "1", "max_relocate": "1"}
	maps.Copy(options, res.Options)
	options["state"] = res.State()
	return options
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
	return r.InHA(vmid) && r.HA[vmid].State() != "ignored" && !r.fromHA
}

// HAStatus returns the "ha" of status/current. Its state is null until the manager has taken up the resource.
func (c *Cluster) HAStatus(vmid int) map[string]any {
	res := c.HA[vmid]
	if res == nil || res.State() == "ignored" {
		return map[string]any{"managed": 0}
	}
	status := map[string]any{"managed": 1, "state": nil}
	if service := c.HAService(vmid); service != nil {
		status["state"] = service.State
	}
	if res.Options.Has("group") && c.Version < schema.V91 {
		status["group"] = res.Options["group"]
	}
	return status
}

// HAState returns the hastate of /cluster/resources: the manager's state, which outlasts the resource by
// a round, or else the state that the resource names. It is empty if there is neither.
func (c *Cluster) HAState(vmid int) string {
	if service := c.HAService(vmid); service != nil {
		return service.State
	}
	if res := c.HA[vmid]; res != nil {
		return res.Options["state"]
	}
	return ""
}

// StoreHAResource saves a resource, or removes it for nil. All share one file, so the encoding of one comment can garble the others.
func (c *Cluster) StoreHAResource(vmid int, res *HAResource) {
	if c.HA[vmid] = res; res == nil {
		delete(c.HA, vmid)
	}
	var file Sections
	vmids := slices.Sorted(maps.Keys(c.HA))
	for _, id := range vmids {
		file = append(file, Section{Type: strings.ToLower(c.HA[id].Kind.Label), ID: strconv.Itoa(id), Values: c.HA[id].Options})
	}
	c.HADigest = file.Digest()
	for i, section := range file.AsReadBack() {
		c.HA[vmids[i]].Options = section.Values
	}
	c.WakeHA(vmid)
}

// SetHAState makes a guest an HA resource if it is none, and has the manager bring it to that state.
func (c *Cluster) SetHAState(kind *Kind, vmid int, state string) {
	res := cmp.Or(c.HA[vmid], &HAResource{Kind: kind, Options: schema.Values{}})
	res.Options["state"] = state
	c.StoreHAResource(vmid, res)
}

// RemoveFromHA removes a resource. From 9.1 on, purge also takes it out of the rules and removes those that it leaves empty.
func (c *Cluster) RemoveFromHA(vmid int, purge bool) {
	res := c.HA[vmid]
	if res == nil {
		return
	}
	c.StoreHAResource(vmid, nil)
	if !purge || c.Version < schema.V91 {
		return
	}
	for _, rule := range c.HARules {
		others := slices.DeleteFunc(rule.List("resources"), func(sid string) bool { return sid == ServiceID(res.Kind, vmid) })
		rule.Values["resources"] = strings.Join(others, ",")
	}
	c.HARules = slices.DeleteFunc(c.HARules, func(rule Section) bool { return rule.Values["resources"] == "" })
}

// CheckHAService fails unless the manager takes requests for the guest.
func (c *Cluster) CheckHAService(sid string, vmid int) error {
	if res := c.HA[vmid]; res == nil || res.State() == "ignored" || ServiceID(res.Kind, vmid) != sid {
		return Errorf("resource '%s' is not HA managed", sid)
	}
	if c.InHAError(vmid) {
		return Errorf("service '%s' in error state, must be disabled and fixed first", sid)
	}
	return nil
}

// InHAError reports whether the manager has given up on a resource.
func (c *Cluster) InHAError(vmid int) bool { return c.HAStatus(vmid)["state"] == "error" }

// RequestHAStart is the start of a managed guest: a task that only rewrites the requested state.
func (r *Request) RequestHAStart(vmid int) (string, error) {
	kind := r.HA[vmid].Kind
	return r.askHA(vmid, "start", "start for %s", "set %s --state started", func() { r.SetHAState(kind, vmid, "started") })
}

// RequestHAStop is the shutdown of a managed guest, or with no time to wait its stop: a task that only
// files a command. The requested state changes when the manager reads that.
func (r *Request) RequestHAStop(vmid int, seconds string) (string, error) {
	return r.askHA(vmid, "stop", "stop for %s", "crm-command stop %s "+seconds, func() { r.QueueHACommand(vmid, "stop", seconds) })
}

// RequestHAMigration is the migration of a managed guest: a task that only files a command.
func (r *Request) RequestHAMigration(vmid int, target string) (string, error) {
	return r.askHA(vmid, "migrate", "migration for %s to node "+target, "migrate %s "+target, func() { r.QueueHACommand(vmid, "migrate", target) })
}

// askHA starts the task that runs ha-manager with those arguments. In them and in the request, %s stands for the guest.
func (r *Request) askHA(vmid int, verb, request, arguments string, effect func()) (string, error) {
	kind := r.HA[vmid].Kind
	sid := ServiceID(kind, vmid)
	return r.Fork("ha"+verb, strconv.Itoa(vmid), func(r *Request) error {
		r.Logf("Requesting HA "+request, kind.Label+" "+strconv.Itoa(vmid))
		if err := r.Work(); err != nil {
			return err
		}
		if err := r.CheckHAService(sid, vmid); err != nil {
			r.Logf("%v", err)
			return Errorf("command 'ha-manager "+arguments+"' failed: exit code 255", sid)
		}
		effect()
		return nil
	})
}
