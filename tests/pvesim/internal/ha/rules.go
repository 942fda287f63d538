package ha

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const nodeAffinity, resourceAffinity = "node-affinity", "resource-affinity"

var (
	ruleType    = schema.Enum(nodeAffinity, resourceAffinity)
	ruleID      = schema.Object{"rule": configID.Required()}
	ruleCommons = schema.Object{"resources": listOf(`[a-z]+:\S+`, "resource id"), "disable": schema.Bool(), "comment": comment}

	// ruleOptions are the options of each type of rule.
	ruleOptions = map[string]schema.Object{
		nodeAffinity:     schema.Merge(ruleCommons, schema.Object{"nodes": nodeList, "strict": schema.Bool()}),
		resourceAffinity: schema.Merge(ruleCommons, schema.Object{"affinity": schema.Enum("positive", "negative")}),
	}
	requiredOfRules = []string{"resources", "nodes", "affinity"}
)

func registerRules(c *core.Cluster) {
	const all, one = " /cluster/ha/rules", " /cluster/ha/rules/{rule}"
	for pattern, route := range map[string]core.Route{
		"GET" + all:    {Params: schema.Object{"type": ruleType, "resource": schema.String()}, Perm: auditor, Run: listRules},
		"POST" + all:   {Params: anyRuleParams(), Perm: admin, Run: noData(addRule)},
		"GET" + one:    {Params: ruleID, Perm: auditor, Run: readRule},
		"PUT" + one:    {Params: anyRuleParams(), Perm: admin, Run: noData(updateRule)},
		"DELETE" + one: {Params: ruleID, Perm: admin, Run: noData(removeRule)},
	} {
		route.Since = schema.V90
		c.Handle(pattern, route)
	}
}

// anyRuleParams lets every parameter of a rule through, since the type decides how checkRuleParams judges them.
func anyRuleParams() schema.Object {
	params := schema.Merge(ruleOptions[nodeAffinity], ruleOptions[resourceAffinity], ruleID, updating, schema.Object{"type": ruleType})
	for key := range params {
		params[key] = schema.Format("string-list")
	}
	return params
}

// checkRuleParams validates the parameters of the rule's type. From 9.2 on an error names the type before the parameter.
func checkRuleParams(r *core.Request, creating bool) error {
	options := ruleOptions[r.Params["type"]]
	table := schema.Merge(options, ruleID, schema.Object{"type": ruleType.Required()})
	for _, key := range requiredOfRules {
		if creating && options.Has(r.Version, key) {
			table[key] = table[key].Required()
		}
	}
	if !creating {
		maps.Copy(table, updating)
	}
	sent := url.Values{}
	for key, value := range r.Params {
		sent.Set(key, value)
	}
	_, found := table.Validate(r.Version, sent)
	problems := schema.Problems{}
	for key, text := range found {
		if options != nil && table.Has(r.Version, key) && r.Version >= schema.V92 {
			key = "oneOf[" + r.Params["type"] + "]." + key
		}
		problems[key] = text
	}
	if len(problems) > 0 {
		return core.BadParams(problems)
	}
	if !groupsMigrated(r) {
		return core.Errorf("cannot %s ha rule: ha groups have not been migrated yet", map[bool]string{true: "create", false: "update"}[creating])
	}
	return nil
}

// ruleNodes returns a list of nodes as a rule keeps it: sorted, and without the priority 0.
func ruleNodes(entries []string) string {
	priorities := core.NodePriorities(entries)
	names := core.SortedKeys(priorities)
	for i, name := range names {
		if priorities[name] > 0 {
			names[i] = fmt.Sprintf("%s:%d", name, priorities[name])
		}
	}
	return strings.Join(names, ",")
}

// sentRuleOptions returns the options among the parameters as the file holds them. disable=0 is not among them.
func sentRuleOptions(r *core.Request) schema.Values {
	options := r.Params.Clone()
	maps.DeleteFunc(options, func(key, value string) bool {
		return !ruleOptions[r.Params["type"]].Has(r.Version, key) || key == "disable" && value == "0"
	})
	for key, value := range options {
		switch key {
		case "resources":
			options[key] = sortedList(schema.SplitList(value))
		case "nodes":
			options[key] = ruleNodes(schema.SplitList(value))
		case "comment":
			options[key] = core.EscapeText(core.UnescapeText(value))
		}
	}
	return options
}

