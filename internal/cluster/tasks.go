package cluster

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"idem.pve/pkg/pve"
)

// Forever stands in for no time limit.
const Forever = 365 * 24 * time.Hour

// ErrTimeout is the error of a Poll that ran out of time.
var ErrTimeout = errors.New("timed out")

// Poll calls done until it says so, at first often and then once a second.
func Poll(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	start := time.Now()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		spent := time.Since(start)
		if spent >= limit {
			return ErrTimeout
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(max(spent/5, 40*time.Millisecond), time.Second)):
		}
	}
}

// Tasks returns a node's tasks, newest first. PVE leaves out the running ones unless the query's `source` asks for them.
func (r *Reader) Tasks(ctx context.Context, node string, query pve.Params) ([]pve.UPID, error) {
	rows, err := get[[]struct{ UPID pve.UPID }](ctx, r.Client, pve.Path("nodes", node, "tasks"), query)
	tasks := make([]pve.UPID, len(rows))
	for i, row := range rows {
		tasks[i] = row.UPID
	}
	return tasks, err
}

// RunningTasks returns the tasks that run on a node, as far as the login may see them.
func (r *Reader) RunningTasks(ctx context.Context, node string) ([]pve.UPID, error) {
	return r.Tasks(ctx, node, pve.Params{"source": "active", "limit": "1000"})
}

// AwaitTasks waits for those running tasks of a node that pass the test.
func (r *Reader) AwaitTasks(ctx context.Context, node string, test func(pve.UPID) bool) error {
	tasks, err := r.RunningTasks(ctx, node)
	for _, task := range tasks {
		if !test(task) {
			continue
		}
		_, err := r.Client.Wait(ctx, task) // how it ended is for the next reading to tell
		r.Cache.ForgetAll()
		if pve.KindOf(err) == pve.StillRunning {
			return err
		}
	}
	return err
}

// WritesTo reports whether a task writes to the guest with the VMID. A console stays open for hours, and is no such task.
func WritesTo(task pve.UPID, vmid int) bool {
	if strings.Contains(task.Type(), "proxy") || strings.Contains(task.Type(), "shell") {
		return false
	}
	for party := range strings.SplitSeq(task.ID(), ">") { // a handover's ID is 100-scsi1>101-scsi1
		if id, _, _ := strings.Cut(party, "-"); id == strconv.Itoa(vmid) {
			return true
		}
	}
	return false
}

// IsHandover reports whether a task moves a volume from one guest to another.
func IsHandover(task pve.UPID) bool { return strings.Contains(task.ID(), ">") }
