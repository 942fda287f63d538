//go:build !unix

package storage

import (
	"os"
	"time"
)

// changeTime falls back on the modification time where files have no inode change time.
func changeTime(name string) time.Time {
	info, err := os.Stat(name)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
