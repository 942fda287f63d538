package properties

import (
	"slices"
	"strings"
)

// The catalogue is written apart from the product's option tables, so that the two do not share a mistake.

// A field is a scalar option, or one sub-key of a property string.
type field struct {
	name, key string // the user's and PVE's
	form      form
	values    []string // as PVE writes them
	implied   string   // what an absent key means
	needed    bool     // in a new property string; it cannot be unset
}

func row(names string, form form, values ...string) field {
	name, key, differs := strings.Cut(names, "/")
	if !differs {
		key = name
	}
	return field{name: name, key: key, form: form, values: values}
}

func toggle(names, implied string) field { return row(names, boolean, "0", "1").or(implied) }

func (f field) or(implied string) field { f.implied = implied; return f }
func (f field) must() field             { f.needed = true; return f }

// A setting is one config key. A scalar has one field, under the sub-key "".
type setting struct {
	parent string // the collection or group that holds it, as a path
	name   string
	key    string
	fields []field
	entry  bool   // one slot of a collection
	bare   string // the sub-key that PVE leaves out
}

func scalar(parent string, f field) setting {
	s := setting{parent: parent, name: f.name, key: f.key}
	f.name, f.key = "", ""
	s.fields = []field{f}
	return s
}

func scalars(parent string, fields ...field) (settings []setting) {
	for _, f := range fields {
		settings = append(settings, scalar(parent, f))
	}
	return settings
}

func entries(parent, bare string, keys []string, fields ...field) (settings []setting) {
	for _, key := range keys {
		settings = append(settings, setting{parent: parent, name: strings.Replace(key, "ipconfig", "net", 1), key: key, fields: fields, entry: true, bare: bare})
	}
	return settings
}

func (s setting) isScalar() bool { return s.fields[0].key == "" }
func (s setting) path() string   { return strings.TrimPrefix(s.parent+"."+s.name, ".") }

func (s setting) field(key string) field {
	if i := slices.IndexFunc(s.fields, func(f field) bool { return f.key == key }); i >= 0 {
		return s.fields[i]
	}
	return field{key: key}
}

// A kind is a type of guest, with the settings and the slots that the generators use.
type kind struct {
	module, api, nameKey string
	collection           string // of volumes
	settings, slots      []setting
}

func (k *kind) isVM() bool { return k.module == "vm" }

// setting describes any config key; one that the catalogue lacks is a scalar.
func (k *kind) setting(key string) setting {
	for _, s := range slices.Concat(k.settings, k.slots, drawnApart) {
		if s.key == key {
			return s
		}
	}
	if isSlot(key) {
		return setting{parent: k.collection, name: key, key: key, bare: "volume", entry: true, fields: []field{{key: "volume"}}}
	}
	return scalar("", row(key, text))
}

func prefix(key string) string { return strings.TrimRight(key, "0123456789") }

func isSlot(key string) bool {
	return slices.Contains([]string{"ide", "sata", "scsi", "virtio", "efidisk", "tpmstate", "mp", "rootfs", "unused"}, prefix(key))
}

var firmware = []string{"efidisk0", "tpmstate0"}

var storages = []string{"local-lvm", "nfs"}

var common = append(scalars("",
	row("description", text, "one line", "a: b, c=d\nand 100% more"),
	row("tags", set, "a", "a;b", "b;prod;web"),
	toggle("onboot", "0"),
	row("cpulimit", number, "0", "0.5", "2").or("0"),
	row("cpuunits", number, "50", "200"),
), setting{name: "startup", key: "startup", fields: []field{
	row("order", number, "1", "5"), row("up", number, "10", "30"), row("down", number, "20"),
}})

// drawnApart are the settings whose values depend on the rest of the guest.
var drawnApart = []setting{scalar("", toggle("protection", "0")), {name: "boot", key: "boot", fields: []field{row("order", list)}}}

var link = []field{
	row("bridge", text, "vmbr0").must(), row("tag", number, "10", "20"), toggle("firewall", "0"), toggle("link_down", "0"),
	row("rate", number, "12.5", "100"),
}

