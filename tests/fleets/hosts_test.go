package fleets

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestEachGuestThatIsNoTemplateIsAHostInItsGroups(t *testing.T) {
	t.Parallel()
	hosts := items(t, call(shop(t), "inventory: {}"), "hosts")
	assert.Equal(t, "web-1 db web-2", column(hosts, "name"))
	assert.ElementsMatch(t, lines{"pve_vms", "pve_running", "pve_node_pve1", "pve_pool_prod", "pve_tag_web", "pve_tag_front_end"}, hosts[0]["groups"])
	assert.ElementsMatch(t, lines{"pve_containers", "pve_running", "pve_node_pve2", "pve_tag_db"}, hosts[1]["groups"])
	assert.Equal(t, object{
		"pve_vmid": 1000.0, "pve_name": "web-2", "pve_type": "vm", "pve_node": "pve2", "pve_pool": "prod", "pve_tags": []any{"web"},
		"pve_status": "stopped", "pve_template": false,
	}, hosts[2]["vars"])
}

func TestAHostsNameIsItsOwnAndMeansNothingToAnsible(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	addVM(c, "pve1", 100, "name=web")
	addContainer(c, "pve1", 101, "hostname=web")
	addVM(c, "pve1", 102, "name=web-100")
	addVM(c, "pve1", 103)
	addVM(c, "pve1", 104, "name=localhost")
	addVM(c, "pve1", 105, "name=all")
	addVM(c, "pve1", 106)
	c.SetConfig(106, "name", "{{ 6 * 7 }}")
	c.SetConfig(106, "tags", "{{a}};ü")
	hosts := items(t, call(c, "inventory: {}"), "hosts")
	assert.Equal(t, "web_100 web_101 web-100 vm_103 localhost_104 all_105 vm_106", column(hosts, "name"))
	assert.Regexp(t, `^\[[\w ]+\]$`, hosts[6].Text("groups"))
}

func TestAHostsAddressIsTheReportedOneOrElseTheStaticOne(t *testing.T) {
	t.Parallel()
	c := shop(t)
	c.SetConfig(100, "net0", "virtio=BC:24:11:00:00:01,bridge=vmbr0")
	c.SetInterfaces(100, []pvesim.Interface{{Name: "eth0", MAC: "BC:24:11:00:00:01", Addresses: lines{"192.0.2.77/24"}}})
	c.Do("PUT", "/nodes/pve2/qemu/1000/config", "ipconfig0=ip=dhcp,ip6=2001:db8::2/64", "ipconfig2=ip=192.0.2.2/24", "ipconfig10=ip=192.0.2.10/24")
	assert.Equal(t, "192.0.2.77 192.0.2.20 192.0.2.2", column(items(t, call(c, "inventory: {details: addresses}"), "hosts"), "vars.ansible_host"))
	assert.Equal(t, "192.0.2.11 192.0.2.20 192.0.2.2", column(items(t, call(c, "inventory: {details: config}"), "hosts"), "vars.ansible_host"))
}

func TestADetailThatAnExpressionNamesIsRead(t *testing.T) {
	t.Parallel()
	hosts := items(t, call(shop(t), "inventory: {filters: {tags: front-end}, _expressions: pve_config.ostype}"), "hosts")
	assert.Equal(t, "l26", column(hosts, "vars.pve_config.ostype"))
	assert.NotContains(t, hosts[0]["vars"], "pve_snapshots")
}
