package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestANewVMGetsAUUID(t *testing.T) {
	smbios := func(pattern string) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
		return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
			t.Helper()
			assert.Regexp(t, pattern, c.Config(100)["smbios1"])
		}
	}
	const uuid = "c7381b58-8589-4709-bf92-f0d7ac118ba6"
	play(t, map[string]scenario{
		"beside a serial": {
			task: `vm: {vmid: 100, smbios1: {serial: ds=nocloud}}`, steps: lines{"create"},
			then: smbios(`^base64=1,serial=ZHM9bm9jbG91ZA==,uuid=[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`),
		},
		"the one given":      {task: `vm: {vmid: 100, smbios1: {sku: a, uuid: ` + uuid + `}}`, steps: lines{"create"}, config: pairs{"smbios1": "sku=a,uuid=" + uuid}},
		"none if it's unset": {task: `vm: {vmid: 100, smbios1: {sku: a}, unset: [smbios1.uuid]}`, steps: lines{"create"}, config: pairs{"smbios1": "sku=a"}},
	})
}

func TestWindowsGetsItsPasswordAsPlainText(t *testing.T) {
	linux := lines{"vm 100 ostype=l26 ide2=nfs:cloudinit", "PUT qemu/100/config cipassword=s3cret"}
	const toWindows = `vm: {vmid: 100, ostype: win11, cloud_init: {password: s3cret}`
	plain := pairs{"ostype": "win11", "cipassword": "s3cret"}
	play(t, map[string]scenario{
		"the VM has become Windows": {given: with(linux, "PUT qemu/100/config ostype=win11"), task: toWindows + "}", steps: lines{"update"}, config: plain},
		"the task makes it Windows": {
			given: linux, task: toWindows + "}", steps: lines{"update", "update"}, config: plain,
			writes: lines{"PUT qemu/100/config ostype=win11", "PUT qemu/100/config cipassword=s3cret"},
		},
		"its first password": {given: linux[:1], task: toWindows + "}", steps: lines{"update", "update"}, config: plain},
		"a clone": {
			given: lines{"vm 900 name=base ide2=nfs:cloudinit", "PUT qemu/900/config cipassword=s3cret", "POST qemu/900/template"},
			task:  toWindows + ", clone: base}", steps: lines{"clone", "update", "update"}, config: plain,
		},
		"it runs": {given: with(linux, "start vm 100"), task: toWindows + "}", refused: lines{"cloud_init.password", "restart"}},
		"it runs and may restart": {
			given: with(linux, "start vm 100"), task: toWindows + ", allow: [restart]}", steps: lines{"stop", "update", "update", "start"}, config: plain,
		},
		"the task has no password": {given: linux, task: `vm: {vmid: 100, ostype: win11}`, steps: lines{"update"}, warns: lines{"cloud_init.password", "hash"}},
		"the task gives a hash": {
			given: linux[:1], task: `vm: {vmid: 100, ostype: win11, cloud_init: {password: "$6$salt$hash"}}`, steps: lines{"update"}, warns: lines{"cloud_init.password", "hash"},
		},
	})
}

func TestAnUnreadablePasswordIsWrittenWhenTheVMBecomesWindows(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100 ostype=l26 ide2=nfs:cloudinit", "PUT qemu/100/config cipassword=s3cret").
		AsToken("small", pairs{"/vms": "VM.Audit,VM.Config.Options,VM.Config.Network"})
	c.Converge(task(`vm: {vmid: 100, ostype: win10, cloud_init: {password: s3cret}}`))
	assert.Equal(t, "s3cret", c.Config(100)["cipassword"])
	_, writes := c.Converge(task(`vm: {vmid: 100, ostype: win11, cloud_init: {password: s3cret}}`))
	assert.Equal(t, lines{"PUT qemu/100/config ostype=win11"}, writes)
}
