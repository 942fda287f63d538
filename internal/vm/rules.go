package vm

import (
	"cmp"
	"strings"

	"idem.pve/internal/guest"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// keepPinnedMachine takes the version that PVE pins a Windows VM's machine to for the plain type that was asked for.
func keepPinnedMachine(key string, want, have pve.Props, config func(string) string) {
	if key != "machine" || !guest.IsWindows(config("ostype")) {
		return
	}
	family := map[string]string{"q35": "pc-q35-", "pc": "pc-i440fx-", "virt": "virt-"}[want["type"]]
	if family != "" && strings.HasPrefix(have["type"], family) {
		want["type"] = have["type"]
	}
}

// held covers what changes the shape of the machine: the balloon device, and room for CPUs or memory to be plugged in.
func held(key, before, after string) bool {
	switch key {
	case "balloon":
		return (before == "0") != (after == "0")
	case "hotplug":
		return strings.Contains(before+after, "cpu") || strings.Contains(before+after, "memory")
	}
	return false
}

func review(r guest.Review) {
	reviewBalloon(r)
	reviewIOThreads(r)
	reviewCloudInit(r)
}

func reviewBalloon(r guest.Review) {
	row := configOptions.Find("memory")
	memory, balloon := pve.Text(row.Canon(cmp.Or(r.Config["memory"], row.Implied))), pve.Text(r.Config["balloon"])
	if (r.Names("memory") || r.Names("balloon")) && memory != option.Unknown && balloon.Int() > memory.Int() {
		r.Refuse("balloon", "is %s MiB, more than the %s MiB of `memory`; lower it, or raise memory", balloon, memory)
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
		if r.Config[slot] == "" && args.Sub("ipconfig").Sub(slot).Str("state") != "absent" {
			r.Warn("cloud_init.ipconfig.%s is stored, but has no effect until the VM has networks.%[1]s", slot)
		}
	}
}
