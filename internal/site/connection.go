package site

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/pkg/pve"
)

// maxListAge bounds how long an apply can miss what somebody else did to the cluster, such as stopping a guest.
const maxListAge = 5 * time.Second

// A connection is shared by the entries whose connection options are all equal.
type connection struct {
	client *pve.Client
	*login
}

// A login is shared by the connections that differ only in their timeouts, and so see the same cluster.
type login struct {
	cache  *cluster.Cache
	broken atomic.Bool // every further request would fail like the last

	mu             sync.Mutex
	listsDroppedAt time.Time
	allDroppedAt   time.Time
	seenChanges    int64 // connections.changes at allDroppedAt
}

// env completes what a task needs to run over the connection.
func (c *connection) env(env module.Env) module.Env {
	env.Client, env.Cache = c.client, c.cache
	return env
}

// maxSearchAge bounds how long the entries of an apply share one search for the users of volumes, which reads every config.
const maxSearchAge = time.Minute

// connections are those of one run.
type connections struct {
	byEntry []*connection
	logins  map[string]*login
	changes atomic.Int64 // counts the entries that may have written
}

// connect makes the clients, which together keep to one limit on the requests in flight. It sends nothing.
func connect(entries []Entry, opt Options, cached bool) (*connections, error) {
	all, clients := &connections{logins: map[string]*login{}}, map[string]*connection{}
	for _, entry := range entries {
		config := module.ClientConfig(entry.Args)
		untimed := config
		untimed.RequestTimeout, untimed.TaskTimeout = 0, 0
		clientKey, loginKey := fmt.Sprintf("%#v", config), fmt.Sprintf("%#v", untimed)
		if all.logins[loginKey] == nil {
			if all.logins[loginKey] = (&login{}); cached {
				all.logins[loginKey].cache = &cluster.Cache{}
			}
		}
		if clients[clientKey] == nil {
			config.Debug, config.MaxRequests = job.Hiding(opt.Debug, entry.Secrets), max(opt.Parallel, minRequests)
			if len(all.byEntry) > 0 {
				config.ShareLimitWith = all.byEntry[0].client
			}
			if opt.OnTask != nil {
				config.OnTask = func(task pve.UPID, line string) { opt.OnTask(task, entry.Secrets.Hide(line)) }
			}
			client, err := pve.New(config)
			if err != nil {
				return nil, errors.New(entry.Secrets.Hide(err.Error()))
			}
			clients[clientKey] = &connection{client: client, login: all.logins[loginKey]}
		}
		all.byEntry = append(all.byEntry, clients[clientKey])
	}
	return all, nil
}

// refreshCache comes before an entry is applied. One that is going to write reads the lists of guests anew.
func (all *connections) refreshCache(entry int, willWrite bool) {
	l, changes := all.byEntry[entry].login, all.changes.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	otherLoginWrote := len(all.logins) > 1 && changes > l.seenChanges
	switch now := time.Now(); {
	case l.cache == nil:
	case otherLoginWrote || now.Sub(l.allDroppedAt) > maxSearchAge:
		l.cache.ForgetAll()
		l.allDroppedAt, l.listsDroppedAt, l.seenChanges = now, now, changes
	case willWrite || now.Sub(l.listsDroppedAt) > maxListAge:
		l.cache.Forget()
		l.listsDroppedAt = now
	}
}

func (all *connections) close() {
	for _, c := range all.byEntry {
		c.client.CloseIdleConnections()
	}
}

// breaksLogin reports whether err says that the API cannot be used at all. Going on would repeat a refused login,
// which gets the user banned, or the same wait, for every entry.
func breaksLogin(err error) bool {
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
