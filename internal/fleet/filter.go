package fleet

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
)

// Filters are the options that choose guests. A guest must match all that are given.
var Filters = option.Table{
	{Name: "name", Type: option.String, Pattern: `[\w.*-]+`, Form: "a guest's name, in which * stands for any text",
		Doc: "Only guests with this name, in any letter case; `*` stands for any text."},
	{Name: "vmid", Type: option.Int, Range: "100..999999999", Doc: "Only the guest with this ID."},
	{Name: "type", Type: option.String, Enum: []string{VM, Container},
		Hints: map[string]string{cluster.QEMU: "write vm", cluster.LXC: "write container"}, Doc: "Only guests of this type."},
	{Name: "node", Type: option.String, Doc: "Only guests on this node."},
	{Name: "pool", Type: option.String, Doc: "Only guests in this pool. The login needs Pool.Audit on it."},
	{Name: "tags", Type: tagList, Aliases: []string{"tag"}, Doc: "Only guests that have all of these tags, in any letter case."},
	{Name: "status", Type: option.String, Enum: []string{string(cluster.Running), string(cluster.Stopped), string(cluster.Paused), string(Unknown)},
		Hints: map[string]string{"started": "write running"}, Doc: "Only guests in this state. It is `unknown` on a node that is down."},
	{Name: "template", Type: option.Bool, Doc: "Only templates, or with false only guests that are no template."},
}

// tagList refuses an empty tag, which would otherwise drop out of the list and let every guest match.
var tagList = &option.Type{Ansible: "list", Parse: func(o *option.Option, raw any) (any, error) {
	items, _ := raw.([]any)
	if slices.ContainsFunc(items, func(item any) bool { return item == nil || len(option.Words(fmt.Sprint(item))) == 0 }) {
		return nil, errors.New("has an empty item, as an unset variable would be; give a tag or leave the item out")
	}
	return option.Set.Parse(o, raw)
}}

// A filter is decoded Filters.
type filter struct{ option.Values }

// mayMatch applies the filters for which /cluster/resources is up to date. They decide which nodes are asked.
func (f filter) mayMatch(g Guest) bool {
	lacks := func(tag string) bool {
		return !slices.ContainsFunc(g.Tags(), func(have string) bool { return strings.EqualFold(have, tag) })
	}
	return (!f.Has("vmid") || f.Int("vmid") == g.VMID) &&
		(!f.Has("type") || f.Str("type") == g.Kind()) &&
		(!f.Has("node") || strings.EqualFold(f.Str("node"), g.Node)) &&
		(!f.Has("pool") || f.Str("pool") == g.Pool) &&
		!slices.ContainsFunc(f.List("tags"), lacks)
}

func (f filter) matches(g Guest) bool {
	named, _ := path.Match(strings.ToLower(f.Str("name")), strings.ToLower(g.Name)) // the row's pattern allows only *
	return f.mayMatch(g) && (!f.Has("name") || named) &&
		(!f.Has("status") || f.Str("status") == string(g.Status)) &&
		(!f.Has("template") || f.Bool("template") == g.Listed.Template)
}
