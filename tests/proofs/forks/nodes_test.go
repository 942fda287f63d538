package forks_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFiveSendOneGuestToAnotherNode(t *testing.T) {
	t.Parallel()
	const (
		vm        = "node: pve1, disks: {scsi0: {storage: local-lvm, size: 1G}}"
		container = "node: pve1, " + newContainer
	)
	one, two := []string{"g"}, []string{"g", "base"}
	for name, tc := range map[string]struct {
		given, task string
		guests      []string
	}{
		"migrate a VM":        {"vm: {name: g, state: started, " + vm + "}", "vm: {name: g, node: pve2, migrate: true}", one},
		"migrate a container": {"container: {name: g, state: started, " + container + "}", "container: {name: g, node: pve2, migrate: true, allow: [restart]}", one},
		"clone a VM":          {"vm: {name: base, " + vm + "}", "vm: {name: g, node: pve2, clone: {source: base}, state: started}", two},
		"clone a container":   {"container: {name: base, " + container + "}", "container: {name: g, node: pve2, clone: {source: base}, state: started}", two},
	} {
		roundsOn(t, 2, name, func(c *track) {
			c.given(tc.given)
			c.race(numbered(5, tc.task))
			c.holds(len(tc.guests), tc.guests...)
			require.Equal(c.T, "pve2", c.guest("g").Node)
			require.True(c.T, c.guest("g").Running)
		})
	}
}
