package qemu

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const bridgeMTU = 1500

var startParams = schema.Object{
	"skiplock": boolean, "timeout": natural, "machine": writableOptions["machine"], "force-cpu": schema.String(),
	"stateuri": schema.String().MaxLen(128), "migratedfrom": nodeName, "targetstorage": schema.Format("storage-pair-list"),
	"migration_type": enum("secure insecure"), "migration_network": schema.Format("CIDR"),
	"with-conntrack-state": boolean.Since(schema.V90), "nets-host-mtu": schema.Pattern(`net\d+=\d+(,net\d+=\d+)*`).Since(schema.V91),
}

func (v vm) start() (any, error) {
	err := v.checkRootParams("stateuri", "skiplock", "migratedfrom", "migration_type", "migration_network", "targetstorage",
		"force-cpu", "with-conntrack-state", "nets-host-mtu")
	if err != nil {
		return nil, err
	}
	if v.HAManaged(v.id) {
		return v.RequestHAStart(v.id)
	}
	return v.forkLocked("qmstart", vm.boot)
}

// boot starts the VM. The caller holds its flock.
func (v vm) boot() error {
	conf, err := v.load()
	if err != nil {
		return err
	}
	if conf.Values.Bool("template") {
		return core.Errorf("you can't start a vm if it's a template")
	}
	if conf.Values["lock"] == "backup" && v.running() {
		return v.setPaused(false)
	}
	resuming := conf.Values["lock"] == "suspended"
	if err := v.checkLock(conf); err != nil && !resuming {
		return err
	}
	if v.running() {
		return core.Errorf("VM %d already running", v.id)
	}
	if !resuming {
		if err := v.applyPending(conf, schema.Problems{}); err != nil {
			return err
		}
	}
	if err := v.buildCloudInit(conf); err != nil {
		return err
	}
	if err := v.checkBootable(conf.Values); err != nil {
		return err
	}
	if err := v.Work(); err != nil {
		return err
	}
	v.SetRunning(v.id, true)
	v.guest().Private = lastBoot{v.guest().Starts, conf.Values.Clone()}
	v.guest().Paused = conf.Values.Bool("freeze")
	if !resuming {
		return nil
	}
	v.Logf("Resumed VM, removing state")
	delete(conf.Values, "lock")
	v.dropSavedState(conf.Values)
	return v.write(conf)
}

// checkBootable refuses, in the order in which QEMU's command line is built, what a write accepted.
func (v vm) checkBootable(conf schema.Values) error {
	if conf.Has("hookscript") {
		if err := v.store.CheckHookscript(v.Node.Name, conf["hookscript"]); err != nil {
			return core.Errorf("hookscript error for %d on pre-start: %v", v.id, err)
		}
	}
	machine, qemu := versionedMachine(v.Version, conf), qemuVersions[v.Version]
	if err := cmp.Or(
		v.checkVolumesUsable(conf),
		failIf(machineRank(machine) > machineRank(qemu),
			"Installed QEMU version '%s' is too old to run machine type '%s+pve0', please upgrade node '%s'", qemu, machine, v.Node.Name),
		v.checkHostDevices(conf),
		failIf(maxCPUs(conf) > v.Node.CPUs, "MAX %d vcpus allowed per VM on this node", v.Node.CPUs),
		checkMemoryLayout(conf),
	); err != nil {
		return err
	}
	v.warnAtStart(conf)
	for _, key := range nicSlots(conf) {
		if err := v.checkNIC(key, split(nicKeys, conf[key])); err != nil {
			return err
		}
	}
	return failIf(conf.Int("vcpus") > maxCPUs(conf), "start failed: QEMU exited with code 1")
}

func (v vm) warnAtStart(conf schema.Values) {
	if conf["bios"] == "ovmf" && !conf.Has("efidisk0") {
		v.Warnf("no efidisk configured! Using temporary efivars disk.")
	}
	if efi := driveAt("efidisk0", conf["efidisk0"]); conf["bios"] == "ovmf" && efi.Bool("pre-enrolled-keys") &&
		efi.Values["ms-cert"] != "2023k" && v.Version >= schema.V92 {
		v.Warnf("EFI disk without 'ms-cert=2023k' option, suggesting that not all UEFI 2023\ncertificates from Microsoft are enrolled yet.")
	}
	for _, d := range drives(conf) {
		if family(d.key) == "scsi" && d.Bool("iothread") && conf["scsihw"] != "virtio-scsi-single" {
			v.Warnf("iothread is only valid with virtio disk or virtio-scsi-single controller, ignoring")
		}
	}
}

