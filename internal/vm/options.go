package vm

import (
	"errors"
	"slices"
	"strings"

	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// The privileges that PVE asks for, by kind of key.
const (
	privOptions   = "VM.Config.Options"
	privCPU       = "VM.Config.CPU"
	privMemory    = "VM.Config.Memory"
	privHardware  = "VM.Config.HWType"
	privDisk      = "VM.Config.Disk"
	privNetwork   = "VM.Config.Network"
	privCloudInit = "VM.Config.Cloudinit|VM.Config.Network"
)

const (
	uuidPattern  = `[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}`
	rangePattern = `\d+(-\d+)?`
	rangeForm    = "a number or a range such as 8-11"
)

// configOptions are all keys of a VM's config but its drives.
var configOptions = slices.Concat(
	option.Table{
		{Name: "name", Type: option.String, Pattern: task.DNSNamePattern, Form: task.DNSNameForm,
			Hot: option.Always, Privilege: privOptions, Doc: "The VM's name, by which it is found."},
	},
	task.CommonOptions, cpuOptions, memoryOptions, bootOptions, systemOptions,
	networkOptions, cloudInitOptions, deviceOptions, passthroughOptions, migrationOptions,
)

var bootOptions = option.Table{
	{Name: "boot", Type: option.Props, Rewrite: lettersMeanLegacy, Privilege: privDisk,
		Doc: "What the VM boots from; a list stands for `order`.", Fields: option.Table{
			{Name: "order", Type: option.List, Automatic: option.AnyValue, Sep: ";", Bare: true, Keyed: true, Doc: "The devices to try, first to last.",
				Pattern: `(ide|sata|scsi|virtio|net|usb|hostpci)\d+`, Form: "the slot of a device such as scsi0, ide2 or net0"},
			{Name: "legacy", Type: option.String, Doc: "The old form of `order`, one letter for each kind of device.",
				Pattern: `[acdn]{1,4}`, Form: "up to four of the letters a, c, d and n"},
		}},
	{Name: "bootdisk", Type: option.String, Privilege: privDisk, Doc: "The disk that `c` means in `boot.legacy`.",
		Pattern: `(ide|sata|scsi|virtio)\d+`, Form: "the slot of a disk such as scsi0"},
	{Name: "bios", Type: option.String, Enum: []string{"seabios", "ovmf"}, Implied: "seabios", Privilege: privOptions,
		Doc: "The firmware; `ovmf` is UEFI and keeps its settings on `efidisk0`."},
	{Name: "freeze", Type: option.Bool, Implied: "0", Privilege: "VM.PowerMgmt", Doc: "Start with the CPUs paused."},
	{Name: "reboot", Type: option.Bool, Implied: "1", Privilege: privOptions, Doc: "Let the guest reboot; if false, it stops instead."},
	{Name: "autostart", Type: option.Bool, Implied: "0", Privilege: privOptions,
		Doc: "A flag that PVE stores but does not act on; to start with the node, use `onboot`."},
}

// lettersMeanLegacy reads a bare `cdn` as PVE does, while a bare `scsi0;net0` is an order.
func lettersMeanLegacy(props pve.Props) {
	if bare := props["order"]; bare != "" && strings.Trim(bare, "acdn") == "" && props["legacy"] == "" {
		props["legacy"] = bare
		delete(props, "order")
	}
}

var systemOptions = option.Table{
	{Name: "ostype", Type: option.String, Implied: "other", Privilege: privOptions,
		Enum: []string{"other", "wxp", "w2k", "w2k3", "w2k8", "wvista", "win7", "win8", "win10", "win11", "l24", "l26", "solaris"},
		Doc:  "The guest's operating system, which PVE tunes the hardware for; `l26` is any current Linux."},
	{Name: "agent", Type: option.Props, Privilege: privOptions, Doc: "The QEMU guest agent.", Fields: option.Table{
		{Name: "enabled", Type: option.Bool, Bare: true, Default: "0", Implied: "0", Doc: "Talk to an agent in the guest."},
		{Name: "type", Type: option.String, Enum: []string{"virtio", "isa"}, Implied: "virtio", Doc: "The kind of port that the agent is on."},
		// Of this field's three names, every release takes the oldest.
		{Name: "freeze_fs", Key: "freeze-fs-on-backup", Aliases: []string{"guest-fsfreeze"}, Type: option.Bool, Implied: "1",
			Doc: "Freeze the guest's file systems for a backup, and from PVE 9.2 for snapshots and clones too."},
		{Name: "fstrim_cloned_disks", Type: option.Bool, Implied: "0", Hot: option.Always,
			Doc: "Trim the guest's file systems after a disk has moved."},
	}},
	{Name: "machine", Type: option.Props, Privilege: privHardware, Doc: "The emulated mainboard.", Fields: option.Table{
		{Name: "type", Type: option.String, Bare: true, MaxLen: 40, Automatic: `pc-i440fx-.*`, Doc: "The chipset, with a version to pin it.",
			Pattern: `pc|q35|pc(-i440fx|-q35)?-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?|virt(-\d+(\.\d+)+)?(\+pve\d+)?`,
			Form:    "pc, q35, virt, or a version of one such as pc-q35-9.2"},
		{Name: "viommu", Type: option.String, Enum: []string{"intel", "virtio"}, Since: "8.2",
			Doc: "Give the guest an IOMMU; `intel` needs q35."},
		{Name: "aw_bits", Key: "aw-bits", Type: option.Int, Range: "32..64", Since: "9.1", Needs: "viommu", Doc: "The address width of that IOMMU."},
		{Name: "enable_s3", Key: "enable-s3", Type: option.Bool, Since: "8.4", Doc: "Offer suspend to memory."},
		{Name: "enable_s4", Key: "enable-s4", Type: option.Bool, Since: "8.4", Doc: "Offer suspend to disk."},
	}},
	{Name: "scsihw", Type: option.String, Implied: "lsi", Privilege: privHardware,
		Enum: []string{"lsi", "lsi53c810", "virtio-scsi-pci", "virtio-scsi-single", "megasas", "pvscsi"},
		Doc:  "The SCSI controller; `iothread` on a SCSI disk needs `virtio-scsi-single`."},
	{Name: "hotplug", Type: hotplugType, Enum: []string{"network", "disk", "cpu", "memory", "usb", "cloudinit", "0"},
		Implied: defaultHotplug, Hot: option.Always, Privilege: privHardware,
		Doc: "What may change while the VM runs; false is nothing, and true is network, disk and usb."},
	{Name: "acpi", Type: option.Bool, Implied: "1", Privilege: privHardware, Doc: "Offer ACPI, which a shutdown without the agent needs."},
	{Name: "kvm", Type: option.Bool, Implied: "1", Privilege: privHardware, Doc: "Use hardware virtualisation rather than emulation."},
	{Name: "arch", Type: option.String, Enum: []string{"x86_64", "aarch64"}, RootOnly: task.LogInAsRoot,
		Doc: "The processor architecture, if not the node's."},
	{Name: "localtime", Type: option.Bool, Privilege: privOptions, Doc: "Run the hardware clock in local time, as Windows guests do anyway."},
	{Name: "startdate", Type: option.String, Implied: "now", Privilege: privOptions, Doc: "What the hardware clock reads at start.",
		Pattern: `now|\d{4}-\d{1,2}-\d{1,2}(T\d{1,2}:\d{1,2}:\d{1,2})?`, Form: "now, 2025-06-17 or 2025-06-17T16:01:21"},
	{Name: "tdf", Type: option.Bool, Privilege: privOptions, Doc: "Make up for lost clock ticks, as Windows guests do anyway."},
	smbiosOption,
	{Name: "vmgenid", Type: option.String, Pattern: uuidPattern + `|[01]`, Form: "a UUID, 1 or 0", Same: sameGenerationID,
		RootOnly: task.LogInAsRoot, Doc: "The ID that tells a guest that it was cloned or rolled back; 1 is any, and 0 is none."},
	{Name: "args", Type: option.String, RootOnly: task.LogInAsRoot, Doc: "Further arguments for QEMU's command line."},
}

// sameGenerationID settles for any ID when asked for 1, since writing 1 makes a new one every time.
func sameGenerationID(want, live string) bool {
	return want == "1" && live != "" && live != "0" || strings.EqualFold(want, live)
}

const defaultHotplug = "disk,network,usb"

// hotplugType is a set of words, for which PVE also takes 1 (its default set) and 0 (none).
var hotplugType = &option.Type{
	Ansible: "raw",
	Parse: func(o *option.Option, raw any) (any, error) {
		switch on, _ := option.Bool.Parse(o, raw); on {
		case "1":
			raw = defaultHotplug
		case "0":
			raw = "0"
		}
		value, err := option.Set.Parse(o, raw)
		words, _ := value.([]string)
		switch {
		case len(words) == 0:
			return []string{"0"}, err
		case len(words) > 1 && slices.Contains(words, "0"):
			return nil, errors.New("has 0, which means nothing, beside other words; keep one or the other")
		}
		return words, err
	},
	Canon: func(o *option.Option, text string) string {
		if text == "1" {
			return defaultHotplug
		}
		return option.Set.Canon(o, text)
	},
	Export: func(_ *option.Option, text string) any {
		if text == "0" {
			return false
		}
		return option.Words(text)
	},
}

var migrationOptions = option.Table{
	{Name: "migrate_speed", Type: option.Int, Range: "0..", Implied: "0", Hot: option.Always, Privilege: privOptions,
		Doc: "The speed limit of a migration in MB/s; 0 is none."},
	{Name: "migrate_downtime", Type: option.Float, Range: "0..", Implied: "0.1", Hot: option.Always, Privilege: privOptions,
		Doc: "Seconds for which a live migration aims to pause the guest at most."},
	{Name: "vmstatestorage", Type: option.String, Hot: option.Always, Privilege: privDisk,
		Pattern: volume.StorageID, Form: "a storage's name such as local-lvm",
		Doc: "The storage that takes the VM's memory in snapshots and hibernation."},
}

var foreignOptions = option.Table{
	{Name: "scsi", Aliases: []string{"ide", "sata", "virtio"}, Type: option.String, Refuse: "use `disks: {scsi0: ...}`"},
	{Name: "numa_enabled", Type: option.String, Refuse: "use `numa`"},
	{Name: "searchdomains", Type: option.String, Refuse: "use `cloud_init.searchdomain`"},
}
