// Package container is the module for LXC containers: their options, and the rules that only they have.
package container

import (
	_ "embed"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest"
	"idem.pve/internal/module"
	"idem.pve/internal/volume"
)

// Kind describes containers to the code that plans for any guest.
var Kind = &guest.Kind{
	Type: cluster.LXC, Config: guest.WithStates(configOptions), Volumes: volume.Mounts, Foreign: foreignOptions,
	Complete: nameInterface, Hot: hot, Review: review, RootOnly: rootOnlyFeatures,
}

//go:embed examples.yml
var examples string

// Module is the `container` module.
var Module = Kind.Module(module.Module{
	Name:    "container",
	Summary: "Manage a Proxmox VE container",
	Description: []string{
		"Creates, clones, changes, starts, stops, migrates or removes one LXC container, found by name or VMID on any node.",
		"Only the options that the task names are managed, also inside a property string. A second run changes nothing, " +
			"and no container or volume is ever recreated or shrunk to match.",
		"A new container is unprivileged unless the task says otherwise.",
	},
	Examples: examples,
})
