package guests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const (
	fw       = "qemu/100/firewall/"
	sshRule  = "{type: in, action: ACCEPT, macro: SSH}"
	webRule  = "{type: in, action: ACCEPT, proto: tcp, dport: 80}"
	dropRule = "{type: in, action: DROP}"
	sshLine  = "IN SSH(ACCEPT)"
	webLine  = "IN ACCEPT -p tcp -dport 80"
)

var filtered = lines{"PUT /cluster/firewall/options enable=1", "vm 100 name=web net0=virtio,bridge=vmbr0,firewall=1"}

// firewallTask returns a task for the VM web with the given keys of `firewall`.
func firewallTask(keys string) string { return "vm: {name: web, firewall: {" + keys + "}}" }

func rulesTask(rules ...string) string {
	return firewallTask("rules: [" + strings.Join(rules, ", ") + "]")
}

// enabledWith returns a VM whose firewall is on and has the rules.
func enabledWith(rules ...string) lines {
	return with(filtered, rulesTask(rules...), firewallTask("enable: true"))
}

func firewallSteps(n int) lines {
	steps := make(lines, n)
	for i := range steps {
		steps[i] = "update firewall"
	}
	return steps
}

func hasRules(want ...string) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
	return func(t *testing.T, c *moduletest.Cluster, result moduletest.Result) {
		t.Helper()
		assert.Equal(t, want, c.Firewall(100).Rules)
		assert.Empty(t, result.Warnings())
	}
}

func TestANewGuestsFirewall(t *testing.T) {
	const whole = `firewall: {enable: true, policy_in: reject, aliases: {db: 192.0.2.5}, ipsets: {admins: [192.0.2.0/24, "2001:db8::/64"]}, rules: [
		{type: in, action: ACCEPT, macro: SSH, source: +admins},
		{type: in, action: ACCEPT, proto: tcp, dport: [80, 443], comment: "web € #1"},
		{type: out, action: DROP, dest: db, enable: false},
		{type: group, action: monitoring}]}`
	datacenter := lines{filtered[0], "POST /cluster/firewall/groups group=monitoring"}
	isWhole := func(t *testing.T, c *moduletest.Cluster, result moduletest.Result) {
		assert.Equal(t, pvesim.Firewall{
			Options: pairs{"enable": "1", "policy_in": "REJECT"}, Aliases: pairs{"db": "192.0.2.5"},
			IPSets: map[string]lines{"admins": {"192.0.2.0/24", "2001:db8::/64"}},
			Rules:  lines{"IN SSH(ACCEPT) -source +admins", "IN ACCEPT -p tcp -dport 80,443 # web € #1", "|OUT DROP -dest db", "GROUP monitoring"},
		}, c.Firewall(100))
		assert.Empty(t, result.Warnings())
	}
	play(t, map[string]scenario{
		"a VM's is whole and then on before the first start": {
			given: datacenter, task: "vm: {name: web, vmid: 100, state: started, disks: {scsi0: 'local-lvm:1'}, networks: {net0: {bridge: vmbr0, firewall: true}}, " + whole + "}",
			steps: with(with(lines{"create"}, firewallSteps(4)...), "start"), then: isWhole,
			diff:   lines{"+ firewall.rules.1: in ACCEPT proto=tcp dport=80,443 # web", "+ firewall.ipsets.admins: 192.0.2.0/24", "+ firewall.enable: true"},
			result: pairs{"firewall.enable": "true", "firewall.aliases.db": "192.0.2.5", "firewall.ipsets.admins": "[192.0.2.0/24 2001:db8::/64]"},
		},
		"a container's, on PVE 8": {
			sim: pvesim.Options{Version: "8.0"}, given: datacenter,
			task:  "container: {name: web, vmid: 100, ostemplate: $OS, rootfs: 'local-lvm:1', networks: {net0: {bridge: vmbr0, firewall: true}}, " + whole + "}",
			steps: with(lines{"create"}, firewallSteps(4)...), then: isWhole,
		},
		"a clone's is planned from its source's": {
			sim: pvesim.Options{Nodes: 2}, given: enabledWith(sshRule, webRule),
			task:  "vm: {name: copy, vmid: 101, node: pve2, clone: web, firewall: {enable: true, policy_out: DROP, rules: [" + sshRule + "]}}",
			steps: lines{"clone", "update firewall", "update firewall"},
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
				assert.Equal(t, lines{sshLine}, c.Firewall(101).Rules)
				assert.Equal(t, lines{sshLine, webLine}, c.Firewall(100).Rules)
			},
		},
		"what was left for its VMID counts": {
			given: lines{"POST " + fw + "rules type=in action=DROP enable=1"}, task: "vm: {name: web, vmid: 100, firewall: {rules: []}}",
			steps: lines{"create", "update firewall"}, then: hasRules(),
		},
	})
}