func (v vm) checkVolumesUsable(conf schema.Values) error {
	for _, d := range drives(conf) {
		if v.store.Dangles(v.Node.Name, d.file()) {
			return core.Errorf("stat for '%s' failed - No such file or directory", d.file())
		}
		if d.storage() == "" {
			continue
		}
		s, storageErr := v.store.Config(d.storage())
		ref, parseErr := v.store.Parse(d.file())
		_, missing := v.volumeSize(d.file())
		unsuited := failIf(!s.Holds(ref.Content), "storage '%s' does not support content-type '%s'", s.ID, ref.Content)
		if err := cmp.Or(storageErr, parseErr, unsuited, missing); err != nil {
			return err
		}
	}
	return nil
}

// checkHostDevices takes a device that is named by its address to exist.
func (v vm) checkHostDevices(conf schema.Values) error {
	for _, key := range slots(conf, "hostpci usb virtiofs") {
		needsQ35 := family(key) == "hostpci" && split(hostpciKeys, conf[key]).Bool("pcie")
		if err := cmp.Or(
			v.checkMapped(key, conf[key]),
			failIf(needsQ35 && !strings.Contains(conf["machine"], "q35"), "q35 machine model is not enabled"),
		); err != nil {
			return err
		}
	}
	return nil
}

func (v vm) checkMapped(key, value string) error {
	kind, id := mappingOf(key, value)
	switch {
	case id == "" || v.isMappedOn(v.Node.Name, kind, id):
		return nil
	case kind == "dir":
		return core.Errorf("Directory ID %s does not exist.", id)
	}
	return core.Errorf("%s device mapping not found for '%s'", strings.ToUpper(kind), id)
}

func (v vm) isMappedOn(node, kind, id string) bool {
	mapping := v.Mappings[kind][id]
	return mapping != nil && slices.ContainsFunc(mapping.Map, func(entry string) bool {
		return slices.Contains(strings.Split(entry, ","), "node="+node)
	})
}

func checkMemoryLayout(conf schema.Values) error {
	pluggable, memory := slices.Contains(hotplugFeatures(conf["hotplug"]), "memory"), memoryMiB(conf["memory"])
	aligned, dimm := wholeDIMMs(memory)
	nodes, nodeMemory := slots(conf, "numa"), 0
	for _, key := range nodes {
		nodeMemory += split(numaKeys, conf[key]).Int("memory")
	}
	return cmp.Or(
		failIf(pluggable && !conf.Bool("numa"), "NUMA needs to be enabled for memory hotplug"),
		failIf(pluggable && len(nodes) > 0, "cannot enable memory hotplugging with custom NUMA topology"),
		failIf(pluggable && memory < staticMemoryMiB, "minimum memory must be %dMB", staticMemoryMiB),
		failIf(conf.Has("hugepages") && !conf.Bool("numa"), "numa needs to be enabled to use hugepages"),
		failIf(conf.Bool("numa") && len(nodes) > 0 && nodeMemory != memory, "total memory for NUMA nodes must be equal to vm static memory"),
		failIf(pluggable && aligned != memory, "memory size (%d) must be aligned to %d for hotplugging", memory, dimm),
	)
}

// checkNIC fails where plugging a NIC into its bridge would.
func (v vm) checkNIC(key string, nic schema.Values) error {
	mtu, virtio := nic.Int("mtu"), nic["model"] == "virtio"
	switch {
	case !nic.Has("mtu") || v.Version < schema.V90:
	case !nic.Has("bridge"):
		v.Warnf("netdev %s: ignoring MTU '%d', no bridge configured", key, mtu)
	case !virtio:
		v.Warnf("netdev %s: ignoring MTU '%d', not using VirtIO", key, mtu)
	}
	if !nic.Has("bridge") {
		return nil
	}
	return cmp.Or(
		failIf(!slices.Contains(v.Node.Bridges, nic["bridge"]), "bridge '%s' does not exist", nic["bridge"]),
		failIf(virtio && mtu > 1 && mtu < 576, "netdev %s: MTU '%d' is smaller than the IP minimum MTU '576'", key, mtu),
		failIf(virtio && mtu > bridgeMTU, "netdev %s: MTU '%d' is bigger than the bridge MTU '%d' - adjust the MTU for the network "+
			"device in the VM configuration, while ensuring that the bridge is configured as desired.", key, mtu, bridgeMTU),
	)
}
