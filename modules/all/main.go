// Command idem-pve is the four modules in one program, which also converges a whole site.
package main

import (
	"os"

	"idem.pve/internal/cli"
	"idem.pve/internal/container"
	"idem.pve/internal/disk"
	"idem.pve/internal/file"
	"idem.pve/internal/vm"
)

func main() { os.Exit(cli.Main("idem-pve", vm.Module, container.Module, disk.Module, file.Module)) }
