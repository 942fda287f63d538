package file

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"idem.pve/internal/file/node"
	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

// runsOn is replaced by tests, which have no node to run on.
var runsOn = node.RunsOn

// hasShell reports whether the node's files are within reach. Only a snippet makes us try SSH unasked.
func (r *run) hasShell() bool {
	return slices.ContainsFunc([]string{"ssh_host", "ssh_key_file", "ssh_password"}, r.env.Args.Has) || runsOn(r.node)
}

func (r *run) connect(ctx context.Context) (*node.Files, error) {
	return r.files.get(func() (*node.Files, error) {
		args := r.env.Args
		if !args.Has("ssh_host") && runsOn(r.node) {
			return node.Local(), nil
		}
		host, err := r.sshHost(ctx)
		if err != nil {
			return nil, err
		}
		files, err := node.Dial(ctx, node.Login{
			Host: host, Port: args.Int("ssh_port"), User: args.Str("ssh_user"), KeyFile: args.Str("ssh_key_file"),
			Password: args.Str("ssh_password"), KnownHosts: args.Str("ssh_known_hosts"),
		})
		if err != nil {
			return nil, err
		}
		return files, r.checkHost(ctx, files)
	})
}

func (r *run) hangUp() {
	if r.files.value != nil {
		_ = r.files.value.Close()
	}
	r.files = once[*node.Files]{}
}

// checkHost keeps one ssh_host for all tasks from standing in for another node's own storage.
func (r *run) checkHost(ctx context.Context, files *node.Files) error {
	if r.alone {
		return nil
	}
	actual := files.Node()
	if actual == "" || actual == r.node {
		return nil
	}
	storages, err := r.storages(ctx, r.node)
	if err != nil || storages[r.storage].Shared {
		return err
	}
	return fmt.Errorf("ssh_host: %s is node %s, but the file belongs on %s; leave ssh_host out, or give that node's address",
		files.Where, actual, r.node)
}

func (r *run) sshHost(ctx context.Context) (string, error) {
	if host := r.env.Args.Str("ssh_host"); host != "" || r.alone || r.isAPIHost(r.node) {
		return cmp.Or(host, r.env.Client.Host()), nil
	}
	var members []struct{ Type, Name, IP, Local pve.Text }
	err := r.env.Client.Get(ctx, "/cluster/status", nil, &members)
	for _, member := range members {
		if member.Type == "node" && string(member.Name) == r.node {
			if member.Local.Bool() {
				return r.env.Client.Host(), nil
			}
			return cmp.Or(string(member.IP), r.node), nil
		}
	}
	if err != nil && pve.KindOf(err) != pve.Denied {
		return "", err
	}
	if nodes, err := r.nodes(ctx); err != nil || len(nodes) == 1 {
		return r.env.Client.Host(), err
	}
	if storages, err := r.storages(ctx, r.node); err != nil || storages[r.storage].Shared {
		return r.env.Client.Host(), err
	}
	return "", fmt.Errorf("ssh_host: PVE tells the address of node %s only to a login with Sys.Audit on /; grant that, or set ssh_host", r.node)
}

// reach returns the node's files and the snippet's path among them.
func (r *run) reach(ctx context.Context) (*node.Files, string, error) {
	folder, err := r.snippetFolder(ctx)
	if err != nil {
		return nil, "", err
	}
	files, err := r.connect(ctx)
	if err != nil {
		return nil, "", fmt.Errorf("%w (PVE's API takes no snippets, so they go by SFTP)", err)
	}
	return files, path.Join(folder, r.names[0]), nil
}

func (r *run) snippetFolder(ctx context.Context) (string, error) {
	return r.folder.get(func() (string, error) { return r.readSnippetFolder(ctx) })
}

func (r *run) readSnippetFolder(ctx context.Context) (string, error) {
	var config struct {
		Path pve.Text
		Dirs pve.Text `json:"content-dirs"`
	}
	if err := r.env.Client.Get(ctx, pve.Path("storage", r.storage), nil, &config); err != nil {
		return "", fmt.Errorf("storage: cannot learn where %s keeps snippets: %w", r.storage, err)
	}
	if config.Path == "" {
		return "", fmt.Errorf("storage: %s has no folder on the node; use a storage that holds files", r.storage)
	}
	dirs, err := pve.ParseProps(string(config.Dirs), "")
	return path.Join(string(config.Path), cmp.Or(dirs[snippets], snippets)), err
}

// onNode runs a read, on a new connection if the old one broke.
func onNode[T any](ctx context.Context, r *run, read func() (T, error)) (value T, err error) {
	err = persist(ctx, func() (err error) {
		if value, err = read(); node.Lost(err) {
			r.hangUp()
		}
		return err
	}, node.Lost)
	return value, err
}

func (r *run) readSnippet(ctx context.Context) ([]byte, error) {
	return onNode(ctx, r, func() ([]byte, error) {
		files, name, err := r.reach(ctx)
		if err != nil {
			return nil, err
		}
		return files.Read(name)
	})
}

func (r *run) hashOnNode(ctx context.Context, file *stored) (source.Digest, error) {
	return onNode(ctx, r, func() (source.Digest, error) {
		files, name, err := r.locate(ctx, file)
		if err != nil {
			return "", err
		}
		return files.Hash(name, r.source.Algorithm(), file.Size)
	})
}

// locate finds a stored file. Asking for its path takes fewer privileges than reading the storage's configuration.
func (r *run) locate(ctx context.Context, file *stored) (*node.Files, string, error) {
	if r.contentType == snippets {
		return r.reach(ctx)
	}
	var info struct{ Path pve.Text }
	if err := r.env.Client.Get(ctx, r.storagePath("content", file.volume), nil, &info); err != nil {
		return nil, "", err
	}
	files, err := r.connect(ctx)
	return files, string(info.Path), err
}
