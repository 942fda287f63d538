package guests

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

func TestARenamedBackupIsNeitherCountedNorDeleted(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM)
	const renamed = "local:backup/vzdump-qemu-100-golden.vma"
	c.AddBackup(100, "local", 2*day, "")
	require.NoError(t, os.WriteFile(c.HostPath("pve1", "/var/lib/vz/dump/vzdump-qemu-100-golden.vma"), []byte("last year's"), 0o600))
	require.Contains(t, backupIDs(c, "local"), renamed)

	result, _ := c.Converge(task("backup: {guest: web, storage: local, max_age: 1d, keep: 1}"))
	assert.Equal(t, lines{"backup", "delete"}, result.Steps())
	assert.ElementsMatch(t, lines{renamed, result.Text("volume")}, backupIDs(c, "local"))

	c.Converge(task(`backup: {volume: "` + renamed + `", state: absent}`))
	assert.Equal(t, lines{result.Text("volume")}, backupIDs(c, "local"))
}

func TestATaskWithoutNotesLiftsNoProtectionOfABackupThatHasSome(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, webVM, "backup: {guest: web, storage: local, notes: precious, protected: true}")
	result, writes := c.Converge(task("backup: {guest: web, storage: local, max_age: 1d, protected: false}"))
	assert.Empty(t, writes)
	assert.Contains(t, result.Text("warnings"), "stays protected")
	assert.Equal(t, "true", result.Text("protected"))

	c.Converge(task("backup: {guest: web, storage: local, notes: precious, protected: false}"))
	assert.False(t, c.Backups("local")[0].Protected)
}
