package core

import (
	"context"
	"fmt"
	"maps"
	"math"
	"runtime"
	"strings"
	"time"
)

// Task is a background worker and its record.
type Task struct {
	UPID, Node, Type, ID, User string
	PID, PStart                int
	Started, Ended             time.Time
	Exit                       string // empty while the task runs
	Log                        []string
	Next                       *Task // the task that this one started, if any

	warnings int
	worked   bool
	hold     chan struct{} // if not nil, Work waits until it is closed
	stop     context.CancelFunc
	done     chan struct{}
}

// Running reports whether the task has not ended yet.
func (t *Task) Running() bool { return t.Exit == "" }

// Err returns the failure of a task that has ended, or nil.
func (t *Task) Err() error {
	if t.Exit == "" || t.Exit == "OK" || strings.HasPrefix(t.Exit, "WARNINGS: ") {
		return nil
	}
	return Errorf("%s", t.Exit)
}

// Done is closed when the task has ended.
func (t *Task) Done() <-chan struct{} { return t.done }

// Stop interrupts the task at its next Work, Sleep or wait for a lock.
func (t *Task) Stop() { t.stop() }

// Tasks returns all tasks, oldest first.
func (c *Cluster) Tasks() []*Task { return c.tasks }

// ReleaseTasks lets the tasks go on that HoldTask or HoldCleanup holds.
func (c *Cluster) ReleaseTasks() {
	for _, t := range c.tasks {
		if t.hold != nil {
			close(t.hold)
			t.hold = nil
		}
	}
}

// FindTask returns the task with that UPID, or nil.
func (c *Cluster) FindTask(upid string) *Task { return c.byUPID[upid] }

// Fork starts work as a task and returns its UPID. work gets a request of its own, and starts once the
// caller releases the mutex. Like a forked process it keeps, until it ends, the flocks held now.
// If Fork fails, work never runs: as in PVE, do not clean up after that.
func (r *Request) Fork(taskType, id string, work func(r *Request) error) (string, error) {
	child := *r
	child.forked = nil
	child.Task = r.newTask(taskType, id)
	child.ctx, child.Task.stop = context.WithCancel(r.Cluster.ctx)
	child.Params, child.held = r.Params.Clone(), maps.Clone(r.held)
	if r.takeFault(DeadWorker) {
		child.Task.end("unexpected status")
		return "", Errorf("got no worker upid - start worker failed")
	}
	if r.takeFault(HoldTask) {
		child.Task.hold, child.fault = make(chan struct{}), NoFault
	}
	r.forked, r.fault = child.Task, NoFault
	for id := range child.held {
		r.flocks[id].holders++
	}
	r.spawn(func() { child.runTask(work) })
	return child.Task.UPID, nil
}

func (r *Request) newTask(taskType, id string) *Task {
	t := &Task{
		Node: r.Node.Name, Type: taskType, ID: id, User: r.User, Started: time.Now(), done: make(chan struct{}),
		PID: 1000 + len(r.tasks), PStart: 100000 + int(time.Since(r.Booted)/(10*time.Millisecond)),
	}
	t.UPID = fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%s:%s:", t.Node, t.PID, t.PStart, t.Started.Unix(), t.Type, t.ID, t.User)
	r.tasks = append(r.tasks, t)
	r.byUPID[t.UPID] = t
	return t
}

func (r *Request) runTask(work func(*Request) error) {
	if r.fromHA {
		r.Logf("task started by HA resource agent")
	}
	if r.takeFault(TaskWarning) {
		r.Warnf("simulated warning")
	}
	err := work(r)
	if err == nil && !r.Task.worked {
		err = r.Work()
	}
	r.Task.Next = r.forked
	for id := range r.held {
		r.release(id)
	}
	switch t := r.Task; {
	case err != nil:
		text := strings.ReplaceAll(strings.TrimSuffix(err.Error(), "\n"), "\n", " ")
		r.Logf("TASK ERROR: %s", text)
		t.end(text)
	case t.warnings > 0:
		r.Logf("TASK WARNINGS: %d", t.warnings)
		t.end(fmt.Sprintf("WARNINGS: %d", t.warnings))
	default:
		r.Logf("TASK OK")
		t.end("OK")
	}
}

func (t *Task) end(exit string) {
	t.Exit, t.Ended = exit, time.Now()
	t.stop()
	close(t.done)
}

func (c *Cluster) spawn(job func()) {
	c.workers++
	go c.Do(func() {
		job()
		c.workerDone()
	})
}

