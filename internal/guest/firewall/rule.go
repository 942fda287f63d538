package firewall

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"idem.pve/internal/option"
)

// groupRule is the type of a rule that stands for those of a security group.
const groupRule = "group"

// A rule is one line of the list. Make one with newRule, and do not alter it.
type rule struct {
	fields map[string]string // by our names; one that has its default is absent
	// effect is the same for rules that do the same to the same traffic if they are enabled, and identity for equal rules.
	effect, identity string

	ipVersion int    // of a rule that was read, if it is for one alone
	errors    string // why PVE skips a rule that was read
}

var (
	// notes are the fields that are no part of a rule's effect.
	notes = []string{"log", "enable", "comment"}

	protocolNames      = map[string]string{"6": "tcp", "17": "udp", "33": "dccp", "132": "sctp", "136": "udplite", "ipv6-icmp": "icmpv6"}
	protocolsWithPorts = []string{"tcp", "udp", "dccp", "sctp", "udplite"}
	icmpVersions       = map[string]int{"icmp": 4, "icmpv6": 6}
)

// newRule makes a rule of the text of each field.
func newRule(text func(field *option.Option) string) rule {
	r := rule{fields: map[string]string{}}
	for i := range ruleFields {
		if field := &ruleFields[i]; field.Documented() && !field.Equal(text(field), "") && !field.Equal(text(field), field.Default) {
			r.fields[field.Name] = field.Canon(text(field))
		}
	}
	if action := r.fields["action"]; action != option.Unknown && r.isGroup() {
		r.fields["action"] = strings.ToLower(action)
	} else if action != option.Unknown {
		r.fields["action"] = strings.ToUpper(action)
	}
	for _, field := range ruleFields {
		switch text := r.fields[field.Name]; {
		case slices.Contains(notes, field.Name):
			r.identity += text + "\n"
		case field.Name == "proto":
			r.effect += r.protocol() + "\n"
		case field.Name == "macro": // PVE corrects its letter case
			r.effect += strings.ToLower(text) + "\n"
		default:
			r.effect += text + "\n"
		}
	}
	r.identity += r.effect
	return r
}

// wantedRules returns the rules of the decoded option.
func wantedRules(firewall option.Values) []rule {
	var rules []rule
	for _, values := range firewall.Records("rules") {
		rules = append(rules, newRule(func(field *option.Option) string { return field.Text(values[field.Name]) }))
	}
	return rules
}

func (r rule) isGroup() bool   { return r.fields["type"] == groupRule }
func (r rule) isEnabled() bool { return r.fields["enable"] != "0" }

func (r rule) protocol() string { return cmp.Or(protocolNames[r.fields["proto"]], r.fields["proto"]) }

func (r rule) disabled() rule {
	fields := maps.Clone(r.fields)
	fields["enable"] = "0"
	return newRule(func(field *option.Option) string { return fields[field.Name] })
}

// String gives the rule as "in ACCEPT proto=tcp dport=80,443 # web".
func (r rule) String() string {
	var words []string
	for _, field := range ruleFields {
		switch text := field.Show(r.fields[field.Name]); {
		case text == "":
		case field.Required:
			words = append(words, text)
		case field.Name == "comment":
			words = append(words, "# "+text)
		default:
			words = append(words, field.Name+"="+text)
		}
	}
	return strings.Join(words, " ")
}

// values returns the fields as a person would write them.
func (r rule) values() map[string]any {
	values := map[string]any{}
	for name, text := range r.fields {
		values[name] = ruleFields.Find(name).Export(text)
	}
	return values
}

// fault returns a field for which PVE would refuse the rule or store another one, and what is wrong with it.
func (r rule) fault() (field, text string) {
	f, proto := r.fields, r.protocol()
	if f["type"] == "" || f["action"] == "" || slices.Contains(slices.Collect(maps.Values(f)), option.Unknown) {
		return "", ""
	}
	switch comment := f["comment"]; {
	case comment == "0" || comment == "-":
		return "comment", "is one that PVE does not store; write more"
	case strings.HasSuffix(comment, "\xa0"): // PVE trims the bytes of a line as if they were Latin-1
		return "comment", "ends in a character that PVE corrupts there, as it does à; add a full stop"
	case r.isGroup():
		return r.faultOfGroup()
	case !slices.Contains(verdicts, f["action"]):
		return "action", "must be one of " + strings.Join(verdicts, ", ") + ", unless `type` is group"
	case proto == "" && f["dport"]+f["sport"] != "":
		return "proto", "is required with ports; give tcp or udp"
	case !slices.Contains(protocolsWithPorts, proto) && (f["sport"] != "" || f["dport"] != "" && icmpVersions[proto] == 0):
		return "proto", "has no ports; give one of " + strings.Join(protocolsWithPorts, ", ") + ", or leave the ports out"
	case f["icmp_type"] != "" && (icmpVersions[proto] == 0 || f["dport"] != ""):
		return "icmp_type", "needs the protocol icmp or icmpv6, and no `dport`"
	case r.mixesVersions(func(reference) int { return 0 }):
		return "", mixedVersions
	}
	return "", ""
}

func (r rule) faultOfGroup() (field, text string) {
	if _, err := checkName(r.fields["action"]); err != nil || len(r.fields["action"]) > 18 {
		return "action", "must be the name of a security group, as `type` is group"
	}
	for _, field := range ruleFields {
		if r.fields[field.Name] != "" && !slices.Contains([]string{"type", "action", "iface", "enable", "comment"}, field.Name) {
			return field.Name, "has no effect on a rule of the type group, which takes only iface, enable and comment; remove it"
		}
	}
	return "", ""
}

const mixedVersions = "mixes IPv4 and IPv6 in its source, dest and proto; write a rule for each"

// mixesVersions reports whether parts of the rule are for IPv4 and others for IPv6. versionOf returns 0 if it cannot tell.
func (r rule) mixesVersions(versionOf func(reference) int) bool {
	versions := []int{icmpVersions[r.protocol()]}
	for _, field := range []string{"source", "dest"} {
		first, _, _ := strings.Cut(r.fields[field], ",")
		if ref, ok := parseReference(first); ok {
			versions = append(versions, versionOf(ref))
		} else {
			versions = append(versions, ipVersion(first))
		}
	}
	return slices.Contains(versions, 4) && slices.Contains(versions, 6)
}
