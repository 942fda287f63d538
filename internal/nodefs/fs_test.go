package nodefs

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
	"idem.pve/tests/sshd"
)

func loginTo(t *testing.T, config ...string) login {
	t.Helper()
	t.Setenv("SSH_AUTH_SOCK", "")
	t.Setenv("HOME", t.TempDir())
	server := sshd.Start(t, config...)
	return login{Host: server.Host, Port: server.Port, User: server.User, KeyFile: server.KeyFile, KnownHosts: server.KnownHosts}
}

func logIn(t *testing.T, l login) *FS {
	t.Helper()
	files, err := dial(t.Context(), l)
	require.NoError(t, err)
	t.Cleanup(func() { _ = files.machine.Close() })
	return files
}

func bothWays(t *testing.T) map[string]*FS {
	return map[string]*FS{"local": local(), "SSH": logIn(t, loginTo(t))}
}

func TestAScriptTakesItsDataAsText(t *testing.T) {
	const data = "it's \"a\" $HOME; `b`\n"
	for where, files := range bothWays(t) {
		output, err := files.Run(t.Context(), `printf '%s:' got && cat`, strings.NewReader(data))
		require.NoError(t, err, where)
		require.Equal(t, "got:"+data, string(output), where)
		_, err = files.Run(t.Context(), `echo no room >&2; exit 3`, nil)
		require.ErrorContains(t, err, "no room", where)
		require.False(t, Lost(err), where)
	}
}

func TestALockKeepsOtherWritersOut(t *testing.T) {
	for where, files := range bothWays(t) {
		name := filepath.Join(t.TempDir(), `it's $a.lock`)
		other, failure := flock.New(name), errors.New("from do")
		require.ErrorIs(t, files.WithLock(t.Context(), name, time.Second, func() error {
			locked, err := other.TryLock()
			require.NoError(t, err)
			require.False(t, locked, where)
			return failure
		}), failure, where)

		locked, err := other.TryLock()
		require.NoError(t, err)
		require.True(t, locked, where)
		require.ErrorIs(t, files.WithLock(t.Context(), name, 20*time.Millisecond, func() error { return failure }), ErrBusy, where)
		require.NoError(t, other.Close())
		require.ErrorContains(t, files.WithLock(t.Context(), name+"/in/a/file", 0, func() error { return failure }), "cannot open lock file", where)
	}
}

func TestAnAccountWithoutAShellTakesNoLock(t *testing.T) {
	files := logIn(t, loginTo(t, "ForceCommand internal-sftp"))
	err := files.WithLock(t.Context(), filepath.Join(t.TempDir(), "lock"), 0, func() error { return nil })
	require.ErrorContains(t, err, "login with a shell")
}

func TestANodeConnectsAnewAfterABreak(t *testing.T) {
	l := loginTo(t)
	client, err := pve.New(pve.Config{Host: l.Host, User: "root@pam", Password: "unused"})
	require.NoError(t, err)
	node := &Node{Name: "pve1", Client: client, Args: option.Values{
		"ssh_host": l.address(), "ssh_user": l.User, "ssh_key_file": l.KeyFile, "ssh_known_hosts": l.KnownHosts,
	}}
	defer node.Close()
	tries := 0
	require.NoError(t, node.Retrying(t.Context(), func(files *FS) error {
		if tries++; tries == 1 {
			require.NoError(t, files.machine.Close())
		}
		_, err := files.Read(l.KnownHosts)
		return err
	}))
	require.Equal(t, 2, tries)
}

func TestAWriteIsAtomicAndTidy(t *testing.T) {
	for where, files := range bothWays(t) {
		folder := filepath.Join(t.TempDir(), "snippets")
		name := filepath.Join(folder, "a.yml")
		require.NoError(t, files.MkdirAll(folder), where)
		require.NoError(t, files.Replace(t.Context(), name, strings.NewReader("old"), false), where)
		for leftover, age := range map[string]time.Duration{temporaryPrefix + "dead": 2 * time.Hour, temporaryPrefix + "busy": 0, ".other": 2 * time.Hour} {
			require.NoError(t, os.WriteFile(filepath.Join(folder, leftover), nil, 0o600))
			require.NoError(t, os.Chtimes(filepath.Join(folder, leftover), time.Time{}, time.Now().Add(-age)))
		}

		broken := io.MultiReader(strings.NewReader(strings.Repeat("new", 100_000)), iotest.ErrReader(errors.New("cut")))
		require.ErrorContains(t, files.Replace(t.Context(), name, broken, false), "cut", where)
		data, err := files.Read(name)
		require.NoError(t, err)
		require.Equal(t, "old", string(data), where)
		left, err := filepath.Glob(filepath.Join(folder, "*"))
		require.NoError(t, err)
		require.ElementsMatch(t, []string{name, filepath.Join(folder, temporaryPrefix+"busy"), filepath.Join(folder, ".other")}, left, where)
	}
}

func TestABrokenConnectionIsToldFromARefusal(t *testing.T) {
	files := logIn(t, loginTo(t))
	name := filepath.Join(t.TempDir(), "a.yml")
	_, err := files.Read(name)
	require.Error(t, err)
	require.False(t, Lost(err))
	require.NoError(t, files.machine.Close())
	require.True(t, Lost(files.Replace(t.Context(), name, strings.NewReader("x"), false)))
}

func TestKeysAndKnownHostsAreFoundAtHome(t *testing.T) {
	login := loginTo(t)
	home := filepath.Join(os.Getenv("HOME"), ".ssh")
	require.NoError(t, os.Mkdir(home, 0o700))
	require.NoError(t, os.Rename(login.KeyFile, filepath.Join(home, "id_ed25519")))
	require.NoError(t, os.Rename(login.KnownHosts, filepath.Join(home, "known_hosts")))
	login.KeyFile, login.KnownHosts = "", ""
	logIn(t, login)
	login.KeyFile = "~/.ssh/id_ed25519"
	logIn(t, login)
}

func TestTheAgentLogsIn(t *testing.T) {
	login := loginTo(t)
	text, err := os.ReadFile(login.KeyFile)
	require.NoError(t, err)
	key, err := ssh.ParseRawPrivateKey(text)
	require.NoError(t, err)
	login.KeyFile = ""
	_, err = dial(t.Context(), login)
	require.ErrorContains(t, err, "refused the SSH login")

	keyring := agent.NewKeyring()
	require.NoError(t, keyring.Add(agent.AddedKey{PrivateKey: key}))
	socket := filepath.Join(t.TempDir(), "agent")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = agent.ServeAgent(keyring, conn)
		}
	}()
	t.Setenv("SSH_AUTH_SOCK", socket)
	logIn(t, login)
}
