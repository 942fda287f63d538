// Command gendocs writes what follows from the registry and the option tables: the collection's stubs, action plugins
// and action group, the option reference, and the main package of each pve-NAME.
// Run it in the repository's root. With --check it writes nothing, and fails if a file is stale.
package main

import (
	"flag"
	"fmt"
	"os"

	"idem.pve/internal/registry"
)

func main() {
	check := flag.Bool("check", false, "write nothing, and fail if a file is stale")
	flag.Parse()
	if err := run(".", registry.All, *check); err != nil {
		fmt.Fprintln(os.Stderr, "gendocs:", err)
		os.Exit(1)
	}
}
