package firewall

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// A verdict is what is wrong with a rule.
type verdict struct {
	refusal  error           // the first problem, with which the API refuses the rule
	problems schema.Problems // the first of each parameter, which a rule of the file is listed with
	fatal    error           // a problem for which a rule of the file is skipped

	file      *File
	rule      schema.Values
	ipVersion int
}

var (
	typesOfPlace = map[place][]string{
		inVM: {"in", "out", "group"}, inContainer: {"in", "out", "group"},
		inGroup: directions, inDatacenter: {"in", "out", "forward", "group"},
	}
	protocolsWithPorts = strings.Fields("udp 17 udplite 136 tcp 6 dccp 33 sctp 132")
	icmpVersions       = map[string]int{"icmp": 4, "icmpv6": 6, "ipv6-icmp": 6}

	guestNIC = regexp.MustCompile(`^net\d+$`)
	ipsetRef = regexp.MustCompile(`^\+(?:guest/|dc/|sdn/)?(` + namePattern + `)$`)
	aliasRef = regexp.MustCompile(`^(?:(guest|dc)/)?(` + namePattern + `)$`)
)

// verify checks a rule in PVE's order. It also corrects the macro's spelling and adds the ipversion.
func (f *File) verify(rule schema.Values, at place) *verdict {
	v := &verdict{file: f, rule: rule, problems: schema.Problems{}}
	v.checkAction(at)
	v.checkInterface(at)
	known, found := findMacro(rule["macro"])
	if found {
		rule["macro"] = known.name
	} else if rule.Bool("macro") {
		v.blame("macro", "unknown macro '%s'", rule["macro"])
	}
	v.checkProtocol()
	v.checkAddresses("source")
	v.checkAddresses("dest")
	if v.ipVersion != 0 {
		rule["ipversion"] = strconv.Itoa(v.ipVersion)
	}
	if found && len(v.problems) == 0 {
		if key, fixed := known.contradiction(rule, v.ipVersion); key != "" {
			v.blame(key, "parameter '%s' already define in macro (value = '%s')", key, fixed)
		}
	}
	return v
}

func (v *verdict) blame(param, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	v.refusal = cmp.Or(v.refusal, core.BadParam(param, "%s", text))
	v.problems[param] = cmp.Or(v.problems[param], text)
}

func (v *verdict) note(param string, err error) {
	if err != nil {
		v.blame(param, "%v", err)
	}
}

func (v *verdict) useVersion(version int) error {
	if version != 0 && v.ipVersion != 0 && version != v.ipVersion {
		return core.Errorf("detected mixed ipv4/ipv6 addresses in rule")
	}
	v.ipVersion = cmp.Or(version, v.ipVersion)
	return nil
}

func (v *verdict) checkAction(at place) {
	kind, action := v.rule["type"], v.rule["action"]
	if !slices.Contains(typesOfPlace[at], kind) {
		v.blame("type", "invalid rule type '%s' for rule_env '%s'", kind, at)
	}
	switch {
	case kind == "forward" && action == "REJECT":
		v.blame("action", "cannot define REJECT rules on forward chain")
	case slices.Contains(directions, kind) && action != "ACCEPT" && action != "DROP" && action != "REJECT":
		v.blame("action", "unknown action '%s'", action)
	case kind == "group" && !validName.MatchString(action):
		v.blame("action", "invalid characters in security group name")
	}
}

func (v *verdict) checkInterface(at place) {
	if !v.rule.Bool("iface") {
		return
	}
	if at == inGroup {
		v.blame("type", "parameter -i not allowed for this rule type")
	}
	v.note("iface", schema.CheckFormat("pve-iface", v.rule["iface"]))
	if (at == inVM || at == inContainer) && !guestNIC.MatchString(v.rule["iface"]) {
		v.blame("iface", `value does not match the regex pattern 'net\d+'`)
	}
}

func (v *verdict) checkProtocol() {
	proto := v.rule["proto"]
	v.note("proto", checkProtocol(proto))
	v.ipVersion = icmpVersions[proto]
	isICMP := v.ipVersion != 0
	v.checkPorts("dport", isICMP)
	if name := v.rule["icmp-type"]; v.rule.Bool("icmp-type") {
		if !isICMP {
			v.blame("proto", "missing property - 'icmp-type' requires this property")
		}
		if v.rule.Bool("dport") {
			v.blame("icmp-type", "'icmp-type' cannot be specified together with 'dport'")
		}
		if isICMP && !slices.Contains(icmpTypes[v.ipVersion], name) {
			v.blame("icmp-type", "invalid icmp-type '%s' for proto '%s'", name, proto)
		}
	}
	v.checkPorts("sport", false)
}

func (v *verdict) checkPorts(param string, isICMP bool) {
	if !v.rule.Bool(param) {
		return
	}
	v.note(param, checkPorts(v.rule[param], isICMP))
	if !v.rule.Bool("proto") {
		v.blame("proto", "missing property - '%s' requires this property", param)
	}
	if !isICMP && !slices.Contains(protocolsWithPorts, v.rule["proto"]) {
		v.blame(param, "protocol '%s' does not support ports", v.rule["proto"])
	}
}

// checkAddresses finds a name in any scope, whichever one its prefix selects.
func (v *verdict) checkAddresses(param string) {
	if !v.rule.Bool(param) {
		return
	}
	value := v.rule[param]
	version, err := parseAddressList(value)
	v.note(param, cmp.Or(err, v.useVersion(version)))
	switch set, alias := ipsetRef.FindStringSubmatch(value), aliasRef.FindStringSubmatch(value); {
	case set != nil && !v.file.knowsIPSet(set[1]):
		v.blame(param, "no such ipset '%s'", set[1])
	case set == nil && strings.HasPrefix(value, "+"):
		v.blame(param, "invalid ipset name '%s'", value)
	case alias != nil:
		if _, found := v.file.findAlias("", alias[2]); !found {
			v.blame(param, "no such alias '%s'", value)
		}
		target, _ := v.file.findAlias(alias[1], alias[2])
		v.fatal = cmp.Or(v.fatal, v.useVersion(target.Int("ipversion")))
		v.refusal = cmp.Or(v.refusal, v.fatal)
	}
}
