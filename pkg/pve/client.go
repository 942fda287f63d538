package pve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Client talks to one cluster through one of its nodes. It is safe for concurrent use.
type Client struct {
	cfg       Config
	root      *url.URL
	transport *http.Transport
	slots     *semaphore.Weighted
	secrets   secrets
	debugLock sync.Mutex
	reached   atomic.Bool // the host has answered

	// These two locks are held across requests, so waiting for them must heed a context.
	loginLock *semaphore.Weighted
	ticket    *ticket
	refusal   error

	versionLock *semaphore.Weighted
	version     Version
}

// Params are the parameters of a request. Booleans are "0" and "1".
type Params map[string]string

// Call is a request as data. Path is relative to /api2/json; build it with [Path].
type Call struct {
	Method, Path string
	Params       Params
}

// Reply is the outcome of a write.
type Reply struct {
	Data     json.RawMessage // the reply's "data"
	Task     UPID            // the task that did the work, if any
	Warnings []string        // what the task warned of
}

// New checks cfg and reports all that is wrong with it. It does not touch the network.
func New(cfg Config) (*Client, error) {
	root, hostErr := cfg.endpoint()
	credentialsErr := cfg.cleanCredentials()
	tlsConfig, tlsErr := cfg.tlsConfig()
	if err := errors.Join(hostErr, credentialsErr, tlsErr, cfg.checkLimits()); err != nil {
		return nil, err
	}
	cfg.RequestTimeout = cmp.Or(cfg.RequestTimeout, defaultRequestTimeout)
	cfg.MaxRequests = cmp.Or(cfg.MaxRequests, defaultMaxRequests)
	cfg.RetryFor = cmp.Or(cfg.RetryFor, defaultRetryFor)
	c := &Client{
		cfg:         cfg,
		root:        root,
		transport:   newTransport(tlsConfig, cfg),
		slots:       semaphore.NewWeighted(int64(cfg.MaxRequests)),
		loginLock:   semaphore.NewWeighted(1),
		versionLock: semaphore.NewWeighted(1),
	}
	if cfg.ShareLimitWith != nil {
		c.slots = cfg.ShareLimitWith.slots
	}
	c.secrets.add(cfg.Password, cfg.OTP, cfg.TokenSecret)
	return c, nil
}

// Host is the name or address that the client connects to, without port or brackets.
func (c *Client) Host() string { return c.root.Hostname() }

// Address is the host and port that the client connects to, however the Config spells them.
func (c *Client) Address() string { return c.root.Host }

// Path escapes each segment and puts a slash before it: Path("nodes", "pve1") is "/nodes/pve1".
func Path(segments ...any) string {
	var path strings.Builder
	for _, segment := range segments {
		path.WriteString("/" + url.PathEscape(fmt.Sprint(segment)))
	}
	return path.String()
}

// Version is that of the node which the client connects to. PVE is asked once.
func (c *Client) Version(ctx context.Context) (Version, error) {
	if c.versionLock.Acquire(ctx, 1) != nil {
		return Version{}, interrupted(ctx, Unsent)
	}
	defer c.versionLock.Release(1)
	if !c.version.IsZero() {
		return c.version, nil
	}
	var reply struct{ Version Text }
	if err := c.Get(ctx, "/version", nil, &reply); err != nil {
		return Version{}, err
	}
	version, err := ParseVersion(string(reply.Version))
	if err != nil {
		return Version{}, c.notPVE("it reports no version number")
	}
	c.version = version
	return version, nil
}

// Get reads path and unmarshals the reply's "data" into out, which may be nil. It retries transient faults.
func (c *Client) Get(ctx context.Context, path string, query Params, out any) error {
	return c.read(ctx, request{Call: Call{http.MethodGet, path, query}}, out)
}

// Do sends call once and, if it starts a task, waits for it as [Client.Wait] does.
func (c *Client) Do(ctx context.Context, call Call) (Reply, error) {
	data, err := c.send(ctx, request{Call: call})
	if err != nil {
		return Reply{}, err
	}
	return c.finish(ctx, data)
}

func decode(call Call, data json.RawMessage, out any) error {
	if out == nil {
		return nil
	}
	if err := json.Unmarshal(data, out); err != nil {
		return &Error{Method: call.Method, Path: call.Path, Message: "the reply has an unexpected shape: " + err.Error(), cause: err}
	}
	return nil
}
