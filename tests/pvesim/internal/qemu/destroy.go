package qemu

import (
	"cmp"
	"slices"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var destroyParams = each("skiplock purge destroy-unreferenced-disks", boolean)

func (v vm) destroy() (any, error) {
	_, err := v.checkDestroyable()
	if err := cmp.Or(v.checkRootParams("skiplock"), err); err != nil {
		return nil, err
	}
	return v.forkLocked("qmdestroy", vm.erase)
}

// checkDestroyable leaves the key lock to the task.
func (v vm) checkDestroyable() (*core.Config, error) {
	conf, err := v.load()
	if err != nil {
		return nil, err
	}
	return conf, cmp.Or(
		conf.CheckProtection("can't remove VM %d", v.id),
		failIf(v.InHA(v.id) && !v.Params.Bool("purge"), "unable to remove VM %d - used in HA resources and purge parameter not set.", v.id),
		failIf(v.running(), "VM %d is running - destroy failed", v.id),
	)
}

func (v vm) erase() error {
	conf, err := v.checkDestroyable()
	if err != nil {
		return err
	}
	if err := v.checkLock(conf); err != nil && conf.Values["lock"] != "suspended" {
		return err
	}
	for _, d := range volumes(conf.Values) {
		if conf.Values.Bool("template") && v.store.HasLinkedClones(v.Node.Name, d.file()) {
			return core.Errorf("base volume '%s' is still in use by linked cloned", d.file())
		}
	}
	if err := v.Work(); err != nil {
		return err
	}
	for _, volid := range v.doomedVolumes(conf) {
		if err := v.free(volid); err != nil {
			v.Warnf("Could not remove disk '%s', check manually: %v", volid, err)
		}
	}
	v.Remove(v.id, v.Params.Bool("purge"))
	return nil
}

// doomedVolumes are those that bear the VMID, whoever else uses them.
func (v vm) doomedVolumes(conf *core.Config) []string {
	named := slices.Concat(volumes(conf.Values), volumes(conf.Pending))
	for _, snapshot := range conf.Snapshots {
		named = append(named, drive{"vmstate", schema.Values{"file": snapshot["vmstate"]}})
	}
	var doomed []string
	for _, d := range named {
		if !d.isMedium() && v.owns(d) {
			doomed = append(doomed, d.file())
		}
	}
	if v.Params.Bool("destroy-unreferenced-disks") {
		doomed = append(doomed, v.store.OwnedBy(v.Node.Name, v.id)...)
	}
	slices.Sort(doomed)
	return slices.Compact(doomed)
}
