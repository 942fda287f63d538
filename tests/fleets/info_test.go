package fleets

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestEveryFilterMustMatch(t *testing.T) {
	t.Parallel()
	c := shop(t)
	for filters, vmids := range map[string]string{
		"": "100 200 900 1000", "name: WEB-*": "100 1000", "name: web": "", "name: '*b'": "200", "vmid: '200'": "200",
		"type: Container": "200", "node: PVE2": "200 1000", "pool: prod": "100 1000", "tags: 'Web, front-end'": "100", "tags: [web, db]": "",
		"status: running": "100 200", "template: yes": "900", "template: false, type: vm, status: stopped": "1000",
	} {
		result := call(c, "guest_info: {"+filters+"}")
		assert.Equal(t, vmids, column(items(t, result, "guests"), "vmid"), filters)
		assert.Empty(t, result.Warnings(), filters)
	}
	assert.Equal(t, []any{object{
		"vmid": 100.0, "name": "web-1", "type": "vm", "node": "pve1", "pool": "prod", "tags": []any{"front-end", "web"}, "status": "running", "template": false,
	}}, call(c, "guest_info: {vmid: 100}")["guests"])
}

func TestAMistakenFilterIsRefusedBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	for task, message := range map[string]string{
		"guest_info: {type: qemu}": "write vm", "guest_info: {name: 'web[12]'}": "name: must be", "guest_info: {details: [disks]}": "details: ",
		"guest_info: {name: ''}": "name: ", "guest_info: {pool: ''}": "pool: ", "guest_info: {tags: ''}": "tags: ", "guest_info: {tags: ['']}": "tags: ",
		"inventory: {filter: {pool: a}}": "did you mean filters", "inventory: {filters: {template: true}}": "a template cannot be a host",
	} {
		assert.Contains(t, call(c, task).Text("msg"), message, task)
		assert.Empty(t, c.Requests(), task)
	}
}

func TestAFilterThatCannotMatchGetsAWarning(t *testing.T) {
	t.Parallel()
	c := shop(t)
	assert.Equal(t, lines{"node: there is no node pve3; the cluster has pve1, pve2"}, call(c, "guest_info: {node: pve3}").Warnings())
	auditor := c.AsToken("auditor", map[string]string{"/vms": "VM.Audit"})
	assert.Contains(t, call(auditor, "guest_info: {pool: prod}").Text("warnings"), "grant it Pool.Audit on /pool/prod")
}

func TestGuestsAreListedAsTheyAreNow(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{TimeScale: 100}) // no statistics come unless the test sends them
	addVM(c, "pve1", 100, "name=old", "template=1")
	c.SendStatistics()
	c.Do("DELETE", "/nodes/pve1/qemu/100")
	addVM(c, "pve1", 100, "name=reused")
	addContainer(c, "pve1", 101, "hostname=new")
	guests := items(t, call(c, "guest_info: {template: false, status: stopped}"), "guests")
	assert.Equal(t, "reused new", column(guests, "name"))
	assert.Equal(t, "101", column(items(t, call(c, "guest_info: {name: new}"), "guests"), "vmid"))
}

func TestTheConfigIsWhatIsInEffectByOurNames(t *testing.T) {
	t.Parallel()
	c := shop(t)
	c.Do("PUT", "/nodes/pve1/qemu/100/config", "ostype=win11", "cores=4")
	require.Equal(t, "4", c.Pending(100)["cores"])
	guests := items(t, call(c, "guest_info: {status: running, details: config}"), "guests")
	for path, want := range map[string]any{
		"ostype": "l26", "cores": nil, "agent.enabled": true, "networks.net0.tag": 20.0, "cloud_init.ipconfig.net0.ip": "192.0.2.11/24",
		"disks.scsi0.volume": "local-lvm:vm-100-disk-0", "disks.scsi0.size": "2G", "disks.scsi0.discard": "on", "meta": nil, "extra": nil,
		"cloud_init.storage": "local-lvm", "cloud_init.slot": "ide2",
	} {
		assert.Equal(t, want, guests[0].At("config."+path), path)
	}
	assert.Equal(t, "local-lvm", guests[1].At("config.rootfs.storage"))
	assert.Equal(t, "192.0.2.20/24", guests[1].At("config.networks.net0.ip"))
}

