package lxc

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

func (a api) registerMigrate(c *core.Cluster) {
	node := schema.Format("pve-node")
	c.Handle("GET "+guestPath+"/migrate", core.Route{
		Since:  schema.V90,
		Params: schema.Object{"target": node},
		Perm:   needs("VM.Migrate"),
		Run: func(r *core.Request) (any, error) {
			_, err := loadUnlocked(r, r.VMID())
			others := []string{}
			for _, n := range r.Nodes {
				if n != r.Node {
					others = append(others, n.Name)
				}
			}
			return map[string]any{
				"running": core.Flag(r.IsRunning(core.CT, r.VMID())), "allowed-nodes": others, "not-allowed-nodes": map[string]any{},
			}, err
		},
	})
	c.Handle("POST "+guestPath+"/migrate", core.Route{
		Params: schema.Object{
			"target": node.Required(), "target-storage": schema.Format("storage-pair-list"),
			"online": flag, "restart": flag, "timeout": schema.Int(), "bwlimit": bandwidth,
		},
		Perm: needs("VM.Migrate"),
		Run:  a.migrate,
	})
}

// A migration moves a container, which is down meanwhile, and its local volumes to another node.
type migration struct {
	api
	target   *core.Node
	storages map[string]string // from source to target; "" holds the default
}

func (a api) migrate(r *core.Request) (any, error) {
	vmid := r.VMID()
	if r.Params["target"] == r.Node.Name {
		return nil, core.BadParam("target", "target is local node.")
	}
	target, err := r.CheckNode(r.Params["target"])
	if err != nil {
		return nil, err
	}
	if _, err := r.Load(core.CT, vmid); err != nil {
		return nil, err
	}
	if r.IsRunning(core.CT, vmid) && !r.Params.Bool("online") && !r.Params.Bool("restart") {
		return nil, core.Errorf("can't migrate running container without --online or --restart")
	}
	m := migration{api: a, target: target, storages: map[string]string{}}
	if err := m.readStorageMap(r); err != nil {
		return nil, err
	}
	if r.HAManaged(vmid) {
		return r.RequestHAMigration(vmid, target.Name)
	}
	return r.Fork("vzmigrate", r.Params["vmid"], func(r *core.Request) error {
		// The reason for a failure is only in the log.
		moved := false // by this task, and not by one that it waited for (AbstractMigrate.pm migrate)
		err := r.Locked(core.CT, vmid, func() error {
			if _, err := r.Load(core.CT, vmid); err != nil {
				return err
			}
			err := m.run(r)
			moved = r.Guest(vmid) != nil && r.Guest(vmid).Node == target
			return err
		})
		switch {
		case err == nil:
			return nil
		case moved:
			r.Logf("ERROR: %v\nERROR: migration finished with problems (duration 00:00:00)", err)
			return core.Errorf("migration problems")
		}
		r.Logf("ERROR: migration aborted (duration 00:00:00): %v", err)
		return core.Errorf("migration aborted")
	})
}

func (m migration) readStorageMap(r *core.Request) error {
	for _, entry := range schema.SplitList(r.Params["target-storage"]) {
		if entry == "1" {
			continue
		}
		from, to, paired := strings.Cut(entry, ":")
		if !paired {
			from, to = "", entry
		}
		if err := r.CheckVM(r.VMID(), "", "VM.Config.Disk"); err != nil {
			return err
		}
		s, err := m.disks.Enabled(m.target.Name, to)
		if err != nil {
			return err
		}
		if err := mayAllocate(r, to); err != nil {
			return err
		}
		if !s.Holds("rootdir") {
			return core.Errorf("storage '%s' does not support CT rootdirs", to)
		}
		m.storages[from] = to
	}
	return nil
}

func (m migration) targetStorage(s storage.Storage) string {
	if s.Shared {
		return s.ID
	}
	return cmp.Or(m.storages[s.ID], m.storages[""], s.ID)
}

func (m migration) run(r *core.Request) error {
	vmid := r.VMID()
	conf, err := loadUnlocked(r, vmid)
	if err != nil {
		return err
	}
	wasRunning := r.IsRunning(core.CT, vmid)
	if err := m.check(r, conf, wasRunning); err != nil {
		return err
	}
	if wasRunning {
		r.Logf("shutdown CT %d", vmid)
		if err := m.halt(r, requestedTimeout(r, 180*time.Second), false); err != nil {
			return err
		}
	}
	r.Logf("starting migration of CT %d to node '%s' (%s)", vmid, m.target.Name, m.target.IP)
	conf.Values["lock"] = "migrate"
	if err := r.Write(core.CT, vmid, conf); err != nil {
		return err
	}
	originals, err := m.moveVolumes(r, conf)
	warn(r, r.Write(core.CT, vmid, conf))
	host := r // the node that has the container in the end
	if err == nil {
		r.Move(vmid, m.target)
		host = r.On(m.target)
		r.CleanUp()
		m.freeAll(r, originals...)
	}
	warn(r, host.RemoveLock(core.CT, vmid, "migrate"))
	if !wasRunning {
		return err
	}
	return cmp.Or(err, host.Locked(core.CT, vmid, func() error {
		conf, err := host.Load(core.CT, vmid)
		if err != nil {
			return err
		}
		return m.boot(host, conf)
	}))
}

