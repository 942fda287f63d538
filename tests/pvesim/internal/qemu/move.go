package qemu

import (
	"cmp"
	"fmt"
	"slices"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

var moveParams = schema.Object{
	"disk": schema.Enum(volumeKeys...).Required(), "digest": schema.Digest(), "bwlimit": natural,
	"storage": storageID, "format": enum("raw qcow2 vmdk"), "delete": boolean,
	"target-vmid": schema.VMID(), "target-disk": schema.Enum(volumeKeys...), "target-digest": schema.Digest(),
}

func (v vm) moveDisk() (any, error) {
	blameBoth := func(text string) error { return core.BadParams(schema.Problems{"storage": text, "target-vmid": text}) }
	switch toStorage, toVM := v.Params.Has("storage"), v.Params.Has("target-vmid"); {
	case toStorage && toVM:
		return nil, blameBoth("either set 'storage' or 'target-vmid', but not both")
	case toVM:
		return v.reassign(v.other(v.Params.Int("target-vmid")))
	case !toStorage:
		return nil, blameBoth("both 'storage' and 'target-vmid' missing, either needs to be set")
	}
	_, _, err := v.checkMove()
	if err := cmp.Or(v.checkSpace(v.Params["storage"]), err); err != nil {
		return nil, err
	}
	return v.forkLocked("qmmove", vm.moveToStorage)
}

// imageStorage returns the target of a clone or a move. Before 8.4 any storage would do.
func (v vm) imageStorage(id string) (storage.Storage, error) {
	s, err := v.store.Enabled(v.Node.Name, id)
	if err == nil && !s.Holds("images") && v.Version >= schema.V84 {
		err = errNoImages(id)
	}
	return s, err
}

func (v vm) checkMove() (*core.Config, drive, error) {
	conf, err := v.loadUnlocked()
	if err != nil {
		return nil, drive{}, err
	}
	key, target := v.Params["disk"], v.Params["storage"]
	d := driveAt(key, conf.Values[key])
	ref, parseErr := v.store.Parse(d.file())
	_, targetErr := v.imageStorage(target)
	return conf, d, cmp.Or(
		failIf(!isDrive(key) && v.Version < schema.V82, "cannot move disk '%s', only configured disks can be moved to another storage", key),
		core.CheckDigest(conf.Digest, v.Params["digest"]),
		failIf(!conf.Values.Has(key), "disk '%s' does not exist", key),
		failIf(d.isMedium(), "you can't move a cdrom"),
		parseErr,
		failIf(ref.Storage == target && v.Params.Or("format", ref.Format) == ref.Format, "you can't move to the same storage with same format"),
		targetErr,
		failIf(inUse(conf, d) && v.Params.Bool("delete"), "you can't move a disk with snapshots and delete the source"),
	)
}

// moveToStorage does not ask who owns the source, even before freeing it.
func (v vm) moveToStorage() error {
	conf, old, err := v.checkMove()
	if err != nil {
		return err
	}
	if _, err := v.volumeSize(old.file()); err != nil {
		return err
	}
	a := &allocation{vm: v}
	if err := a.replaceWithCopy(conf, old); err != nil {
		a.undo()
		return core.Errorf("storage migration failed: %v", err)
	}
	if v.Params.Bool("delete") {
		v.logFailure(v.free(old.file()))
	}
	return nil
}

func (a *allocation) replaceWithCopy(conf *core.Config, old drive) error {
	copied, err := a.copyDisk(diskCopy{
		from: old, source: a.id, live: a.running(), sameVM: true,
		key: old.key, storage: a.Params["storage"], format: a.Params["format"], size: fixedSize(conf.Values, old),
	})
	if err != nil {
		return err
	}
	conf.Values[old.key] = copied.String()
	if !a.running() {
		a.store.Deactivate(a.Node.Name, copied.file())
	}
	if !a.Params.Bool("delete") {
		if err := a.addUnused(conf, old); err != nil {
			return err
		}
	}
	if conf.Values.Bool("template") {
		if err := a.createBases(conf, old.key); err != nil {
			return err
		}
	}
	return a.write(conf)
}

func (v vm) reassign(target vm) (any, error) {
	if err := v.CheckVM(target.id, "", "VM.Config.Disk"); err != nil {
		return nil, err
	}
	if target.id == v.id {
		return nil, core.BadParam("target-vmid", "must be different than source VMID to reassign disk")
	}
	d, err := v.checkReassign(target)
	if err := cmp.Or(err, v.checkSpace(d.storage())); err != nil {
		return nil, err
	}
	id := fmt.Sprintf("%d-%s>%d-%s", v.id, v.Params["disk"], target.id, d.key)
	return v.Fork("qmmove", id, func(r *core.Request) error {
		v.Request, target.Request = r, r
		return v.locked(func() error { return target.locked(func() error { return v.handOver(target) }) })
	})
}

func (v vm) checkNeighbours(target vm) error {
	from, to := v.Guest(v.id), v.Guest(target.id)
	if from == nil || to == nil {
		return cmp.Or(failIf(from == nil, "could not find VM %d", v.id), core.Errorf("could not find target VM %d", target.id))
	}
	_, fromErr := v.loadUnlocked()
	_, toErr := target.loadUnlocked()
	stale := func(g *core.Guest, digest string) error {
		err := core.CheckDigest(g.Conf.Digest, digest)
		return failIf(err != nil, "VM %d: %v", g.VMID, err)
	}
	return cmp.Or(
		failIf(from.Node != to.Node, "Both VMs need to be on the same node (%s != %s)", from.Node.Name, to.Node.Name),
		fromErr, toErr,
		failIf(from.Conf.Values.Bool("template") || to.Conf.Values.Bool("template"), "Can't move disks from or to template VMs"),
		stale(from, v.Params["digest"]), stale(to, v.Params["target-digest"]),
	)
}

// checkReassign returns the drive as the target VM would have it, but with the volume's old name.
func (v vm) checkReassign(target vm) (drive, error) {
	if err := v.checkNeighbours(target); err != nil {
		return drive{}, err
	}
	conf, key := v.guest().Conf, v.Params["disk"]
	targetKey, value := v.Params.Or("target-disk", key), conf.Values[key]
	d := driveAt(key, value)
	if !isDrive(targetKey) {
		value = d.file()
	}
	values, misfit := keysByBus[family(targetKey)].Parse(v.Version, value)
	return drive{targetKey, values}, cmp.Or(
		failIf(!conf.Values.Has(key), "Disk '%s' for VM '%d' does not exist", key, v.id),
		failIf(target.guest().Conf.Values.Has(targetKey), "Target disk key '%s' is already in use for VM '%d'", targetKey, target.id),
		failIf(d.isMedium(), "CD drive contents can't be moved to another VM"),
		failIf(d.storage() == "", "Volume '%s' not managed by PVE", d.file()),
		failIf(inUse(conf, d), "Can't move disk used by a snapshot to another VM"),
		failIf(!v.store.HasFeature("rename", d.file(), ""), "Storage does not support moving of this disk to another VM"),
		failIf(v.running() && isDrive(key), "Cannot move disk to another VM while the source VM is running - detach first"),
		failIf(misfit != nil, "failed to parse source disk for target disk format - %v\n", misfit),
	)
}

// handOver renames the volume and takes it from this VM before the target has it: if that write fails, neither does.
func (v vm) handOver(target vm) error {
	d, err := v.checkReassign(target)
	if err != nil {
		return err
	}
	if err := v.Work(); err != nil {
		return err
	}
	if d.Values["file"], err = v.store.Rename(v.Node.Name, d.file(), target.id); err != nil {
		return err
	}
	if err := v.edit(func(conf *core.Config) error {
		key, order := v.Params["disk"], effectiveBootOrder(conf.Values)
		if i := slices.Index(order, key); i >= 0 {
			conf.Values["boot"] = printBootOrder(slices.Delete(order, i, i+1))
		}
		delete(conf.Values, key)
		return nil
	}); err != nil {
		return err
	}
	if !isDrive(d.key) {
		return target.edit(func(conf *core.Config) error {
			conf.Values[d.key] = d.String()
			return nil
		})
	}
	u := &update{vm: target, options: schema.Values{d.key: d.String()}, digest: v.Params["target-digest"]}
	if err := u.prepare(); err != nil {
		return err
	}
	return u.run()
}
