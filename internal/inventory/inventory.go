// Package inventory is the inventory plugin but for its calls to Ansible: it turns guests into hosts and groups.
package inventory

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"idem.pve/internal/cluster"
	"idem.pve/internal/fleet"
	"idem.pve/internal/guestinfo"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// prefix starts the name of each variable and group.
const prefix = "pve_"

// Module is what the plugin calls. No playbook can.
var Module = &module.Module{
	Name: "inventory", AnsibleOnly: true,
	Options: option.Table{
		{Name: "filters", Type: option.Group, Fields: fleet.Filters, Doc: "Which guests become hosts. A guest must match all of these."},
		guestinfo.Details,
		{Name: "_expressions", Type: option.Verbatim, Hidden: true, Doc: "The text of compose, groups and keyed_groups."},
	},
	Returns: []module.Return{
		{Name: "groups", Type: "list", Doc: "The groups that exist even if no host is in them."},
		{Name: "hosts", Type: "list", Doc: "The hosts, each with `name`, `groups` and `vars`."},
	},
	Prepare: prepare,
}

type task struct {
	filters option.Values
	details []string
}

func prepare(args option.Values) (module.Task, error) {
	t := task{filters: option.Values{"template": "0"}, details: args.List("details")}
	if maps.Copy(t.filters, args.Sub("filters")); t.filters.Bool("template") {
		return t, &option.Error{Path: "filters.template", Text: "a template cannot be a host; to find templates, use idem.pve.guest_info"}
	}
	// Ansible skips an expression whose variable is missing without a word, so a detail that one names is read.
	for detail, key := range guestinfo.Keys {
		if strings.Contains(args.Str("_expressions"), prefix+key) && !slices.Contains(t.details, detail) {
			t.details = append(t.details, detail)
		}
	}
	return t, nil
}

func (task) Links() module.Links { return module.Links{Label: "inventory"} }

type host struct {
	Name   string         `json:"name"`
	Groups []string       `json:"groups"`
	Vars   map[string]any `json:"vars"`
}

func (t task) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	guests, warnings, err := guestinfo.Read(ctx, env, t.filters, t.details)
	bearers := map[string]int{}
	for _, g := range guests {
		bearers[g.Name]++
	}
	hosts := make([]host, len(guests))
	for i, g := range guests {
		hosts[i] = host{Name: hostName(g.Guest, bearers[g.Name] > 1), Groups: groups(g.Guest), Vars: map[string]any{}}
		for key, value := range g.Facts {
			hosts[i].Vars[prefix+key] = value
		}
		if g.Address != "" {
			hosts[i].Vars["ansible_host"] = g.Address
		}
	}
	return module.Result{Warnings: warnings, Facts: map[string]any{"groups": fixedGroups, "hosts": hosts}}, err
}

var (
	plainName  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*$`) })
	notInGroup = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\W`) })
)

// reserved are the names that mean something to Ansible. A guest called localhost would get the controller's tasks, secrets and all.
var reserved = []string{"localhost", "127.0.0.1", "all", "ungrouped"}

// hostName adds the VMID where a guest's name will not do. PVE allows no _ in a name, so the result is no other guest's.
func hostName(g fleet.Guest, shared bool) string {
	switch {
	case !plainName().MatchString(g.Name):
		return fmt.Sprintf("%s_%d", g.Kind(), g.VMID)
	case shared || slices.Contains(reserved, strings.ToLower(g.Name)):
		return fmt.Sprintf("%s_%d", g.Name, g.VMID)
	}
	return g.Name
}

var fixedGroups = []string{prefix + "vms", prefix + "containers", prefix + "running"}

func groups(g fleet.Guest) []string {
	names := []string{g.Kind() + "s", "node_" + g.Node}
	if g.Status == cluster.Running {
		names = append(names, "running")
	}
	if g.Pool != "" {
		names = append(names, "pool_"+g.Pool)
	}
	for _, tag := range g.Tags() {
		names = append(names, "tag_"+tag)
	}
	for i, name := range names {
		names[i] = prefix + notInGroup().ReplaceAllString(name, "_")
	}
	return names
}
