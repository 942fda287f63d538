// Package guestinfo is the module guest_info, which finds guests and tells about them.
package guestinfo

import (
	"context"
	_ "embed"
	"slices"

	"idem.pve/internal/fleet"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// Details is the option that asks for more than a guest's list entry.
var Details = option.Option{
	Name: "details", Type: option.Set, Enum: []string{Config, Addresses, Snapshots, Backups},
	Hints: map[string]string{"ip_addresses": "write addresses"},
	Doc:   "What else to tell about each guest. Any of these costs a request for each guest, and `addresses` and `snapshots` one more.",
}

//go:embed examples.yml
var examples string

// Module is the `guest_info` module.
var Module = &module.Module{
	Name: "guest_info", AnsibleOnly: true,
	Summary: "Find Proxmox VE guests and tell about them",
	Description: []string{
		"Lists the VMs and containers that match all of the given filters. It only reads, and no match is an empty list.",
		"A node that is down, or a guest agent that is silent, costs a warning and not the rest of the list. " +
			"The guests of such a node have the status `unknown`, the name that PVE saw last, and no details.",
	},
	Options: slices.Concat(fleet.Filters, option.Table{Details}),
	Returns: []module.Return{{
		Name: "guests", Type: "list",
		Doc: "The guests by rising VMID, each with `vmid`, `name`, `type`, `node`, `pool`, `tags`, `status` and `template`. " +
			"`details` adds `config` (what is in effect, in the option names of `vm` and `container`, with secrets masked), `ip_addresses` (IPv4 first), " +
			"`snapshots` (newest first, each with `name`, `description`, `parent`, `time` and `vmstate`) and " +
			"`backups` (newest first, each with `volume`, `storage`, `time`, `size_bytes`, `protected` and the first line of its `notes`).",
		Sample: []map[string]any{{
			"vmid": 10432, "name": "db", "type": "vm", "node": "pve1", "pool": "prod", "tags": []string{"db"}, "status": "running", "template": false,
		}},
	}},
	Examples: examples,
	Prepare:  func(args option.Values) (module.Task, error) { return task{args}, nil },
}

type task struct{ args option.Values }

func (task) Links() module.Links { return module.Links{Label: "guest_info"} }

func (t task) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	guests, warnings, err := Read(ctx, env, t.args, t.args.List("details"))
	facts := make([]map[string]any, len(guests))
	for i, g := range guests {
		facts[i] = g.Facts
	}
	return module.Result{Warnings: warnings, Facts: map[string]any{"guests": facts}}, err
}
