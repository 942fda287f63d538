// Command idem-pve is the command line for every kind of resource, and for a whole site.
package main

import (
	"os"

	"idem.pve/internal/cli"
	"idem.pve/internal/registry"
)

func main() { os.Exit(cli.Main("idem-pve", registry.Callable...)) }