func TestARestoredGuestsFirewallStartsFromThatOfItsArchive(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, with(enabledWith(webRule), firewallTask("aliases: {db: 192.0.2.5}"), "backup: {guest: web, storage: local, notes: once}")...)
	restore := task("vm: {name: copy, vmid: 101, restore: {archive: '" + c.Backups("local")[0].ID + "', unique: true}, " +
		"firewall: {rules: [{type: in, action: ACCEPT, source: db}]}}")
	assert.Contains(t, c.Preview(restore).Text("warnings"), "PVE does not show the one in an archive")
	assert.Empty(t, c.Run(restore, false).Warnings())
	assert.Equal(t, lines{"IN ACCEPT -source db"}, c.Firewall(101).Rules)
	c.Settled(restore)
}

func TestFirewallRulesAreReachedByTheFewestEdits(t *testing.T) {
	const ping = "{type: in, action: ACCEPT, macro: Ping}"
	play(t, map[string]scenario{
		"other spellings are no change": {
			given: with(filtered, "POST "+fw+"rules type=in action=ACCEPT enable=1 proto=6 dport=443,80,8000:8080 source=10.0.0.2/32,10.0.0.1 log=nolog",
				"POST "+fw+"rules type=in action=ACCEPT enable=1 macro=SSH dest=2001:DB8:0::1"),
			task: rulesTask("{type: IN, action: accept, macro: ssh, dest: '2001:db8::1'}",
				"{type: in, action: ACCEPT, proto: TCP, dport: '80, 443, 8000-8080', source: [10.0.0.1, 10.0.0.2], enable: yes}"),
		},
		"rules for the top need no move": {
			given: enabledWith(dropRule), task: rulesTask(sshRule, webRule, dropRule), steps: firewallSteps(1),
			writes: lines{"POST " + fw + "rules action=ACCEPT dport=80 enable=1 proto=tcp type=in", "POST " + fw + "rules action=ACCEPT enable=1 macro=SSH type=in"},
			then:   hasRules(sshLine, webLine, "IN DROP"),
		},
		"one for the end is moved there": {
			given: enabledWith(sshRule), task: rulesTask(sshRule, webRule), steps: firewallSteps(2),
			writes: lines{"POST " + fw + "rules action=ACCEPT dport=80 enable=1 proto=tcp type=in", "PUT " + fw + "rules/0 moveto=2"},
			diff:   lines{"firewall.rules.1: at 0 -> at 1"}, then: hasRules(sshLine, webLine),
		},
		"one that would lock out at the top is disabled until it is in its place": {
			given: enabledWith(sshRule), task: rulesTask(sshRule, dropRule), steps: firewallSteps(3),
			writes: lines{"POST " + fw + "rules action=DROP enable=0 type=in", "PUT " + fw + "rules/0 moveto=2", "PUT " + fw + "rules/1 enable=1"},
			then:   hasRules(sshLine, "IN DROP"),
		},
		"one move takes the first to the end": {
			given: enabledWith(sshRule, webRule, ping), task: rulesTask(webRule, ping, sshRule), steps: firewallSteps(1),
			writes: lines{"PUT " + fw + "rules/0 moveto=3"}, then: hasRules(webLine, "IN Ping(ACCEPT)", sshLine),
		},
		"one rule is changed in place": {
			given: enabledWith(sshRule, webRule, dropRule), task: rulesTask(sshRule, ping, dropRule), steps: firewallSteps(1),
			writes: lines{"PUT " + fw + "rules/1 delete=dport,proto enable=1 macro=Ping"}, then: hasRules(sshLine, "IN Ping(ACCEPT)", "IN DROP"),
		},
		"a rule is disabled in place": {
			given: enabledWith(sshRule, webRule), task: rulesTask("{type: in, action: ACCEPT, macro: SSH, enable: false, comment: later}", webRule),
			steps: firewallSteps(1), then: hasRules("|"+sshLine+" # later", webLine),
		},
		"new rules come before old ones go, with the policy in between": {
			given: enabledWith(sshRule), task: firewallTask("policy_in: REJECT, rules: [" + webRule + "]"), steps: firewallSteps(3),
			writes: lines{"POST " + fw + "rules action=ACCEPT dport=80 enable=1 proto=tcp type=in", "PUT " + fw + "options policy_in=REJECT", "DELETE " + fw + "rules/1"},
		},
		"switching off comes first": {
			given: enabledWith(sshRule, webRule), task: firewallTask("enable: false, rules: []"), steps: firewallSteps(3),
			writes: lines{"PUT " + fw + "options enable=0", "DELETE " + fw + "rules/1", "DELETE " + fw + "rules/0"},
		},
		"a rule may be there twice": {given: filtered, task: rulesTask(sshRule, sshRule), steps: firewallSteps(1), then: hasRules(sshLine, sshLine)},
		"rules that are not named stay": {
			given: with(enabledWith(sshRule), firewallTask("policy_in: REJECT, dhcp: false")), task: "vm: {name: web, unset: [firewall.policy_in, firewall.ndp]}",
			steps: firewallSteps(1), writes: lines{"PUT " + fw + "options delete=policy_in"}, then: hasRules(sshLine),
		},
	})
}

