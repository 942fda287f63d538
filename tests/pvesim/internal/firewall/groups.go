package firewall

import (
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

func (o owner) registerGroups() {
	const one = "/groups/{group}"
	name := schema.Object{"group": groupNames.name.Required()}
	everybody := o
	everybody.audit = nil
	everybody.read("/groups", nil, func(r *core.Request, f *File) (any, error) { return rowsOf(r, groupNames.index(f.Groups)...), nil })
	o.write("POST", "/groups", groupNames.params(), addOrRenameGroup)
	o.write("DELETE", one, name, removeGroup)
	o.registerRules(one, name, groupRules)
}

func groupRules(r *core.Request, f *File) (*[]Entry, place, error) {
	group := f.Groups[r.Params["group"]]
	if group == nil {
		return nil, inGroup, core.Errorf("no such security group '%s'", r.Params["group"])
	}
	return &group.Entries, inGroup, nil
}

// addOrRenameGroup carries a new name into the rules of the datacenter and of every guest.
func addOrRenameGroup(r *core.Request, datacenter *File) error {
	name, old := r.Params["group"], r.Params["rename"]
	if err := groupNames.addOrRename(r, datacenter.Groups); err != nil || old == "" || old == name {
		return err
	}
	rename := func(f *File) {
		for _, rule := range f.Rules {
			if rule.Values["type"] == "group" && rule.Values["action"] == old {
				rule.Values["action"] = name
			}
		}
	}
	rename(datacenter)
	for _, g := range r.Guests() {
		f := Load(r.Cluster, g.VMID)
		rename(f)
		r.SetFirewall(g.VMID, f.String())
	}
	return nil
}

// removeGroup does not mind the rules that name the group.
func removeGroup(r *core.Request, f *File) error {
	rules, _, err := groupRules(r, f)
	if err == nil && len(*rules) > 0 {
		return core.Errorf("Security group '%s' is not empty", r.Params["group"])
	}
	delete(f.Groups, r.Params["group"])
	return err
}
