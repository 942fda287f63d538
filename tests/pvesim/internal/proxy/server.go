// Package proxy is pveproxy: the HTTPS server in front of the simulated API.
//
// It speaks HTTP itself, because PVE puts its error text in the reason phrase, which net/http cannot.
package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"idem.pve/tests/pvesim/internal/access"
	"idem.pve/tests/pvesim/internal/core"
)

const (
	idleTimeout           = 5 * time.Second
	requestsPerConnection = 100
	workersPerDaemon      = 3
	lingerTime            = time.Second
)

// Mishap is a failure of the transport.
type Mishap int

// What can happen to a request on its way.
const (
	Delivered   Mishap = iota
	Refused            // the connection is dropped and nothing runs
	ReplyLost          // it runs and the connection is dropped
	NoRoute            // 595, and nothing runs
	HopTimedOut        // it runs and the answer is 596
)

// Config says what to serve.
type Config struct {
	Cluster     *core.Cluster
	Auth        *access.Authenticator
	Certificate tls.Certificate
	Latency     time.Duration // added to every request
	TempDir     string        // where uploads are staged
	// Watch hears of each request before it runs, and may set its Fault. done hears the status sent, or 0.
	Watch func(call *core.Call) (mishap Mishap, done func(status int))
}

// Server serves the API on one listener.
type Server struct {
	Config

	ctx         context.Context // the server's lifetime
	cancel      context.CancelFunc
	listener    net.Listener
	connections sync.WaitGroup
	// Reads are answered by pveproxy's own workers, privileged calls by pvedaemon's.
	proxyWorkers, daemonWorkers chan struct{}
}

// Serve begins to answer on the listener.
func Serve(listener net.Listener, config Config) *Server {
	s := &Server{
		Config:        config,
		listener:      tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{config.Certificate}, MinVersion: tls.VersionTLS12}),
		proxyWorkers:  make(chan struct{}, workersPerDaemon),
		daemonWorkers: make(chan struct{}, workersPerDaemon),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.connections.Go(func() {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return
			}
			s.connections.Go(func() { s.converse(conn) })
		}
	})
	return s
}

// Close cuts every connection and waits for the requests that are running.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.cancel()
	s.connections.Wait()
}

func (s *Server) converse(conn net.Conn) {
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(s.ctx, hangUp)()
	in := bufio.NewReader(conn)
	for served := 1; ; served++ {
		_ = conn.SetReadDeadline(time.Now().Add(idleTimeout))
		req, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		_ = conn.SetReadDeadline(time.Time{})
		res := s.answer(req)
		if res == nil {
			return
		}
		keepAlive := !req.Close && !res.last && res.status < http.StatusBadRequest && served < requestsPerConnection
		if _, err := conn.Write(res.bytes(req, keepAlive)); err != nil {
			return
		}
		if !keepAlive {
			// Closing with a body unread would reset the connection under the reply.
			_ = conn.SetReadDeadline(time.Now().Add(lingerTime))
			_, _ = io.Copy(io.Discard, req.Body)
			return
		}
	}
}

func (s *Server) sleep(d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-s.ctx.Done():
		}
	}
}
