package guests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestFindingGuests(t *testing.T) {
	twins := lines{"vm 100 name=web", "vm 101 name=web"}
	play(t, map[string]scenario{
		"a name with several matches": {given: twins, task: `vm: {name: web}`, refused: lines{"web (100)", "web (101)"}},
		"the VMID decides":            {given: twins, task: `vm: {name: web, vmid: 100, cores: 2}`, steps: lines{"update"}, config: pairs{"cores": "2"}},
		"or the node": {
			sim: threeNodes, given: lines{"vm 101 name=web", "POST /nodes/pve2/qemu vmid=100 name=web"},
			task: `vm: {name: web, node: pve2, cores: 2}`, steps: lines{"update"}, config: pairs{"cores": "2"},
		},
		"a container of that name is another guest": {given: lines{"ct 200 hostname=web"}, task: `vm: {name: web, state: absent}`},
		"a name in another case":                    {given: lines{"vm 100 name=Web"}, task: `vm: {name: web}`, refused: lines{"Web (100)"}},
		"another name at the VMID":                  {given: lines{"vm 100 name=db"}, task: `vm: {name: web, vmid: 100}`, refused: lines{"allow: [rename]"}},
		"rename":                                    {given: lines{"vm 100 name=db"}, task: `vm: {name: web, vmid: 100, allow: [rename]}`, steps: lines{"update"}, config: pairs{"name": "web"}},
		"absent spares another name":                {given: lines{"vm 100 name=db"}, task: `vm: {name: web, vmid: 100, state: absent}`, warns: lines{"left alone"}},
		"absent spares the other type":              {given: lines{"ct 100"}, task: `vm: {vmid: 100, state: absent}`, warns: lines{"left alone"}},
		"the VMID of the other type":                {given: lines{"ct 100"}, task: `vm: {vmid: 100}`, refused: lines{"VMID of a container"}},
		"a derived VMID never changes":              {task: `vm: {name: web}`, steps: lines{"create"}, result: pairs{"vmid": "10674"}},
		"a derived VMID that is taken":              {given: lines{"ct 500", "vm 501 name=db"}, task: `vm: {name: web, vmid_range: 500-502}`, steps: lines{"create"}, result: pairs{"vmid": "502"}},
		"a full range":                              {given: lines{"vm 500"}, task: `vm: {name: web, vmid_range: 500-500}`, refused: lines{"vmid_range"}},
		"the next VMID":                             {given: lines{"vm 100"}, task: `vm: {name: web, vmid: next}`, steps: lines{"create"}, result: pairs{"vmid": "101"}},
		"create: false":                             {task: `vm: {name: web, create: false}`, missing: lines{"there is no VM web"}},
		"a node is needed among several":            {sim: threeNodes, task: `vm: {name: web}`, refused: lines{"pve1, pve2, pve3"}},
		"an unknown node":                           {task: `vm: {name: web, node: pve9}`, refused: lines{"no node pve9"}},
		"a reused VMID with stale statistics": {
			given: lines{"vm 100 name=web"},
			setup: func(c *moduletest.Cluster) {
				c.SendStatistics()
				prepare(c, "DELETE qemu/100")
				prepare(c, "vm 100 name=db")
			},
			task: `vm: {name: web, state: absent}`, config: pairs{"name": "db"},
		},
	})
}

