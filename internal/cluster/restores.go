package cluster

import (
	"context"
	"slices"
	"strings"

	"idem.pve/pkg/pve"
)

// While PVE restores a VM from a file over an old one, it sets no lock. The config is then just `memory: 128`,
// and we treat that as a lock with a name of our own.
const (
	restoreLock   = "restore"
	restoreMemory = 128 * pve.MiB
)

// LooksRestoring reports whether the config is that of a VM during such a restore.
func (c *Config) LooksRestoring() bool { return len(c.Current) == 1 && c.Current["memory"] == "128" }

func (c *Config) lockOrRestore() string {
	if c.LooksRestoring() {
		return restoreLock
	}
	return c.Current["lock"]
}

// IsRestoreStub reports whether a config is that of a VM while it is restored from a file, or after that has failed.
func (c *Config) IsRestoreStub() bool {
	return len(c.Pending) == 0 && (len(c.Current) == 0 || c.LooksRestoring())
}

// IsUnfinished reports whether a listed guest has no name because it may still be being made.
func (g Guest) IsUnfinished() bool { return g.Name == "" && (g.Lock != "" || g.looksRestoring) }

// PossibleRestores returns the guests of a listing that may be being restored. Such a guest has no name meanwhile,
// like any that is being made, so only a creation or a clone whose task the login sees is ruled out.
func (r *Reader) PossibleRestores(ctx context.Context, l *Listing) ([]Guest, error) {
	var guests []Guest
	running := map[string][]pve.UPID{}
	for _, g := range l.Named("") {
		if g.Lock != "create" && !g.looksRestoring || slices.Contains(l.unread, g) {
			continue
		}
		if running[g.Node] == nil {
			var err error
			if running[g.Node], err = r.RunningTasks(ctx, g.Node); err != nil {
				return nil, err
			}
		}
		holders := slices.DeleteFunc(slices.Clone(running[g.Node]), func(task pve.UPID) bool { return !mayHoldLock(task, g) })
		if len(holders) == 0 || slices.ContainsFunc(holders, func(task pve.UPID) bool { return strings.HasSuffix(task.Type(), "restore") }) {
			guests = append(guests, g)
		}
	}
	return guests, nil
}
