// Package sitemodule is the `site` module: `idem-pve apply` as one Ansible task.
package sitemodule

import (
	"context"
	_ "embed"
	"errors"
	"strconv"
	"strings"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/site"
)

//go:embed examples.yml
var examples string

// New returns the `site` module, whose entries are tasks of the given modules.
func New(resources []*module.Module) *module.Module {
	var names []string
	for _, m := range resources {
		names = append(names, "`"+m.Name+"`")
	}
	m := &module.Module{
		Name: "site", AnsibleOnly: true,
		Summary: "Manage many Proxmox VE guests, disks and files in one task",
		Description: []string{
			"Converges a list of entries as `idem-pve apply` does. An entry runs after those that provide what it refers to, " +
				"and the others run in parallel. This is much faster than a loop of tasks.",
			"Every entry is validated and planned before the first write, and a mistake or a refusal in one of them fails the task with nothing written. " +
				"An entry that fails later holds back only those that wait for it.",
			"The task's connection options apply to every entry that does not give them itself.",
		},
		Options: option.Table{
			{Name: "entries", Type: entryList, Required: true,
				Doc: "The entries, in any order. Each has one key, its module (" + strings.Join(names, ", ") + "), with that module's options below it."},
			{Name: "parallel", Type: option.Int, Range: "1..", Default: strconv.Itoa(site.DefaultParallel),
				Doc: "How many entries to work on at once. It also limits the requests in flight, though never to fewer than 4."},
		},
		Returns: []module.Return{{
			Name: "entries", Type: "list",
			Doc: "The result of each entry, in the order given, with its `module` and with `where`, such as `entry 1`. " +
				"An entry that failed has `failed` and `msg`, and one that did not run has `skipped` and `msg`.",
			Sample: []map[string]any{{"module": "vm", "where": "entry 1", "changed": true, "name": "web", "vmid": 10432}},
		}},
		Examples: examples,
	}
	m.RunTasks = func(ctx context.Context, call module.Call) map[string]any { return run(ctx, m, resources, call) }
	return m
}

var errNoList = errors.New("must be a list of entries such as `- vm: {name: web}`")

// entryList is a list, or the text of one, as an ad hoc command gives it. Each entry is decoded by its own module.
// Lines keeps an error from quoting the text, whose secrets are not known.
var entryList = &option.Type{Ansible: "list", Elements: "dict", Lines: true, Parse: func(_ *option.Option, raw any) (any, error) {
	raw, err := option.Unpack(raw)
	if err != nil {
		return nil, err
	}
	if _, ok := raw.([]any); !ok {
		return nil, errNoList
	}
	return raw, nil
}}
