package nodefs

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"
)

// A machine is this one, or one at the other end of an SSH connection. The exported names are sftp.Client's.
type machine interface {
	Stat(name string) (fs.FileInfo, error)
	ReadLink(name string) (string, error)
	ReadDir(name string) ([]fs.FileInfo, error)
	MkdirAll(name string) error
	Chmod(name string, mode fs.FileMode) error
	PosixRename(from, to string) error
	Remove(name string) error
	Close() error

	open(name string) (io.ReadCloser, error)
	create(name string) (io.WriteCloser, error)
	run(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error
}

// FS is a node's file system. Its errors name the option to check, and wrap fs.ErrNotExist and the like.
type FS struct {
	machine machine
	// Where says for people how it is reached.
	Where string
}

// nodeName returns which PVE node the machine is, or "" if that cannot be told.
func (f *FS) nodeName() string {
	target, err := f.machine.ReadLink("/etc/pve/local") // a link to the node's own folder
	if err != nil {
		return ""
	}
	return path.Base(target)
}

// Stat describes a file or folder.
func (f *FS) Stat(name string) (fs.FileInfo, error) {
	info, err := f.machine.Stat(name)
	return info, f.explain("read", name, err)
}

// Read returns a whole file.
func (f *FS) Read(name string) ([]byte, error) {
	var data bytes.Buffer
	err := f.CopyTo(&data, name)
	return data.Bytes(), err
}

// CopyTo streams a file to w.
func (f *FS) CopyTo(w io.Writer, name string) error {
	file, err := f.machine.open(name)
	if err == nil {
		defer file.Close()
		_, err = io.Copy(w, file)
	}
	return f.explain("read", name, err)
}

// MkdirAll makes a folder and those above it.
func (f *FS) MkdirAll(name string) error {
	return f.explain("make the folder", name, f.machine.MkdirAll(name))
}

// PVE lists no name that starts with a dot.
const temporaryPrefix = ".idem-pve-partial-"

// Replace writes a file atomically and keeps its permissions. If anything fails, the old file stays.
// With executable, whoever may read the file may run it.
func (f *FS) Replace(ctx context.Context, name string, content io.Reader, executable bool) error {
	mode := fs.FileMode(0o644)
	if old, err := f.machine.Stat(name); err == nil {
		mode = old.Mode().Perm()
	}
	if executable {
		mode |= mode & 0o444 >> 2
	}
	f.removeLeftovers(path.Dir(name))
	temporary := path.Join(path.Dir(name), temporaryPrefix+rand.Text())
	file, err := f.machine.create(temporary)
	if err != nil {
		return f.explain("write", name, err)
	}
	if err = f.machine.Chmod(temporary, mode); err == nil {
		_, err = io.Copy(file, content)
	}
	if err = errors.Join(err, file.Close(), context.Cause(ctx)); err == nil {
		err = f.machine.PosixRename(temporary, name)
	}
	if err != nil {
		_ = f.machine.Remove(temporary)
	}
	return f.explain("write", name, err)
}

// removeLeftovers removes the temporary files of killed runs. That of a write which is still going on is recent.
func (f *FS) removeLeftovers(folder string) {
	entries, _ := f.machine.ReadDir(folder)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), temporaryPrefix) && time.Since(entry.ModTime()) > time.Hour {
			_ = f.machine.Remove(path.Join(folder, entry.Name()))
		}
	}
}

func (f *FS) explain(verb, name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("ssh_user: cannot %s %s on %s: %w; give that user access to the folder, or use root", verb, name, f.Where, err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("ssh_host: cannot %s %s on %s: %w; check that this is the node", verb, name, f.Where, err)
	}
	return fmt.Errorf("cannot %s %s on %s: %w", verb, name, f.Where, err)
}
