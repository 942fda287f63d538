package guests

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestCloudInit(t *testing.T) {
	web := "vm 100 name=web net0=virtio,bridge=vmbr0 ide2=local-lvm:cloudinit ciuser=admin ipconfig0=ip6=auto,ip=dhcp sshkeys=" +
		strings.ReplaceAll(url.QueryEscape(keyA+"\n"), "+", "%20")
	isHashed := func(t *testing.T, c *moduletest.Cluster, result moduletest.Result) {
		assert.Regexp(t, `^\$5\$`, c.Config(100)["cipassword"])
		assert.NotContains(t, result.Text("diff"), "s3cret")
		assert.NotContains(t, result.Text("diff"), "$5$")
	}
	play(t, map[string]scenario{
		"what the VM has": {
			given: lines{web}, task: `vm: {name: web, cloud_init: {storage: local-lvm, user: admin, ssh_keys: "` + keyA + `\r\n", ipconfig: {net0: {ip: dhcp, ip6: auto}}}}`,
		},
		"a new key shows decoded": {
			given: lines{web}, task: `vm: {name: web, cloud_init: {ssh_keys: ["` + keyB + `", "` + keyA + `"]}}`, steps: lines{"update"}, diff: lines{"+ " + keyB},
		},
		"the drive takes the first free slot": {
			task:  `vm: {vmid: 100, disks: {ide2: {cdrom: none}}, cloud_init: {storage: nfs, user_data: "local:snippets/user.yaml"}}`,
			steps: lines{"create"}, config: pairs{"ide3": "nfs:100/vm-100-cloudinit.qcow2,media=cdrom", "cicustom": "user=local:snippets/user.yaml"},
		},
		"the drive in PVE's syntax": {task: `vm: {vmid: 100, disks: {scsi1: "local-lvm:cloudinit"}, cloud_init: {user: a}}`, steps: lines{"create"}},
		"the drive moves": {
			given: lines{web}, task: `vm: {name: web, cloud_init: {storage: nfs}}`, steps: lines{"move ide2"},
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
				assert.Contains(t, c.Config(100)["ide2"], "nfs:")
			},
		},
		"one snippet leaves the others": {
			given: lines{web + " cicustom=user=local:snippets/user.yaml"}, task: `vm: {name: web, cloud_init: {vendor_data: "local:snippets/user.yaml"}}`,
			steps: lines{"update"}, config: pairs{"cicustom": "user=local:snippets/user.yaml,vendor=local:snippets/user.yaml"},
		},
		"a snippet that replaces the user": {
			given: lines{web + " cicustom=user=local:snippets/user.yaml"}, task: `vm: {name: web, cloud_init: {user: admin}}`, warns: lines{"user_data replaces"},
		},
		"no drive":                      {given: lines{"vm 100"}, task: `vm: {vmid: 100, cloud_init: {user: a}}`, missing: lines{"no cloud-init drive"}},
		"a running VM is told":          {given: lines{web, "start vm 100"}, task: `vm: {name: web, cloud_init: {user: b}}`, steps: lines{"update"}, warns: lines{"next starts it"}},
		"a password is hashed at once":  {task: `vm: {vmid: 100, cloud_init: {storage: nfs, password: " s3cret ü"}}`, steps: lines{"create"}, then: isHashed},
		"a password that PVE hashed":    {given: lines{web, "PUT qemu/100/config cipassword=s3cret"}, task: `vm: {name: web, cloud_init: {password: s3cret}}`},
		"a password that PVE left bare": {given: lines{web + " cipassword=s3cret"}, task: `vm: {name: web, cloud_init: {password: s3cret}}`},
		"a new password": {
			given: lines{web, "PUT qemu/100/config cipassword=old"}, task: `vm: {name: web, cloud_init: {password: s3cret}}`, steps: lines{"update"}, then: isHashed,
		},
		"a hash is kept": {
			given: lines{web}, task: `vm: {name: web, cloud_init: {password: "$6$salt$hash"}}`, steps: lines{"update"}, config: pairs{"cipassword": "$6$salt$hash"},
		},
		"Windows takes no hash": {
			task: `vm: {vmid: 100, ostype: win11, cloud_init: {storage: nfs, password: s3cret}}`, steps: lines{"create"}, config: pairs{"cipassword": "s3cret"},
		},
		"the mask is no password": {task: `vm: {name: web, cloud_init: {password: "**********"}}`, refused: lines{"cloud_init.password"}},
		"a clone with its source's password": {
			given: lines{"vm 900 name=base ide2=nfs:cloudinit cipassword=s3cret template=1"}, task: `vm: {vmid: 100, clone: base, cloud_init: {password: s3cret}}`, steps: lines{"clone"},
		},
	})
}

func TestUnreadablePasswordIsSetOnce(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 900 name=base ide2=nfs:cloudinit cipassword=inherited template=1").
		AsToken("small", pairs{"/vms": "VM.Audit,VM.Clone,VM.Allocate,VM.Config.Network", "/storage": "Datastore.AllocateSpace"})
	clone := task(`vm: {vmid: 100, clone: base, cloud_init: {password: s3cret}}`)
	result, _ := c.Converge(clone)
	assert.Equal(t, lines{"clone", "update"}, result.Steps())
	assert.Regexp(t, `^\$5\$`, c.Config(100)["cipassword"])
	assert.Contains(t, c.Settled(clone).Text("warnings"), "VM.Config.Cloudinit")
}
