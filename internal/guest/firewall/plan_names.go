package firewall

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

const (
	aliasesPath = "firewall.aliases"
	setsPath    = "firewall.ipsets"
)

func (p *planner) planAliases() {
	wanted := p.want.Sub("aliases")
	for _, name := range idem.Keys(wanted) {
		path, address := option.Join(aliasesPath, name), wanted.Str(name)
		old, exists := p.aliases[name]
		if aliasRow.Equal(address, old.address) {
			continue
		}
		p.checkVersionChange(path, name, address)
		call := p.call(http.MethodPost, pve.Params{"name": name, "cidr": address}, "aliases")
		if exists { // PVE replaces the whole alias, the spelling of its name too
			call = p.call(http.MethodPut, withComment(pve.Params{"cidr": address, "digest": p.aliasesDigest}, old.comment), "aliases", old.name)
		}
		p.add(path, model.Op{Summary: "set the alias " + name, Changes: []idem.Change{aliasRow.Change(path, old.address, address)}, Calls: []pve.Call{call}})
		p.aliases[name] = alias{name: cmp.Or(old.name, name), address: address}
	}
}

func withComment(params pve.Params, comment string) pve.Params {
	if comment != "" {
		params["comment"] = comment
	}
	return params
}

// wantedEntries returns the entries of a set that the task names.
func (p *planner) wantedEntries(name string) []entry {
	sets := p.want.Sub("ipsets")
	if sets.Str(name) == option.Unknown {
		return []entry{{address: option.Unknown}}
	}
	var entries []entry
	for _, text := range sets.List(name) {
		entries = append(entries, newEntry(text))
	}
	return entries
}

// narrowestFirst sorts entries so that an exception comes before the network that it is one to. An alias counts as one address.
func narrowestFirst(entries []entry) []entry {
	hostBits := func(e entry) int {
		if prefix, ok := parseNetwork(e.address); ok {
			return prefix.Addr().BitLen() - prefix.Bits()
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(entries), func(a, b entry) int { return hostBits(a) - hostBits(b) })
}

// planNewEntries makes the IP sets, and puts in the entries that they lack.
func (p *planner) planNewEntries() {
	for _, name := range idem.Keys(p.want.Sub("ipsets")) {
		path, op := option.Join(setsPath, name), model.Op{Summary: "add to the IP set " + name}
		entries, exists := p.sets[name]
		if !exists {
			op.Calls = append(op.Calls, p.call(http.MethodPost, pve.Params{"name": name}, "ipset"))
		}
		positions := map[string]int{}
		for i, e := range entries {
			positions[e.key()] = i
		}
		for _, want := range narrowestFirst(p.wantedEntries(name)) {
			params := pve.Params{}
			if want.excluded {
				params["nomatch"] = "1"
			}
			switch i, has := positions[want.address]; {
			case !has:
				p.checkReference(path, want.address)
				params["cidr"], entries = want.address, append(entries, want)
				op.Calls = append(op.Calls, p.call(http.MethodPost, params, "ipset", name))
				op.Changes = append(op.Changes, idem.Change{Path: path, After: want.String()})
			case entries[i].excluded != want.excluded:
				op.Calls = append(op.Calls, p.call(http.MethodPut, withComment(params, entries[i].comment), "ipset", name, entries[i].address))
				op.Changes = append(op.Changes, idem.Change{Path: path, Before: entries[i].String(), After: want.String()})
				entries[i].excluded = want.excluded
			}
		}
		if p.sets[name] = entries; !exists && len(entries) == 0 {
			op.Changes = []idem.Change{{Path: path, After: "[]"}}
		}
		if len(op.Calls) > 0 {
			p.add(path, op)
		}
	}
}

// planOldEntries takes the entries out of the IP sets that the task does not list for them.
func (p *planner) planOldEntries() {
	for _, name := range idem.Keys(p.want.Sub("ipsets")) {
		path, op := option.Join(setsPath, name), model.Op{Summary: "remove from the IP set " + name}
		wanted, isListed := p.wantedEntries(name), map[string]bool{}
		for _, e := range wanted {
			isListed[e.address] = true
		}
		for _, e := range slices.Backward(narrowestFirst(p.sets[name])) {
			if !isListed[e.key()] {
				op.Calls = append(op.Calls, p.call(http.MethodDelete, nil, "ipset", name, e.address))
				op.Changes = append(op.Changes, idem.Change{Path: path, Before: e.String()})
			}
		}
		if p.sets[name] = wanted; len(op.Calls) > 0 {
			p.add(path, op)
		}
	}
}

// planUnsetNames removes IP sets, and then aliases, which a set may have used.
func (p *planner) planUnsetNames() {
	for _, name := range p.Task.UnsetBelow(setsPath) {
		if entries, exists := p.sets[name]; exists {
			p.planRemoval(reference{isSet: true, name: name}, "["+strings.Join(spellEntries(entries), ", ")+"]",
				p.call(http.MethodDelete, pve.Params{"force": "1"}, "ipset", name))
			delete(p.sets, name)
		}
	}
	for _, name := range p.Task.UnsetBelow(aliasesPath) {
		if old, exists := p.aliases[name]; exists {
			p.planRemoval(reference{name: name}, old.address, p.call(http.MethodDelete, nil, "aliases", old.name))
			delete(p.aliases, name)
		}
	}
}

func (p *planner) planRemoval(ref reference, value string, call pve.Call) {
	path := option.Join(aliasesPath, ref.name)
	if ref.isSet {
		path = option.Join(setsPath, ref.name)
	}
	// PVE would remove it all the same, and skip the rule from then on.
	if user := p.userOf(ref); user != "" {
		p.Refuse("unset", "%s is used by %s; remove that too, or keep the %s", path, user, ref.noun())
	}
	p.add(path, model.Op{Summary: "remove the " + ref.noun() + " " + ref.name, Changes: []idem.Change{{Path: path, Before: value}}, Calls: []pve.Call{call}})
}
