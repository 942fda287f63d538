// Command collection is the program that the Ansible collection ships: every module, and no command line.
// The command line's parser uses reflection, which keeps the linker from dropping unused methods,
// and five such programs would not fit into Galaxy's limit.
package main

import (
	"fmt"
	"os"

	"idem.pve/internal/ansible"
	"idem.pve/internal/registry"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "This program takes one file of arguments from Ansible. The command line is idem-pve.")
		os.Exit(1)
	}
	os.Exit(ansible.Main(registry.Callable, os.Args[1]))
}