func TestClusters(t *testing.T) {
	web := lines{"vm 100 name=web scsi0=local-lvm:1", "start vm 100"}
	underHA := lines{"vm 100 name=web scsi0=nfs:1", "POST /cluster/ha/resources sid=vm:100 state=started"}
	down := func(c *moduletest.Cluster) { c.SendStatistics(); c.SetNodeDown("pve2", true) }
	far := "POST /nodes/pve2/qemu vmid=200 name=db"
	play(t, map[string]scenario{
		"a snapshot on thin LVM blocks a migration": {
			sim: threeNodes, given: web, setup: func(c *moduletest.Cluster) { c.AddSnapshot(100, "good") },
			task: `vm: {name: web, node: pve2, migrate: true, state: stopped}`, refused: lines{"migrate", "snapshot good"},
		},
		"so does one of a borrowed volume": {
			sim: threeNodes, given: lines{"vm 200 scsi0=local-lvm:1", "vm 100 scsi1=local-lvm:vm-200-disk-0"}, setup: func(c *moduletest.Cluster) { c.AddSnapshot(100, "good") },
			task: `vm: {vmid: 100, node: pve2, migrate: true, disks: {scsi1: {state: absent}}}`, refused: lines{"migrate", "snapshot good"},
		},
		"one in a qcow2 image goes along if the VM is stopped": {
			sim: threeNodes, given: lines{"PUT /storage/local content=images", "vm 100 scsi0=local:1,format=qcow2", "start vm 100"},
			setup: func(c *moduletest.Cluster) { c.AddSnapshot(100, "good") },
			task:  `vm: {vmid: 100, node: pve2, migrate: true, allow: [restart]}`, steps: lines{"stop", "migrate", "start"},
		},
		"what is removed does not migrate": {
			sim: threeNodes, given: lines{"vm 100 scsi0=local-lvm:1 scsi1=local-lvm:1 ide2=local:iso/debian-12.iso,media=cdrom"},
			task:  `vm: {vmid: 100, node: pve2, migrate: true, disks: {ide2: {state: absent}, scsi1: {state: absent, volume: "` + disk1 + `"}}}`,
			steps: lines{"detach ide2", "delete scsi1", "migrate"},
		},
		"a moved guest is managed where it is": {
			sim: threeNodes, given: web, setup: func(c *moduletest.Cluster) { c.MoveGuest(100, "pve3") },
			task: `vm: {name: web, node: pve1, onboot: true}`, steps: lines{"update"}, result: pairs{"node": "pve3"},
		},
		"a VM migrates live": {
			sim: threeNodes, given: web, task: `vm: {name: web, node: pve2, migrate: {target_storage: nfs}}`, steps: lines{"migrate"},
			writes: lines{"POST qemu/100/migrate online=1 target=pve2 targetstorage=nfs with-local-disks=1"}, result: pairs{"node": "pve2", "disks.scsi0.storage": "nfs"},
		},
		"a pending option of its disk goes along": {
			sim: threeNodes, given: lines{"vm 100 scsi0=local-lvm:1", "start vm 100", "PUT qemu/100/config scsi0=" + disk0 + ",ssd=1"},
			task: `vm: {vmid: 100, node: pve2, migrate: true}`, steps: lines{"migrate"}, result: pairs{"pending": "[disks.scsi0.ssd]"},
		},
		"a container must restart": {sim: threeNodes, given: lines{"ct 100", "start ct 100"}, task: `container: {vmid: 100, node: pve2, migrate: true}`, refused: lines{"allow: [restart]"}},
		"a container migrates": {
			sim: threeNodes, given: lines{"ct 100", "start ct 100"}, task: `container: {vmid: 100, node: pve2, migrate: true, allow: [restart]}`,
			steps: lines{"migrate"}, result: pairs{"node": "pve2", "status": "running"},
		},
		"a local CD blocks it": {
			sim: threeNodes, given: lines{"vm 100 ide2=local:iso/debian-12.iso,media=cdrom"}, task: `vm: {vmid: 100, node: pve2, migrate: true}`, missing: lines{"cdrom: none"},
		},
		"HA migrates": {sim: threeNodes, given: underHA, task: `vm: {name: web, node: pve2, migrate: true}`, steps: lines{"migrate"}, result: pairs{"node": "pve2", "status": "running"}},
		"HA stops":    {sim: threeNodes, given: underHA, task: `vm: {name: web, state: stopped}`, steps: lines{"stop"}, result: pairs{"status": "stopped"}},
		"HA restarts": {sim: threeNodes, given: underHA, task: `vm: {name: web, cores: 2, allow: [restart, force_stop]}`, steps: lines{"update", "restart"}, then: starts(2)},
		"an HA guest is removed": {
			sim: threeNodes, given: underHA, task: `vm: {name: web, state: absent}`, steps: lines{"stop", "delete"}, volumes: lines{},
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
				assert.Empty(t, c.Do("GET", "/cluster/ha/resources"))
			},
		},
		"guests of live nodes work": {sim: threeNodes, given: append(web[:1:1], far), setup: down, task: `vm: {name: web, cores: 2}`, steps: lines{"update"}},
		"a guest of a dead node":    {sim: threeNodes, given: lines{far}, setup: down, task: `vm: {name: db, node: pve1}`, refused: lines{"pve2", "down"}},
		"a name that may be of a dead node": {
			sim: pvesim.Options{Nodes: 3, TimeScale: 1}, given: lines{far}, setup: func(c *moduletest.Cluster) { c.SetNodeDown("pve2", true) },
			task: `vm: {name: web, node: pve1}`, refused: lines{"cannot tell", "200"},
		},
		"a missing pool": {task: `vm: {name: web, pool: a}`, missing: lines{"no pool a"}},
	})
}

