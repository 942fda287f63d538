package firewall

import (
	"cmp"
	"slices"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	position   = schema.Int().Min(0)
	addresses  = schema.String().MaxLen(512).Check(func(_ schema.Version, list string) error { return second(parseAddressList(list)) })
	ruleType   = schema.Enum("in", "out", "forward", "group").Before(schema.V83, schema.Enum("in", "out", "group"))
	ruleAction = schema.Pattern(namePattern).MinLen(2).MaxLen(20)

	ruleParams = schema.Object{
		"pos": position, "digest": digestParam, "type": ruleType, "action": ruleAction, "enable": schema.Int().Min(0),
		"macro": schema.String().MaxLen(128), "iface": schema.Format("pve-iface").MinLen(2).MaxLen(20),
		"source": addresses, "dest": addresses, "log": schema.Enum(logLevels...), "comment": schema.String(),
		"proto":     schema.String().Check(func(_ schema.Version, proto string) error { return checkProtocol(proto) }),
		"sport":     schema.String().Check(func(_ schema.Version, ports string) error { return checkPorts(ports, false) }),
		"dport":     schema.String().Check(func(_ schema.Version, ports string) error { return checkPorts(ports, true) }),
		"icmp-type": schema.String().Check(func(_ schema.Version, name string) error { return checkICMPType(name) }),
	}
	newRuleParams = schema.Merge(ruleParams, schema.Object{
		"type": ruleType.Required().Before(schema.V83, schema.Enum("in", "out", "group").Required()), "action": ruleAction.Required(),
	})
)

func second[T any](_ T, err error) error { return err }

// A ruleList is the rules that a call is about: a file's own, or those of a security group.
type ruleList struct {
	*core.Request
	file  *File
	rules *[]Entry
	place place
}

// registerRules adds the routes of a list of rules. inPath describes the parameters that find needs.
func (o owner) registerRules(path string, inPath schema.Object, find func(*core.Request, *File) (*[]Entry, place, error)) {
	read := func(path string, params schema.Object, run func(ruleList) (any, error)) {
		o.read(path, schema.Merge(inPath, params), func(r *core.Request, f *File) (any, error) {
			rules, at, err := find(r, f)
			if err != nil {
				return nil, err
			}
			return run(ruleList{r, f, rules, at})
		})
	}
	write := func(method, path string, params schema.Object, change func(ruleList) error) {
		o.write(method, path, schema.Merge(inPath, params), func(r *core.Request, f *File) error {
			rules, at, err := find(r, f)
			if err != nil {
				return err
			}
			return change(ruleList{r, f, rules, at})
		})
	}
	one := path + "/{pos}"
	read(path, nil, func(l ruleList) (any, error) { return l.rows(), nil })
	read(one, schema.Object{"pos": position}, ruleList.read)
	write("POST", path, newRuleParams, ruleList.add)
	write("PUT", one, schema.Merge(ruleParams, schema.Object{"moveto": position, "delete": deleteParam}), ruleList.update)
	write("DELETE", one, schema.Object{"pos": position, "digest": digestParam}, ruleList.remove)
}

func (l ruleList) rows() []row {
	rows := rowsOf(l.Request, *l.rules...)
	for i := range rows {
		rows[i]["pos"] = i
	}
	return rows
}

func (l ruleList) position() (int, error) {
	pos := l.Params.Int("pos")
	if err := checkDigest(l.Request, *l.rules...); err != nil || pos >= len(*l.rules) {
		return 0, cmp.Or(err, core.Errorf("no rule at position %d", pos))
	}
	return pos, nil
}

func (l ruleList) read() (any, error) {
	pos, err := l.position()
	if err != nil {
		return nil, err
	}
	rule := l.rows()[pos]
	rule["pos"] = l.Params["pos"] // Here it is text, as it came.
	return rule, nil
}

// merge copies the parameters into a rule. An empty value or "-" removes one.
func (l ruleList) merge(rule schema.Values) {
	for key, value := range l.Params {
		if !ruleParams.Has(l.Version, key) {
			continue
		}
		if rule[key] = value; value == "" || value == "-" {
			delete(rule, key)
		}
	}
}

// add ignores pos and digest: the rule goes to the top, disabled unless it says otherwise.
func (l ruleList) add() error {
	rule := schema.Values{"enable": "0"}
	l.merge(rule)
	*l.rules = slices.Insert(*l.rules, 0, Entry{Values: rule})
	return l.file.verify(rule, l.place).refusal
}

// update either moves the rule before the one that is now at moveto, or changes it.
func (l ruleList) update() error {
	pos, err := l.position()
	if err != nil {
		return err
	}
	rule := (*l.rules)[pos]
	if target := l.Params.Int("moveto"); l.Params.Has("moveto") && target != pos {
		if target > pos {
			target = min(target, len(*l.rules)) - 1
		}
		*l.rules = slices.Insert(slices.Delete(*l.rules, pos, pos+1), target, rule)
		return nil
	}
	l.merge(rule.Values)
	for _, key := range schema.SplitList(l.Params["delete"]) {
		switch {
		case !ruleParams.Has(l.Version, key):
			return core.BadParam("delete", "no such property ('%s')", key)
		case key == "type" || key == "action":
			return core.BadParam("delete", "unable to delete required property '%s'", key)
		}
		delete(rule.Values, key)
	}
	return l.file.verify(rule.Values, l.place).refusal
}

func (l ruleList) remove() error {
	pos, err := l.position()
	if err == nil {
		*l.rules = slices.Delete(*l.rules, pos, pos+1)
	}
	return err
}
