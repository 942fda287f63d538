package lxc

import (
	"idem.pve/tests/pvesim/internal/backup"
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/snapshot"
	"idem.pve/tests/pvesim/internal/storage"
)

// BackupPlugin returns what backs up containers.
func BackupPlugin(disks *storage.Manager) backup.Plugin { return api{disks} }

func (m mount) isBackedUp() bool { return m.key == "rootfs" || m.isVolume() && m.Bool("backup") }

// Capture leaves out snapshots, pending changes and the data of mount points without backup=1.
func (a api) Capture(g *core.Guest) (storage.Archive, error) {
	values := g.Conf.Values.Clone()
	delete(values, "lock")
	delete(values, "parent")
	archive := storage.Archive{Type: core.CT.Type, Config: values, ConfigText: configText(values)}
	for _, m := range mounts(values) {
		if m.isBackedUp() && m.isVolume() {
			v, err := a.disks.Lookup(g.Node.Name, m.volid())
			if err != nil {
				return archive, err
			}
			archive.Volumes = append(archive.Volumes, v.Archived(m.key))
		}
	}
	return archive, nil
}

// configText is a section's file as PVE reads it.
func configText(section schema.Values) string {
	return core.AsLatin1(core.NewConfig(section).ContainerFile())
}

// Dump holds the lock "backup". In snapshot mode the lock is "snapshot" before that and "snapshot-delete" after it.
func (a api) Dump(d *backup.Dump) error {
	r, vmid := d.Request, d.VMID()
	if err := r.SetLock(core.CT, vmid, "backup"); err != nil {
		return err
	}
	g, temporary := r.Guest(vmid), a.snapshot(r, backupSnapshot)
	temporary.Work = d.Linger
	if d.Mode == "snapshot" && !temporary.Possible(temporary.Covered(g.Conf.Values)) {
		d.Infof("mode failure - some volumes do not support snapshots")
		d.Infof("trying 'suspend' mode instead")
		d.Mode = "suspend"
	}
	d.Infof("backup mode: %s", d.Mode)
	cleanUp, err := a.prepareDump(d, temporary)
	if err == nil {
		err = a.save(d, g)
	}
	warn(r, r.RemoveLock(core.CT, vmid, "backup"))
	if cleanUp != nil {
		warn(r, cleanUp())
	}
	return err
}

func (a api) save(d *backup.Dump, g *core.Guest) error {
	archive, err := a.Capture(g)
	if err != nil {
		return err
	}
	return d.Save(archive)
}

// prepareDump stops or snapshots a running container, and returns what undoes that once the lock is gone.
func (a api) prepareDump(d *backup.Dump, temporary snapshot.Snapshot) (cleanUp func() error, err error) {
	r, vmid := d.Request, d.VMID()
	switch {
	case d.Mode == "stop" && r.IsRunning(core.CT, vmid):
		d.Infof("stopping virtual guest")
		return func() error {
			if r.Local(core.CT, vmid) != nil && !r.IsRunning(core.CT, vmid) {
				d.Infof("restarting vm")
				r.SetRunning(vmid, true)
			}
			return nil
		}, a.halt(r, d.StopWait, false)
	case d.Mode == "snapshot":
		if err := r.Locked(core.CT, vmid, func() error { return takeTemporary(d, temporary) }); err != nil {
			return nil, err
		}
		return func() error {
			d.Infof("cleanup temporary 'vzdump' snapshot")
			return temporary.Delete(false)
		}, nil
	}
	return nil, nil
}

// takeTemporary gives up the lock "backup" for as long as the snapshot needs its own.
func takeTemporary(d *backup.Dump, temporary snapshot.Snapshot) error {
	if err := d.RemoveLock(core.CT, d.VMID(), "backup"); err != nil {
		return err
	}
	if _, err := temporary.Config(); err == nil {
		d.Infof("found old vzdump snapshot (force removal)")
		if err := temporary.Delete(true); err != nil {
			return err
		}
	}
	d.Infof("create storage snapshot 'vzdump'")
	if err := temporary.Create("vzdump backup snapshot", nil); err != nil {
		return err
	}
	return d.SetLock(core.CT, d.VMID(), "backup")
}
