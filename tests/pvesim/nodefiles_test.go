package pvesim_test

import (
	"bufio"
	"crypto/sha1"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/pkg/sftp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"idem.pve/tests/pvesim"
)

const (
	containerConfig = "/nodes/pve1/lxc/200/config"
	containerFile   = "/etc/pve/lxc/200.conf"
	containerLock   = "/run/lock/lxc/pve-config-200.lock"
)

// shell is root on the first node, which has the container 200.
type shell struct {
	*client
	ssh   *ssh.Client
	files *sftp.Client
}

func startShell(t *testing.T) shell {
	t.Helper()
	c := start(t, pvesim.Options{Nodes: 2})
	c.call("POST", "/nodes/pve1/lxc", params{
		"vmid": "200", "ostemplate": "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst", "rootfs": "local-lvm:1", "description": "a: ü",
	})
	env := c.sim.Env()
	known, err := knownhosts.New(env["PROXMOX_SSH_KNOWN_HOSTS"])
	require.NoError(t, err)
	conn, err := ssh.Dial("tcp", net.JoinHostPort(env["PROXMOX_SSH_HOST"], env["PROXMOX_SSH_PORT"]),
		&ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.Password(env["PVESIM_ROOT_PASSWORD"])}, HostKeyCallback: known})
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	files, err := sftp.NewClient(conn)
	require.NoError(t, err)
	return shell{c, conn, files}
}

func (s shell) read(path string) string {
	s.t.Helper()
	f, err := s.files.Open(path)
	require.NoError(s.t, err)
	defer f.Close()
	data, err := io.ReadAll(f)
	require.NoError(s.t, err)
	return string(data)
}

func (s shell) write(path, text string, flags int) {
	s.t.Helper()
	f, err := s.files.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags)
	require.NoError(s.t, err)
	_, err = f.Write([]byte(text))
	require.NoError(s.t, err)
	require.NoError(s.t, f.Close())
}

// lock runs a command until it says "locked", and returns what closes its input and waits for its end.
func (s shell) lock(command string) (unlock func() error) {
	s.t.Helper()
	session, err := s.ssh.NewSession()
	require.NoError(s.t, err)
	stdin, err := session.StdinPipe()
	require.NoError(s.t, err)
	stdout, err := session.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, session.Start(command), command)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(s.t, err, command)
	require.Equal(s.t, "locked\n", line)
	return func() error {
		require.NoError(s.t, stdin.Close())
		return session.Wait()
	}
}

func (s shell) run(command string) error {
	s.t.Helper()
	session, err := s.ssh.NewSession()
	require.NoError(s.t, err)
	defer session.Close()
	return session.Run(command)
}

func TestRawLinesAreWrittenByRenameUnderTheLock(t *testing.T) {
	s := startShell(t)
	s.call("POST", "/nodes/pve1/lxc/200/snapshot", params{"snapname": "one"})
	unlock := s.lock("flock -w 10 " + containerLock + " sh -c 'echo locked && cat >/dev/null'")
	assert.Contains(t, s.do("PUT", containerConfig, params{"cores": "2"}).Reason, "got timeout")

	old := s.read(containerFile)
	assert.True(t, strings.HasPrefix(old, "#a%3A %C3%BC\narch: amd64\n"), old)
	assert.Equal(t, fmt.Sprintf("%x", sha1.Sum([]byte(old))), s.do("GET", containerConfig, nil).object()["digest"])
	edited := strings.Replace(old, "\n[one]", "lxc.cap.drop = mac_admin\nlxc.bogus: 1\n\n[one]", 1)
	s.write(containerFile+".tmp", edited, os.O_EXCL)
	assert.Empty(t, s.sim.RawLines(200))
	require.ErrorIs(t, s.files.Chmod(containerFile+".tmp", 0o600), fs.ErrPermission)
	require.Error(t, s.files.Rename(containerFile+".tmp", containerFile))
	require.NoError(t, s.files.PosixRename(containerFile+".tmp", containerFile))
	require.NoError(t, unlock())

	assert.Equal(t, []string{"lxc.cap.drop: mac_admin"}, s.sim.RawLines(200))
	assert.Equal(t, edited, s.read("/etc/pve/nodes/pve1/lxc/200.conf"))
	assert.Equal(t, "a: ü\n", s.sim.Config(200)["description"])
	listed, err := s.files.ReadDir("/etc/pve/local/lxc")
	require.NoError(t, err)
	assert.Len(t, listed, 1)
	s.call("PUT", containerConfig, params{"cores": "2", "digest": fmt.Sprintf("%x", sha1.Sum([]byte(edited)))})
	assert.NotContains(t, s.read(containerFile), "bogus")
}

