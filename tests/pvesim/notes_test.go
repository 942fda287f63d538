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
	{`After waiting for the HA services`, (*replay).letHAAct},
	{`(?s)(written as|appended to|put above the first section of) (/etc/pve/\S+):\n(.*?\n)(?: Before this step |$)`, (*replay).editFile},
	{`(?s)Before this step (/etc/pve/(?:firewall|nodes/\w+/lxc)/\S+) reads:\n(.*)`, (*replay).compareFile},
	{`holds an exclusive flock on /run/lock/lxc/pve-config-(\d+).lock during this step( and the next)?`, (*replay).holdLock},
	{`one-byte files put in (\S+): (.+)\.$`, (*replay).writeBytes},
	{`From here on (\w+) is unreachable`, (*replay).cutOff},
	{`(/\S+\.ova), a tar file with (\S+)\.ovf and (\S+) \((\d+) GiB\)`, (*replay).writeOVA},
}

func (r *replay) followNote(note, name string) {
	if r.step++; r.due[r.step] != nil {
		r.due[r.step]()
	}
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

func (r *replay) letHAAct([]string) {
	r.sim.HoldHA(false)
	r.sim.Idle()
	r.sim.HoldHA(true)
}

func (r *replay) editFile(groups []string) {
	how, path, text := groups[0], groups[1], r.matcher.outgoing(groups[2])
	switch old := r.sim.ReadFile(path); how {
	case "appended to":
		text = old + text
	case "put above the first section of":
		head, _, _ := strings.Cut(old, "\n[")
		text = head + text + old[len(head):]
	}
	r.sim.WriteFile(path, text)
}

func (r *replay) compareFile(groups []string) {
	lines := func(file string) []string {
		return strings.Split(regexp.MustCompile(`snaptime: \d+`).ReplaceAllString(file, "snaptime"), "\n")
	}
	want, have := lines(r.matcher.outgoing(groups[1])), lines(r.sim.ReadFile(groups[0]))
	if strings.Contains(groups[1], "[OPTIONS]") { // PVE writes a firewall's options in any order.
		require.ElementsMatch(r.t, want, have, groups[0])
	} else {
		require.Equal(r.t, want, have, groups[0])
	}
}

func (r *replay) holdLock(groups []string) {
	vmid, err := strconv.Atoi(groups[0])
	require.NoError(r.t, err)
	steps := 1
	if groups[1] != "" {
		steps++
	}
	r.due[r.step+steps] = r.sim.HoldConfigLock(vmid)
}
