// Command pve-disk is the disk module, for Ansible and on the command line.
package main

import (
	"os"

	"idem.pve/internal/cli"
	"idem.pve/internal/disk"
)

func main() { os.Exit(cli.Main("pve-disk", disk.Module)) }
