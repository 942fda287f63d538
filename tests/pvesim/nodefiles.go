package pvesim

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/sftpd"
)

// RawLines returns a container's raw lines in their order, each as "lxc.key: value". Those of snapshots are not among them.
func (s *Sim) RawLines(vmid int) (lines []string) {
	s.withGuest(vmid, func(g *core.Guest) {
		for _, pair := range core.RawLines(g.Conf.Values) {
			lines = append(lines, pair[0]+": "+pair[1])
		}
	})
	return lines
}

// SetRawLines replaces a container's raw lines, as an administrator might. Each is "lxc.key: value".
func (s *Sim) SetRawLines(vmid int, lines ...string) {
	s.editConfig(vmid, func(_ *core.Guest, conf *core.Config) {
		delete(conf.Values, core.RawKey)
		for _, line := range lines {
			item := core.ParseContainerFile(s.cluster.Version, line).Values[core.RawKey]
			if item == "" {
				panic("pvesim: PVE does not take the raw line " + line)
			}
			if conf.Values.Has(core.RawKey) {
				item = conf.Values[core.RawKey] + "\x00" + item
			}
			conf.Values[core.RawKey] = item
		}
	})
}

// ReadFile returns a file under /etc/pve as the first node sees it, or "" if there is none. Those that mean something are
// nodes/NODE/lxc/VMID.conf, firewall/VMID.fw, firewall/cluster.fw, ha/groups.cfg and ha/rules.cfg.
func (s *Sim) ReadFile(path string) string {
	data, _ := fs.ReadFile(s.files.View(s.cluster.Nodes[0].Name, path))
	return string(data)
}

// WriteFile replaces such a file, without a lock. It panics if that fails.
func (s *Sim) WriteFile(path, text string) {
	must(s.files.Edit(s.cluster.Nodes[0].Name, path, func(string, bool) (string, error) { return text, nil }))
}

// HoldConfigLock takes the flock on a guest's config as another process would, and holds it until release is called.
func (s *Sim) HoldConfigLock(vmid int) (release func()) {
	var node, file string
	s.withGuest(vmid, func(g *core.Guest) { node, file = g.Node.Name, g.Kind.LockFile(vmid) })
	ctx, cancel := context.WithCancel(context.Background())
	held, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		s.cluster.WithFlock(ctx, node, file, false, time.Hour, func() {
			close(held)
			select {
			case <-ctx.Done():
			case <-s.cluster.Closed():
			}
		})
	}()
	release = func() {
		cancel()
		<-ended
	}
	select {
	case <-held:
	case <-ended:
		panic(fmt.Sprintf("pvesim: the config lock of guest %d did not come free", vmid))
	}
	return release
}

// SSHRequest is something that a client did on a node.
type SSHRequest struct {
	Node      string
	Operation string // Flock, Get, Put, Rename, Remove, Setstat, Mkdir or Rmdir
	Path      string // for Rename, the new one
}

var sshMishaps = map[Fault]sftpd.Mishap{Refuse: sftpd.Refused, LoseReply: sftpd.ReplyLost, LockTimeout: sftpd.LockTimeout}

// InterceptSSH is Intercept for SSH. The faults that act there are Refuse and LoseReply, and for Flock also LockTimeout.
func (s *Sim) InterceptSSH(decide func(SSHRequest) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interceptSSH = decide
}

// SSHRequests returns what clients did over SSH since the start or ResetRequests.
func (s *Sim) SSHRequests() []SSHRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sshRequests)
}

func (s *Sim) watchSSH(node, operation, path string) sftpd.Mishap {
	request := SSHRequest{Node: node, Operation: operation, Path: path}
	s.mu.Lock()
	decide := s.interceptSSH
	s.sshRequests = append(s.sshRequests, request)
	s.mu.Unlock()
	if decide == nil {
		return sftpd.NoMishap
	}
	return sshMishaps[decide(request)]
}
