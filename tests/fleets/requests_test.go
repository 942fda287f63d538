package fleets

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestRequestsForManyGuests(t *testing.T) {
	t.Parallel()
	const each, guests, lists = 25, 100, 1 + 2*2
	c := moduletest.New(t, pvesim.Options{Nodes: 2})
	for i := range each {
		addVM(c, "pve1", 100+i, "scsi0=local-lvm:1")
		addVM(c, "pve2", 200+i, "tags=db")
		addContainer(c, "pve1", 300+i)
		addContainer(c, "pve2", 400+i)
	}
	var mu sync.Mutex
	inFlight, most := 0, 0
	note := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		inFlight += change
		most = max(most, inFlight)
	}
	c.Intercept(func(pvesim.Request) pvesim.Fault {
		note(1)
		time.Sleep(5 * time.Millisecond) // so that the requests overlap
		note(-1)
		return pvesim.None
	})
	for task, requests := range map[string]int{
		"inventory: {}":                             lists,
		"inventory: {details: config}":              lists + guests,
		"inventory: {details: [config, addresses]}": lists + guests, // none is running
		"guest_info: {details: snapshots}":          lists + 2*guests,
		"guest_info: {details: backups}":            lists + guests + 2*2 + 1, // each node's storages and its one list of backups, and the privileges on that
		"guest_info: {tags: db, details: config}":   2 + each,
		"guest_info: {vmid: 300, details: config}":  3,
	} {
		assert.False(t, call(c, task).Failed(), task)
		assert.Len(t, c.Requests(), requests, task)
	}
	assert.LessOrEqual(t, most, 8)
	assert.Greater(t, most, 1)
}
