package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"idem.pve/internal/file/source"
	"idem.pve/internal/nodefs"
	"idem.pve/pkg/pve"
)

// nodeFiles reaches a storage's files on the node itself, to write snippets and to hash any file.
type nodeFiles struct {
	storage *storageAPI
	opened  *nodefs.Node
	paths   once[folders]
}

// folders are the storage's own folder and that of its snippets.
type folders struct{ storage, snippets string }

// node must not be called before the storage's node is chosen.
func (n *nodeFiles) node() *nodefs.Node {
	if s := n.storage; n.opened == nil {
		n.opened = &nodefs.Node{Name: s.node, Client: s.env.Client, Args: s.env.Args, Alone: s.onlyNode, Shared: s.isShared}
		if s.contentType == snippets {
			n.opened.Why = "PVE's API takes no snippets, so they go by SFTP"
		}
	}
	return n.opened
}

func (n *nodeFiles) close() {
	if n.opened != nil {
		n.opened.Close()
	}
}

func (n *nodeFiles) folders(ctx context.Context) (folders, error) {
	return n.paths.get(func() (folders, error) {
		var config struct {
			Path string
			Dirs struct{ Snippets pve.Text } `json:"content-dirs"` // it is written as a property string, and read as an object
		}
		id := n.storage.id
		if err := n.storage.env.Client.Get(ctx, pve.Path("storage", id), nil, &config); err != nil {
			return folders{}, fmt.Errorf("storage: cannot learn where %s keeps snippets: %w", id, err)
		}
		if config.Path == "" {
			return folders{}, fmt.Errorf("storage: %s has no folder on the node; use a storage that holds files", id)
		}
		return folders{config.Path, path.Join(config.Path, cmp.Or(string(config.Dirs.Snippets), snippets))}, nil
	})
}

// locate returns a file's path. Asking for it takes fewer privileges than reading the storage's configuration,
// but works only for a file that exists.
func (n *nodeFiles) locate(ctx context.Context, volume pve.VolumeID) (string, error) {
	if n.storage.contentType == snippets {
		folders, err := n.folders(ctx)
		return path.Join(folders.snippets, fileName(volume)), err
	}
	var info struct{ Path pve.Text }
	err := n.storage.env.Client.Get(ctx, n.storage.path("content", volume), nil, &info)
	return string(info.Path), err
}

// checkStorageFolder refuses a machine that lacks the storage, as a reverse proxy in front of PVE does.
func (n *nodeFiles) checkStorageFolder(ctx context.Context) error {
	folders, err := n.folders(ctx)
	if err != nil {
		return err
	}
	return n.node().Retrying(ctx, func(files *nodefs.FS) error {
		_, err := files.Stat(folders.storage)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("ssh_host: %s has no folder %s, where node %s keeps storage %s; set ssh_host to the node's own address, "+
				"which is needed if api_host is a reverse proxy", files.Where, folders.storage, n.storage.node, n.storage.id)
		}
		return err
	})
}

func (n *nodeFiles) read(ctx context.Context, file *storedFile) (data []byte, err error) {
	name, err := n.locate(ctx, file.volume)
	if err != nil {
		return nil, err
	}
	err = n.node().Retrying(ctx, func(files *nodefs.FS) (err error) {
		data, err = files.Read(name)
		return err
	})
	return data, err
}

// write makes the file's folder if need be: PVE does not on a storage with create-subdirs=0.
func (n *nodeFiles) write(ctx context.Context, volume pve.VolumeID, content io.Reader, executable bool) error {
	name, err := n.locate(ctx, volume)
	if err != nil {
		return err
	}
	return n.node().Once(ctx, func(files *nodefs.FS) error {
		if err := files.MkdirAll(path.Dir(name)); err != nil {
			return err
		}
		return files.Replace(ctx, name, content, executable)
	})
}

const (
	hashScript nodefs.Script = `read -r algorithm && IFS= read -r name && "${algorithm}sum" < "$name"`
	// Below this size, reading a file is quicker than starting a program to hash it.
	hashScriptFrom = 1 << 20
)

func (n *nodeFiles) hash(ctx context.Context, file *storedFile, algorithm string) (digest source.Digest, err error) {
	name, err := n.locate(ctx, file.volume)
	if err != nil {
		return "", err
	}
	err = n.node().Retrying(ctx, func(files *nodefs.FS) error {
		info, err := files.Stat(name)
		if err != nil {
			return err
		}
		if info.Size() != file.Size {
			return fmt.Errorf("cannot hash %s on %s: it has %d bytes where PVE lists %d", name, files.Where, info.Size(), file.Size)
		}
		if file.Size >= hashScriptFrom {
			output, _ := files.Run(ctx, hashScript, strings.NewReader(algorithm+"\n"+name+"\n")) // an SFTP account cannot
			sum, _, _ := strings.Cut(string(output), " ")
			if digest, err = source.ParseDigest(algorithm + ":" + sum); err == nil {
				return nil
			}
		}
		hasher := source.NewHasher(algorithm)
		if err = files.CopyTo(hasher, name); err == nil {
			digest = hasher.Digest()
		}
		return err
	})
	return digest, err
}
