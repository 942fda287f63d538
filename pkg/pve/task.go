package pve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	minPollPause = 30 * time.Millisecond
	maxPollPause = time.Second
	// A task outlives a restart of pveproxy, so its polls get more patience than a read.
	pollPatienceFactor = 4
	progressInterval   = time.Second

	logPageLines = 5000
	maxLogLines  = 200 * logPageLines
	logTailLines = 5
)

var errTaskTimeout = errors.New("timeout has passed")

// finish waits for the task that the reply to a write names, if it names one.
func (c *Client) finish(ctx context.Context, data json.RawMessage) (Reply, error) {
	var text string
	if json.Unmarshal(data, &text) == nil && strings.HasPrefix(text, "UPID:") {
		reply, err := c.Wait(ctx, UPID(text))
		reply.Data = data
		return reply, err
	}
	return Reply{Data: data}, nil
}

// Wait returns when the task has ended. A failed task is an [Error] of the same kind as if a request had failed so.
// If ctx or TaskTimeout ends first the kind is [StillRunning], and the task is left to run.
func (c *Client) Wait(ctx context.Context, task UPID) (Reply, error) {
	reply := Reply{Task: task}
	if _, err := ParseUPID(string(task)); err != nil {
		return reply, lostTrack(task, err)
	}
	exit, err := c.awaitExit(ctx, task)
	switch {
	case err != nil:
		return reply, err
	case exit == "OK":
		return reply, nil
	case strings.HasPrefix(exit, "WARNINGS: "):
		reply.Warnings = c.taskWarnings(ctx, task)
		return reply, nil
	default:
		return reply, c.taskFailed(ctx, task, exit)
	}
}

// awaitExit polls until the task has an exit status.
func (c *Client) awaitExit(ctx context.Context, task UPID) (string, error) {
	if c.cfg.TaskTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.cfg.TaskTimeout, errTaskTimeout)
		defer cancel()
	}
	started := time.Now()
	shown, limit := progress{at: started}, patience{3, pollPatienceFactor * c.cfg.RetryFor}
	failures, firstFailure := 0, started
	for {
		var state struct{ Status, ExitStatus Text }
		asked := time.Now()
		err := c.getOnce(ctx, taskPath(task, "status"), nil, &state)
		switch {
		case err == nil && state.Status == "stopped":
			return string(state.ExitStatus), nil
		case ctx.Err() != nil:
			return "", c.stillRunning(ctx, task)
		case err == nil && state.Status != "running":
			return "", lostTrack(task, errors.New("it is neither running nor stopped"))
		case err == nil:
			failures = 0
			c.showProgress(ctx, task, &shown)
		default:
			if failures++; failures == 1 {
				firstFailure = time.Now()
			}
			if !pollMayRecover(err) || limit.spent(failures, firstFailure) {
				return "", lostTrack(task, err)
			}
		}
		// The poll's own time counts, but a slow PVE still gets a rest.
		if pause := pollPause(asked.Sub(started)); !sleep(ctx, max(pause-time.Since(asked), pause/3, retryAfter(err))) {
			return "", c.stillRunning(ctx, task)
		}
	}
}

// pollPause keeps the delay in noticing a task's end to a tenth of its length.
func pollPause(elapsed time.Duration) time.Duration {
	return min(max(elapsed/10, minPollPause), maxPollPause)
}

func pollMayRecover(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && (failure.Kind == Unsent || failure.Kind == Uncertain || failure.Status == http.StatusInternalServerError)
}

func retryAfter(err error) time.Duration {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.retryAfter
	}
	return 0
}

func (c *Client) getOnce(ctx context.Context, path string, query Params, out any) error {
	call := Call{http.MethodGet, path, query}
	data, err := c.send(ctx, request{Call: call})
	if err != nil {
		return err
	}
	return decode(call, data, out)
}

func taskPath(task UPID, leaf string) string { return Path("nodes", task.Node(), "tasks", task, leaf) }

