package jobs

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/examples"
	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/realansible"
	"idem.pve/tests/tier"
)

var stageCollection = sync.OnceValue(func() error { return inCheckout("scripts/stage", shared) })

// Each stage is previewed, applied and rerun by the real ansible-playbook, and must send the writes that the player sends.
func TestJobsUnderAnsible(t *testing.T) {
	t.Parallel()
	bin := filepath.Dir(locate.Program(t, "ansible/bin/ansible-playbook"))
	require.NoError(t, stageCollection())
	for _, p := range examples.Jobs() {
		if p.Name != "02-fleet" && !tier.OneIn(8, p.Name) { // only Ansible can run the fleet's add_host
			continue
		}
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			log, err := os.Create(filepath.Join(dir, "requests.log"))
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, log.Close()) })
			data := filepath.Join(dir, "data")
			c := p.Cluster(t, pvesim.Options{Log: log, DataDir: data})
			vars, err := json.Marshal(p.ExtraVars(c.Login["PVESIM_FILES_URL"]))
			require.NoError(t, err)

			var output strings.Builder
			ansible := realansible.Ansible{Bin: bin, Collections: shared, Dir: dir, Echo: &output}
			err = realansible.Converge(t.Context(), ansible, realansible.Attach(c.Login, log.Name(), data), p.Path(), "-e", string(vars))
			require.NoError(t, err, output.String())

			twin := p.Cluster(t, pvesim.Options{})
			played := playOnce(twin, p, false)
			require.NoError(t, played.err)
			assert.Equal(t, impersonal(twin, played.writes), impersonal(c, c.Writes()))
			if p.Job() == "02-fleet" {
				assert.Contains(t, output.String(), "web-2 is at 192.0.2.12", "add_host after wait_for_ip")
			}
		})
	}
}

var backupTime = regexp.MustCompile(`\d{4}([-_]\d\d){5}`)

// impersonal returns the writes without what differs between two simulators.
func impersonal(c *moduletest.Cluster, writes lines) string {
	text := strings.ReplaceAll(strings.Join(writes, "\n"), c.Login["PVESIM_FILES_URL"], "URL")
	return macAddress.ReplaceAllString(backupTime.ReplaceAllString(text, "TIME"), "MAC")
}