func TestAliasesAndIPSets(t *testing.T) {
	named := with(filtered, "POST "+fw+"aliases name=DB cidr=192.0.2.5 comment=theirs", "POST "+fw+"aliases name=other cidr=192.0.2.6",
		"POST "+fw+"ipset name=admins", "POST "+fw+"ipset/admins cidr=2001:DB8:0::1 comment=note", "POST "+fw+"ipset/admins cidr=10.0.0.0/8")
	const viaDB = "{type: in, action: ACCEPT, source: db, dest: 192.0.2.1}"
	play(t, map[string]scenario{
		"other spellings are no change": {given: named, task: firewallTask("aliases: {Db: 192.0.2.5/32}, ipsets: {Admins: '10.1.2.3/8, 2001:db8::1/128'}")},
		"an alias keeps its spelling and comment": {
			given: named, task: firewallTask("aliases: {db: 192.0.2.7}"), steps: firewallSteps(1),
			writes: lines{"PUT " + fw + "aliases/DB cidr=192.0.2.7 comment=theirs"}, result: pairs{"firewall.aliases.other": "192.0.2.6"},
		},
		"entries come before others go, and an exception before its network": {
			given: named, task: firewallTask("ipsets: {admins: [172.16.0.0/12, '!172.16.0.1', db]}"), steps: firewallSteps(2),
			writes: lines{
				"POST " + fw + "ipset/admins cidr=172.16.0.1 nomatch=1", "POST " + fw + "ipset/admins cidr=db", "POST " + fw + "ipset/admins cidr=172.16.0.0/12",
				"DELETE " + fw + "ipset/admins/10.0.0.0/8", "DELETE " + fw + "ipset/admins/2001:DB8:0::1",
			},
		},
		"an entry becomes an exception": {
			given: named, task: firewallTask("ipsets: {admins: [10.0.0.0/8, '!2001:db8::1']}"), steps: firewallSteps(1),
			writes: lines{"PUT " + fw + "ipset/admins/2001:DB8:0::1 comment=note nomatch=1"},
		},
		"an empty set": {given: filtered, task: firewallTask("ipsets: {ipfilter-net0: []}"), steps: firewallSteps(1), diff: lines{"ipfilter-net0: []"}},
		"unset comes after the rule has gone": {
			given: with(named, rulesTask(viaDB)), task: "vm: {name: web, firewall: {rules: []}, unset: [firewall.aliases.db, firewall.ipsets.admins, firewall.aliases.none]}",
			steps: firewallSteps(3), writes: lines{"DELETE " + fw + "rules/0", "DELETE " + fw + "ipset/admins force=1", "DELETE " + fw + "aliases/DB"},
		},
		"unset of one that a rule uses": {
			given: with(named, rulesTask(viaDB)), task: "vm: {name: web, unset: [firewall.aliases.db]}",
			refused: lines{"unset: firewall.aliases.db is used by the rule `in ACCEPT source=db"},
		},
		"unset of one that a set uses": {
			given: with(named, "POST "+fw+"ipset/admins cidr=guest/db"), task: "vm: {name: web, unset: [firewall.aliases.db]}",
			refused: lines{"is used by the IP set admins"},
		},
		"another IP version that would cost a rule": {
			given: with(named, rulesTask(viaDB)), task: firewallTask("aliases: {db: '2001:db8::5'}"), refused: lines{"firewall.aliases.db: would make the rule", "drop it"},
		},
		"another IP version that costs none": {
			given: with(named, rulesTask("{type: in, action: ACCEPT, source: db}")), task: firewallTask("aliases: {db: '2001:db8::5'}"),
			steps: firewallSteps(1), then: hasRules("IN ACCEPT -source db"),
		},
		"the datacenter's": {
			given: with(filtered, "POST /cluster/firewall/ipset name=office", "POST /cluster/firewall/aliases name=gw cidr=192.0.2.1"),
			task:  rulesTask("{type: in, action: ACCEPT, source: +dc/Office, dest: gw}"), steps: firewallSteps(1), then: hasRules("IN ACCEPT -source +dc/office -dest gw"),
		},
		"a missing set":   {given: named, task: rulesTask("{type: in, action: ACCEPT, source: +db}"), missing: lines{"firewall.rules.0.source: there is no IP set db"}},
		"a missing alias": {given: named, task: firewallTask("ipsets: {admins: [dc/db]}"), missing: lines{"firewall.ipsets.admins: there is no alias dc/db"}},
		"a missing group": {given: named, task: rulesTask("{type: group, action: web}"), missing: lines{"there is no security group web"}},
	})
}

