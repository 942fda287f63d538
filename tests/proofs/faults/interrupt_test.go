package faults_test

import (
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/proofs/internal/fork"
	"idem.pve/tests/pvesim"
)

func TestAnInterruptOrATimeoutNamesTheTaskThatStillRuns(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]os.Signal{"SIGINT": os.Interrupt, "SIGTERM": syscall.SIGTERM, "timeout": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := given(t, container100+"}")
			w.always(pvesim.HoldTask, "/clone")
			const text = "container: {name: h, clone: {source: g}}"
			// The first process started the task. The second finds the lock, and waits for the task behind it.
			for _, polls := range []string{"/status", "/tasks"} {
				task := moduletest.Parse(text)
				if signal == nil {
					task.Args["timeout"] = 1
				}
				w.ResetRequests()
				process := fork.Start(w.Cluster, task)
				if signal != nil {
					// The first list of tasks rules out a restore, so only the third request proves that the lock's task was seen.
					require.Eventually(t, func() bool {
						return len(slices.DeleteFunc(w.Requests(), func(r pvesim.Request) bool { return !strings.HasSuffix(r.Path, polls) })) > 2
					}, hung, time.Millisecond)
					require.NoError(t, process.Process.Signal(signal))
				}
				result := process.Result()
				require.Equal(t, 1, process.ProcessState.ExitCode())
				running, _ := w.Do(http.MethodGet, "/nodes/pve1/tasks", "source=active").([]any)
				require.Len(t, running, 1)
				require.Contains(t, result.Text("msg"), running[0].(map[string]any)["upid"])
				require.Regexp(t, "still run.*run again", result.Text("msg"))
			}
			w.ReleaseTasks()
			require.False(t, w.succeeds(text).Changed())
			require.Len(t, w.Guests(), 2)
		})
	}
}

func TestTheDebugSwitchLogsEachRequestWithItsTime(t *testing.T) {
	t.Parallel()
	w := given(t, vm100+"}")
	w.Login = maps.Clone(w.Login)
	w.Login["IDEM_PVE_DEBUG"] = "1"
	w.ResetRequests()
	lines, _ := fork.Run(w.Cluster, moduletest.Parse("disk: {guest: g, slot: scsi1, storage: nfs, size: 1G}"))["debug"].([]any)
	var logged, served []string
	for _, line := range lines {
		words := strings.Fields(line.(string))
		_, err := time.ParseDuration(words[len(words)-1])
		require.NoError(t, err)
		logged = append(logged, words[0]+" "+strings.ReplaceAll(words[1], "%21", "!"))
	}
	for _, r := range w.Requests() {
		served = append(served, r.Method+" "+r.Path)
	}
	require.Contains(t, served, "POST /nodes/pve1/qemu/100/config")
	require.ElementsMatch(t, served, logged)
}
