package jobs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/examples"
	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/realansible"
)

func wikiHasSnapshots(names ...string) func(*testing.T, *moduletest.Cluster, snapshot, outcome) {
	return func(t *testing.T, c *moduletest.Cluster, _ snapshot, _ outcome) {
		t.Helper()
		assert.Equal(t, names, c.SnapshotNames(guest(c, "wiki").VMID))
	}
}

func checkNoUpgradeWithoutSnapshot(t *testing.T, p examples.Playbook, storage string) {
	t.Helper()
	apply := playOnce(p.Cluster(t, pvesim.Options{Storage: storage}), p, false)
	assert.ErrorContains(t, apply.err, "can have no snapshot")
	assert.Equal(t, lines{createCT, startCT}, routes(apply.writes))
}

// Only Ansible itself runs a `rescue`.
func TestAFailedUpgradeIsRolledBack(t *testing.T) {
	t.Parallel()
	bin := filepath.Dir(locate.Program(t, "ansible/bin/ansible-playbook"))
	require.NoError(t, stageCollection())
	p, dir := stage("11-upgrade"), t.TempDir()
	c := p.Cluster(t, pvesim.Options{})
	require.NoError(t, playOnce(c, p.With(map[string]any{"stage": "clean_up"}), false).err)
	vmid := guest(c, "wiki").VMID
	before, data := c.Config(vmid), c.ReadData(vmid, "rootfs")
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Params.Has("memory") {
			c.WriteData(vmid, "rootfs", "half upgraded")
		}
		return pvesim.None
	})
	tasks := filepath.Join(dir, "upgrade.yml")
	require.NoError(t, os.WriteFile(tasks, []byte("- name: Check the wiki\n  ansible.builtin.fail:\n"), 0o600))

	var output strings.Builder
	login := roles(t, "9.2")["11-upgrade"].login(c).Login
	ansible := realansible.Ansible{Bin: bin, Collections: shared, Dir: dir, Echo: &output, Env: realansible.Attach(login, "", "").Environ()}
	_, err := ansible.Run(t.Context(), "ansible-playbook", p.Path(), "-e", "upgrade_tasks="+tasks)
	require.Error(t, err)
	require.Regexp(t, "Check the wiki.*, and wiki was rolled back", output.String())
	assert.Equal(t, before, c.Config(vmid))
	assert.Equal(t, data, c.ReadData(vmid, "rootfs"))
	assert.True(t, guest(c, "wiki").Running)
	assert.Empty(t, c.SnapshotNames(vmid))
}
