// Package disk is the module for one slot of an existing guest: a VM's drive or a container's mount.
// It plans with the same code as the guests' own `disks` and `mounts`.
package disk

import (
	"context"
	_ "embed"
	"slices"
	"strings"

	"idem.pve/internal/container"
	"idem.pve/internal/guest"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/vm"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
)

var entryOptions = volume.AnyFields()

//go:embed examples.yml
var examples string

// Module is the `disk` module.
var Module = &module.Module{
	Name:    "disk",
	Summary: "Manage one disk of a Proxmox VE virtual machine, or one mount point of a container",
	Description: []string{
		"Allocates, imports, attaches, changes, grows, moves, detaches or destroys the volume in one slot of an existing guest.",
		"It takes the options of one entry of a VM's `disks` or a container's `mounts`. The guest's other slots stay as they are.",
	},
	Options: slices.Concat(option.Table{
		{Name: "guest", Type: option.ID, Required: true, Doc: "The VM or container, by name or VMID."},
		{Name: "slot", Type: option.String, Required: true, Doc: "The slot, such as scsi1, efidisk0, mp0, rootfs or unused0."},
	}, entryOptions, option.Table{
		{Name: "protection", Type: option.Bool,
			Doc: "The guest's protection. On a protected guest, true lifts it for a harmless edit and puts it back; only false lets a volume be destroyed."},
	}, task.Steering),
	Returns:  guest.SlotReturns,
	Examples: examples,
	Prepare:  prepare,
}

// A slotTask is the slot as each type of guest that has it would see it. Both have unusedN.
type slotTask struct {
	args  option.Values
	kinds guest.Either
	tasks []module.Task
}

func prepare(args option.Values) (module.Task, error) {
	var problems option.Problems
	t, slot := &slotTask{args: args}, strings.ToLower(args.Str("slot"))
	for _, kind := range []*guest.Kind{vm.Kind, container.Kind} {
		if _, row := kind.VolumeOptions.Locate(slot); row != nil {
			read, err := kind.ReadSlot(args, slot, entry(args, row.Fields, slot, &problems))
			problems.Add(err)
			t.kinds, t.tasks = append(t.kinds, kind), append(t.tasks, kind.Bind(read))
		}
	}
	if t.kinds == nil {
		problems.Addf("slot", "%q is no slot; a VM has %s, and a container rootfs and %s",
			slot, volume.Drives.Find("disks").SlotNames(), volume.Mounts.Find("mounts").SlotNames())
	}
	return t, problems.Err()
}

// entry picks the slot's own options from the arguments.
func entry(args option.Values, fields option.Table, slot string, problems *option.Problems) option.Values {
	values := option.Values{}
	for _, name := range idem.Keys(args) {
		row := entryOptions.Find(name)
		switch field := fields.Find(name); {
		case row == nil || !args.Has(name), name == "state" && args.Str(name) == volume.Present:
		case field == nil || !field.In(slot):
			problems.Addf(name, "has no effect on %s, only on %s; remove it or use such a slot", option.SlotPrefix(slot), strings.Join(row.Only, ", "))
		default:
			values[name] = args[name]
		}
	}
	problems.NoCommas(fields, "", values)
	return values
}

func (t *slotTask) Links() module.Links {
	links := t.tasks[0].Links()
	for _, other := range t.tasks[1:] {
		links.Needs = append(links.Needs, other.Links().Needs...)
	}
	return links
}

func (t *slotTask) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	if len(t.kinds) == 1 {
		return t.tasks[0].Run(ctx, env)
	}
	g, err := t.kinds.Identify(ctx, env, t.args)
	if err != nil {
		return module.Result{}, err
	}
	return t.tasks[slices.IndexFunc(t.kinds, func(kind *guest.Kind) bool { return kind.Traits.Type == g.Type })].Run(ctx, env)
}

// Tolerate implements module.Tolerant.
func (t *slotTask) Tolerate(fault *option.Error) bool {
	return len(t.tasks) > 0 && !slices.ContainsFunc(t.tasks, func(task module.Task) bool {
		tolerant, ok := task.(module.Tolerant)
		return !ok || !tolerant.Tolerate(fault)
	})
}
