package ha

import (
	"maps"
	"slices"

	"idem.pve/tests/pvesim/internal/core"
)

// conflicts finds the rules that cannot be followed. Disabled rules take no part.
type conflicts struct {
	placing, together, apart core.Sections // node affinity, and positive and negative resource affinity
	found                    map[string][]string
}

// conflictsOf returns what is wrong with each rule, by its ID.
func conflictsOf(r *core.Request, rules core.Sections) map[string][]string {
	c := conflicts{found: map[string][]string{}}
	for _, rule := range rules {
		switch {
		case rule.Values.Bool("disable"):
		case rule.Type == nodeAffinity:
			c.placing = append(c.placing, rule)
		case rule.Values["affinity"] == "positive":
			c.together = append(c.together, rule)
		default:
			c.apart = append(c.apart, rule)
		}
	}
	knownNodes := 0 // PVE counts the nodes that the manager has seen.
	if r.HAManager.Active {
		knownNodes = len(r.Nodes)
	}
	c.checkEach(knownNodes)
	c.checkTogetherAndApart()
	c.checkPriorities()
	c.checkNodesOfThoseTogether()
	c.checkNodesOfThoseApart()
	return c.found
}

func (c conflicts) blame(text string, rules ...core.Section) {
	for _, rule := range rules {
		c.found[rule.ID] = append(c.found[rule.ID], text)
	}
}

func members(rules ...core.Section) (sids []string) {
	for _, rule := range rules {
		sids = append(sids, rule.List("resources")...)
	}
	return slices.Compact(slices.Sorted(slices.Values(sids)))
}

func common(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(sid string) bool { return !slices.Contains(b, sid) })
}

// naming returns the rules that have one of the resources.
func naming(rules core.Sections, sids ...string) core.Sections {
	return slices.DeleteFunc(slices.Clone(rules), func(rule core.Section) bool { return len(common(members(rule), sids)) == 0 })
}

// chains groups the positive rules that are joined by common resources.
func (c conflicts) chains() (chains []core.Sections) {
	for _, rule := range c.together {
		joined := core.Sections{rule}
		chains = slices.DeleteFunc(chains, func(chain core.Sections) bool {
			touches := len(naming(chain, members(rule)...)) > 0
			if touches {
				joined = append(joined, chain...)
			}
			return touches
		})
		chains = append(chains, joined)
	}
	return chains
}

func (c conflicts) checkEach(knownNodes int) {
	for _, sid := range members(c.placing...) {
		if rules := naming(c.placing, sid); len(rules) > 1 {
			c.blame("resource '"+sid+"' is already used in another node affinity rule", rules...)
		}
	}
	for _, rule := range slices.Concat(c.together, c.apart) {
		if len(members(rule)) < 2 {
			c.blame("rule is ineffective as there are less than two resources", rule)
		}
	}
	for _, rule := range c.apart {
		if len(members(rule)) > knownNodes {
			c.blame("rule defines more resources than available nodes", rule)
		}
	}
}

func (c conflicts) checkTogetherAndApart() {
	for _, chain := range c.chains() {
		for _, rule := range c.apart {
			if len(common(members(chain...), members(rule))) > 1 {
				c.blame("rule shares two or more resources with a positive resource affinity rule", rule)
				c.blame("rule shares two or more resources with a negative resource affinity rule", chain...)
			}
		}
	}
}

func (c conflicts) checkPriorities() {
	ranks := func(rule core.Section) bool {
		return len(slices.Compact(slices.Sorted(maps.Values(core.NodePriorities(rule.List("nodes")))))) > 1
	}
	for _, rule := range slices.Concat(c.together, c.apart) {
		if placing := naming(c.placing, members(rule)...); slices.ContainsFunc(placing, ranks) {
			c.blame("resources are in node affinity rules with multiple priorities", rule)
			c.blame("resources are in a resource affinity rule and cannot be in a node affinity rule with multiple priorities", placing...)
		}
	}
}

func (c conflicts) checkNodesOfThoseTogether() {
	for _, chain := range c.chains() {
		if placing := naming(c.placing, members(chain...)...); len(placing) > 1 {
			c.blame("resources are in multiple node affinity rules", chain...)
			c.blame("at least one resource is in a positive resource affinity rule and there are other resources "+
				"in at least one other node affinity rule already", placing...)
		}
	}
}

func (c conflicts) checkNodesOfThoseApart() {
	for _, rule := range c.apart {
		placing, nodes := naming(c.placing, members(rule)...), map[string]int{}
		for _, other := range placing {
			maps.Copy(nodes, core.NodePriorities(other.List("nodes")))
		}
		if len(nodes) < len(common(members(rule), members(placing...))) {
			c.blame("two or more resources are restricted to less nodes than available to the resources", rule)
			c.blame("at least one resource is in a negative resource affinity rule and this rule would restrict these "+
				"to less nodes than available to the resources", placing...)
		}
	}
}
