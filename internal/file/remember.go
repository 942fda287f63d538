package file

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"idem.pve/internal/file/cache"
	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

// storageCache is this machine's cache, for the files of one storage.
type storageCache struct{ storage *storageAPI }

// key leaves out the node if the storage is shared, so that tasks for different nodes mean the same file.
func (c storageCache) key(volume pve.VolumeID, shared bool) string {
	node := c.storage.node
	if shared {
		node = ""
	}
	return source.Fingerprint(strings.ToLower(c.storage.env.Client.Address()), node, string(volume))
}

// load tries both keys, since a run with nothing to do does not ask whether the storage is shared.
func (c storageCache) load(file *storedFile) cache.Entry {
	if entry := cache.Load(c.key(file.volume, false), file.Stamp); entry.Digests != nil || entry.Origins != nil {
		return entry
	}
	return cache.Load(c.key(file.volume, true), file.Stamp)
}

// lock waits until no other task on this machine is writing the file.
func (c storageCache) lock(ctx context.Context, volume pve.VolumeID) (unlock func(), waited bool, err error) {
	shared, err := c.storage.isShared(ctx)
	if err != nil {
		return nil, false, err
	}
	if limit := c.storage.env.Timeout(0); limit > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, limit,
			fmt.Errorf("timeout: another task on this machine is still writing %s after %s; wait for it, or raise timeout", volume, limit))
		defer cancel()
	}
	return cache.Lock(ctx, c.key(volume, shared))
}

// recordWrite notes what this run has stored, and returns once the second of the file's ctime is over.
// PVE lists whole seconds, so another write within that second could pass for ours.
func (c storageCache) recordWrite(ctx context.Context, file *storedFile, digest source.Digest, origins []string) error {
	entry := cache.Entry{Stamp: file.Stamp, Origins: origins}
	if digest != "" {
		entry.Digests = []source.Digest{digest}
	}
	shared, _ := c.storage.isShared(ctx) // the lock has asked already
	if err := cache.Save(c.key(file.volume, shared), entry); err != nil {
		return err
	}
	const slack = 50 * time.Millisecond
	left := time.Until(time.Unix(file.CTime+1, 0))
	if left > time.Second || left < -time.Second { // the clocks disagree, but the second has begun
		left = time.Second
	}
	select {
	case <-time.After(left + slack):
	case <-ctx.Done():
	}
	return nil
}

// Mirrors each have their own validators, so a file may have several origins.
const maxOrigins = 16

// learn adds what a comparison found out about a stored file, unless another write could still get the same ctime.
func (c storageCache) learn(file *storedFile, digest source.Digest, origins ...string) {
	if c.storage.contentType == snippets || digest == "" {
		return
	}
	entry := c.load(file)
	known := len(entry.Digests) + len(entry.Origins)
	if known == 0 && time.Since(time.Unix(file.CTime, 0)) < 2*time.Second {
		return
	}
	entry.Digests, entry.Origins = union(entry.Digests, digest), union(entry.Origins, origins...)
	if len(entry.Digests)+len(entry.Origins) > known {
		entry.Origins = entry.Origins[max(0, len(entry.Origins)-maxOrigins):]
		_ = cache.Save(c.key(file.volume, false), entry) // the next run can find it out again
	}
}

func union[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
