package sshd_test

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
	"idem.pve/tests/sshd"
)

func TestLoginGetsAPrivateHome(t *testing.T) {
	server := sshd.Start(t)
	out, err := exec.CommandContext(t.Context(), locate.Program(t, "ssh"), "-F", "none", "-i", server.KeyFile,
		"-o", "UserKnownHostsFile="+server.KnownHosts, "-o", "StrictHostKeyChecking=yes", "-o", "BatchMode=yes",
		"-p", strconv.Itoa(server.Port), server.User+"@"+server.Host, "echo ~").CombinedOutput()
	require.NoError(t, err, string(out))
	require.Equal(t, server.Home+"\n", string(out))
}
