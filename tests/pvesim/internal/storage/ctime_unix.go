//go:build unix

package storage

import (
	"time"

	"golang.org/x/sys/unix"
)

// changeTime is the inode's change time, which PVE reports as ctime and no client can set.
func changeTime(name string) time.Time {
	var stat unix.Stat_t
	if err := unix.Stat(name, &stat); err != nil {
		return time.Time{}
	}
	return time.Unix(stat.Ctim.Unix())
}
