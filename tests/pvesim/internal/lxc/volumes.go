package lxc

import (
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

func (a api) registerVolumes(c *core.Cluster) {
	c.Handle("PUT "+guestPath+"/resize", core.Route{
		Params: schema.Object{
			"disk": schema.Enum(mountSlots...).Required(), "size": resizeSize, "digest": schema.Digest(),
		},
		Perm: needs("VM.Config.Disk"),
		Run:  a.resize,
	})
	c.Handle("POST "+guestPath+"/move_volume", core.Route{
		Params: schema.Object{
			"volume": schema.Enum(volumeSlots...).Required(), "storage": storageID, "delete": flag, "digest": schema.Digest(), "bwlimit": bandwidth,
			"target-vmid": schema.VMID(), "target-volume": schema.Enum(volumeSlots...), "target-digest": schema.Digest(),
		},
		Perm: needs("VM.Config.Disk"),
		Run: func(r *core.Request) (any, error) {
			switch toStorage, toGuest := r.Params.Has("storage"), r.Params.Has("target-vmid"); {
			case toStorage && toGuest:
				return nil, core.Errorf("either set storage or target-vmid, but not both")
			case toStorage:
				return a.moveToStorage(r)
			case toGuest:
				return a.reassign(r)
			}
			const missing = "both 'storage' and 'target-vmid' missing, either needs to be set"
			return nil, core.BadParams(schema.Problems{"storage": missing, "target-vmid": missing})
		},
	})
}

var resizeSize = schema.Pattern(`\+?\d+(\.\d+)?[KMGT]?`).Required()

func (a api) resize(r *core.Request) (any, error) {
	if _, _, _, err := a.planResize(r); err != nil {
		return nil, err
	}
	return forkLocked(r, "resize", func(r *core.Request) error {
		conf, m, size, err := a.planResize(r)
		if err != nil {
			return err
		}
		if err := r.Work(); err != nil {
			return err
		}
		if err := a.disks.Resize(r.Node.Name, m.volid(), size); err != nil {
			return err
		}
		m.setSize(size) // as asked, even if the storage rounded it up
		conf.Values[m.key] = m.String()
		return r.Write(core.CT, r.VMID(), conf)
	})
}

func (a api) planResize(r *core.Request) (conf *core.Config, m mount, size int64, err error) {
	if conf, err = loadUnlocked(r, r.VMID()); err != nil {
		return nil, m, 0, err
	}
	// PVE checks the parameters as if they were options, so a resize also needs VM.Config.Options.
	if err = a.guardOf(r, conf).check(schema.Values{"disk": r.Params["disk"]}); err != nil {
		return nil, m, 0, err
	}
	if err = core.CheckDigest(conf.Digest, r.Params["digest"]); err != nil {
		return nil, m, 0, err
	}
	if m, err = parseMount(r.Params["disk"], conf.Values[r.Params["disk"]]); err != nil {
		return nil, m, 0, err
	}
	size, err = a.grownSize(r, m.volid())
	return conf, m, size, err
}

// grownSize compares the requested size with the real one, not with the config's.
func (a api) grownSize(r *core.Request, volid string) (int64, error) {
	ref, err := a.disks.Parse(volid)
	if err != nil {
		return 0, err
	}
	if ref.Owner != r.VMID() {
		return 0, core.Errorf("can't resize mount point owned by another container (%d) at /usr/share/perl5/PVE/API2/LXC.pm line 2386.", ref.Owner)
	}
	if err := mayAllocate(r, ref.Storage); err != nil {
		return 0, err
	}
	current, err := a.disks.Size(r.Node.Name, volid)
	text, relative := strings.CutPrefix(r.Params["size"], "+")
	size, _ := schema.ParseSize(text) // validated
	if relative {
		size += current
	}
	switch {
	case err != nil:
		return 0, err
	case size < current:
		return 0, core.Errorf("unable to shrink disk size")
	case size == current:
		return 0, core.Errorf("disk is already at specified size")
	}
	return size, nil
}

func (a api) moveToStorage(r *core.Request) (any, error) {
	if err := mayAllocate(r, r.Params["storage"]); err != nil {
		return nil, err
	}
	vmid := r.VMID()
	var m mount
	err := r.Edit(core.CT, vmid, func(conf *core.Config) (err error) {
		m, err = movable(r, conf)
		conf.Values["lock"] = "disk"
		return err
	})
	if err != nil {
		return nil, err
	}
	upid, err := r.Fork("move_volume", r.Params["vmid"], func(r *core.Request) error {
		err := a.move(r, m)
		warn(r, r.RemoveLock(core.CT, vmid, "disk"))
		return err
	})
	if err != nil {
		warn(r, r.RemoveLock(core.CT, vmid, "disk"))
	}
	return upid, err
}

func movable(r *core.Request, conf *core.Config) (mount, error) {
	key := r.Params["volume"]
	switch err := conf.CheckLock(core.CT); {
	case err != nil:
		return mount{}, err
	case r.IsRunning(core.CT, r.VMID()):
		return mount{}, core.Errorf("cannot move volumes of a running container")
	case family(key) == "unused":
		return mount{}, core.Errorf("cannot move volume '%s', only configured volumes can be moved to another storage", key)
	}
	m, err := parseMount(key, conf.Values[key])
	switch {
	case err != nil:
		return m, err
	case r.Params.Bool("delete") && inSnapshot(conf, m.volid()):
		return m, core.Errorf("you can't move a volume with snapshots and delete the source")
	}
	return m, core.CheckDigest(conf.Digest, r.Params["digest"])
}

// move frees the source if asked to, whoever owns it. One that it cannot free becomes unused, and the task still succeeds.
func (a api) move(r *core.Request, m mount) error {
	vmid, source, free := r.VMID(), m.volid(), r.Params.Bool("delete")
	if err := a.copyVolume(r, m, vmid, r.Params["storage"], ""); err != nil {
		return err
	}
	err := r.Edit(core.CT, vmid, func(conf *core.Config) error {
		if conf.Values.Bool("template") {
			base, err := a.disks.CreateBase(r.Node.Name, m.volid())
			if err != nil {
				return err
			}
			m.Values["volume"] = base
		}
		if conf.Values[m.key] = m.String(); free {
			return nil
		}
		return conf.AddUnused(source)
	})
	if err != nil {
		a.freeAll(r, m.volid())
		return err
	}
	if !free {
		return nil
	}
	if err := a.disks.Free(r.Node.Name, source); err != nil {
		warn(r, err)
		return r.Edit(core.CT, vmid, func(conf *core.Config) error { return conf.AddUnused(source) })
	}
	return nil
}
