package collection

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/file"
	"idem.pve/internal/guestinfo"
	"idem.pve/internal/option"
	"idem.pve/internal/registry"
	"idem.pve/tests/realansible"
)

var modules = registry.All

// page is a module as `ansible-doc --json` shows it.
type page struct {
	Doc      struct{ Options map[string]optionDoc }
	Examples string
	Return   map[string]any
}

type optionDoc struct {
	Description any
	Suboptions  map[string]optionDoc
}

func readPage(t *testing.T, ansible realansible.Ansible, name string) page {
	t.Helper()
	var pages map[string]page
	// A warning would come before the JSON and spoil it, as it should.
	text := run(t, ansible, "ansible-doc", "--json", "idem.pve."+name).Output
	require.NoError(t, json.Unmarshal([]byte(text), &pages), "%.500s", text)
	return pages["idem.pve."+name]
}

func TestAnsibleDocShowsEverything(t *testing.T) {
	t.Parallel()
	onCores(t, oldest, func(t *testing.T, core string) {
		ansible := stagedAnsible(t, core)
		list := run(t, ansible, "ansible-doc", "--list", "idem.pve").Output
		assert.Len(t, strings.Split(strings.TrimSpace(list), "\n"), len(modules), list)

		for _, m := range modules {
			page := readPage(t, ansible, m.Name)
			text := run(t, ansible, "ansible-doc", "idem.pve."+m.Name).Output
			assertDocumented(t, m.Name, m.AllOptions(), page.Doc.Options)
			assert.Equal(t, strings.TrimSpace(m.Examples), strings.TrimSpace(page.Examples))
			assert.Contains(t, page.Return, "steps")
			for _, value := range m.Returns {
				assert.Contains(t, page.Return, value.Name)
			}
			for _, part := range []string{"api_token_secret", "EXAMPLES", "RETURN VALUES"} {
				assert.Contains(t, text, part)
			}
			assert.NotContains(t, text, "[WARNING]")
		}
	})
}

func assertDocumented(t *testing.T, path string, table option.Table, shown map[string]optionDoc) {
	t.Helper()
	for _, row := range table {
		if row.Documented() && assert.NotEmpty(t, shown[row.Name].Description, "%s.%s", path, row.Name) {
			assertDocumented(t, path+"."+row.Name, row.Fields, shown[row.Name].Suboptions)
		}
	}
}

func TestExamplesRun(t *testing.T) {
	t.Parallel()
	for _, m := range modules {
		t.Run(m.Name, func(t *testing.T) {
			sim := simulator(t)
			ansible := with(stagedAnsible(t, usual), sim.Environ()...)
			examples := readPage(t, ansible, m.Name).Examples
			require.NotContains(t, examples, "://", "an example takes its URL from a variable, so that tests stay on loopback")

			var tasks []map[string]any
			if m == file.Module { // so that each example has something to do
				tasks = []map[string]any{
					{"idem.pve.file": "storage=local name=old-installer.iso url={{ iso_url }}"},
					{"idem.pve.file": "storage=local name=debian-12-standard_12.7-1_amd64.tar.zst state=absent"},
				}
			}
			tasks = append(tasks, map[string]any{"import_tasks": writeFile(t, filepath.Join(ansible.Dir, "examples.yml"), examples)})
			writeFile(t, filepath.Join(ansible.Dir, "user.yml"), "#cloud-config\n")
			sums := sha256Of(t, sim.FileURL("netinst.iso")) + "  netinst.iso\n"
			mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, sums) }))
			defer mirror.Close()
			playbook := writeJSON(t, filepath.Join(ansible.Dir, "play.yml"), []map[string]any{{
				"hosts": "localhost", "gather_facts": false, "tasks": tasks,
				"vars": map[string]any{
					"image_url":      sim.FileURL("cloud.qcow2"),
					"iso_url":        sim.FileURL("netinst.iso"),
					"sha256sums_url": mirror.URL + "/SHA256SUMS",
					"guests":         []any{map[string]any{"vm": map[string]any{"name": "db"}}},
				},
			}})

			result := run(t, ansible, "ansible-playbook", playbook)
			assert.Len(t, result.Tasks, len(tasks)-1+strings.Count(examples, " idem.pve."))
			for _, task := range result.Tasks {
				assert.Equal(t, m != guestinfo.Module, len(task.Steps) > 0, "whether %q took steps", task.Name)
			}
		})
	}
}

func sha256Of(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return fmt.Sprintf("%x", sha256.Sum256(body))
}
