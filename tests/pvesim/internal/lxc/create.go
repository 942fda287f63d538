package lxc

import (
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var createParams = schema.Merge(options, schema.Object{
	"vmid": schema.VMID().Required(), "ostemplate": schema.String().MaxLen(255).Required(), "storage": storageID,
	"password": schema.String().MinLen(5), "ssh-public-keys": schema.String(), "pool": schema.Format("pve-poolid"),
	"force": flag, "restore": flag, "unique": flag.Requires("restore"), "ignore-unpack-errors": flag,
	"bwlimit": bandwidth, "start": flag, "ha-managed": flag.Since(schema.V91),
})

func (a api) registerCreate(c *core.Cluster) {
	c.Handle("POST /nodes/{node}/lxc", core.Route{Params: createParams, Run: a.create})
	c.Handle("DELETE "+guestPath, core.Route{
		Params: schema.Object{"force": flag, "purge": flag, "destroy-unreferenced-disks": flag},
		Perm:   needs("VM.Allocate"),
		Run:    a.destroy,
	})
}

func (a api) create(r *core.Request) (any, error) {
	if r.Params.Bool("restore") {
		return a.restore(r)
	}
	vmid, set := r.VMID(), requestedOptions(r)
	unprivileged := r.Version >= schema.V90
	if set.Has("unprivileged") {
		unprivileged = set.Take("unprivileged") == "1"
	}
	if err := a.checkCreate(r, set, unprivileged); err != nil {
		return nil, err
	}
	disks, err := a.takeMounts(r, set)
	if err != nil {
		return nil, err
	}
	conf := core.NewConfig(nil)
	if _, err := a.editorOf(r, vmid, conf).update(change{set: set}); err != nil {
		return nil, err
	}
	if unprivileged {
		conf.Values["unprivileged"] = "1"
	}
	if err := r.Reserve(core.CT, vmid, "create"); err != nil {
		return nil, core.Errorf("unable to create CT %d - %v", vmid, err)
	}
	return r.Fork("vzcreate", r.Params["vmid"], func(r *core.Request) error {
		if err := r.Locked(core.CT, vmid, func() error { return a.build(r, conf, disks) }); err != nil {
			return err
		}
		return a.launch(r)
	})
}

// launch starts a new container and hands it to HA, if asked to.
func (a api) launch(r *core.Request) error {
	state := "stopped"
	if r.Params.Bool("start") {
		state = "started"
		if _, err := a.start(r); err != nil {
			return err
		}
	}
	if r.Params.Bool("ha-managed") {
		r.SetHAState(core.CT, r.VMID(), state)
	}
	return nil
}

func (a api) checkCreate(r *core.Request, set schema.Values, unprivileged bool) error {
	vmid, pool := r.VMID(), r.Params["pool"]
	switch {
	case !unprivileged && r.Version >= schema.V90 && !r.Can("/", "Sys.Modify"):
		return core.Forbidden("/, Sys.Modify")
	case r.Params.Bool("ha-managed") && !r.Can("/", "Sys.Console"):
		return core.Forbidden("/, Sys.Console")
	case r.Guest(vmid) != nil:
		return r.CheckUnused(vmid)
	case !validKeys(r.Params["ssh-public-keys"]):
		return core.Errorf("SSH public key validation error")
	case pool != "" && r.Pools[pool] == nil:
		return r.CheckPool(pool)
	case r.CheckVM(vmid, pool, "VM.Allocate") != nil:
		return core.Forbidden("")
	}
	if err := (guard{api: a, r: r, pool: pool, unprivileged: unprivileged}).check(set); err != nil {
		return err
	}
	if r.Params["ostemplate"] == "-" {
		return core.Errorf("pipe requires cli environment")
	}
	return a.disks.CheckAccess(r, vmid, r.Params["ostemplate"], "vztmpl")
}

func validKeys(text string) bool {
	for line := range strings.Lines(text) {
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil && strings.TrimSpace(line) != "" {
			return false
		}
	}
	return true
}

var bareSize = regexp.MustCompile(`^\d+(\.\d+)?$`)

// takeMounts moves the volume slots out of set, and checks their storages.
func (a api) takeMounts(r *core.Request, set schema.Values) ([]mount, error) {
	fallback, given := r.Params.Or("storage", "local"), schema.Values{}
	for key := range set {
		switch family(key) {
		case "rootfs", "mp":
			if given[key] = set.Take(key); bareSize.MatchString(given[key]) {
				given[key] = fallback + ":" + given[key]
			}
		case "unused":
			delete(set, key)
		}
	}
	if len(given) == 0 {
		given["rootfs"] = fallback + ":4"
	}
	if !given.Has("rootfs") {
		return nil, core.Errorf("mount points configured, but 'rootfs' not set - aborting")
	}
	disks := mounts(given)
	for _, m := range disks {
		if err := a.checkCreateStorage(r, m); err != nil {
			return nil, err
		}
	}
	return disks, nil
}

func (a api) checkCreateStorage(r *core.Request, m mount) error {
	if !m.isVolume() {
		return nil // only root gets this far
	}
	id, err := m.storageID()
	if err != nil {
		return err
	}
	s, err := a.disks.Enabled(r.Node.Name, id)
	if err != nil {
		return err
	}
	if !s.Holds("rootdir") {
		return core.BadParam("storage", "storage '%s' does not support container directories", id)
	}
	return mayAllocate(r, id)
}

// build fills a reserved VMID. Until it ends the config holds only the lock. A failure frees only what it allocated.
func (a api) build(r *core.Request, conf *core.Config, disks []mount) error {
	vmid := r.VMID()
	if _, err := r.Load(core.CT, vmid); err != nil {
		return err
	}
	allocated, err := a.populate(r, conf, disks)
	if err != nil {
		a.freeAll(r, allocated...)
		dropConfig(r, vmid)
		return core.Errorf("unable to create CT %d - %v", vmid, err)
	}
	r.Guest(vmid).Pool = r.Params.Or("pool", r.PoolOf(vmid))
	return nil
}

func (a api) populate(r *core.Request, conf *core.Config, disks []mount) (allocated []string, err error) {
	for _, m := range disks {
		isNew, err := a.allocate(r, r.VMID(), m)
		if err != nil {
			return allocated, err
		}
		if isNew {
			allocated = append(allocated, m.volid())
		}
		conf.Values[m.key] = m.String()
	}
	if err := a.activate(r, conf.Values); err != nil {
		return allocated, err
	}
	if err := a.unpack(r, conf.Values); err != nil {
		return allocated, err
	}
	setDefaults(r, conf.Values)
	return allocated, r.Write(core.CT, r.VMID(), conf)
}

func setDefaults(r *core.Request, values schema.Values) {
	if !values.Bool("hostname") {
		values["hostname"] = "CT" + r.Params["vmid"]
	}
	for key, value := range map[string]string{"memory": "512", "swap": "512", "arch": "amd64"} {
		values[key] = values.Or(key, value)
	}
}

func (a api) destroy(r *core.Request) (any, error) {
	if _, err := loadDestroyable(r); err != nil {
		return nil, err
	}
	return forkLocked(r, "vzdestroy", func(r *core.Request) error {
		vmid := r.VMID()
		conf, err := loadDestroyable(r)
		if err != nil {
			return err
		}
		if err := r.Work(); err != nil {
			return err
		}
		if r.IsRunning(core.CT, vmid) {
			r.Logf("forced to stop CT %d before destroying!", vmid)
			r.SetRunning(vmid, false)
		}
		if err := a.freeVolumes(r, conf); err != nil {
			return err
		}
		r.Remove(vmid, r.Params.Bool("purge"))
		return nil
	})
}

func loadDestroyable(r *core.Request) (*core.Config, error) {
	vmid := r.VMID()
	conf, err := r.Load(core.CT, vmid)
	if err != nil {
		return nil, err
	}
	if err := conf.CheckProtection("can't remove CT %d", vmid); err != nil {
		return nil, err
	}
	switch err := conf.CheckLock(core.CT); {
	case err != nil:
		return nil, err
	case r.InHA(vmid) && !r.Params.Bool("purge"):
		return nil, core.Errorf("unable to remove CT %d - used in HA resources and purge parameter not set.", vmid)
	case r.IsRunning(core.CT, vmid) && !r.Params.Bool("force"):
		return nil, core.Errorf("unable to destroy CT %d - container is running", vmid)
	}
	return conf, nil
}

// freeVolumes stops at the first volume that cannot be freed, when the earlier ones are gone already.
func (a api) freeVolumes(r *core.Request, conf *core.Config) error {
	seen := map[string]bool{}
	for _, m := range append(mountsAndUnused(conf.Values), mountsAndUnused(conf.Pending)...) {
		if seen[m.volid()] {
			continue
		}
		seen[m.volid()] = true
		if err := a.freeIfOwned(r, r.VMID(), m); err != nil {
			return err
		}
	}
	if r.Params.Bool("destroy-unreferenced-disks") {
		for _, volid := range a.disks.OwnedBy(r.Node.Name, r.VMID()) {
			id, _, _ := strings.Cut(volid, ":")
			if s, err := a.disks.Config(id); err == nil && s.Holds("rootdir") {
				a.freeAll(r, volid)
			}
		}
	}
	return nil
}
