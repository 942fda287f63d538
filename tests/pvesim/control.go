package pvesim

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
)

// The methods in this file change the cluster behind the API's back. They panic if the guest, node or
// storage does not exist, which is a mistake in the test.

// Interface is a network interface as seen from inside a guest.
type Interface struct {
	Name, MAC string
	Addresses []string // in CIDR notation
}

func must(err error) {
	if err != nil {
		panic("pvesim: " + err.Error())
	}
}

func (s *Sim) withGuest(vmid int, f func(*core.Guest)) {
	s.cluster.Do(func() {
		g := s.cluster.Guest(vmid)
		if g == nil {
			panic(fmt.Sprintf("pvesim: there is no guest %d", vmid))
		}
		f(g)
	})
}

func (s *Sim) editConfig(vmid int, edit func(*core.Guest, *core.Config)) {
	s.withGuest(vmid, func(g *core.Guest) {
		conf := g.Conf.Clone()
		edit(g, conf)
		must(s.cluster.Store(g.Node, g.Kind, vmid, conf))
	})
}

func (s *Sim) node(name string) *core.Node {
	n, err := s.cluster.CheckNode(name)
	must(err)
	return n
}

// SetConfig edits a guest's config file, as an administrator might. An empty value deletes the key.
func (s *Sim) SetConfig(vmid int, key, value string) {
	s.editConfig(vmid, func(_ *core.Guest, conf *core.Config) {
		if conf.Values[key] = value; value == "" {
			delete(conf.Values, key)
		}
	})
}

// AddSnapshot snapshots a guest, with those of its volumes that can have snapshots.
func (s *Sim) AddSnapshot(vmid int, name string) {
	s.editConfig(vmid, func(g *core.Guest, conf *core.Config) {
		snapshot := conf.Values.Clone()
		maps.DeleteFunc(snapshot, func(key, _ string) bool {
			return key == "description" || key == "lock" || strings.HasPrefix(key, "unused")
		})
		for key, value := range snapshot {
			if volid := core.VolumeOf(key, value); !strings.Contains(value, "media=cdrom") && s.storages.Owner(volid) != 0 {
				_ = s.storages.Snapshot(g.Node.Name, volid, name) // Not every format has them.
			}
		}
		snapshot["snaptime"] = strconv.FormatInt(time.Now().Unix(), 10)
		conf.Snapshots[name], conf.Values["parent"] = snapshot, name
	})
}

// MoveGuest puts a guest on another node, as HA would. It keeps running, and its local volumes go with it.
func (s *Sim) MoveGuest(vmid int, node string) {
	s.withGuest(vmid, func(g *core.Guest) {
		target := s.node(node)
		for _, v := range s.storages.Volumes() {
			if v.Owner == vmid && v.Node == g.Node.Name && target != g.Node {
				_, err := s.storages.Migrate(v.Node, v.ID, node, v.Storage)
				must(err)
				must(s.storages.Free(v.Node, v.ID))
			}
		}
		s.cluster.Move(vmid, target)
	})
}

// SetNodeDown cuts a node off, or brings it back. Calls for it get 595, and its guests' statistics go stale and then expire.
func (s *Sim) SetNodeDown(node string, down bool) {
	s.cluster.Do(func() { s.cluster.SetNodeDown(s.node(node), down) })
}

// SetInterfaces sets what a running guest reports about its network. By default, and again after nil, that
// is lo, and for each NIC a link-local address and its static one, or one in 192.0.2.0/24 or 198.51.100.0/24.
func (s *Sim) SetInterfaces(vmid int, interfaces []Interface) {
	s.withGuest(vmid, func(g *core.Guest) {
		if g.Interfaces = nil; interfaces != nil {
			g.Interfaces = []core.Interface{}
		}
		for _, i := range interfaces {
			g.Interfaces = append(g.Interfaces, core.Interface(i))
		}
	})
}

// IgnoreShutdown makes a guest deaf to shutdown and reboot requests.
func (s *Sim) IgnoreShutdown(vmid int, ignore bool) {
	s.withGuest(vmid, func(g *core.Guest) { g.IgnoreShutdown = ignore })
}

// RefuseUnplug makes a running guest hold on to the devices that PVE wants to remove.
func (s *Sim) RefuseUnplug(vmid int, refuse bool) {
	s.withGuest(vmid, func(g *core.Guest) { g.RefuseUnplug = refuse })
}

// SetCapacity sets a storage's size in bytes, so that it can run out of space.
func (s *Sim) SetCapacity(storage string, size int64) { must(s.storages.SetCapacity(storage, size)) }

// SendStatistics refreshes the names and states in /cluster/resources now, as PVE does every 10 seconds.
func (s *Sim) SendStatistics() { s.cluster.Do(s.cluster.SendStatistics) }

// ExpireTickets ends every login, as two hours would.
func (s *Sim) ExpireTickets() { s.auth.ExpireTickets() }
