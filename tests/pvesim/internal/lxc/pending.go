package lxc

import (
	"fmt"
	"slices"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	// instant keys need nothing done to a running container.
	instant = []string{"description", "onboot", "startup", "protection", "hostname", "hookscript", "cores", "tags", "lock"}
	limits  = []string{"memory", "swap", "cpulimit", "cpuunits"}
)

// applyPending applies the selected deletions, then the selected values. What cannot be hot-plugged stays
// pending silently; what fails stays pending and is returned.
func (e editor) applyPending(selected func(key string) bool) schema.Problems {
	problems := schema.Problems{}
	done := func(key string, err error) bool {
		switch {
		case err == nil:
			return true
		case e.running:
			problems[key] = fmt.Sprintf("unable to hotplug %s: %v\n", key, err)
		default:
			problems[key] = fmt.Sprintf("unable to apply pending change %s : %v\n", key, err)
			e.r.Logf("%s", problems[key])
		}
		return false
	}
	for _, key := range core.SortedKeys(e.conf.Deletes) {
		if selected(key) && (!e.running || canUnplug(key)) && done(key, e.applyDelete(key)) {
			delete(e.conf.Values, key)
			delete(e.conf.Deletes, key)
		}
	}
	e.conf.CleanupPending()
	for _, key := range e.conf.Pending.Keys() {
		if selected(key) && (!e.running || e.canPlug(key)) && done(key, e.applyValue(key)) {
			e.conf.Values[key] = e.conf.Pending.Take(key)
		}
	}
	return problems
}

func canUnplug(key string) bool {
	// PVE's pattern for NICs allows one digit, so removing net10 waits for a restart.
	return slices.Contains(instant, key) || slices.Contains(limits, key) || family(key) == "unused" ||
		family(key) == "net" && len(key) == len("net0")
}

func (e editor) canPlug(key string) bool {
	switch family(key) {
	case "net":
		return true
	case "mp":
		return !e.conf.Values.Has(key)
	case "dev":
		return !e.conf.Values.Has(key) && e.r.Version >= schema.V90
	}
	return slices.Contains(instant, key) || slices.Contains(limits, key)
}

func (e editor) applyDelete(key string) error {
	switch family(key) {
	case "mp":
		return e.keepAsUnused(key)
	case "unused":
		if volid := e.conf.Values[key]; !inUse(e.conf, volid) {
			return e.freeIfOwned(e.r, e.vmid, mount{key, schema.Values{"volume": volid}})
		}
	}
	return nil
}

// keepAsUnused notes the volume now in a slot, whoever owns it. Writing the config drops the note if it is attached again.
func (e editor) keepAsUnused(key string) error {
	if old, err := parseMount(key, e.conf.Values[key]); err == nil && old.isVolume() {
		return e.conf.AddUnused(old.volid())
	}
	return nil
}

// applyValue does what a pending value needs, and rewrites it as it is to be stored. rootfs needs nothing, not even a volume.
func (e editor) applyValue(key string) error {
	switch family(key) {
	case "mp":
		return e.applyMount(key)
	case "net":
		return e.applyNIC(key)
	}
	return nil
}

func (e editor) applyMount(key string) error {
	m, err := parseMount(key, e.conf.Pending[key])
	if err != nil {
		return err
	}
	allocated, err := e.allocate(e.r, e.vmid, m)
	if err != nil {
		return err
	}
	if !allocated && m.isVolume() {
		// A missing volume is only a warning until it has to be mounted.
		if size, err := e.disks.Size(e.r.Node.Name, m.volid()); err == nil {
			m.setSize(size)
		} else if e.running {
			return err
		}
	}
	e.conf.Pending[key] = m.String()
	return e.keepAsUnused(key)
}

func (e editor) applyNIC(key string) error {
	nic := split(nicKeys, e.conf.Pending[key])
	nic["type"] = "veth"
	if !nic.Has("hwaddr") {
		nic["hwaddr"] = e.r.NewMAC()
	}
	if e.running {
		if err := checkBridgeExists(e.r.Node, nic); err != nil {
			return err
		}
		// Plugging a NIC saves the whole config, even if the request then fails for another key.
		e.conf.Values[key] = nicKeys.Print(nic)
		if err := e.r.Write(core.CT, e.vmid, e.conf); err != nil {
			return err
		}
	}
	e.conf.Pending[key] = nicKeys.Print(nic)
	return nil
}
