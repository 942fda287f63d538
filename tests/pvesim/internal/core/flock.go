package core

import (
	"context"
	"errors"
	"time"
)

// DefaultLockWait is how long PVE waits for a guest's flock unless it says otherwise.
const DefaultLockWait = 10 * time.Second

type flockID struct{ node, path string }

type flock struct {
	holders int
	shared  bool
	freed   chan struct{}
}

// Locked runs f under the guest's flock on this node. A process may take a lock that it holds already.
func (r *Request) Locked(kind *Kind, vmid int, f func() error) error {
	return r.LockedWithin(kind, vmid, DefaultLockWait, f)
}

// LockedWithin is Locked with another timeout, which is scaled.
func (r *Request) LockedWithin(kind *Kind, vmid int, timeout time.Duration, f func() error) error {
	return r.lockGuest(kind, vmid, timeout, false, f)
}

// LockedShared is LockedWithin for readers, which exclude only writers.
func (r *Request) LockedShared(kind *Kind, vmid int, timeout time.Duration, f func() error) error {
	return r.lockGuest(kind, vmid, timeout, true, f)
}

// ClusterLocked runs f under a cluster-wide lock such as "storage-nfs".
func (r *Request) ClusterLocked(name string, f func() error) error {
	timedOut := Errorf("cfs-lock '%s' error: got lock request timeout", name)
	return r.lock(flockID{path: name}, DefaultLockWait, false, timedOut, f)
}

// WithFlock runs f while a process that is not PVE's holds a flock on a node, and reports whether it got the lock
// within the timeout, which is scaled. The caller must not hold the mutex, and f runs without it.
func (c *Cluster) WithFlock(ctx context.Context, node, path string, shared bool, timeout time.Duration, f func()) (held bool) {
	c.Do(func() {
		r := c.newRequest(Root, c.FindNode(node))
		r.ctx = ctx
		held = r.lock(flockID{node, path}, timeout, shared, errors.New("timeout"), func() error {
			c.Unlocked(f)
			return nil
		}) == nil
	})
	return held
}

// ConfigLocked runs f under the cluster-wide lock of a configuration file, such as "domain-ha". LockTimeout makes it time out.
func (r *Request) ConfigLocked(name string, f func() error) error {
	if r.takeFault(LockTimeout) {
		return Errorf("cfs-lock '%s' error: got lock request timeout", name)
	}
	return r.ClusterLocked(name, f)
}

// NodeLocked runs f under a flock on a file of this node. The timeout is scaled.
func (r *Request) NodeLocked(path string, timeout time.Duration, f func() error) error {
	return r.lock(flockID{r.Node.Name, path}, timeout, false, Errorf("can't acquire lock '%s' - got timeout", path), f)
}

func (r *Request) lockGuest(kind *Kind, vmid int, timeout time.Duration, shared bool, f func() error) error {
	path := kind.LockFile(vmid)
	timedOut := Errorf("can't lock file '%s' - got timeout", path)
	if r.takeFault(LockTimeout) {
		return timedOut
	}
	return r.lock(flockID{r.Node.Name, path}, timeout, shared, timedOut, f)
}

func (r *Request) lock(id flockID, timeout time.Duration, shared bool, timedOut error, f func() error) error {
	if r.held[id] {
		return f()
	}
	deadline := time.Now().Add(r.Scaled(timeout))
	for l := r.flocks[id]; l != nil && (!shared || !l.shared); l = r.flocks[id] {
		if time.Now().After(deadline) {
			return timedOut
		}
		if _, err := r.wait(l.freed, time.Until(deadline)); err != nil {
			return err
		}
	}
	if r.flocks[id] == nil {
		r.flocks[id] = &flock{shared: shared, freed: make(chan struct{})}
	}
	r.flocks[id].holders++
	r.held[id] = true
	defer r.release(id)
	return f()
}

func (r *Request) release(id flockID) {
	delete(r.held, id)
	l := r.flocks[id]
	if l.holders--; l.holders == 0 {
		delete(r.flocks, id)
		close(l.freed)
	}
}
