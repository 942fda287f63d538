package firewall

import (
	"regexp"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var aliasLine = regexp.MustCompile(`^(\S+)\s(\S+)\s*$`)

func (f *File) parseAlias(line string) {
	rest, comment := cutComment(line)
	match := aliasLine.FindStringSubmatch(rest)
	if match == nil {
		return
	}
	if cidr, version, err := parseNetwork(match[2]); err == nil {
		alias := schema.Values{"name": match[1], "cidr": cidr, "ipversion": strconv.Itoa(version)}
		f.Aliases[strings.ToLower(match[1])] = withComment(alias, comment)
	}
}

func withComment(values schema.Values, comment string) Entry {
	if comment != "" && comment != "0" {
		values["comment"] = comment
	}
	return Entry{Values: values}
}

func (f *File) aliasList() (aliases []Entry) {
	for _, name := range core.SortedKeys(f.Aliases) {
		aliases = append(aliases, f.Aliases[name])
	}
	return aliases
}

// findAlias looks in one scope, or with "" in the guest's and then in the datacenter's.
func (f *File) findAlias(scope, name string) (Entry, bool) {
	for _, within := range []string{"guest", "dc"} {
		if file := f.scopes()[within]; file != nil && (scope == "" || scope == within) {
			if alias, found := file.Aliases[strings.ToLower(name)]; found {
				return alias, true
			}
		}
	}
	return Entry{}, false
}

func (o owner) registerAliases() {
	const one = "/aliases/{name}"
	name := schema.Object{"name": nameParam.Required()}
	values := schema.Merge(name, schema.Object{"cidr": schema.String().Required().Check(checkNetwork), "comment": schema.String()})
	o.read("/aliases", nil, func(r *core.Request, f *File) (any, error) { return rowsOf(r, f.aliasList()...), nil })
	o.read(one, name, func(r *core.Request, f *File) (any, error) {
		alias, err := requestedAlias(r, f)
		return numbers.Row(r.Version, alias.Values), err
	})
	o.write("POST", "/aliases", values, func(r *core.Request, f *File) error { return addAlias(r, f, r.Params["name"]) })
	o.write("PUT", one, schema.Merge(values, schema.Object{"rename": nameParam, "digest": digestParam}), updateAlias)
	o.write("DELETE", one, schema.Merge(name, schema.Object{"digest": digestParam}), func(r *core.Request, f *File) error {
		err := checkDigest(r, f.aliasList()...)
		delete(f.Aliases, strings.ToLower(r.Params["name"]))
		return err
	})
}

func requestedAlias(r *core.Request, f *File) (Entry, error) {
	alias, found := f.Aliases[strings.ToLower(r.Params["name"])]
	if !found {
		return alias, core.BadParam("name", "no such alias")
	}
	return alias, nil
}

func addAlias(r *core.Request, f *File, name string) error {
	if _, taken := f.Aliases[strings.ToLower(name)]; taken {
		return core.BadParam("name", "alias '%s' already exists", name)
	}
	f.Aliases[strings.ToLower(name)] = withComment(schema.Values{"name": name, "cidr": r.Params["cidr"]}, r.Params["comment"])
	return nil
}

// updateAlias replaces the whole alias, the spelling of its name too. A rename that only changes the case is ignored.
func updateAlias(r *core.Request, f *File) error {
	if err := checkDigest(r, f.aliasList()...); err != nil {
		return err
	}
	if _, err := requestedAlias(r, f); err != nil {
		return err
	}
	name := r.Params["name"]
	delete(f.Aliases, strings.ToLower(name))
	if r.Params.Has("rename") && !strings.EqualFold(name, r.Params["rename"]) {
		name = r.Params["rename"]
	}
	return addAlias(r, f, name)
}