func TestSecretsInDetailsAreMasked(t *testing.T) {
	t.Parallel()
	c := shop(t)
	token := c.Login["PROXMOX_TOKEN_SECRET"]
	c.Do("POST", "/nodes/pve2/qemu/1000/snapshot", "snapname=one", "description=the token is "+token)
	c.AddBackup(1000, "local", time.Hour, "from https://me:MARKED-1@wiki.invalid/")
	c.SetConfig(1000, "cipassword", "MARKED-2")
	c.SetConfig(1000, "description", "see https://me:MARKED-3@wiki.invalid/ and "+token)
	c.SetConfig(200, "env", "DB_PASSWORD=MARKED-4\x00TZ=UTC")
	c.SetRawLines(200, "lxc.environment: DB_PASSWORD=MARKED-5")
	for _, module := range (lines{"guest_info", "inventory"}) {
		result := fmt.Sprint(call(c, module+": {details: [config, snapshots, backups]}"))
		assert.NotRegexp(t, "MARKED|"+token, result)
		for _, shown := range (lines{"DB_PASSWORD:******** TZ:UTC", "password:********", "the token is ********", "from https://********@wiki"}) {
			assert.Contains(t, result, shown)
		}
	}
}

func TestSnapshotsAndBackupsComeNewestFirst(t *testing.T) {
	t.Parallel()
	c := shop(t)
	c.AddPBS("pbs")
	c.AddSnapshot(100, "zebra")
	c.AddSnapshot(100, "apple")
	old, newest, middle := c.AddBackup(100, "local", 3*time.Hour, "old"), c.AddBackup(100, "local", time.Hour, ""), c.AddBackup(100, "pbs", 2*time.Hour, "")
	guests := items(t, call(c, "guest_info: {pool: prod, details: [snapshots, backups]}"), "guests")
	assert.Equal(t, "apple zebra", column(items(t, guests[0], "snapshots"), "name"))
	assert.Equal(t, newest+" "+middle+" "+old, column(items(t, guests[0], "backups"), "volume"))
	assert.Equal(t, "old", items(t, guests[0], "backups")[2]["notes"])
	assert.Empty(t, items(t, guests[1], "snapshots"))
	assert.Empty(t, items(t, guests[1], "backups"))
}

func TestBackupsThatTheLoginMayNotSeeAreAnError(t *testing.T) {
	t.Parallel()
	c := shop(t)
	c.AddBackup(100, "local", time.Hour, "")
	const task = "guest_info: {vmid: 100, details: backups}"
	assert.Contains(t, call(c.AsToken("blind", map[string]string{"/vms": "VM.Audit"}), task).Text("msg"), "sees no storage for backups")
	auditor := c.AsToken("auditor", map[string]string{"/vms": "VM.Audit", "/storage": "Datastore.Audit"})
	assert.Contains(t, call(auditor, task).Text("msg"), "VM.Backup on /vms/100")
	keeper := c.AsToken("keeper", map[string]string{"/vms": "VM.Audit,VM.Backup", "/storage/local": "Datastore.AllocateSpace"})
	assert.Len(t, items(t, items(t, call(keeper, task), "guests")[0], "backups"), 1)
}

func TestAddressesAreThoseOfTheGuestsOwnInterfaces(t *testing.T) {
	t.Parallel()
	c := shop(t)
	addVM(c, "pve1", 101, "name=no-agent", "net0=virtio,bridge=vmbr0", "start=1")
	c.SetConfig(100, "net0", "virtio=BC:24:11:00:00:01,bridge=vmbr0")
	c.SetInterfaces(100, []pvesim.Interface{
		{Name: "docker0", MAC: "02:42:00:00:00:01", Addresses: lines{"172.17.0.1/16"}},
		{Name: "eth0", MAC: "bc:24:11:00:00:01", Addresses: lines{"{{ 6 * 7 }}/24", "2001:db8::1%{{ 6 * 7 }}/64", "2001:db8::2/64", "fe80::1/64", "192.0.2.77/24"}},
	})
	result := call(c, "guest_info: {template: false, details: addresses}")
	assert.Equal(t, "[192.0.2.77 2001:db8::2] [] [192.0.2.20] []", column(items(t, result, "guests"), "ip_addresses"))
	assert.Empty(t, result.Warnings())

	result = call(c.AsToken("auditor", map[string]string{"/vms": "VM.Audit"}), "guest_info: {status: running, details: addresses}")
	assert.Equal(t, "[] [] [192.0.2.20]", column(items(t, result, "guests"), "ip_addresses"))
	assert.Regexp(t, `^\[VM web-1 \(100\): the addresses are not known: .*VM.GuestAgent.Audit`, result.Text("warnings"))
}

func TestAPoolThatDoesNotExistCostsAWarning(t *testing.T) {
	t.Parallel()
	c := shop(t)
	c.Do("POST", "/pools", "poolid=empty")
	for pool, want := range map[string]string{
		"Prod":  "[pool: there is no pool Prod, but there is prod; spell the name as PVE does]",
		"stage": "[pool: there is no pool stage]",
		"empty": "[]",
	} {
		result := call(c, "guest_info: {pool: "+pool+"}")
		assert.Empty(t, items(t, result, "guests"))
		assert.Equal(t, want, result.Text("warnings"))
	}
}
