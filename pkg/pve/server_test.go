package pve

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const tokenSecret = "5ec2e7-0f-the-70ce4"

// server stands in for PVE and records what it is asked.
type server struct {
	*httptest.Server
	lock sync.Mutex
	seen []string
}

// serve gives handle the number of each request, from 1.
func serve(t testing.TB, handle func(w http.ResponseWriter, r *http.Request, n int)) *server {
	t.Helper()
	s := &server{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.lock.Lock()
		s.seen = append(s.seen, r.Method+" "+r.URL.Path[len(apiRoot):])
		n := len(s.seen)
		s.lock.Unlock()
		handle(w, r, n)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func (s *server) requests() []string {
	s.lock.Lock()
	defer s.lock.Unlock()
	return slices.Clone(s.seen)
}

// client fills in what cfg leaves open: the address, a token and the pin.
func (s *server) client(t testing.TB, cfg Config) *Client {
	t.Helper()
	cfg.Fingerprint = fingerprint(s.Certificate())
	return connect(t, s.URL, cfg)
}

func connect(t testing.TB, host string, cfg Config) *Client {
	t.Helper()
	cfg.Host = host
	if cfg.Password == "" && cfg.TokenID == "" {
		cfg.TokenID, cfg.TokenSecret = "root@pam!ci", tokenSecret
	}
	client, err := New(cfg)
	require.NoError(t, err)
	return client
}

func answer(w http.ResponseWriter, data any) {
	_ = json.NewEncoder(w).Encode(map[string]any{"data": data})
}

// refuse writes a reason phrase of its own, as PVE does and net/http cannot, and hangs up.
func refuse(w http.ResponseWriter, statusLine, body string) {
	hangUp(w, fmt.Sprintf("HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", statusLine, len(body), body))
}

func hangUp(w http.ResponseWriter, lastWords string) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	_, _ = io.WriteString(conn, lastWords)
	_ = conn.Close()
}

// listen hands each connection to handle, and returns the address.
func listen(t *testing.T, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func requireKind(t *testing.T, want Kind, err error) Error {
	t.Helper()
	var failure *Error
	require.ErrorAs(t, err, &failure)
	require.Equal(t, want.String(), KindOf(err).String(), "%v", err)
	return *failure
}

var someWrite = Call{http.MethodPost, "/nodes/pve1/qemu", Params{"vmid": "100"}}
