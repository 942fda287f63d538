// Command pve-file is the file module, for Ansible and on the command line.
package main

import (
	"os"

	"idem.pve/internal/cli"
	"idem.pve/internal/file"
)

func main() { os.Exit(cli.Main("pve-file", file.Module)) }
