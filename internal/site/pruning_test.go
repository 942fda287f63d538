package site_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRetainTakesNoSnapshotThatAnotherEntryNeeds(t *testing.T) {
	const first, thinner = "snapshot: {guest: old, name: auto-1}", "snapshot: {guest: 101, name: auto-2, retain: {prefix: auto-, keep: 1}}"
	tell(t, map[string]story{
		"to exist": {given: []string{old, first}, entries: []string{first, thinner}, refused: "whose `retain` deletes that snapshot"},
		"to clone": {
			given: []string{old, first}, entries: []string{thinner, "vm: {name: new, clone: {source: old, snapname: auto-1}}"},
			writes: []string{clone, snap, "DELETE qemu/101/snapshot/auto-1"},
		},
	})
}

func TestASiteDoesNotDeleteTheBackupThatAnotherEntryCountsOn(t *testing.T) {
	c := story{given: []string{old}}.cluster(t)
	only := c.AddBackup(101, "local", time.Hour, "base")
	_, failures := converge(c, []string{backupEntry, "backup: {volume: '" + only + "', state: absent}"})
	assert.Contains(t, failures, "which counts on that backup")
	assert.Empty(t, c.Writes())
}
