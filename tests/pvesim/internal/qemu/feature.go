package qemu

import (
	"slices"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var featureParams = schema.Object{"feature": enum("snapshot clone copy").Required(), "snapname": snapshotName}

func (v vm) showFeature() (any, error) {
	if err := v.checkOnNode(); err != nil {
		return nil, err
	}
	section, snapshot := v.guest().Conf.Values, v.Params["snapname"]
	if snapshot != "" {
		if section = v.guest().Conf.Snapshots[snapshot]; section == nil {
			return nil, core.Errorf("snapshot '%s' does not exist", snapshot)
		}
	}
	lacking := slices.ContainsFunc(disks(section), func(d drive) bool { return !v.store.HasFeature(v.Params["feature"], d.file(), snapshot) })
	nodes := []string{}
	for _, node := range v.Nodes {
		if !slices.ContainsFunc(drives(section), func(d drive) bool { return !v.seemsReachable(node, d) }) {
			nodes = append(nodes, node.Name)
		}
	}
	return map[string]any{"hasFeature": core.Flag(!lacking), "nodes": nodes}, nil
}

// seemsReachable is as trusting as PVE, which takes a storage with a list of nodes for shared among them.
func (v vm) seemsReachable(node *core.Node, d drive) bool {
	s, err := v.store.Config(d.storage())
	switch {
	case err != nil:
		return true
	case s.Disabled:
		return false
	case len(s.Nodes) > 0:
		return slices.Contains(s.Nodes, node.Name)
	}
	return s.Shared || node == v.Node
}
