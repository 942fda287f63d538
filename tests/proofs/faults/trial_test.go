package faults_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/proofs/internal/fork"
	"idem.pve/tests/pvesim"
)

// hung is when a task is given up for stuck. No test depends on it otherwise.
const hung = 2 * time.Minute

// A point is one request of a subject. Reads run side by side, so it is known by what it asks and not by its place.
type point struct {
	task    int
	request string
	nth     int // of such requests in the task
}

func (p point) isRead() bool { return strings.HasPrefix(p.request, http.MethodGet) }

func (p point) String() string {
	return fmt.Sprintf("task%d %s %d", p.task+1, strings.ReplaceAll(p.request, "/", " "), p.nth+1)
}

// varying is what differs from run to run in a path: the numbers of a task, and the time of a backup.
var varying = regexp.MustCompile(`UPID:[^:]*(:[0-9A-F]+){3}:|\d{4}([-_T:]\d\d){5}`)

func describe(r pvesim.Request) string { return r.Method + varying.ReplaceAllString(r.Path, "") }

// A baseline is what an undisturbed run does.
type baseline struct {
	points     []point
	startsTask map[point]bool
	results    []moduletest.Result // these by task
	writes     []int
	boots      []int
	states     []string
}

func (s subject) record(t *testing.T) *baseline {
	w, b := s.start(t), &baseline{startsTask: map[point]bool{}}
	require.NoError(t, s.play(w.Cluster, func(task moduletest.Task) moduletest.Result {
		result := w.run(task)
		seen, requests := map[string]int{}, w.Requests()
		for i, r := range requests {
			p := point{len(b.results), describe(r), seen[describe(r)]}
			seen[p.request]++
			if i == 0 || p.request != describe(requests[i-1]) || !p.isRead() { // the polls of one wait count once
				b.points = append(b.points, p)
			}
			b.startsTask[p] = !p.isRead() && i+1 < len(requests) && strings.Contains(requests[i+1].Path, "/tasks")
		}
		b.results, b.writes, b.states = append(b.results, result), append(b.writes, len(w.Writes())), append(b.states, w.state())
		b.boots = append(b.boots, w.boots())
		return result
	}))
	return b
}

func (w *witness) run(task moduletest.Task) moduletest.Result {
	ctx, cancel := context.WithTimeout(w.T.Context(), hung)
	defer cancel()
	w.ResetRequests()
	return moduletest.Run(ctx, w.Login, task, false)
}

// A fault is what happens at a point.
type fault struct {
	name     string
	inject   pvesim.Fault
	survived bool // the run must get past it
	kill     bool // the module hears nothing more, and PVE nothing more of it
	signal   bool // the module is a process, and the kill a SIGKILL
	fits     func(*baseline, point) bool
}

func anyRequest(*baseline, point) bool { return true }
func aWrite(_ *baseline, p point) bool { return !p.isRead() }
func aTask(b *baseline, p point) bool  { return b.startsTask[p] }

// A killed module's request runs under Status596, since the status that it then gets tells us when it is over.
var faults = []fault{
	{name: "refused", inject: pvesim.Refuse, survived: true, fits: anyRequest},
	{name: "reply-lost", inject: pvesim.LoseReply, survived: true, fits: anyRequest},
	{name: "595", inject: pvesim.Status595, survived: true, fits: anyRequest},
	{name: "596", inject: pvesim.Status596, survived: true, fits: anyRequest},
	{name: "lock-timeout", inject: pvesim.LockTimeout, survived: true, fits: aWrite},
	{name: "task-fails", inject: pvesim.FailTask, fits: aTask},
	{name: "worker-dies", inject: pvesim.DeadWorker, fits: aTask},
	{name: "killed-before", inject: pvesim.Status595, kill: true, fits: anyRequest},
	{name: "killed-after", inject: pvesim.Status596, kill: true, fits: anyRequest},
	{name: "killed-during", inject: pvesim.HoldTask, kill: true, fits: aTask},
	{name: "SIGKILL-after", inject: pvesim.Status596, kill: true, signal: true, fits: aWrite},
	{name: "SIGKILL-during", inject: pvesim.HoldTask, kill: true, signal: true, fits: aTask},
}

