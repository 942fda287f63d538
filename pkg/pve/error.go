package pve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Kind says what a failure means for the caller, whether PVE reported it in a reply or as a task's result.
type Kind int

// The kinds of [Error].
const (
	Other        Kind = iota // none of the below
	NotFound                 // a guest's config, a volume or a storage is missing
	Exists                   // the VMID is taken
	Stale                    // the config no longer has the digest that was sent
	Busy                     // PVE gave up waiting for a file or cluster lock
	Locked                   // the guest's config has a lock key
	Unsent                   // the request surely did not run
	Uncertain                // the request may have run, or may still be running
	Denied                   // a privilege is missing
	RootOnly                 // only a login as root@pam may do this
	Unauthorized             // the credentials were refused
	Untrusted                // the server's certificate was refused
	NotPVE                   // something other than PVE answered
	StillRunning             // the wait ended before the task did
)

var kindNames = [...]string{
	Other: "failed", NotFound: "not found", Exists: "exists", Stale: "stale", Busy: "busy", Locked: "locked",
	Unsent: "unsent", Uncertain: "uncertain", Denied: "denied", RootOnly: "root only", Unauthorized: "unauthorized",
	Untrusted: "untrusted", NotPVE: "not Proxmox", StillRunning: "still running",
}

func (k Kind) String() string {
	if k < 0 || int(k) >= len(kindNames) {
		return fmt.Sprintf("Kind(%d)", int(k))
	}
	return kindNames[k]
}

// Error is a failed request or task. Its texts hold no secret that passed through the client.
type Error struct {
	Kind    Kind
	Status  int               // the HTTP status; 0 for a task, or if no reply came
	Message string            // PVE's words, or ours if it had none
	Fields  map[string]string // what is wrong with each parameter

	Method, Path string   // the request, unless a task failed
	Task         UPID     // the task, if one was started
	Log          []string // the end of a failed task's log, if its result does not tell the kind

	Privilege, ACLPath string // what is missing and where, for the kind Denied, if PVE says

	remedy     string
	cause      error
	retryAfter time.Duration // the pause that a proxy asks for
	final      bool          // it is a login's, which has had its retries
}

// KindOf is the kind of the [Error] in err's chain, else [Other].
func KindOf(err error) Kind {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Kind
	}
	return Other
}

// Error gives the cause, then the request or task, then a remedy if there is one.
func (e *Error) Error() string {
	text := e.detail()
	switch {
	case e.Task != "":
		text += fmt.Sprintf(" (task %s)", e.Task)
	case e.Status != 0 && e.Method != "":
		text += fmt.Sprintf(" (%s %s: %d)", e.Method, e.Path, e.Status)
	case e.Method != "" && (e.Kind == Other || e.Kind == Uncertain):
		text += fmt.Sprintf(" (%s %s)", e.Method, e.Path)
	}
	if e.remedy != "" {
		text += "; " + e.remedy
	}
	if len(e.Log) > 0 {
		text += "; its log ends: " + strings.Join(e.Log, " | ")
	}
	return text
}

// Unwrap gives the error of the network, the context or an upload's source.
func (e *Error) Unwrap() error { return e.cause }

// detail is Message with Fields.
func (e *Error) detail() string {
	if len(e.Fields) == 0 {
		return e.Message
	}
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(e.Fields)) {
		fields = append(fields, name+": "+e.Fields[name])
	}
	return strings.TrimSuffix(e.Message, ".") + ": " + strings.Join(fields, "; ")
}

// complete names the request, adds the remedy for the error's kind and hides secrets.
func (c *Client) complete(e *Error, call Call) *Error {
	e.Method, e.Path = call.Method, call.Path
	if e.remedy == "" {
		e.remedy = c.remedy(e, call)
	}
	e.Message = c.secrets.hide(e.Message)
	for name, text := range e.Fields {
		e.Fields[name] = c.secrets.hide(text)
	}
	return e
}

func (c *Client) remedy(e *Error, call Call) string {
	switch {
	case e.Kind == Unauthorized:
		return c.loginRemedy(call)
	case e.Kind == RootOnly:
		return "Proxmox allows this to no token, not even root's: log in with api_user root@pam and api_password, and no token"
	case e.Privilege != "" && c.usesToken():
		return fmt.Sprintf("grant %s on %s to the token's user and, if it has privilege separation, to the token too",
			e.Privilege, e.ACLPath)
	case e.Privilege != "":
		return fmt.Sprintf("grant %s on %s to api_user", e.Privilege, e.ACLPath)
	case e.Status == statusHopUnreachable:
		return "the node or its pvedaemon seems to be down"
	case e.Status == http.StatusTooManyRequests:
		return "a proxy in front of Proxmox limits the rate of requests; raise its limit, or run fewer tasks at once"
	case e.Kind == Uncertain && call.Method != http.MethodGet:
		return "Proxmox may have carried it out"
	}
	return ""
}

func (c *Client) notPVE(evidence string) *Error {
	return &Error{
		Kind:    NotPVE,
		Message: fmt.Sprintf("%s is not a Proxmox VE API: %s", c.root.Host, evidence),
		remedy:  "check api_host and api_port (Proxmox listens on 8006)",
	}
}

func interrupted(ctx context.Context, kind Kind) *Error {
	return &Error{Kind: kind, Message: "interrupted: " + context.Cause(ctx).Error(), cause: contextError(ctx)}
}

// contextError matches both ctx's error and its cause.
func contextError(ctx context.Context) error { return errors.Join(ctx.Err(), context.Cause(ctx)) }
