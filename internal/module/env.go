package module

import (
	"cmp"
	"io"
	"sync"
	"time"

	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Env is what a running task has at hand.
type Env struct {
	Client *pve.Client
	Args   option.Values // the decoded arguments, for the options of the connection
	Check  bool
	Diff   bool  // the changes will be shown, so they are worth an extra read
	Memo   *Memo // shared by the tasks of a site; may be nil

	// OnStep, if set, is told of each step before it is taken.
	OnStep func(idem.Step)
	// OnTransfer, if set, returns a writer that counts the bytes of a transfer. size is -1 if unknown.
	OnTransfer func(label string, size int64) io.WriteCloser
}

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

// A Memo lets the tasks of one run share a reading of the cluster, until any of them writes.
type Memo struct {
	mu      sync.Mutex
	answers map[string]any
}

// Forget drops all readings. Call it after every write.
func (m *Memo) Forget() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answers = nil
}

// Recall returns what read gave for key since the last write, calling it if need be.
func Recall[T any](m *Memo, key string, read func() (T, error)) (T, error) {
	if m == nil {
		return read()
	}
	m.mu.Lock()
	answer, ok := m.answers[key].(func() (T, error))
	if !ok {
		if m.answers == nil {
			m.answers = map[string]any{}
		}
		answer = sync.OnceValues(read)
		m.answers[key] = answer
	}
	m.mu.Unlock()
	value, err := answer()
	if err != nil {
		m.Forget() // one task's bad luck is not the next one's
	}
	return value, err
}
