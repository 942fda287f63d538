// Package sshd runs a real OpenSSH server on loopback for the length of a test.
package sshd

import (
	"bufio"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"idem.pve/tests/tools"
)

// Server is a running sshd with SFTP. It lets in the user who runs the tests, by key.
type Server struct {
	Host       string
	Port       int
	User       string
	KeyFile    string // the user's private key, without a passphrase
	KnownHosts string // a known_hosts file that lists this server
	Home       string // $HOME of every session: an empty folder, so that tests leave the real one alone
	LogFile    string
}

// Start starts a server and stops it when the test ends. Each of config is a line of sshd_config
// that wins over the defaults.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	program := tools.Need(t, "sshd")
	me, err := user.Current()
	require.NoError(t, err)
	if os.Geteuid() == 0 {
		// As root, sshd insists on the folder that its service unit would have made.
		require.NoError(t, os.MkdirAll("/run/sshd", 0o755))
	}

	dir := t.TempDir()
	server := &Server{
		Host:       "127.0.0.1",
		Port:       freePort(t),
		User:       me.Username,
		KeyFile:    filepath.Join(dir, "id_ed25519"),
		KnownHosts: filepath.Join(dir, "known_hosts"),
		Home:       filepath.Join(dir, "home"),
		LogFile:    filepath.Join(dir, "sshd.log"),
	}
	hostKeyFile := filepath.Join(dir, "host_key")
	authorizedKeys := filepath.Join(dir, "authorized_keys")
	configFile := filepath.Join(dir, "sshd_config")

	require.NoError(t, os.Mkdir(server.Home, 0o700))
	write(t, authorizedKeys, string(ssh.MarshalAuthorizedKey(newKey(t, server.KeyFile))))
	write(t, server.KnownHosts, knownhosts.Line([]string{server.Address()}, newKey(t, hostKeyFile))+"\n")
	write(t, configFile, strings.Join(config, "\n")+fmt.Sprintf(defaults,
		server.Address(), hostKeyFile, authorizedKeys, server.User, "HOME="+server.Home))

	daemon := exec.CommandContext(t.Context(), program, "-D", "-f", configFile, "-E", server.LogFile)
	require.NoError(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Wait() }) // the test's context has killed it by then
	server.awaitBanner(t)
	return server
}

const defaults = `
ListenAddress %s
HostKey %q
AuthorizedKeysFile %q
AllowUsers %s
SetEnv %q
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitRootLogin prohibit-password
PermitUserRC no
MaxStartups 100
Subsystem sftp internal-sftp
`

// Address returns host:port.
func (s *Server) Address() string {
	return net.JoinHostPort(s.Host, strconv.Itoa(s.Port))
}

func (s *Server) awaitBanner(t testing.TB) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Address())
		if err != nil {
			continue
		}
		_ = conn.SetDeadline(deadline)
		banner, _ := bufio.NewReader(conn).ReadString('\n')
		_ = conn.Close()
		if strings.HasPrefix(banner, "SSH-2.0-OpenSSH") {
			return
		}
	}
	log, _ := os.ReadFile(s.LogFile)
	t.Fatalf("sshd did not start:\n%s", log)
}

func freePort(t testing.TB) int {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// newKey writes a new private key to path and returns its public half.
func newKey(t testing.TB, path string) ssh.PublicKey {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	write(t, path, string(pem.EncodeToMemory(block)))
	key, err := ssh.NewPublicKey(public)
	require.NoError(t, err)
	return key
}

func write(t testing.TB, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}
