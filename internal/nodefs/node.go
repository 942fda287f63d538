// Package nodefs reaches what PVE's API does not: the files of a node. It goes by SSH and SFTP, or directly
// when this process is root on the node. Its paths are POSIX paths, whatever the local system.
package nodefs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// RunsOn reports whether this process is root on the given node. Tests replace it, as they have no node to run on.
var RunsOn = func(node string) bool { return os.Geteuid() == 0 && local().nodeName() == node }

// A Node connects to one node when it is first used, and stays connected until Close.
type Node struct {
	Name   string
	Client *pve.Client
	Args   option.Values // the task's, for the ssh_ options

	// Why, if set, is added to a failure to connect, since users expect that the API is enough.
	Why string
	// Alone says that the cluster is known to have no other node, which saves asking for the address.
	Alone bool
	// Shared, if set, reports whether the wanted files are the same on all nodes, so that any node will do.
	Shared func(context.Context) (bool, error)

	fs  *FS
	err error // of the last attempt to connect, which is not repeated
}

// IsAPIHost reports whether the client's host is named after the node.
func IsAPIHost(client *pve.Client, node string) bool {
	host, _, _ := strings.Cut(client.Host(), ".")
	return strings.EqualFold(host, node)
}

// Offered reports whether the task sets an SSH host or login, or runs on the node. Work that can do without
// the node's files should try them only then.
func (n *Node) Offered() bool {
	return slices.ContainsFunc([]string{"ssh_host", "ssh_key_file", "ssh_password"}, n.Args.Has) || RunsOn(n.Name)
}

// Once calls do with the node's files. If the error is [Lost], do may have taken effect, and the next use connects anew.
func (n *Node) Once(ctx context.Context, do func(*FS) error) error {
	if n.fs == nil && n.err == nil {
		if n.fs, n.err = n.connect(ctx); n.err != nil && n.Why != "" {
			n.err = fmt.Errorf("%w (%s)", n.err, n.Why)
		}
	}
	if n.err != nil {
		return n.err
	}
	err := do(n.fs)
	if Lost(err) {
		n.Close()
	}
	return err
}

// Retrying is Once for work that can be repeated, as it is if the connection breaks.
func (n *Node) Retrying(ctx context.Context, do func(*FS) error) error {
	return retryWhileLost(ctx, func() error { return n.Once(ctx, do) })
}

// Close ends the connection, if there is one.
func (n *Node) Close() {
	if n.fs != nil {
		_ = n.fs.machine.Close()
	}
	n.fs, n.err = nil, nil
}

func (n *Node) connect(ctx context.Context) (*FS, error) {
	if !n.Args.Has("ssh_host") && RunsOn(n.Name) {
		return local(), nil
	}
	host, err := n.host(ctx)
	if err != nil {
		return nil, err
	}
	fs, err := dial(ctx, login{
		Host: host, Port: n.Args.Int("ssh_port"), User: n.Args.Str("ssh_user"), KeyFile: n.Args.Str("ssh_key_file"),
		Password: n.Args.Str("ssh_password"), KnownHosts: n.Args.Str("ssh_known_hosts"),
	})
	if err != nil {
		return nil, err
	}
	return fs, n.checkIdentity(ctx, fs)
}

// host chooses the address to log in to.
func (n *Node) host(ctx context.Context) (string, error) {
	apiHost := n.Client.Host()
	if host := n.Args.Str("ssh_host"); host != "" || n.Alone || IsAPIHost(n.Client, n.Name) {
		return cmp.Or(host, apiHost), nil
	}
	var members []struct{ Type, Name, IP, Local pve.Text }
	if err := n.Client.Get(ctx, "/cluster/status", nil, &members); err != nil && pve.KindOf(err) != pve.Denied {
		return "", err
	}
	for _, member := range members {
		if member.Type == "node" && string(member.Name) == n.Name {
			if member.Local.Bool() {
				return apiHost, nil
			}
			return cmp.Or(string(member.IP), n.Name), nil
		}
	}
	var nodes []struct{}
	if err := n.Client.Get(ctx, "/nodes", nil, &nodes); err != nil || len(nodes) == 1 {
		return apiHost, err
	}
	if shared, err := n.shared(ctx); err != nil || shared {
		return apiHost, err
	}
	return "", fmt.Errorf("ssh_host: PVE tells the address of node %s only to a login with Sys.Audit on /; grant that, or set ssh_host", n.Name)
}

// checkIdentity refuses a host that is another node, as happens when all tasks have the same ssh_host.
func (n *Node) checkIdentity(ctx context.Context, fs *FS) error {
	actual := fs.nodeName()
	if actual == "" || actual == n.Name {
		return nil
	}
	if shared, err := n.shared(ctx); err != nil || shared {
		return err
	}
	remedy := "leave ssh_host out, or give that node's address"
	if !n.Args.Has("ssh_host") {
		remedy = "set ssh_host to that node's address"
	}
	return fmt.Errorf("ssh_host: %s is node %s, but the file belongs on %s; %s", fs.Where, actual, n.Name, remedy)
}

func (n *Node) shared(ctx context.Context) (bool, error) {
	if n.Shared == nil {
		return false, nil
	}
	return n.Shared(ctx)
}
