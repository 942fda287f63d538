package lxc

import (
	"cmp"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

func (a api) registerClone(c *core.Cluster) {
	c.Handle("POST "+guestPath+"/template", core.Route{
		Perm: needs("VM.Allocate"),
		Run: func(r *core.Request) (any, error) {
			return nil, r.Locked(core.CT, r.VMID(), func() error { return a.template(r) })
		},
	})
	c.Handle("POST "+guestPath+"/clone", core.Route{
		Params: schema.Object{
			"newid": schema.VMID().Required(), "hostname": schema.Format("dns-name"), "description": schema.String(),
			"pool": schema.Format("pve-poolid"), "snapname": snapshotName, "storage": storageID, "full": flag,
			"target": schema.Format("pve-node"), "bwlimit": bandwidth,
		},
		Perm: core.AllOf(needs("VM.Clone"), core.OneOf(func(r *core.Request) error {
			return r.CheckVM(r.Params.Int("newid"), r.Params["pool"], "VM.Allocate")
		})),
		Run: a.clone,
	})
}

// template starts a task that keeps the flock, and does not tell the caller its UPID.
func (a api) template(r *core.Request) error {
	vmid := r.VMID()
	conf, err := loadUnlocked(r, vmid)
	switch {
	case err != nil:
		return err
	case len(conf.Snapshots) > 0:
		return core.Errorf("unable to create template, because CT contains snapshots")
	case conf.Values.Bool("template"):
		return core.Errorf("you can't convert a template to a template")
	case r.IsRunning(core.CT, vmid):
		return core.Errorf("you can't convert a CT to template if the CT is running")
	}
	_, err = r.Fork("vztemplate", r.Params["vmid"], func(r *core.Request) error { return a.makeTemplate(r, conf) })
	return err
}

func (a api) makeTemplate(r *core.Request, conf *core.Config) error {
	for _, m := range mounts(conf.Values) {
		if !a.hasFeature("template", m, "") {
			return core.Errorf("Template feature is not available for '%s'", m.volid())
		}
	}
	if err := r.Work(); err != nil {
		return err
	}
	for _, m := range mounts(conf.Values) {
		base, err := a.disks.CreateBase(r.Node.Name, m.volid())
		if err != nil {
			return err
		}
		m.Values["volume"] = base
		conf.Values[m.key] = m.String()
	}
	conf.Values["template"] = "1"
	return r.Write(core.CT, r.VMID(), conf)
}

// A cloning is a clone under way. Its source has the lock "disk" and its target the lock "create".
type cloning struct {
	api
	newID    int
	target   *core.Node // nil for this node
	snapshot string
	full     bool
	running  bool
	mounts   []mount
}

func (a api) clone(r *core.Request) (any, error) {
	vmid := r.VMID()
	c := &cloning{api: a, newID: r.Params.Int("newid"), snapshot: r.Params["snapname"]}
	if err := c.checkDestination(r); err != nil {
		return nil, err
	}
	if err := r.SetLock(core.CT, vmid, "disk"); err != nil {
		return nil, err
	}
	err := r.Reserve(core.CT, c.newID, "create")
	if err == nil {
		r.SetFirewall(c.newID, r.Firewall(vmid))
		if err = c.prepare(r); err != nil {
			dropConfig(r, c.newID)
		}
	}
	if err != nil {
		warn(r, r.RemoveLock(core.CT, vmid, "disk"))
		return nil, err
	}
	return r.Fork("vzclone", r.Params["vmid"], c.run)
}

func (c *cloning) checkDestination(r *core.Request) (err error) {
	if r.Params.Has("pool") {
		if err := r.CheckPool(r.Params["pool"]); err != nil {
			return err
		}
	}
	if name := r.Params["target"]; name != "" && name != "localhost" && name != r.Node.Name {
		if c.target, err = r.CheckNode(name); err != nil {
			return err
		}
	}
	id := r.Params["storage"]
	if id == "" {
		return nil
	}
	if _, err := c.disks.Enabled(r.Node.Name, id); err != nil || c.target == nil {
		return err
	}
	s, err := c.disks.Enabled(c.target.Name, id)
	if err == nil && !s.Shared {
		return core.Errorf("can't clone to non-shared storage '%s'", id)
	}
	return err
}

// prepare writes the new config, with everything but its volumes.
func (c *cloning) prepare(r *core.Request) error {
	source, err := r.Load(core.CT, r.VMID())
	if err != nil {
		return err
	}
	c.running, c.full = r.IsRunning(core.CT, r.VMID()), !source.Values.Bool("template")
	if r.Params.Has("full") {
		c.full = r.Params.Bool("full")
	}
	if r.Params.Has("storage") && !c.full {
		return core.Errorf("parameter 'storage' not allowed for linked clones")
	}
	values, err := source.Shown(c.snapshot == "", c.snapshot)
	if err != nil {
		return err
	}
	if err := c.adapt(r, values); err != nil {
		return err
	}
	for _, key := range []string{"hostname", "description"} {
		if r.Params.Bool(key) {
			values[key] = r.Params[key]
		}
	}
	values["lock"] = "create"
	return r.Write(core.CT, c.newID, core.NewConfig(values))
}

// adapt turns the source's keys into the clone's. PVE then copies the volumes in no fixed order; here rootfs
// comes last, so that nobody relies on its being disk 0.
func (c *cloning) adapt(r *core.Request, values schema.Values) error {
	allShared := true
	for _, key := range values.Keys() {
		switch family(key) {
		case "unused", "parent", "snaptime", "snapstate", "template":
			delete(values, key)
		case "rootfs", "mp":
			shared, err := c.addMount(r, key, values.Take(key))
			if err != nil {
				return err
			}
			allShared = allShared && shared
		case "net":
			nic := split(nicKeys, values[key])
			nic["hwaddr"], nic["type"] = r.NewMAC(), "veth"
			values[key] = nicKeys.Print(nic)
			if err := checkBridgeAccess(r, values[key]); err != nil {
				return err
			}
		}
	}
	if c.target != nil && !allShared {
		return core.Errorf("can't clone CT to node '%s' (CT uses local storage)", c.target.Name)
	}
	return nil
}

func (c *cloning) addMount(r *core.Request, key, text string) (shared bool, err error) {
	m, err := parseMount(key, text)
	if err != nil {
		return false, err
	}
	if !m.isVolume() {
		return false, core.Errorf("unable to clone mountpoint '%s' (type %s)", key, m.kind())
	}
	id, err := m.storageID()
	if err != nil {
		return false, err
	}
	s, err := c.disks.Config(cmp.Or(r.Params["storage"], id))
	if err != nil {
		return false, err
	}
	switch err := mayAllocate(r, s.ID); {
	case err != nil:
		return false, err
	case c.full && c.running && c.snapshot == "":
		return false, core.Errorf("Full clone of a running container is only possible from a snapshot")
	case !c.full && !c.hasFeature("clone", m, c.snapshot):
		return false, core.Errorf("Linked clone feature for '%s' is not available", m.volid())
	}
	c.mounts = append(c.mounts, m)
	return s.Shared, nil
}

func (c *cloning) run(r *core.Request) error {
	r.Logf("creating a clone of container %d with ID %d", r.VMID(), c.newID)
	if c.running != r.IsRunning(core.CT, r.VMID()) {
		return core.Errorf("unexpected state change") // both locks stay
	}
	made, err := c.copyVolumes(r)
	warn(r, r.RemoveLock(core.CT, r.VMID(), "disk"))
	if err != nil {
		c.freeAll(r, made...)
		if c.editTarget(r, func(*core.Config) {}) == nil {
			dropConfig(r, c.newID)
		}
		return core.Errorf("clone failed: %v", err)
	}
	if err := c.editTarget(r, func(conf *core.Config) { delete(conf.Values, "lock") }); err != nil {
		return err
	}
	r.Guest(c.newID).Pool = r.Params.Or("pool", r.PoolOf(c.newID))
	if c.target != nil {
		r.Move(c.newID, c.target)
	}
	return nil
}

func (c *cloning) copyVolumes(r *core.Request) (made []string, err error) {
	for _, m := range c.mounts {
		if c.full {
			r.Logf("create full clone of mountpoint %s (%s)", m.key, m.volid())
			err = c.copyVolume(r, m, c.newID, r.Params["storage"], c.snapshot)
		} else if err = r.Work(); err == nil {
			r.Logf("create linked clone of mount point %s (%s)", m.key, m.volid())
			m.Values["volume"], err = c.disks.LinkedClone(r.Node.Name, m.volid(), c.snapshot, c.newID)
		}
		if err != nil {
			return made, err
		}
		made = append(made, m.volid())
		if err := c.editTarget(r, func(conf *core.Config) { conf.Values[m.key] = m.String() }); err != nil {
			return made, err
		}
	}
	return made, nil
}

func (c *cloning) editTarget(r *core.Request, edit func(*core.Config)) error {
	return r.Edit(core.CT, c.newID, func(conf *core.Config) error {
		if conf.Values["lock"] != "create" {
			return core.Errorf("Lost 'create' config lock, aborting.")
		}
		edit(conf)
		return nil
	})
}
