package collection

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/realansible"
)

// loggedIn returns an ansible-core that finds a cluster through the environment, and fails on an inventory that it cannot read.
func loggedIn(t *testing.T, core string, c *moduletest.Cluster) realansible.Ansible {
	t.Helper()
	ansible := with(stagedAnsible(t, core), "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=true")
	for name, value := range c.Login {
		ansible = with(ansible, name+"="+value)
	}
	return ansible
}

func TestTheInventoryKeepsTextAsTextAndSecretsOutOfItsCache(t *testing.T) {
	t.Parallel()
	onCores(t, oldest, func(t *testing.T, core string) {
		const text = "{{ 6 * 7 }} {% if true %}x{% endif %}"
		c := moduletest.New(t, pvesim.Options{})
		c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=localhost", "tags=web", "description="+text, "ostype=l26",
			"ipconfig0=ip=192.0.2.11/24", "cipassword=MARKED-1", "args=https://me:MARKED-2@wiki.invalid/")
		ansible := loggedIn(t, core, c)
		cache := filepath.Join(ansible.Dir, "kept")
		source := writeFile(t, filepath.Join(ansible.Dir, "cluster.pve.yml"), `plugin: idem.pve.inventory
strict: true
compose: {note: "'note: ' ~ pve_config.description"}
groups: {small: pve_vmid < 101}
keyed_groups: [{key: pve_config.ostype, prefix: os}, {key: pve_config.description, prefix: note}]
cache: true
cache_plugin: ansible.builtin.jsonfile
cache_connection: `+cache)
		playbook := writeFile(t, filepath.Join(ansible.Dir, "text.yml"), readFile(t, "testdata/inventory/text.yml"))

		for _, reads := range []int{2, 1} { // the second time only guest_info reads the config
			c.ResetRequests()
			result := run(t, ansible, "ansible-playbook", "-i", source, playbook)
			assert.Equal(t, "localhost_100 at 192.0.2.11 in note____6___7_______if_true___x___endif___,os_l26,pve_node_pve1,pve_tag_web,pve_vms,small: "+
				text+" | "+text+" | note: "+text+" | "+text, result.Tasks[2].Msg)
			assert.NotContains(t, result.Output, "WARNING")
			assert.Len(t, c.Requests(), 3*reads)
		}
		files, err := os.ReadDir(cache)
		require.NoError(t, err)
		require.Len(t, files, 1)
		kept := readFile(t, filepath.Join(cache, files[0].Name()))
		assert.Contains(t, kept, "wiki.invalid")
		assert.NotRegexp(t, `MARKED|\$5\$|`+c.Login["PROXMOX_TOKEN_SECRET"], kept)

		other := moduletest.New(t, pvesim.Options{})
		assert.NotContains(t, run(t, loggedIn(t, core, other), "ansible-inventory", "-i", source, "--graph").Output, "localhost_100",
			"the cache of one cluster was taken for another's")
	})
}

func TestTheInventoryTakesItsConnectionFromItsFile(t *testing.T) {
	t.Parallel()
	onCores(t, usual, func(t *testing.T, core string) {
		c := moduletest.New(t, pvesim.Options{Nodes: 2, TimeScale: 1}) // PVE keeps the names of a dead node's guests for minutes
		c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=web")
		c.Do("POST", "/nodes/pve2/qemu", "vmid=101", "name=far")
		c.SendStatistics()
		c.SetNodeDown("pve2", true)
		ansible := stagedAnsible(t, core)
		ansible = with(ansible, "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=true", "API_PORT="+c.Login["PROXMOX_PORT"],
			"ANSIBLE_VAULT_PASSWORD_FILE="+writeFile(t, filepath.Join(ansible.Dir, "password"), "open sesame"))
		vaulted := filepath.Join(ansible.Dir, "vaulted")
		run(t, ansible, "ansible-vault", "encrypt_string", "--name", "api_token_secret", "--output", vaulted, c.Login["PROXMOX_TOKEN_SECRET"])
		writeFile(t, filepath.Join(ansible.Dir, "inventory", "ca.pem"), readFile(t, c.Login["PROXMOX_CA_PATH"]))
		text := strings.Join([]string{
			"plugin: idem.pve.inventory", "api_host: " + c.Login["PROXMOX_HOST"], `api_port: "{{ lookup('env', 'API_PORT') }}"`, "ca_path: ca.pem",
			"api_user: " + c.Login["PROXMOX_USER"], "api_token_id: " + c.Login["PROXMOX_TOKEN_ID"], readFile(t, vaulted), "",
		}, "\n")
		source := writeFile(t, filepath.Join(ansible.Dir, "inventory", "pve.yml"), text)

		graph := strings.Join(strings.Fields(run(t, ansible, "ansible-inventory", "-i", source, "--graph").Output), " ")
		assert.Contains(t, graph, "@pve_node_pve1: | |--web")
		assert.Contains(t, graph, "@pve_containers:", "it exists, though it is empty")
		assert.Contains(t, graph, "[WARNING]: VM far (101): cannot be read, because node pve2 is down")

		writeFile(t, source, text+"detalis: [config]\n")
		result, err := ansible.Run(t.Context(), "ansible-inventory", "-i", source, "--graph")
		require.Error(t, err)
		assert.Contains(t, strings.Join(strings.Fields(result.Output), " "), "detalis: unknown option; did you mean details?")
		assert.Contains(t, run(t, ansible, "ansible-doc", "-t", "inventory", "idem.pve.inventory").Output, "api_token_secret")
	})
}

func TestTheInventoryWarnsOfNamesakesInTwoFiles(t *testing.T) {
	t.Parallel()
	onCores(t, oldest, func(t *testing.T, core string) {
		c := moduletest.New(t, pvesim.Options{})
		c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=web", "tags=eu;prod")
		c.Do("POST", "/nodes/pve1/qemu", "vmid=101", "name=web", "tags=us")
		ansible := loggedIn(t, core, c)
		source := func(tag string) string {
			return writeFile(t, filepath.Join(ansible.Dir, tag+".yml"), "plugin: idem.pve.inventory\nfilters: {tags: "+tag+"}\n")
		}
		assert.Contains(t, run(t, ansible, "ansible-inventory", "-i", source("eu"), "-i", source("us"), "--graph").Output, "web: two inventory files")
		assert.NotContains(t, run(t, ansible, "ansible-inventory", "-i", source("eu"), "-i", source("prod"), "--graph").Output, "WARNING", "it is one guest")
	})
}
