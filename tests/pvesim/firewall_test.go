package pvesim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

const guestFirewall = vms + "/100/firewall"

func TestFirewallIsShownToTests(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("PUT", guestFirewall+"/options", params{"enable": "1"})
	c.call("POST", guestFirewall+"/aliases", params{"name": "DB", "cidr": "192.0.2.5/32"})
	c.call("POST", guestFirewall+"/ipset", params{"name": "admins"})
	c.call("POST", guestFirewall+"/ipset/admins", params{"cidr": "192.0.2.9/24", "nomatch": "1"})
	c.call("POST", guestFirewall+"/rules", params{"type": "in", "action": "ACCEPT", "macro": "ssh", "source": "+admins", "enable": "1"})
	c.call("POST", guestFirewall+"/rules", params{"type": "out", "action": "DROP", "dest": "db", "comment": "off"})
	assert.Equal(t, pvesim.Firewall{
		Options: params{"enable": "1"}, Aliases: params{"DB": "192.0.2.5"}, IPSets: map[string][]string{"admins": {"!192.0.2.0/24"}},
		Rules: []string{"|OUT DROP -dest db # off", "IN SSH(ACCEPT) -source +admins"},
	}, c.sim.Firewall(100))
}

func TestFirewallLosesWhatItsFileCannotHold(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", guestFirewall+"/rules", params{"type": "in", "action": "DROP", "comment": "voilà\nIN ACCEPT"})
	assert.Equal(t, []string{"|IN DROP # voil\uFFFD", "IN ACCEPT"}, c.sim.Firewall(100).Rules)

	c.sim.WriteFile("/etc/pve/firewall/100.fw", "[ALIASES]\ndb 192.0.2.5\n[RULES]\nIN ACCEPT -source 192.0.2.1 -dest db\n")
	require.Len(t, c.sim.Firewall(100).Rules, 1)
	c.call("PUT", guestFirewall+"/aliases/db", params{"cidr": "2001:db8::5"})
	assert.Empty(t, c.sim.Firewall(100).Rules, "an alias of the other IP version makes the rule unparsable")

	c.call("POST", guestFirewall+"/ipset", params{"name": "web"})
	c.call("POST", guestFirewall+"/ipset/web", params{"cidr": "192.0.2.1"})
	c.call("POST", guestFirewall+"/ipset", params{"name": "Web"})
	assert.Equal(t, map[string][]string{"web": {"192.0.2.1"}}, c.sim.Firewall(100).IPSets)
}

func TestGuestRulesUseTheDatacentersNames(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", vms, params{"vmid": "100"})
	c.call("POST", "/cluster/firewall/aliases", params{"name": "office", "cidr": "2001:db8::/64"})
	c.call("POST", "/cluster/firewall/groups", params{"group": "old"})
	c.call("POST", guestFirewall+"/rules", params{"type": "group", "action": "old", "enable": "1"})
	c.call("POST", guestFirewall+"/rules", params{"type": "in", "action": "ACCEPT", "source": "dc/office", "enable": "1"})
	assert.Equal(t, []any{6.0, nil}, c.do("GET", guestFirewall+"/rules", nil).column("ipversion"))
	assert.Equal(t, []any{"dc"}, c.do("GET", guestFirewall+"/refs", nil).column("scope"))
	c.call("POST", "/cluster/firewall/groups", params{"group": "new", "rename": "old"})
	assert.Equal(t, []string{"IN ACCEPT -source dc/office", "GROUP new"}, c.sim.Firewall(100).Rules)
}

func TestFirewallRefusesBadPortsAndAddresses(t *testing.T) {
	c := start(t, pvesim.Options{})
	for problem, p := range map[string]params{
		"backwards range '90:80'":       {"dport": "90:80"},
		"invalid port '65536'":          {"dport": "65536"},
		"invalid port 'www'":            {"dport": "www"},
		"too many entries in port list": {"dport": "1:2,3:4,5:6,7:8,9:10,11:12,13:14,15:16"},
		"extraneous commas":             {"source": "192.0.2.1,"},
		"can't use a range in a list":   {"source": "192.0.2.1-192.0.2.3,192.0.2.9"},
		"Invalid quad":                  {"source": "192.0.2.256"},
	} {
		p["type"], p["action"], p["proto"] = "in", "ACCEPT", "tcp"
		_, err := c.sim.Call("POST", guestFirewall+"/rules", p)
		assert.ErrorContains(t, err, problem)
	}
	assert.Empty(t, c.sim.Firewall(100).Rules)
}

func TestFirewallFollowsItsGuest(t *testing.T) {
	c := start(t, pvesim.Options{Nodes: 2})
	c.call("POST", vms, params{"vmid": "100"})
	c.call("PUT", guestFirewall+"/options", params{"enable": "1"})
	c.call("PUT", vms+"/101/firewall/options", params{"dhcp": "1"})
	c.exit(c.doUnder(pvesim.FailTask, "POST", vms, params{"vmid": "101", "scsi0": "nfs:1"}))
	assert.Equal(t, params{"dhcp": "1"}, c.sim.Firewall(101).Options, "a failed create leaves what its VMID had")
	c.call("POST", vms+"/100/clone", params{"newid": "101"})
	assert.Equal(t, params{"enable": "1"}, c.sim.Firewall(101).Options, "a clone replaces what its VMID had")
	c.call("POST", vms+"/100/migrate", params{"target": "pve2"})
	assert.Equal(t, params{"enable": "1"}, c.sim.Firewall(100).Options)

	c.sim.SetNodeDown("pve2", true)
	assert.Equal(t, 595, c.do("GET", "/nodes/pve2/qemu/100/firewall/options", nil).Status)
	assert.Equal(t, 200, c.do("GET", "/nodes/pve2/qemu/100/firewall/rules", nil).Status, "only the options are forwarded")
	c.call("DELETE", vms+"/101", nil)
	assert.Empty(t, c.sim.Firewall(101).Options)
}

func TestFirewallPrivilegesAndFaults(t *testing.T) {
	c := start(t, pvesim.Options{})
	rule, auditor := params{"type": "in", "action": "DROP"}, c.smallToken("audit", params{"/vms/100": "PVEAuditor"})
	assert.Equal(t, 200, auditor.do("GET", guestFirewall+"/rules", nil).Status)
	assert.Equal(t, 200, auditor.do("GET", "/cluster/firewall/groups", nil).Status)
	assert.Contains(t, auditor.do("GET", vms+"/101/firewall/rules", nil).Reason, "(/vms/101, VM.Audit)")
	assert.Contains(t, auditor.do("GET", "/cluster/firewall/options", nil).Reason, "(/, Sys.Audit)")
	assert.Contains(t, auditor.do("POST", guestFirewall+"/rules", rule).Reason, "(/vms/100, VM.Config.Network)")

	assert.Equal(t, "cfs-lock 'firewall-vm-100' error: got lock request timeout", c.doUnder(pvesim.LockTimeout, "POST", guestFirewall+"/rules", rule).Reason)
	_, err := c.under(pvesim.LoseReply, "POST", guestFirewall+"/rules", rule)
	require.Error(t, err)
	assert.Equal(t, []string{"|IN DROP"}, c.sim.Firewall(100).Rules)
}
