package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"idem.pve/pkg/pve"
)

const (
	// LockGrace covers the moment between a lock and its task, which PVE starts after it has taken the lock.
	LockGrace = 3 * time.Second
	// hiddenTaskGrace is how long we wait for a lock whose holder the login could not see, unless `timeout` is set.
	hiddenTaskGrace = 2 * time.Minute
)

// IsHibernated reports whether a VM has the lock `suspended`, which is a state with no task behind it.
func (g Guest) IsHibernated() bool { return g.Lock == "suspended" }

// InFlight reports whether the guest is being made, moved, rolled back or destroyed, so that its config is not to be trusted.
func (g Guest) InFlight() bool {
	return slices.Contains([]string{"create", "clone", "migrate", "rollback", "destroyed"}, g.Lock)
}

// commandLocks are the locks that a command on the node holds with no task, and what to do about each.
var commandLocks = map[string]string{
	"mounted": "somebody has mounted it with `pct mount`; once they are done, run `pct unmount %d` on %s",
	"fstrim":  "`pct fstrim` is at work on it, so run again later; only if that command has ended, run `pct unlock %d` on %s",
}

// LockedMessage says that the guest is locked, and what to do about it.
func (g Guest) LockedMessage() string {
	return fmt.Sprintf("%s is locked (%s); %s", g, g.Lock, g.unlockHint())
}

func (g Guest) unlockHint() string {
	if g.IsHibernated() {
		return "it is hibernated, so first wake it with `state: started`"
	}
	if hint := commandLocks[g.Lock]; hint != "" {
		return fmt.Sprintf(hint, g.VMID, g.Node)
	}
	tool := map[string]string{QEMU: "qm", LXC: "pct"}[g.Type]
	hint := fmt.Sprintf("only if PVE's task list shows none at work on it, run `%s unlock %d` on %s", tool, g.VMID, g.Node)
	if g.Lock == "create" || g.Lock == "clone" {
		hint += fmt.Sprintf(", and since it was never finished, check it and remove it with `%s destroy %d`", tool, g.VMID)
	}
	return hint
}

// A StaleLockError is a lock for which no task was found.
type StaleLockError struct {
	guest    Guest
	hiddenOn string // a node whose tasks could not all be seen
}

func (e *StaleLockError) Error() string {
	cause := "the task that locked it seems to have died"
	switch {
	case commandLocks[e.guest.Lock] != "":
		return e.guest.LockedMessage()
	case e.hiddenOn != "":
		cause = "a task that this login cannot see may still hold the lock (Sys.Audit on /nodes/" + e.hiddenOn + " would show it), " +
			"so run again later or set `timeout` to wait longer"
	}
	return fmt.Sprintf("%s is locked (%s) and %s; %s", e.guest, e.guest.Lock, cause, e.guest.unlockHint())
}

// mayHoldLock reports whether a task may be the one that has locked a guest. Some tasks lock a guest that their ID does not name.
func mayHoldLock(task pve.UPID, g Guest) bool {
	switch task.Type() {
	case "qmclone":
		return g.Lock == "clone" || WritesTo(task, g.VMID)
	case "vzclone":
		return g.Lock == "create" && g.Type == LXC || WritesTo(task, g.VMID)
	case "vzdump":
		return g.Lock == "backup" || strings.HasPrefix(g.Lock, "snapshot") || WritesTo(task, g.VMID)
	}
	return WritesTo(task, g.VMID)
}

// findHolder returns a running task that may have locked a guest. Without one, hiddenOn is a node where the login may have missed it.
func (r *Reader) findHolder(ctx context.Context, g Guest) (holder pve.UPID, hiddenOn string, err error) {
	nodes := []string{g.Node}
	if g.Lock == "migrate" { // the task stays on the source node, and cleans up there after the config has moved
		resources, err := ClusterResources().Read(ctx, r)
		if err != nil {
			return "", "", err
		}
		others := slices.DeleteFunc(slices.Clone(resources.Nodes), func(node string) bool { return node == g.Node || resources.Offline[node] })
		nodes = append(nodes, others...)
	}
	for _, node := range nodes {
		tasks, err := r.RunningTasks(ctx, node)
		if err != nil && node == g.Node {
			return "", "", err
		}
		if i := slices.IndexFunc(tasks, func(task pve.UPID) bool { return mayHoldLock(task, g) }); i >= 0 {
			return tasks[i], "", nil
		}
		if seesAll, _ := r.HasPrivilege(ctx, "/nodes/"+node, "Sys.Audit"); err != nil || !seesAll {
			hiddenOn = cmp.Or(hiddenOn, node)
		}
	}
	return "", hiddenOn, nil
}

// AwaitUnlock returns when the guest is unlocked or gone. It waits for as long as a task may be at work on it.
func (r *Reader) AwaitUnlock(ctx context.Context, g Guest) error {
	defer r.Cache.ForgetAll()
	var holder pve.UPID // the task last seen at work
	hiddenOn, idleSince := "", time.Now()
	err := Poll(ctx, cmp.Or(r.Timeout, Forever), func() (bool, error) {
		config, err := ReadConfig(ctx, r.Client, g)
		if err != nil && pve.KindOf(err) != pve.NotFound {
			return false, err
		}
		if g.Lock = config.lockOrRestore(); g.Lock == "" || g.IsHibernated() {
			return true, nil
		}
		atWork, hidden, err := r.findHolder(ctx, g)
		if err != nil { // holder stays as it is, so that an interrupt here names it too
			return false, err
		}
		if holder, hiddenOn = atWork, hidden; holder != "" {
			idleSince = time.Now()
			return false, nil
		}
		grace := LockGrace
		if hiddenOn != "" || g.Lock == "fstrim" {
			grace = cmp.Or(r.Timeout, hiddenTaskGrace)
		}
		if time.Since(idleSince) > grace {
			return false, ErrTimeout
		}
		return false, nil
	})
	switch {
	case err != nil && holder != "":
		return fmt.Errorf("%s is locked (%s) by the task %s, which still runs: %w; run again when it has ended, or raise `timeout`", g, g.Lock, holder, err)
	case errors.Is(err, ErrTimeout):
		return &StaleLockError{guest: g, hiddenOn: hiddenOn}
	}
	return err
}
