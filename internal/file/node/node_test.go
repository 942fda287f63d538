package node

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

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"idem.pve/internal/file/source"
	"idem.pve/tests/sshd"
)

func loginTo(t *testing.T) Login {
	t.Helper()
	t.Setenv("SSH_AUTH_SOCK", "")
	t.Setenv("HOME", t.TempDir())
	server := sshd.Start(t)
	return Login{Host: server.Host, Port: server.Port, User: server.User, KeyFile: server.KeyFile, KnownHosts: server.KnownHosts}
}

func dial(t *testing.T, login Login) *Files {
	t.Helper()
	files, err := Dial(t.Context(), login)
	require.NoError(t, err)
	t.Cleanup(func() { _ = files.Close() })
	return files
}

func TestTheNodeHashesAFileWhateverItsName(t *testing.T) {
	name := filepath.Join(t.TempDir(), `it's "a" $HOME; b`)
	require.NoError(t, os.WriteFile(name, []byte("abc"), 0o600))
	files := dial(t, loginTo(t))
	require.Equal(t, source.Digest("md5:900150983cd24fb0d6963f7d28e17f72"), files.hash(name, "md5"))
	require.Empty(t, files.hash(name+"x", "md5"))
	_, err := files.Hash(name, "md5", 4)
	require.ErrorContains(t, err, "where PVE lists 4")
}

func TestAWriteIsAtomicAndTidy(t *testing.T) {
	for where, files := range map[string]*Files{"local": Local(), "SFTP": dial(t, loginTo(t))} {
		folder := filepath.Join(t.TempDir(), "snippets")
		name := filepath.Join(folder, "a.yml")
		require.NoError(t, files.Write(t.Context(), name, strings.NewReader("old"), false), where)
		for leftover, age := range map[string]time.Duration{temporaryPrefix + "dead": 2 * time.Hour, temporaryPrefix + "busy": 0, ".other": 2 * time.Hour} {
			require.NoError(t, os.WriteFile(filepath.Join(folder, leftover), nil, 0o600))
			require.NoError(t, os.Chtimes(filepath.Join(folder, leftover), time.Time{}, time.Now().Add(-age)))
		}

		broken := io.MultiReader(strings.NewReader(strings.Repeat("new", 100_000)), iotest.ErrReader(errors.New("cut")))
		require.ErrorContains(t, files.Write(t.Context(), name, broken, false), "cut", where)
		data, err := files.Read(name)
		require.NoError(t, err)
		require.Equal(t, "old", string(data), where)
		left, err := filepath.Glob(filepath.Join(folder, "*"))
		require.NoError(t, err)
		require.ElementsMatch(t, []string{name, filepath.Join(folder, temporaryPrefix+"busy"), filepath.Join(folder, ".other")}, left, where)
	}
}

func TestABrokenConnectionIsToldFromARefusal(t *testing.T) {
	files := dial(t, loginTo(t))
	name := filepath.Join(t.TempDir(), "a.yml")
	_, err := files.Read(name)
	require.Error(t, err)
	require.False(t, Lost(err))
	require.NoError(t, files.Close())
	require.True(t, Lost(files.Write(t.Context(), name, strings.NewReader("x"), false)))
}

func TestKeysAndKnownHostsAreFoundAtHome(t *testing.T) {
	login := loginTo(t)
	home := filepath.Join(os.Getenv("HOME"), ".ssh")
	require.NoError(t, os.Mkdir(home, 0o700))
	require.NoError(t, os.Rename(login.KeyFile, filepath.Join(home, "id_ed25519")))
	require.NoError(t, os.Rename(login.KnownHosts, filepath.Join(home, "known_hosts")))
	login.KeyFile, login.KnownHosts = "", ""
	dial(t, login)
	login.KeyFile = "~/.ssh/id_ed25519"
	dial(t, login)
}

func TestTheAgentLogsIn(t *testing.T) {
	login := loginTo(t)
	text, err := os.ReadFile(login.KeyFile)
	require.NoError(t, err)
	key, err := ssh.ParseRawPrivateKey(text)
	require.NoError(t, err)
	login.KeyFile = ""
	_, err = Dial(t.Context(), login)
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
	dial(t, login)
}
