package firewall

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const noZeroPrefix = "a zero prefix is not allowed in ipset entries"

var zeroPrefix = regexp.MustCompile(`/0+$`)

func (f *File) knowsIPSet(name string) bool {
	return f.IPSets[name] != nil || f.datacenter != nil && f.datacenter.knowsIPSet(name)
}

// storedAddress returns an address, a network or the name of an alias as an IP set lists it.
func (f *File) storedAddress(text string) (string, error) {
	if ref := aliasRef.FindStringSubmatch(text); ref != nil {
		if _, found := f.findAlias(ref[1], ref[2]); !found {
			return text, core.Errorf("no such alias '%s'", ref[2])
		}
		return text, nil
	}
	cidr, _, err := parseNetwork(text)
	return cidr, err
}

func (l *List) index(cidr string) int {
	return slices.IndexFunc(l.Entries, func(e Entry) bool { return e.Values["cidr"] == cidr })
}

func (f *File) parseAddress(line string, set *List) Entry {
	rest, comment := cutComment(line)
	rest, excluded := strings.CutPrefix(rest, "!")
	cidr, err := f.storedAddress(strings.Trim(rest, whiteSpace))
	entry := newAddress(cidr, excluded, comment)
	switch {
	case zeroPrefix.MatchString(cidr):
		entry.Errors = schema.Problems{"cidr": noZeroPrefix + "\n"}
	case err != nil:
		entry.Errors = schema.Problems{"cidr": err.Error()}
	case set.index(cidr) >= 0:
		entry.Errors = schema.Problems{"cidr": "duplicate ipset entry for '" + cidr + "'"}
	}
	return entry
}

func newAddress(cidr string, excluded bool, comment string) Entry {
	values := schema.Values{"cidr": cidr}
	if excluded {
		values["nomatch"] = "1"
	}
	return withComment(values, comment)
}

// FormatAddress returns an entry of an IP set as the file has it, without its comment.
func FormatAddress(e Entry) string {
	if e.Bool("nomatch") {
		return "!" + e.Values["cidr"]
	}
	return e.Values["cidr"]
}

// sortedAddresses orders entries by their text and keeps the first of equal ones.
func sortedAddresses(entries []Entry) []Entry {
	order := func(a, b Entry) int { return strings.Compare(a.Values["cidr"], b.Values["cidr"]) }
	return slices.CompactFunc(slices.SortedStableFunc(slices.Values(entries), order), func(a, b Entry) bool { return order(a, b) == 0 })
}

// An ipSet is the IP set that a call is about.
type ipSet struct {
	*core.Request
	*List
	file *File
}

func requestedIPSet(r *core.Request, f *File) (ipSet, error) {
	set := ipSet{r, f.IPSets[r.Params["name"]], f}
	if set.List == nil {
		return set, core.Errorf("no such IPSet '%s'", r.Params["name"])
	}
	return set, nil
}

func (o owner) registerIPSets() {
	const set, address = "/ipset/{name}", "/ipset/{name}/{cidr...}"
	name, digest := schema.Object{"name": nameParam.Required()}, schema.Object{"digest": digestParam}
	cidr := schema.Object{"cidr": schema.String().Required().Check(checkNetworkOrAlias)}
	values := schema.Merge(cidr, schema.Object{"nomatch": flag, "comment": schema.String()})
	read := func(path string, params schema.Object, run func(ipSet) (any, error)) {
		o.read(path, schema.Merge(name, params), func(r *core.Request, f *File) (any, error) {
			s, err := requestedIPSet(r, f)
			if err != nil {
				return nil, err
			}
			return run(s)
		})
	}
	write := func(method, path string, params schema.Object, change func(ipSet) error) {
		o.write(method, path, schema.Merge(name, params), func(r *core.Request, f *File) error {
			s, err := requestedIPSet(r, f)
			if err != nil {
				return err
			}
			return change(s)
		})
	}
	o.read("/ipset", nil, func(r *core.Request, f *File) (any, error) { return rowsOf(r, ipSetNames.index(f.IPSets)...), nil })
	o.write("POST", "/ipset", ipSetNames.params(), func(r *core.Request, f *File) error { return ipSetNames.addOrRename(r, f.IPSets) })
	read(set, nil, func(s ipSet) (any, error) { return rowsOf(s.Request, s.Entries...), nil })
	write("DELETE", set, schema.Object{"force": flag}, ipSet.removeWhole)
	write("POST", set, values, ipSet.add)
	read(address, cidr, ipSet.read)
	write("PUT", address, schema.Merge(values, digest), ipSet.update)
	write("DELETE", address, schema.Merge(cidr, digest), ipSet.remove)
}

func (s ipSet) removeWhole() error {
	if len(s.Entries) > 0 && !s.Params.Bool("force") {
		return core.Errorf("IPSet '%s' is not empty", s.Params["name"])
	}
	delete(s.file.IPSets, s.Params["name"])
	return nil
}

func (s ipSet) add() error {
	switch cidr, err := s.file.storedAddress(withoutHostBits(s.Params["cidr"])); {
	case err != nil:
		return err
	case s.index(cidr) >= 0:
		return core.BadParam("cidr", "address '%s' already exists", cidr)
	case zeroPrefix.MatchString(cidr):
		return core.BadParam("cidr", noZeroPrefix)
	default:
		s.Entries = append(s.Entries, newAddress(cidr, s.Params.Bool("nomatch"), s.Params["comment"]))
		return nil
	}
}

// position finds an entry only by the spelling in which it is stored.
func (s ipSet) position() (int, error) {
	i := s.index(s.Params["cidr"])
	if err := checkDigest(s.Request, s.Entries...); err != nil || i < 0 {
		return 0, cmp.Or(err, core.BadParam("cidr", "no such IP/Network"))
	}
	return i, nil
}

func (s ipSet) read() (any, error) {
	i, err := s.position()
	if err != nil {
		return nil, err
	}
	return rowsOf(s.Request, s.Entries...)[i], nil
}

func (s ipSet) update() error {
	i, err := s.position()
	if err == nil {
		s.Entries[i] = newAddress(s.Params["cidr"], s.Params.Bool("nomatch"), s.Params["comment"])
	}
	return err
}

func (s ipSet) remove() error {
	err := checkDigest(s.Request, s.Entries...)
	s.Entries = slices.DeleteFunc(s.Entries, func(e Entry) bool { return e.Values["cidr"] == s.Params["cidr"] })
	return err
}
