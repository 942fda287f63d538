// Command pve-container is the container module, for Ansible and on the command line.
package main

import (
	"os"

	"idem.pve/internal/cli"
	"idem.pve/internal/container"
)

func main() { os.Exit(cli.Main("pve-container", container.Module)) }
