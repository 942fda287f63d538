package jobs

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const addAdmin, addRule = "POST lxc/N/firewall/ipset/admins", "POST lxc/N/firewall/rules"

// shopLetsIn requires that HA runs the shop, and that its firewall is open on those ports and to those admins.
func shopLetsIn(ports string, admins ...string) func(*testing.T, *moduletest.Cluster, snapshot, outcome) {
	return func(t *testing.T, c *moduletest.Cluster, _ snapshot, _ outcome) {
		t.Helper()
		vmid := guest(c, "shop").VMID
		assert.Equal(t, pairs{"state": "started", "max_restart": "2", "comment": "the web shop"}, c.HAResource(vmid))
		assert.Equal(t, pvesim.Firewall{
			Options: pairs{"enable": "1"}, Aliases: pairs{"monitor": "192.0.2.9"}, IPSets: map[string]lines{"admins": admins},
			Rules: lines{"IN SSH(ACCEPT) -source +admins", "IN ACCEPT -p tcp -dport " + ports + " # web", "IN Ping(ACCEPT) -source monitor"},
		}, c.Firewall(vmid))
	}
}

func handMadeFirewall(t *testing.T) *moduletest.Cluster {
	t.Helper()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=web")
	for _, request := range []lines{
		{"aliases", "name=DB", "cidr=192.0.2.5/24"},
		{"ipset", "name=empty"},
		{"ipset", "name=admins"},
		{"ipset/admins", "cidr=2001:DB8::1", "nomatch=1"},
		{"ipset/admins", "cidr=guest/DB"},
		{"rules", "type=in", "action=ACCEPT", "enable=1", "proto=tcp", "dport=443,20:21,ssh", "source=+guest/admins", "comment=no: #é €"},
		{"rules", "type=out", "action=REJECT", "proto=icmpv6", "icmp-type=echo-request", "dest=2001:db8::1-2001:db8::9", "iface=net0", "log=info"},
	} {
		c.Do("POST", "/nodes/pve1/qemu/100/firewall/"+request[0], request[1:]...)
	}
	c.Do("PUT", "/nodes/pve1/qemu/100/firewall/options", "enable=1", "dhcp=0", "policy_in=REJECT")
	c.Do("POST", "/cluster/ha/resources", "sid=100", "state=disabled", "max_relocate=0", "comment=Büro")
	c.Idle()
	return c
}

func TestAnExportedFirewallAndHAResourceAreMadeAgain(t *testing.T) {
	t.Parallel()
	c, empty := handMadeFirewall(t), moduletest.New(t, pvesim.Options{})
	site, _ := idemPVE(t, c, "", "export")
	idemPVE(t, c, site, "plan", "--strict", "--exit-code", "-f", "-")
	idemPVE(t, empty, site, "apply", "-f", "-")
	assert.Equal(t, pairs{"state": "stopped", "max_relocate": "0", "comment": "Büro"}, empty.HAResource(100))
	assert.Equal(t, pvesim.Firewall{
		Options: c.Firewall(100).Options, Aliases: pairs{"db": "192.0.2.5/24"}, IPSets: map[string]lines{"empty": {}, "admins": {"!2001:db8::1", "guest/db"}},
		Rules: lines{c.Firewall(100).Rules[0], "IN ACCEPT -source +guest/admins -p tcp -dport ssh,20:21,443 # no: #é €"},
	}, empty.Firewall(100))
}

func TestExportLeavesOutWhatNoTaskCouldStateOfHAAndTheFirewall(t *testing.T) {
	t.Parallel()
	c := handMadeFirewall(t)
	c.Do("POST", "/nodes/pve1/qemu/100/firewall/rules", "type=in", "action=DROP", "source=10.1")
	c.Do("PUT", "/cluster/ha/resources/100", "comment=5 €")
	c.Do("POST", "/nodes/pve1/qemu", "vmid=101")
	c.Do("POST", "/cluster/ha/resources", "sid=101", "state=ignored")
	for login, paths := range map[*moduletest.Cluster]lines{
		c: {"firewall.rules", "ha.comment", "ha"},
		c.AsToken("auditor", pairs{"/vms": "VM.Audit"}): {"firewall.rules", "ha"},
	} {
		site, _ := idemPVE(t, login, "", "export")
		idemPVE(t, login, site, "plan", "--exit-code", "-f", "-")
		for _, path := range paths {
			assert.Contains(t, site, "# TODO "+path+": left out because")
		}
		assert.Contains(t, site, "policy_in: REJECT")
	}
}

func TestAStrictPlanReportsHAAndTheFirewall(t *testing.T) {
	t.Parallel()
	c := handMadeFirewall(t)
	out, _ := idemPVE(t, c, "- vm: {name: web, firewall: {enable: true, ipsets: {empty: []}}}", "plan", "--strict", "-f", "-")
	for _, path := range (lines{"ha.comment", "firewall.rules", "firewall.policy_in", "firewall.aliases.db", "firewall.ipsets.admins"}) {
		assert.Contains(t, out, path)
	}
	assert.NotContains(t, out, "firewall.ipsets.empty")
}