func TestAnAppendedRawLineLandsInTheLastSnapshot(t *testing.T) {
	s := startShell(t)
	s.sim.SetRawLines(200, "lxc.idmap: u 0 100000 65536", "lxc.cap.drop:")
	s.call("POST", "/nodes/pve1/lxc/200/snapshot", params{"snapname": "one"})
	s.write(containerFile, "lxc.arch: i686\n", os.O_APPEND)
	assert.Equal(t, []string{"lxc.idmap: u 0 100000 65536", "lxc.cap.drop: "}, s.sim.RawLines(200))
	assert.Len(t, s.do("GET", containerConfig, params{"snapshot": "one"}).object()["lxc"], 3)
}

func TestAConfigIsOnlyWhereItsContainerIs(t *testing.T) {
	s := startShell(t)
	text := s.read(containerFile)
	s.sim.MoveGuest(200, "pve2")
	_, err := s.files.Stat(containerFile)
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.Equal(t, text, s.read("/etc/pve/nodes/pve2/lxc/200.conf"))
	s.write(containerFile+".tmp", text, 0)
	require.Error(t, s.files.PosixRename(containerFile+".tmp", containerFile))
}

func TestFlockTakesItsUsualArguments(t *testing.T) {
	s := startShell(t)
	for _, command := range []string{
		`exec /usr/bin/flock --exclusive --timeout=2.5 ` + containerLock + ` -c "echo locked; exec cat > /dev/null"`,
		`flock -x -n -- '/var/lock/lxc/pve-config-200.lock' /bin/sh -c 'echo locked&&read line;true'`,
	} {
		unlock := s.lock(command)
		assert.EqualError(t, s.run("flock -w 1 "+containerLock+" true"), "Process exited with status 1")
		assert.EqualError(t, s.run("flock -n -E 75 "+containerLock+" true"), "Process exited with status 75")
		require.NoError(t, unlock())
		require.NoError(t, s.run("flock -n "+containerLock+" true"))
	}
	assert.EqualError(t, s.run("flock /run/nope/a.lock true"), "Process exited with status 66")
	for _, command := range []string{"true", "flock " + containerLock, "flock " + containerLock + " ls", `flock ` + containerLock + ` echo "$HOME"`} {
		assert.ErrorContains(t, s.run(command), "failed", command)
	}
}

func TestALostConnectionFreesTheLock(t *testing.T) {
	s := startShell(t)
	release := s.sim.HoldConfigLock(200)
	require.Error(t, s.run("flock -n "+containerLock+" true"))
	release()

	s.sim.ResetRequests()
	s.lock("flock " + containerLock + " sh -c 'echo locked && cat >/dev/null'")
	s.write(containerFile+".tmp", s.read(containerFile)+"lxc.arch: i686\n", 0)
	s.sim.InterceptSSH(func(pvesim.SSHRequest) pvesim.Fault { return pvesim.LoseReply })
	require.Error(t, s.files.PosixRename(containerFile+".tmp", containerFile))
	s.sim.HoldConfigLock(200)()
	assert.Equal(t, []string{"lxc.arch: i686"}, s.sim.RawLines(200))
	assert.Equal(t, []pvesim.SSHRequest{
		{Node: "pve1", Operation: "Flock", Path: containerLock}, {Node: "pve1", Operation: "Get", Path: containerFile},
		{Node: "pve1", Operation: "Put", Path: containerFile + ".tmp"}, {Node: "pve1", Operation: "Rename", Path: containerFile},
	}, s.sim.SSHRequests())
}
