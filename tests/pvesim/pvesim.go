// Package pvesim simulates a Proxmox VE cluster: its HTTPS API and SFTP, with PVE's errors, locks,
// defaults and stale lists. It imports nothing of the product, so it cannot share its mistakes.
//
// A test starts one with New, points the product at Env, and then asserts the cluster's state (Config,
// Guests, Volumes) and the writes that were sent (Requests). Call and the Set methods prepare a
// situation, and Intercept injects faults.
package pvesim

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"idem.pve/tests/pvesim/internal/access"
	"idem.pve/tests/pvesim/internal/backup"
	"idem.pve/tests/pvesim/internal/cluster"
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/pmxcfs"
	"idem.pve/tests/pvesim/internal/proxy"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/sftpd"
	"idem.pve/tests/pvesim/internal/storage"
)

const (
	rootTokenID = "ci"
	maxNodes    = 32
	anyLoopback = "127.0.0.1:0"
)

// Options describe a simulator. The zero value is one node of the newest release on a free loopback port.
type Options struct {
	Listen  string // the API's address
	Version string // 8.0 to 9.2
	DataDir string // where directory storages keep their files; by default a temporary directory
	Nodes   int
	Storage string // what the storage local-lvm really is, one of StorageTypes; by default lvmthin

	Latency  time.Duration // added to each request
	TaskTime time.Duration // how long each task takes
	Log      io.Writer     // gets "METHOD /path" for each request

	// TimeScale shrinks PVE's own waits: the delay of a 401, lock and shutdown timeouts, the
	// statistics cycle, and the delays of HA and of a reboot. 0 means 1.
	TimeScale float64
}

// Sim is a running simulator. Its methods are safe for concurrent use.
type Sim struct {
	cluster  *core.Cluster
	storages *storage.Manager
	files    *pmxcfs.FS
	backups  *backup.Service
	auth     *access.Authenticator
	env      map[string]string
	closers  []func()
	closing  sync.Once

	mu           sync.Mutex // guards the rest
	log          io.Writer
	requests     []*Request
	intercept    func(Request) Fault
	sshRequests  []SSHRequest
	interceptSSH func(SSHRequest) Fault
}

