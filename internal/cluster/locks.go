package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"idem.pve/pkg/pve"
)

const (
	// LockGrace covers the moment between a lock and its task, which PVE starts after it has taken the lock.
	LockGrace = 3 * time.Second
	// hiddenTaskGrace is how long we wait for a lock whose task the login would not be allowed to see.
	hiddenTaskGrace = 2 * time.Minute
)

// IsHibernated reports whether a VM has the lock `suspended`, which is a state with no task behind it.
func (g Guest) IsHibernated() bool { return g.Lock == "suspended" }

// InFlight reports whether the guest is being made, moved, rolled back or destroyed, so that its config is not to be trusted.
func (g Guest) InFlight() bool {
	return slices.Contains([]string{"create", "clone", "migrate", "rollback", "destroyed"}, g.Lock)
}

// LockedMessage says that the guest is locked, and what to do about it.
func (g Guest) LockedMessage() string {
	return fmt.Sprintf("%s is locked (%s); %s", g, g.Lock, g.unlockHint())
}

func (g Guest) unlockHint() string {
	if g.IsHibernated() {
		return "it is hibernated, so first wake it with `state: started`"
	}
	if g.Lock == restoreLock {
		return fmt.Sprintf("unless a task is at work on it, a restore has failed, so restore it again or remove it with `qm destroy %d`", g.VMID)
	}
	tool := map[string]string{QEMU: "qm", LXC: "pct"}[g.Type]
	hint := fmt.Sprintf("unless a task is at work on it, run `%s unlock %d` on %s", tool, g.VMID, g.Node)
	if g.Lock == "create" || g.Lock == "clone" {
		hint += fmt.Sprintf(", and since it was never finished, check it and remove it with `%s destroy %d`", tool, g.VMID)
	}
	return hint
}

// A StaleLockError is a lock that no task is going to lift.
type StaleLockError struct {
	guest       Guest
	tasksHidden bool
}

func (e *StaleLockError) Error() string {
	cause := "the task that locked it seems to have died"
	if e.tasksHidden {
		cause = "this login sees no task that holds the lock (Sys.Audit on /nodes/" + e.guest.Node + " would show all)"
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
		return g.Lock == "backup" || g.Lock == "snapshot"
	}
	return WritesTo(task, g.VMID)
}

// AwaitUnlock returns when the guest is unlocked or gone. It waits for as long as a task may be at work on it.
func (r *Reader) AwaitUnlock(ctx context.Context, g Guest) error {
	defer r.Cache.ForgetAll()
	var holder pve.UPID // the task last seen at work
	seesAllTasks, idleSince := false, time.Now()
	err := Poll(ctx, cmp.Or(r.Timeout, Forever), func() (bool, error) {
		config, err := ReadConfig(ctx, r.Client, g)
		if err != nil && pve.KindOf(err) != pve.NotFound {
			return false, err
		}
		if g.Lock = config.lockOrRestore(); g.Lock == "" || g.IsHibernated() {
			return true, nil
		}
		tasks, err := r.RunningTasks(ctx, g.Node)
		if err != nil {
			return false, err
		}
		if i := slices.IndexFunc(tasks, func(task pve.UPID) bool { return mayHoldLock(task, g) }); i >= 0 {
			holder, idleSince = tasks[i], time.Now()
			return false, nil
		}
		holder = ""
		seesAllTasks, _ = r.HasPrivilege(ctx, "/nodes/"+g.Node, "Sys.Audit")
		if idle := time.Since(idleSince); idle > hiddenTaskGrace || seesAllTasks && idle > LockGrace {
			return false, ErrTimeout
		}
		return false, nil
	})
	switch {
	case err != nil && holder != "":
		return fmt.Errorf("%s is locked (%s) by the task %s, which still runs: %w; run again when it has ended, or raise `timeout`", g, g.Lock, holder, err)
	case errors.Is(err, ErrTimeout):
		return &StaleLockError{guest: g, tasksHidden: !seesAllTasks}
	}
	return err
}
