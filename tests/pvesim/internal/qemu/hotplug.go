package qemu

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const (
	staticMemoryMiB = 1024
	immediateKeys   = "description hookscript lock migrate_downtime migrate_speed name onboot protection shares startup tags vmstatestorage"
	coldDriveKeys   = "aio cache discard iothread product queues ro ssd vendor"
)

// errStaysPending is no failure: the change waits for the next stop or start.
var errStaysPending = errors.New("skip")

func pendingUnless(possible bool) error {
	if possible {
		return nil
	}
	return errStaysPending
}

// A hotplug changes a running VM.
type hotplug struct {
	vm
	conf     *core.Config
	features []string
}

func (h hotplug) can(feature string) bool { return slices.Contains(h.features, feature) }

func (v vm) isImmediate(key string) bool {
	return among(key, immediateKeys) || cloudInitOptions.Has(v.Version, key)
}

// hotplugPending applies what it can of the selected pending changes, and every one that needs no device.
func (v vm) hotplugPending(conf *core.Config, selected map[string]bool, problems schema.Problems) error {
	h := hotplug{v, conf, hotplugFeatures(conf.Values.Or("hotplug", "1"))}
	applied := func(key string, err error) bool {
		if err != nil && !errors.Is(err, errStaysPending) {
			problems[key] = fmt.Sprintf("hotplug problem - %v\n", err)
		}
		return err == nil
	}
	for _, key := range conf.Pending.Keys() {
		if v.isImmediate(key) {
			h.commit(key)
		}
	}
	for _, key := range core.SortedKeys(conf.Deletes) {
		if selected[key] && applied(key, h.remove(key)) {
			v.recordCloudInitChange(conf, key, "")
			delete(conf.Values, key)
			delete(conf.Deletes, key)
		}
	}
	for _, key := range conf.Pending.Keys() {
		if selected[key] && applied(key, h.change(key, conf.Pending[key])) {
			h.commit(key)
		}
	}
	if err := v.write(conf); err != nil || !h.can("cloudinit") || len(conf.CloudInit) == 0 {
		return err
	}
	return v.buildCloudInit(conf)
}

func (h hotplug) commit(key string) {
	h.recordCloudInitChange(h.conf, key, h.conf.Pending[key])
	h.conf.Values[key] = h.conf.Pending.Take(key)
}

func (h hotplug) remove(key string) error {
	switch {
	case h.isImmediate(key):
		return nil
	case family(key) == "net" && h.can("network"), family(key) == "usb" && h.canPlugUSB():
		return h.unplug(key)
	case among(family(key), "scsi virtio") && h.can("disk"):
		if err := h.unplug(key); err != nil {
			return err
		}
		return h.removeDrive(h.conf, key)
	}
	return h.changeSetting(key, "")
}

func (h hotplug) change(key, value string) error {
	switch {
	case family(key) == "net":
		return h.changeNIC(key, split(nicKeys, value))
	case family(key) == "usb":
		return cmp.Or(pendingUnless(h.canPlugUSB()), h.checkMapped(key, value))
	case among(family(key), "ide sata scsi virtio"):
		return h.changeDrive(driveAt(key, value))
	case key == "agent":
		return pendingUnless(h.conf.Values.Bool(key) && maps.Equal(coldAgentKeys(h.conf.Values[key]), coldAgentKeys(value)))
	}
	return h.changeSetting(key, value)
}

// changeSetting handles the options for which a deletion, an empty value, is a change to the default.
func (h hotplug) changeSetting(key, value string) error {
	old := h.conf.Values[key]
	switch key {
	case "cpuunits", "cpulimit":
		return nil
	case "hotplug":
		return pendingUnless(!strings.Contains(old+value, "cpu") && !strings.Contains(old+value, "memory"))
	case "tablet":
		return pendingUnless(h.can("usb"))
	case "balloon":
		return pendingUnless((old == "0") == (value == "0"))
	case "vcpus":
		return cmp.Or(pendingUnless(h.can("cpu")), failIf(number(value) > maxCPUs(h.conf.Values), "you can't add more vcpus than maxcpus"))
	case "memory":
		return h.changeMemory(memoryMiB(old), memoryMiB(value))
	}
	return errStaysPending
}

