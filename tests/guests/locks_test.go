package guests

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// requireWaitsFor requires that a task on guest 100 names the PVE task that holds its lock when its time is up,
// and that without a limit it takes its step once release has let that task end.
func requireWaitsFor(t *testing.T, c *moduletest.Cluster, module, holder string, release func()) {
	t.Helper()
	hasty := c.Refused(task(module+`: {vmid: 100, cores: 2, timeout: 1}`), false, holder, "still runs")
	assert.NotContains(t, hasty.Text("msg"), "unlock")

	var once sync.Once
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/tasks") {
			once.Do(release)
		}
		return pvesim.None
	})
	result := c.Run(task(module+`: {vmid: 100, cores: 2}`), false)
	require.Equal(t, lines{"update"}, result.Steps(), result.Text("msg"))
	c.Settled(task(module + `: {vmid: 100, cores: 2}`))
}

func TestEveryLockOfABackupIsWaitedFor(t *testing.T) {
	t.Parallel()
	for _, lock := range []string{"snapshot", "backup", "snapshot-delete"} {
		t.Run(lock, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, pvesim.Options{}, "ct 100", "start ct 100")
			finish := c.StartBackup(100, "local", lock)
			warnings := c.Preview(task(`container: {vmid: 100, cores: 2}`)).Text("warnings")
			assert.Contains(t, warnings, "is locked ("+lock+")")
			assert.NotContains(t, warnings, "unlock")
			requireWaitsFor(t, c, "container", "vzdump", func() { assert.NoError(t, finish()) })
			assert.Equal(t, "2", c.Config(100)["cores"])
		})
	}
}

func TestAMigrationThatCleansUpOnItsSourceNodeIsWaitedFor(t *testing.T) {
	t.Parallel()
	for module, guest := range map[string]struct{ given, path string }{"vm": {"vm 100 scsi0=local-lvm:1", "qemu"}, "container": {"ct 100", "lxc"}} {
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, pvesim.Options{Nodes: 2}, guest.given)
			c.Intercept(func(pvesim.Request) pvesim.Fault { return pvesim.HoldCleanup })
			migrated := make(chan moduletest.Result)
			go func() { migrated <- c.Send(task(module+`: {vmid: 100, node: pve2, migrate: true}`), false) }()
			require.Eventually(t, func() bool { return c.Guests()[0].Node == "pve2" }, time.Minute, time.Millisecond)
			c.Intercept(nil)
			requireWaitsFor(t, c, module, "migrate:100", c.ReleaseTasks)
			assert.False(t, (<-migrated).Failed())
			assert.Equal(t, "2", c.Config(100)["cores"])
		})
	}
}

func TestALockThatACommandHoldsIsNotCalledDead(t *testing.T) {
	t.Parallel()
	for lock, remedy := range (pairs{"mounted": "`pct unmount 100`", "fstrim": "`pct fstrim`"}) {
		t.Run(lock, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, pvesim.Options{}, "ct 100")
			c.SetConfig(100, "lock", lock)
			result := c.Refused(task(`container: {vmid: 100, cores: 2, timeout: 1}`), false, remedy)
			assert.NotContains(t, result.Text("msg"), "died")
		})
	}
}
