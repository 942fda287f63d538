package cli_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

// A user runs the programs, which TestMain has put on the PATH, against a simulator with the VM web.
type user struct {
	t   *testing.T
	sim *pvesim.Sim
	dir string
}

func newUser(t *testing.T, description string) user {
	u := user{t, pvesim.New(t, pvesim.Options{}), t.TempDir()}
	_, err := u.sim.Call("POST", "/nodes/pve1/qemu", map[string]string{"vmid": "100", "name": "web", "description": description})
	require.NoError(t, err)
	u.sim.SendStatistics()
	for name, text := range map[string]string{
		"site.yml":  "- vm: {name: a}\n- vm: {name: b}\n- vm: {name: c}\n",
		"args.json": `{"name": "web", "description": "new", "_ansible_check_mode": true, "_ansible_diff": true}`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600))
	}
	return u
}

func (u user) command(line string) *exec.Cmd {
	words := strings.Fields(line)
	cmd := exec.CommandContext(u.t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Env = u.dir, os.Environ()
	for name, value := range u.sim.Env() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func TestOutputThatCannotBeWrittenIsAnError(t *testing.T) {
	u := newUser(t, "notes")
	readOnly, err := os.Open(filepath.Join(u.dir, "site.yml")) // fails each write, as a full disk does
	require.NoError(t, err)
	defer readOnly.Close()
	for _, line := range []string{
		"idem-pve export", "idem-pve export --json", "idem-pve plan --exit-code -f site.yml", "idem-pve plan --json -f site.yml",
		"pve-vm apply name=web", "pve-vm args.json", "pve-vm --help", "pve-vm --version",
	} {
		var stderr strings.Builder
		cmd := u.command(line)
		cmd.Stdout, cmd.Stderr = readOnly, &stderr
		assert.EqualError(t, cmd.Run(), "exit status 1", line)
		assert.Equal(t, 1, strings.Count(stderr.String(), "error: the output is incomplete: "), "%s: %s", line, &stderr)
	}
}

func TestAnApplyGoesOnWhenItsReaderHasLeft(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no EPIPE")
	}
	u := newUser(t, "notes")
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	cmd := u.command("idem-pve apply --debug --parallel 1 -f site.yml")
	cmd.Stdout, cmd.Stderr = writer, writer
	require.NoError(t, cmd.Run())
	assert.Len(t, u.sim.Guests(), 4)
}

func TestAGuestsTextCannotSteerTheTerminal(t *testing.T) {
	u := newUser(t, "a\u009b2Jb\x1b[2Jc\x7fd")
	for line, escaped := range map[string]string{
		"idem-pve export":                             `a\x9B2Jb`,
		"idem-pve export --json":                      `a\u009b2Jb`,
		"pve-vm plan name=web description=new":        `a\u009b2Jb`,
		"pve-vm plan --json name=web description=new": `a\u009b2Jb`,
		"pve-vm args.json":                            `a\u009b2Jb`,
	} {
		output, err := u.command(line).CombinedOutput()
		require.NoError(t, err, line)
		assert.Contains(t, string(output), escaped, line)
		assert.False(t, bytes.ContainsAny(output, "\u009b\x1b\x7f"), "%s: %q", line, output)
	}
}
