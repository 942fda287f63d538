package node

import (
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

	"idem.pve/internal/file/source"
)

const (
	connectTimeout = 15 * time.Second
	// sshd drops connections while many are logging in, as the forks of a playbook do.
	redialFor = 10 * time.Second
)

// Login says how to reach a node by SSH. Errors name its fields by the modules' options.
type Login struct {
	Host       string
	Port       int
	User       string
	KeyFile    string
	Password   string
	KnownHosts string
}

func (l Login) address() string {
	if _, _, err := net.SplitHostPort(l.Host); err == nil {
		return l.Host
	}
	return net.JoinHostPort(strings.Trim(l.Host, "[]"), strconv.Itoa(l.Port))
}

// Lost reports whether an error is a broken connection, which a new one may get past.
func Lost(err error) bool {
	failure, ofNetwork := errors.AsType[*net.OpError](err)
	return errors.Is(err, sftp.ErrSSHFxConnectionLost) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		ofNetwork && failure.Op != "dial" && !failure.Timeout()
}

// Dial logs in and verifies the host's key. The connection is closed when ctx ends.
func Dial(ctx context.Context, login Login) (*Files, error) {
	config := &ssh.ClientConfig{User: login.User}
	if err := login.verifyHosts(config); err != nil {
		return nil, err
	}
	release, err := login.authenticate(ctx, config)
	if err != nil {
		return nil, err
	}
	defer release()
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 50 * time.Millisecond
	remote, err := backoff.Retry(ctx, func() (*remoteDisk, error) {
		remote, err := connect(ctx, login.address(), config)
		if err != nil && !Lost(err) {
			err = backoff.Permanent(err)
		}
		return remote, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(redialFor))
	if err != nil {
		return nil, login.explain(err)
	}
	return &Files{disk: remote, Where: login.User + "@" + login.address()}, nil
}

func (l Login) explain(err error) error {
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

func connect(ctx context.Context, address string, config *ssh.ClientConfig) (_ *remoteDisk, err error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	remote := &remoteDisk{conn: conn, unwatch: context.AfterFunc(ctx, func() { _ = conn.Close() })}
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

type remoteDisk struct {
	*sftp.Client
	shell   *ssh.Client
	conn    net.Conn
	unwatch func() bool
}

func (d *remoteDisk) Close() error {
	d.unwatch()
	return d.conn.Close()
}

func (d *remoteDisk) open(name string) (io.ReadCloser, error) { return d.Open(name) }

func (d *remoteDisk) create(name string) (io.WriteCloser, error) {
	file, err := d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	return pipelinedFile{file}, err
}

// hash lets the node do the reading. An account that is confined to SFTP cannot.
func (d *remoteDisk) hash(name, algorithm string) source.Digest {
	session, err := d.shell.NewSession()
	if err != nil {
		return ""
	}
	defer session.Close()
	output, err := session.Output(algorithm + "sum < '" + strings.ReplaceAll(name, "'", `'\''`) + "'")
	if err != nil {
		return ""
	}
	sum, _, _ := strings.Cut(string(output), " ")
	digest, _ := source.ParseDigest(algorithm + ":" + sum)
	return digest
}

// pipelinedFile does not wait for the answer to each packet.
type pipelinedFile struct{ *sftp.File }

func (f pipelinedFile) ReadFrom(r io.Reader) (int64, error) { return f.ReadFromWithConcurrency(r, 0) }
