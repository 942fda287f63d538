// Package container is the module for LXC containers: their options, and the rules that only they have.
package container

import (
	_ "embed"

	"idem.pve/internal/guest"
	"idem.pve/internal/guest/firewall"
	"idem.pve/internal/guest/ha"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/pool"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/volume"
)

// Kind describes containers to the code that plans for any guest.
var Kind = guest.NewKind(guest.Kind{
	Name: "container", SampleSlot: "mp0", CompleteExport: completeExport,
	Schema: task.Schema{Traits: &traits, Config: task.WithStates(configOptions), VolumeOptions: volume.Mounts, Foreign: foreignOptions},
	Rules: plan.Rules{
		Aspects:  []plan.Aspect{pool.Aspect{}, rawLines{}, firewall.Aspect{}, ha.Aspect{}},
		Complete: nameInterface, Hot: hot, Review: review, RootOnly: rootOnlyFeatures, Needs: needs,
		CreateFrom: "ostemplate", BeforeCreate: beforeCreate, WaitsForCreation: waitsForCreation, CreationDefaults: creationDefaults,
		BeforeRestore: beforeRestore,
	},
})

//go:embed examples.yml
var examples string

// Module is the `container` module.
var Module = Kind.Module(module.Module{
	Summary: "Manage a Proxmox VE container",
	Description: []string{
		"Creates, clones, restores, changes, starts, stops, migrates or removes one LXC container, found by name or VMID on any node.",
		"Only the options that the task names are managed, also inside a property string. A second run changes nothing, " +
			"and no container or volume is ever recreated or shrunk to match.",
		"A new container is unprivileged unless the task says otherwise.",
	},
	Examples: examples,
})
