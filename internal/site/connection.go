package site

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/pkg/pve"
)

// A connection is what the entries with the same settings share.
type connection struct {
	client *pve.Client
	memo   *module.Memo
	broken atomic.Bool // every further request would fail like the last

	mu        sync.Mutex
	refreshed time.Time
}

// shelfLife bounds how long an apply can miss what somebody else did to the cluster, such as stopping a guest.
const shelfLife = 5 * time.Second

// refresh comes before an entry is applied. One that is going to write gets no reading older than itself.
func (c *connection) refresh(writes bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if writes || time.Since(c.refreshed) > shelfLife {
		c.memo.Forget()
		c.refreshed = time.Now()
	}
}

// connections has one connection for each entry, and each distinct one once.
type connections struct {
	byEntry, distinct []*connection
}

func connect(entries []Entry, opt Options) (*connections, error) {
	all := &connections{}
	known := map[string]*connection{}
	for _, entry := range entries {
		config := module.ClientConfig(entry.Args)
		key := fmt.Sprintf("%#v", config)
		if known[key] == nil {
			config.Debug, config.MaxRequests = job.Hiding(opt.Debug, entry.Secrets), max(opt.Parallel, minRequests)
			if opt.OnTask != nil {
				config.OnTask = func(task pve.UPID, line string) { opt.OnTask(task, entry.Secrets.Hide(line)) }
			}
			client, err := pve.New(config)
			if err != nil {
				return nil, errors.New(entry.Secrets.Hide(err.Error()))
			}
			known[key] = &connection{client: client}
			if len(entries) > 1 { // for one entry, what is read for all would cost more than it saves
				known[key].memo = &module.Memo{}
			}
			all.distinct = append(all.distinct, known[key])
		}
		all.byEntry = append(all.byEntry, known[key])
	}
	return all, nil
}

// forget drops every reading, since a write through one login may change what another has seen.
func (all *connections) forget() {
	for _, c := range all.distinct {
		c.memo.Forget()
	}
}

func (all *connections) close() {
	for _, c := range all.distinct {
		c.client.CloseIdleConnections()
	}
}

// hopeless reports whether err says that the API cannot be used at all. Going on would repeat a refused login,
// which gets the user banned, or the same wait, for every entry.
func hopeless(err error) bool {
	failure, ok := errors.AsType[*pve.Error](err)
	if !ok {
		return false
	}
	switch failure.Kind {
	case pve.Unauthorized, pve.Untrusted, pve.NotPVE:
		return true
	default:
		return failure.Kind == pve.Unsent && failure.Status == 0 && failure.Method == http.MethodGet
	}
}
