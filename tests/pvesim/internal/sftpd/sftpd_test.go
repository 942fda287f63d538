package sftpd_test

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"testing"

	"github.com/pkg/sftp"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"idem.pve/tests/pvesim/internal/sftpd"
	"idem.pve/tests/pvesim/internal/storage"
)

func start(t *testing.T, nodes ...sftpd.Node) (*sftpd.Server, *storage.Manager) {
	t.Helper()
	disks, err := storage.New(t.TempDir(), []string{"pve1", "pve2"})
	require.NoError(t, err)
	nodes = append(nodes, sftpd.Node{Name: "pve1", Address: "127.0.0.1"})
	server, err := sftpd.Start(sftpd.Config{Nodes: nodes, Password: "example", Dir: t.TempDir(), HostPath: disks.HostPath})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server, disks
}

func dial(t *testing.T, server *sftpd.Server, address, user string, auth ssh.AuthMethod) (*ssh.Client, error) {
	t.Helper()
	known, err := knownhosts.New(server.KnownHostsFile)
	require.NoError(t, err)
	config := &ssh.ClientConfig{User: user, Auth: []ssh.AuthMethod{auth}, HostKeyCallback: known}
	return ssh.Dial("tcp", fmt.Sprintf("%s:%d", address, server.Port), config)
}

func open(t *testing.T, server *sftpd.Server, address string) *sftp.Client {
	t.Helper()
	conn, err := dial(t, server, address, "root", ssh.Password("example"))
	require.NoError(t, err)
	client, err := sftp.NewClient(conn)
	require.NoError(t, err)
	return client
}

func put(t *testing.T, client *sftp.Client, name, text string) {
	t.Helper()
	f, err := client.Create(name)
	require.NoError(t, err)
	_, err = f.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, f.Close())
}

func TestLogin(t *testing.T) {
	server, _ := start(t)
	pem, err := os.ReadFile(server.KeyFile)
	require.NoError(t, err)
	key, err := ssh.ParsePrivateKey(pem)
	require.NoError(t, err)

	_, err = dial(t, server, "127.0.0.1", "root", ssh.Password("wrong"))
	require.ErrorContains(t, err, "unable to authenticate")
	_, err = dial(t, server, "127.0.0.1", "alice", ssh.PublicKeys(key))
	require.ErrorContains(t, err, "unable to authenticate")

	conn, err := dial(t, server, "127.0.0.1", "root", ssh.PublicKeys(key))
	require.NoError(t, err)
	session, err := conn.NewSession()
	require.NoError(t, err)
	require.Error(t, session.Run("true"), "there is no shell")
}

func TestOnlyPosixRenameReplacesAFile(t *testing.T) {
	server, disks := start(t)
	client := open(t, server, "127.0.0.1")
	const draft, final = "/var/lib/vz/snippets/.draft", "/var/lib/vz/snippets/user.yaml"
	put(t, client, draft, "new")
	require.NoError(t, client.Chmod(draft, 0o755))

	require.Error(t, client.Rename(draft, final))
	require.NoError(t, client.PosixRename(draft, final))

	host, err := disks.HostFile("pve1", "local:snippets/user.yaml")
	require.NoError(t, err)
	text, err := os.ReadFile(host)
	require.NoError(t, err)
	require.Equal(t, "new", string(text))
	_, err = client.Stat(draft)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestNodesShareOnlySharedStorage(t *testing.T) {
	if runtime.GOOS == "darwin" {
		t.Skip("macOS has only one loopback address")
	}
	server, _ := start(t, sftpd.Node{Name: "pve2", Address: "127.0.0.2"})
	first, second := open(t, server, "127.0.0.1"), open(t, server, "127.0.0.2")
	put(t, first, "/var/lib/vz/snippets/a", "a")
	put(t, first, "/mnt/pve/nfs/snippets/b", "b")

	_, err := second.Stat("/var/lib/vz/snippets/a")
	require.ErrorIs(t, err, fs.ErrNotExist)
	entries, err := second.ReadDir("/mnt/pve/nfs/snippets")
	require.NoError(t, err)
	require.Len(t, entries, 1)
	self, err := second.ReadLink("/etc/pve/local")
	require.NoError(t, err)
	require.Equal(t, "nodes/pve2", self)
}
