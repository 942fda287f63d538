// Command gendocs writes the collection's module stubs and the option reference from the option tables.
// Run it in the repository's root. With --check it writes nothing, and fails if a file is stale.
package main

import (
	"flag"
	"fmt"
	"os"

	"idem.pve/internal/container"
	"idem.pve/internal/disk"
	"idem.pve/internal/file"
	"idem.pve/internal/module"
	"idem.pve/internal/vm"
)

var modules = []*module.Module{vm.Module, container.Module, disk.Module, file.Module}

func main() {
	check := flag.Bool("check", false, "write nothing, and fail if a file is stale")
	flag.Parse()
	if err := run(".", modules, *check); err != nil {
		fmt.Fprintln(os.Stderr, "gendocs:", err)
		os.Exit(1)
	}
}
