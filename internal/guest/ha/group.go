package ha

import (
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A group is one of HA's lists of nodes, such as "pve1:2,pve2", where a higher number is preferred.
type group struct{ Group, Nodes, Restricted, NoFailback pve.Text }

// checkGroup checks that a guest can be put into a group, or into none for "". PVE would take an unknown one for a new resource.
// It returns the effects of HA then moving the guest to a node of the group.
func checkGroup(b *plan.Builder, name string) []model.Effect {
	if task.Known(name) == "" {
		return nil
	}
	groups, err := cluster.Reply[[]group](cluster.Settings, "/cluster/ha/groups", nil).Ask(b.Answers)
	if cluster.IsRefusal(err) && pve.KindOf(err) == pve.Other && b.Version().AtLeast("9.0") {
		b.Refuse("ha.group", "this cluster has no HA groups, as PVE 9 replaces them with rules; leave it out, and add the guest to a node affinity rule (%v)", err)
		return nil
	}
	resources, listErr := cluster.ClusterResources().Ask(b.Answers)
	if !b.Require("ha.group", err) || !b.Require("ha.group", listErr) {
		return nil
	}
	i := slices.IndexFunc(groups, func(g group) bool { return string(g.Group) == name })
	if i < 0 {
		b.Missing("ha.group", "there is no HA group %s; create it first", name)
		return nil
	}
	t, g := b.Task, b.Guest()
	targets := groups[i].targets(g.Node, resources)
	if len(targets) == 0 || g.Node == "" {
		return nil
	}
	move := "the group " + name + " has HA move " + t.Label() + " from " + g.Node + " to " + strings.Join(targets, " or ") + " when it runs"
	if t.Args.Sub("migrate").Bool("enabled") {
		b.Refuse("ha.group", "%s, and `migrate` would move it back on every run; name such a node, or leave out `migrate`", move)
		return nil
	}
	b.Warn("ha.group: %s", move)
	effects := b.LocalVolumesLeave("ha.group")
	if g.IsUp() && !g.Traits.MigratesLive {
		stop := model.Effect{Kind: model.Stop, Reason: "ha.group: " + move + ", and a container is restarted for that"}
		effects = append(effects, stop, model.Effect{Kind: model.Start})
	}
	return effects
}

// targets returns the nodes of which HA would pick one for a guest on a node, or none if it would leave the guest there.
func (g group) targets(node string, resources *cluster.Resources) []string {
	priorities, highest := map[string]int{}, 0
	for _, entry := range option.Words(string(g.Nodes)) {
		name, priority, _ := strings.Cut(entry, ":")
		if resources.Node(name) != "" && !resources.Offline[name] {
			priorities[name], _ = strconv.Atoi(priority)
			highest = max(highest, priorities[name])
		}
	}
	_, isMember := priorities[node]
	best := slices.DeleteFunc(idem.Keys(priorities), func(name string) bool { return priorities[name] < highest })
	if slices.Contains(best, node) || g.NoFailback.Bool() && (isMember || !g.Restricted.Bool()) {
		return nil
	}
	return best
}
