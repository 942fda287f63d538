// Package sftpd is the SSH server of the simulated nodes. It serves SFTP and flock to root and nothing else: no shell, no forwarding.
package sftpd

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/subtle"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"idem.pve/tests/pvesim/internal/pmxcfs"
)

// User is the one account that may log in.
const User = "root"

// Node is a node's name and its loopback address.
type Node struct {
	Name, Address string
}

// Config says what to serve.
type Config struct {
	Nodes    []Node
	Password string
	Dir      string                             // gets the client's key and a known_hosts file
	HostPath func(node, nodePath string) string // maps a path on a node to the real one

	ClusterFiles *pmxcfs.FS // /etc/pve
	// Flock runs f under a lock on a node, if that comes free in time.
	Flock func(ctx context.Context, node, path string, shared bool, timeout time.Duration, f func()) bool
	// Watch, if set, hears of every lock, read and write, such as ("pve1", "Put", "/var/lib/vz/snippets/a").
	Watch func(node, operation, nodePath string) Mishap
}

// Server listens on the same port of every node's address.
type Server struct {
	Port           int
	KeyFile        string // a private key that root accepts
	KnownHostsFile string // lists every node's host key

	config    Config
	clientKey ssh.PublicKey
	listeners []net.Listener
	running   sync.WaitGroup

	mu    sync.Mutex
	conns map[net.Conn]bool // nil once closed
}

// Start makes the keys and begins to serve.
func Start(config Config) (*Server, error) {
	s := &Server{
		config: config, conns: map[net.Conn]bool{},
		KeyFile: filepath.Join(config.Dir, "id_ed25519"), KnownHostsFile: filepath.Join(config.Dir, "known_hosts"),
	}
	if err := s.start(); err != nil {
		s.Close()
		return nil, fmt.Errorf("start the SFTP server: %w", err)
	}
	return s, nil
}

func (s *Server) start() error {
	key, signer, err := newKey()
	if err != nil {
		return err
	}
	s.clientKey = signer.PublicKey()
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.KeyFile, pem.EncodeToMemory(block), 0o600); err != nil {
		return err
	}
	if err := s.listen(); err != nil {
		return err
	}
	var known strings.Builder
	for i, listener := range s.listeners {
		_, hostKey, err := newKey()
		if err != nil {
			return err
		}
		known.WriteString(knownhosts.Line([]string{listener.Addr().String()}, hostKey.PublicKey()) + "\n")
		s.running.Go(func() { s.accept(listener, s.config.Nodes[i].Name, s.sshConfig(hostKey)) })
	}
	return os.WriteFile(s.KnownHostsFile, []byte(known.String()), 0o600)
}

func newKey() (ed25519.PrivateKey, ssh.Signer, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	return key, signer, err
}

// listen finds a port that is free on every address. The first address picks it, so it may take a few tries.
func (s *Server) listen() (err error) {
	for range 10 {
		if err = s.listenOnce(); err == nil {
			return nil
		}
		s.closeListeners()
		s.listeners, s.Port = nil, 0
	}
	return err
}

func (s *Server) listenOnce() error {
	for _, node := range s.config.Nodes {
		address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(node.Address, strconv.Itoa(s.Port)))
		if err != nil {
			return err
		}
		listener, err := net.ListenTCP("tcp", address)
		if err != nil {
			return err
		}
		s.listeners = append(s.listeners, listener)
		if bound, ok := listener.Addr().(*net.TCPAddr); ok {
			s.Port = bound.Port
		}
	}
	return nil
}

func (s *Server) closeListeners() {
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
}

// Close cuts every connection and waits for the server to end.
func (s *Server) Close() {
	s.closeListeners()
	s.mu.Lock()
	for conn := range s.conns {
		_ = conn.Close()
	}
	s.conns = nil
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Server) sshConfig(hostKey ssh.Signer) *ssh.ServerConfig {
	verdict := func(conn ssh.ConnMetadata, proven bool) (*ssh.Permissions, error) {
		if conn.User() != User || !proven {
			return nil, errors.New("permission denied")
		}
		return &ssh.Permissions{}, nil
	}
	config := &ssh.ServerConfig{
		PasswordCallback: func(conn ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return verdict(conn, len(password) > 0 && subtle.ConstantTimeCompare(password, []byte(s.config.Password)) == 1)
		},
		PublicKeyCallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			return verdict(conn, bytes.Equal(key.Marshal(), s.clientKey.Marshal()))
		},
	}
	config.AddHostKey(hostKey)
	return config
}

func (s *Server) accept(listener net.Listener, node string, config *ssh.ServerConfig) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		s.running.Go(func() { s.serve(conn, node, config) })
	}
}

// track notes a connection as open or ended. It is false once the server is closed.
func (s *Server) track(conn net.Conn, open bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if open && s.conns != nil {
		s.conns[conn] = true
	} else {
		delete(s.conns, conn)
	}
	return s.conns != nil
}

func (s *Server) serve(conn net.Conn, node string, config *ssh.ServerConfig) {
	defer func() { _ = conn.Close() }()
	if !s.track(conn, true) {
		return
	}
	defer s.track(conn, false)
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		if offer.ChannelType() != "session" {
			_ = offer.Reject(ssh.Prohibited, "only sessions are served")
			continue
		}
		if channel, requests, err := offer.Accept(); err == nil {
			s.running.Go(func() { login{node, s.config, conn}.session(channel, requests) })
		}
	}
}
