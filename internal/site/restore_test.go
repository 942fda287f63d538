package site_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARestoreTakesItsPlaceAmongBackups(t *testing.T) {
	const restore = "vm: {name: copy, restore: 'ARCHIVE'}"
	for name, tc := range map[string]struct{ first, second, firstWrite, secondWrite string }{
		"after a backup of the original": {"backup: {guest: old, storage: local, notes: new}", restore, dump, create},
		"before a backup of itself":      {restore, "backup: {guest: copy, storage: local, notes: new}", create, dump},
		"before its archive is deleted":  {restore, "backup: {state: absent, volume: 'ARCHIVE'}", create, "DELETE storage/"},
	} {
		t.Run(name, func(t *testing.T) {
			c := story{given: []string{old}}.cluster(t)
			fill := strings.NewReplacer("ARCHIVE", c.AddBackup(101, "local", time.Hour, "")).Replace
			c.ResetRequests()
			_, failures := converge(c, []string{fill(tc.second), fill(tc.first)})
			require.Empty(t, failures)
			writes := c.Writes()
			require.Len(t, writes, 2)
			assert.Contains(t, writes[0], tc.firstWrite)
			assert.Contains(t, writes[1], tc.secondWrite)
		})
	}
}
