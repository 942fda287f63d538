// Package firewall is a guest's firewall: its options, aliases, IP sets and rules.
package firewall

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
)

// Aspect is the option `firewall`.
type Aspect struct{}

var _ interface {
	plan.Aspect
	plan.CheckingAspect
	plan.ReportingAspect
} = Aspect{}

var (
	verdicts  = []string{"ACCEPT", "DROP", "REJECT"}
	logLevels = []string{"nolog", "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"}
)

// settings are what PVE calls the firewall's options.
var settings = option.Table{
	{Name: "enable", Type: option.Bool, Implied: "0",
		Doc: "Filter the guest's traffic. It also takes the datacenter's firewall to be on, and `firewall: true` on an interface."},
	{Name: "policy_in", Type: option.String, Enum: verdicts, Implied: "DROP", Doc: "What becomes of incoming traffic that no rule matches."},
	{Name: "policy_out", Type: option.String, Enum: verdicts, Implied: "ACCEPT", Doc: "What becomes of outgoing traffic that no rule matches."},
	// PVE's schema says that it is off by default and its iptables code takes it for on, so either value is written.
	{Name: "dhcp", Type: option.Bool, Doc: "Let DHCP through."},
	{Name: "ndp", Type: option.Bool, Implied: "1", Doc: "Let IPv6 neighbor discovery through."},
	{Name: "radv", Type: option.Bool, Implied: "0", Doc: "Let the guest send router advertisements."},
	{Name: "macfilter", Type: option.Bool, Implied: "1", Doc: "Drop what the guest sends from another MAC address than its own."},
	{Name: "ipfilter", Type: option.Bool, Implied: "0",
		Doc: "Drop what the guest sends from addresses other than its own. List a VM's in an IP set named ipfilter-net0, for net0."},
	{Name: "log_level_in", Type: option.String, Enum: logLevels, Implied: "nolog", Doc: "The log level for incoming traffic that the policy stops."},
	{Name: "log_level_out", Type: option.String, Enum: logLevels, Implied: "nolog", Doc: "The log level for outgoing traffic that the policy stops."},
}

var ruleFields = option.Table{
	{Name: "type", Type: option.String, Required: true, Enum: []string{"in", "out", groupRule},
		Doc: "The direction of the traffic, or `group` to insert a security group's rules."},
	{Name: "action", Type: option.String, Required: true, Doc: "ACCEPT, DROP or REJECT, or the name of the security group."},
	{Name: "macro", Type: option.String, Pattern: `\w+`, Form: "the name of a macro, such as SSH",
		Doc: "One of PVE's names for a service's traffic, such as SSH or HTTPS."},
	{Name: "iface", Type: lowerCase, Pattern: `net\d+`, Form: "the slot of an interface, such as net0", Doc: "The one interface that the rule is for."},
	{Name: "source", Type: endpoints, Doc: "Addresses and networks, or one range (FIRST-LAST), alias or IP set (+NAME)."},
	{Name: "dest", Type: endpoints, Doc: "The destination, in the same forms as `source`."},
	{Name: "proto", Type: lowerCase, Pattern: `[a-z0-9][a-z0-9.-]*`, Form: "one protocol, such as tcp", Doc: "The protocol, by name or number."},
	{Name: "dport", Type: ports, Doc: "Destination ports: numbers, names of services and ranges such as 8000-8080."},
	{Name: "sport", Type: ports, Doc: "Source ports, in the same forms."},
	{Name: "icmp_type", Key: "icmp-type", Type: wordType(readName), Pattern: `[A-Za-z][A-Za-z-]*`, Form: "a name such as echo-request",
		Doc: "The type of message, with the protocol icmp or icmpv6."},
	{Name: "log", Type: option.String, Enum: logLevels, Implied: "nolog", Doc: "The log level for traffic that the rule matches."},
	{Name: "enable", Type: option.Bool, Default: "true", Doc: "If false, the rule is listed and has no effect."},
	{Name: "comment", Type: option.String, Doc: "A note of one line."},
	{Name: "pos", Type: option.String, Refuse: "a rule's position is its place in the list"},
}

var (
	aliasRow = option.Option{Type: network}
	setRow   = option.Option{Type: setEntries}
)

var optionRow = option.Option{
	Name: "firewall", Type: option.Group, Doc: "The guest's firewall. That of a new guest is in place before its first start.",
	Fields: slices.Concat(settings, option.Table{
		{Name: "aliases", Type: option.Named, Entry: &aliasRow, EntryName: checkName,
			Doc: "An address or network by each name. Other aliases stay."},
		{Name: "ipsets", Type: option.Named, Entry: &setRow, EntryName: checkName,
			Doc: "All addresses, networks and aliases of a set by each name; `!` before one excludes it. Other sets stay."},
		{Name: "rules", Type: option.Records, Fields: ruleFields, Keep: true,
			Doc: "All of the guest's rules, in order; an empty list removes them."},
	}),
}

func (Aspect) Option() option.Option { return optionRow }

func (Aspect) DescribeResult() (string, any) {
	return "If the task names `firewall`: the whole firewall, in the form of that option.",
		map[string]any{"enable": true, "rules": []any{map[string]any{"type": "in", "action": "ACCEPT", "macro": "SSH"}}}
}

func (Aspect) Check(t *task.Task, problems *option.Problems) {
	for i, r := range wantedRules(t.Args.Sub("firewall")) {
		if field, fault := r.fault(); fault != "" {
			problems.Addf(option.Join(rulePath(i), field), "%s", fault)
		}
	}
}

func rulePath(i int) string { return "firewall.rules." + strconv.Itoa(i) }

var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z][\w-]{1,63}$`) })

// checkName returns the name of an alias, IP set or security group in lower case, as PVE matches them so.
func checkName(name string) (string, error) {
	if name = strings.TrimSpace(name); !validName().MatchString(name) {
		return "", errors.New("must be a name of 2 to 64 letters, digits, _ and -, that starts with a letter")
	}
	return strings.ToLower(name), nil
}
