package ha

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	groupOptions = schema.Object{"nodes": nodeList, "restricted": schema.Bool(), "nofailback": schema.Bool(), "comment": comment}
	groupID      = schema.Object{"group": configID.Required()}
)

func registerGroups(c *core.Cluster) {
	const all, one = " /cluster/ha/groups", " /cluster/ha/groups/{group}"
	// handle adds a route that is closed once the groups have been migrated.
	handle := func(pattern, action string, route core.Route) {
		run := route.Run
		route.Run = func(r *core.Request) (any, error) {
			if groupsMigrated(r) {
				return nil, core.Errorf("cannot %s: ha groups have been migrated to rules", action)
			}
			return run(r)
		}
		c.Handle(pattern, route)
	}
	creating := schema.Object{"nodes": nodeList.Required(), "type": schema.Enum("group")}
	handle("GET"+all, "index groups", core.Route{Perm: auditor, Run: listGroups})
	handle("POST"+all, "create group", core.Route{Params: schema.Merge(groupID, groupOptions, creating), Perm: admin, Run: noData(addGroup)})
	handle("GET"+one, "read group", core.Route{Params: groupID, Perm: auditor, Run: readGroup})
	handle("PUT"+one, "update group", core.Route{Params: schema.Merge(groupID, groupOptions, updating), Perm: admin, Run: noData(updateGroup)})
	handle("DELETE"+one, "delete group", core.Route{Params: groupID, Perm: admin, Run: noData(removeGroup)})
}

func groupRow(r *core.Request, group core.Section) row {
	entry := groupOptions.Row(r.Version, group.Values)
	entry["group"], entry["type"], entry["digest"] = group.ID, "group", r.HAGroups.Digest()
	entry["nodes"] = sortedList(group.List("nodes"))
	return entry
}

func sortedList(items []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(items))), ",")
}

func listGroups(r *core.Request) (any, error) {
	rows := []row{}
	for _, group := range r.HAGroups {
		rows = append(rows, groupRow(r, group))
	}
	return rows, nil
}

func findGroup(r *core.Request, id string) (core.Section, error) {
	group, found := r.HAGroups.Find(id)
	if !found {
		return group, core.Errorf("no such ha group '%s'", id)
	}
	return group, nil
}

func readGroup(r *core.Request) (any, error) {
	group, err := findGroup(r, r.Params["group"])
	return groupRow(r, group), err
}

func addGroup(r *core.Request) error {
	id := r.Params.Take("group")
	delete(r.Params, "type")
	if err := checkOneLine(r.Params); err != nil {
		return err
	}
	return edit(r, "create ha group failed", func() error {
		if _, found := r.HAGroups.Find(id); found {
			return core.Errorf("ha group ID '%s' already defined", id)
		}
		r.HAGroups = r.HAGroups.With(core.Section{Type: "group", ID: id, Values: r.Params}).AsReadBack()
		return nil
	})
}

func updateGroup(r *core.Request) error {
	id, digest, deletes := r.Params.Take("group"), r.Params.Take("digest"), r.Params.Take("delete")
	return edit(r, "update ha group failed", func() error {
		group, missing := findGroup(r, id)
		group.Values = group.Values.Clone()
		maps.Copy(group.Values, r.Params)
		err := cmp.Or(core.CheckDigest(r.HAGroups.Digest(), digest), missing, checkOneLine(r.Params),
			deleteOptions(r, group.Values, deletes, groupOptions, "nodes"))
		if err == nil {
			r.HAGroups = r.HAGroups.With(group).AsReadBack()
		}
		return err
	})
}

func removeGroup(r *core.Request) error {
	return edit(r, "delete ha group failed", func() error {
		if members := groupMembers(r, r.Params["group"]); len(members) > 0 {
			return core.Errorf("ha group is used by service '%s'", members[0])
		}
		r.HAGroups = r.HAGroups.Without(r.Params["group"])
		return nil
	})
}

func groupMembers(r *core.Request, id string) (sids []string) {
	for vmid, res := range r.HA {
		if res.Options["group"] == id {
			sids = append(sids, core.ServiceID(res.Kind, vmid))
		}
	}
	return sids
}

// groupsAsRules returns the rules that PVE 9 shows for the groups that have members.
func groupsAsRules(r *core.Request) (rules core.Sections) {
	for _, group := range r.HAGroups {
		members := groupMembers(r, group.ID)
		if len(members) == 0 {
			continue
		}
		values := schema.Values{
			"resources": sortedList(members), "nodes": ruleNodes(group.List("nodes")),
			"comment": core.EscapeText(group.Values.Or("comment", "Generated from HA group '"+group.ID+"'.")),
		}
		if group.Values.Has("restricted") {
			values["strict"] = group.Values["restricted"]
		}
		rules = append(rules, core.Section{Type: nodeAffinity, ID: "ha-group-" + group.ID, Values: values})
	}
	return rules
}