func TestPools(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"8.0", "9.2"} {
		c := cluster(t, pvesim.Options{Version: version}, "POST /pools poolid=a", "POST /pools poolid=b")
		for _, move := range []struct{ option, pool string }{{"pool: a", "a"}, {"pool: b", "b"}, {"unset: [pool]", ""}, {"pool: a", "a"}} {
			result, _ := c.Converge(task(`vm: {name: web, ` + move.option + `}`))
			assert.Len(t, result.Steps(), 1)
			listed, _ := c.Do("GET", "/cluster/resources", "type=vm").([]any)
			guest, _ := listed[0].(map[string]any)
			assert.Equal(t, move.pool, moduletest.Result(guest).Text("pool"), version)
		}
	}
}

func TestTokenWithRightsOnOnePool(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "POST /pools poolid=team", "vm 500 name=foreign").
		AsToken("team", pairs{"/pool/team": "VM.Audit,VM.Allocate,VM.Config.Options,Pool.Audit"})
	c.Refused(task(`vm: {vmid: 500, state: absent}`), false, "VM.Audit on /vms/500")
	for _, name := range []string{"a", "b"} {
		result := c.Run(task(`vm: {name: `+name+`, pool: team, tags: [x], vmid_range: 500-502}`), false)
		require.False(t, result.Failed(), result.Text("msg"))
	}
	assert.Len(t, c.Guests(), 3)
	assert.Equal(t, "foreign", c.Config(500)["name"])
	assert.Equal(t, "x", c.Config(501)["tags"])
}

func TestDeadLockIsReported(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100 name=web")
	c.SetConfig(100, "lock", "backup")
	c.Settled(task(`vm: {name: web}`))
	c.Refused(task(`vm: {name: web, cores: 2}`), false, "locked (backup)", "qm unlock 100")
}

func TestRequestsOfATaskWithNothingToDo(t *testing.T) {
	t.Parallel()
	var disks, entries []string
	for i := range 20 {
		disks = append(disks, fmt.Sprintf("scsi%d=nfs:1", i))
		entries = append(entries, fmt.Sprintf("scsi%d: {storage: nfs, size: 1G}", i))
	}
	for nodes := 1; nodes <= 3; nodes++ {
		c := cluster(t, pvesim.Options{Nodes: nodes}, "vm 100 name=web tags=a;b "+strings.Join(disks, " "), "ct 200 hostname=app", "start vm 100")
		for n := 2; n <= nodes; n++ {
			prepare(c, fmt.Sprintf("POST /nodes/pve%d/qemu vmid=10%[1]d", n))
		}
		for text, most := range map[string]int{
			`vm: {name: web, state: started, tags: [b, a], disks: {` + strings.Join(entries, ", ") + `}}`: 2 + nodes,
			`vm: {vmid: 100, cores: 1}`:                                  3,
			`container: {name: app, ostemplate: $OS, rootfs: {size: 1}}`: 3,
			`disk: {guest: web, slot: scsi3, storage: nfs, size: 1}`:     2 + nodes,
		} {
			c.Settled(task(text))
			assert.LessOrEqual(t, len(c.Requests()), most, "%d nodes: %s", nodes, text)
		}
	}
}

func TestNoGuestIsMadeThatTheLoginCannotSee(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "POST /pools poolid=lab").AsToken("blind", map[string]string{"/": "VM.Allocate,VM.Config.Options"})
	c.Refused(task(`vm: {name: web}`), false, "name: needs VM.Audit on /vms/10674")
	c.Refused(task(`vm: {name: web, pool: lab}`), true, "VM.Audit on /pool/lab")
}
