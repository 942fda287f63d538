package sftpd

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/pkg/sftp"

	"idem.pve/tests/pvesim/internal/pmxcfs"
)

// A mount is one of a node's two file systems.
type mount interface {
	read(nodePath string) (io.ReaderAt, error)
	open(r *sftp.Request) (sftp.WriterAtReaderAt, error)
	command(r *sftp.Request) error
	stat(nodePath string) (fs.FileInfo, error)
	list(nodePath string) ([]fs.DirEntry, error)
}

// nodeFiles answers SFTP requests from one node's files, as OpenSSH's server does.
type nodeFiles struct{ login }

func (n nodeFiles) host(nodePath string) string { return n.config.HostPath(n.node, nodePath) }

func (n nodeFiles) mountOf(nodePath string) mount {
	if pmxcfs.Holds(nodePath) {
		return clusterFiles{n.node, n.config.ClusterFiles}
	}
	return hostFiles(n.host)
}

// Fileread opens a file for reading.
func (n nodeFiles) Fileread(r *sftp.Request) (file io.ReaderAt, err error) {
	err = n.watched("Get", r.Filepath, func() (err error) {
		file, err = n.mountOf(r.Filepath).read(r.Filepath)
		return err
	})
	return file, plain(err)
}

// Filewrite opens a file for writing.
func (n nodeFiles) Filewrite(r *sftp.Request) (io.WriterAt, error) { return n.OpenFile(r) }

// OpenFile opens a file for reading and writing.
func (n nodeFiles) OpenFile(r *sftp.Request) (file sftp.WriterAtReaderAt, err error) {
	err = n.watched("Put", r.Filepath, func() (err error) {
		file, err = n.mountOf(r.Filepath).open(r)
		return err
	})
	return file, plain(err)
}

// PosixRename replaces the target if there is one.
func (n nodeFiles) PosixRename(r *sftp.Request) error { return n.Filecmd(r) }

// Filecmd runs the requests that return no data. No file moves from one file system to the other.
func (n nodeFiles) Filecmd(r *sftp.Request) error {
	operation, subject := r.Method, r.Filepath
	if operation == "Rename" || operation == "PosixRename" {
		operation, subject = "Rename", r.Target
	}
	return plain(n.watched(operation, subject, func() error {
		if pmxcfs.Holds(subject) != pmxcfs.Holds(r.Filepath) {
			return fs.ErrInvalid
		}
		return n.mountOf(r.Filepath).command(r)
	}))
}

// Filelist lists a directory or describes one file.
func (n nodeFiles) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	switch r.Method {
	case "Stat":
		info, err := n.mountOf(r.Filepath).stat(r.Filepath)
		return listing{info}, plain(err)
	case "List":
		entries, err := n.mountOf(r.Filepath).list(r.Filepath)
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

// Readlink knows the links to the node's own directory, which the cluster file system makes.
func (n nodeFiles) Readlink(name string) (string, error) {
	switch name {
	case "/etc/pve/local":
		return "nodes/" + n.node, nil
	case "/etc/pve/lxc":
		return "nodes/" + n.node + "/lxc", nil
	}
	return "", sftp.ErrSSHFxNoSuchFile
}

// Lstat describes a real file without following a link.
func (n nodeFiles) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	if pmxcfs.Holds(r.Filepath) {
		info, err := n.mountOf(r.Filepath).stat(r.Filepath)
		return listing{info}, plain(err)
	}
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
	case err == nil || errors.Is(err, sftp.ErrSSHFxOpUnsupported):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return sftp.ErrSSHFxNoSuchFile
	case errors.Is(err, fs.ErrPermission):
		return sftp.ErrSSHFxPermissionDenied
	}
	return sftp.ErrSSHFxFailure
}
