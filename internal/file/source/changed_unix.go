//go:build unix

package source

import (
	"os"

	"golang.org/x/sys/unix"
)

// changeTime returns a file's ctime, which a writer cannot set back as it can the mtime. It is 0 if unknown.
func changeTime(file *os.File) int64 {
	var stat unix.Stat_t
	_ = unix.Fstat(int(file.Fd()), &stat)
	return stat.Ctim.Nano()
}
