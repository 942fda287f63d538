package nodefs

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"idem.pve/internal/cluster"
)

// A ContainerConfig is a container's config file on its node, with the file that PVE locks to change it.
type ContainerConfig struct{ Path, Lock string }

// ConfigOf returns where PVE keeps the config of a container.
func ConfigOf(node string, vmid int) ContainerConfig {
	return ContainerConfig{
		Path: fmt.Sprintf("/etc/pve/nodes/%s/lxc/%d.conf", node, vmid),
		Lock: fmt.Sprintf("/run/lock/lxc/pve-config-%d.lock", vmid),
	}
}

// lockWait is as long as PVE's own writers wait.
const lockWait = 10 * time.Second

// ErrChanged says that a config is no longer the one that a change was planned from.
var ErrChanged = errors.New("somebody else has changed it")

// CheckFolder fails on a machine that keeps no containers of that node.
func (c ContainerConfig) CheckFolder(files *FS) error {
	_, err := files.Stat(path.Dir(c.Path))
	return err
}

// CheckLock fails for a login that may not take the lock. The container need not exist.
func (c ContainerConfig) CheckLock(ctx context.Context, files *FS) error {
	if err := files.WithLock(ctx, c.Lock, 0, func() error { return nil }); !errors.Is(err, ErrBusy) {
		return err
	}
	return nil
}

// Edit changes the raw lines and leaves every other byte as it is. It writes only to a file with the given digest,
// so a container that has been locked, changed, moved or destroyed since it was read is left alone.
func (c ContainerConfig) Edit(ctx context.Context, files *FS, digest string, edits []cluster.RawEdit) error {
	return files.WithLock(ctx, c.Lock, lockWait, func() error {
		file, err := files.Read(c.Path)
		if err != nil {
			return err
		}
		if cluster.DigestOf(file) != digest {
			return fmt.Errorf("%s on %s: %w", c.Path, files.Where, ErrChanged)
		}
		return files.Replace(ctx, c.Path, strings.NewReader(withRawLines(string(file), edits)), false)
	})
}

var (
	sectionLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)^\[(pve:pending|[a-z][a-z0-9_-]+)\]\s*$`) })
	rawLine     = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(lxc\.[a-z0-9_.-]+)(?::|\s*=)`) })
)

// withRawLines edits the part of a file before its first section. What follows is the pending changes and the snapshots.
func withRawLines(file string, edits []cluster.RawEdit) string {
	lines := strings.Split(file, "\n")
	end := slices.IndexFunc(lines, sectionLine().MatchString)
	if end < 0 {
		lines = strings.Split(strings.TrimSuffix(file, "\n")+"\n", "\n")
		end = len(lines)
	}
	for end > 0 && strings.TrimSpace(lines[end-1]) == "" {
		end--
	}
	own := slices.Clone(lines[:end])
	for _, edit := range edits {
		own = withKey(own, edit)
	}
	return strings.Join(append(own, lines[end:]...), "\n")
}

// withKey puts a key's new lines into the places of its old ones, since their order among other keys can matter.
func withKey(lines []string, edit cluster.RawEdit) []string {
	var kept, left []string
	for _, value := range edit.Values {
		left = append(left, strings.TrimSuffix(edit.Key+": "+value, " "))
	}
	restAt := -1
	for _, line := range lines {
		if match := rawLine().FindStringSubmatch(line); match == nil || match[1] != edit.Key {
			kept = append(kept, line)
		} else if len(left) > 0 {
			kept, left = append(kept, left[0]), left[1:]
			restAt = len(kept)
		}
	}
	if restAt < 0 && edit.GoesFirst {
		restAt = slices.IndexFunc(kept, rawLine().MatchString)
	}
	if restAt < 0 {
		restAt = len(kept)
	}
	return slices.Insert(kept, restAt, left...)
}
