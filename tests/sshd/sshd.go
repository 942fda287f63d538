// Package sshd runs a real OpenSSH server on loopback for the length of a test.
package sshd

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"idem.pve/tests/locate"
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

	daemon *exec.Cmd
}

// Start starts a server and stops it when the test ends. Each of config is a line of sshd_config
// that wins over the defaults.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	server, err := Launch(t.Context(), locate.Program(t, "sshd"), t.TempDir(), config...)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server
}

// Launch is Start for a program that is no test. It runs the sshd at the absolute path program, with its files in dir.
func Launch(ctx context.Context, program, dir string, config ...string) (*Server, error) {
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	s := &Server{
		Host:       "127.0.0.1",
		User:       me.Username,
		KeyFile:    filepath.Join(dir, "id_ed25519"),
		KnownHosts: filepath.Join(dir, "known_hosts"),
		Home:       filepath.Join(dir, "home"),
		LogFile:    filepath.Join(dir, "sshd.log"),
	}
	if s.Port, err = freePort(); err != nil {
		return nil, err
	}
	configFile, err := s.configure(dir, config)
	if err != nil {
		return nil, err
	}
	s.daemon = exec.CommandContext(ctx, program, "-D", "-f", configFile, "-E", s.LogFile)
	if err := s.daemon.Start(); err != nil {
		return nil, err
	}
	if err := s.awaitBanner(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Stop ends the server.
func (s *Server) Stop() {
	_ = s.daemon.Process.Kill()
	_ = s.daemon.Wait()
}

func (s *Server) configure(dir string, config []string) (configFile string, err error) {
	if os.Geteuid() == 0 {
		// As root, sshd insists on the folder that its service unit would have made.
		if err := os.MkdirAll("/run/sshd", 0o755); err != nil {
			return "", err
		}
	}
	hostKeyFile, authorizedKeys := filepath.Join(dir, "host_key"), filepath.Join(dir, "authorized_keys")
	userKey, err := newKey(s.KeyFile)
	if err != nil {
		return "", err
	}
	hostKey, err := newKey(hostKeyFile)
	if err != nil {
		return "", err
	}
	if !strings.Contains(strings.Join(config, "\n"), "Subsystem sftp") { // sshd refuses a second one
		config = append(slices.Clone(config), "Subsystem sftp internal-sftp")
	}
	configFile = filepath.Join(dir, "sshd_config")
	return configFile, errors.Join(
		os.Mkdir(s.Home, 0o700),
		write(authorizedKeys, string(ssh.MarshalAuthorizedKey(userKey))),
		write(s.KnownHosts, knownhosts.Line([]string{s.Address()}, hostKey)+"\n"),
		write(configFile, strings.Join(config, "\n")+fmt.Sprintf(defaults, s.Address(), hostKeyFile, authorizedKeys, s.User, "HOME="+s.Home)),
	)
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
`

// Address returns host:port.
func (s *Server) Address() string {
	return net.JoinHostPort(s.Host, strconv.Itoa(s.Port))
}

func (s *Server) awaitBanner(ctx context.Context) error {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address())
		if err != nil {
			continue
		}
		_ = conn.SetDeadline(deadline)
		banner, _ := bufio.NewReader(conn).ReadString('\n')
		_ = conn.Close()
		if strings.HasPrefix(banner, "SSH-2.0-OpenSSH") {
			return nil
		}
	}
	log, _ := os.ReadFile(s.LogFile)
	return fmt.Errorf("sshd did not start:\n%s", log)
}

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// newKey writes a new private key to path and returns its public half.
func newKey(path string) (ssh.PublicKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, err
	}
	if err := write(path, string(pem.EncodeToMemory(block))); err != nil {
		return nil, err
	}
	return ssh.NewPublicKey(public)
}

func write(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }
