package node

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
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

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"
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

// verifyHosts makes config accept only a key that known_hosts lists for the host.
func (l Login) verifyHosts(config *ssh.ClientConfig) error {
	name := expandHome(cmp.Or(l.KnownHosts, "~/.ssh/known_hosts"))
	files := []string{name}
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		files = nil // every host is unknown, and that message has the remedy
	}
	known, err := knownhosts.New(files...)
	if err != nil {
		return fmt.Errorf("ssh_known_hosts: cannot read %s: %w", name, err)
	}
	if !bytes.Contains(text, []byte("@cert-authority")) {
		config.HostKeyAlgorithms = knownFirst(known, l.address())
	}
	config.HostKeyCallback = func(address string, remote net.Addr, key ssh.PublicKey) error {
		if err := known(address, remote, key); err != nil {
			return untrusted(err, name, address, key)
		}
		return nil
	}
	return nil
}

// knownFirst puts the algorithms of the host's known keys first, or the host might show another of its keys.
func knownFirst(known ssh.HostKeyCallback, address string) []string {
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	refusal, ok := errors.AsType[*knownhosts.KeyError](known(address, &net.TCPAddr{}, nobody))
	if !ok {
		return nil
	}
	var algorithms []string
	for _, entry := range refusal.Want {
		if entry.Key.Type() == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			algorithms = append(algorithms, entry.Key.Type())
		}
	}
	return slices.Concat(algorithms, []string{ssh.KeyAlgoED25519}, ssh.SupportedAlgorithms().HostKeys)
}

func untrusted(err error, file, address string, key ssh.PublicKey) hostKeyError {
	shown := fmt.Sprintf("ssh_known_hosts: the host key of %s (%s)", address, ssh.FingerprintSHA256(key))
	refusal, ok := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case !ok:
		return hostKeyError(fmt.Sprintf("%s is refused by %s: %v", shown, file, err))
	case len(refusal.Want) > 0:
		return hostKeyError(fmt.Sprintf("%s is not the one in line %d of %s; somebody may be intercepting the connection. "+
			"If the node was reinstalled, remove the old key with `ssh-keygen -f %[3]q -R %[4]q` and run again",
			shown, refusal.Want[0].Line, file, knownhosts.Normalize(address)))
	}
	return hostKeyError(fmt.Sprintf("%s is unknown. Compare it with `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` on the node, "+
		"then add this line, which ssh-keyscan prints too, to %s: %s", shown, file, knownhosts.Line([]string{address}, key)))
}

// authenticate gives config the key file, the agent's keys and the password, in this order.
// If the task names neither key nor password, ssh's default keys follow the agent's.
func (l Login) authenticate(ctx context.Context, config *ssh.ClientConfig) (release func(), err error) {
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
