package jobs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

type recordedStep struct {
	Method, Path, Reason string
	Params               map[string]any
	Status               int
	Task                 *struct{ ExitStatus string }
}

var (
	shapesGuests = regexp.MustCompile(`^/nodes/pve1/(qemu|lxc|storage/[\w-]+/content$)`)
	// A replay as root and without digests would not meet these refusals.
	notForRoot = regexp.MustCompile(`(?i)root|modified|permission`)
)

// Every state that the recordings of PVE take a guest through is exported, not only the last.
func TestExportOfTheTranscriptsGuests(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(locate.Root(), "tests", "pvesim", "testdata", "transcripts", "*-*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".json"), func(t *testing.T) {
			t.Parallel()
			c, seen := moduletest.New(t, pvesim.Options{}), map[string]bool{}
			for i, step := range readTranscript(t, file) {
				if !replay(c, step) {
					continue
				}
				if state := fmt.Sprint(describe(c)); len(c.Guests()) > 0 && !seen[state] {
					seen[state] = true
					if name := fmt.Sprint("step ", i); tier.OneIn(5, t.Name()+name) {
						t.Run(name, func(t *testing.T) { roundTrip(t, c, pvesim.Options{}) })
					}
				}
			}
		})
	}
}

func readTranscript(t *testing.T, file string) []recordedStep {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var transcript struct{ Steps []recordedStep }
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&transcript))
	return transcript.Steps
}

// replay sends a step if it may have changed a guest, as even a failure can.
func replay(c *moduletest.Cluster, step recordedStep) bool {
	if step.Method == http.MethodGet || !shapesGuests.MatchString(step.Path) || step.Status == http.StatusUnauthorized ||
		notForRoot.MatchString(step.Reason) || step.Task != nil && notForRoot.MatchString(step.Task.ExitStatus) {
		return false
	}
	params := pairs{}
	for key, value := range step.Params {
		if on, isBool := value.(bool); isBool {
			value = map[bool]int{true: 1}[on]
		}
		if !strings.HasSuffix(key, "digest") {
			params[key] = fmt.Sprint(value)
		}
	}
	_, err := c.Call(step.Method, step.Path, params)
	if step.Status == http.StatusOK && (step.Task == nil || step.Task.ExitStatus == "OK") {
		require.NoError(c.T, err, "%v", step)
	}
	c.Idle()
	return true
}
