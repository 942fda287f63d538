package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/manual"
	"idem.pve/internal/option"
	"idem.pve/internal/registry"
	"idem.pve/tests/locate"
)

var modules = registry.All

// collection generates the files in a folder from which Ansible can load them as idem.pve.
func collection(t *testing.T) (root string, command func(name string, args ...string) *exec.Cmd) {
	root = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "galaxy.yml"), nil, 0o644))
	require.NoError(t, run(root, modules, false))
	utils := filepath.Join("collection", "plugins", "plugin_utils") // the action plugins import these
	require.NoError(t, os.CopyFS(filepath.Join(root, utils), os.DirFS(filepath.Join(locate.Root(), utils))))
	path := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(path, "ansible_collections", "idem", "pve"), os.DirFS(filepath.Join(root, "collection"))))
	return root, func(name string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), locate.Program(t, name), args...)
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "ANSIBLE_COLLECTIONS_PATH="+path, "LC_ALL=C.UTF-8", "NO_COLOR=1")
		return cmd
	}
}

func TestCheckFailsWhenStale(t *testing.T) {
	root, _ := collection(t)
	require.NoError(t, run(root, modules, true))

	require.NoError(t, os.WriteFile(filepath.Join(root, "docs", "reference", "vm.md"), []byte("old"), 0o644))
	require.ErrorContains(t, run(root, modules, true), "stale: docs/reference/vm.md;")
	require.NoError(t, run(root, modules, false))
	require.NoError(t, run(root, modules, true))

	require.ErrorContains(t, run(root, modules[:3], true), "collection/plugins/modules/file.py")
}

type shownOption struct{ Suboptions map[string]shownOption }

func assertShown(t *testing.T, table option.Table, shown map[string]shownOption) {
	assert.Len(t, shown, len(manual.Rows(table)))
	for _, o := range manual.Rows(table) {
		require.Contains(t, shown, o.Name)
		assertShown(t, o.Fields, shown[o.Name].Suboptions)
	}
}

func TestAnsibleDocShowsEveryOption(t *testing.T) {
	_, command := collection(t)
	args := []string{"--json"}
	for _, m := range modules {
		args = append(args, "idem.pve."+m.Name)
	}
	out, err := command("ansible-doc", args...).Output()
	require.NoError(t, err)
	var docs map[string]struct {
		Doc      struct{ Options map[string]shownOption }
		Examples string
		Return   map[string]any
	}
	require.NoError(t, json.Unmarshal(out, &docs))
	for _, m := range modules {
		doc := docs["idem.pve."+m.Name]
		assertShown(t, m.AllOptions(), doc.Doc.Options)
		assert.Contains(t, doc.Examples, "idem.pve."+m.Name)
		assert.Len(t, doc.Return, len(allReturns(m)))
	}
}

func TestAnsibleLintReportsMistakesAlone(t *testing.T) {
	valid := []string{
		`{name: web, Cores: "2", memory: 2G, onboot: "yes", tags: "a,b", agent: true, ostype: L26, boot: [scsi0], clone: base, migrate: true}`,
		`{vmid: 100, cores: "{{ n }}", state: "{{ s }}", cloud_init: {ciuser: me, ipconfig: {ipconfig0: ip=dhcp}}, extra: {new: 1}}`,
		`{name: web, disks: {scsi0: "local-lvm:8,ssd=1", SCSI1: {import-from: x, discard: on}}, networks: "{{ nets }}"}`,
		`{name: web, disks: [{slot: scsi0, from: {guest: a, slot: scsi1}}, {slot: scsi1, size: 8}]}`,
	}
	mistakes := map[string]string{
		"corse":            `{name: web, corse: 2}`,
		"disks.scsi0.sise": `{name: web, disks: {scsi0: {storage: "{{ s }}", sise: 8G}}}`,
		"disks.sizz":       `{name: web, disks: [{slot: scsi0, sizz: 8G}]}`,
		"disks.scis0":      `{name: web, disks: {scis0: {size: 8G}}}`,
		"booted":           `{name: web, state: booted}`,
		"argument 'cores'": `{name: web, cores: many}`,
	}
	tasks := valid
	for _, args := range mistakes {
		tasks = append(tasks, args)
	}
	_, command := collection(t)
	lint := command("ansible-lint", "--offline", "--skip-list", "name,yaml", "--format", "codeclimate", "play.yml")
	play := "- hosts: localhost\n  tasks:\n    - idem.pve.vm: " + strings.Join(tasks, "\n    - idem.pve.vm: ") + "\n"
	require.NoError(t, os.WriteFile(filepath.Join(lint.Dir, "play.yml"), []byte(play), 0o644))
	out, _ := lint.Output() // the findings decide, and they may count as warnings only
	var findings []any
	require.NoError(t, json.Unmarshal(out, &findings), string(out))
	assert.Len(t, findings, len(mistakes), string(out))
	for want := range mistakes {
		assert.Contains(t, strings.ReplaceAll(string(out), `\u0027`, "'"), want)
	}
}
