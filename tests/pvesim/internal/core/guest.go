package core

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"idem.pve/tests/pvesim/internal/schema"
)

// Kind is a type of guest: VM or CT.
type Kind struct {
	Type  string // as in paths: qemu or lxc
	Label string // as in messages: VM or CT

	configDir, lockFile string
}

// The two kinds of guest.
var (
	VM = &Kind{Type: "qemu", Label: "VM", configDir: "qemu-server", lockFile: "/var/lock/qemu-server/lock-%d.conf"}
	CT = &Kind{Type: "lxc", Label: "CT", configDir: "lxc", lockFile: "/run/lock/lxc/pve-config-%d.lock"}
)

// LockFile returns the file whose flock guards a guest's config.
func (k *Kind) LockFile(vmid int) string { return fmt.Sprintf(k.lockFile, vmid) }

// Guest is a VM or a container. It exists as long as its config file does.
type Guest struct {
	VMID int
	Kind *Kind
	Node *Node   // set with Move
	Pool string  // the pool that it is a member of, if any
	Conf *Config // as last written; to change it, Load a copy and Write that

	Running   bool // set with SetRunning
	Paused    bool
	Prelaunch bool // QEMU runs only for a backup, paused, and the system has not booted
	Starts    int
	StartedAt time.Time

	// What the system inside does, as a test asks.
	IgnoreShutdown bool
	RefuseUnplug   bool
	Interfaces     []Interface // nil: see ReportedInterfaces

	// Private is for the package that serves this kind of guest.
	Private any
}

// Name returns the name or hostname in the config, which may be empty.
func (g *Guest) Name() string {
	if g.Kind == CT {
		return g.Conf.Values["hostname"]
	}
	return g.Conf.Values["name"]
}

// Booted reports whether the guest's system runs, which is what HA asks.
func (g *Guest) Booted() bool { return g.Running && !g.Prelaunch }

// Uptime returns the seconds since the start, at least 1, or 0 for a stopped guest.
func (g *Guest) Uptime() int {
	if !g.Running {
		return 0
	}
	return int(time.Since(g.StartedAt).Seconds()) + 1
}

// Guest returns the guest with that ID, of any kind and on any node, or nil.
func (c *Cluster) Guest(vmid int) *Guest { return c.guests[vmid] }

// Guests returns all guests by ascending VMID.
func (c *Cluster) Guests() []*Guest {
	return slices.SortedFunc(maps.Values(c.guests), func(a, b *Guest) int { return a.VMID - b.VMID })
}

// VisibleGuests returns the guests of one kind on this node that the caller may audit, in no order, as PVE does.
func (r *Request) VisibleGuests(kind *Kind) []*Guest {
	var guests []*Guest
	for _, g := range r.guests {
		if g.Kind == kind && g.Node == r.Node && r.Can(VMPath(g.VMID), "VM.Audit") {
			guests = append(guests, g)
		}
	}
	return guests
}

// Local returns the guest if it is of that kind and on this node, or nil.
func (r *Request) Local(kind *Kind, vmid int) *Guest {
	if g := r.guests[vmid]; g != nil && g.Kind == kind && g.Node == r.Node {
		return g
	}
	return nil
}

// IsRunning reports whether a guest of that kind runs on this node.
func (r *Request) IsRunning(kind *Kind, vmid int) bool {
	g := r.Local(kind, vmid)
	return g != nil && g.Running
}

// Load returns a copy of a guest's config. Changes to it are lost unless it is written.
func (r *Request) Load(kind *Kind, vmid int) (*Config, error) {
	g := r.Local(kind, vmid)
	if g == nil {
		return nil, Errorf("Configuration file 'nodes/%s/%s/%d.conf' does not exist", r.Node.Name, kind.configDir, vmid)
	}
	return g.Conf.Clone(), nil
}

// Write saves a copy of conf, creating the guest on this node if need be. As PVE's writer does, it drops
// from conf each unusedN whose volume is attached. The copy is what reading the file back gives: values
// trimmed, the description normalised, a new digest. conf.Digest stays as it is.
func (r *Request) Write(kind *Kind, vmid int, conf *Config) error {
	if r.guests[vmid] != nil && r.Local(kind, vmid) == nil {
		return Errorf("unable to open file '/etc/pve/nodes/%s/%s/%d.conf.tmp.1000' - File exists", r.Node.Name, kind.configDir, vmid)
	}
	return r.Store(r.Node, kind, vmid, conf)
}

