package forks_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/proofs/internal/fork"
)

var runningGuests = map[string]string{
	"VM":        "vm: {name: g, vmid: 100, state: started, disks: {scsi0: 'local-lvm:1'}}",
	"container": "container: {name: g, vmid: 100, state: started, " + newContainer + "}",
}

func TestForksTakeAndDeleteSnapshots(t *testing.T) {
	t.Parallel()
	for name, guest := range runningGuests {
		rounds(t, name, func(c *track) {
			c.given(guest, "snapshot: {guest: g, name: auto-1}", "snapshot: {guest: g, name: auto-2}")
			c.race(numbered(4, "snapshot: {guest: g, name: auto-3, retain: {prefix: auto-, keep: 2}}"))
			require.Equal(c.T, []string{"auto-2", "auto-3"}, c.SnapshotNames(100))

			c.race(slices.Concat(numbered(3, "snapshot: {guest: g, name: own-#}"), numbered(3, "snapshot: {guest: g, name: auto-2, state: absent}")))
			require.ElementsMatch(c.T, names("own-", 3, "auto-3"), c.SnapshotNames(100))
			c.holds(1, "g")
		})
	}
}

func TestForksBackUpBesideSnapshots(t *testing.T) {
	t.Parallel()
	for name, guest := range runningGuests {
		rounds(t, name, func(c *track) {
			c.given(guest)
			c.AddPBS("pbs")
			old := c.AddBackup(100, "pbs", time.Hour, "old")
			c.race(slices.Concat(numbered(3, "backup: {guest: g, storage: pbs, notes: 'own #'}"), numbered(2, "snapshot: {guest: g, name: own-#}"),
				numbered(2, "backup: {volume: '"+old+"', state: absent}")))
			var notes []string
			for _, b := range c.Backups("pbs") {
				notes = append(notes, b.Notes)
			}
			require.ElementsMatch(c.T, names("own ", 3), notes)
			require.ElementsMatch(c.T, names("own-", 2), c.SnapshotNames(100))
			c.holds(1, "g")
		})
	}
}

// PVE has no way to make a backup only if there is none, so forks that send at the same moment may each make one.
func TestForksOfOneBackupLeaveTheNewest(t *testing.T) {
	t.Parallel()
	rounds(t, "VM", func(c *track) {
		c.given(runningGuests["VM"])
		old, other := c.AddBackup(100, "local", 48*time.Hour, "daily"), c.AddBackup(100, "local", 47*time.Hour, "other")
		daily := task("backup: {guest: g, storage: local, notes: daily, max_age: 1d, keep: 1}")
		results := make([]moduletest.Result, 4)
		var forks sync.WaitGroup
		for i := range results {
			process := fork.Start(c.Cluster, daily)
			forks.Go(func() { results[i] = process.Result() })
		}
		forks.Wait()
		for _, result := range results {
			require.False(c.T, result.Failed(), result.Text("msg"))
		}
		newest := c.Settled(daily).Text("volume")
		require.NotEqual(c.T, old, newest)
		require.Len(c.T, c.Backups("local"), 2)
		require.Equal(c.T, other, c.Backups("local")[0].ID)
	})
}
