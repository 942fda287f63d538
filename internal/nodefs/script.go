package nodefs

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
)

// A Script is a constant text for sh. Whatever varies goes to its standard input, so that no data is ever part of a command.
type Script string

// Run runs a script and returns its output. It fails for an account that is confined to SFTP.
func (f *FS) Run(ctx context.Context, script Script, stdin io.Reader) ([]byte, error) {
	var output bytes.Buffer
	err := f.run(ctx, "/bin/sh -c "+quote(string(script)), stdin, &output) // the user's own shell need not be an sh
	return output.Bytes(), err
}

// quote makes one word of a text, for any shell.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (f *FS) run(ctx context.Context, command string, stdin io.Reader, stdout io.Writer) error {
	var stderr strings.Builder
	if err := f.machine.run(ctx, command, stdin, stdout, &stderr); err != nil {
		return fmt.Errorf("ssh_user: a command failed on %s: %w: %s", f.Where, err, cmp.Or(strings.TrimSpace(stderr.String()), "it gave no reason"))
	}
	return nil
}
