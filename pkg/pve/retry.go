package pve

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	firstRetryAfter = 25 * time.Millisecond
	maxRetryPause   = 2 * time.Second
	maxRetryAfter   = time.Minute // the longest Retry-After that is obeyed
	briefRetryFor   = time.Second
)

// PVE asks each running container for its figures, and the whole reply is a 500 if one exits at that moment.
var containerStatusPath = lazyRegexp(`^/?nodes/[^/]+/lxc(/\d+/status/current)?$`)

// patience is how far a failing read is repeated. Both limits must be reached, since one try may outlast the span.
type patience struct {
	tries int
	span  time.Duration // from the first failure
}

func (p patience) spent(tries int, firstFailure time.Time) bool {
	return tries >= p.tries && time.Since(firstFailure) >= p.span
}

// patienceWith is the patience for a read that fails in this way.
func (c *Client) patienceWith(failure *Error) patience {
	full, brief := patience{3, c.cfg.RetryFor}, patience{2, min(c.cfg.RetryFor, briefRetryFor)}
	switch {
	case failure.final:
		return patience{}
	case failure.Kind == Uncertain, failure.Kind == Busy, failure.Status == http.StatusTooManyRequests:
		return full
	case failure.Kind == Unsent && failure.Status == 0 && c.reached.Load():
		return full // a host that has answered before is probably restarting pveproxy
	case failure.Kind == Unsent:
		return brief // the node is probably down, and the caller may get by without it
	case failure.Kind == Other && failure.Status == http.StatusInternalServerError && containerStatusPath().MatchString(failure.Path):
		return brief
	default:
		return patience{}
	}
}

// read sends a request that is safe to repeat.
func (c *Client) read(ctx context.Context, req request, out any) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval, pauses.Multiplier = firstRetryAfter, maxRetryPause, 2
	var firstFailure time.Time
	for tries := 1; ; tries++ {
		data, err := c.send(ctx, req)
		if err == nil {
			return decode(req.Call, data, out)
		}
		failure, ok := errors.AsType[*Error](err)
		if !ok || ctx.Err() != nil {
			return err
		}
		if tries == 1 {
			firstFailure = time.Now()
		}
		limit := c.patienceWith(failure)
		if limit.spent(tries, firstFailure) {
			return err
		}
		pause := min(pauses.NextBackOff(), limit.span-time.Since(firstFailure))
		if !sleep(ctx, max(pause, failure.retryAfter)) {
			return interrupted(ctx, failure.Kind)
		}
	}
}

// send makes a request and returns the reply's "data". If PVE refuses the ticket, as after a change of its clock or
// its keys, nothing has run, so the request is made once more with a new ticket.
func (c *Client) send(ctx context.Context, req request) (json.RawMessage, error) {
	var err error
	if req.ticket, err = c.ticketFor(ctx, req); err != nil {
		return nil, err
	}
	data, err := c.attempt(ctx, req)
	failure, failed := errors.AsType[*Error](err)
	if !failed || failure.Kind != Unauthorized || req.ticket == nil {
		return data, err
	}
	req.ticket.refused.Store(true)
	if req.ticket, err = c.ticketFor(ctx, req); err != nil {
		return nil, err
	}
	if req.upload != nil { // only the caller can read the file anew
		failure.Kind, failure.remedy = Unsent, "the ticket had expired"
		return nil, failure
	}
	return c.attempt(ctx, req)
}

// sleep reports whether the pause ran out before ctx ended.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}
