package qemu

import (
	"cmp"

	"idem.pve/tests/pvesim/internal/core"
)

func (v vm) template() (any, error) {
	if _, err := v.checkConvertible(); err != nil {
		return nil, err
	}
	return v.forkLocked("qmtemplate", func(v vm) error {
		conf, err := v.checkConvertible()
		if err != nil {
			return err
		}
		// The flag comes first, so a failure leaves a template whose disks are no base volumes.
		conf.Values["template"] = "1"
		if err := v.write(conf); err != nil {
			return err
		}
		if err := v.Work(); err != nil {
			return err
		}
		return v.createBases(conf, v.Params["disk"])
	})
}

func (v vm) checkConvertible() (*core.Config, error) {
	conf, err := v.loadUnlocked()
	if err != nil {
		return nil, err
	}
	return conf, cmp.Or(
		failIf(len(conf.Snapshots) > 0, "unable to create template, because VM contains snapshots"),
		failIf(conf.Values.Bool("template") && !v.Params.Has("disk"), "you can't convert a template to a template"),
		failIf(v.running(), "you can't convert a VM to template if VM is running"),
	)
}

// createBases renames the volume of one slot, or of all, whoever owns it.
func (v vm) createBases(conf *core.Config, only string) error {
	for _, d := range disks(conf.Values) {
		if only != "" && d.key != only || !v.store.HasFeature("template", d.file(), "") {
			continue
		}
		var err error
		if d.Values["file"], err = v.store.CreateBase(v.Node.Name, d.file()); err != nil {
			return err
		}
		conf.Values[d.key] = d.String()
		if err := v.write(conf); err != nil {
			return err
		}
	}
	return nil
}
