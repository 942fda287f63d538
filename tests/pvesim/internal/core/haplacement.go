package core

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// NodePriorities reads a list such as "pve1:2,pve2".
func NodePriorities(entries []string) map[string]int {
	priorities := map[string]int{}
	for _, entry := range entries {
		name, priority, _ := strings.Cut(entry, ":")
		priorities[name], _ = strconv.Atoi(priority)
	}
	return priorities
}

// affinity returns the nodes that a guest's group or node affinity rule names, whether it may run only
// there, and whether it goes back to a better node by itself.
func (c *Cluster) affinity(g *Guest) (priorities map[string]int, strict, failback bool) {
	options := c.HA[g.VMID].WithDefaults()
	if group, found := c.HAGroups.Find(options["group"]); found {
		return NodePriorities(group.List("nodes")), group.Values.Bool("restricted"), !group.Values.Bool("nofailback")
	}
	for _, rule := range c.HARules {
		if rule.Type == "node-affinity" && !rule.Values.Bool("disable") && slices.Contains(rule.List("resources"), ServiceID(g.Kind, g.VMID)) {
			return NodePriorities(rule.List("nodes")), rule.Values.Bool("strict"), options.Bool("failback")
		}
	}
	return nil, false, false
}

// preferredNode returns the node that the manager wants a resource on, apart from those where it failed, or nil.
func (c *Cluster) preferredNode(g *Guest, failed []*Node) *Node {
	if !c.InHA(g.VMID) {
		return nil
	}
	priorities, strict, failback := c.affinity(g)
	allowed := map[*Node]int{}
	for _, n := range c.Nodes {
		if priority, named := priorities[n.Name]; named && !n.Down {
			allowed[n] = priority
		} else if !strict && !n.Down {
			allowed[n] = -1
		}
	}
	if len(allowed) == 0 {
		return nil
	}
	highest := slices.Max(slices.Collect(maps.Values(allowed)))
	if priority, ok := allowed[g.Node]; ok && len(failed) == 0 && (priority == highest || !failback) {
		return g.Node
	}
	for _, n := range c.Nodes {
		if priority, ok := allowed[n]; ok && priority == highest && !slices.Contains(failed, n) {
			return n
		}
	}
	return nil
}
