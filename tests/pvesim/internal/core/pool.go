package core

import (
	"maps"
	"slices"
)

// PoolOf returns the pool that lists a VMID, if one does. PVE does not ask whether such a guest exists.
func (c *Cluster) PoolOf(vmid int) string {
	if g := c.guests[vmid]; g != nil {
		return g.Pool
	}
	for id, pool := range c.Pools {
		if pool.absent[vmid] {
			return id
		}
	}
	return ""
}

// Members returns the VMIDs that a pool lists, in no order.
func (c *Cluster) Members(id string) []int {
	vmids := slices.Collect(maps.Keys(c.Pools[id].absent))
	for vmid, g := range c.guests {
		if g.Pool == id {
			vmids = append(vmids, vmid)
		}
	}
	return vmids
}

// SetPool makes a VMID a member of one pool, which must exist, or of none. A guest that gets the VMID later is a member then.
func (c *Cluster) SetPool(vmid int, id string) {
	for _, pool := range c.Pools {
		delete(pool.absent, vmid)
	}
	if g := c.guests[vmid]; g != nil {
		g.Pool = id
	} else if pool := c.Pools[id]; pool != nil {
		if pool.absent == nil {
			pool.absent = map[int]bool{}
		}
		pool.absent[vmid] = true
	}
}