// disturb runs a task with a fault at one of its requests, and reports whether it sent that request.
func (w *witness) disturb(task moduletest.Task, at point, f fault) (result moduletest.Result, struck bool) {
	ctx, cancel := context.WithTimeout(w.T.Context(), hung)
	defer cancel()
	var mu sync.Mutex
	seen, kill := 0, func() { cancel() }
	w.ResetRequests()
	w.Intercept(func(r pvesim.Request) pvesim.Fault {
		mu.Lock()
		defer mu.Unlock()
		if struck && f.kill {
			return pvesim.Status595 // what a cancelled run still tries, a dead process would not have sent
		}
		if describe(r) == at.request {
			if seen++; seen == at.nth+1 {
				if struck = true; f.kill {
					kill()
				}
				return f.inject
			}
		}
		return pvesim.None
	})
	if f.signal {
		mu.Lock()
		process := fork.Start(w.Cluster, task)
		kill = func() { _ = process.Process.Kill() }
		mu.Unlock()
		result = process.Result()
	} else {
		result = moduletest.Run(ctx, w.Login, task, false)
	}
	mu.Lock()
	hit := struck
	mu.Unlock()
	if hit && f.kill {
		require.Eventually(w.T, func() bool {
			sent := slices.DeleteFunc(w.Requests(), func(r pvesim.Request) bool { return describe(r) != at.request || r.Status == 0 })
			return len(sent) > at.nth
		}, hung, time.Millisecond)
	}
	w.Intercept(nil)
	return result, hit
}

// try plays a subject with one fault, and reports whether that took effect.
func (s subject) try(t *testing.T, b *baseline, at point, f fault) bool {
	w, next := s.start(t), 0
	var result moduletest.Result
	var disturbed moduletest.Task
	var struck bool
	err := s.play(w.Cluster, func(task moduletest.Task) moduletest.Result {
		if next++; next-1 < at.task {
			defer w.guests()
			defer w.Idle()
			return w.run(task)
		}
		disturbed = task
		result, struck = w.disturb(task, at, f)
		return moduletest.Result{"failed": true} // which ends the play
	})
	require.NotNil(t, result, "an earlier task failed: %v", err)
	require.True(t, struck || at.isRead(), "the write was not sent") // how often a wait reads depends on the clock
	sent := w.Writes()
	for report := result; (f.inject == pvesim.DeadWorker || f.inject == pvesim.FailTask) && w.followRemedies(report); {
		report = w.run(disturbed)
	}

	if killed := f.kill && struck; f.survived || !killed && !result.Failed() {
		require.False(t, result.Failed(), "%s\nwrites: %q", result.Text("msg"), sent)
		require.Equal(t, b.states[at.task], w.state(), "after a run that reported success\nwrites: %q", sent)
		require.Equal(t, b.boots[at.task], w.boots(), "how often guests have booted\nwrites: %q", sent)
		require.Equal(t, b.results[at.task].Steps(), result.Steps(), "the steps reported\nwrites: %q", sent)
		return struck && (f.inject != pvesim.LockTimeout || len(sent) > b.writes[at.task])
	}
	if f.inject == pvesim.FailTask {
		require.Contains(t, result.Text("msg"), "UPID:", "the message must name the task")
	}
	if f.inject != pvesim.HoldTask {
		w.Idle()
	}
	sent = append(sent, "and in the rerun:")
	next = 0
	require.NoError(t, s.play(w.Cluster, func(task moduletest.Task) moduletest.Result {
		if f.inject == pvesim.HoldTask {
			w.releaseOnceAwaited()
		}
		result := w.run(task)
		sent = append(sent, w.Writes()...)
		if next++; next > at.task {
			w.guests()
		}
		return result
	}), "the rerun")
	w.ReleaseTasks()
	require.Equal(t, b.states[len(b.states)-1], w.state(), "after the rerun\nwrites: %q", sent)
	return true
}

// releaseOnceAwaited keeps a killed run's task in flight until the next task has written in spite of it, or is plainly waiting.
func (w *witness) releaseOnceAwaited() {
	var mu sync.Mutex
	wrote, reads := false, map[string]int{}
	w.Intercept(func(r pvesim.Request) pvesim.Fault {
		mu.Lock()
		defer mu.Unlock()
		if reads[r.Path]++; wrote || reads[r.Path] > 3 {
			w.ReleaseTasks()
		}
		wrote = r.Method != http.MethodGet && r.Path != "/access/ticket"
		return pvesim.None
	})
}

// followRemedies does what a result says about the locks that a dead worker or a failed task has left, which must be something.
// It reports whether any remain: a container's clone also locks its source, which shows only on the next try.
func (w *witness) followRemedies(result moduletest.Result) bool {
	w.Idle()
	said, locked, named := result.Text("msg")+result.Text("warnings"), 0, 0
	for _, g := range w.Guests() {
		if w.Config(g.VMID)["lock"] != "" {
			locked++
		}
		if strings.Contains(said, fmt.Sprintf(" unlock %d`", g.VMID)) {
			named++
			w.SetConfig(g.VMID, "lock", "")
		}
		if strings.Contains(said, fmt.Sprintf(" destroy %d`", g.VMID)) {
			w.Do("DELETE", fmt.Sprintf("/nodes/%s/%s/%d", g.Node, g.Type, g.VMID))
		}
	}
	require.Equal(w.T, locked > 0, named > 0, "%d guests are locked, and the result says: %s", locked, said)
	return locked > named
}
