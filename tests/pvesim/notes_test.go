package pvesim_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

// notes says what a step's note stands for: something that happened on the node before the step, outside the API.
// Every row whose pattern occurs in the note is followed, and gets the pattern's groups.
var notes = []struct {
	pattern string
	follow  func(r *replay, groups []string)
}{
	{`^After a pass of the status daemon`, func(r *replay, _ []string) { r.sim.SendStatistics() }},
	{`The directory (\S+) exists on the node`, (*replay).makeDirectory},
	{`From here on (\w+) is unreachable`, (*replay).cutOff},
	{`(/\S+\.ova), a tar file with (\S+)\.ovf and (\S+) \((\d+) GiB\)`, (*replay).writeOVA},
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

// cutOff takes long enough in a recording for every node to have sent its statistics.
func (r *replay) cutOff(groups []string) {
	r.sim.SendStatistics()
	r.sim.SetNodeDown(groups[0], true)
}

func (r *replay) writeOVA(groups []string) {
	gib, err := strconv.ParseUint(groups[3], 10, 16)
	require.NoError(r.t, err)
	require.NoError(r.t, os.WriteFile(r.sim.HostPath("pve1", groups[0]), pvesim.SampleOVA(groups[1], groups[2], gib<<30), 0o600))
}
