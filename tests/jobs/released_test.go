package jobs

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

var record = flag.String("record", "", "the folder of testdata/exports to fill with the exports of this build")

// exportCommands are the arguments that make each file of a release's folder. A module's name also starts its plan.
var exportCommands = pairs{
	"site.yml": "export", "site.json": "export --json",
	"vm.yml": "vm export 100", "vm.json": "vm export --json 101", "container.yml": "container export 200",
}

// releasedCluster makes the guests that a release exported.
func releasedCluster(t *testing.T, dir string) *moduletest.Cluster {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "guests.yml"))
	require.NoError(t, err)
	var requests []map[string]pairs
	require.NoError(t, yaml.Unmarshal(text, &requests))
	c := moduletest.New(t, pvesim.Options{Version: "9.2", Nodes: 2}).AsRoot()
	snippet := c.HostPath("pve1", "/var/lib/vz/snippets/a.yml")
	require.NoError(t, os.MkdirAll(filepath.Dir(snippet), 0o750))
	require.NoError(t, os.WriteFile(snippet, []byte("#cloud-config\n"), 0o700))
	for _, request := range requests {
		for line, params := range request {
			method, path, _ := strings.Cut(line, " ")
			// PVE's API cannot write raw lines, so "EDIT VMID" stands for an editor on the node.
			if method == "EDIT" {
				vmid, err := strconv.Atoi(path)
				require.NoError(t, err)
				c.SetRawLines(vmid, strings.Split(params["lines"], "\n")...)
				continue
			}
			_, err := c.Call(method, path, params)
			require.NoError(t, err, line)
			c.Idle()
		}
	}
	c.SendStatistics()
	return c
}

func TestExportsOfEarlierReleasesPlanToNothing(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob(filepath.Join("testdata", "exports", "*"))
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			c := releasedCluster(t, dir)
			for name, command := range exportCommands {
				if *record == filepath.Base(dir) {
					exported, _ := idemPVE(t, c, "", strings.Fields(command)...)
					require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(exported), 0o600))
				}
				text, err := os.ReadFile(filepath.Join(dir, name))
				require.NoError(t, err)
				module, _, _ := strings.Cut(command, "export")
				idemPVE(t, c, string(text), strings.Fields(module+"plan --exit-code -f -")...)
				idemPVE(t, c, string(text), strings.Fields(module+"apply -f -")...)
			}
			assert.Empty(t, c.Writes())

			// An entry that was passed over would plan to nothing too.
			for _, g := range c.Guests() {
				c.SetConfig(g.VMID, "cores", "7")
			}
			text, err := os.ReadFile(filepath.Join(dir, "site.yml"))
			require.NoError(t, err)
			plan, _ := idemPVE(t, c, string(text), "plan", "-f", "-")
			assert.Equal(t, len(c.Guests()), strings.Count(plan, "cores: 7 -> "), plan)
		})
	}
}
