package collection

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A grant is one privilege on one ACL path.
type grant struct{ path, privilege string }

// documentedGrants reads the rows of the manual's page on privileges whose first cell matches a pattern.
func documentedGrants(t *testing.T, pattern string) (grants []grant) {
	t.Helper()
	page := readFile(t, filepath.Join(locate.Root(), "docs", "privileges.md"))
	for _, row := range regexp.MustCompile("(?m)^\\| (?:"+pattern+") \\| `(/.*?)` \\| (.*) \\|$").FindAllStringSubmatch(page, -1) {
		for privilege := range strings.FieldsSeq(row[2]) {
			grants = append(grants, grant{row[1], strings.Trim(privilege, "`")})
		}
	}
	require.NotEmpty(t, grants)
	return grants
}

func granted(c *moduletest.Cluster, name string, grants []grant) *moduletest.Cluster {
	byPath := map[string]string{}
	for _, g := range grants {
		byPath[g.path] = strings.TrimPrefix(byPath[g.path]+","+g.privilege, ",")
	}
	return c.AsToken(name, byPath)
}

func without(grants []grant, i int) []grant { return slices.Delete(slices.Clone(grants), i, i+1) }

func clusterWithTemplate(t *testing.T) *moduletest.Cluster {
	t.Helper()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/qemu", "vmid=900", "name=cloud-template", "scsi0=local-lvm:8", "ide2=local-lvm:cloudinit", "net0=virtio,bridge=vmbr0")
	c.Do("POST", "/nodes/pve1/qemu/900/template")
	return c
}

func TestTheRecipeBuildsAFleetAndReachesItByTag(t *testing.T) {
	t.Parallel()
	onCores(t, usual, func(t *testing.T, core string) {
		role := documentedGrants(t, "job 15")
		c := granted(clusterWithTemplate(t), "small", role)
		ansible := loggedIn(t, core, c)
		ansible.WorkDir = t.TempDir()
		require.NoError(t, os.CopyFS(ansible.WorkDir, os.DirFS(filepath.Join(locate.Root(), "examples", "jobs", "15-inventory"))))
		args := []string{"-i", "inventory", "playbook.yml"}

		preview := run(t, ansible, "ansible-playbook", append(args, "--check")...)
		assert.Empty(t, c.Writes())
		first := run(t, ansible, "ansible-playbook", args...)
		assert.Len(t, preview.Tasks[0].Steps, len(first.Tasks[0].Steps))
		assert.NotContains(t, first.Output, "WARNING")
		memory := map[string]string{}
		for _, g := range c.Guests()[1:] {
			memory[g.Name] = c.Config(g.VMID)["memory"]
			assert.True(t, g.Running, g.Name)
			reached := fmt.Sprintf("%s is guest %d at 192.0.2.1%c", g.Name, g.VMID, g.Name[len(g.Name)-1])
			assert.Equal(t, g.Name != "db-1", strings.Contains(first.Output, reached), first.Output)
		}
		assert.Equal(t, map[string]string{"web-1": "2048", "web-2": "2048", "db-1": "8192"}, memory)
		assert.Len(t, first.Tasks, 3, "the site, and the two web servers")

		c.ResetRequests()
		assert.False(t, run(t, ansible, "ansible-playbook", args...).Tasks[0].Changed)
		assert.Empty(t, c.Writes())

		rendered := filepath.Join(ansible.Dir, "entry.json")
		run(t, ansible, "ansible", "-i", "inventory", "localhost", "-m", "copy", "-a", `content="{{ hostvars['db-1'].guest | to_json }}" dest=`+rendered)
		var entry any
		require.NoError(t, json.Unmarshal([]byte(readFile(t, rendered)), &entry))
		site := moduletest.Task{Module: "site", Args: map[string]any{"entries": []any{entry}}}
		for i, g := range role {
			assert.Contains(t, granted(clusterWithTemplate(t), "less", without(role, i)).Run(site, false).Text("msg"), g.privilege)
		}
	})
}

func TestTheRoleForReadingGuestsIsTheSmallest(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/pools", "poolid=prod")
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "pool=prod", "agent=1", "net0=virtio,bridge=vmbr0", "start=1")
	c.AddSnapshot(100, "one")
	c.AddBackup(100, "local", 0, "")
	role, task := documentedGrants(t, "guests, .*?|`pool`|`addresses`.*?|`backups`"), moduletest.Parse("guest_info: {details: [config, addresses, snapshots, backups]}")
	all := c.Settled(task)
	assert.Equal(t, all, granted(c, "reader", role).Settled(task))
	for i, g := range role {
		assert.NotEqual(t, all["guests"], granted(c, fmt.Sprintf("less%d-", i), without(role, i)).Run(task, false)["guests"], "%v is not needed", g)
	}
	confined := granted(c, "tenant", []grant{{"/pool/prod", "VM.Audit"}})
	c.Do("POST", "/nodes/pve1/qemu", "vmid=101")
	assert.Len(t, confined.Settled(moduletest.Parse("guest_info: {}"))["guests"], 1)
}
