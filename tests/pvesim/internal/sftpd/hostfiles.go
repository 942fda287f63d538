package sftpd

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/pkg/sftp"
)

// hostFiles answers SFTP requests from real files. It maps a path on the node to the real one.
type hostFiles func(nodePath string) string

func (host hostFiles) read(nodePath string) (io.ReaderAt, error) { return os.Open(host(nodePath)) }

func (host hostFiles) open(r *sftp.Request) (sftp.WriterAtReaderAt, error) {
	asked, flags := r.Pflags(), os.O_RDWR
	for flag, set := range map[int]bool{os.O_CREATE: asked.Creat, os.O_TRUNC: asked.Trunc, os.O_EXCL: asked.Excl} {
		if set {
			flags |= flag
		}
	}
	return os.OpenFile(host(r.Filepath), flags, 0o644) //nolint:gosec // the mode that root's umask gives on a node
}

// command refuses links, since one could lead out of the data directory.
func (host hostFiles) command(r *sftp.Request) error {
	name := host(r.Filepath)
	switch r.Method {
	case "Setstat":
		return setAttributes(name, r)
	case "Mkdir":
		return os.Mkdir(name, 0o755) //nolint:gosec // as above
	case "Rename", "PosixRename":
		if _, err := os.Lstat(host(r.Target)); err == nil && r.Method == "Rename" {
			return fs.ErrExist
		}
		return os.Rename(name, host(r.Target))
	case "Remove", "Rmdir":
		if info, err := os.Lstat(name); err == nil && info.IsDir() != (r.Method == "Rmdir") {
			return fs.ErrInvalid
		}
		return os.Remove(name)
	}
	return sftp.ErrSSHFxOpUnsupported
}

func setAttributes(name string, r *sftp.Request) error {
	given, values := r.AttrFlags(), r.Attributes()
	var errs []error
	if given.Size {
		errs = append(errs, os.Truncate(name, int64(values.Size))) //nolint:gosec // Truncate refuses what overflows
	}
	if given.Permissions {
		errs = append(errs, os.Chmod(name, values.FileMode().Perm()))
	}
	if given.Acmodtime {
		errs = append(errs, os.Chtimes(name, values.AccessTime(), values.ModTime()))
	}
	return errors.Join(errs...)
}

func (host hostFiles) stat(nodePath string) (fs.FileInfo, error) { return os.Stat(host(nodePath)) }

func (host hostFiles) list(nodePath string) ([]fs.DirEntry, error) { return os.ReadDir(host(nodePath)) }
