package guests

import "testing"

func TestTheNamesInARuleAreCheckedBeforeAnyWrite(t *testing.T) {
	withRule := func(fields string) string {
		return "vm: {name: web, cores: 2, firewall: {rules: [{type: in, action: ACCEPT, " + fields + "}]}}"
	}
	refused := func(fields string, parts ...string) scenario {
		return scenario{given: lines{webVM}, task: withRule(fields), refused: parts}
	}
	taken := func(fields, stored string) scenario {
		return scenario{
			given: lines{webVM}, task: withRule(fields), steps: lines{"update", "update firewall"},
			writes: lines{"PUT qemu/100/config cores=2", "POST qemu/100/firewall/rules action=ACCEPT " + stored + " type=in"},
		}
	}
	play(t, map[string]scenario{
		"an unknown protocol":         refused("proto: any", "firewall.rules.0.proto", "leave it out"),
		"a number without a protocol": refused("proto: 200", "firewall.rules.0.proto"),
		"a 0, which PVE drops":        refused("proto: 0", "firewall.rules.0.proto"),
		"an unknown service":          refused("proto: udp, dport: [123, dns]", "firewall.rules.0.dport", "dns", "number"),
		"an unknown source service":   refused("proto: tcp, sport: echo-request", "firewall.rules.0.sport"),
		"an unknown ICMP type":        refused("proto: icmp, icmp_type: ping", "firewall.rules.0.icmp_type", "echo-request"),
		"a type of the other ICMP":    refused("proto: icmp, icmp_type: packet-too-big", "firewall.rules.0.icmp_type"),
		"a service for ICMP":          refused("proto: icmp, dport: ssh", "firewall.rules.0.dport"),
		"a protocol by number":        taken("proto: 112", "enable=1 proto=112"),
		"a service":                   taken("proto: UDP, dport: Domain", "dport=domain enable=1 proto=udp"),
		"an ICMP type in other case":  taken("proto: icmp, icmp_type: tos-Host-redirect", "enable=1 icmp-type=TOS-host-redirect proto=icmp"),
		"an ICMP type as a port":      taken("proto: ipv6-icmp, dport: Packet-Too-Big", "dport=packet-too-big enable=1 proto=ipv6-icmp"),
	})
}
