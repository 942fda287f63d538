package container

import (
	"slices"
	"strings"

	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
)

// The privileges that PVE asks for, by kind of key.
const (
	privOptions = "VM.Config.Options"
	privCPU     = "VM.Config.CPU"
	privMemory  = "VM.Config.Memory"
	privNetwork = "VM.Config.Network"
)

// configOptions are all keys of a container's config but its volumes, and the inputs of its creation.
var configOptions = slices.Concat(
	option.Table{
		{Name: "name", Key: "hostname", Type: option.String, MaxLen: 255, Pattern: task.DNSNamePattern, Form: task.DNSNameForm,
			Hot: option.Always, Privilege: privNetwork, Doc: "The container's host name, by which it is found."},
	},
	creationOptions, task.CommonOptions, resourceOptions, networkOptions, systemOptions,
)

var creationOptions = option.Table{
	{Name: "ostemplate", Type: option.String, CreateOnly: true, MaxLen: 255,
		Pattern: volume.IDPattern + `|/.+`, Form: "a volume ID such as local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst",
		Doc: "The archive that a new container is unpacked from."},
	{Name: "password", Type: option.Verbatim, CreateOnly: true, Secret: true, Pattern: `(?s).{5,}`, Form: "at least 5 characters long",
		Doc: "Root's password in a new container."},
	{Name: "ssh_keys", Key: "ssh-public-keys", Type: option.SSHKeys, Sep: "\n", CreateOnly: true,
		Doc: "Root's public SSH keys in a new container, as a list or one to a line."},
	{Name: "unprivileged", Type: option.Bool, Automatic: "true", Fixed: true, Keep: true, Implied: "0", Privilege: "Sys.Modify",
		Doc: "Map the container's root to a harmless user of the node; a new container does unless this is false."},
}

var resourceOptions = option.Table{
	{Name: "cores", Type: option.Int, Range: "1..8192", Hot: option.Always, Privilege: privCPU,
		Doc: "How many of the node's cores the container sees, if not all."},
	{Name: "cpulimit", Type: option.Float, Range: "0..8192", Implied: "0", Hot: option.Always, Privilege: privCPU,
		Doc: "The most CPU time that the container gets, in cores; 0 is no limit."},
	task.CPUUnitsOption("0..500000"),
	{Name: "memory", Type: option.MiB, Range: "16..", Implied: "512", Keep: true, Hot: option.Always, Privilege: privMemory,
		Doc: "The container's memory, such as `2G`; a bare number is MiB."},
	{Name: "swap", Type: option.MiB, Automatic: "512", Range: "0..", Hot: option.Always, Privilege: privMemory,
		Doc: "How much of the node's swap it may use; a bare number is MiB."},
}

var networkOptions = option.Table{
	{Name: "networks", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "net", Count: 32}}, Hot: option.Always, Privilege: privNetwork,
		Doc: "The network interfaces.", Fields: slices.Concat(option.Table{
			{Name: "name", Type: option.String, Required: true, Automatic: `eth\d+`, Pattern: task.InterfacePattern, Form: "an interface's name such as eth0",
				Doc: "The interface's name inside the container; a new net0 is eth0, and so on."},
		}, task.LinkFields(true), task.AddressFields, option.Table{
			{Name: "mac", Key: "hwaddr", Aliases: []string{"macaddr"}, Type: option.MAC, Automatic: option.AnyValue,
				Doc: "The MAC address; left out, PVE picks one and it is kept."},
			{Name: "trunks", Type: option.Set, Sep: ";", Pattern: `\d+`, Form: "a VLAN's number", Doc: "The VLANs that reach the container tagged."},
			{Name: "mtu", Type: option.Int, Range: "64..65535", Doc: "The MTU, if not the bridge's."},
			{Name: "host_managed", Key: "host-managed", Type: option.Bool, Implied: "0", Since: "9.1",
				Doc: "Have the node set the addresses, for a container with no network service of its own."},
			{Name: "type", Type: option.String, Enum: []string{"veth"}, Implied: "veth", Doc: "The kind of interface."},
		})},
	{Name: "nameservers", Key: "nameserver", Type: option.List, Sep: " ", Privilege: privNetwork,
		Pattern: task.IPPattern + `|fe80:[0-9a-fA-F:]+%\S+`, Form: "an IP address such as 192.0.2.53",
		Doc: "The DNS servers, if not the node's."},
	{Name: "searchdomain", Type: option.List, Sep: " ", Pattern: task.DNSNamePattern, Form: "a domain such as example.org",
		Privilege: privNetwork, Doc: "The DNS search domains, if not the node's."},
}