// New starts a simulator that ends with the test. TimeScale defaults to 0.01.
func New(t testing.TB, o Options) *Sim {
	t.Helper()
	if o.DataDir == "" {
		o.DataDir = t.TempDir()
	}
	o.TimeScale = cmp.Or(o.TimeScale, 0.01)
	s, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Start starts a simulator, which is ready when it returns.
func Start(o Options) (*Sim, error) {
	s := &Sim{log: o.Log, env: map[string]string{}}
	if err := s.start(o); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops the servers, interrupts all tasks and removes the temporary files.
func (s *Sim) Close() {
	s.closing.Do(func() {
		for _, stop := range slices.Backward(s.closers) {
			stop()
		}
	})
}

// Env returns the PROXMOX_* variables that reach the simulator with a token of root, by HTTPS and SSH,
// PVESIM_ROOT_PASSWORD for root@pam, and PVESIM_FILES_URL, under which sample images can be downloaded.
func (s *Sim) Env() map[string]string { return maps.Clone(s.env) }

func parseVersion(text string) (schema.Version, error) {
	for release := range cluster.Releases {
		if text == release.String() || strings.HasPrefix(text, release.String()+".") {
			return release, nil
		}
	}
	return 0, fmt.Errorf("there is no PVE %s to simulate: choose 8.0 to 8.4 or 9.0 to 9.2", text)
}

func (s *Sim) start(o Options) error {
	version, err := parseVersion(cmp.Or(o.Version, schema.V92.String()))
	if err != nil {
		return err
	}
	if o.Nodes < 0 || o.Nodes > maxNodes {
		return fmt.Errorf("a cluster has 1 to %d nodes, not %d", maxNodes, o.Nodes)
	}
	dataDir, ownDir, err := s.makeDirs(o.DataDir)
	if err != nil {
		return err
	}
	s.cluster = core.New(core.Options{Version: version, Nodes: o.Nodes, DataDir: dataDir, TaskTime: o.TaskTime, TimeScale: o.TimeScale})
	var names []string
	for _, n := range s.cluster.Nodes {
		names = append(names, n.Name)
	}
	if s.storages, err = storage.New(dataDir, names); err != nil {
		return err
	}
	root := s.cluster.Access.Users[core.Root]
	root.Password = rand.Text()
	root.Tokens[rootTokenID] = &core.Token{Secret: core.NewUUID(), Options: schema.Values{"privsep": "0", "expire": "0"}}
	maps.Copy(s.env, map[string]string{
		"PROXMOX_USER": core.Root, "PROXMOX_TOKEN_ID": rootTokenID, "PROXMOX_TOKEN_SECRET": root.Tokens[rootTokenID].Secret,
		"PVESIM_ROOT_PASSWORD": root.Password,
	})
	if err := s.serveSamples(); err != nil {
		return err
	}
	if err := s.serveSFTP(ownDir, root.Password); err != nil {
		return err
	}
	return s.serveAPI(o, ownDir)
}

// makeDirs returns the data directory, and one in it for keys, certificates and uploads on their way.
func (s *Sim) makeDirs(dataDir string) (data, own string, err error) {
	if dataDir == "" {
		if dataDir, err = os.MkdirTemp("", "pvesim-"); err != nil {
			return "", "", err
		}
		s.closers = append(s.closers, func() { _ = os.RemoveAll(dataDir) })
	}
	if data, err = filepath.Abs(dataDir); err != nil {
		return "", "", err
	}
	own = filepath.Join(data, "pvesim")
	return data, own, os.MkdirAll(own, 0o750)
}

func (s *Sim) listen(address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err == nil {
		s.closers = append(s.closers, func() { _ = listener.Close() })
	}
	return listener, err
}

func (s *Sim) serveSamples() error {
	listener, err := s.listen(anyLoopback)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: storage.SampleHandler(), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	s.closers = append(s.closers, func() { _ = server.Close() })
	s.storages.SamplesURL = "http://" + listener.Addr().String()
	s.env["PVESIM_FILES_URL"] = s.storages.SamplesURL
	return nil
}

func (s *Sim) serveSFTP(dir, password string) error {
	s.files = pmxcfs.New(s.cluster)
	config := sftpd.Config{
		Password: password, Dir: dir, HostPath: s.storages.HostPath, ClusterFiles: s.files, Flock: s.cluster.WithFlock, Watch: s.watchSSH,
	}
	for _, n := range s.cluster.Nodes {
		config.Nodes = append(config.Nodes, sftpd.Node{Name: n.Name, Address: n.IP})
	}
	server, err := sftpd.Start(config)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, server.Close)
	maps.Copy(s.env, map[string]string{
		"PROXMOX_SSH_HOST": config.Nodes[0].Address, "PROXMOX_SSH_PORT": strconv.Itoa(server.Port), "PROXMOX_SSH_USER": sftpd.User,
		"PROXMOX_SSH_KEY_FILE": server.KeyFile, "PROXMOX_SSH_KNOWN_HOSTS": server.KnownHostsFile,
	})
	return nil
}

func (s *Sim) serveAPI(o Options, dir string) error {
	listener, err := s.listen(cmp.Or(o.Listen, anyLoopback))
	if err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(listener.Addr().String())
	if err != nil {
		return err
	}
	if net.ParseIP(host).IsUnspecified() {
		host = s.cluster.Nodes[0].IP
	}
	identity, err := proxy.NewIdentity(s.cluster.Nodes[0].Name, net.ParseIP(host))
	if err != nil {
		return err
	}
	caPath := filepath.Join(dir, "pve-root-ca.pem")
	if err := os.WriteFile(caPath, identity.AuthorityPEM, 0o600); err != nil {
		return err
	}
	s.register(identity.Fingerprint)
	if err := s.replaceGuestStorage(o.Storage); err != nil {
		return err
	}
	server := proxy.Serve(listener, proxy.Config{
		Cluster: s.cluster, Auth: s.auth, Certificate: identity.Certificate, Latency: o.Latency, TempDir: dir, Watch: s.watch,
	})
	// The cluster closes first, which frees the handlers that wait for a lock.
	s.closers = append(s.closers, s.cluster.Idle, server.Close, s.cluster.Close)
	maps.Copy(s.env, map[string]string{"PROXMOX_HOST": host, "PROXMOX_PORT": port, "PROXMOX_CA_PATH": caPath})
	return nil
}
