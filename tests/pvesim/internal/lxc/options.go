package lxc

import (
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // time zones are checked the same on every machine

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const (
	maxMounts = 256
	maxNICs   = 32
	printable = `[^\x00-\x08\x0a-\x1F\x7F]`
	idRange   = `[ug]:[0-9]+:[0-9]+:[1-9][0-9]*`
)

var (
	flag      = schema.Bool()
	mountPath = schema.String().Check(checkMountPath).Required()

	rootfsKeys = schema.Object{
		"volume": mountPath.DefaultKey(), "size": schema.Format("disk-size"),
		"acl": flag, "ro": flag, "quota": flag, "replicate": flag, "shared": flag,
		"mountoptions": mountOptions("discard|lazytime|noatime|nodev|noexec|nosuid").
			Before(schema.V83, mountOptions("lazytime|noatime|nodev|noexec|nosuid")),
		"idmap": schema.Pattern(`(?:passthrough|` + idRange + `(?:;` + idRange + `)*)`).Since(schema.V92),
	}
	mountKeys  = schema.Merge(rootfsKeys, schema.Object{"mp": mountPath, "backup": flag, "keepattrs": flag.Since(schema.V92)})
	unusedKeys = schema.Object{"volume": schema.Format("pve-volume-id").Required().DefaultKey()}

	nicKeys = schema.Object{
		"name": schema.Pattern(`[-_.\w]+`).Required(), "bridge": schema.Pattern(`[-_.\w]+`), "type": schema.Enum("veth"),
		"hwaddr": schema.Format("mac-addr"), "mtu": schema.Int().Range(64, 65535), "rate": schema.Number(),
		"ip": schema.Format("pve-ipv4-config"), "gw": schema.Format("ipv4"),
		"ip6": schema.Format("pve-ipv6-config"), "gw6": schema.Format("ipv6"),
		"tag": schema.Int().Range(1, 4094), "trunks": schema.Pattern(`\d+(?:;\d+)*`),
		"firewall": flag, "link_down": flag, "host-managed": flag.Since(schema.V91),
	}
	featureKeys = schema.Object{
		"mount": schema.Pattern(`[a-zA-Z0-9_; ]+`), "nesting": flag, "keyctl": flag, "fuse": flag, "mknod": flag, "force_rw_sys": flag,
	}
	deviceKeys = schema.Object{
		"path": schema.String().Check(checkDevicePath).DefaultKey(), "mode": schema.Pattern(`0[0-7]{3}`),
		"uid": schema.Int().Min(0), "gid": schema.Int().Min(0), "deny-write": flag.Since(schema.V83),
	}

	// options are the keys of a container's config that the API can write.
	options = schema.Merge(
		schema.Object{
			"arch":        schema.Enum("amd64", "i386", "arm64", "armhf", "riscv32", "riscv64"),
			"cmode":       schema.Enum("shell", "console", "tty"),
			"console":     flag,
			"cores":       schema.Int().Range(1, 8192),
			"cpulimit":    schema.Number().Range(0, 8192),
			"cpuunits":    schema.Int().Range(0, 500000),
			"debug":       flag,
			"description": schema.String().MaxLen(8192),
			"entrypoint":  schema.Pattern(printable + `+`).Since(schema.V91),
			"env":         schema.Pattern(`\w+=` + printable + `*(?:\x00\w+=` + printable + `*)*`).Since(schema.V91),
			"features":    schema.PropertyString(featureKeys),
			"hookscript":  schema.Format("pve-volume-id"),
			"hostname":    schema.Format("dns-name").MaxLen(255),
			"lock": schema.Enum(
				"backup", "create", "destroyed", "disk", "fstrim", "migrate", "mounted", "rollback", "snapshot", "snapshot-delete"),
			"memory":     schema.Int().Min(16),
			"nameserver": schema.Format("string-list").Check(checkNameservers),
			"onboot":     flag,
			"ostype": schema.Enum(
				"debian", "devuan", "ubuntu", "centos", "fedora", "opensuse", "archlinux", "alpine", "gentoo", "nixos", "unmanaged"),
			"protection":   flag,
			"rootfs":       schema.PropertyString(rootfsKeys),
			"searchdomain": schema.Format("dns-name-list"),
			"startup":      schema.Format("pve-startup-order"),
			"swap":         schema.Int().Min(0),
			"tags":         schema.Format("pve-tag-list"),
			"template":     flag,
			"timezone":     schema.String().Check(checkTimezone),
			"tty":          schema.Int().Range(0, 6),
			"unprivileged": flag,
		},
		schema.Slots("net", maxNICs, schema.PropertyString(nicKeys)),
		schema.Slots("mp", maxMounts, schema.PropertyString(mountKeys)),
		schema.Slots("unused", maxMounts, schema.PropertyString(unusedKeys)),
		schema.Slots("dev", maxMounts, schema.PropertyString(deviceKeys).Since(schema.V81)),
	)

	// storedOptions adds the keys that only PVE writes.
	storedOptions = schema.Merge(options, schema.Object{"parent": schema.String(), "snaptime": schema.Int()})

	mountSlots  = append([]string{"rootfs"}, slots("mp")...)
	volumeSlots = append(append([]string{}, mountSlots...), slots("unused")...)
)

func slots(prefix string) []string {
	keys := make([]string, maxMounts)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
	}
	return keys
}

// family is a key without its slot number: "mp" for mp3, "memory" for memory.
func family(key string) string { return strings.TrimRight(key, "0123456789") }

func mountOptions(names string) schema.Prop {
	return schema.Pattern(`(?:` + names + `)(?:;(?:` + names + `))*`)
}

var dotSegment = regexp.MustCompile(`/\.\.?(?:/|$)|^\.\./`)

func checkMountPath(_ schema.Version, path string) error {
	if dotSegment.MatchString(path) {
		return core.Errorf("%s contains illegal character sequences", path)
	}
	return nil
}

func checkDevicePath(_ schema.Version, path string) error {
	if dotSegment.MatchString(path) || !strings.HasPrefix(path, "/dev/") {
		return core.Errorf("%s is not a valid device path", path)
	}
	return nil
}

func checkNameservers(_ schema.Version, list string) error {
	for _, server := range schema.SplitList(list) {
		address, link, scoped := strings.Cut(server, "%")
		if scoped && strings.HasPrefix(address, "fe80:") && schema.CheckFormat("pve-iface", link) == nil {
			server = address
		}
		if err := schema.CheckFormat("ip", server); err != nil {
			return err
		}
	}
	return nil
}

// zoneName has the areas of zone.tab, which leaves out names such as CET and Etc/UTC.
var zoneName = regexp.MustCompile(`^(Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Europe|Indian|Pacific)/[A-Z]`)

func checkTimezone(_ schema.Version, zone string) error {
	if zone == "host" || zone == "UTC" {
		return nil
	}
	if _, err := time.LoadLocation(zone); err != nil || !zoneName.MatchString(zone) {
		return core.Errorf("invalid time zone '%s'", zone)
	}
	return nil
}
