// Package pmxcfs is /etc/pve, the file system that the nodes share. It shows the containers' configs, the firewall files
// and HA's groups and rules, and takes what is written there as their new state. It only keeps any other file.
package pmxcfs

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing/fstest"
	"time"

	"idem.pve/tests/pvesim/internal/core"
)

const (
	root = "/etc/pve"

	// FileMode is the mode of every file. It cannot be changed.
	FileMode fs.FileMode = 0o640

	maxFileSize = 1 << 20
)

// Holds reports whether a clean, absolute path on a node lies in this file system.
func Holds(nodePath string) bool { return nodePath == root || strings.HasPrefix(nodePath, root+"/") }

// FS is the file system. The callers of its methods must not hold the cluster's mutex.
type FS struct {
	cluster *core.Cluster
	others  map[string]string // by the path below /etc/pve
}

// New returns the file system of a cluster.
func New(c *core.Cluster) *FS { return &FS{cluster: c, others: map[string]string{}} }

// resolve follows the links that lead to a node's own directory, and returns the path below /etc/pve.
func resolve(node, nodePath string) string {
	first, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(nodePath, root), "/"), "/")
	switch first {
	case "local":
		first = "nodes/" + node
	case "lxc", "qemu-server":
		first = "nodes/" + node + "/" + first
	}
	return path.Join(".", first, rest)
}

func (f *FS) tree() fstest.MapFS {
	c, tree := f.cluster, fstest.MapFS{}
	directory := &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: c.Booted}
	add := func(name, text string) {
		tree[name] = &fstest.MapFile{Data: []byte(text), Mode: FileMode, ModTime: time.Now()}
	}
	tree["firewall"], tree["ha"] = directory, directory
	for _, n := range c.Nodes {
		tree["nodes/"+n.Name+"/lxc"] = directory
	}
	for name, text := range f.others {
		add(name, text)
	}
	for _, g := range c.Guests() {
		if g.Kind == core.CT {
			add(fmt.Sprintf("nodes/%s/lxc/%d.conf", g.Node.Name, g.VMID), g.Conf.File)
		}
	}
	for _, vmid := range c.Firewalls() {
		if vmid == core.DatacenterFirewall {
			add("firewall/cluster.fw", c.Firewall(vmid))
		} else {
			add(fmt.Sprintf("firewall/%d.fw", vmid), c.Firewall(vmid))
		}
	}
	for name, sections := range f.haFiles() {
		if len(*sections) > 0 {
			add(name, sections.File())
		}
	}
	return tree
}

func (f *FS) haFiles() map[string]*core.Sections {
	return map[string]*core.Sections{"ha/groups.cfg": &f.cluster.HAGroups, "ha/rules.cfg": &f.cluster.HARules}
}

// View returns the files as they are now, and the name in them of a path on a node.
func (f *FS) View(node, nodePath string) (files fs.FS, name string) {
	f.cluster.Do(func() { files = f.tree() })
	return files, resolve(node, nodePath)
}

// Edit replaces a file by what change makes of its text, in one step. A file that does not exist yet is empty.
func (f *FS) Edit(node, nodePath string, change func(text string, exists bool) (string, error)) (err error) {
	f.cluster.Do(func() {
		name := resolve(node, nodePath)
		old, readErr := f.tree().ReadFile(name)
		var text string
		if text, err = change(string(old), readErr == nil); err == nil {
			err = f.write(name, text)
		}
	})
	return err
}

// Rename moves a file, over another if replace allows that. A guest's config cannot be moved away.
func (f *FS) Rename(node, from, to string, replace bool) (err error) {
	f.cluster.Do(func() {
		tree, source, target := f.tree(), resolve(node, from), resolve(node, to)
		switch {
		case tree[source] == nil:
			err = fs.ErrNotExist
		case tree[target] != nil && !replace:
			err = fs.ErrExist
		case !tree[source].Mode.IsRegular() || containerFile.MatchString(source):
			err = fs.ErrPermission
		case source != target:
			if err = f.write(target, string(tree[source].Data)); err == nil {
				f.remove(source)
			}
		}
	})
	return err
}

// Remove deletes a file. A container whose config is deleted no longer exists.
func (f *FS) Remove(node, nodePath string) (err error) {
	f.cluster.Do(func() {
		name := resolve(node, nodePath)
		if _, err = f.tree().ReadFile(name); err == nil {
			f.remove(name)
		}
	})
	return err
}

var (
	containerFile = regexp.MustCompile(`^nodes/([^/]+)/lxc/([1-9][0-9]*)\.conf$`)
	firewallFile  = regexp.MustCompile(`^firewall/(cluster|[1-9][0-9]*)\.fw$`)
)

func (f *FS) write(name, text string) error {
	c, tree := f.cluster, f.tree()
	if parent, err := tree.Stat(path.Dir(name)); err != nil || !parent.IsDir() {
		return fs.ErrNotExist
	}
	if info, err := tree.Stat(name); err == nil && info.IsDir() || len(text) > maxFileSize {
		return fs.ErrInvalid
	}
	switch container, firewall := containerFile.FindStringSubmatch(name), firewallFile.FindStringSubmatch(name); {
	case container != nil:
		vmid, _ := strconv.Atoi(container[2])
		if c.Guest(vmid) != nil && tree[name] == nil { // The VMID is that of a VM, or of a guest on another node.
			return fs.ErrExist
		}
		c.StoreContainerFile(c.FindNode(container[1]), vmid, text)
	case firewall != nil:
		vmid, _ := strconv.Atoi(firewall[1]) // "cluster" gives 0, which is core.DatacenterFirewall.
		c.SetFirewall(vmid, text)
	case f.haFiles()[name] != nil:
		*f.haFiles()[name] = core.ParseSections(text)
		c.WakeHAForAll()
	default:
		f.others[name] = text
	}
	return nil
}

func (f *FS) remove(name string) {
	if container := containerFile.FindStringSubmatch(name); container != nil {
		vmid, _ := strconv.Atoi(container[2])
		f.cluster.Remove(vmid, false)
		return
	}
	_ = f.write(name, "") // It exists, so it can be written. An empty firewall or HA file is none.
	delete(f.others, name)
}
