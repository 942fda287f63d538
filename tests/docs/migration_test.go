package docs_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/yuin/goldmark/ast"
	table "github.com/yuin/goldmark/extension/ast"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// In a migration table, the second column is headed by our module and holds its option paths as code, some with
// ": value". A cell that begins with "`path`: " lists what is inside that path, and "the same" repeats the first cell.
func TestMigrationTablesNameOurOptions(t *testing.T) {
	for name, want := range map[string][]string{
		"docs/from-community-proxmox.md": {"*", "vm", "container", "disk", "vm", "file", "snapshot", "backup", "guest_info", "vm", "vm"},
		"docs/from-terraform.md":         {"*", "vm", "container", "file", "vm", "guest_info", "*", "vm", "container"},
	} {
		t.Run(name, func(t *testing.T) {
			modules, unknown := checkTables(read(t, name))
			assert.Equal(t, want, modules, "the tables that were checked")
			assert.Empty(t, unknown)
		})
	}
}

func TestUnknownOptionsAreFound(t *testing.T) {
	_, unknown := checkTables(parse("| Theirs | `idem.pve.vm` |\n|-|-|\n" +
		"| `cores`, `corse`, `force` | the same |\n" +
		"| `nic`: `tag`, `vlan` | `networks.net0`: the same |\n" +
		"| `x` | `disks.virtio0`: `size`, `ssd` |\n" +
		"| `x` | `disks.scsi99`, `state: started`, `state: paused`, `allow: [restart]`, `allow: [all]` |\n"))
	assert.Equal(t, []string{"corse", "force", "networks.net0.vlan", "disks.virtio0.ssd", "disks.scsi99", "state: paused", "allow: [all]"}, unknown)
}

func checkTables(p page) (modules, unknown []string) {
	for _, t := range all[*table.Table](p.tree) {
		header := all[*table.TableCell](t.FirstChild())
		if len(header) < 2 || !strings.HasPrefix(p.plain(header[1]), collection) {
			continue
		}
		name, options := p.plain(header[1]), module.Connection
		if m := findModule(name); m != nil {
			options = m.AllOptions()
		}
		modules = append(modules, strings.TrimPrefix(name, collection))
		for _, row := range all[*table.TableRow](t) {
			cells := all[*table.TableCell](row)
			parent, names := p.names(cells[1])
			if strings.HasSuffix(p.plain(cells[1]), "the same") {
				_, names = p.names(cells[0])
			}
			for _, name := range names {
				if path := option.Join(parent, name); !exists(options, path) {
					unknown = append(unknown, path)
				}
			}
		}
	}
	return modules, unknown
}

// names returns the code in a cell, and apart from it the path that the cell begins with.
func (p page) names(cell ast.Node) (parent string, names []string) {
	for _, code := range all[*ast.CodeSpan](cell) {
		names = append(names, p.plain(code))
	}
	if len(names) > 0 && strings.HasPrefix(p.plain(cell), names[0]+": ") {
		return names[0], names[1:]
	}
	return "", names
}

// exists reports whether the path is an option's, and any value after it is among that option's choices.
func exists(options option.Table, text string) bool {
	path, value, _ := strings.Cut(text, ": ")
	var row *option.Option
	slot := ""
	for name := range strings.SplitSeq(path, ".") {
		if row != nil && len(row.Slots) > 0 && slot == "" {
			if slot, _, _ = row.Slot(name); slot == "" {
				return false
			}
			continue
		}
		if row = options.Find(name); row == nil || row.Refuse != "" || slot != "" && !row.In(slot) {
			return false
		}
		options, slot = row.Fields, ""
	}
	return value == "" || len(row.Enum) == 0 || slices.Contains(row.Enum, strings.Trim(value, "[]"))
}