func (m migration) check(r *core.Request, conf *core.Config, running bool) error {
	switch {
	case running && r.Params.Bool("online"):
		return core.Errorf("lxc live migration is currently not implemented")
	case running && !r.Params.Bool("restart"):
		return core.Errorf("running container can only be migrated in restart mode")
	}
	for _, mount := range mountsAndUnused(conf.Values) {
		if err := m.checkMount(r, mount); err != nil {
			return err
		}
	}
	if m.target.Down {
		return core.Errorf("Can't connect to destination address using public key")
	}
	return nil
}

func (m migration) checkMount(r *core.Request, mount mount) error {
	if !mount.isVolume() {
		if mount.Bool("shared") {
			return nil
		}
		return core.Errorf("cannot migrate local %s mount point '%s'", mount.kind(), mount.key)
	}
	id, err := mount.storageID()
	if err != nil {
		return core.Errorf("can't determine assigned storage for mount point '%s'", mount.key)
	}
	s, err := m.disks.Enabled(r.Node.Name, id)
	if err != nil {
		return err
	}
	if !s.Holds("rootdir") {
		return core.Errorf("content type 'rootdir' is not available on storage '%s'", id)
	}
	target, err := m.disks.Enabled(m.target.Name, m.targetStorage(s))
	if err == nil && !target.Holds("rootdir") {
		return core.Errorf("%s: content type 'rootdir' is not available on storage '%s'", mount.volid(), target.ID)
	}
	return err
}

func sections(conf *core.Config) []schema.Values {
	return append(slices.Collect(maps.Values(conf.Snapshots)), conf.Values, conf.Pending)
}

// localVolumes maps each volume that has to be copied to its new storage.
func (m migration) localVolumes(r *core.Request, conf *core.Config) (map[string]string, error) {
	local := map[string]string{}
	var refused error
	for _, section := range sections(conf) {
		for _, mount := range mountsAndUnused(section) {
			ref, err := m.disks.Parse(mount.volid())
			s, _ := m.disks.Config(ref.Storage)
			if err != nil || s.Shared {
				continue // also a bind mount, or a pending STORAGE:SIZE
			}
			local[ref.ID] = m.targetStorage(s)
			if why := obstacle(r.VMID(), conf, s, ref); why != "" {
				r.Logf("can't migrate local volume '%s': %s", ref.ID, why)
				refused = core.Errorf("can't migrate CT - check log")
			}
		}
	}
	return local, refused
}

func obstacle(vmid int, conf *core.Config, s storage.Storage, ref storage.Ref) string {
	switch {
	case ref.Owner != vmid:
		return fmt.Sprintf("owned by other guest (owner = %d)", ref.Owner)
	case inSnapshot(conf, ref.ID) && s.Type != "zfspool" && s.Type != "btrfs":
		return "non-migratable snapshot exists"
	case ref.Parent != "":
		return fmt.Sprintf("clone of '%s'", path.Base(ref.Parent))
	}
	return ""
}

// moveVolumes copies the local volumes, renames them in conf and returns the originals, or else changes nothing.
func (m migration) moveVolumes(r *core.Request, conf *core.Config) ([]string, error) {
	local, err := m.localVolumes(r, conf)
	if err != nil {
		return nil, err
	}
	copies, err := m.copyToTarget(r, local)
	if err != nil {
		for _, volid := range copies {
			warn(r, m.disks.Free(m.target.Name, volid))
		}
		return nil, err
	}
	for _, section := range sections(conf) {
		for _, mount := range mountsAndUnused(section) {
			if volid := copies[mount.volid()]; volid != "" {
				mount.Values["volume"] = volid
				section[mount.key] = mount.String()
			}
		}
	}
	return core.SortedKeys(local), nil
}

func (m migration) copyToTarget(r *core.Request, local map[string]string) (map[string]string, error) {
	copies := map[string]string{}
	for _, volid := range core.SortedKeys(local) {
		copied, err := m.disks.Migrate(r.Node.Name, volid, m.target.Name, local[volid])
		if err != nil {
			return copies, core.Errorf("storage migration for '%s' to storage '%s' failed - %v", volid, local[volid], err)
		}
		copies[volid] = copied
	}
	return copies, r.Work()
}
