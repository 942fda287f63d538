package vm

import (
	"strings"

	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
)

var deviceOptions = option.Table{
	{Name: "vga", Type: option.Props, Privilege: privHardware, Doc: "The display.", Fields: option.Table{
		{Name: "type", Type: option.String, Bare: true, Doc: "The graphics card, or the serial port that serves as the console.",
			Enum: []string{"std", "cirrus", "vmware", "qxl", "qxl2", "qxl3", "qxl4", "virtio", "virtio-gl",
				"serial0", "serial1", "serial2", "serial3", "none"}},
		{Name: "memory", Type: option.MiB, Range: "4..512", Doc: "The card's memory; a bare number is MiB."},
		{Name: "clipboard", Type: option.String, Enum: []string{"vnc"}, Since: "8.1", Doc: "Share the clipboard over VNC instead of SPICE."},
	}},
	{Name: "keyboard", Type: option.Choice, Privilege: privOptions, Doc: "The keyboard layout of the VNC console.",
		Enum: []string{"da", "de", "de-ch", "en-gb", "en-us", "es", "fi", "fr", "fr-be", "fr-ca", "fr-ch", "hu", "is", "it", "ja",
			"lt", "mk", "nl", "no", "pl", "pt", "pt-br", "sl", "sv", "tr"}},
	{Name: "tablet", Type: option.Bool, Implied: "1", Hot: "usb", Privilege: privHardware,
		Doc: "Add a USB tablet, which keeps the console's pointer in step."},
	{Name: "spice_enhancements", Type: option.Props, RootOnly: task.LogInAsRoot, Doc: "Extras for a SPICE console.", Fields: option.Table{
		{Name: "foldersharing", Type: option.Bool, Implied: "0", Doc: "Let the client share a folder with the guest."},
		{Name: "videostreaming", Type: option.Choice, Enum: []string{"off", "all", "filter"}, Implied: "off",
			Doc: "Which moving parts of the screen are sent as video."},
	}},
	{Name: "audio0", Type: option.Props, Privilege: privHardware, Doc: "A sound card.", Fields: option.Table{
		{Name: "device", Type: option.String, Required: true, Enum: []string{"ich9-intel-hda", "intel-hda", "AC97"}, Doc: "The emulated card."},
		{Name: "driver", Type: option.String, Enum: []string{"spice", "none"}, Implied: "spice", Doc: "Where the sound goes."},
	}},
	{Name: "rng0", Type: option.Props, RootBefore: "8.4", Privilege: privHardware, Doc: "A source of randomness for the guest.", Fields: option.Table{
		// PVE's web interface cannot read a bare source.
		{Name: "source", Type: option.String, Bare: true, Keyed: true, Required: true,
			Enum: []string{"/dev/urandom", "/dev/random", "/dev/hwrng"}, Doc: "The node's device to read."},
		{Name: "max_bytes", Type: option.Int, Implied: "1024", Doc: "Bytes that the guest may read in each period; 0 is no limit."},
		{Name: "period", Type: option.Int, Implied: "1000", Doc: "That period in milliseconds."},
	}},
	{Name: "watchdog", Type: option.Props, Privilege: privHardware, Doc: "A watchdog that acts when the guest hangs.", Fields: option.Table{
		// Not Implied: a VM without the key has no watchdog at all.
		{Name: "model", Type: option.String, Bare: true, Enum: []string{"i6300esb", "ib700"}, Default: "i6300esb", Doc: "The emulated device."},
		{Name: "action", Type: option.String, Enum: []string{"reset", "shutdown", "poweroff", "pause", "debug", "none"},
			Doc: "What happens when it fires."},
	}},
	{Name: "ivshmem", Type: option.Props, RootOnly: task.LogInAsRoot, Doc: "Memory shared with the node or other VMs.", Fields: option.Table{
		{Name: "size", Type: option.MiB, Required: true, Range: "1..", Doc: "How much; a bare number is MiB."},
		{Name: "name", Type: option.String, Pattern: `[a-zA-Z0-9-]+`, Form: "letters, digits and hyphens",
			Doc: "The name under which it is shared, if not the VMID."},
	}},
}

const (
	mappingPattern = `[a-zA-Z][\w-]+`
	mappingForm    = "the name of a resource mapping"
	useMapping     = "use `mapping` instead, or " + task.LogInAsRoot
)

