package vm

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/guest"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

func complete(key string, want, have pve.Props, config func(string) string) {
	switch {
	case key == "smbios1":
		encodeSMBIOS(want, have)
	case key == "machine" && guest.IsWindows(config("ostype")):
		keepPinnedMachine(want, have)
	}
}

// keepPinnedMachine takes the version that PVE pins a Windows VM's machine to for the plain type that was asked for.
func keepPinnedMachine(want, have pve.Props) {
	family := map[string]string{"q35": "pc-q35-", "pc": "pc-i440fx-", "virt": "virt-"}[want["type"]]
	if family != "" && strings.HasPrefix(have["type"], family) {
		want["type"] = have["type"]
	}
}

// hot covers what changes the shape of the machine, and the devices that not every guest can have plugged in.
func hot(c guest.Change, byRow bool) bool {
	switch {
	case c.Key == "balloon":
		return (c.Before == "0") == (c.After == "0")
	case c.Key == "hotplug":
		return !strings.Contains(c.Before+c.After, "cpu") && !strings.Contains(c.Before+c.After, "memory")
	case c.Key == "agent":
		return byRow && c.Before != "0"
	case option.SlotPrefix(c.Key) == "usb":
		return byRow && slices.Contains([]string{"l26", "win8", "win10", "win11"}, c.InEffect["ostype"]) && !pinnedBefore71(c.InEffect["machine"])
	}
	return byRow
}

// pinnedBefore71 reports whether the machine is too old for the USB controller that hot-plugs.
func pinnedBefore71(machine string) bool {
	for _, old := range []string{"-1.", "-2.", "-3.", "-4.", "-5.", "-6.", "-7.0"} {
		if strings.Contains(machine, old) {
			return true
		}
	}
	return false
}

func review(r guest.Review) {
	reviewVCPUs(r)
	reviewBalloon(r)
	reviewMemoryHotplug(r)
	reviewIOThreads(r)
	reviewCloudInit(r)
	reviewSMBIOS(r)
	reviewTPM(r)
	reviewIOMMU(r)
}

func reviewIOMMU(r guest.Review) {
	machine, _ := pve.ParseProps(r.Config["machine"], "type")
	if r.Names("machine") && machine["viommu"] == "intel" && !strings.Contains(machine["type"], "q35") {
		r.Refuse("machine.viommu", "is intel, which needs a q35 machine; add `type: q35`, or use virtio")
	}
}

func reviewVCPUs(r guest.Review) {
	count := func(key string) int { return pve.Text(cmp.Or(r.Config[key], "1")).Int() }
	most := count("cores") * count("sockets")
	if (r.Changes("vcpus") || r.Changes("cores") || r.Changes("sockets")) && r.Config["smp"] == "" && most > 0 && count("vcpus") > most {
		r.Flaw("vcpus", "is %d, more than the %d of `cores` times `sockets`, so the VM could not start; lower it, or raise those", count("vcpus"), most)
	}
}

func reviewTPM(r guest.Review) {
	if v, _ := volume.Parse(r.Config["tpmstate0"]); r.Names("tpmstate0") && v.ID != "" && r.Config["ostype"] == "win11" && v.Props["version"] != "v2.0" {
		r.Warn("disks.tpmstate0 has PVE's default version, v1.2, which cannot be changed later; Windows 11 needs `version: v2.0`")
	}
}

func memoryOf(r guest.Review) pve.Text {
	row := configOptions.Find("memory")
	return pve.Text(row.Canon(cmp.Or(r.Config["memory"], row.Implied)))
}

func reviewBalloon(r guest.Review) {
	memory, balloon := memoryOf(r), pve.Text(r.Config["balloon"])
	if (r.Names("memory") || r.Names("balloon")) && memory != option.Unknown && balloon.Int() > memory.Int() {
		r.Refuse("balloon", "is %s MiB, more than the %s MiB of `memory`; lower it, or raise memory", balloon, memory)
	}
}

// reviewMemoryHotplug objects to memory that is no whole number of modules. PVE would round it up
// on a running VM, and fail to start a stopped one.
func reviewMemoryHotplug(r guest.Review) {
	if !strings.Contains(r.Config["hotplug"], "memory") || !r.Changes("memory") && !r.Changes("hotplug") {
		return
	}
	if !pve.Text(r.Config["numa"]).Bool() {
		r.Warn("hotplug: PVE starts a VM with memory hot-plug only if it has `numa: true`")
	}
	memory := memoryOf(r)
	if memory == option.Unknown || r.Config["hugepages"] == "1024" { // whose modules are larger
		return
	}
	const fixedMiB, firstModuleMiB, modulesPerSize = 1024, 512, 32
	pluggable := fixedMiB
	for n := 0; pluggable < memory.Int(); n++ {
		pluggable += firstModuleMiB << (n / modulesPerSize)
	}
	if pluggable != memory.Int() {
		r.Flaw("memory", "is %s MiB, and with memory hot-plug PVE needs 1G and then whole modules; the next size that fits is %d", memory, pluggable)
	}
}

func reviewIOThreads(r guest.Review) {
	for _, slot := range idem.Keys(r.Config) {
		if option.SlotPrefix(slot) != "scsi" || !r.Names(slot) || r.Config["scsihw"] == "virtio-scsi-single" {
			continue
		}
		if v, _ := volume.Parse(r.Config[slot]); pve.Text(v.Props["iothread"]).Bool() {
			r.Warn("disks.%s.iothread is stored, but QEMU uses it only with `scsihw: virtio-scsi-single`", slot)
		}
	}
}

func reviewCloudInit(r guest.Review) {
	args := r.Args.Sub("cloud_init")
	custom, _ := pve.ParseProps(r.Config["cicustom"], "")
	for _, by := range []struct{ snippet, replaced string }{{"user", "user password ssh_keys upgrade"}, {"network", "ipconfig nameservers searchdomain"}} {
		for name := range strings.FieldsSeq(by.replaced) {
			if args.Has(name) && custom[by.snippet] != "" {
				r.Warn("cloud_init.%s is stored, but cloud_init.%s_data replaces the data that it goes into; put it in the snippet", name, by.snippet)
			}
		}
	}
	for _, slot := range idem.Keys(args.Sub("ipconfig")) {
		key := "ipconfig" + strings.TrimPrefix(slot, "net")
		fields, _ := pve.ParseProps(r.Config[key], "")
		if idle := guest.IdleGateways(fields); len(idle) > 0 && r.Changes(key) {
			r.Flaw("cloud_init.ipconfig."+slot+"."+idle[0], "needs a fixed address beside it, or PVE ignores the whole entry; give one, or `unset` this")
		}
		if r.Config[slot] == "" && args.Sub("ipconfig").Sub(slot).Str("state") != "absent" {
			r.Warn("cloud_init.ipconfig.%s is stored, but has no effect until the VM has networks.%[1]s", slot)
		}
	}
}
