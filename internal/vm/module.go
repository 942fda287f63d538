// Package vm is the module for QEMU virtual machines: their options, and the rules that only they have.
package vm

import (
	_ "embed"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest"
	"idem.pve/internal/module"
	"idem.pve/internal/volume"
)

// Kind describes VMs to the code that plans for any guest.
var Kind = &guest.Kind{
	Type: cluster.QEMU, Config: guest.WithStates(configOptions), Volumes: volume.Drives, Foreign: foreignOptions,
	Complete: complete, Hot: hot, Review: review,
}

//go:embed examples.yml
var examples string

// Module is the `vm` module.
var Module = Kind.Module(module.Module{
	Name:    "vm",
	Summary: "Manage a Proxmox VE virtual machine",
	Description: []string{
		"Creates, clones, changes, starts, stops, migrates or removes one QEMU virtual machine, found by name or VMID on any node.",
		"Only the options that the task names are managed, also inside a property string. A second run changes nothing, " +
			"and no VM or disk is ever recreated or shrunk to match.",
		"A change that a running VM cannot take on is written and returned in `pending`; `allow: [restart]` applies it at once.",
	},
	Examples: examples,
})
