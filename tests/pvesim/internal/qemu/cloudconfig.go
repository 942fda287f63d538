package qemu

import (
	"crypto/sha1"
	"fmt"
	"net"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// A document is one of the files on a cloud-init drive.
type document struct{ strings.Builder }

func (d *document) line(format string, args ...any) { fmt.Fprintf(d, format+"\n", args...) }

// lineIf writes a line about a value, unless that is empty.
func (d *document) lineIf(format, value string) {
	if value != "" {
		d.line(format, value)
	}
}

func userData(vmid int, conf schema.Values) string {
	fqdn := conf.Or("name", fmt.Sprintf("VM%d", vmid))
	hostname, _, qualified := strings.Cut(fqdn, ".")
	if !qualified && conf.Bool("searchdomain") {
		fqdn += "." + conf["searchdomain"]
	}
	var d document
	d.line("#cloud-config\nhostname: %s\nmanage_etc_hosts: true\nfqdn: %s", hostname, fqdn)
	d.lineIf("user: %s", conf["ciuser"])
	if conf["ciuser"] == "root" {
		d.line("disable_root: False")
	}
	d.lineIf("password: %s", conf["cipassword"])
	if conf.Has("sshkeys") {
		d.line("ssh_authorized_keys:")
	}
	for _, key := range sshKeyLines(conf["sshkeys"]) {
		d.line("  - %s", core.AsLatin1(key))
	}
	d.line("chpasswd:\n  expire: False")
	if conf["ciuser"] != "root" {
		d.line("users:\n  - default")
	}
	if conf["ciupgrade"] != "0" {
		d.line("package_upgrade: true")
	}
	return d.String()
}

func isNoCloud(conf schema.Values) bool {
	return conf["citype"] == "nocloud" || !conf.Has("citype") && !isWindows(conf["ostype"])
}

// metaData derives the instance ID from the rest, so that any change makes a new instance.
func metaData(vmid int, conf schema.Values) (string, error) {
	network, err := networkData(conf)
	id := sha1.Sum([]byte(userData(vmid, conf) + network))
	if isNoCloud(conf) {
		return fmt.Sprintf("instance-id: %x\n", id), err
	}
	return fmt.Sprintf("{\n     \"uuid\": \"%x\",\n     \"network_config\": { \"content_path\": \"/content/0000\" }\n}\n", id), err
}

// addressing returns the ipconfig of a NIC. One that contradicts itself was accepted, and configures nothing.
func addressing(conf schema.Values, nic string) (ip schema.Values, configured bool) {
	value := conf["ipconfig"+strings.TrimPrefix(nic, "net")]
	switch ip = split(ipconfigKeys, value); {
	case value == "":
		return nil, false
	case ip.Has("gw") && ip["ip"] == "dhcp", ip.Has("gw6") && !strings.Contains(ip["ip6"], ":"):
		return nil, true
	case len(ip) == 0:
		return schema.Values{"ip": "dhcp", "ip6": "dhcp"}, true
	}
	return ip, true
}

func interfaceName(nic string) string { return "eth" + strings.TrimPrefix(nic, "net") }

func addressAndMask(cidr string) (address, mask string) {
	address, bits, _ := strings.Cut(cidr, "/")
	return address, net.IP(net.CIDRMask(number(bits), 32)).String()
}

func networkData(conf schema.Values) (string, error) {
	var d document
	nameservers, domains := strings.Fields(conf["nameserver"]), strings.Fields(conf["searchdomain"])
	if isNoCloud(conf) {
		d.line("version: 1\nconfig:")
	} else {
		d.line("auto lo\niface lo inet loopback\n")
		d.lineIf("        dns_nameservers %s", strings.Join(nameservers, " "))
		d.lineIf("        dns_search %s", strings.Join(domains, " "))
	}
	for _, nic := range slots(conf, "net") {
		switch ip, configured := addressing(conf, nic); {
		case ip["ip"] == "manual":
			return "", core.Errorf("not a CIDR: manual")
		case configured && isNoCloud(conf):
			d.noCloudInterface(interfaceName(nic), split(nicKeys, conf[nic])["macaddr"], ip)
		case configured:
			d.debianInterface(interfaceName(nic), ip)
		}
	}
	if isNoCloud(conf) {
		d.line("    - type: nameserver")
		d.list("address", nameservers)
		d.list("search", domains)
	}
	return d.String(), nil
}

func (d *document) list(name string, items []string) {
	if len(items) > 0 {
		d.line("      %s:", name)
	}
	for _, item := range items {
		d.line("      - '%s'", item)
	}
}

func (d *document) noCloudInterface(name, mac string, ip schema.Values) {
	d.line("    - type: physical\n      name: %s\n      mac_address: '%s'\n      subnets:", name, strings.ToLower(mac))
	if ip["ip"] == "dhcp" {
		d.line("      - type: dhcp4")
	} else if ip.Has("ip") {
		address, mask := addressAndMask(ip["ip"])
		d.line("      - type: static\n        address: '%s'\n        netmask: '%s'", address, mask)
		d.lineIf("        gateway: '%s'", ip["gw"])
	}
	switch ip["ip6"] {
	case "":
	case "dhcp":
		d.line("      - type: dhcp6")
	case "auto":
		d.line("      - type: ipv6_slaac")
	default:
		d.line("      - type: static6\n        address: '%s'", ip["ip6"])
		d.lineIf("        gateway: '%s'", ip["gw6"])
	}
}

func (d *document) debianInterface(name string, ip schema.Values) {
	static := func(protocol, address, mask, gateway string) {
		d.line("iface %s %s static\n        address %s\n        netmask %s", name, protocol, address, mask)
		d.lineIf("        gateway %s", gateway)
	}
	d.line("auto %s", name)
	if ip["ip"] == "dhcp" {
		d.line("iface %s inet dhcp", name)
	} else if ip.Has("ip") {
		address, mask := addressAndMask(ip["ip"])
		static("inet", address, mask, ip["gw"])
	}
	if among(ip["ip6"], "auto dhcp") {
		d.line("iface %s inet6 %s", name, ip["ip6"])
	} else if ip.Has("ip6") {
		address, bits, _ := strings.Cut(ip["ip6"], "/")
		static("inet6", address, bits, ip["gw6"])
	}
}
