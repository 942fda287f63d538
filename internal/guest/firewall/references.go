package firewall

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A reference names an alias or an IP set, as in db, +admins or +dc/admins. Without a scope the guest's own comes first.
type reference struct {
	isSet       bool
	scope, name string
}

// The scopes of a reference.
const (
	ownScope        = "guest"
	datacenterScope = "dc"
	sdnScope        = "sdn"
)

func parseReference(word string) (reference, bool) {
	var ref reference
	ref.name, ref.isSet = strings.CutPrefix(word, "+")
	if scope, name, isScoped := strings.Cut(ref.name, "/"); isScoped {
		ref.scope, ref.name = strings.ToLower(scope), name
	}
	name, err := checkName(ref.name)
	if ref.scope == sdnScope { // these sets are named after networks, whose letter case counts
		return ref, err == nil && ref.isSet
	}
	ref.name = name
	return ref, err == nil && slices.Contains([]string{"", ownScope, datacenterScope}, ref.scope)
}

func (ref reference) String() string {
	text := strings.TrimPrefix(ref.scope+"/"+ref.name, "/")
	if ref.isSet {
		return "+" + text
	}
	return text
}

func (ref reference) noun() string {
	if ref.isSet {
		return "IP set"
	}
	return "alias"
}

func (ref reference) mayBeOwn() bool { return ref.scope == "" || ref.scope == ownScope }

// isNamedBy reports whether a word means the guest's own alias or IP set of that name.
func (ref reference) isNamedBy(word string) bool {
	other, ok := parseReference(word)
	return ok && other.mayBeOwn() && other.isSet == ref.isSet && other.name == ref.name
}

func (r rule) uses(ref reference) bool {
	return ref.isNamedBy(r.fields["source"]) || ref.isNamedBy(r.fields["dest"])
}

// userOf returns a rule or an IP set that uses one of the guest's aliases or sets, or "".
func (s *state) userOf(ref reference) string {
	for _, r := range s.rules {
		if r.uses(ref) {
			return "the rule `" + r.String() + "`"
		}
	}
	for _, name := range idem.Keys(s.sets) {
		if slices.ContainsFunc(s.sets[name], func(e entry) bool { return ref.isNamedBy(e.address) }) {
			return "the IP set " + name
		}
	}
	return ""
}

// versionOf returns the IP version of one of the guest's aliases, and 0 for any other reference.
func (s *state) versionOf(ref reference) int {
	if ref.isSet || !ref.mayBeOwn() {
		return 0
	}
	return ipVersion(s.aliases[ref.name].address)
}

// checkRule checks the names in a rule that is to be written.
func (p *planner) checkRule(path string, r rule) {
	p.checkReference(option.Join(path, "source"), r.fields["source"])
	p.checkReference(option.Join(path, "dest"), r.fields["dest"])
	if r.mixesVersions(p.versionOf) {
		p.Refuse(path, mixedVersions)
	}
	if field, fault := r.unknownWord(); fault != "" {
		p.Refuse(option.Join(path, field), "%s", fault)
	}
	if macro := r.fields["macro"]; !p.isListed("macros", "macro", macro) {
		p.Refuse(option.Join(path, "macro"), "PVE has no macro %s; check the name, or give `proto` and `dport`", macro)
	}
	// PVE takes a rule for a group that does not exist, and it does nothing.
	if group := r.fields["action"]; r.isGroup() && !p.isListed("groups", "group", group) {
		p.Missing(option.Join(path, "action"), "there is no security group %s; create it first", group)
	}
}

// isListed reports whether one of the datacenter's lists has a name. No name, and a list that cannot be read, count as yes.
func (p *planner) isListed(list, key, name string) bool {
	if task.Known(name) == "" {
		return true
	}
	rows, err := cluster.Reply[[]row](cluster.Settings, pve.Path("cluster", "firewall", list), nil).Ask(p.Answers)
	return err != nil || slices.ContainsFunc(rows, func(r row) bool { return strings.EqualFold(string(r[key]), name) })
}

// checkReference checks that there is such an alias or IP set, if the word names one.
func (p *planner) checkReference(path, word string) {
	if g := p.Guest(); g.Assumed || g.RestoredFrom != nil { // it may come with names that we cannot see yet
		return
	}
	ref, ok := parseReference(word)
	_, hasAlias := p.aliases[ref.name]
	_, hasSet := p.sets[ref.name]
	if !ok || ref.scope == sdnScope || ref.mayBeOwn() && (ref.isSet && hasSet || !ref.isSet && hasAlias) {
		return
	}
	if ref.scope == ownScope || !p.mayBeInDatacenter(ref) {
		p.Missing(path, "there is no %s %s; add it to the guest's firewall or the datacenter's", ref.noun(), strings.TrimPrefix(ref.String(), "+"))
	}
}

// mayBeInDatacenter asks by way of the guest, which takes no privilege on the datacenter.
func (p *planner) mayBeInDatacenter(ref reference) bool {
	rows, err := ask[[]row](p.Answers, owner(p.Guest()), "refs")
	return err != nil || slices.ContainsFunc(rows, func(r row) bool {
		return r["scope"] != ownScope && (r["type"] == "ipset") == ref.isSet && strings.EqualFold(string(r["name"]), ref.name)
	})
}

// checkVersionChange refuses to give an alias the other IP version where a rule would then mix the two.
// PVE could no longer parse that rule, and would drop it from the file.
func (p *planner) checkVersionChange(path, name, address string) {
	changed, version := reference{name: name}, ipVersion(address)
	for _, r := range p.rules {
		isMixed := r.mixesVersions(func(ref reference) int {
			switch {
			case changed.isNamedBy(ref.String()):
				return version
			case ref.isSet:
				return 0
			}
			return cmp.Or(r.ipVersion, p.versionOf(ref)) // PVE has not told the version of a rule that is only planned
		})
		if r.uses(changed) && isMixed {
			p.Refuse(path, "would make the rule `%s` mix IPv4 and IPv6, and PVE would drop it; use an alias of another name", r)
		}
	}
}
