package pvesim_test

import (
	"os"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"
)

// notes says what a step's note stands for: something that happened on the node before the step, outside the API.
// Every row whose pattern occurs in the note is followed, and gets the pattern's groups.
var notes = []struct {
	pattern string
	follow  func(r *replay, groups []string)
}{
	{`^After a pass of the status daemon`, func(r *replay, _ []string) { r.sim.SendStatistics() }},
	{`The directory (\S+) exists on the node`, (*replay).makeDirectory},
}

func (r *replay) followNote(note, name string) {
	followed := false
	for _, row := range notes {
		if match := regexp.MustCompile(row.pattern).FindStringSubmatch(note); match != nil {
			row.follow(r, match[1:])
			followed = true
		}
	}
	require.True(r.t, followed || !strings.Contains(note, "By hand"), "%s\nno row of notes matches %q", name, note)
}

func (r *replay) makeDirectory(groups []string) {
	require.NoError(r.t, os.MkdirAll(r.sim.HostPath("pve1", groups[0]), 0o750))
}
