// Package vm is the module for QEMU virtual machines: their options, and the rules that only they have.
package vm

import (
	_ "embed"

	"idem.pve/internal/guest"
	"idem.pve/internal/guest/firewall"
	"idem.pve/internal/guest/ha"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/pool"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
)

// Kind describes VMs to the code that plans for any guest.
var Kind = guest.NewKind(guest.Kind{
	Name: "vm", SampleSlot: "scsi0", CheckTask: checkTask, CompleteExport: completeExport,
	Schema: task.Schema{
		Traits: &traits, Config: task.WithStates(configOptions), VolumeOptions: volume.Drives, Foreign: foreignOptions, Snippets: snippets,
		CloneOptions: option.Table{{Name: "format", Type: option.String, Enum: []string{"raw", "qcow2", "vmdk"},
			Doc: "The format of a full clone's disks on file storage."}},
	},
	Rules: plan.Rules{
		Aspects:  []plan.Aspect{pool.Aspect{}, firewall.Aspect{}, ha.Aspect{}},
		Complete: complete, Hot: hot, Review: review, Needs: needs, Unread: unreadCloudInit, FinishCreation: addUUID,
		Editors:       map[string]func(*plan.Builder, *task.Setting) (plan.Edit, bool){passwordKey: passwordEdit},
		ImpliedVolume: cloudInitDrive,
		StaysPlugged:  bootsFrom, SideEffects: bootSideEffect, LaterKeys: laterKeys,
		BeforeCreate: beforeCreate, CreationDefaults: creationDefaults,
		BeforeRestore: beforeRestore,
	},
})

func checkTask(t *task.Task, problems *option.Problems) {
	t.AddsCloudInitDrive = t.Args.Sub("cloud_init").Has("storage")
	checkPassword(t, problems)
}

//go:embed examples.yml
var examples string

// Module is the `vm` module.
var Module = Kind.Module(module.Module{
	Summary: "Manage a Proxmox VE virtual machine",
	Description: []string{
		"Creates, clones, restores, changes, starts, stops, migrates or removes one QEMU virtual machine, found by name or VMID on any node.",
		"Only the options that the task names are managed, also inside a property string. A second run changes nothing, " +
			"and no VM or disk is ever recreated or shrunk to match.",
		"A change that a running VM cannot take on is written and returned in `pending`; `allow: [restart]` applies it at once.",
	},
	Examples: examples,
})
