// Package snapshot is the module that takes, deletes and rolls back to the snapshots of a VM or a container.
package snapshot

import (
	"context"
	_ "embed"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/container"
	"idem.pve/internal/guest"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/vm"
)

// rollback is the value of `state` beside present and absent.
const rollback = "rollback"

var kinds = guest.Either{vm.Kind, container.Kind}

//go:embed examples.yml
var examples string

// Module is the `snapshot` module.
var Module = &module.Module{
	Name:    "snapshot",
	Summary: "Take, delete or roll back to a snapshot of a Proxmox VE virtual machine or container",
	Description: []string{
		"Sees to it that a guest has a snapshot with a name, or has none. A snapshot that exists is never taken anew.",
		"`state: rollback` acts on every run. It discards all that the guest has written since the snapshot, and puts back the config of that time.",
	},
	Options: option.Table{
		kinds.Option(true),
		{Name: "name", Key: "snapname", Type: option.String, Required: true,
			Pattern: `[A-Za-z][A-Za-z0-9_-]{1,39}`, Form: "2 to 40 letters, digits, _ and -, and start with a letter",
			Doc: "The snapshot's name. Letter case matters."},
		{Name: "state", Type: option.String, Default: task.Present, Enum: []string{task.Present, task.Absent, rollback},
			Doc: "`rollback` refuses a protected guest, and leaves a running one running."},
		{Name: "description", Type: option.Text, MaxLen: 8192, Doc: "Notes about the snapshot; an empty text clears them."},
		{Name: "vmstate", Type: option.Bool, CreateOnly: true, Doc: "Save the memory of a running VM too, so that a rollback resumes it where it was."},
		{Name: "retain", Type: option.Group, Doc: "Once the snapshot exists, delete the oldest of a series.", Fields: option.Table{
			{Name: "prefix", Type: option.String, Required: true, Doc: "What the names of the series start with, as `name` must."},
			{Name: "keep", Type: option.Int, Required: true, Range: "1..", Doc: "How many of the newest stay. The snapshot in `name` always does."},
		}},
		guest.SteeringOption("node", "Which of several guests with one name is meant. A rollback by name refuses a guest on another node, unless HA manages it."),
		guest.SteeringOption("allow", "The hazards of a rollback to accept. `restart` stops a running guest at once and starts it again. "+
			"`rename` brings back another name. `break_mounts` rolls back a volume that another guest owns or uses. "+
			"`pending_deletes` lets PVE destroy a volume whose deletion is pending."),
		{Name: "vmid", Aliases: []string{"hostname"}, Type: option.String, Refuse: "use `guest`, which takes a name or a VMID"},
		{Name: "retention", Aliases: []string{"keep"}, Type: option.String, Refuse: "use `retain: {prefix: ..., keep: ...}`"},
		{Name: "force", Type: option.String, Refuse: "a snapshot is never taken anew; use `state: absent` first"},
	},
	Returns: slices.Concat([]module.Return{
		{Name: "snapshots", Type: "list", Doc: "The names of all the guest's snapshots, oldest first.", Sample: []string{"pre-upgrade"}},
		{Name: "status", Type: "str", Doc: "The guest's state: running, stopped, paused or absent.", Sample: "running"},
	}, guest.EitherReturns),
	Examples: examples,
	Prepare:  prepare,
}

// A snapshotTask is the module with valid arguments.
type snapshotTask struct{ args option.Values }

func prepare(args option.Values) (module.Task, error) {
	var problems option.Problems
	name, state := args.Str("name"), args.Str("state")
	if name == "current" {
		problems.Addf("name", "PVE keeps `current` for the guest as it is now; choose another name")
	}
	if args.Str("description") == "0" {
		problems.Addf("description", "is 0, which PVE takes for none; write more")
	}
	idle := map[string][]string{task.Absent: {"retain"}, rollback: {"description", "vmstate", "retain"}}
	for _, given := range idle[state] {
		if args.Has(given) && (given != "vmstate" || args.Bool(given)) {
			problems.Addf(given, "has no effect with `state: %s`; remove it", state)
		}
	}
	if prefix := task.Known(args.Sub("retain").Str("prefix")); task.Known(name) != "" && !strings.HasPrefix(name, prefix) {
		problems.Addf("retain.prefix", "the name %s does not start with %s, so its series would never be thinned; correct one of the two", name, prefix)
	}
	return snapshotTask{args}, problems.Err()
}

// Links implements module.Task.
func (t snapshotTask) Links() module.Links { return t.linksOf(nil, nil) }

// linksOf returns the task's links, given its guest and the snapshots that `retain` deletes if a plan has found those.
func (t snapshotTask) linksOf(g *model.State, thinned []string) module.Links {
	own, others := kinds.Links(t.args, g)
	name, all := t.args.Str("name"), slices.Concat(own, others)
	links := module.Links{
		Label:   "snapshot " + t.args.Str("guest") + "/" + name,
		Manages: module.NamedParts(own, module.Snapshot, name), Provides: module.NamedParts(others, module.Snapshot, name),
	}
	links.TakesAway, links.Forbids = module.NamedParts(all, module.Snapshot, thinned...), map[module.Link]string{}
	for _, link := range module.NamedParts(own, module.Snapshot, thinned...) {
		links.Forbids[link] = "whose `retain` deletes that snapshot; take this entry out, or raise `retain.keep`"
	}
	switch t.args.Str("state") {
	case task.Absent:
		links.Uses, links.Removes = all, true
		return links
	case rollback:
		for _, link := range module.Parts(own, module.Whole, module.Config) {
			links.Forbids[link] = "which would undo it on every run; leave the rollback to a run of its own"
		}
	}
	links.Needs, links.Provides = module.Parts(all, module.Whole, module.Config), append(links.Provides, module.Parts(all, module.Snapshot)...)
	return links
}

// Run implements module.Task.
func (t snapshotTask) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	p := &planner{args: t.args, name: t.args.Str("name")}
	result, g, err := kinds.Run(ctx, env, t.args, p.plan)
	if err != nil {
		p.planned = p.listed
	}
	result.Links, result.Facts["snapshots"] = new(t.linksOf(g, p.thinned)), names(p.planned)
	if env.Check && g != nil && p.isTaken {
		result.Prediction = cluster.PredictSnapshot(g.Guest, p.name)
	}
	switch {
	case g == nil:
		result.Facts["status"] = string(model.Absent)
	case g.Assumed:
		result.Facts["status"] = option.Unknown
	default:
		result.Facts["status"] = string(g.Status)
	}
	return result, err
}
