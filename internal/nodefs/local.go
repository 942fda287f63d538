package nodefs

import (
	"context"
	"io"
	"io/fs"
	"os"
	"os/exec"
)

func local() *FS { return &FS{machine: thisMachine{}, Where: "this machine"} }

type thisMachine struct{}

func (thisMachine) Stat(name string) (fs.FileInfo, error)     { return os.Stat(name) }
func (thisMachine) ReadLink(name string) (string, error)      { return os.Readlink(name) }
func (thisMachine) MkdirAll(name string) error                { return os.MkdirAll(name, 0o755) }
func (thisMachine) Chmod(name string, mode fs.FileMode) error { return os.Chmod(name, mode) }
func (thisMachine) PosixRename(from, to string) error         { return os.Rename(from, to) }
func (thisMachine) Remove(name string) error                  { return os.Remove(name) }
func (thisMachine) Close() error                              { return nil }
func (thisMachine) open(name string) (io.ReadCloser, error)   { return os.Open(name) }

func (thisMachine) ReadDir(name string) ([]fs.FileInfo, error) {
	folder, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdir(0)
}

func (thisMachine) create(name string) (io.WriteCloser, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (thisMachine) run(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	return cmd.Run()
}
