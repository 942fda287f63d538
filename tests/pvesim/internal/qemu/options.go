package qemu

import (
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const (
	uuidPattern    = `[a-fA-F0-9]{8}(?:-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}`
	rangesPattern  = `\d+(?:-\d+)?(?:;\d+(?:-\d+)?)*`
	pciPattern     = `(?:[a-f0-9]{4,}:)?[a-f0-9]{2}:[a-f0-9]{2}(?:\.[a-f0-9])?`
	machinePattern = `(pc|pc(-i440fx)?-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?|q35|pc-q35-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?|virt(?:-\d+(\.\d+)+)?(\+pve\d+)?)`
	nicModels      = "e1000 e1000-82540em e1000-82544gc e1000-82545em e1000e i82551 i82557b i82559er ne2k_isa ne2k_pci pcnet rtl8139 virtio vmxnet3"
	maxNICs        = 32
)

var (
	boolean      = schema.Bool()
	natural      = schema.Int().Min(0)
	positive     = schema.Int().Min(1)
	configID     = schema.Format("pve-configid")
	keyList      = schema.Format("pve-configid-list")
	nodeName     = schema.Format("pve-node")
	storageID    = schema.Format("pve-storage-id")
	volumeID     = schema.Format("pve-volume-id")
	snapshotName = configID.MaxLen(40)
)

func enum(words string) schema.Prop { return schema.Enum(strings.Fields(words)...) }

// each returns the same row for several keys.
func each(keys string, p schema.Prop) schema.Object {
	o := schema.Object{}
	for key := range strings.FieldsSeq(keys) {
		o[key] = p
	}
	return o
}

// The keys of each property string but the drives' and the CPU's.
var (
	agentKeys = schema.Object{
		"enabled": boolean.Required().DefaultKey(), "fstrim_cloned_disks": boolean, "type": enum("virtio isa"),
		"freeze-fs":           boolean.Since(schema.V92),
		"guest-fsfreeze":      schema.Alias("freeze-fs").Since(schema.V92),
		"freeze-fs-on-backup": schema.Alias("freeze-fs").Before(schema.V92, boolean),
	}
	audioKeys = schema.Object{"device": enum("ich9-intel-hda intel-hda AC97").Required(), "driver": enum("spice none")}
	bootKeys  = schema.Object{
		"legacy": schema.Pattern(`[acdn]{1,4}`).DefaultKey(), "order": schema.String().Check(checkBootDevices),
	}
	cicustomKeys = each("meta network user vendor", volumeID)
	hostpciKeys  = schema.Merge(
		each("rombar pcie x-vga legacy-igd", boolean),
		each("vendor-id device-id sub-vendor-id sub-device-id", schema.Pattern(`0x[0-9a-fA-F]{4}`)),
		schema.Object{
			"host": schema.Pattern(pciPattern + `(;` + pciPattern + `)*`).DefaultKey(), "mapping": configID,
			"romfile": schema.Pattern(`[^,;]+`), "mdev": schema.Pattern(`[^/.:]+`), "driver": enum("vfio keep").Since(schema.V91),
		})
	ipconfigKeys = schema.Object{
		"ip": schema.Format("pve-ipv4-config"), "gw": schema.Format("ipv4").Requires("ip"),
		"ip6": schema.Format("pve-ipv6-config"), "gw6": schema.Format("ipv6").Requires("ip6"),
	}
	ivshmemKeys = schema.Object{"size": positive.Required(), "name": schema.Pattern(`[a-zA-Z0-9\-]+`)}
	machineType = schema.Pattern(machinePattern).MaxLen(40)
	machineKeys = schema.Merge(each("enable-s3 enable-s4", boolean.Since(schema.V84)), schema.Object{
		"type": machineType.DefaultKey(), "viommu": enum("intel virtio"), "aw-bits": schema.Number().Range(32, 64).Since(schema.V91),
	})
	memoryKeys = schema.Object{"current": schema.Int().Min(16).Required().DefaultKey()}
	nicKeys    = schema.Merge(each(nicModels, schema.Alias("macaddr").KeyAlias("model")), schema.Object{
		"model": enum(nicModels).Required().DefaultKey(), "macaddr": schema.Format("mac-addr"), "bridge": schema.Format("pve-bridge-id"),
		"queues": schema.Int().Range(0, 64), "rate": schema.Number().Min(0), "mtu": schema.Int().Range(1, 65520),
		"tag": schema.Int().Range(1, 4094), "trunks": schema.Pattern(rangesPattern),
		"firewall": boolean, "link_down": boolean, "host-tunnel": boolean.Since(schema.V92),
	})
	numaKeys = schema.Object{
		"cpus": schema.Pattern(rangesPattern).Required(), "hostnodes": schema.Pattern(rangesPattern),
		"memory": schema.Number(), "policy": enum("preferred bind interleave"),
	}
	rngKeys = schema.Object{
		"source": enum("/dev/urandom /dev/random /dev/hwrng").Required().DefaultKey(), "max_bytes": schema.Int(), "period": schema.Int(),
	}
	sevKeys = schema.Merge(each("no-debug no-key-sharing kernel-hashes", boolean), schema.Object{
		"type":      enum("std es snp").MaxLen(3).Required().DefaultKey().Before(schema.V84, enum("std es").Required().DefaultKey()),
		"allow-smt": boolean.Since(schema.V84),
	})
	smbiosKeys = schema.Merge(
		each("version serial manufacturer product sku family", schema.Pattern(`[A-Za-z0-9+/]+={0,2}`)),
		schema.Object{"uuid": schema.Pattern(uuidPattern), "base64": boolean})
	spiceKeys = schema.Object{"foldersharing": boolean, "videostreaming": enum("off all filter")}
	tdxKeys   = schema.Object{
		"type": enum("tdx").Required().DefaultKey(), "attestation": boolean.Required(), "vsock-cid": schema.Int().Min(2), "vsock-port": natural,
	}
	usbKeys = schema.Object{
		"host":    schema.Pattern(`(?:(0x)?[0-9A-Fa-f]{4}:(0x)?[0-9A-Fa-f]{4}|\d+-\d+(\.\d+)*|(?i:spice))`).DefaultKey(),
		"mapping": configID, "usb3": boolean,
	}
	vgaKeys = schema.Object{
		"type":   enum("cirrus qxl qxl2 qxl3 qxl4 none serial0 serial1 serial2 serial3 std virtio virtio-gl vmware").DefaultKey(),
		"memory": schema.Int().Range(4, 512), "clipboard": enum("vnc").Since(schema.V81),
	}
	virtiofsKeys = schema.Merge(each("direct-io expose-xattr expose-acl", boolean), schema.Object{
		"dirid": configID.Required().DefaultKey(), "cache": enum("auto always metadata never"),
	})
	watchdogKeys = schema.Object{"model": enum("i6300esb ib700").DefaultKey(), "action": enum("reset shutdown poweroff pause debug none")}
)

var cloudInitOptions = schema.Merge(
	each("ciuser cipassword searchdomain", schema.String()),
	schema.Slots("ipconfig", maxNICs, schema.PropertyString(ipconfigKeys)),
	schema.Object{
		"cicustom":   schema.PropertyString(cicustomKeys),
		"citype":     enum("configdrive2 nocloud opennebula"),
		"ciupgrade":  boolean,
		"nameserver": schema.Format("address-list"),
		"sshkeys":    schema.Format("urlencoded"),
	})

// writableOptions are the config keys that create and update accept.
var writableOptions = schema.Merge(
	cloudInitOptions,
	driveOptions(),
	each("acpi autostart freeze keephugepages kvm localtime numa onboot protection reboot tablet tdf template", boolean),
	each("cores smp sockets vcpus", positive),
	schema.Slots("hostpci", 16, schema.PropertyString(hostpciKeys)),
	schema.Slots("net", maxNICs, schema.PropertyString(nicKeys)),
	schema.Slots("numa", 8, schema.PropertyString(numaKeys)),
	schema.Slots("parallel", 3, schema.Pattern(`/dev/parport\d+|/dev/usb/lp\d+`)),
	schema.Slots("serial", 4, schema.Pattern(`(/dev/[^,]+|socket)`)),
	schema.Slots("usb", 14, schema.PropertyString(usbKeys)),
	schema.Slots("virtiofs", 10, schema.PropertyString(virtiofsKeys).Since(schema.V84)),
	schema.Object{
		"affinity":           schema.String().Check(checkCPUSet),
		"agent":              schema.PropertyString(agentKeys),
		"allow-ksm":          boolean.Since(schema.V91),
		"amd-sev":            schema.PropertyString(sevKeys).Since(schema.V83),
		"arch":               enum("x86_64 aarch64"),
		"args":               schema.String(),
		"audio0":             schema.PropertyString(audioKeys),
		"balloon":            natural,
		"bios":               enum("seabios ovmf"),
		"boot":               schema.PropertyString(bootKeys),
		"bootdisk":           schema.Pattern(`(ide|sata|scsi|virtio)\d+`).Check(checkBootDisk),
		"cdrom":              schema.PropertyString(ideKeys),
		"cpu":                schema.PropertyString(cpuKeys).Check(checkCPU),
		"cpulimit":           schema.Number().Range(0, 128),
		"cpuunits":           schema.Int().Range(1, 262144),
		"description":        schema.String().MaxLen(8192),
		"hookscript":         volumeID,
		"hotplug":            schema.String().Check(checkHotplug),
		"hugepages":          enum("any 2 1024"),
		"intel-tdx":          schema.PropertyString(tdxKeys).Since(schema.V91),
		"ivshmem":            schema.PropertyString(ivshmemKeys),
		"keyboard":           enum("de de-ch da en-gb en-us es fi fr fr-be fr-ca fr-ch hu is it ja lt mk nl no pl pt pt-br sv sl tr"),
		"lock":               enum("backup clone create migrate rollback snapshot snapshot-delete suspending suspended"),
		"machine":            schema.PropertyString(machineKeys).Before(schema.V82, machineType),
		"memory":             schema.PropertyString(memoryKeys).Before(schema.V81, schema.Int().Min(16)),
		"migrate_downtime":   schema.Number().Min(0),
		"migrate_speed":      natural,
		"name":               schema.Format("dns-name"),
		"ostype":             enum("other wxp w2k w2k3 w2k8 wvista win7 win8 win10 win11 l24 l26 solaris"),
		"rng0":               schema.PropertyString(rngKeys),
		"scsihw":             enum("lsi lsi53c810 virtio-scsi-pci virtio-scsi-single megasas pvscsi"),
		"shares":             schema.Int().Range(0, 50000),
		"smbios1":            schema.PropertyString(smbiosKeys).MaxLen(512),
		"spice_enhancements": schema.PropertyString(spiceKeys),
		"startdate":          schema.Pattern(`(now|\d{4}-\d{1,2}-\d{1,2}(T\d{1,2}:\d{1,2}:\d{1,2})?)`),
		"startup":            schema.Format("pve-startup-order"),
		"tags":               schema.Format("pve-tag-list"),
		"vga":                schema.PropertyString(vgaKeys),
		"vmgenid":            schema.Pattern(`(?:` + uuidPattern + `|[01])`),
		"vmstatestorage":     storageID,
		"watchdog":           schema.PropertyString(watchdogKeys),
	})

// allOptions adds the keys that only PVE itself writes.
var allOptions = schema.Merge(
	writableOptions,
	each("meta parent vmstate runningmachine runningcpu running-nets-host-mtu", schema.String()),
	schema.Object{"snaptime": natural})

var slotName = regexp.MustCompile(`^([a-z]+)\d+$`)

// family returns "net" for net0, and "" for a key without a number.
func family(key string) string {
	if match := slotName.FindStringSubmatch(key); match != nil {
		return match[1]
	}
	return ""
}

func among(word, words string) bool { return slices.Contains(strings.Fields(words), word) }

// slots returns a section's keys of the named families, sorted as text.
func slots(section schema.Values, families string) []string {
	return slices.DeleteFunc(section.Keys(), func(key string) bool { return !among(family(key), families) })
}

// split reads a property string that was validated when it came in. The result is never nil.
func split(keys schema.Object, text string) schema.Values {
	values, _ := keys.Split(schema.V92, text)
	return values.Clone()
}

var bootableDevice = regexp.MustCompile(`^(net([12]?\d|3[01])|usb(\d|1[0-3])|hostpci(\d|1[0-5]))$`)

func checkBootDevices(_ schema.Version, list string) error {
	for _, device := range schema.SplitList(list) {
		if !bootableDevice.MatchString(device) && !slices.Contains(bootDriveKeys, device) {
			return core.Errorf("invalid boot device '%s'", device)
		}
	}
	return nil
}

func checkBootDisk(_ schema.Version, key string) error {
	return failIf(!isDrive(key), "invalid boot disk '%s'", key)
}

func hotplugFeatures(value string) []string {
	switch value {
	case "0":
		return nil
	case "1":
		return []string{"network", "disk", "usb"}
	}
	return schema.SplitList(value)
}

func checkHotplug(_ schema.Version, value string) error {
	for _, feature := range hotplugFeatures(value) {
		if !among(feature, "network disk cpu memory usb cloudinit") {
			return core.Errorf("invalid hotplug feature '%s'", feature)
		}
	}
	return nil
}
