package sftpd

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/pkg/sftp"
)

// nodeFiles answers SFTP requests from one node's files, as OpenSSH's server does.
type nodeFiles struct {
	node   string
	config Config
}

func (n nodeFiles) host(nodePath string) string { return n.config.HostPath(n.node, nodePath) }

func (n nodeFiles) noteWrite(r *sftp.Request) {
	if n.config.OnWrite != nil {
		n.config.OnWrite(n.node, r.Method, r.Filepath)
	}
}

// Fileread opens a file for reading.
func (n nodeFiles) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	f, err := os.Open(n.host(r.Filepath))
	return f, plain(err)
}

// Filewrite opens a file for writing.
func (n nodeFiles) Filewrite(r *sftp.Request) (io.WriterAt, error) { return n.OpenFile(r) }

// OpenFile opens a file for reading and writing.
func (n nodeFiles) OpenFile(r *sftp.Request) (sftp.WriterAtReaderAt, error) {
	n.noteWrite(r)
	asked, flags := r.Pflags(), os.O_RDWR
	for flag, set := range map[int]bool{os.O_CREATE: asked.Creat, os.O_TRUNC: asked.Trunc, os.O_EXCL: asked.Excl} {
		if set {
			flags |= flag
		}
	}
	f, err := os.OpenFile(n.host(r.Filepath), flags, 0o644) //nolint:gosec // the mode that root's umask gives on a node
	return f, plain(err)
}

// PosixRename replaces the target if there is one.
func (n nodeFiles) PosixRename(r *sftp.Request) error {
	n.noteWrite(r)
	return plain(os.Rename(n.host(r.Filepath), n.host(r.Target)))
}

// Filecmd runs the requests that return no data. Links are refused, since one could lead out of the data directory.
func (n nodeFiles) Filecmd(r *sftp.Request) error {
	n.noteWrite(r)
	name := n.host(r.Filepath)
	switch r.Method {
	case "Setstat":
		return plain(setAttributes(name, r))
	case "Mkdir":
		return plain(os.Mkdir(name, 0o755)) //nolint:gosec // as above
	case "Rename":
		if _, err := os.Lstat(n.host(r.Target)); err == nil {
			return sftp.ErrSSHFxFailure
		}
		return plain(os.Rename(name, n.host(r.Target)))
	case "Remove", "Rmdir":
		if info, err := os.Lstat(name); err == nil && info.IsDir() != (r.Method == "Rmdir") {
			return sftp.ErrSSHFxFailure
		}
		return plain(os.Remove(name))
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

// Filelist lists a directory or describes one file.
func (n nodeFiles) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	switch r.Method {
	case "Stat":
		info, err := os.Stat(n.host(r.Filepath))
		return listing{info}, plain(err)
	case "List":
		entries, err := os.ReadDir(n.host(r.Filepath))
		var infos listing
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				infos = append(infos, info)
			}
		}
		return infos, plain(err)
	}
	return nil, sftp.ErrSSHFxOpUnsupported
}

// Readlink knows the one link that tells a node's name, which the cluster file system makes.
func (n nodeFiles) Readlink(name string) (string, error) {
	if name != "/etc/pve/local" {
		return "", sftp.ErrSSHFxNoSuchFile
	}
	return "nodes/" + n.node, nil
}

// Lstat describes a file without following a link.
func (n nodeFiles) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	info, err := os.Lstat(n.host(r.Filepath))
	return listing{info}, plain(err)
}

type listing []fs.FileInfo

// ListAt copies the entries from offset on.
func (l listing) ListAt(into []fs.FileInfo, offset int64) (int, error) {
	n := copy(into, l[min(offset, int64(len(l))):])
	if n < len(into) {
		return n, io.EOF
	}
	return n, nil
}

// plain reduces an error to its status code: OpenSSH says no more, and the real path must not show.
func plain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return sftp.ErrSSHFxNoSuchFile
	case errors.Is(err, fs.ErrPermission):
		return sftp.ErrSSHFxPermissionDenied
	}
	return sftp.ErrSSHFxFailure
}