func coldAgentKeys(value string) schema.Values {
	agent := split(agentKeys, value)
	if !agent.Bool("enabled") {
		return nil
	}
	delete(agent, "fstrim_cloned_disks")
	return agent
}

func (h hotplug) canPlugUSB() bool {
	return h.can("usb") && among(h.conf.Values["ostype"], "l26 win8 win10 win11") &&
		machineRank(versionedMachine(h.Version, h.conf.Values)) >= 701
}

// wholeDIMMs rounds memory up to what can be plugged: 32 DIMMs of 512 MiB, then 32 of twice that, and so on.
func wholeDIMMs(mib int) (total, lastDIMM int) {
	total = staticMemoryMiB
	for n := 0; total < mib; n++ {
		lastDIMM = 512 << (n / 32)
		total += lastDIMM
	}
	return total, lastDIMM
}

func (h hotplug) changeMemory(old, mib int) error {
	switch {
	case !h.can("memory"):
		return errStaysPending
	case mib == old:
		return nil
	case mib < staticMemoryMiB:
		return core.Errorf("memory can't be lower than %d MB", staticMemoryMiB)
	case mib < old && h.guest().RefuseUnplug:
		return core.BadParam("memory", "error unplug memory module")
	}
	total, _ := wholeDIMMs(mib)
	h.conf.Pending["memory"] = strconv.Itoa(total)
	return nil
}

func (h hotplug) unplug(key string) error {
	return cmp.Or(
		failIf(slices.Contains(bootDisks(h.conf.Values), key), "can't unplug bootdisk '%s'", key),
		failIf(among(family(key), "ide sata"), "can't unplug device '%s'", key),
		failIf(h.guest().RefuseUnplug, "error on hot-unplugging device '%s' - still busy in guest?", key),
	)
}

// differ compares as text, so an explicit default differs from none.
func differ(a, b schema.Values, keys string) bool {
	return slices.ContainsFunc(strings.Fields(keys), func(key string) bool { return a[key] != b[key] })
}

func (h hotplug) changeNIC(key string, nic schema.Values) error {
	if !h.conf.Values.Has(key) {
		return cmp.Or(pendingUnless(h.can("network")), h.checkNIC(key, nic))
	}
	old := split(nicKeys, h.conf.Values[key])
	if !differ(old, nic, "model macaddr queues mtu") && old.Has("bridge") && nic.Has("bridge") {
		return h.checkNIC(key, nic)
	}
	return cmp.Or(pendingUnless(h.can("network")), h.unplug(key), h.checkNIC(key, nic))
}

func (h hotplug) changeDrive(d drive) error {
	if d.isCloudInit() {
		with := h.conf.Values.Clone()
		with[d.key] = d.String()
		if err := h.writeCloudInitImage(with); err != nil {
			return err
		}
		clear(h.conf.CloudInit)
	}
	if h.conf.Values.Has(d.key) {
		old := driveAt(d.key, h.conf.Values[d.key])
		switch {
		case old.isCDROM() != d.isCDROM():
			return core.Errorf("unable to change media type")
		case old.isCloudInit() && d.file() == "none":
			return h.detach(h.conf, old)
		case old.isCDROM():
			return nil
		case old.file() == d.file():
			return pendingUnless(!differ(old.Values, d.Values, coldDriveKeys))
		}
		if err := cmp.Or(pendingUnless(h.can("disk")), h.unplug(d.key)); err != nil {
			return err
		}
		return h.detach(h.conf, old)
	}
	return cmp.Or(pendingUnless(h.can("disk") && among(family(d.key), "scsi virtio")),
		failIf(among(d.file(), "none cdrom"), "unable to parse volume ID '%s'", d.file()))
}