func TestAFirewallThatCannotActIsWarnedOf(t *testing.T) {
	play(t, map[string]scenario{
		"off in the datacenter": {
			given: filtered[1:], task: firewallTask("enable: true"), steps: firewallSteps(1), warns: lines{"the datacenter's firewall is off"},
		},
		"on no interface": {
			given: with(enabledWith(), "PUT qemu/100/config net0=virtio,bridge=vmbr0"), task: firewallTask("enable: true"), warns: lines{"none of its interfaces"},
		},
		"a rule that PVE skips": {
			given: with(filtered, firewallTask("ipsets: {gone: []}, rules: [{type: in, action: DROP, source: +gone}]"), "DELETE "+fw+"ipset/gone"),
			task:  rulesTask("{type: in, action: DROP, source: +gone}"), warns: lines{"firewall.rules.0: PVE skips this rule of VM web: no such ipset 'gone'"},
		},
	})
}

func TestAMistakeThatOnlyTheNodeCanTellNamesTheFirewall(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, enabledWith(sshRule)...)
	c.FailsCleanly(task(rulesTask("{type: in, action: ACCEPT, macro: SSH, proto: tcp, dport: 2222}")), "firewall: PVE refused the value", "in macro")
	assert.Equal(t, lines{sshLine}, c.Firewall(100).Rules)
}

