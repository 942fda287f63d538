package source

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	stallTimeout   = time.Minute
	maxRedirects   = 20
)

// ErrBroken marks a transfer that failed in a way that another try may get past.
var ErrBroken = errors.New("the transfer broke")

// A URL is a file on a web server. Its String and its errors hold no credentials.
type URL struct {
	address  *url.URL
	Insecure bool // accept any certificate
}

// ParseURL accepts an http or https URL.
func ParseURL(text string) (*URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("must be an http:// or https:// URL, with special characters in a password percent-encoded; " +
			"for a local file use src")
	}
	address.Fragment, address.RawFragment = "", ""
	return &URL{address: address}, nil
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
	if _, answered := errors.AsType[statusError](err); answered { // a signed URL is good for GET alone
		response, err = u.request(ctx, http.MethodGet)
	}
	if err != nil {
		return Metadata{Size: -1}, err
	}
	defer response.Body.Close()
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
	return body{response.Body}, response.ContentLength, nil
}

type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("the server answers %d %s", int(s), http.StatusText(int(s)))
}

func (u *URL) request(ctx context.Context, method string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, u.address.String(), nil)
	if err != nil {
		return nil, explain(err)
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
		return nil, explain(err)
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, statusError(response.StatusCode)
	}
	return response, nil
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

// explain drops the URL that net/http puts in its errors.
func explain(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; trust its authority on this machine, or set verify_certificates: false and a checksum", err)
	}
	return err
}

// body tells the network's faults from those of whatever unpacks it.
type body struct{ io.ReadCloser }

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %s", ErrBroken, err.Error())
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
