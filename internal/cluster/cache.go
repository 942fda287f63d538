package cluster

import (
	"strconv"
	"sync"

	"idem.pve/pkg/pve"
)

// A Cache holds what a task, or all tasks of a site, have read from PVE. A reading is kept until one of our
// writes touches its subject, or until a task has waited for somebody else or collided with them.
// The zero value is an empty cache.
type Cache struct {
	mu       sync.Mutex
	readings map[Subject]map[string]*reading
}

// A Subject is what a reading is about, which decides the writes that outdate it.
type Subject string

const (
	// Settings is the subject of what no module writes, such as the version, storages and permissions.
	Settings Subject = "settings"
	// Activity is the subject of what any write may change, such as the lists of guests.
	Activity Subject = "activity"
	// notCached is the subject of what differs from task to task.
	notCached Subject = ""
)

// AboutGuest is the subject of a reading that only a write to that guest changes.
func AboutGuest(vmid int) Subject { return Subject("guest " + strconv.Itoa(vmid)) }

// AboutVolume is the subject of a reading that only a write to that volume changes.
func AboutVolume(id pve.VolumeID) Subject { return Subject("volume " + id) }

type reading struct{ result func() (any, error) }

// Forget drops the readings about Activity and about the given subjects. Call it after every write.
func (c *Cache) Forget(subjects ...Subject) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.readings, Activity)
	for _, subject := range subjects {
		delete(c.readings, subject)
	}
}

// ForgetAll drops every reading. Call it after a wait or a conflict, as somebody else may have changed anything.
func (c *Cache) ForgetAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readings = nil
}

// recall returns the reading with the key, and calls read if there is none. Callers at the same time share one call.
func (c *Cache) recall(about Subject, key string, read func() (any, error)) (any, error) {
	if about == notCached {
		return read()
	}
	c.mu.Lock()
	if c.readings == nil {
		c.readings = map[Subject]map[string]*reading{}
	}
	if c.readings[about] == nil {
		c.readings[about] = map[string]*reading{}
	}
	kept := c.readings[about][key]
	if kept == nil {
		kept = &reading{sync.OnceValues(read)}
		c.readings[about][key] = kept
	}
	c.mu.Unlock()

	value, err := kept.result()
	if err != nil { // an error is not kept, so that the next caller tries for itself
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.readings[about][key] == kept {
			delete(c.readings[about], key)
		}
	}
	return value, err
}
