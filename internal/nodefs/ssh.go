package nodefs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

const (
	connectTimeout = 15 * time.Second
	// sshd drops connections while many are logging in, as the forks of a playbook do.
	redialFor = 10 * time.Second
)

// A login says how to reach a node by SSH. Errors name its fields by the modules' options.
type login struct {
	Host       string
	Port       int
	User       string
	KeyFile    string
	Password   string
	KnownHosts string
}

func (l login) address() string {
	if _, _, err := net.SplitHostPort(l.Host); err == nil {
		return l.Host
	}
	return net.JoinHostPort(strings.Trim(l.Host, "[]"), strconv.Itoa(l.Port))
}

// Lost reports whether an error is a broken connection, which a new one may get past.
func Lost(err error) bool {
	failure, ofNetwork := errors.AsType[*net.OpError](err)
	_, midCommand := errors.AsType[*ssh.ExitMissingError](err)
	return midCommand || errors.Is(err, sftp.ErrSSHFxConnectionLost) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		ofNetwork && failure.Op != "dial" && !failure.Timeout()
}

func retryWhileLost(ctx context.Context, call func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 50 * time.Millisecond
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := call()
		if err != nil && !Lost(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(redialFor))
	return err
}

// dial logs in and verifies the host's key. The connection is closed when ctx ends.
func dial(ctx context.Context, l login) (*FS, error) {
	config := &ssh.ClientConfig{User: l.User}
	if err := l.verifyHosts(config); err != nil {
		return nil, err
	}
	release, err := l.authenticate(ctx, config)
	if err != nil {
		return nil, err
	}
	defer release()
	var remote *remoteMachine
	err = retryWhileLost(ctx, func() (err error) {
		remote, err = connect(ctx, l.address(), config)
		return err
	})
	if err != nil {
		return nil, l.explain(err)
	}
	return &FS{machine: remote, Where: l.User + "@" + l.address()}, nil
}

func (l login) explain(err error) error {
	if untrusted, ok := errors.AsType[hostKeyError](err); ok {
		return untrusted
	}
	if text := err.Error(); strings.Contains(text, "unable to authenticate") || strings.Contains(text, "authentication failures") {
		if l.Password != "" {
			return fmt.Errorf("ssh_password: %s refused the SSH login of %s; check the password and that sshd takes one from this user, "+
				"or give ssh_key_file", l.address(), l.User)
		}
		return fmt.Errorf("ssh_user: %s refused the SSH login of %s; give ssh_key_file or ssh_password, "+
			"or add an authorized key to the SSH agent", l.address(), l.User)
	}
	return fmt.Errorf("ssh_host: cannot reach %s by SFTP: %w; check ssh_host and ssh_port", l.address(), err)
}

func connect(ctx context.Context, address string, config *ssh.ClientConfig) (_ *remoteMachine, err error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	remote := &remoteMachine{conn: conn, unwatch: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	defer func() {
		if err != nil {
			_ = remote.Close()
		}
	}()
	_ = conn.SetDeadline(time.Now().Add(connectTimeout))
	session, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, err
	}
	remote.shell = ssh.NewClient(session, channels, requests)
	if remote.Client, err = sftp.NewClient(remote.shell); err != nil {
		return nil, err
	}
	return remote, conn.SetDeadline(time.Time{})
}

type remoteMachine struct {
	*sftp.Client
	shell   *ssh.Client
	conn    net.Conn
	unwatch func() bool // stops the end of the context from closing conn
}

func (m *remoteMachine) Close() error {
	m.unwatch()
	return m.conn.Close()
}

func (m *remoteMachine) open(name string) (io.ReadCloser, error) { return m.Open(name) }

func (m *remoteMachine) create(name string) (io.WriteCloser, error) {
	file, err := m.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	return pipelinedFile{file}, err
}

func (m *remoteMachine) run(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
	session, err := m.shell.NewSession()
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	session.Stdin, session.Stdout, session.Stderr = stdin, stdout, stderr
	err = session.Run(command)
	return cmp.Or(context.Cause(ctx), err)
}

// pipelinedFile does not wait for the answer to each packet.
type pipelinedFile struct{ *sftp.File }

func (f pipelinedFile) ReadFrom(r io.Reader) (int64, error) { return f.ReadFromWithConcurrency(r, 0) }
