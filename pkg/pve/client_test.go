package pve

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParametersStayText(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		body, _ := io.ReadAll(r.Body)
		answer(w, []any{r.URL.EscapedPath(), r.URL.RawQuery, string(body), r.ContentLength})
	})
	client := s.client(t, Config{})
	const path, form = "/api2/json/content/local:iso%2Fa%20b%3F%23%25/7", "k=a%3Bb%3Dc%26+%2B"
	for method, want := range map[string][]Text{
		http.MethodGet: {path, form, "", "0"}, http.MethodDelete: {path, form, "", "0"},
		http.MethodPost: {path, "", form, "18"}, http.MethodPut: {path, "", form, "18"},
	} {
		reply, err := client.Do(t.Context(), Call{method, Path("content", VolumeID("local:iso/a b?#%"), 7), Params{"k": "a;b=c& +"}})
		require.NoError(t, err)
		var got []Text
		require.NoError(t, decode(Call{}, reply.Data, &got))
		assert.Equal(t, want, got, method)
	}
	for _, name := range []string{"", ".", ".."} {
		_, err := client.Do(t.Context(), Call{Method: http.MethodDelete, Path: Path("qemu", 100, name)})
		require.ErrorContains(t, err, "a name in the path")
	}
	assert.Len(t, s.requests(), 4)
}

var transientFaults = map[string]struct {
	fault func(http.ResponseWriter)
	kind  Kind
}{
	"dropped":   {func(w http.ResponseWriter) { hangUp(w, "") }, Uncertain},
	"cut short": {func(w http.ResponseWriter) { hangUp(w, "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{") }, Uncertain},
	"damaged":   {func(w http.ResponseWriter) { hangUp(w, "HTTP/1.1 200 OK\r\nServer: pve-api-daemon/3.0\r\n\r\n{") }, Uncertain},
	"595":       {func(w http.ResponseWriter) { refuse(w, "595 No route to host", "") }, Unsent},
	"596":       {func(w http.ResponseWriter) { refuse(w, "596 Broken pipe", "") }, Uncertain},
	"502":       {func(w http.ResponseWriter) { refuse(w, "502 Bad Gateway", "") }, Uncertain},
	"503":       {func(w http.ResponseWriter) { proxyPage(w, http.StatusServiceUnavailable) }, Uncertain},
	"504":       {func(w http.ResponseWriter) { proxyPage(w, http.StatusGatewayTimeout) }, Uncertain},
	"408":       {func(w http.ResponseWriter) { proxyPage(w, http.StatusRequestTimeout) }, Uncertain},
	"429":       {func(w http.ResponseWriter) { proxyPage(w, http.StatusTooManyRequests) }, Unsent},
	"520":       {func(w http.ResponseWriter) { proxyPage(w, 520) }, Uncertain},
	"524":       {func(w http.ResponseWriter) { refuse(w, "524", "error code: 524") }, Uncertain},
	"lock":      {func(w http.ResponseWriter) { refuse(w, "500 can't lock file 'x' - got timeout", "") }, Busy},
}

func proxyPage(w http.ResponseWriter, status int) {
	w.WriteHeader(status)
	_, _ = io.WriteString(w, "<html>try again later")
}

func TestReadsAreRetriedAndWritesAreNot(t *testing.T) {
	for name, tc := range transientFaults {
		t.Run(name, func(t *testing.T) {
			// The first request leaves a connection to reuse, which is when net/http would replay.
			failing := func(last int) (*server, *Client) {
				s := serve(t, func(w http.ResponseWriter, _ *http.Request, n int) {
					if n > 1 && n <= last {
						tc.fault(w)
						return
					}
					answer(w, n)
				})
				client := s.client(t, Config{})
				require.NoError(t, client.Get(t.Context(), "/version", nil, nil))
				return s, client
			}
			_, client := failing(3)
			var answered int
			require.NoError(t, client.Get(t.Context(), "/version", nil, &answered))
			assert.Equal(t, 4, answered)

			for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
				s, client := failing(2)
				_, err := client.Do(t.Context(), Call{Method: method, Path: "/x"})
				requireKind(t, tc.kind, err)
				assert.Equal(t, []string{"GET /version", method + " /x"}, s.requests())
			}
		})
	}
}

func TestRetriesEnd(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { refuse(w, r.FormValue("status")+" oops", "") })
	get := func(status string, retryFor time.Duration) error {
		return s.client(t, Config{RetryFor: retryFor}).Get(t.Context(), "/x", Params{"status": status}, nil)
	}
	requireKind(t, Other, get("500", time.Hour))
	assert.Len(t, s.requests(), 1)
	requireKind(t, Uncertain, get("596", 50*time.Millisecond))
	requireKind(t, Unsent, get("595", time.Hour))
}

