package sftpd

import (
	"context"
	"net"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// Mishap is a failure to inject into one operation.
type Mishap int

// The mishaps.
const (
	NoMishap    Mishap = iota
	Refused            // the connection is dropped and the operation does not run
	ReplyLost          // the operation runs and the connection is dropped
	LockTimeout        // flock does not get its lock
)

// A login is one connection to a node.
type login struct {
	node   string
	config Config
	conn   net.Conn
}

func (l login) mishap(operation, subject string) Mishap {
	if l.config.Watch == nil {
		return NoMishap
	}
	return l.config.Watch(l.node, operation, subject)
}

// watched runs an operation on a file, unless a mishap comes first.
func (l login) watched(operation, nodePath string, run func() error) error {
	mishap := l.mishap(operation, nodePath)
	if mishap == Refused || mishap == ReplyLost {
		defer func() { _ = l.conn.Close() }()
	}
	if mishap == Refused {
		return net.ErrClosed
	}
	return run()
}

// session serves SFTP or runs flock, whichever is asked for first.
func (l login) session(channel ssh.Channel, requests <-chan *ssh.Request) {
	defer func() { _ = channel.Close() }()
	for request := range requests {
		run := l.program(request, channel)
		_ = request.Reply(run != nil, nil)
		if run == nil {
			continue
		}
		ctx, hangUp := context.WithCancel(context.Background())
		go func() {
			ssh.DiscardRequests(requests)
			hangUp()
		}()
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{run(ctx)}))
		return
	}
}

// program returns what runs for a request and gives its exit status, or nil if the request is refused.
func (l login) program(request *ssh.Request, channel ssh.Channel) func(context.Context) uint32 {
	var asked struct{ Text string }
	switch {
	case ssh.Unmarshal(request.Payload, &asked) != nil:
	case request.Type == "subsystem" && asked.Text == "sftp":
		return func(context.Context) uint32 {
			files := nodeFiles{l}
			handlers := sftp.Handlers{FileGet: files, FilePut: files, FileCmd: files, FileList: files}
			_ = sftp.NewRequestServer(channel, handlers, sftp.WithStartDirectory("/root")).Serve()
			return 0
		}
	case request.Type == "exec":
		if command, ok := parseFlock(asked.Text); ok {
			return func(ctx context.Context) uint32 { return command.run(ctx, l, channel) }
		}
	}
	return nil
}
