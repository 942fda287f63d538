// Package cache remembers what stored files hold, since PVE lists no checksum. It is disposable:
// an entry counts only while PVE lists the same size and ctime, and without one a task compares less precisely.
package cache

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"idem.pve/internal/file/source"
)

// A Stamp is what PVE lists of a file. Any write in a later second changes it.
type Stamp struct {
	Size  int64 `json:"size"`
	CTime int64 `json:"ctime"`
}

// An Entry is what is known of the file that had this Stamp.
type Entry struct {
	Stamp
	Digests []source.Digest `json:"digests,omitempty"`
	// Origins are fingerprints of the sources that gave these bytes. They never hold a URL.
	Origins []string `json:"origins,omitempty"`
}

func folder() (string, error) {
	if custom := os.Getenv("IDEM_PVE_CACHE_DIR"); custom != "" {
		return filepath.Join(custom, "files"), nil
	}
	base, err := os.UserCacheDir()
	return filepath.Join(base, "idem-pve", "files"), err
}

func makeFolder() (string, error) {
	dir, err := folder()
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// Scratch returns a folder for large temporary files. The system's own is the second choice, as it often lives in memory.
func Scratch() string {
	if dir, err := makeFolder(); err == nil {
		return dir
	}
	return os.TempDir()
}

// Load returns the entry under key if it is about the file with this stamp, else an empty one.
func Load(key string, stamp Stamp) Entry {
	if dir, err := folder(); err == nil {
		var entry Entry
		data, err := os.ReadFile(filepath.Join(dir, key+".json"))
		if err == nil && json.Unmarshal(data, &entry) == nil && entry.Stamp == stamp {
			return entry
		}
	}
	return Entry{Stamp: stamp}
}

// Save replaces the entry under key atomically, as parallel tasks may do the same.
func Save(key string, entry Entry) error {
	dir, err := makeFolder()
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "entry-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(entry), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(dir, key+".json"))
}

// Lock makes the tasks on this machine that use the same key take turns, and reports whether it had to wait.
// It fails only if ctx ends. Where no lock is to be had it goes on without, since a lock only saves work.
func Lock(ctx context.Context, key string) (unlock func(), waited bool, err error) {
	dir, err := makeFolder()
	if err != nil {
		return func() {}, false, nil //nolint:nilerr // see above
	}
	lock := flock.New(filepath.Join(dir, key+".lock"))
	if locked, err := lock.TryLock(); !locked && err == nil {
		waited = true
		if locked, _ = lock.TryLockContext(ctx, 25*time.Millisecond); !locked && ctx.Err() != nil {
			return nil, true, context.Cause(ctx)
		}
	}
	return func() { _ = lock.Close() }, waited, nil
}
