package vm

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

func complete(key string, want, have pve.Props, config func(string) string) {
	switch {
	case key == "smbios1":
		encodeSMBIOS(want, have)
	case key == "machine" && isWindows(config("ostype")):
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

// laterKeys returns the keys that PVE would spoil if it got them in one request with the other edits.
func laterKeys(b *plan.Builder, edits []plan.Edit) []string {
	var keys []string
	if overwritesBoot(b, edits) {
		keys = append(keys, "boot")
	}
	if passwordAwaitsOSType(b, edits) {
		keys = append(keys, passwordKey)
	}
	return keys
}

// hot covers what changes the shape of the machine, and the devices that not every guest can have plugged in.
func hot(c plan.Change, byRow bool) bool {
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

func review(r plan.Review) {
	warnOfUnreadCloudInit(r)
	reviewBoot(r)
	reviewAgent(r)
	reviewVCPUs(r)
	reviewBalloon(r)
	reviewMemoryHotplug(r)
	reviewIOThreads(r)
	reviewCloudInit(r)
	reviewPassword(r)
	reviewSMBIOS(r)
	reviewTPM(r)
	reviewIOMMU(r)
}

// reviewAgent refuses a wait for addresses that could only time out.
func reviewAgent(r plan.Review) {
	t, g := r.Task, r.Guest()
	if t.Args.Bool("wait_for_ip") && g.Status == cluster.Running && len(t.MACs(g)) > 0 && !pve.Text(t.Fields("agent", g.Current["agent"])["enabled"]).Bool() {
		r.Refuse("wait_for_ip", "a VM tells its addresses through the QEMU guest agent, which is not enabled on %s; "+
			"add `agent: true`, and `allow: [restart]` if it runs", t.Label())
	}
}

func reviewIOMMU(r plan.Review) {
	machine, _ := pve.ParseProps(r.Config["machine"], "type")
	if r.Changes("machine") && machine["viommu"] == "intel" && !strings.Contains(machine["type"], "q35") {
		r.Refuse("machine.viommu", "is intel, which needs a q35 machine; add `type: q35`, or use virtio")
	}
}

func reviewVCPUs(r plan.Review) {
	count := func(key string) int { return pve.Text(cmp.Or(r.Config[key], "1")).Int() }
	most := count("cores") * count("sockets")
	if (r.Changes("vcpus") || r.Changes("cores") || r.Changes("sockets")) && r.Config["smp"] == "" && most > 0 && count("vcpus") > most {
		r.Flaw("vcpus", "is %d, more than the %d of `cores` times `sockets`, so the VM could not start; lower it, or raise those", count("vcpus"), most)
	}
}

func reviewTPM(r plan.Review) {
	if v, _ := volume.Parse(r.Config["tpmstate0"]); r.Task.NamesKey("tpmstate0") && v.ID != "" && r.Config["ostype"] == "win11" && v.Props["version"] != "v2.0" {
		r.Warn("disks.tpmstate0 has PVE's default version, v1.2, which cannot be changed later; Windows 11 needs `version: v2.0`")
	}
}

func memoryOf(r plan.Review) pve.Text {
	row := configOptions.Find("memory")
	return pve.Text(row.Canon(cmp.Or(r.Config["memory"], row.Implied)))
}

func reviewBalloon(r plan.Review) {
	memory, balloon := memoryOf(r), pve.Text(r.Config["balloon"])
	if (r.Changes("memory") || r.Changes("balloon")) && memory != option.Unknown && balloon.Int() > memory.Int() {
		r.Refuse("balloon", "is %s MiB, more than the %s MiB of `memory`; lower it, or raise memory", balloon, memory)
	}
}

// reviewMemoryHotplug checks what memory hot-plug needs: NUMA, and memory that is 1 GiB plus a whole number of DIMMs.
// PVE would round any other size up on a running VM, and fail to start a stopped one.
func reviewMemoryHotplug(r plan.Review) {
	if !strings.Contains(r.Config["hotplug"], "memory") || !slices.ContainsFunc([]string{"memory", "hotplug", "numa"}, r.Changes) {
		return
	}
	switch {
	case pve.Text(r.Config["numa"]).Bool():
	case r.Restarts():
		r.Refuse("numa", "is off beside memory hot-plug, so the VM would be shut down and could not start again; say `numa: true`, or take memory out of `hotplug`")
	default:
		r.Warn("hotplug: PVE starts a VM with memory hot-plug only if it has `numa: true`")
	}
	memory := memoryOf(r)
	if memory == option.Unknown || r.Config["hugepages"] == "1024" { // 1 GiB pages make the DIMMs larger, so the sizes below do not hold
		return
	}
	const fixedMiB, firstDIMMMiB, dimmsPerSize = 1024, 512, 32 // after every 32 DIMMs their size doubles
	pluggable := fixedMiB
	for n := 0; pluggable < memory.Int(); n++ {
		pluggable += firstDIMMMiB << (n / dimmsPerSize)
	}
	if pluggable != memory.Int() {
		r.Flaw("memory", "is %s MiB, and with memory hot-plug PVE needs 1G and then whole modules; the next size that fits is %d", memory, pluggable)
	}
}

func reviewIOThreads(r plan.Review) {
	for _, slot := range idem.Keys(r.Config) {
		if option.SlotPrefix(slot) != "scsi" || !r.Task.NamesKey(slot) || r.Config["scsihw"] == "virtio-scsi-single" {
			continue
		}
		if v, _ := volume.Parse(r.Config[slot]); pve.Text(v.Props["iothread"]).Bool() {
			r.Warn("disks.%s.iothread is stored, but QEMU uses it only with `scsihw: virtio-scsi-single`", slot)
		}
	}
}
