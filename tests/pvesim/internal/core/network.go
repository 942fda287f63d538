package core

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/schema"
)

// Interface is a network interface as seen from inside a guest.
type Interface struct {
	Name, MAC string
	Addresses []string // in CIDR notation
}

// NewMAC returns a random address with the datacenter's prefix.
func (c *Cluster) NewMAC() string {
	mac := make(net.HardwareAddr, 6)
	_, _ = rand.Read(mac)
	mac[0] = mac[0]&^1 | 2 // unicast, locally administered
	prefix := c.Datacenter["mac_prefix"]
	if prefix == "" && c.Version >= schema.V81 {
		prefix = "BC:24:11"
	}
	return strings.ToUpper(prefix + mac.String()[len(prefix):])
}

// ReportedInterfaces returns what a running guest says about its network: what a test has set, or else
// lo and the NICs. The caller lists these with any static addresses. One without a static IPv4 address
// gets a lease, and each gets a link-local address. MACs are in lower case.
func (g *Guest) ReportedInterfaces(nics []Interface) []Interface {
	if g.Interfaces != nil {
		return g.Interfaces
	}
	all := []Interface{{Name: "lo", MAC: "00:00:00:00:00:00", Addresses: []string{"127.0.0.1/8", "::1/128"}}}
	for i, nic := range nics {
		nic.MAC, nic.Addresses = strings.ToLower(nic.MAC), slices.Clone(nic.Addresses)
		if !slices.ContainsFunc(nic.Addresses, func(a string) bool { return !strings.Contains(a, ":") }) {
			network := [...]string{"192.0.2", "198.51.100"}[min(i, 1)]
			lease := fmt.Sprintf("%s.%d/24", network, 20+(g.VMID+max(i-1, 0)*31)%230)
			nic.Addresses = slices.Insert(nic.Addresses, 0, lease)
		}
		if m, err := net.ParseMAC(nic.MAC); err == nil {
			local := [16]byte{0xfe, 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]}
			nic.Addresses = append(nic.Addresses, netip.AddrFrom16(local).String()+"/64")
		}
		all = append(all, nic)
	}
	return all
}

// CheckBridge fails unless the caller may attach a NIC to the bridge, with the NIC's tag and trunks, if any.
func (r *Request) CheckBridge(bridge, tag, trunks string) error {
	path := "/sdn/zones/localnetwork/" + bridge
	if tag == "" && trunks == "" {
		return r.Check(path, "SDN.Use")
	}
	for _, vlans := range schema.SplitList(tag + ";" + trunks) {
		from, to, _ := strings.Cut(vlans, "-")
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		for vlan := first; vlan <= max(first, min(last, 4095)); vlan++ {
			if err := r.Check(path+"/"+strconv.Itoa(vlan), "SDN.Use"); err != nil {
				return err
			}
		}
	}
	return nil
}
