package qemu

import (
	"cmp"
	"slices"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// volumeSize is the real size of a volume, or of what is at a path, which is 0 if nothing is.
func (v vm) volumeSize(file string) (int64, error) {
	if isPath(file) {
		size, _, _ := v.store.ImageAt(v.Node.Name, file)
		return size, nil
	}
	return v.store.Size(v.Node.Name, file)
}

// deactivate lets go of a section's volumes, once no process on this node needs them.
func (v vm) deactivate(section schema.Values) {
	for _, d := range volumes(section) {
		v.store.Deactivate(v.Node.Name, d.file())
	}
}

func (v vm) free(volid string) error { return v.store.Free(v.Node.Name, volid) }

// owns goes by the volume's name alone.
func (v vm) owns(d drive) bool { return v.store.Owner(d.file()) == v.id }

// inUse reports whether another slot or a snapshot holds the drive's volume.
func inUse(conf *core.Config, d drive) bool {
	holds := func(section schema.Values, skip string) bool {
		return slices.ContainsFunc(drives(section), func(other drive) bool {
			return other.key != skip && !other.isCDROM() && other.file() == d.file()
		})
	}
	for _, snapshot := range conf.Snapshots {
		if holds(snapshot, "") {
			return true
		}
	}
	return holds(conf.Values, d.key)
}

// addUnused keeps a volume as unusedN, but frees a cloud-init drive's.
func (v vm) addUnused(conf *core.Config, d drive) error {
	if d.isCloudInit() {
		v.Logf("found unused cloudinit disk '%s', removing it", d.file())
		return v.free(d.file())
	}
	return conf.AddUnused(d.file())
}

// detach deals with a volume that leaves its slot. Another guest's is forgotten.
func (v vm) detach(conf *core.Config, d drive) error {
	switch {
	case d.isCloudInit():
		v.logFailure(v.free(d.file()))
		clear(conf.CloudInit)
	case !d.isCDROM() && v.owns(d):
		return conf.AddUnused(d.file())
	}
	return nil
}

// deallocate destroys a drive's volume if the VM owns it.
func (v vm) deallocate(conf *core.Config, d drive) error {
	if d.isMedium() || !v.owns(d) {
		return nil
	}
	if err := cmp.Or(
		v.checkSpace(d.storage()),
		failIf(inUse(conf, d), "unable to delete '%s' - volume is still in use (snapshot?)", d.file()),
	); err != nil {
		return err
	}
	return v.free(d.file())
}

// removeDrive carries out the pending deletion of a drive.
func (v vm) removeDrive(conf *core.Config, key string) error {
	d := driveAt(key, conf.Values[key])
	if !conf.Deletes[key] {
		return v.detach(conf, d)
	}
	if err := v.CheckVM(v.id, "", "VM.Config.Disk"); err != nil {
		return err
	}
	return v.deallocate(conf, d)
}

// checkContent fails unless a volume, or a copy of it, can lie on a storage of a node.
func (v vm) checkContent(volid, storage, node string) error {
	s, err := v.store.Enabled(node, storage)
	ref, parseErr := v.store.Parse(volid)
	return cmp.Or(err, parseErr,
		failIf(!s.Holds(ref.Content), "%s: content type '%s' is not available on storage '%s'", volid, ref.Content, storage))
}

// isShared is false for a storage that does not exist.
func (v vm) isShared(storage string) bool {
	s, _ := v.store.Config(storage)
	return s.Shared
}
