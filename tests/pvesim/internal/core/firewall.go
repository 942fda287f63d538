package core

import (
	"maps"
	"slices"
)

// DatacenterFirewall stands for cluster.fw where a VMID is expected.
const DatacenterFirewall = 0

// Firewall returns the text of /etc/pve/firewall/VMID.fw, or "" if there is no such file.
// The file belongs to the VMID: no guest need exist.
func (c *Cluster) Firewall(vmid int) string { return c.firewalls[vmid] }

// SetFirewall writes that file. An empty text removes it.
func (c *Cluster) SetFirewall(vmid int, text string) {
	if c.firewalls[vmid] = text; text == "" {
		delete(c.firewalls, vmid)
	}
}

// Firewalls returns the VMIDs that have a firewall file, in no order.
func (c *Cluster) Firewalls() []int { return slices.Collect(maps.Keys(c.firewalls)) }