var (
	macs      = []string{"BC:24:11:0A:0B:01", "BC:24:11:0A:0B:02", "BC:24:11:0A:0B:03"}
	addresses = []field{row("ip", word, "dhcp", "192.0.2.10/24").must(), row("ip6", word, "auto", "2001:db8::a/64")}
	drive     = []field{
		row("discard", onOff, "on", "ignore").or("ignore"), row("cache", word, "none", "writeback").or("none"),
		toggle("backup", "1"), toggle("replicate", "1"), row("mbps_rd", number, "50", "12.5"), row("serial", text, "abc", "X1"),
	}
	mount = []field{toggle("replicate", "1"), toggle("acl", ""), row("mountoptions", set, "noatime", "noatime;nodev")}
)

var virtualMachine = &kind{
	module: "vm", api: "qemu", nameKey: "name", collection: "disks",
	settings: slices.Concat(common,
		scalars("",
			row("cores", number, "1", "2", "4").or("1"), row("sockets", number, "1", "2").or("1"),
			row("memory", mebibytes, "512", "1024", "2048").or("512"), row("balloon", mebibytes, "0", "256", "512"),
			row("ostype", word, "other", "l26").or("other"), toggle("tablet", "1"), toggle("numa", "0"),
			row("scsihw", word, "lsi", "virtio-scsi-pci", "virtio-scsi-single").or("lsi"),
			row("hotplug", set, "disk,network,usb", "network", "disk,usb").or("disk,network,usb"),
		),
		scalars("cloud_init",
			row("user/ciuser", text, "admin", "debian"), toggle("upgrade/ciupgrade", "1"),
			row("nameservers/nameserver", list, "192.0.2.53", "192.0.2.54 192.0.2.53"),
		),
		[]setting{
			{name: "agent", key: "agent", bare: "enabled", fields: []field{toggle("enabled", "0").must(), toggle("fstrim_cloned_disks", "0")}},
			{name: "cpu", key: "cpu", bare: "cputype", fields: []field{
				row("cputype", text, "host", "x86-64-v2-AES").must(), row("flags", set, "+aes", "+aes;-pcid"), toggle("hidden", "0"),
			}},
			{name: "vga", key: "vga", bare: "type", fields: []field{row("type", word, "std", "qxl"), row("memory", mebibytes, "16", "32")}},
		},
		entries("networks", "model", []string{"net0", "net1", "net12"}, slices.Concat(link, []field{
			row("model", word, "virtio", "e1000").must(), row("mac/macaddr", mac, macs...), row("trunks", set, "30", "30;40"),
		})...),
		entries("cloud_init.ipconfig", "", []string{"ipconfig0"}, addresses...),
	),
	slots: slices.Concat(
		entries("disks", "volume", []string{"scsi0", "scsi1", "scsi2"}, slices.Concat(drive, []field{toggle("ssd", "0"), toggle("iothread", "0")})...),
		entries("disks", "volume", []string{"virtio0", "sata0"}, drive...),
	),
}

var container = &kind{
	module: "container", api: "lxc", nameKey: "hostname", collection: "mounts",
	settings: slices.Concat(common,
		scalars("",
			row("cores", number, "1", "2", "4"), row("memory", mebibytes, "512", "1024", "2048").or("512").must(),
			row("swap", mebibytes, "0", "512", "1024"), row("tty", number, "1", "2").or("2"), toggle("console", "1"),
			row("cmode", word, "tty", "shell").or("tty"), row("timezone", text, "host", "Europe/Vienna"),
			row("nameservers/nameserver", list, "192.0.2.53", "192.0.2.54 192.0.2.53"),
		),
		[]setting{{name: "features", key: "features", fields: []field{toggle("nesting", "0")}}},
		entries("networks", "", []string{"net0", "net1", "net12"}, slices.Concat(link, addresses, []field{
			row("mac/hwaddr", mac, macs...), row("mtu", number, "1400", "1500"),
		})...),
	),
	slots: append(
		entries("mounts", "volume", []string{"mp0", "mp1", "mp2"}, slices.Concat(mount, []field{
			row("path/mp", text, "/mnt/a", "/srv/b c").must(), toggle("backup", "0"), toggle("ro", "0"),
		})...),
		setting{name: "rootfs", key: "rootfs", bare: "volume", fields: mount},
	),
}
