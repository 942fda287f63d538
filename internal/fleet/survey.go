package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/internal/report"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

const (
	// nodePatience is how long a node gets for one answer, with all retries.
	nodePatience = 20 * time.Second
	// agentPatience covers the 3 s that PVE waits for a silent agent, also for a request that queues behind two of those.
	agentPatience = 10 * time.Second
	// mostNamed keeps a warning about a node with a thousand guests readable.
	mostNamed = 20
)

var errSilent = errors.New("no answer in time")

// A Survey is one reading of many guests. It collects the warnings for what it cannot read, and is safe for concurrent use.
type Survey struct {
	Reader   *cluster.Reader
	patience time.Duration // the user's api_timeout, or 0

	incomplete atomic.Bool

	mu       sync.Mutex
	down     map[string]string          // by node, why it is not asked any more
	warnings map[string][]cluster.Guest // by text, the guests that it is about
}

// NewSurvey starts a survey over a task's connection.
func NewSurvey(env *module.Env) *Survey {
	reader := env.Reader()
	reader.Bulk = true
	return &Survey{
		Reader: reader, patience: time.Duration(env.Args.Int("api_timeout")) * time.Second,
		down: map[string]string{}, warnings: map[string][]cluster.Guest{},
	}
}

// Warn adds a warning about some guests, or none. Warnings with the same text become one.
func (s *Survey) Warn(text string, guests ...cluster.Guest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnings[text] = append(s.warnings[text], guests...)
}

// Warnings returns the warnings so far, each after the guests that it is about.
func (s *Survey) Warnings() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for _, text := range idem.Keys(s.warnings) {
		if guests := s.warnings[text]; len(guests) > 0 {
			text = enumerate(guests) + ": " + text
		}
		lines = append(lines, report.Printable(text)) // it may quote a guest's agent
	}
	return lines
}

func enumerate(guests []cluster.Guest) string {
	slices.SortFunc(guests, func(a, b cluster.Guest) int { return a.VMID - b.VMID })
	var names []string
	for _, g := range guests[:min(len(guests), mostNamed)] {
		names = append(names, g.String())
	}
	if len(guests) > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(guests)-mostNamed)
	}
	return strings.Join(names, ", ")
}

// Incomplete reports whether a guest that may match could not be read.
func (s *Survey) Incomplete() bool { return s.incomplete.Load() }

func (s *Survey) warnUnread(g Guest, why string) {
	s.incomplete.Store(true)
	s.Warn("cannot be read, because "+why, g.Guest)
}

// giveUp keeps a node from being asked again, so that it costs one wait and not one for each guest.
func (s *Survey) giveUp(node, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down[node] = cmp.Or(s.down[node], why)
}

// warnIfDown reports whether the survey has given up on a guest's node.
func (s *Survey) warnIfDown(g Guest) bool {
	s.mu.Lock()
	why := s.down[g.Node]
	s.mu.Unlock()
	if why != "" {
		s.warnUnread(g, "node "+g.Node+" "+why)
	}
	return why != ""
}

// Patiently returns a context for one read from a node, which ends when the node has had its time.
func (s *Survey) Patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, cmp.Or(s.patience, nodePatience), errSilent)
}

// Interfaces asks a running guest for its network interfaces, and does not wait long for a silent agent.
func (s *Survey) Interfaces(ctx context.Context, g cluster.Guest) (cluster.Interfaces, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, cmp.Or(s.patience, agentPatience), errSilent)
	defer cancel()
	return s.Reader.ReadInterfaces(ctx, g)
}

// IsFatal reports whether an error is about the connection or the run itself, so that no other guest would fare better.
func IsFatal(ctx context.Context, err error) bool {
	failure, ok := errors.AsType[*pve.Error](err)
	switch {
	case err == nil:
		return false
	case !ok || ctx.Err() != nil:
		return true
	case failure.Kind == pve.Unsent && failure.Status == 0:
		return !errors.Is(err, errSilent)
	}
	return slices.Contains([]pve.Kind{pve.Unauthorized, pve.Untrusted, pve.NotPVE}, failure.Kind)
}

// Cause returns an error's text without the request, so that the guests which fail alike share a warning.
func Cause(err error) string {
	failure, ok := errors.AsType[*pve.Error](err)
	switch {
	case errors.Is(err, errSilent):
		return errSilent.Error()
	case !ok:
		return err.Error()
	case failure.Privilege != "":
		return "the login lacks " + failure.Privilege
	}
	return failure.Message
}
