package pve

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	// PVE closes an idle connection after 5 s, and a write that meets the close is Uncertain.
	idleTimeout    = 3 * time.Second
	maxReplySize   = 64 * MiB
	maxHeadersSize = MiB
)

var (
	errTimeout = errors.New("api_timeout has passed")
	// PVE skips an empty segment and a proxy may resolve dots, so either could reach another resource.
	strayPathSegment = lazyRegexp(`/\.{0,2}(/|$)`)
)

// request is a call and the way to send it.
type request struct {
	Call
	anonymous bool    // a login, which has no credentials yet
	ticket    *ticket // nil with a token
	upload    *upload // the body, if it is not Params
}

// newTransport is used without an http.Client, so redirects are not followed. It speaks only HTTP/1,
// where net/http repeats a POST, PUT or DELETE only if none of it was written.
func newTransport(trust *tls.Config, cfg Config) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        trust,
		TLSHandshakeTimeout:    cfg.RequestTimeout, // it waits for one of pveproxy's few workers, as a request does
		Protocols:              &protocols,
		MaxIdleConnsPerHost:    cfg.MaxRequests,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: int64(maxHeadersSize),
	}
}

// attempt sends a request once and returns the reply's "data".
func (c *Client) attempt(ctx context.Context, req request) (json.RawMessage, error) {
	c.secrets.addParams(req.Params)
	message, err := c.newRequest(ctx, req)
	if err != nil {
		return nil, err
	}
	if c.slots.Acquire(ctx, 1) != nil {
		return nil, interrupted(ctx, Unsent)
	}
	defer c.slots.Release(1)

	started := time.Now()
	reply, failure := c.exchange(message, req.upload)
	if failure != nil {
		c.debug(message, failure.Kind.String(), started)
		return nil, c.complete(failure, req.Call)
	}
	c.debug(message, fmt.Sprint(reply.StatusCode), started)
	c.reached.Store(true)
	data, failure := c.parseReply(reply)
	if failure != nil {
		return nil, c.complete(failure, req.Call)
	}
	return data, nil
}

func (c *Client) newRequest(ctx context.Context, req request) (*http.Request, error) {
	path := "/" + strings.TrimPrefix(req.Path, "/")
	if strayPathSegment().MatchString(path) {
		return nil, &Error{Method: req.Method, Path: path, Message: `a name in the path is empty, "." or ".."`}
	}
	values := url.Values{}
	for key, value := range req.Params {
		values.Set(key, value)
	}
	// PVE refuses a body on GET and DELETE.
	inBody := req.upload == nil && (req.Method == http.MethodPost || req.Method == http.MethodPut)
	var form io.Reader
	if inBody {
		form = strings.NewReader(values.Encode())
	}
	message, err := http.NewRequestWithContext(ctx, req.Method, c.root.String()+path, form)
	if err != nil {
		return nil, &Error{Method: req.Method, Path: path, Message: err.Error(), cause: err}
	}
	message.Header.Set("User-Agent", "idem-pve")
	if inBody {
		message.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else if len(values) > 0 {
		message.URL.RawQuery = values.Encode()
	}
	c.authorize(message, req)
	return message, nil
}

// exchange sends message and reads the whole reply, within the time limit.
func (c *Client) exchange(message *http.Request, file *upload) (rawReply, *Error) {
	ctx, cancel := context.WithCancelCause(message.Context())
	defer cancel(nil)
	deadline := time.AfterFunc(c.cfg.RequestTimeout, func() { cancel(errTimeout) })
	defer deadline.Stop()

	var connected atomic.Bool
	message = message.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	transport := c.transport
	if file != nil {
		transport = uploadTransport(transport)
		stop := file.attach(message, cancel, func() { deadline.Reset(c.cfg.RequestTimeout) })
		defer stop()
	}
	response, err := transport.RoundTrip(message)
	if err != nil {
		return rawReply{}, c.transportError(ctx, err, connected.Load())
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(maxReplySize)+1))
	// The status line of a refusal is enough, and PVE may hang up right after it.
	if err != nil && response.StatusCode == http.StatusOK {
		return rawReply{}, c.transportError(ctx, err, true)
	}
	if Size(len(body)) > maxReplySize {
		return rawReply{}, c.notPVE("its reply is larger than " + maxReplySize.String())
	}
	return rawReply{response, body}, nil
}

// transportError explains why no reply came. Without a connection nothing can have been sent.
func (c *Client) transportError(ctx context.Context, err error, connected bool) *Error {
	cause := cmp.Or(context.Cause(ctx), err)
	if ours, ok := errors.AsType[*Error](cause); ok {
		return ours
	}
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](cause); ok {
		return c.untrusted(failure)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](cause); ok && !connected {
		return c.notPVE("it does not speak HTTPS, perhaps plain HTTP")
	}
	failure := &Error{
		Kind: Unsent, Message: fmt.Sprintf("cannot connect to %s: %v", c.root.Host, cause), cause: cause,
		remedy: "check api_host and api_port (Proxmox listens on 8006), and that the node is up",
	}
	if connected {
		failure.Kind, failure.remedy = Uncertain, ""
		failure.Message = fmt.Sprintf("the connection to %s broke before the reply was complete: %v", c.root.Host, cause)
	}
	switch {
	case errors.Is(cause, errTimeout):
		failure.Message = fmt.Sprintf("the request to %s made no progress for %s (api_timeout)", c.root.Host, c.cfg.RequestTimeout)
	case ctx.Err() != nil:
		return interrupted(ctx, failure.Kind)
	}
	return failure
}

func (c *Client) debug(message *http.Request, outcome string, started time.Time) {
	if c.cfg.Debug == nil {
		return
	}
	took := time.Since(started).Round(100 * time.Microsecond)
	c.debugLock.Lock()
	defer c.debugLock.Unlock()
	_, _ = fmt.Fprintln(c.cfg.Debug, message.Method, strings.TrimPrefix(message.URL.EscapedPath(), apiRoot), outcome, took)
}
