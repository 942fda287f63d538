package nodefs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"golang.org/x/crypto/ssh"
)

// ErrBusy says that somebody else held a lock for the whole wait.
var ErrBusy = errors.New("somebody else holds the lock")

// holdLock keeps the lock until its input ends, as it also does when the connection breaks.
const (
	holdLock   = `flock -E %d -w %.3f %s /bin/sh -c 'echo held && cat >/dev/null'`
	busyStatus = 75
)

// WithLock calls do while it holds an exclusive flock on the file name, which is how PVE locks a guest's config.
// The lock and do's writes use one connection, so no write follows the loss of the lock.
func (f *FS) WithLock(ctx context.Context, name string, wait time.Duration, do func() error) error {
	stdin, input, err := os.Pipe() // with any other reader, a local command that ends early would wait for its input
	if err != nil {
		return err
	}
	output, stdout := io.Pipe()
	go func() {
		defer stdin.Close()
		stdout.CloseWithError(f.run(ctx, fmt.Sprintf(holdLock, busyStatus, wait.Seconds(), quote(name)), stdin, stdout))
	}()
	defer func() {
		_ = input.Close()
		_, _ = io.Copy(io.Discard, output) // it ends when the lock is free
	}()
	// An account that is confined to SFTP runs its server instead, which ends on this input and would else wait for ever.
	_, _ = io.WriteString(input, "no SFTP\n")
	lines := bufio.NewScanner(output)
	for lines.Scan() { // a login script may print something first
		if lines.Text() == "held" {
			return do()
		}
	}
	if exitStatus(lines.Err()) == busyStatus {
		return fmt.Errorf("cannot lock %s on %s: %w", name, f.Where, ErrBusy)
	}
	return fmt.Errorf("%w; locking %s takes root's login with a shell", cmp.Or(lines.Err(), fmt.Errorf("ssh_user: %s runs no commands", f.Where)), name)
}

// exitStatus returns that of the command which has failed with err, or 0.
func exitStatus(err error) int {
	if remote, ok := errors.AsType[*ssh.ExitError](err); ok {
		return remote.ExitStatus()
	}
	if local, ok := errors.AsType[*exec.ExitError](err); ok {
		return local.ExitCode()
	}
	return 0
}
