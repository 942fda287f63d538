package pve

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A turn is how a server treats one connection.
type turn struct {
	handshake, delay time.Duration
	status           string // with any headers after it
}

var prompt = turn{status: "200 OK"}

// onFakeClock runs a test with a client whose connections get the turns in order, the last one for ever.
// It returns how many were made.
func onFakeClock(t *testing.T, cfg Config, turns []turn, test func(*testing.T, *Client)) int {
	t.Helper()
	identity := &tls.Config{Certificates: serve(t, nil).TLS.Certificates, SessionTicketsDisabled: true}
	var made atomic.Int32
	synctest.Test(t, func(t *testing.T) {
		var serving sync.WaitGroup
		defer serving.Wait()
		cfg.Insecure = true
		client := connect(t, "127.0.0.1", cfg)
		client.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			now := turns[min(int(made.Add(1)), len(turns))-1]
			serving.Go(func() {
				defer far.Close()
				time.Sleep(now.handshake)
				conn := tls.Server(far, identity)
				if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
					time.Sleep(now.delay)
					const body = `{"data": {"status": "stopped", "exitstatus": "OK"}}`
					fmt.Fprintf(conn, "HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", now.status, len(body), body)
				}
			})
			return near, nil
		}
		test(t, client)
	})
	return int(made.Load())
}

func TestASlowFailureGetsAnotherTry(t *testing.T) {
	hop, silent := turn{delay: 30 * time.Second, status: "596 Connection timed out"}, turn{delay: time.Hour}
	for name, turns := range map[string][]turn{
		"a hop that times out":       {hop, prompt},
		"twice":                      {hop, hop, prompt},
		"no answer":                  {silent, silent, prompt},
		"no route":                   {{delay: 3 * time.Second, status: "595 No route to host"}, prompt},
		"a handshake that is slow":   {{handshake: 20 * time.Second, status: "200 OK"}},
		"a handshake that is stuck":  {{handshake: time.Hour}, prompt},
		"a proxy that waits in vain": {{delay: 100 * time.Second, status: "524"}, prompt},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := Config{RequestTimeout: 2 * time.Minute}
			assert.Len(t, turns, onFakeClock(t, cfg, turns, func(t *testing.T, client *Client) {
				assert.NoError(t, client.Get(t.Context(), "/version", nil, nil))
			}))
			assert.Len(t, turns, onFakeClock(t, cfg, turns, func(t *testing.T, client *Client) {
				_, err := client.Wait(t.Context(), "UPID:pve1:00001234:00005678:65000000:qmclone:100:root@pam:")
				assert.NoError(t, err)
			}))
		})
	}
}

func TestSlowFailuresEndAfterThreeTries(t *testing.T) {
	for _, cfg := range []Config{{}, {User: "root@pam", Password: "hush"}} {
		assert.Equal(t, 3, onFakeClock(t, cfg, []turn{{delay: time.Hour}}, func(t *testing.T, client *Client) {
			assert.ErrorContains(t, client.Get(t.Context(), "/version", nil, nil), "api_timeout")
		}))
	}
}

func TestAProxySaysWhenToTryAgain(t *testing.T) {
	for seconds, want := range map[string]time.Duration{"20": 20 * time.Second, "86400": time.Minute} {
		turns := []turn{{status: "429 Too Many Requests\r\nRetry-After: " + seconds}, prompt}
		onFakeClock(t, Config{}, turns, func(t *testing.T, client *Client) {
			started := time.Now()
			assert.NoError(t, client.Get(t.Context(), "/version", nil, nil))
			assert.Equal(t, want, time.Since(started))
		})
	}
}

func TestAContainerThatExitsDoesNotFailARead(t *testing.T) {
	exiting := turn{status: "500 failed to read from command socket: Connection reset by peer"}
	for _, path := range []string{"/nodes/localhost/lxc", "/nodes/pve2/lxc/100/status/current"} {
		onFakeClock(t, Config{}, []turn{exiting, exiting, prompt}, func(t *testing.T, client *Client) {
			assert.NoError(t, client.Get(t.Context(), path, nil, nil))
		})
		onFakeClock(t, Config{}, []turn{exiting}, func(t *testing.T, client *Client) {
			assert.ErrorContains(t, client.Get(t.Context(), path, nil, nil), "command socket")
		})
		gone := turn{status: "500 Configuration file 'nodes/pve2/lxc/100.conf' does not exist"}
		assert.Equal(t, 1, onFakeClock(t, Config{}, []turn{gone}, func(t *testing.T, client *Client) {
			requireKind(t, NotFound, client.Get(t.Context(), path, nil, nil))
		}))
	}
}

func TestATicketThatIsRefusedBeforeItsTimeIsReplaced(t *testing.T) {
	var valid, logins, ran atomic.Int32
	s := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		ticket := fmt.Sprint("PVE:", valid.Load())
		switch {
		case r.URL.Path == apiRoot+"/access/ticket" && r.PostFormValue("password") == "hush":
			logins.Add(1)
			answer(w, map[string]any{"ticket": ticket})
		case r.Header.Get("Cookie") == "PVEAuthCookie="+ticket && r.URL.Path != apiRoot+"/never":
			ran.Add(1)
			answer(w, nil)
		default:
			_, _ = io.Copy(io.Discard, r.Body)
			refuse(w, "401 permission denied - invalid PVE ticket", "")
		}
	})
	client := s.client(t, Config{User: "root@pam", Password: "hush"})
	require.NoError(t, client.Get(t.Context(), "/version", nil, nil))

	valid.Add(1)
	require.NoError(t, writeInParallel(t, client))
	assert.EqualValues(t, 2, logins.Load(), "one more login serves all")
	assert.EqualValues(t, 1+10, ran.Load(), "each write runs once")

	valid.Add(1)
	_, err := client.Upload(t.Context(), "/upload", nil, "a.iso", 1, strings.NewReader("a"))
	requireKind(t, Unsent, err)
	_, err = client.Upload(t.Context(), "/upload", nil, "a.iso", 1, strings.NewReader("a"))
	require.NoError(t, err)

	requireKind(t, Unauthorized, client.Get(t.Context(), "/never", nil, nil))
	assert.EqualValues(t, 4, logins.Load(), "a new ticket is tried once")
}
