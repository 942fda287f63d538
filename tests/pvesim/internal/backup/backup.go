// Package backup simulates vzdump, and holds what the restores of VMs and containers have in common.
// Packages qemu and lxc back up and restore their own guests; package storage keeps, lists and prunes the archives.
package backup

import (
	"errors"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// A Plugin backs up one kind of guest.
type Plugin interface {
	// Capture returns what a backup of the guest would hold now, and changes nothing.
	Capture(g *core.Guest) (storage.Archive, error)
	// Dump locks the guest, does what the mode needs, calls Save and cleans up.
	Dump(d *Dump) error
}

// Service is vzdump on every node. The cluster's mutex guards it.
type Service struct {
	// Time, if not zero, is the time at which every backup begins.
	Time time.Time

	store   *storage.Manager
	plugins map[*core.Kind]Plugin
	latest  map[int]time.Time // of each guest's last backup
	holds   map[int]*Hold     // by VMID
}

// Register adds the vzdump routes to a cluster.
func Register(c *core.Cluster, store *storage.Manager, vms, containers Plugin) *Service {
	s := &Service{
		store: store, plugins: map[*core.Kind]Plugin{core.VM: vms, core.CT: containers},
		latest: map[int]time.Time{}, holds: map[int]*Hold{},
	}
	c.Handle("POST /nodes/{node}/vzdump", core.Route{Params: jobParams, Run: s.start})
	c.Handle("GET /nodes/{node}/vzdump/defaults", core.Route{Params: schema.Object{"storage": storageID}, Run: s.defaults})
	c.Handle("GET /nodes/{node}/vzdump/extractconfig", core.Route{
		Params: schema.Object{"volume": schema.String().Required()},
		Run:    s.extractConfig,
	})
	return s
}

// Plant stores a backup of a guest as it is now under another time, or the nearest earlier second that is free.
func (s *Service) Plant(c *core.Cluster, g *core.Guest, storageID string, at time.Time, notes string) (volid string, err error) {
	target, err := s.backupStorage(storageID)
	if err != nil {
		return "", err
	}
	archive, err := s.plugins[g.Kind].Capture(g)
	if err != nil {
		return "", err
	}
	archive.Firewall = c.Firewall(g.VMID)
	volid = target.BackupID(g.Kind.Type, g.VMID, s.freeSecond(g, target, at, -time.Second), ".zst")
	if err := s.store.WriteArchive(g.Node.Name, volid, archive); err != nil {
		return "", err
	}
	return volid, s.store.SetNotes(g.Node.Name, volid, notes)
}

// freeSecond steps away from a time until the guest has no backup of that second on the storage.
func (s *Service) freeSecond(g *core.Guest, target storage.Storage, at time.Time, step time.Duration) time.Time {
	taken := map[int64]bool{}
	for _, b := range s.store.BackupsOf(g.Node.Name, target, g.Kind.Type, g.VMID) {
		taken[b.Time.Unix()] = true
	}
	for taken[at.Unix()] {
		at = at.Add(step)
	}
	return at.Truncate(time.Second)
}

// nextTime is the time of a backup that begins now. A real one seldom ends within its first second and
// ours nearly always do, so each backup of a guest gets a later second than the last, unless Time is set.
func (s *Service) nextTime(g *core.Guest, target storage.Storage) time.Time {
	if !s.Time.IsZero() {
		return s.Time.Truncate(time.Second)
	}
	at := time.Now()
	if next := s.latest[g.VMID].Add(time.Second); next.After(at) {
		at = next
	}
	s.latest[g.VMID] = s.freeSecond(g, target, at, time.Second)
	return s.latest[g.VMID]
}

func (s *Service) backupStorage(id string) (storage.Storage, error) {
	target, err := s.store.Config(id)
	if err == nil && !target.Holds("backup") {
		err = core.Errorf("can't use storage '%s' for backups - wrong content type", id)
	}
	return target, err
}

func (s *Service) defaults(r *core.Request) (any, error) {
	id := r.Params.Or("storage", "local")
	if err := r.CheckAny(storage.ACLPath(id), "Datastore.Audit", "Datastore.AllocateSpace"); err != nil {
		return nil, err
	}
	target, err := s.backupStorage(id)
	if err != nil {
		return nil, err
	}
	reply := map[string]any{
		"all": 0, "bwlimit": 0, "compress": "0", "lockwait": defaultLockWait, "mailnotification": "always", "mode": "snapshot",
		"pigz": 0, "prune-backups": storage.RetentionIn(target.Options).String(), "quiet": 0, "remove": 1,
		"stdexcludes": 1, "stop": 0, "stopwait": defaultStopWait, "storage": id, "zstd": 1,
	}
	if r.Version >= schema.V81 {
		reply["notification-mode"] = "auto"
	}
	if r.Version >= schema.V82 {
		reply["fleecing"], reply["performance"] = map[string]int{"enabled": 0}, map[string]int{"max-workers": 16, "pbs-entries-max": 1 << 20}
	}
	if r.Can("/nodes/"+r.Node.Name, "Sys.Audit") {
		if reply["ionice"] = 7; !target.IsPBS() {
			reply["dumpdir"] = target.BackupDir()
		}
	}
	return reply, nil
}

func (s *Service) extractConfig(r *core.Request) (any, error) {
	volid := r.Params["volume"]
	if err := s.store.CheckAccess(r, 0, volid, "backup"); err != nil {
		return nil, err
	}
	ref, err := s.store.Parse(volid)
	if err != nil {
		return nil, err
	}
	if err := r.Check(core.VMPath(ref.Owner), "VM.Backup"); err != nil {
		return nil, err
	}
	archive, path, err := s.store.ReadArchive(r.Node.Name, volid)
	switch {
	case errors.Is(err, storage.ErrDamaged) && strings.Contains(ref.Name, ".vma"):
		return nil, core.Errorf("command 'vma config %s' failed: exit code 133", path)
	case errors.Is(err, storage.ErrDamaged):
		return nil, ErrNoConfig
	}
	return archive.ConfigText, err
}

// ErrNoConfig is the failure to find a container's config in a file.
var ErrNoConfig = errors.New("ERROR: archive contains no configuration file")
