package pve

import (
	"context"
	"net/http"
	"path"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// serveTask answers a write with someTask, which is running for so many polls and then ends with exit.
func serveTask(t *testing.T, polls int, exit string, log ...string) *server {
	t.Helper()
	return serve(t, func(w http.ResponseWriter, r *http.Request, n int) {
		switch {
		case r.Method != http.MethodGet:
			answer(w, someTask)
		case path.Base(r.URL.Path) == "log":
			start, limit := Text(r.FormValue("start")).Int(), Text(r.FormValue("limit")).Int()
			var page []map[string]any
			for i := start; i < min(len(log), start+limit); i++ {
				page = append(page, map[string]any{"n": i + 1, "t": log[i]})
			}
			answer(w, page)
		case n <= 1+polls:
			answer(w, Params{"status": "running"})
		default:
			answer(w, Params{"status": "stopped", "exitstatus": exit})
		}
	})
}

const forever = 1 << 30

func TestDoWaitsOnTheTasksNode(t *testing.T) {
	s := serveTask(t, 2, "OK")
	reply, err := s.client(t, Config{}).Do(t.Context(), someWrite)
	require.NoError(t, err)
	assert.Equal(t, Reply{Data: []byte(`"` + someTask + `"`), Task: someTask}, reply)
	poll := "GET /nodes/pve-2/tasks/" + string(someTask) + "/status"
	assert.Equal(t, []string{"POST /nodes/pve1/qemu", poll, poll, poll}, s.requests())
}

func TestWarningsComeFromTheWholeLog(t *testing.T) {
	log := []string{"WARN: early"}
	for i := range logPageLines {
		log = append(log, "transferred "+strconv.Itoa(i))
	}
	log = append(log, "WARN: https://me:hush@mirror/ is slow", "TASK WARNINGS: 2")
	reply, err := serveTask(t, 0, "WARNINGS: 2", log...).client(t, Config{}).Do(t.Context(), someWrite)
	require.NoError(t, err)
	assert.Equal(t, []string{"early", "https://********@mirror/ is slow"}, reply.Warnings)
}

func TestFailedTaskShowsTheEndOfItsLog(t *testing.T) {
	s := serveTask(t, 0, "migration aborted", "1", "2", "3", "4", "5", "no space left", "TASK ERROR: migration aborted")
	reply, err := s.client(t, Config{}).Do(t.Context(), someWrite)
	assert.Equal(t, someTask, requireKind(t, Other, err).Task)
	assert.Equal(t, someTask, reply.Task)
	assert.EqualError(t, err, "migration aborted (task "+string(someTask)+"); its log ends: 2 | 3 | 4 | 5 | no space left")
}

func TestAMigrationThatMetALockIsBusy(t *testing.T) {
	s := serveTask(t, 0, "migration aborted", "ERROR: migration aborted (duration 00:00:10): can't lock file '/a.conf' - got timeout")
	_, err := s.client(t, Config{}).Do(t.Context(), someWrite)
	requireKind(t, Busy, err)
}

func TestWaitSurvivesFaults(t *testing.T) {
	for name, tc := range transientFaults {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request, n int) {
			if n < 3 {
				tc.fault(w)
				return
			}
			answer(w, Params{"status": "stopped", "exitstatus": "OK"})
		})
		_, err := s.client(t, Config{}).Wait(t.Context(), someTask)
		assert.NoError(t, err, name)
	}
}

func TestLostTaskIsUncertain(t *testing.T) {
	for name, poll := range map[string]func(http.ResponseWriter){
		"node down": func(w http.ResponseWriter) { refuse(w, "595 No route to host", "") },
		"unknown":   func(w http.ResponseWriter) { refuse(w, "400 no such task", "") },
		"no status": func(w http.ResponseWriter) { answer(w, nil) },
	} {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { poll(w) })
		_, err := s.client(t, Config{RetryFor: 10 * time.Millisecond}).Wait(t.Context(), someTask)
		assert.Equal(t, someTask, requireKind(t, Uncertain, err).Task, name)
	}
	s := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { answer(w, "UPID:garbled") })
	_, err := s.client(t, Config{}).Do(t.Context(), someWrite)
	requireKind(t, Uncertain, err)
}

func TestTimeoutNamesTheRunningTask(t *testing.T) {
	_, err := serveTask(t, forever, "").client(t, Config{TaskTimeout: 50 * time.Millisecond}).Do(t.Context(), someWrite)
	requireKind(t, StillRunning, err)
	assert.EqualError(t, err, "timed out after 50ms while imgdel 100@local is still running on pve-2 (task "+string(someTask)+
		"); let it end, then run again, or raise timeout")
}

func TestProgressAndInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var shown []string
	client := serveTask(t, forever, "", "1%", "2%").client(t, Config{OnTask: func(task UPID, line string) {
		shown = append(shown, task.Type(), line)
		cancel()
	}})
	_, err := client.Do(ctx, someWrite)
	requireKind(t, StillRunning, err)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorContains(t, err, string(someTask))
	assert.Equal(t, []string{"imgdel", "2%"}, shown)
}

func TestPollSchedule(t *testing.T) {
	for elapsed := time.Duration(0); elapsed < time.Hour; elapsed += pollPause(elapsed) {
		require.LessOrEqual(t, pollPause(elapsed), max(elapsed/10, 50*time.Millisecond))
		if elapsed >= 10*time.Second {
			require.Equal(t, time.Second, pollPause(elapsed))
		}
	}
}