func TestAHostThatHasAnsweredIsGivenTimeToRestart(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { answer(w, "") })
	client := s.client(t, Config{})
	refused, nodeDown := &Error{Kind: Unsent}, &Error{Kind: Unsent, Status: statusHopUnreachable}
	assert.Equal(t, briefRetryFor, client.patienceWith(refused).span)
	require.NoError(t, client.Get(t.Context(), "/version", nil, nil))
	assert.Equal(t, defaultRetryFor, client.patienceWith(refused).span)
	assert.Equal(t, briefRetryFor, client.patienceWith(nodeDown).span)
}

func TestWriteWithoutAConnectionIsUnsent(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	for _, address := range []string{closed.Listener.Addr().String(), listen(t, func(net.Conn) {})} {
		_, err := connect(t, address, Config{}).Do(t.Context(), someWrite)
		requireKind(t, Unsent, err)
		assert.ErrorContains(t, err, "api_host")
	}
}

func TestUnansweredWriteIsUncertain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := serve(t, func(_ http.ResponseWriter, r *http.Request, _ int) {
		_ = r.ParseForm()
		cancel()
		<-r.Context().Done()
	})
	client := s.client(t, Config{})
	_, err := client.Do(ctx, someWrite)
	requireKind(t, Uncertain, err)
	require.ErrorIs(t, err, context.Canceled)

	_, err = client.Do(ctx, someWrite)
	requireKind(t, Unsent, err)
	assert.Len(t, s.requests(), 1)

	_, err = s.client(t, Config{RequestTimeout: time.Second}).Do(t.Context(), someWrite)
	requireKind(t, Uncertain, err)
	assert.ErrorContains(t, err, "api_timeout")
}

func TestNotPVE(t *testing.T) {
	elsewhere := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { answer(w, nil) })
	for name, handle := range map[string]http.HandlerFunc{
		"web page":   func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>hello") },
		"other JSON": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"ok":true}`) },
		"no version": func(w http.ResponseWriter, _ *http.Request) { answer(w, nil) },
		"404":        http.NotFound,
		"redirect":   http.RedirectHandler(elsewhere.URL+apiRoot+"/version", http.StatusTemporaryRedirect).ServeHTTP,
		"login page": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, "<html>log in")
		},
		"endless": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, zeros{}) },
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { handle(w, r) })
			_, err := s.client(t, Config{}).Version(t.Context())
			requireKind(t, NotPVE, err)
			assert.Len(t, s.requests(), 1)
		})
	}
	assert.Empty(t, elsewhere.requests())

	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	_, err := connect(t, plain.Listener.Addr().String(), Config{}).Version(t.Context())
	requireKind(t, NotPVE, err)
	assert.ErrorContains(t, err, "plain HTTP")
}

func TestVersionIsAskedUntilKnown(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request, n int) {
		if n == 1 {
			refuse(w, "500 oops", "")
			return
		}
		answer(w, map[string]any{"version": "9.2.11", "release": 9.2})
	})
	client := s.client(t, Config{})
	_, err := client.Version(t.Context())
	require.Error(t, err)
	for range 2 {
		version, err := client.Version(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "9.2.11", version.String())
	}
	assert.Len(t, s.requests(), 2)
}

func TestMaxRequests(t *testing.T) {
	var inFlight atomic.Int32
	s := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) {
		assert.LessOrEqual(t, inFlight.Add(1), int32(2))
		time.Sleep(20 * time.Millisecond)
		inFlight.Add(-1)
		answer(w, nil)
	})
	require.NoError(t, writeInParallel(t, s.client(t, Config{MaxRequests: 2})))
}

func TestSecretsReachNeitherErrorsNorTheDebugLog(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		password := r.FormValue("cipassword")
		refuse(w, "400 "+r.Header.Get("Authorization"), `{"errors":{"cipassword":"got `+password+`","url":"`+r.FormValue("url")+`"}}`)
	})
	var debug strings.Builder
	client := s.client(t, Config{Debug: &debug})
	params := Params{"cipassword": "hush  hush", "url": "https://me:hush@mirror/a.iso?key=hush"}
	_, err := client.Do(t.Context(), Call{http.MethodDelete, "/x", params})
	require.EqualError(t, err, "PVEAPIToken=root@pam!ci=********: cipassword: got ********; "+
		"url: https://********@mirror/a.iso?******** (DELETE /x: 400)")
	assert.Regexp(t, `^DELETE /x 400 [\d.]+.?s\n$`, debug.String())
}

func BenchmarkFirstRequest(b *testing.B) {
	s := serve(b, func(w http.ResponseWriter, _ *http.Request, _ int) { answer(w, nil) })
	for b.Loop() {
		client := s.client(b, Config{})
		require.NoError(b, client.Get(b.Context(), "/version", nil, nil))
		client.transport.CloseIdleConnections()
	}
}
