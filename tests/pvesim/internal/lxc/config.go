package lxc

import (
	"cmp"
	"slices"
	"strconv"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const rawKey = core.RawKey

func (a api) registerConfig(c *core.Cluster) {
	c.Handle("GET "+guestPath+"/config", core.Route{
		Params: schema.Object{"current": flag, "snapshot": snapshotName},
		Perm:   needs("VM.Audit"),
		Run: func(r *core.Request) (any, error) {
			conf, err := loadVisible(r)
			if err != nil {
				return nil, err
			}
			values, err := conf.Shown(r.Params.Bool("current"), r.Params["snapshot"])
			return render(r, values), err
		},
	})
	c.Handle("GET "+guestPath+"/pending", core.Route{
		Perm: needs("VM.Audit"),
		Run: func(r *core.Request) (any, error) {
			conf, err := loadVisible(r)
			if err != nil {
				return nil, err
			}
			delete(conf.Values, rawKey)
			return conf.PendingRows(func(key, value string) any { return storedOptions.JSON(r.Version, key, value) }), nil
		},
	})
	c.Handle("PUT "+guestPath+"/config", core.Route{
		Params: updateParams,
		Perm: core.NeedsAny("/vms/{vmid}",
			"VM.Config.Disk", "VM.Config.CPU", "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options"),
		Run: func(r *core.Request) (any, error) { return nil, a.update(r) },
	})
}

var updateParams = schema.Merge(options, schema.Object{
	"delete": schema.Format("pve-configid-list"), "revert": schema.Format("pve-configid-list"), "digest": schema.Digest(),
})

// loadVisible hides env from a caller who could not change it.
func loadVisible(r *core.Request) (*core.Config, error) {
	conf, err := r.Load(core.CT, r.VMID())
	if err == nil && !r.Can(core.VMPath(r.VMID()), "VM.Config.Options") {
		delete(conf.Values, "env")
		delete(conf.Pending, "env")
	}
	return conf, err
}

func render(r *core.Request, values schema.Values) map[string]any {
	reply := map[string]any{}
	for key, value := range values {
		reply[key] = storedOptions.JSON(r.Version, key, value)
	}
	if values.Has(rawKey) {
		reply[rawKey] = core.RawLines(values)
	}
	return reply
}

// requestedOptions returns the config keys among the parameters.
func requestedOptions(r *core.Request) schema.Values {
	set := schema.Values{}
	for key, value := range r.Params {
		if options.Has(r.Version, key) {
			set[key] = value
		}
	}
	if set.Has("cpuunits") {
		set["cpuunits"] = strconv.Itoa(min(set.Int("cpuunits"), 10000)) // the limit of cgroup v2
	}
	return set
}

func (a api) update(r *core.Request) error {
	c := change{set: requestedOptions(r), deletes: schema.SplitList(r.Params["delete"]), reverts: schema.SplitList(r.Params["revert"])}
	if len(c.set) == 0 && !r.Params.Has("delete") && !r.Params.Has("revert") {
		return core.Errorf("no options specified")
	}
	vmid := r.VMID()
	return r.Locked(core.CT, vmid, func() error {
		conf, err := loadUnlocked(r, vmid)
		if err != nil {
			return err
		}
		if err := a.checkUpdate(r, conf, c); err != nil {
			return err
		}
		problems, err := a.editorOf(r, vmid, conf).update(c)
		switch {
		case err != nil:
			return err
		case len(problems) == 0:
			return cmp.Or(r.Write(core.CT, vmid, conf), checkRunnable(r.Node, conf))
		case r.Version < schema.V83:
			warn(r, r.Write(core.CT, vmid, conf))
		}
		// Nothing is saved, so a volume that was allocated for another key is leaked.
		return core.BadParams(problems)
	})
}

// checkRunnable fails as PVE does when it writes LXC's own config: after it has saved an update, and before a start.
func checkRunnable(node *core.Node, conf *core.Config) error {
	if !conf.Values.Has("arch") {
		return core.Errorf("missing 'arch' - internal error at /usr/share/perl5/PVE/LXC.pm line 729.")
	}
	for _, key := range conf.Values.Keys() {
		if family(key) != "net" {
			continue
		}
		if err := checkBridgeExists(node, split(nicKeys, conf.Values[key])); err != nil {
			return err
		}
	}
	return nil
}

func (a api) checkUpdate(r *core.Request, conf *core.Config, c change) error {
	if err := core.CheckDigest(conf.Digest, r.Params["digest"]); err != nil {
		return err
	}
	guard := a.guardOf(r, conf)
	if err := guard.check(nil, slices.Concat(c.deletes, c.reverts)...); err != nil {
		return err
	}
	for _, key := range c.reverts {
		switch {
		case !storedOptions.Has(r.Version, key):
			return core.BadParam("revert", "unknown option '%s'", key)
		case c.set.Has(key):
			return core.BadParam("revert", "you can't use '-%s' and '-revert %[1]s' at the same time", key)
		}
	}
	for _, key := range c.deletes {
		switch {
		case !storedOptions.Has(r.Version, key):
			return core.BadParam("delete", "unknown option '%s'", key)
		case c.set.Has(key):
			return core.BadParam("delete", "you can't use '-%s' and -delete %[1]s' at the same time", key)
		case slices.Contains(c.reverts, key):
			return core.BadParam("delete", "you can't use '-delete %s' and '-revert %[1]s' at the same time", key)
		}
	}
	return guard.check(c.set)
}
