package source

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	stallTimeout   = time.Minute
	maxRedirects   = 20
)

// errBroken marks a transfer that failed in a way that another try may get past.
var errBroken = errors.New("the transfer broke")

// A DocumentError says that a URL leads to a document in place of the file, such as a login page or an error message.
type DocumentError Document

func (e DocumentError) Error() string {
	return "the server answers with " + string(e) + " instead of the file"
}

// IsDocument reports whether err is a DocumentError.
func IsDocument(err error) bool {
	_, ok := errors.AsType[DocumentError](err)
	return ok
}

type timeoutError time.Duration

func (e timeoutError) Error() string {
	return fmt.Sprintf("timed out after %s; check the URL, or raise timeout", time.Duration(e))
}

// A URL is a file on a web server. Its String and its errors hold no credentials.
type URL struct {
	address  *url.URL
	Insecure bool          // accept any certificate
	Timeout  time.Duration // for a whole request with its reply; 0 for no limit
	Unwanted []Document    // the replies that cannot be the file; at first all
}

// ParseURL accepts an http or https URL.
func ParseURL(text string) (*URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("must be an http:// or https:// URL, with special characters in a password percent-encoded")
	}
	address.Fragment, address.RawFragment = "", ""
	return &URL{address: address, Unwanted: []Document{WebPage, XML, JSON, ErrorText}}, nil
}

// Private reports whether the URL may hold credentials. Any query may: signed URLs have them there.
func (u *URL) Private() bool { return u.address.User != nil || u.address.RawQuery != "" }

// Path is the decoded path.
func (u *URL) Path() string { return u.address.Path }

// String is the URL without user, password and query. Unless it is Private, that is all of it.
func (u *URL) String() string {
	public := *u.address
	public.User, public.RawQuery = nil, ""
	return public.String()
}

// Fingerprint identifies the address, whoever logs in to it.
func (u *URL) Fingerprint() string { return Fingerprint(u.String(), u.address.RawQuery) }

// Metadata is what a server tells of a file without sending it.
type Metadata struct {
	Size     int64     // -1 if unknown
	Modified time.Time // zero if unknown
	Edition  string    // differs if the server's validators do
}

// Probe asks for the file's metadata.
func (u *URL) Probe(ctx context.Context) (Metadata, error) {
	response, err := u.request(ctx, http.MethodHead)
	_, refused := errors.AsType[statusError](err) // a signed URL is good for GET alone
	// Some servers call any file HTML or XML, so the bytes decide.
	if refused || err == nil && DocumentOfType(response.Header.Get("Content-Type")) != "" {
		if err == nil {
			_ = response.Body.Close()
		}
		response, err = u.request(ctx, http.MethodGet)
	}
	if err != nil {
		return Metadata{Size: -1}, err
	}
	defer response.Body.Close()
	if _, err := u.refuseDocument(response.Body); IsDocument(err) {
		return Metadata{Size: -1}, err
	}
	modified := response.Header.Get("Last-Modified")
	meta := Metadata{
		Size:    response.ContentLength,
		Edition: Fingerprint(u.Fingerprint(), response.Header.Get("ETag"), modified, fmt.Sprint(response.ContentLength)),
	}
	if meta.Size == 0 { // some servers say so for any HEAD
		meta.Size = -1
	}
	meta.Modified, _ = http.ParseTime(modified)
	return meta, nil
}

func (u *URL) open(ctx context.Context) (io.ReadCloser, int64, error) {
	response, err := u.request(ctx, http.MethodGet) //nolint:bodyclose // the caller closes it
	if err != nil {
		return nil, 0, &UnavailableError{err}
	}
	transfer := &body{ReadCloser: response.Body}
	if response.ContentLength < 0 {
		transfer.promised = func() int64 { return u.length(ctx) }
	}
	whole, err := u.refuseDocument(transfer)
	if err != nil {
		_ = transfer.Close()
		return nil, 0, err
	}
	return struct {
		io.Reader
		io.Closer
	}{whole, transfer}, response.ContentLength, nil
}

// refuseDocument looks at the start of a reply, and returns a reader of all of it.
func (u *URL) refuseDocument(reply io.Reader) (io.Reader, error) {
	whole := bufio.NewReader(reply)
	head, err := whole.Peek(HeadSize)
	if document := DocumentIn(head); slices.Contains(u.Unwanted, document) {
		return nil, &UnavailableError{DocumentError(document)}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return whole, nil
}

// length returns the size that the server gives to a HEAD request, or -1.
func (u *URL) length(ctx context.Context) int64 {
	response, err := u.request(ctx, http.MethodHead)
	if err != nil {
		return -1
	}
	defer response.Body.Close()
	return response.ContentLength
}

type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("the server answers %d %s", int(s), http.StatusText(int(s)))
}

func (u *URL) request(ctx context.Context, method string) (_ *http.Response, err error) {
	stop := func() {}
	if u.Timeout > 0 {
		ctx, stop = context.WithTimeoutCause(ctx, u.Timeout, timeoutError(u.Timeout))
	}
	defer func() {
		if err != nil {
			stop()
		}
	}()
	request, err := http.NewRequestWithContext(ctx, method, u.address.String(), nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header.Set("User-Agent", "idem-pve")
	client := http.Client{CheckRedirect: u.redirect, Transport: &http.Transport{
		Proxy:              http.ProxyFromEnvironment,
		DialContext:        dial,
		TLSClientConfig:    &tls.Config{InsecureSkipVerify: u.Insecure},
		DisableKeepAlives:  true,
		DisableCompression: true, // or a .gz served with Content-Encoding would lose its checksum
	}}
	response, err := client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, statusError(response.StatusCode)
	}
	response.Body = timedBody{response.Body, stop}
	return response, nil
}

// A timedBody stops the timer of its request when it is closed.
type timedBody struct {
	io.ReadCloser
	stop func()
}

func (b timedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

// redirect lets credentials go on to the same scheme, host and port alone.
func (u *URL) redirect(next *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	next.Header.Del("Referer") // it would hold the query
	if next.URL.User == nil && next.URL.Scheme == u.address.Scheme && next.URL.Host == u.address.Host {
		next.URL.User = u.address.User
	}
	return nil
}

// withoutURL drops the URL that net/http puts in its errors.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; trust its authority on this machine, or set verify_certificates: false and a checksum", err)
	}
	return err
}

// body tells the network's faults from those of whatever unpacks it.
type body struct {
	io.ReadCloser
	count int64
	// promised is set for a reply without a length, where a break looks like the end. It is asked
	// only then, since a small server takes one request at a time.
	promised func() int64
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count += int64(n)
	switch _, timedOut := errors.AsType[timeoutError](err); {
	case err == nil, timedOut:
	case !errors.Is(err, io.EOF):
		err = fmt.Errorf("%w: %s", errBroken, err.Error())
	case b.promised != nil:
		if size := b.promised(); b.count < size {
			return n, fmt.Errorf("%w after %d of %d bytes", errBroken, b.count, size)
		}
		b.promised = nil
	}
	return n, err
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return stallingConn{conn}, nil
}

// stallingConn lets a download take any time as long as it advances.
type stallingConn struct{ net.Conn }

func (c stallingConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