func (c *Cluster) workerDone() {
	if c.workers--; c.workers == 0 {
		c.idle.Broadcast()
	}
}

func (r *Request) takeFault(f Fault) bool {
	if r.fault != f {
		return false
	}
	r.fault = NoFault
	return true
}

// Logf adds lines to the task's log, as Perl's print and warn do. Outside a task it does nothing.
func (r *Request) Logf(format string, args ...any) {
	if r.Task != nil {
		text := strings.TrimSuffix(fmt.Sprintf(format, args...), "\n")
		r.Task.Log = append(r.Task.Log, strings.Split(text, "\n")...)
	}
}

// Warnf is PVE's log_warn: it logs "WARN: ..." and makes the task end with "WARNINGS: n".
func (r *Request) Warnf(format string, args ...any) {
	if r.Task != nil {
		r.Task.warnings++
		r.Logf("WARN: "+format, args...)
	}
}

// Work is where a task spends its time: a copy, an allocation, a boot. Every task calls it at least
// once, before its effect shows and with its locks held, and cleans up as PVE does if it fails, which it
// does when the task is stopped or FailTask is injected. The first call takes the whole task time; later
// ones, and those outside a task, only let other requests in.
func (r *Request) Work() error {
	var d time.Duration
	if r.Task != nil && !r.Task.worked {
		r.Task.worked, d = true, r.TaskTime
	}
	var released chan struct{}
	if r.Task != nil && r.Task.hold != nil {
		released, d = r.Task.hold, math.MaxInt64
	}
	if _, err := r.wait(released, d); err != nil {
		return err
	}
	if r.Task != nil && r.takeFault(FailTask) {
		return Errorf("simulated failure: Input/output error")
	}
	return nil
}

// CleanUp is where a task spends time after its effect shows, with its locks still held. Nothing makes it fail.
func (r *Request) CleanUp() {
	var d time.Duration
	if r.takeFault(HoldCleanup) {
		r.Task.hold, d = make(chan struct{}), math.MaxInt64
	}
	_, _ = r.wait(r.Task.hold, d)
}

// Sleep waits for one of PVE's own delays, such as a shutdown timeout, shrunk by the time scale.
func (r *Request) Sleep(d time.Duration) error {
	_, err := r.wait(nil, r.Scaled(d))
	return err
}

// Await waits up to d, not scaled, for a task to end, as background_delay does. It returns the task.
func (r *Request) Await(upid string, d time.Duration) *Task {
	t := r.byUPID[upid]
	_, _ = r.wait(t.done, d) // The caller sees an interrupted wait as a task still running.
	return t
}

// wait releases the mutex until event happens, d has passed or the process is interrupted.
func (r *Request) wait(event <-chan struct{}, d time.Duration) (happened bool, err error) {
	r.Unlocked(func() {
		if d <= 0 {
			runtime.Gosched()
			return
		}
		select {
		case <-event:
			happened = true
		case <-time.After(d):
		case <-r.ctx.Done():
		}
	})
	if r.ctx.Err() != nil {
		return false, Errorf("received interrupt")
	}
	return happened, nil
}

// On returns the same process at work on another node, as through ssh.
func (r *Request) On(node *Node) *Request {
	there := *r
	there.Node = node
	return &there
}

// Later runs job as root@pam on this node after a scaled delay, as one of PVE's daemons would.
// Cluster.Idle waits for it.
func (r *Request) Later(delay time.Duration, job func(r *Request)) {
	daemon := r.newRequest(Root, r.Node)
	r.spawn(func() {
		if daemon.Sleep(delay) == nil {
			job(daemon)
		}
	})
}

// StopGuestTasks interrupts a guest's running tasks of one type, for overrule-shutdown, and returns their UPIDs.
func (r *Request) StopGuestTasks(taskType, id string) []string {
	var stopped []string
	for _, t := range r.tasks {
		if t.Running() && t.Type == taskType && t.ID == id && t.Node == r.Node.Name &&
			(r.Owns(t) || r.Can("/nodes/"+t.Node, "Sys.Modify")) {
			t.Stop()
			stopped = append(stopped, t.UPID)
		}
	}
	return stopped
}

// Owns reports whether the caller, or one of the caller's tokens, started the task.
func (r *Request) Owns(t *Task) bool {
	return t.User == r.User || strings.HasPrefix(t.User, r.User+"!")
}
