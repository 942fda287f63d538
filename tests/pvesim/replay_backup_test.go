package pvesim_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"
)

// writeBytes follows a note that puts files into a folder.
func (r *replay) writeBytes(groups []string) {
	for name := range strings.SplitSeq(groups[1], ", ") {
		require.NoError(r.t, os.WriteFile(r.sim.HostPath("pve1", groups[0]+"/"+name), []byte("x"), 0o600))
	}
}

var createdArchive = regexp.MustCompile(`creating vzdump archive '[^']*/(vzdump-[^.']+)`)

// learnBackupNames pairs the archives that a recorded task made with ours. No reply names them, only the log.
func (r *replay) learnBackupNames(recordedLog []string, task reply) {
	recorded := createdArchive.FindAllStringSubmatch(fmt.Sprint(recordedLog), -1)
	if len(recorded) == 0 {
		return
	}
	ours := createdArchive.FindAllStringSubmatch(r.log(task), -1)
	require.Len(r.t, ours, len(recorded))
	for i := range recorded {
		require.True(r.t, r.matcher.bind(recorded[i][1], ours[i][1]))
	}
}

func (c *client) log(task reply) string {
	return fmt.Sprint(c.do("GET", taskPath(task.text())+"/log", params{"limit": "1000"}).column("t"))
}
