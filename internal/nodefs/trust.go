package nodefs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	sshhosts "golang.org/x/crypto/ssh/knownhosts"
)

const windowsAgent = `\\.\pipe\openssh-ssh-agent`

var defaultKeys = []string{"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}

// A hostKeyError says why a host is not trusted and what to do about it.
type hostKeyError string

func (e hostKeyError) Error() string { return string(e) }

func expandHome(name string) string {
	if rest, ok := strings.CutPrefix(filepath.ToSlash(name), "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return name
}

// verifyHosts makes config accept only a host that known_hosts vouches for.
func (l login) verifyHosts(config *ssh.ClientConfig) error {
	name := expandHome(cmp.Or(l.KnownHosts, "~/.ssh/known_hosts"))
	hosts, err := knownhosts.NewDB(name)
	if errors.Is(err, fs.ErrNotExist) {
		hosts, err = knownhosts.NewDB() // every host is unknown, and that message has the remedy
	}
	if err != nil {
		return fmt.Errorf("ssh_known_hosts: cannot read %s: %w", name, err)
	}
	// The algorithms of the host's known keys go first, or it might show another of its keys.
	supported := ssh.SupportedAlgorithms().HostKeys
	preferred := slices.DeleteFunc(hosts.HostKeyAlgorithms(l.address()), func(a string) bool { return !slices.Contains(supported, a) })
	config.HostKeyAlgorithms = slices.Concat(preferred, []string{ssh.KeyAlgoED25519}, supported)

	verify := hosts.HostKeyCallback()
	config.HostKeyCallback = func(address string, remote net.Addr, key ssh.PublicKey) error {
		err := verify(address, remote, key)
		// As with OpenSSH, a certificate that does not serve counts as its plain key, unless its authority is revoked.
		if certificate, ok := key.(*ssh.Certificate); ok && err != nil {
			if _, revoked := errors.AsType[*sshhosts.RevokedError](verify(address, remote, certificate.SignatureKey)); !revoked {
				key, err = certificate.Key, verify(address, remote, certificate.Key)
			}
		}
		if err != nil {
			return untrusted(err, hosts, name, address, key)
		}
		return nil
	}
	return nil
}

func untrusted(err error, hosts *knownhosts.HostKeyDB, file, address string, key ssh.PublicKey) hostKeyError {
	shown := fmt.Sprintf("ssh_known_hosts: the host key of %s (%s)", address, ssh.FingerprintSHA256(key))
	refusal, ok := errors.AsType[*sshhosts.KeyError](err)
	if !ok {
		return hostKeyError(fmt.Sprintf("%s is refused by %s: %v", shown, file, err))
	}
	// Both lists are in the order of the file. A certificate authority says nothing about the host's own key.
	if i := slices.IndexFunc(hosts.HostKeys(address), func(k knownhosts.PublicKey) bool { return !k.Cert }); i >= 0 && i < len(refusal.Want) {
		return hostKeyError(fmt.Sprintf("%s is not the one in line %d of %s; somebody may be intercepting the connection. "+
			"If the node was reinstalled, remove the old key with `ssh-keygen -f %[3]q -R %[4]q` and run again",
			shown, refusal.Want[i].Line, file, knownhosts.Normalize(address)))
	}
	return hostKeyError(fmt.Sprintf("%s is unknown. Compare it with `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` on the node, "+
		"then add this line, which ssh-keyscan prints too, to %s: %s", shown, file, knownhosts.Line([]string{address}, key)))
}

// authenticate gives config the key file, the agent's keys and the password, in this order.
// If the task names neither key nor password, ssh's default keys follow the agent's.
func (l login) authenticate(ctx context.Context, config *ssh.ClientConfig) (release func(), err error) {
	release = func() {}
	var keys, agentKeys []ssh.Signer
	if conn, err := dialAgent(ctx); err == nil {
		release = func() { _ = conn.Close() }
		agentKeys, _ = agent.NewClient(conn).Signers()
	}
	if l.KeyFile != "" {
		key, err := readKey(l.KeyFile, agentKeys)
		if err != nil {
			release()
			return nil, fmt.Errorf("ssh_key_file: cannot use %s: %w", l.KeyFile, err)
		}
		keys = append(keys, key)
	}
	keys = append(keys, agentKeys...)
	if l.KeyFile == "" && l.Password == "" {
		for _, name := range defaultKeys {
			if key, err := readKey(name, nil); err == nil {
				keys = append(keys, key)
			}
		}
	}
	config.Auth = []ssh.AuthMethod{ssh.PublicKeys(keys...)}
	if l.Password != "" {
		answer := func(_, _ string, questions []string, _ []bool) ([]string, error) {
			return slices.Repeat([]string{l.Password}, len(questions)), nil
		}
		config.Auth = append(config.Auth, ssh.Password(l.Password), ssh.KeyboardInteractive(answer))
	}
	return release, nil
}

// readKey reads a private key. One with a passphrase stands for the same key in the agent.
func readKey(name string, agentKeys []ssh.Signer) (ssh.Signer, error) {
	text, err := os.ReadFile(expandHome(name))
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParsePrivateKey(bytes.TrimPrefix(text, []byte("\ufeff")))
	locked, ok := errors.AsType[*ssh.PassphraseMissingError](err)
	if !ok {
		return key, err
	}
	for _, key := range agentKeys {
		if locked.PublicKey == nil || bytes.Equal(key.PublicKey().Marshal(), locked.PublicKey.Marshal()) {
			return key, nil
		}
	}
	return nil, errors.New("it has a passphrase; add it to the SSH agent with ssh-add")
}

func dialAgent(ctx context.Context) (io.ReadWriteCloser, error) {
	socket := os.Getenv("SSH_AUTH_SOCK")
	switch {
	case runtime.GOOS == "windows":
		return os.OpenFile(cmp.Or(socket, windowsAgent), os.O_RDWR, 0)
	case socket == "":
		return nil, errors.New("no SSH agent")
	}
	return new(net.Dialer).DialContext(ctx, "unix", socket)
}
