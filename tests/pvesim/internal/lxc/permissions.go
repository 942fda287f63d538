package lxc

import (
	"maps"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// privileges are what changing a key needs. Any other needs VM.Config.Options.
var privileges = map[string]string{
	"cores": "VM.Config.CPU", "cpuunits": "VM.Config.CPU", "cpulimit": "VM.Config.CPU",
	"memory": "VM.Config.Memory", "swap": "VM.Config.Memory",
	"rootfs": "VM.Config.Disk", "mp": "VM.Config.Disk",
	"net": "VM.Config.Network", "nameserver": "VM.Config.Network", "searchdomain": "VM.Config.Network", "hostname": "VM.Config.Network",
}

// A guard checks the caller's right to change keys of one container, whether or not their values differ.
type guard struct {
	api
	r            *core.Request
	pool         string
	old          schema.Values
	unprivileged bool
}

func (a api) guardOf(r *core.Request, conf *core.Config) guard {
	return guard{api: a, r: r, old: conf.Values, unprivileged: conf.Values.Bool("unprivileged")}
}

func (g guard) check(set schema.Values, deletes ...string) error {
	if g.r.IsRoot() {
		return nil
	}
	for _, key := range append(set.Keys(), deletes...) {
		if err := g.checkKey(key, set[key]); err != nil {
			return err
		}
	}
	return nil
}

// checkKey takes an empty value for a deletion.
func (g guard) checkKey(key, value string) error {
	switch family(key) {
	case "dev":
		return core.Forbidden("configuring device passthrough is only allowed for root@pam")
	case "hookscript":
		return core.Forbidden("changing the hookscript is only allowed for root@pam")
	case "features":
		return g.checkFeatures(value)
	case "tags":
		return g.r.CheckTags(g.r.VMID(), g.old[key], value)
	}
	privilege := schema.Values(privileges).Or(family(key), "VM.Config.Options")
	if err := g.r.CheckVM(g.r.VMID(), g.pool, privilege); err != nil {
		return err
	}
	switch {
	case privilege == "VM.Config.Disk" && value != "":
		return g.checkMount(key, value)
	case family(key) == "net":
		if err := checkBridgeAccess(g.r, g.old[key]); err != nil {
			return err
		}
		return checkBridgeAccess(g.r, value)
	}
	return nil
}

func (g guard) checkMount(key, value string) error {
	m, err := parseMount(key, value)
	if err != nil {
		return err
	}
	if !m.isVolume() {
		return core.Forbidden("mount point type " + m.kind() + " is only allowed for root@pam")
	}
	if id, _, ok := m.request(); ok {
		return mayAllocate(g.r, id)
	}
	return g.disks.CheckAccess(g.r, g.r.VMID(), m.volid(), "rootdir")
}

// checkFeatures compares as text, so keyctl=0 differs from no keyctl.
func (g guard) checkFeatures(value string) error {
	if !g.unprivileged {
		return core.Forbidden("changing feature flags for privileged container is only allowed for root@pam")
	}
	before, after := split(featureKeys, g.old["features"]), split(featureKeys, value)
	nestingChanged := before.Take("nesting") != after.Take("nesting")
	if !maps.Equal(before, after) {
		return core.Forbidden("changing feature flags (except nesting) is only allowed for root@pam")
	}
	if nestingChanged {
		return g.r.CheckVM(g.r.VMID(), g.pool, "VM.Allocate")
	}
	return nil
}

func checkBridgeAccess(r *core.Request, text string) error {
	if nic := split(nicKeys, text); nic.Has("bridge") {
		return r.CheckBridge(nic["bridge"], nic["tag"], nic["trunks"])
	}
	return nil
}

func mayAllocate(r *core.Request, storageID string) error {
	return r.Check(storage.ACLPath(storageID), "Datastore.AllocateSpace")
}

// split reads a property string that was validated when it came in. The result is never nil.
func split(keys schema.Object, text string) schema.Values {
	values, _ := keys.Split(schema.V92, text)
	return values.Clone()
}
