// Package registry lists the modules. To add one, name it here and run `make docs`, which writes its
// action plugin, stub, reference page and program.
package registry

import (
	"slices"

	"idem.pve/internal/backup"
	"idem.pve/internal/container"
	"idem.pve/internal/disk"
	"idem.pve/internal/file"
	"idem.pve/internal/guestinfo"
	"idem.pve/internal/inventory"
	"idem.pve/internal/module"
	"idem.pve/internal/sitemodule"
	"idem.pve/internal/snapshot"
	"idem.pve/internal/vm"
)

// Resources are the modules that converge one thing in PVE. Each is a command of idem-pve and a kind of entry
// in a site. Each also has a program of its own, pve-NAME, which takes Module from the package internal/NAME.
var Resources = []*module.Module{
	vm.Module,
	container.Module,
	disk.Module,
	file.Module,
	snapshot.Module,
	backup.Module,
}

// ansibleOnly are the modules that only a playbook calls. One that runs other modules is made from Resources.
var ansibleOnly = []*module.Module{
	guestinfo.Module,
	sitemodule.New(Resources),
}

// All are the modules of the collection.
var All = slices.Concat(Resources, ansibleOnly)

// Callable is all that the collection's plugins may ask of the program.
var Callable = append(slices.Clip(All), inventory.Module)
