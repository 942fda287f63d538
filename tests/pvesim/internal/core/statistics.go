package core

import "time"

const (
	statisticsCycle  = 10 * time.Second
	statisticsExpiry = 5 * time.Minute
)

// statistics is the cache that each node's pvestatd refreshes once a cycle. No timer runs: the cycle
// that is due is made up for just before anything changes or is read, and only for what has changed.
type statistics struct {
	cycle   int64
	rows    map[int]*statistic
	changed map[int]bool
}

type statistic struct {
	row    map[string]any
	node   *Node
	goneAt time.Time // when the guest was found to be gone
}

// ReportStatus tells the cluster how to describe a guest of one kind. status returns a new row of
// GET /nodes/N/qemu or /lxc: name, status, template, cpus, maxmem, maxdisk and so on.
func (c *Cluster) ReportStatus(kind *Kind, status func(*Guest) map[string]any) {
	c.status[kind] = status
}

// touch must precede every change to a guest that its status shows.
func (c *Cluster) touch(vmid int) {
	c.catchUpStatistics()
	c.stats.changed[vmid] = true
}

func (c *Cluster) catchUpStatistics() {
	if cycle := int64(time.Since(c.Booted) / max(c.Scaled(statisticsCycle), 1)); cycle > c.stats.cycle {
		c.stats.cycle = cycle
		c.SendStatistics()
	}
}

// SendStatistics runs a cycle of pvestatd now, on every node that is up.
func (c *Cluster) SendStatistics() {
	for vmid := range c.stats.changed {
		switch g := c.guests[vmid]; {
		case g == nil:
			if s := c.stats.rows[vmid]; s != nil {
				s.goneAt = time.Now()
			}
		case g.Node.Down:
			continue
		case c.status[g.Kind] != nil:
			c.stats.rows[vmid] = &statistic{row: c.status[g.Kind](g), node: g.Node}
		}
		delete(c.stats.changed, vmid)
	}
}

// Statistics returns the status last sent for a VMID, perhaps by an earlier guest with that ID, or nil.
func (c *Cluster) Statistics(vmid int) map[string]any {
	c.catchUpStatistics()
	s := c.stats.rows[vmid]
	if s == nil || c.Expired(s.node) || (!s.goneAt.IsZero() && time.Since(s.goneAt) > c.Scaled(statisticsExpiry)) {
		return nil
	}
	return s.row
}

// Expired reports whether a node has been down for so long that its statistics are gone.
func (c *Cluster) Expired(n *Node) bool {
	return n.Down && time.Since(n.downSince) > c.Scaled(statisticsExpiry)
}
