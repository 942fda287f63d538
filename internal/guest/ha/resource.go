package ha

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"strconv"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/pkg/pve"
)

// The states that HA can be asked for.
const (
	started  = "started"
	stopped  = "stopped"
	disabled = "disabled" // stopped, and not moved off a node that fails; the only way out of the error state
	ignored  = "ignored"  // left alone, as if it were no resource
)

const resourcesPath = "/cluster/ha/resources"

// A resource is a guest's entry in HA's configuration, by PVE's keys. It is nil if the guest has none.
type resource map[string]string

// serviceID is HA's name for a guest, such as vm:100.
func serviceID(g *model.State) string {
	return map[string]string{cluster.QEMU: "vm:", cluster.LXC: "ct:"}[g.Type] + strconv.Itoa(g.VMID)
}

// allResources is one request for all guests of a site or an export. PVE answers the one for a missing resource with a bare 500.
var allResources = cluster.Fact[map[string]resource]{Key: resourcesPath, About: cluster.Activity,
	Fetch: func(ctx context.Context, r *cluster.Reader) (map[string]resource, error) {
		var rows []map[string]pve.Text
		err := r.Client.Get(ctx, resourcesPath, nil, &rows)
		all := make(map[string]resource, len(rows))
		for _, row := range rows {
			res := resource{"state": cmp.Or(string(row["state"]), started)}
			if res["state"] == "enabled" {
				res["state"] = started
			}
			for _, o := range settings {
				res[o.Name] = string(row[o.Name])
			}
			all[string(row["sid"])] = res
		}
		return all, err
	}}

// resourceOf returns a copy of the guest's resource as it was read. It asks for a new guest too,
// so that a login which may not read it is refused before the guest is made.
func resourceOf(g *model.State) (resource, error) {
	all, err := allResources.Ask(g.Answers)
	return maps.Clone(all[serviceID(g)]), err
}

// write returns a request to the guest's resource. It has no digest, as there is only one for all resources,
// so that tasks for different guests would collide. PVE leaves the keys alone that are not sent.
func write(g *model.State, method string, params pve.Params) []pve.Call {
	if method == http.MethodPost {
		params["sid"] = serviceID(g)
		return []pve.Call{{Method: method, Path: resourcesPath, Params: params}}
	}
	return []pve.Call{{Method: method, Path: pve.Path("cluster", "ha", "resources", serviceID(g)), Params: params}}
}

func needs(option string) []model.Need {
	return []model.Need{{Option: option, Privilege: "Sys.Console", Paths: []string{"/"}}}
}

// values returns the options that are set, as a person would write them.
func (res resource) values() map[string]any {
	values := map[string]any{}
	for _, o := range settings {
		if res[o.Name] != "" {
			values[o.Name] = o.Export(res[o.Name])
		}
	}
	return values
}

// result is the resource for a task's result.
func (res resource) result() map[string]any {
	values := res.values()
	if values["enabled"] = res != nil; res != nil {
		values["state"] = res["state"]
	}
	return values
}

func (Aspect) Export(g *model.State, leaveOut func(path, why string)) any {
	switch reads, err := g.Answers.HasPrivilege("/", "Sys.Audit"); {
	case err == nil && !reads && g.HA:
		leaveOut("ha", "reading it needs Sys.Audit on /")
		return nil
	case !reads:
		return nil
	}
	res, err := resourceOf(g)
	switch {
	case err != nil:
		leaveOut("ha", "it cannot be read: "+err.Error())
		return nil
	case res == nil:
		return nil
	case res["state"] == ignored:
		leaveOut("ha", "HA is told to ignore the guest, which `ha` would end")
		return nil
	}
	values := res.values()
	if fault := commentFault(res["comment"]); fault != "" {
		delete(values, "comment")
		leaveOut("ha.comment", "it "+fault)
	}
	if len(values) == 0 {
		return true
	}
	return values
}
