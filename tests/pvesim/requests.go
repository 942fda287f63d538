package pvesim

import (
	"fmt"
	"maps"
	"net/url"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/proxy"
)

// Request is a request that came over HTTPS.
type Request struct {
	Method, Path string // the path is unescaped and lacks /api2/json
	Params       url.Values
	Status       int // 0 until it is answered, and if the connection was dropped
}

// Fault is a failure to inject into one request. A fault of a lock or a task does nothing to a request that has none.
type Fault int

// The faults.
const (
	None        Fault = iota
	Refuse            // the connection is dropped and the request does not run
	LoseReply         // the request runs and the connection is dropped
	Status595         // the request does not run
	Status596         // the request runs and the answer is 596
	LockTimeout       // the guest's flock, or the lock of HA or a firewall, times out, in the reply or in the task
	FailTask          // the task fails and cleans up as PVE does
	DeadWorker        // 500 "got no worker upid", which leaves a create's lock behind
	TaskWarning       // the task ends with "WARNINGS: 1"
	HoldTask          // the task stays in flight, with its locks, until ReleaseTasks or until it is stopped
	HoldCleanup       // the same for a migration that has moved the config, still locked, and cleans up on its source node
)

var (
	mishaps = map[Fault]proxy.Mishap{
		Refuse: proxy.Refused, LoseReply: proxy.ReplyLost, Status595: proxy.NoRoute, Status596: proxy.HopTimedOut,
	}
	faults = map[Fault]core.Fault{
		LockTimeout: core.LockTimeout, FailTask: core.FailTask, DeadWorker: core.DeadWorker, TaskWarning: core.TaskWarning,
		HoldTask: core.HoldTask, HoldCleanup: core.HoldCleanup,
	}
)

// Intercept has decide called before each request runs or is recorded; nil ends that. decide runs
// outside the simulator's lock, and perhaps in parallel, so it may block or use any method but Close.
func (s *Sim) Intercept(decide func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = decide
}

// ReleaseTasks lets the tasks go on that HoldTask or HoldCleanup holds.
func (s *Sim) ReleaseTasks() { s.cluster.Do(s.cluster.ReleaseTasks) }

// Requests returns the requests since the start or ResetRequests, in the order in which they began.
func (s *Sim) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := make([]Request, len(s.requests))
	for i, r := range s.requests {
		requests[i] = *r
	}
	return requests
}

// ResetRequests forgets the requests so far.
func (s *Sim) ResetRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests, s.sshRequests = nil, nil
}

func (s *Sim) watch(call *core.Call) (proxy.Mishap, func(status int)) {
	request := &Request{Method: call.Method, Path: call.Path, Params: maps.Clone(call.Params)}
	s.mu.Lock()
	decide := s.intercept
	s.mu.Unlock()
	fault := None
	if decide != nil {
		fault = decide(*request)
	}
	call.Fault = faults[fault]

	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	if s.log != nil {
		_, _ = fmt.Fprintln(s.log, request.Method, request.Path)
	}
	return mishaps[fault], func(status int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		request.Status = status
	}
}