var passthroughOptions = option.Table{
	{Name: "serial", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "serial", Count: 4}}, Privilege: privHardware,
		Doc: "The serial ports.", Fields: option.Table{
			{Name: "device", Type: option.String, Bare: true, Required: true, Pattern: `socket|/dev/.+`, Form: "socket, or a path under /dev",
				RootOnly: "use `socket` instead, or " + task.LogInAsRoot, RootUnless: []string{"socket"},
				Doc: "`socket` for a console, or a device of the node."},
		}},
	{Name: "parallel", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "parallel", Count: 3}}, RootOnly: task.LogInAsRoot,
		Doc: "The parallel ports.", Fields: option.Table{
			{Name: "device", Type: option.String, Bare: true, Required: true, Doc: "A device of the node.",
				Pattern: `/dev/(parport|usb/lp)\d+`, Form: "a device such as /dev/parport0 or /dev/usb/lp0"},
		}},
	{Name: "usb", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "usb", Count: 14}}, Hot: "usb", Privilege: privHardware,
		Doc: "USB devices passed to the guest.", Fields: option.Table{
			{Name: "host", Type: option.Quoted, Bare: true, Same: strings.EqualFold, RootOnly: useMapping, RootUnless: []string{"spice", "SPICE"},
				Pattern: `(0x)?[0-9a-fA-F]{4}:(0x)?[0-9a-fA-F]{4}|\d+-\d+(\.\d+)*|(?i:spice)`,
				Form:    "an ID such as 046d:c52b, a port such as 1-2.3, or spice",
				Doc:     "A device of the node by its ID or port, or `spice` for one of the client's."},
			{Name: "mapping", Type: option.String, Pattern: mappingPattern, Form: mappingForm,
				Doc: "A USB resource mapping, instead of `host`."},
			{Name: "usb3", Type: option.Bool, Implied: "0", Doc: "Use a USB 3 port, as current machine types do anyway."},
		}},
	{Name: "hostpci", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "hostpci", Count: 16}}, Privilege: privHardware,
		Doc: "PCI devices passed to the guest.", Fields: option.Table{
			{Name: "host", Type: option.List, Sep: ";", Bare: true, Same: samePCIAddresses, RootOnly: useMapping,
				Pattern: `([a-f0-9]{4,}:)?[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?`, Form: `a PCI address in lower case and in quotes, such as "0000:01:00.0"`,
				Doc: "The device's address on the node; without a function, all of its functions."},
			{Name: "mapping", Type: option.String, Pattern: mappingPattern, Form: mappingForm,
				Doc: "A PCI resource mapping, instead of `host`."},
			{Name: "mdev", Type: option.String, Pattern: `[^/.:]+`, Form: "a type such as nvidia-63", Doc: "The type of mediated device to make."},
			{Name: "pcie", Type: option.Bool, Implied: "0", Doc: "Attach it as PCI Express, which needs q35."},
			{Name: "x_vga", Key: "x-vga", Type: option.Bool, Implied: "0", Doc: "Make it the guest's primary graphics card."},
			{Name: "legacy_igd", Key: "legacy-igd", Type: option.Bool, Implied: "0", Doc: "Pass Intel integrated graphics in legacy mode."},
			{Name: "rombar", Type: option.Bool, Implied: "1", Doc: "Let the guest see the device's ROM."},
			{Name: "romfile", Type: option.String, Pattern: `[^,;]+`, Form: "a file name without , or ;", RootOnly: task.LogInAsRoot,
				Doc: "A file in the node's /usr/share/kvm to use as that ROM."},
			{Name: "driver", Type: option.String, Enum: []string{"vfio", "keep"}, Implied: "vfio", Since: "9.1",
				Doc: "Whether the node binds the device to vfio-pci or keeps its driver."},
			pciIDField("vendor-id", "vendor"),
			pciIDField("device-id", "device"),
			pciIDField("sub-vendor-id", "subsystem vendor"),
			pciIDField("sub-device-id", "subsystem device"),
		}},
	{Name: "virtiofs", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "virtiofs", Count: 10}}, Since: "8.4", Privilege: privDisk,
		Doc: "Directories of the node shared with the guest.", Fields: option.Table{
			{Name: "dirid", Type: option.String, Bare: true, Required: true, Pattern: mappingPattern, Form: mappingForm,
				Doc: "A directory mapping, whose name is also the tag to mount."},
			{Name: "cache", Type: option.String, Enum: []string{"auto", "always", "metadata", "never"}, Implied: "auto",
				Doc: "What the guest may cache."},
			{Name: "direct_io", Key: "direct-io", Type: option.Bool, Implied: "0", Doc: "Pass the guest's O_DIRECT on to the node."},
			{Name: "expose_acl", Key: "expose-acl", Type: option.Bool, Implied: "0", Doc: "Support POSIX ACLs, and so extended attributes."},
			{Name: "expose_xattr", Key: "expose-xattr", Type: option.Bool, Implied: "0", Doc: "Support extended attributes."},
		}},
}

func pciIDField(key, what string) option.Option {
	return option.Option{Name: strings.ReplaceAll(key, "-", "_"), Key: key, Type: option.Quoted, Same: strings.EqualFold,
		Pattern: `0x[0-9a-fA-F]{4}`, Form: `an ID such as "0x10de"`, Doc: "The " + what + " ID that the guest sees."}
}

// samePCIAddresses knows that an address without a domain is in domain 0000.
func samePCIAddresses(want, live string) bool {
	return strings.ReplaceAll(";"+want, ";0000:", ";") == strings.ReplaceAll(";"+live, ";0000:", ";")
}
