package sftpd

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// A script is a list of the few commands that a client needs to tell that it holds a lock, and to keep holding it.
// It runs no program: see step.
type script []step

// A step is one command. It reports whether it succeeded.
type step struct {
	afterSuccess bool // it follows && and not ;
	run          func(stdin *bufio.Reader, stdout io.Writer) bool
}

// token matches an operator, a word in quotes or a bare word. Whatever a shell would expand matches none of them.
var token = regexp.MustCompile(`^[ \t]*(?:(&&|;|>)|(?:'([^']*)'|"([^"$\\` + "`" + `]*)"|([\w./:=+,@%-]+))(?:[ \t]+|$|([&;>])))`)

// splitWords splits a line as a shell does. Operators come back with a NUL before them, so that no word equals one.
func splitWords(line string) (words []string, ok bool) {
	for line = strings.TrimSpace(line); line != ""; {
		match := token.FindStringSubmatch(line)
		switch {
		case match == nil:
			return nil, false
		case match[1] != "":
			words = append(words, "\x00"+match[1])
		default:
			words = append(words, match[2]+match[3]+match[4])
		}
		line = line[len(match[0])-len(match[5]):]
	}
	return words, true
}

func isOperator(word string) bool { return strings.HasPrefix(word, "\x00") }

func parseScript(line string) (steps script, ok bool) {
	words, ok := splitWords(line)
	for afterSuccess := false; ok && len(words) > 0; {
		end := slices.IndexFunc(words, func(word string) bool { return word == "\x00&&" || word == "\x00;" })
		if end < 0 {
			end, words = len(words), append(words, "\x00;")
		}
		var command script
		if command, ok = parseCommand(words[:end]); ok {
			command[0].afterSuccess = afterSuccess
		}
		steps, afterSuccess, words = append(steps, command...), words[end] == "\x00&&", words[end+1:]
	}
	return steps, ok && len(steps) > 0
}

func withoutExec(words []string) []string {
	if len(words) > 1 && words[0] == "exec" {
		return words[1:]
	}
	return words
}

// parseCommand knows sh -c, echo, cat, read and true, and the redirection to /dev/null.
func parseCommand(words []string) (script, bool) {
	words = withoutExec(words)
	silent := len(words) > 2 && slices.Equal(words[len(words)-2:], []string{"\x00>", "/dev/null"})
	if silent {
		words = words[:len(words)-2]
	}
	if len(words) == 0 || slices.ContainsFunc(words, isOperator) {
		return nil, false
	}
	var run func(*bufio.Reader, io.Writer) error
	switch name, args := programName(words[0]), words[1:]; {
	case (name == "sh" || name == "bash") && len(args) == 2 && args[0] == "-c" && !silent:
		return parseScript(args[1])
	case name == "echo" && (len(args) == 0 || !strings.HasPrefix(args[0], "-")):
		run = func(_ *bufio.Reader, out io.Writer) error { return second(fmt.Fprintln(out, strings.Join(args, " "))) }
	case name == "cat" && len(args) == 0:
		run = func(in *bufio.Reader, out io.Writer) error { return second(io.Copy(out, in)) }
	case name == "read" && len(args) > 0:
		run = func(in *bufio.Reader, _ io.Writer) error { return second(in.ReadString('\n')) }
	case name == "true" || name == ":":
		run = func(*bufio.Reader, io.Writer) error { return nil }
	default:
		return nil, false
	}
	return script{{run: func(in *bufio.Reader, out io.Writer) bool {
		if silent {
			out = io.Discard
		}
		return run(in, out) == nil
	}}}, true
}

func programName(word string) string {
	return strings.TrimPrefix(strings.TrimPrefix(word, "/usr/bin/"), "/bin/")
}

func second[T any](_ T, err error) error { return err }

// run returns the script's exit status.
func (s script) run(terminal io.ReadWriter) uint32 {
	stdin, succeeded := bufio.NewReader(terminal), true
	for _, step := range s {
		if succeeded || !step.afterSuccess {
			succeeded = step.run(stdin, terminal)
		}
	}
	if !succeeded {
		return 1
	}
	return 0
}