func lostTrack(task UPID, cause error) *Error {
	return &Error{
		Kind: Uncertain, Task: task, Message: "lost track of a Proxmox task: " + cause.Error(), cause: cause,
		remedy: "it may have finished or may still be running",
	}
}

func (c *Client) stillRunning(ctx context.Context, task UPID) *Error {
	why, remedy := "interrupted", "let it end, then run again"
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errTaskTimeout):
		why, remedy = fmt.Sprintf("timed out after %s", c.cfg.TaskTimeout), remedy+", or raise timeout"
	case errors.Is(cause, context.DeadlineExceeded):
		why = "timed out"
	}
	return &Error{
		Kind: StillRunning, Task: task, remedy: remedy, cause: contextError(ctx),
		Message: fmt.Sprintf("%s while %s is still running on %s", why, strings.TrimSpace(task.Type()+" "+task.ID()), task.Node()),
	}
}

func (c *Client) taskFailed(ctx context.Context, task UPID, exit string) *Error {
	failure := &Error{Task: task, Message: tidy(exit)}
	if exit == "" || exit == "unexpected status" {
		failure.Message = "the task was killed or crashed (unexpected status)"
	}
	failure.classify()
	if failure.Kind == Other {
		// Results such as "migration aborted" leave the reason to the log. Without it the task has failed all the same.
		lines, _ := c.TaskLog(ctx, task)
		lines = slices.DeleteFunc(lines, func(line string) bool {
			return strings.TrimSpace(line) == "" || strings.HasPrefix(line, "TASK ERROR: ")
		})
		failure.Log = lines[max(0, len(lines)-logTailLines):]
		if kind := kindByWording(strings.Join(failure.Log, "\n")); (exit == "migration aborted" || exit == "job errors") && (kind == Busy || kind == Locked) {
			failure.Kind = kind
		}
	}
	return c.complete(failure, Call{})
}

func (c *Client) taskWarnings(ctx context.Context, task UPID) []string {
	lines, _ := c.TaskLog(ctx, task) // the task has succeeded, even if its log cannot be read
	var warnings []string
	for _, line := range lines {
		if text, ok := strings.CutPrefix(line, "WARN: "); ok {
			warnings = append(warnings, tidy(text))
		}
	}
	if len(warnings) == 0 {
		return []string{fmt.Sprintf("the task %s ended with warnings; see its log in Proxmox", task)}
	}
	return warnings
}

type logLine struct {
	Content Text `json:"t"`
}

func logPage(start int) Params {
	return Params{"start": strconv.Itoa(start), "limit": strconv.Itoa(logPageLines)}
}

// TaskLog is what the task has logged so far, up to a million lines, with secrets hidden.
func (c *Client) TaskLog(ctx context.Context, task UPID) ([]string, error) {
	var lines []string
	for len(lines) < maxLogLines {
		var page []logLine
		if err := c.Get(ctx, taskPath(task, "log"), logPage(len(lines)), &page); err != nil {
			return nil, err
		}
		for _, line := range page {
			lines = append(lines, c.secrets.hide(string(line.Content)))
		}
		if len(page) < logPageLines {
			break
		}
	}
	return lines, nil
}

// progress is what OnTask was last told.
type progress struct {
	at   time.Time
	line int
}

func (c *Client) showProgress(ctx context.Context, task UPID, shown *progress) {
	if c.cfg.OnTask == nil || time.Since(shown.at) < progressInterval {
		return
	}
	shown.at = time.Now()
	var page []logLine
	if c.getOnce(ctx, taskPath(task, "log"), logPage(shown.line), &page) != nil || len(page) == 0 {
		return
	}
	shown.line += len(page) - 1
	last := string(page[len(page)-1].Content)
	if last == "no content" { // PVE's stand-in for an empty log
		last = ""
	}
	c.cfg.OnTask(task, c.secrets.hide(last))
}