func checkMembers(r *core.Request, options schema.Values) error {
	unmanaged := slices.DeleteFunc(schema.SplitList(options["resources"]), func(sid string) bool { return serviceID(sid).resource(r) != nil })
	nodes := core.SortedKeys(core.NodePriorities(schema.SplitList(options["nodes"])))
	unknown := slices.DeleteFunc(nodes, func(name string) bool { return r.FindNode(name) != nil })
	switch {
	case options.Has("resources") && options["resources"] == "":
		return core.Errorf("no resources were specified")
	case len(unmanaged) > 0:
		return core.Errorf("cannot use unmanaged resource(s) %s.", strings.Join(unmanaged, ", "))
	case options.Has("nodes") && options["nodes"] == "":
		return core.Errorf("no nodes were specified")
	case len(unknown) > 0:
		return core.Errorf("cannot use non-existent node(s) %s.", strings.Join(unknown, ", "))
	}
	return nil
}

// storeRule saves a rule unless it is in conflict with itself or with others.
func storeRule(r *core.Request, rule core.Section) error {
	rules := r.HARules.With(rule).AsReadBack()
	if found := conflictsOf(r, rules)[rule.ID]; len(found) > 0 {
		return &core.Error{
			Status: http.StatusBadRequest, Message: "Rule '" + rule.ID + "' is invalid.", Problems: schema.Problems{"resources": strings.Join(found, ", ")},
		}
	}
	r.HARules = rules
	return nil
}

func addRule(r *core.Request) error {
	if err := cmp.Or(checkRuleParams(r, true), checkOneLine(r.Params)); err != nil {
		return err
	}
	rule := core.Section{Type: r.Params["type"], ID: r.Params["rule"], Values: sentRuleOptions(r)}
	return edit(r, "create ha rule failed", func() error {
		if _, found := r.HARules.Find(rule.ID); found {
			return core.Errorf("HA rule '%s' already defined", rule.ID)
		}
		if err := checkMembers(r, rule.Values); err != nil {
			return err
		}
		return storeRule(r, rule)
	})
}

func updateRule(r *core.Request) error {
	if err := checkRuleParams(r, false); err != nil {
		return err
	}
	return edit(r, "update HA rules failed", func() error {
		rule, found := r.HARules.Find(r.Params["rule"])
		switch err := core.CheckDigest(r.HARules.Digest(), r.Params["digest"]); {
		case err != nil:
			return err
		case !found:
			return core.Errorf("HA rule '%s' does not exist", r.Params["rule"])
		case rule.Type != r.Params["type"]:
			return core.Errorf("unexpected property 'type'")
		}
		sent := sentRuleOptions(r)
		rule.Values = rule.Values.Clone()
		err := cmp.Or(checkOneLine(r.Params), checkMembers(r, sent),
			deleteOptions(r, rule.Values, r.Params["delete"], ruleOptions[rule.Type], requiredOfRules...))
		if err != nil {
			return err
		}
		for _, key := range schema.SplitList(r.Params["delete"]) {
			if sent.Has(key) {
				return core.Errorf("cannot set and delete property '%s' at the same time!", key)
			}
		}
		maps.Copy(rule.Values, sent)
		return storeRule(r, rule)
	})
}

func removeRule(r *core.Request) error {
	return edit(r, "delete ha rule failed", func() error {
		r.HARules = r.HARules.Without(r.Params["rule"])
		return nil
	})
}

// shownRules returns the rules of the file and those that stand for groups, each with its reply.
func shownRules(r *core.Request) (core.Sections, []row) {
	rules := slices.Concat(r.HARules, groupsAsRules(r))
	conflicts, rows := conflictsOf(r, rules), []row{}
	for i, rule := range rules {
		entry := ruleOptions[rule.Type].Row(r.Version, rule.Values)
		entry["rule"], entry["type"], entry["order"], entry["digest"] = rule.ID, rule.Type, i+1, r.HARules.Digest()
		if rule.Values.Has("comment") {
			entry["comment"] = core.UnescapeText(rule.Values["comment"])
		}
		if len(conflicts[rule.ID]) > 0 {
			entry["errors"] = row{"resources": conflicts[rule.ID]}
		}
		rows = append(rows, entry)
	}
	return rules, rows
}

func listRules(r *core.Request) (any, error) {
	rules, rows := shownRules(r)
	matching := []row{}
	for i, rule := range rules {
		if r.Params.Or("type", rule.Type) == rule.Type && (!r.Params.Has("resource") || slices.Contains(rule.List("resources"), r.Params["resource"])) {
			matching = append(matching, rows[i])
		}
	}
	return matching, nil
}

func readRule(r *core.Request) (any, error) {
	rules, rows := shownRules(r)
	for i, rule := range rules {
		if rule.ID == r.Params["rule"] {
			return rows[i], nil
		}
	}
	return nil, core.Errorf("no such ha rule '%s'", r.Params["rule"])
}
