package task

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// Patterns and texts that rows of both guest types use.
const (
	dnsLabelPattern  = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
	ipv4OctetPattern = `(25[0-5]|(2[0-4]|1\d|[1-9])?\d)`

	DNSNamePattern   = dnsLabelPattern + `(\.` + dnsLabelPattern + `)*`
	DNSNameForm      = "a DNS name such as web-1: letters, digits, dots and inner hyphens"
	IPPattern        = ipv4OctetPattern + `(\.` + ipv4OctetPattern + `){3}|([0-9a-fA-F]{0,4}:){2,8}[0-9a-fA-F.]*`
	InterfacePattern = `[-.\w]+`

	// LogInAsRoot is the way round for a key that PVE keeps for root.
	LogInAsRoot = "log in as root@pam with api_password and no token"
)

// CommonOptions are the config keys that VMs and containers have alike.
var CommonOptions = option.Table{
	{Name: "description", Type: option.Text, MaxLen: 8192, Hot: option.Always, Privilege: "VM.Config.Options",
		Pattern: `(?s)|[^0].*|0.+`, Form: "another text than 0, which PVE takes for none",
		Doc: "Notes about the guest, which the web interface shows as Markdown; an empty text clears them."},
	{Name: "tags", Type: option.Tags, Sep: ";", Hot: option.Always, Privilege: "VM.Config.Options",
		Pattern: `\w[\w+.-]*`, Form: "a tag of letters, digits and _ + . -, and start with a letter, a digit or _",
		Doc: "All of the guest's tags, in any order; an empty list clears them."},
	{Name: "onboot", Type: option.Bool, Implied: "0", Hot: option.Always, Privilege: "VM.Config.Options",
		Doc: "Start the guest when its node boots."},
	{Name: "startup", Type: option.Props, Hot: option.Always, Privilege: "VM.Config.Options",
		Doc: "The guest's turn when its node starts or stops all guests.", Fields: option.Table{
			// PVE's web interface cannot read a bare order.
			{Name: "order", Type: option.Int, Bare: true, Keyed: true, Range: "0..", Doc: "Lower numbers start first and stop last."},
			{Name: "up", Type: option.Int, Range: "0..", Doc: "Seconds to wait before the next guest starts."},
			{Name: "down", Type: option.Int, Range: "0..", Doc: "Seconds that the guest gets to shut down."},
		}},
	{Name: "protection", Type: option.Bool, Implied: "0", Hot: option.Always, Privilege: "VM.Config.Options",
		Doc: "Make PVE refuse to remove the guest or its volumes."},
	{Name: "hookscript", Type: option.String, Hot: option.Always, RootOnly: LogInAsRoot,
		Pattern: volume.IDPattern, Form: "a volume ID such as local:snippets/hook.sh",
		Doc: "An executable snippet that the node runs as the guest starts and stops."},
	{Name: "template", Type: option.Bool, Local: true, Privilege: "VM.Allocate",
		Doc: "Turn the guest into a template, which cannot be undone."},
}

// CPUUnitsOption returns the row of cpuunits, whose range differs between the guest types.
func CPUUnitsOption(limits string) option.Option {
	return option.Option{Name: "cpuunits", Type: option.Int, Range: limits, Hot: option.Always, Privilege: "VM.Config.CPU",
		Doc: "The guest's weight when guests compete for CPU time; under cgroup v2 PVE keeps it between 1 and 10000.",
		Same: func(want, live string) bool {
			units, err := strconv.Atoi(want)
			return err == nil && strconv.Itoa(min(max(units, 1), 10000)) == live
		}}
}

// LinkFields returns the fields of a network interface that both guest types have and change in place.
func LinkFields(needsBridge bool) option.Table {
	return slices.Concat(option.Table{{
		Name: "bridge", Type: option.String, Hot: option.Always, Keep: needsBridge, Pattern: InterfacePattern, Form: "a bridge's name such as vmbr0",
		Doc: "The bridge or SDN network that the interface is plugged into.",
	}}, portFields)
}

var portFields = option.Table{
	{Name: "tag", Type: option.Int, Range: "1..4094", Hot: option.Always, Doc: "The VLAN of the interface's untagged traffic."},
	{Name: "firewall", Type: option.Bool, Implied: "0", Hot: option.Always, Doc: "Filter the interface's traffic with PVE's firewall."},
	{Name: "link_down", Type: option.Bool, Implied: "0", Hot: option.Always, Doc: "Act as if the cable were unplugged."},
	{Name: "rate", Type: option.Float, Range: "0..", Implied: "0", Hot: option.Always, Doc: "The speed limit in MB/s; 0 is none."},
}

// AddressFields are the IP settings of a container's interface and of a VM's cloud-init.
var AddressFields = option.Table{
	{Name: "ip", Doc: "An IPv4 address with its prefix length, `dhcp` or `manual`.",
		Type: addressType(isIPv4CIDR, "an IPv4 address with a prefix length of 8 to 32, such as 192.0.2.10/24", "dhcp", "manual")},
	{Name: "gw", Doc: "The IPv4 default gateway.",
		Type: addressType(isIPv4Address, "an IPv4 address without a prefix length, such as 192.0.2.1")},
	{Name: "ip6", Doc: "An IPv6 address with its prefix length, `auto` (SLAAC), `dhcp` or `manual`.",
		Type: addressType(isIPv6CIDR, "an IPv6 address with a prefix length of 8 to 128, such as 2001:db8::10/64", "auto", "dhcp", "manual")},
	{Name: "gw6", Doc: "The IPv6 default gateway.",
		Type: addressType(isIPv6Address, "an IPv6 address without a prefix length, such as 2001:db8::1")},
}

func isIPv4Address(addr netip.Addr, bits int) bool { return addr.Is4() && bits < 0 }
func isIPv6Address(addr netip.Addr, bits int) bool {
	return addr.Is6() && bits < 0 && addr.Zone() == ""
}
func isIPv4CIDR(addr netip.Addr, bits int) bool { return addr.Is4() && bits >= 8 }
func isIPv6CIDR(addr netip.Addr, bits int) bool { return addr.Is6() && bits >= 8 }

// addressType takes one of the words, or an address that fits. bits is negative if there is no prefix length.
// All spellings of an IPv6 address compare as equal.
func addressType(fits func(addr netip.Addr, bits int) bool, form string, words ...string) *option.Type {
	read := func(text string) (string, bool) {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			return prefix.String(), fits(prefix.Addr(), prefix.Bits())
		}
		if addr, err := netip.ParseAddr(text); err == nil {
			return addr.String(), fits(addr, -1)
		}
		return strings.ToLower(text), slices.Contains(words, strings.ToLower(text))
	}
	return &option.Type{
		Ansible: "str",
		Parse: func(o *option.Option, raw any) (any, error) {
			given, err := option.Quoted.Parse(o, raw)
			if text, ok := read(fmt.Sprint(given)); err == nil && ok {
				return text, nil
			}
			return nil, errors.New("must be " + strings.Join(append([]string{form}, words...), ", or "))
		},
		Canon: func(_ *option.Option, text string) string {
			text, _ = read(text)
			return text
		},
	}
}

// IdleGateways returns the gateways of an interface's fields that stand beside no fixed address.
func IdleGateways(fields pve.Props) []string {
	var idle []string
	for _, family := range []string{"", "6"} {
		if fields["gw"+family] != "" && slices.Contains([]string{"", "dhcp", "auto"}, fields["ip"+family]) {
			idle = append(idle, "gw"+family)
		}
	}
	return idle
}
