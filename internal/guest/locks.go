package guest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/pkg/pve"
)

// lockSuspended is the lock of a hibernated VM: a state, with no task behind it.
const lockSuspended = "suspended"

const (
	// lockGrace covers the moment between a lock and its task, which PVE starts after it has taken the lock.
	lockGrace = 3 * time.Second
	// blindGrace is how long we wait for a lock whose task we would not be allowed to see.
	blindGrace = 2 * time.Minute
	// forever stands in for no limit.
	forever = 365 * 24 * time.Hour
)

// inFlight reports whether a lock means that the guest's config is not to be trusted yet.
func inFlight(lock string) bool {
	return slices.Contains([]string{"create", "clone", "migrate", "rollback", "destroyed"}, lock)
}

// A deadLockError is a lock that no task is going to lift.
type deadLockError struct {
	guest cluster.Guest
	blind bool
}

func (e *deadLockError) Error() string {
	cause := "the task that locked it seems to have died"
	if e.blind {
		cause = "this login sees no task that holds the lock (Sys.Audit on /nodes/" + e.guest.Node + " would show all)"
	}
	return fmt.Sprintf("%s is locked (%s) and %s; %s", e.guest, e.guest.Lock, cause, unlockHint(e.guest))
}

func unlockHint(g cluster.Guest) string {
	if g.Lock == lockSuspended {
		return "it is hibernated, so first wake it with `state: started`"
	}
	tool := (&Kind{Type: g.Type}).pick("qm", "pct")
	hint := fmt.Sprintf("unless a task is at work on it, run `%s unlock %d` on %s", tool, g.VMID, g.Node)
	if g.Lock == "create" || g.Lock == "clone" {
		hint += fmt.Sprintf(", and since it was never finished, check it and remove it with `%s destroy %d`", tool, g.VMID)
	}
	return hint
}

var errTimeout = errors.New("timed out")

// poll calls done until it says so, at first often and then once a second.
func poll(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	start := time.Now()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		spent := time.Since(start)
		if spent >= limit {
			return errTimeout
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(max(spent/5, 40*time.Millisecond), time.Second)):
		}
	}
}

// tasks returns those of a node's tasks that pass the test. PVE leaves out the running ones unless source says otherwise.
func (r *reader) tasks(ctx context.Context, node string, query pve.Params, test func(pve.UPID) bool) ([]pve.UPID, error) {
	rows, err := get[[]struct{ UPID pve.UPID }](ctx, r.client, pve.Path("nodes", node, "tasks"), query)
	var tasks []pve.UPID
	for _, row := range rows {
		if test(row.UPID) {
			tasks = append(tasks, row.UPID)
		}
	}
	return tasks, err
}

func (r *reader) activeTasks(ctx context.Context, node string, test func(pve.UPID) bool) ([]pve.UPID, error) {
	return r.tasks(ctx, node, pve.Params{"source": "active", "limit": "1000"}, test)
}

// concerns reports whether a task writes to the guest. A console stays open for hours, and is no such task.
func concerns(task pve.UPID, g cluster.Guest) bool {
	if strings.Contains(task.Type(), "proxy") || strings.Contains(task.Type(), "shell") {
		return false
	}
	for party := range strings.SplitSeq(task.ID(), ">") { // a handover's ID is 100-scsi1>101-scsi1
		if id, _, _ := strings.Cut(party, "-"); id == strconv.Itoa(g.VMID) {
			return true
		}
	}
	return false
}

// mayHoldLock also counts the tasks that do not name the guest which they lock.
func mayHoldLock(task pve.UPID, g cluster.Guest) bool {
	switch task.Type() {
	case "qmclone":
		return g.Lock == "clone" || concerns(task, g)
	case "vzclone":
		return g.Lock == "create" && g.Type == cluster.LXC || concerns(task, g)
	case "vzdump":
		return g.Lock == "backup" || g.Lock == "snapshot"
	}
	return concerns(task, g)
}

// awaitUnlock returns when the guest is unlocked or gone. It waits for as long as a task may be at work on it.
func (r *reader) awaitUnlock(ctx context.Context, g cluster.Guest) error {
	var busy []pve.UPID
	var seesAll *bool
	idleSince := time.Now()
	err := poll(ctx, r.env.Timeout(forever), func() (bool, error) {
		config, err := cluster.ReadConfig(ctx, r.client, g)
		if err != nil && pve.KindOf(err) != pve.NotFound {
			return false, err
		}
		if g.Lock = config.Current["lock"]; g.Lock == "" || g.Lock == lockSuspended {
			return true, nil
		}
		tasks, err := r.activeTasks(ctx, g.Node, func(task pve.UPID) bool { return mayHoldLock(task, g) })
		if err != nil {
			return false, err // busy keeps the task last seen, for the message
		}
		if busy = tasks; len(busy) > 0 {
			idleSince = time.Now()
			return false, nil
		}
		if seesAll == nil {
			holds, _ := cluster.Holds(ctx, r.client, "/nodes/"+g.Node, "Sys.Audit")
			seesAll = &holds
		}
		if idle := time.Since(idleSince); idle > blindGrace || *seesAll && idle > lockGrace {
			return false, &deadLockError{guest: g, blind: !*seesAll}
		}
		return false, nil
	})
	switch {
	case err != nil && len(busy) > 0:
		return fmt.Errorf("%s is locked (%s) by the task %s, which still runs: %w; run again when it has ended, or raise `timeout`", g, g.Lock, busy[0], err)
	case errors.Is(err, errTimeout):
		return &deadLockError{guest: g, blind: seesAll == nil || !*seesAll}
	}
	return err
}

// awaitTasks returns when no task that passes the test runs on the node.
func (r *reader) awaitTasks(ctx context.Context, node string, test func(pve.UPID) bool) error {
	tasks, err := r.activeTasks(ctx, node, test)
	for _, task := range tasks {
		// How it ended is for the next observation to tell.
		if _, err := r.client.Wait(ctx, task); pve.KindOf(err) == pve.StillRunning {
			return err
		}
	}
	return err
}
