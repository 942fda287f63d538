package sftpd

import (
	"context"
	"flag"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	forever        = 24 * time.Hour
	exitCannotOpen = 66
)

// flockCommand is a call of util-linux's flock that runs a script.
type flockCommand struct {
	file         string
	shared       bool
	timeout      time.Duration
	conflictExit uint32
	script       script
}

// parseFlock reads "flock [OPTION]... FILE COMMAND [ARGUMENT]..." or "flock [OPTION]... FILE -c SCRIPT". Each option is a word of its own.
func parseFlock(line string) (c flockCommand, ok bool) {
	words, ok := splitWords(line)
	if words = withoutExec(words); !ok || len(words) == 0 || programName(words[0]) != "flock" {
		return c, false
	}
	var (
		nonblock, ignored bool
		seconds           float64
		exit              uint
	)
	options := flag.NewFlagSet("flock", flag.ContinueOnError)
	options.SetOutput(io.Discard)
	for target, names := range map[*bool]string{&c.shared: "s shared", &nonblock: "n nb nonblock nonblocking", &ignored: "x e exclusive o close F no-fork"} {
		for name := range strings.FieldsSeq(names) {
			options.BoolVar(target, name, false, "")
		}
	}
	for _, name := range []string{"w", "wait", "timeout"} {
		options.Float64Var(&seconds, name, forever.Seconds(), "")
	}
	for _, name := range []string{"E", "conflict-exit-code"} {
		options.UintVar(&exit, name, 1, "")
	}
	if options.Parse(words[1:]) != nil || options.NArg() < 2 || exit > 255 {
		return c, false
	}
	c.file, c.conflictExit = options.Arg(0), uint32(exit)
	if !nonblock {
		c.timeout = time.Duration(seconds * float64(time.Second))
	}
	if command := options.Args()[1:]; len(command) == 2 && (command[0] == "-c" || command[0] == "--command") {
		c.script, ok = parseScript(command[1])
	} else {
		c.script, ok = parseCommand(command)
	}
	return c, ok
}

// lockName returns a lock file's path as PVE spells it, and whether its directory exists. /var/lock is a link to /run/lock.
func lockName(file string) (string, bool) {
	file = strings.Replace(path.Clean(file), "/var/lock/", "/run/lock/", 1)
	exists := slices.Contains([]string{"/run/lock", "/run/lock/lxc", "/run/lock/qemu-server"}, path.Dir(file))
	return strings.Replace(file, "/run/lock/qemu-server/", "/var/lock/qemu-server/", 1), exists
}

// run holds the lock until the script ends, which it does at the latest when the connection closes its input.
func (c flockCommand) run(ctx context.Context, l login, channel ssh.Channel) uint32 {
	status, mishap := c.conflictExit, l.mishap("Flock", c.file)
	switch name, exists := lockName(c.file); {
	case mishap == Refused || mishap == ReplyLost:
		_ = l.conn.Close()
	case !exists:
		fmt.Fprintf(channel.Stderr(), "flock: cannot open lock file %s: No such file or directory\n", c.file)
		return exitCannotOpen
	case mishap != LockTimeout:
		l.config.Flock(ctx, l.node, name, c.shared, c.timeout, func() { status = c.script.run(channel) })
	}
	return status
}
