package site_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/site"
)

const (
	snapshotEntry = "snapshot: {guest: old, name: base}"
	backupEntry   = "backup: {guest: 101, storage: local, notes: base}"
	snap, dump    = "POST qemu/101/snapshot", "POST vzdump"
)

func TestSnapshotsAndBackupsWaitForTheirGuest(t *testing.T) {
	tell(t, map[string]story{
		"and for its disks": {
			entries: []string{old, "disk: {guest: old, slot: scsi2, storage: local-lvm, size: 1G}", snapshotEntry, backupEntry},
			writes:  []string{create, "POST qemu/101/config", snap, dump},
		},
		"that is known by another reference": {
			given: []string{old}, entries: []string{"vm: {name: old, cores: 2}", backupEntry}, writes: []string{"PUT qemu/101/config", dump},
		},
		"a clone waits for the snapshot that it copies": {
			given: []string{old}, entries: []string{snapshotEntry, "vm: {name: new, clone: {source: old, snapname: base}}"}, writes: []string{snap, clone},
		},
		"which goes only afterwards": {
			given:   []string{old, snapshotEntry},
			entries: []string{"snapshot: {guest: 101, name: base, state: absent}", "vm: {name: new, clone: {source: old, snapname: base}}"},
			writes:  []string{clone, "DELETE qemu/101/snapshot/base"},
		},
		"two entries for one snapshot": {
			given: []string{old}, entries: []string{snapshotEntry, "snapshot: {guest: 101, name: base, description: again}"}, refused: "manages the same thing",
		},
		"a rollback beside its guest's entry": {
			given: []string{old, snapshotEntry}, entries: []string{"snapshot: {guest: old, name: base, state: rollback}", "vm: {vmid: 101, cores: 2}"},
			refused: "would undo it on every run",
		},
	})
}

func TestTheSnapshotAndBackupOfANewGuestArePlanned(t *testing.T) {
	c := story{}.cluster(t)
	entries := []string{
		"backup: {guest: ct, storage: local, max_age: 1d}", "snapshot: {guest: ct, name: base}",
		"container: {name: ct, ostemplate: 'local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst', rootfs: 'local-lvm:1', state: started}",
	}
	loaded, err := load(c, entries)
	require.NoError(t, err)
	plans, err := loaded.Plan(t.Context(), site.Options{Parallel: site.DefaultParallel})
	require.NoError(t, err)
	applied, failures := converge(c, entries)
	require.Empty(t, failures)
	assert.Equal(t, outline(applied), outline(plans))
	assert.Len(t, c.Backups("local"), 1)
}

func TestARestoreWaitsForTheBackupEntryThatMayNotPruneItsArchive(t *testing.T) {
	c := story{given: []string{old}}.cluster(t)
	restore := "vm: {name: drill, vmid: 102, restore: {archive: '" + c.AddBackup(101, "local", 48*time.Hour, "daily") + "', unique: true}}"
	const daily = "backup: {guest: old, storage: local, notes: daily, max_age: 1d, "
	_, failures := converge(c, []string{restore, daily + "keep: 1}"})
	assert.Contains(t, failures, "takes away what another refers to")
	assert.Empty(t, c.Writes())

	_, failures = converge(c, []string{restore, daily + "keep: 2}"})
	require.Empty(t, failures)
	assert.Regexp(t, "^"+dump+".*\n"+create, strings.Join(c.Writes(), "\n"))
}
