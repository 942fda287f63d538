package module

import (
	"cmp"
	"io"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Env is what a running task has at hand.
type Env struct {
	Client *pve.Client
	Args   option.Values // the decoded arguments, for the options of the connection
	Check  bool
	Diff   bool           // the changes will be shown, so they are worth an extra read
	Cache  *cluster.Cache // shared by the tasks of a site; nil for a task on its own
	// RunsFirst says that nothing will run before the task, so that its preview may not count on what is missing to be made.
	RunsFirst bool
	// Forecast is, in the preview of a site, what the entries that the task waits for will have made.
	Forecast cluster.Forecast
	// Planned is, in the apply of a site, the guest that the task's plan found. It spares the task a search.
	Planned *cluster.Guest

	// OnStep, if set, is told of each step before it is taken.
	OnStep func(idem.Step)
	// OnTransfer, if set, returns a writer that counts the bytes of a transfer. size is -1 if unknown.
	OnTransfer func(label string, size int64) io.WriteCloser

	ownCache *cluster.Cache
}

// Reader returns what the task reads the cluster with. The readers of one task share a cache.
func (e *Env) Reader() *cluster.Reader {
	e.ownCache = cmp.Or(e.Cache, e.ownCache, &cluster.Cache{})
	return &cluster.Reader{
		Client: e.Client, Cache: e.ownCache, Timeout: e.Timeout(0), Bulk: e.Cache != nil && e.Check, Forecast: e.Forecast,
	}
}

// AssumesEarlierTasks reports whether something that is missing is worth only a warning, as an earlier task may provide it.
func (e *Env) AssumesEarlierTasks() bool { return e.Check && !e.RunsFirst }

// Timeout returns how long one of PVE's tasks may take, or fallback if the user set no limit.
func (e *Env) Timeout(fallback time.Duration) time.Duration {
	return cmp.Or(time.Duration(e.Args.Int("timeout"))*time.Second, fallback)
}

// Options returns the loop's options for a task that allows the given hazards.
func (e *Env) Options(allow []string) idem.Options {
	return idem.Options{
		Check: e.Check, Allow: allow, OnStep: e.OnStep,
		Wait: e.Timeout(0), Patience: min(e.Timeout(time.Hour), 30*time.Second),
	}
}
