package pvesim

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"idem.pve/tests/pvesim/internal/backup"
	"idem.pve/tests/pvesim/internal/core"
)

// Snapshot is a snapshot of a guest.
type Snapshot struct {
	Name, Parent, Description string
	State                     string // prepare or delete while it is incomplete
	Time                      time.Time
	Config                    map[string]string // its whole section; vmstate is the volume of a VM's memory
}

// Backup is a backup on a storage.
type Backup struct {
	ID, Node  string // Node is empty on shared storage
	VMID      int
	Type      string // qemu or lxc
	Time      time.Time
	Notes     string // all lines
	Protected bool
}

// Snapshots returns a guest's snapshots, oldest first. Within one second a parent comes before its child.
func (s *Sim) Snapshots(vmid int) (snapshots []Snapshot) {
	depth := map[string]int{}
	s.withGuest(vmid, func(g *core.Guest) {
		for name, section := range g.Conf.Snapshots {
			snapshots = append(snapshots, Snapshot{
				Name: name, Parent: section["parent"], Description: section["description"], State: section["snapstate"],
				Time: time.Unix(int64(section.Int("snaptime")), 0), Config: section.Clone(),
			})
			for at := section; at != nil && depth[name] <= len(g.Conf.Snapshots); at = g.Conf.Snapshots[at["parent"]] {
				depth[name]++
			}
		}
	})
	slices.SortFunc(snapshots, func(a, b Snapshot) int {
		return cmp.Or(a.Time.Compare(b.Time), depth[a.Name]-depth[b.Name], cmp.Compare(a.Name, b.Name))
	})
	return snapshots
}

// SnapshotNames returns the names of Snapshots.
func (s *Sim) SnapshotNames(vmid int) (names []string) {
	for _, snapshot := range s.Snapshots(vmid) {
		names = append(names, snapshot.Name)
	}
	return names
}

// SetSnapshotConfig is SetConfig for a snapshot's section, such as its snaptime or snapstate.
func (s *Sim) SetSnapshotConfig(vmid int, name, key, value string) {
	s.editConfig(vmid, func(_ *core.Guest, conf *core.Config) {
		if conf.Snapshots[name][key] = value; value == "" {
			delete(conf.Snapshots[name], key)
		}
	})
}

// WriteData stands for a guest that writes to the volume in a slot. A rollback or restore brings back the Data of before.
func (s *Sim) WriteData(vmid int, slot, data string) {
	s.withGuest(vmid, func(g *core.Guest) {
		must(s.storages.SetData(g.Node.Name, core.VolumeOf(slot, g.Conf.Values[slot]), data))
	})
}

// ReadData returns the Data of the volume in a guest's slot.
func (s *Sim) ReadData(vmid int, slot string) (data string) {
	s.withGuest(vmid, func(g *core.Guest) {
		v, err := s.storages.Lookup(g.Node.Name, core.VolumeOf(slot, g.Conf.Values[slot]))
		must(err)
		data = v.Data
	})
	return data
}

// Backups returns the backups on a storage, on every node, oldest first.
func (s *Sim) Backups(storageID string) (backups []Backup) {
	s.cluster.Do(func() {
		storage, err := s.storages.Config(storageID)
		must(err)
		nodes := []string{""}
		if !storage.Shared {
			nodes = nil
			for _, n := range s.cluster.Nodes {
				nodes = append(nodes, n.Name)
			}
		}
		for _, node := range nodes {
			for _, b := range s.storages.Backups(node, storage) {
				backups = append(backups, Backup{b.ID, node, b.Owner, b.Type, b.Time, b.Notes, b.Protected})
			}
		}
	})
	slices.SortStableFunc(backups, func(a, b Backup) int { return a.Time.Compare(b.Time) })
	return backups
}

// AddBackup plants a backup of a guest as it is now, dated age ago, and returns its volume ID. It can be restored, and prunes nothing.
func (s *Sim) AddBackup(vmid int, storageID string, age time.Duration, notes string) (volid string) {
	s.withGuest(vmid, func(g *core.Guest) {
		var err error
		volid, err = s.backups.Plant(s.cluster, g, storageID, time.Now().Add(-age), notes)
		must(err)
	})
	return volid
}

// AddPBS defines a storage on a Proxmox Backup Server.
func (s *Sim) AddPBS(storageID string) {
	_, err := s.Call(http.MethodPost, "/storage", map[string]string{
		"storage": storageID, "type": "pbs", "server": "127.0.0.1", "datastore": storageID, "username": "backup@pbs",
	})
	must(err)
}

// SetBackupTime makes every backup begin at that time, so that two can fall into one second: the second then replaces
// the first's file, or fails on a PBS. By default, and again after the zero time, each gets a second of its own.
func (s *Sim) SetBackupTime(at time.Time) { s.cluster.Do(func() { s.backups.Time = at }) }

// StartBackup starts vzdump as root@pam and returns once the guest has the lock, where the task then stays. Every backup
// has the lock "backup". A running container's has "snapshot" before it, with the flock held, and "snapshot-delete" after it.
// finish lets the task go on, waits for it and returns its failure.
func (s *Sim) StartBackup(vmid int, storageID, lock string) (finish func() error) {
	var hold *backup.Hold
	var node string
	s.withGuest(vmid, func(g *core.Guest) { hold, node = s.backups.HoldAt(vmid, lock), g.Node.Name })
	_, task, err := s.cluster.Serve(core.Call{
		Method: http.MethodPost, Path: "/nodes/" + node + "/vzdump", User: core.Root,
		Params: url.Values{"vmid": {strconv.Itoa(vmid)}, "storage": {storageID}},
	})
	must(err)
	select {
	case <-hold.Reached:
	case <-task.Done():
		panic(fmt.Sprintf("pvesim: the backup of %d ended with %q and never had the lock %q", vmid, task.Exit, lock))
	}
	return sync.OnceValue(func() error {
		close(hold.Released)
		<-task.Done()
		return task.Err()
	})
}
