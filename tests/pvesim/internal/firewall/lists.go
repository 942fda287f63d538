package firewall

import (
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// listNames is how IP sets, or security groups, are listed, made and renamed.
type listNames struct {
	param, label string
	name         schema.Prop
}

var (
	ipSetNames = listNames{"name", "IPSet", nameParam}
	groupNames = listNames{"group", "Security group", nameParam.MaxLen(18)}
)

func (n listNames) params() schema.Object {
	return schema.Object{n.param: n.name.Required(), "rename": n.name, "comment": schema.String(), "digest": digestParam}
}

func (n listNames) index(lists map[string]*List) (entries []Entry) {
	for _, name := range core.SortedKeys(lists) {
		entries = append(entries, withComment(schema.Values{n.param: name}, lists[name].Comment))
	}
	return entries
}

// addOrRename compares names with their case. They lose it when the file is read, and then the later of two namesakes wins.
func (n listNames) addOrRename(r *core.Request, lists map[string]*List) error {
	name, old, list := r.Params[n.param], r.Params["rename"], &List{}
	switch stale := checkDigest(r, n.index(lists)...); {
	case old == "" && lists[name] != nil:
		return core.BadParam(n.param, "%s '%s' already exists", n.label, name)
	case old == "":
	case stale != nil:
		return stale
	case lists[old] == nil:
		return core.BadParam(n.param, "%s '%s' does not exist", n.label, old)
	case lists[name] != nil && name != old:
		return core.BadParam(n.param, "%s '%s' does already exist", n.label, name)
	default:
		list = lists[old]
		delete(lists, old)
	}
	lists[name], list.Comment = list, r.Params.Or("comment", list.Comment)
	return nil
}
