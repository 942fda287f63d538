// Package node reads and writes files on a PVE node, by SFTP or, on the node itself, directly.
// Its paths are POSIX paths, whatever the local system.
package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"idem.pve/internal/file/source"
)

// selfLink points to a node's own folder in the cluster file system, so it tells which node a machine is.
const selfLink = "/etc/pve/local"

// disk is the part of a file system that Files needs.
type disk interface {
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
	// hash returns "" if the file must be read to hash it.
	hash(name, algorithm string) source.Digest
}

// Files is a node's file system.
type Files struct {
	disk
	// Where says for people how it is reached.
	Where string
}

// Local returns the files of this machine.
func Local() *Files { return &Files{disk: localDisk{}, Where: "this machine"} }

// RunsOn reports whether this process is root on the given node.
func RunsOn(node string) bool { return os.Geteuid() == 0 && Local().Node() == node }

// Node returns the name of the PVE node that the files belong to, or "" if that cannot be told.
func (f *Files) Node() string {
	target, err := f.ReadLink(selfLink)
	if err != nil {
		return ""
	}
	return path.Base(target)
}

// Read returns a whole file.
func (f *Files) Read(name string) ([]byte, error) {
	file, err := f.open(name)
	if err != nil {
		return nil, f.fault("read", name, err)
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	return data, f.fault("read", name, err)
}

// Below this size, reading a file is quicker than starting a program to hash it.
const hashRemotelyFrom = 1 << 20

// Hash returns the digest of a file that must have the given size.
func (f *Files) Hash(name, algorithm string, size int64) (source.Digest, error) {
	info, err := f.Stat(name)
	if err != nil {
		return "", f.fault("read", name, err)
	}
	if info.Size() != size {
		return "", f.fault("hash", name, fmt.Errorf("it has %d bytes where PVE lists %d", info.Size(), size))
	}
	if size >= hashRemotelyFrom {
		if digest := f.hash(name, algorithm); digest != "" {
			return digest, nil
		}
	}
	file, err := f.open(name)
	if err != nil {
		return "", f.fault("read", name, err)
	}
	defer file.Close()
	hasher := source.NewHasher(algorithm)
	if _, err := io.Copy(hasher, file); err != nil {
		return "", f.fault("read", name, err)
	}
	return hasher.Digest(), nil
}

// PVE lists no name that starts with a dot.
const temporaryPrefix = ".idem-pve-partial-"

// sweep removes what killed runs have left. A write that is still going on keeps its file fresh.
func (f *Files) sweep(folder string) {
	entries, _ := f.ReadDir(folder)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), temporaryPrefix) && time.Since(entry.ModTime()) > time.Hour {
			_ = f.Remove(path.Join(folder, entry.Name()))
		}
	}
}

// Write replaces a file atomically and keeps its permissions. If anything fails, the old file stays.
func (f *Files) Write(ctx context.Context, name string, content io.Reader, executable bool) error {
	mode := fs.FileMode(0o644)
	if old, err := f.Stat(name); err == nil {
		mode = old.Mode().Perm()
	}
	if executable {
		mode |= mode & 0o444 >> 2
	}
	if err := f.MkdirAll(path.Dir(name)); err != nil {
		return f.fault("make the folder of", name, err)
	}
	f.sweep(path.Dir(name))
	temporary := path.Join(path.Dir(name), temporaryPrefix+rand.Text())
	file, err := f.create(temporary)
	if err != nil {
		return f.fault("write", name, err)
	}
	if err = f.Chmod(temporary, mode); err == nil {
		_, err = io.Copy(file, content)
	}
	if err = errors.Join(err, file.Close(), context.Cause(ctx)); err == nil {
		err = f.PosixRename(temporary, name)
	}
	if err != nil {
		_ = f.Remove(temporary)
	}
	return f.fault("write", name, err)
}

func (f *Files) fault(verb, name string, err error) error {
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

type localDisk struct{}

func (localDisk) Stat(name string) (fs.FileInfo, error)     { return os.Stat(name) }
func (localDisk) ReadLink(name string) (string, error)      { return os.Readlink(name) }
func (localDisk) MkdirAll(name string) error                { return os.MkdirAll(name, 0o755) }
func (localDisk) Chmod(name string, mode fs.FileMode) error { return os.Chmod(name, mode) }
func (localDisk) PosixRename(from, to string) error         { return os.Rename(from, to) }
func (localDisk) Remove(name string) error                  { return os.Remove(name) }
func (localDisk) Close() error                              { return nil }
func (localDisk) open(name string) (io.ReadCloser, error)   { return os.Open(name) }
func (localDisk) hash(string, string) source.Digest         { return "" }

func (localDisk) ReadDir(name string) ([]fs.FileInfo, error) {
	folder, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdir(0)
}

func (localDisk) create(name string) (io.WriteCloser, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}