var systemOptions = option.Table{
	{Name: "features", Type: option.Props, Privilege: "VM.Allocate", Doc: "What the container may do beyond the usual.", Fields: option.Table{
		{Name: "nesting", Type: option.Bool, Implied: "0", Doc: "Run containers inside it, as systemd's own sandboxing needs too."},
		{Name: "keyctl", Type: option.Bool, Implied: "0", Doc: "Use the kernel's keyring while unprivileged, as Docker does."},
		{Name: "fuse", Type: option.Bool, Implied: "0", Doc: "Mount FUSE file systems."},
		{Name: "mknod", Type: option.Bool, Implied: "0", Doc: "Make some device nodes while unprivileged."},
		{Name: "mount", Type: option.Set, Sep: ";", Pattern: `\w+`, Form: "a type of file system such as nfs", Doc: "Mount file systems of these types."},
		{Name: "force_rw_sys", Type: option.Bool, Implied: "0", Doc: "Have a writable /sys while unprivileged."},
	}},
	{Name: "dev", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "dev", Count: 256}}, Since: "8.1", RootOnly: task.LogInAsRoot,
		Doc: "Devices of the node passed to the container.", Fields: option.Table{
			{Name: "path", Type: option.String, Bare: true, Required: true, Doc: "The device's path, the same on the node and inside.",
				Pattern: `/dev(/([^/.]|\.[^/.]|\.\.[^/])[^/]*|/)+`, Form: "a path under /dev, with no . or .. in it"},
			{Name: "mode", Type: option.Quoted, Pattern: `0[0-7]{3}`, Form: `four octal digits such as "0660"`, Doc: "Its access mode inside, in quotes."},
			{Name: "uid", Type: option.Int, Range: "0..", Doc: "Its owner inside."},
			{Name: "gid", Type: option.Int, Range: "0..", Doc: "Its group inside."},
			{Name: "deny_write", Key: "deny-write", Type: option.Bool, Implied: "0", Since: "8.3", Doc: "Let the container only read it."},
		}},
	{Name: "entrypoint", Type: option.String, Implied: "/sbin/init", Since: "9.1", Privilege: privOptions,
		Doc: "The command that runs as the first process, with its arguments."},
	{Name: "env", Type: environmentType, Sep: "\n", Since: "9.1", Privilege: privOptions,
		Doc: "The whole environment of that process, as a mapping or a list of NAME=value. A value is masked in all output " +
			"if its name holds one of " + strings.Join(secretWords, ", ") + ", in any letter case; other values are shown."},
	{Name: "timezone", Type: option.String, Pattern: `[\w+./-]+`, Form: "host, or a zone such as Europe/Vienna", Privilege: privOptions,
		Doc: "The time zone, or `host` for the node's."},
	{Name: "ostype", Type: option.String, Automatic: option.AnyValue, Keep: true, Privilege: privOptions,
		Enum: []string{"debian", "devuan", "ubuntu", "centos", "fedora", "opensuse", "archlinux", "alpine", "gentoo", "nixos", "unmanaged"},
		Doc:  "The distribution whose files PVE sets up, if not the one that it detects; `unmanaged` leaves them alone."},
	{Name: "arch", Keep: true, Type: option.String, Automatic: option.AnyValue, Enum: []string{"amd64", "i386", "arm64", "armhf", "riscv32", "riscv64"}, Privilege: privOptions,
		Doc: "The architecture of its programs, if not the one that PVE detects."},
	{Name: "console", Type: option.Bool, Implied: "1", Privilege: privOptions, Doc: "Give it a /dev/console."},
	{Name: "tty", Type: option.Int, Range: "0..6", Implied: "2", Privilege: privOptions, Doc: "How many terminals it has."},
	{Name: "cmode", Type: option.String, Enum: []string{"tty", "console", "shell"}, Implied: "tty", Privilege: privOptions,
		Doc: "What PVE's console opens; `shell` asks for no login."},
	{Name: "debug", Type: option.Bool, Implied: "0", Privilege: privOptions, Doc: "Log its start in detail."},
}

var foreignOptions = option.Table{
	{Name: "disk", Aliases: []string{"disk_volume"}, Type: option.String, Refuse: "use `rootfs: {storage: ..., size: ...}`"},
	{Name: "mount_volumes", Type: option.String, Refuse: "use `mounts: {mp0: ...}`"},
	{Name: "pubkey", Type: option.String, Refuse: "use `ssh_keys`"},
	{Name: "cpus", Type: option.String, Refuse: "use `cpulimit`"},
}
