package firewall

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A state is a guest's firewall, as it was read or as a plan predicts it.
type state struct {
	options map[string]string
	aliases map[string]alias   // by the name in lower case
	sets    map[string][]entry // a set that is empty has a key too
	rules   []rule

	aliasesDigest, rulesDigest string
}

type alias struct{ name, address, comment string }

// An entry is one line of an IP set.
type entry struct {
	address  string // as PVE has it, since it finds an entry by no other spelling
	excluded bool
	comment  string
}

func newEntry(text string) entry {
	address, excluded := strings.CutPrefix(text, "!")
	return entry{address: address, excluded: excluded}
}

// key is the address in its usual spelling.
func (e entry) key() string { return setRow.Canon(e.address) }

func (e entry) String() string {
	if e.excluded {
		return "!" + e.key()
	}
	return e.key()
}

func emptyState() *state {
	return &state{options: map[string]string{}, aliases: map[string]alias{}, sets: map[string][]entry{}}
}

func (s *state) clone() *state {
	out := *s
	out.options, out.aliases, out.sets, out.rules = maps.Clone(s.options), maps.Clone(s.aliases), map[string][]entry{}, slices.Clone(s.rules)
	for name, entries := range s.sets {
		out.sets[name] = slices.Clone(entries)
	}
	return &out
}

// stateOf returns the firewall that a guest has, or that it will have when it is made.
func stateOf(g *model.State) (*state, error) {
	if g.Assumed {
		return emptyState(), nil
	}
	for origin := range g.Origins() {
		if planned, ok := origin.Outside.Planned["firewall"].(*state); ok {
			return planned.clone(), nil
		}
	}
	s, err := read(g.Answers, owner(g))
	if pve.KindOf(err) == pve.Denied && owner(g) == g.Guest && !g.Exists() { // the login will get its privileges through a pool
		return emptyState(), nil
	}
	return s, err
}

// owner returns the guest to read the firewall from. A clone gets that of its source, and any other new guest
// what may have been left for its VMID.
func owner(g *model.State) cluster.Guest {
	if origin, _ := g.OriginInPVE(); origin != nil {
		return origin.Guest
	}
	return g.Guest
}

type row = map[string]pve.Text

func ask[T any](answers *cluster.Answers, g cluster.Guest, under ...any) (T, error) {
	return cluster.Reply[T](cluster.AboutGuest(g.VMID), g.Path(append([]any{"firewall"}, under...)...), nil).Ask(answers)
}

func read(answers *cluster.Answers, g cluster.Guest) (*state, error) {
	options, optionsErr := ask[row](answers, g, "options")
	aliases, aliasesErr := ask[[]row](answers, g, "aliases")
	rules, rulesErr := ask[[]row](answers, g, "rules")
	sets, setsErr := ask[[]row](answers, g, "ipset")

	s := emptyState()
	for _, o := range settings {
		s.options[o.Name] = string(options[o.Name])
	}
	for _, a := range aliases {
		s.aliasesDigest = string(a["digest"])
		s.aliases[strings.ToLower(string(a["name"]))] = alias{string(a["name"]), string(a["cidr"]), string(a["comment"])}
	}
	for _, r := range rules {
		s.rulesDigest, s.rules = string(r["digest"]), append(s.rules, readRule(r))
	}
	for _, set := range sets {
		name := string(set["name"])
		entries, err := ask[[]row](answers, g, "ipset", name)
		if pve.Shows(err, pve.Overtaken) { // it has just been removed
			continue
		}
		s.sets[name], setsErr = []entry{}, cmp.Or(setsErr, err)
		for _, e := range entries {
			s.sets[name] = append(s.sets[name], entry{string(e["cidr"]), e["nomatch"].Bool(), string(e["comment"])})
		}
	}
	return s, cmp.Or(optionsErr, aliasesErr, rulesErr, setsErr)
}

func readRule(fields row) rule {
	r := newRule(func(field *option.Option) string { return string(fields[field.PVEKey()]) })
	r.ipVersion = fields["ipversion"].Int()
	var byField map[string]string
	if json.Unmarshal([]byte(fields["errors"]), &byField) == nil && len(byField) > 0 {
		r.errors = strings.TrimSpace(byField[idem.Keys(byField)[0]])
	}
	return r
}

func (s *state) isEnabled() bool { return s.options["enable"] == "1" }