func TestATokenConfinedToAPoolGivesANewGuestAFirewall(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "POST /pools poolid=team")
	c.AsToken("team", pairs{"/pool/team": "VM.Allocate,VM.Audit,VM.Config.Options,VM.Config.Network,Pool.Audit"}).
		Converge(task("vm: {name: web, vmid: 100, pool: team, firewall: {rules: [" + sshRule + "]}}"))
	assert.Equal(t, lines{sshLine}, c.Firewall(100).Rules)
}

func TestAPreviewShowsAddressesThatOnlyTheApplyCanKnow(t *testing.T) {
	t.Parallel()
	const later = "'(known after apply)'"
	preview := cluster(t, pvesim.Options{}).Preview(task("vm: {name: web, clone: base, ha: true, firewall: {aliases: {db: " + later + "}, " +
		"ipsets: {peers: [" + later + "]}, rules: [{type: in, action: ACCEPT, source: " + later + "}]}}"))
	for _, line := range (lines{"firewall.aliases.db: (known", "firewall.ipsets.peers: (known", "in ACCEPT source=(known", "ha: false -> true"}) {
		assert.Contains(t, preview.Text("diff"), line)
	}
}

func TestARuleThatPVEWouldRefuseOrSpoilIsRefusedFirst(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, with(filtered, firewallTask("aliases: {db: 192.0.2.5}"))...)
	const in = "type: in, action: ACCEPT, "
	for fields, message := range (pairs{
		"type: in":                              ".action: is required",
		"type: in, action: allow":               ".action: must be one of ACCEPT",
		"type: group, action: web, source: db":  ".source: has no effect on a rule of the type group",
		in + "pos: 1":                           ".pos: is no option",
		in + "macro: SHH":                       ".macro: PVE has no macro SHH",
		in + "dport: 22":                        ".proto: is required with ports",
		in + "proto: gre, dport: 22":            ".proto: has no ports",
		in + "proto: tcp, dport: 0":             ".dport: item 1 must be a port",
		in + "proto: tcp, dport: [22, '90:80']": ".dport: item 2 must be a port",
		in + "proto: tcp, dport: []":            ".dport: is empty, which PVE would take for any",
		in + "proto: tcp, dport: '1-2,3-4,5-6,7-8,9-10,11-12,13-14,15-16'": ".dport: has more than the 15 numbers",
		in + "proto: tcp, icmp_type: echo-request":                         ".icmp_type: needs the protocol icmp",
		in + "source: []":                      ".source: is empty",
		in + "source: 10.0.0.1/8":              ".source: item 1 has host bits; write 10.0.0.0/8",
		in + "source: [db, 10.0.0.1]":          ".source: has a range, an alias or an IP set in a list",
		in + "source: [10.0.0.1, '::1']":       ".source: mixes IPv4 and IPv6",
		in + "source: 10.0.0.1, proto: icmpv6": ": mixes IPv4 and IPv6",
		in + "source: db, dest: '::1'":         ": mixes IPv4 and IPv6",
		in + `comment: "a\nIN ACCEPT"`:         ".comment: must be one line",
		in + "comment: voilà":                  ".comment: ends in a character that PVE corrupts",
		in + "comment: '0'":                    ".comment: is one that PVE does not store",
	}) {
		c.Refused(task(rulesTask(sshRule, "{"+fields+"}")), false, "firewall.rules.1"+message)
	}
	for keys, message := range (pairs{
		"aliases: {db: [10.0.0.1]}":              "firewall.aliases.db: must be a single value",
		"aliases: {a/b: 10.0.0.1}":               "must be a name",
		"aliases: {db: 10.0.0.1, DB: 10.0.0.2}":  "firewall.aliases.db: is given twice",
		"ipsets: {all: [0.0.0.0/0]}":             "firewall.ipsets.all: item 1 has the prefix length 0",
		"ipsets: {odd: [10.0.0.1, '!10.0.0.1']}": "both has and excludes 10.0.0.1",
	}) {
		c.Refused(task(firewallTask(keys)), false, message)
	}
}
