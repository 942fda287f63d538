package nodefs

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// A Script is a constant text for sh. Whatever varies goes to its standard input, so that no data is ever part of a command.
type Script string

// Run runs a script and returns its output. It fails for an account that is confined to SFTP.
func (f *FS) Run(ctx context.Context, script Script, stdin io.Reader) ([]byte, error) {
	var output bytes.Buffer
	err := f.run(ctx, script, stdin, &output)
	return output.Bytes(), err
}

func (f *FS) run(ctx context.Context, script Script, stdin io.Reader, stdout io.Writer) error {
	var stderr strings.Builder
	if err := f.machine.run(ctx, script, stdin, stdout, &stderr); err != nil {
		return fmt.Errorf("ssh_user: a command failed on %s: %w: %s", f.Where, err, cmp.Or(strings.TrimSpace(stderr.String()), "it gave no reason"))
	}
	return nil
}

// ErrBusy says that somebody else held a lock for the whole wait.
var ErrBusy = errors.New("somebody else holds the lock")

// holdLock keeps the lock until its input ends, as it also does when the connection breaks.
const holdLock Script = `read -r seconds && IFS= read -r name && mkdir -p -- "${name%/*}" && exec 9>>"$name" || exit
flock -E 75 -w "$seconds" 9
case $? in 0) echo held && cat >/dev/null ;; 75) echo busy ;; *) exit 1 ;; esac`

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
		stdout.CloseWithError(f.run(ctx, holdLock, stdin, stdout))
	}()
	defer func() {
		_ = input.Close()
		_, _ = io.Copy(io.Discard, output) // it ends when the lock is free
	}()
	_, _ = fmt.Fprintf(input, "%.3f\n%s\n", wait.Seconds(), name) // if this fails, the output tells why
	lines := bufio.NewScanner(output)
	for lines.Scan() { // a login script may print something first
		switch lines.Text() {
		case "held":
			return do()
		case "busy":
			return fmt.Errorf("cannot lock %s on %s: %w", name, f.Where, ErrBusy)
		}
	}
	return fmt.Errorf("%w; locking %s takes a login with a shell, such as root's",
		cmp.Or(lines.Err(), fmt.Errorf("ssh_user: %s runs no commands", f.Where)), name)
}
