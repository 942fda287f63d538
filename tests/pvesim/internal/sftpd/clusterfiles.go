package sftpd

import (
	"io"
	"io/fs"
	"strings"

	"github.com/pkg/sftp"

	"idem.pve/tests/pvesim/internal/pmxcfs"
)

// clusterFiles answers SFTP requests for paths under /etc/pve.
type clusterFiles struct {
	node  string
	files *pmxcfs.FS
}

// clusterFile is an open file. As on a node, each write shows at once, so only a rename replaces a file in one step.
type clusterFile struct {
	clusterFiles
	path    string
	appends bool
}

func (f clusterFile) WriteAt(data []byte, offset int64) (int, error) {
	err := f.files.Edit(f.node, f.path, func(text string, _ bool) (string, error) {
		at := int(offset)
		if f.appends {
			at = len(text)
		}
		return resized(text, at) + string(data) + text[min(at+len(data), len(text)):], nil
	})
	return len(data), plain(err)
}

func (f clusterFile) ReadAt(into []byte, offset int64) (int, error) {
	reader, err := f.read(f.path)
	if err != nil {
		return 0, err
	}
	return reader.ReadAt(into, offset)
}

func resized(text string, size int) string {
	return text[:min(size, len(text))] + strings.Repeat("\x00", max(size-len(text), 0))
}

func (c clusterFiles) read(nodePath string) (io.ReaderAt, error) {
	data, err := fs.ReadFile(c.files.View(c.node, nodePath))
	return strings.NewReader(string(data)), err
}

func (c clusterFiles) open(r *sftp.Request) (sftp.WriterAtReaderAt, error) {
	asked := r.Pflags()
	return clusterFile{c, r.Filepath, asked.Append}, c.files.Edit(c.node, r.Filepath, func(text string, exists bool) (string, error) {
		switch {
		case !exists && !asked.Creat:
			return "", fs.ErrNotExist
		case exists && asked.Creat && asked.Excl:
			return "", fs.ErrExist
		case asked.Trunc:
			return "", nil
		}
		return text, nil
	})
}

func (c clusterFiles) command(r *sftp.Request) error {
	switch r.Method {
	case "Rename", "PosixRename":
		return c.files.Rename(c.node, r.Filepath, r.Target, r.Method == "PosixRename")
	case "Remove":
		return c.files.Remove(c.node, r.Filepath)
	case "Setstat":
		return c.setAttributes(r)
	}
	return fs.ErrPermission
}

func (c clusterFiles) setAttributes(r *sftp.Request) error {
	given, values := r.AttrFlags(), r.Attributes()
	if _, err := c.stat(r.Filepath); err != nil {
		return err
	}
	if given.Permissions && values.FileMode().Perm() != pmxcfs.FileMode {
		return fs.ErrPermission
	}
	if !given.Size {
		return nil
	}
	return c.files.Edit(c.node, r.Filepath, func(text string, _ bool) (string, error) {
		return resized(text, int(values.Size)), nil //nolint:gosec // the size of a config file
	})
}

func (c clusterFiles) stat(nodePath string) (fs.FileInfo, error) {
	return fs.Stat(c.files.View(c.node, nodePath))
}

func (c clusterFiles) list(nodePath string) ([]fs.DirEntry, error) {
	return fs.ReadDir(c.files.View(c.node, nodePath))
}
