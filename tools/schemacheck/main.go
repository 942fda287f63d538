// Schemacheck compares the option tables of the vm and container modules with PVE's API schema.
//
//	go run ./tools/schemacheck SCHEMA
//
// SCHEMA is a node's /usr/share/pve-docs/api-viewer/apidata.js, or JSON of the form {"paths": {PATH: {METHOD: ...}}}.
// It lists each difference with its reason, and exits with 1 if one has none or if a reason is no longer needed.
package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"idem.pve/internal/container"
	"idem.pve/internal/guest"
	"idem.pve/internal/option"
	"idem.pve/internal/vm"
)

// A subject is an option table and the API call whose parameters it must cover.
type subject struct {
	name         string
	options      option.Table
	method, path string
}

var subjects = []subject{
	{"vm", markLocal(vm.Module.Options, vm.Kind), "POST", "/nodes/{node}/qemu/{vmid}/config"},
	{"container", markLocal(container.Module.Options, container.Kind), "POST", "/nodes/{node}/lxc"},
}

// markLocal sets apart the options that steer the task, such as state and clone, from those of the guest's config.
func markLocal(rows option.Table, kind *guest.Kind) option.Table {
	rows = slices.Clone(rows)
	for i, o := range rows {
		if kind.Config.Find(o.Name) == nil && kind.VolumeOptions.Find(o.Name) == nil {
			rows[i].Local = true
		}
	}
	return rows
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: schemacheck SCHEMA\nSCHEMA is a PVE node's /usr/share/pve-docs/api-viewer/apidata.js")
		os.Exit(2)
	}
	clean, err := check(os.Stdout, os.Args[1], subjects, exceptions)
	if err != nil {
		fmt.Fprintln(os.Stderr, "schemacheck:", err)
		os.Exit(2)
	}
	if !clean {
		os.Exit(1)
	}
}

// check prints the report, and says whether the exceptions are just those that the differences need.
func check(out io.Writer, file string, subjects []subject, exceptions []exception) (bool, error) {
	routes, err := loadSchema(file)
	if err != nil {
		return false, err
	}
	var c comparison
	for _, s := range subjects {
		parameters := routes[s.path][s.method].Parameters.Properties
		if len(parameters) == 0 {
			return false, fmt.Errorf("%s does not describe %s %s; give the schema of PVE's whole API", file, s.method, s.path)
		}
		c.table(s.name, s.options, parameters)
	}
	unexplained, stale := 0, c.explain(exceptions)
	c.explain(formerExceptions)
	for _, d := range c.differences {
		if d.reason == "" {
			unexplained++
			fmt.Fprintf(out, "UNEXPLAINED %s: %s: %s\n", d.path, d.aspect, d.detail)
		} else {
			fmt.Fprintf(out, "%s: %s: %s (%s)\n", d.path, d.aspect, d.detail, d.reason)
		}
	}
	for _, e := range stale {
		fmt.Fprintf(out, "STALE %s: %s: no longer differs; remove the exception\n", e.path, e.aspect)
	}
	fmt.Fprintf(out, "%d keys compared: %d differences, %d unexplained, %d stale exceptions\n",
		len(c.seen), len(c.differences), unexplained, len(stale))
	return unexplained == 0 && len(stale) == 0, nil
}
