// Command pve-vm is the vm module, for Ansible and on the command line.
package main

import (
	"os"

	"idem.pve/internal/cli"
	"idem.pve/internal/vm"
)

func main() { os.Exit(cli.Main("pve-vm", vm.Module)) }