// Store is Write for any node, as an edit of the file is.
func (c *Cluster) Store(node *Node, kind *Kind, vmid int, conf *Config) error {
	conf.dropAttachedUnused(kind)
	stored, err := conf.asReadBack(kind)
	if err != nil {
		return err
	}
	c.touch(vmid)
	if c.guests[vmid] == nil {
		pool := c.PoolOf(vmid)
		c.guests[vmid] = &Guest{VMID: vmid, Kind: kind, Node: node}
		c.SetPool(vmid, pool)
	}
	c.guests[vmid].Conf = stored
	return nil
}

// CheckUnused fails if any guest has the ID.
func (c *Cluster) CheckUnused(vmid int) error {
	if g := c.guests[vmid]; g != nil {
		return Errorf("%s %d already exists on node '%s'", g.Kind.Label, vmid, g.Node.Name)
	}
	return nil
}

// Reserve takes a VMID by writing a config that holds only the lock, such as "create".
func (r *Request) Reserve(kind *Kind, vmid int, lock string) error {
	return r.LockedWithin(kind, vmid, 5*time.Second, func() error {
		if err := r.CheckUnused(vmid); err != nil {
			return err
		}
		return r.Write(kind, vmid, NewConfig(schema.Values{"lock": lock}))
	})
}

// Edit loads a config under its flock, lets change alter it, and writes it unless that fails.
func (r *Request) Edit(kind *Kind, vmid int, change func(*Config) error) error {
	return r.Locked(kind, vmid, func() error {
		conf, err := r.Load(kind, vmid)
		if err != nil {
			return err
		}
		if err := change(conf); err != nil {
			return err
		}
		return r.Write(kind, vmid, conf)
	})
}

// SetLock sets the config key lock, unless the guest is locked already.
func (r *Request) SetLock(kind *Kind, vmid int, lock string) error {
	return r.Edit(kind, vmid, func(conf *Config) error {
		err := conf.CheckLock(kind)
		conf.Values["lock"] = lock
		return err
	})
}

// RemoveLock removes the config key lock, which must have that value.
func (r *Request) RemoveLock(kind *Kind, vmid int, lock string) error {
	return r.Edit(kind, vmid, func(conf *Config) error {
		switch found := conf.Values.Take("lock"); found {
		case lock:
			return nil
		case "":
			return Errorf("no lock found trying to remove '%s'  lock", lock)
		default:
			return Errorf("found lock '%s' trying to remove '%s' lock", found, lock)
		}
	})
}

// Remove deletes a guest's config file, with its ACLs, firewall and pool membership. purge also removes it from HA.
func (c *Cluster) Remove(vmid int, purge bool) {
	c.touch(vmid)
	delete(c.guests, vmid)
	delete(c.Access.ACL, VMPath(vmid))
	delete(c.firewalls, vmid)
	if purge {
		c.RemoveFromHA(vmid, true)
	}
}

// SetRunning powers a guest on, which counts as a start, or off.
func (c *Cluster) SetRunning(vmid int, running bool) {
	c.touch(vmid)
	g := c.guests[vmid]
	if running && !g.Running {
		g.Starts++
		g.StartedAt = time.Now()
	}
	g.Running, g.Paused, g.Prelaunch = running, false, false
	c.WakeHA(vmid)
}

// Move makes a guest's config belong to another node. Its volumes are the caller's business.
func (c *Cluster) Move(vmid int, node *Node) {
	c.touch(vmid)
	c.guests[vmid].Node = node
}

// VMPath returns a guest's ACL path.
func VMPath(vmid int) string { return "/vms/" + strconv.Itoa(vmid) }

// SetPaused halts or resumes the CPUs of a VM that runs.
func (c *Cluster) SetPaused(g *Guest, paused bool) {
	c.touch(g.VMID)
	if g.Prelaunch && !paused {
		g.Prelaunch = false
		g.Starts++
	}
	g.Paused = paused
}
