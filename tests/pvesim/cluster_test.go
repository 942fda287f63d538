package pvesim_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

const (
	vms = "/nodes/pve1/qemu"
	// frozen is a time scale at which no statistics cycle and no timeout passes during a test.
	frozen = 1000
)

func (c *client) resources(field string) []any {
	c.t.Helper()
	return c.do("GET", "/cluster/resources", params{"type": "vm"}).column(field)
}

func TestStatisticsLag(t *testing.T) {
	c := start(t, pvesim.Options{TimeScale: frozen})
	c.call("POST", vms, params{"vmid": "100", "name": "old"})
	assert.Equal(t, []any{nil}, c.resources("name"))
	c.sim.SendStatistics()
	c.call("POST", vms+"/100/status/start", nil)
	assert.Equal(t, []any{"stopped"}, c.resources("status"))
	c.sim.SendStatistics()
	c.call("POST", vms+"/100/status/suspend", nil)
	assert.Equal(t, []any{"running"}, c.resources("status"))
	c.sim.SendStatistics()
	assert.Equal(t, []any{"paused"}, c.resources("status"))

	c.call("POST", vms+"/100/status/stop", nil)
	c.call("DELETE", vms+"/100", nil)
	c.sim.SendStatistics()
	c.call("POST", vms, params{"vmid": "100", "name": "new"})
	assert.Equal(t, []any{"old"}, c.resources("name"), "a reused VMID shows the destroyed guest")
	c.sim.SendStatistics()
	assert.Equal(t, []any{"new"}, c.resources("name"))
}

func TestANodeGoesDown(t *testing.T) {
	c := start(t, pvesim.Options{Nodes: 2, TimeScale: 0.0001})
	named := func(want any) func() bool { return func() bool { return c.resources("name")[0] == want } }
	created := c.do("POST", "/nodes/pve2/qemu", params{"vmid": "100", "name": "far", "scsi0": "local-lvm:1"})
	assert.Contains(t, created.text(), "UPID:pve2:")
	assert.Equal(t, "OK", c.exit(created))
	assert.Equal(t, "pve2", c.sim.Volumes()[0].Node)
	assert.Equal(t, 500, c.do("GET", "/nodes/localhost/qemu/100/config", nil).Status)
	require.Eventually(t, named("far"), time.Minute, time.Millisecond)

	c.sim.SetNodeDown("pve2", true)
	assert.Equal(t, 595, c.do("GET", "/nodes/pve2/qemu", nil).Status)
	assert.ElementsMatch(t, []any{"online", "offline"}, c.do("GET", "/nodes", nil).column("status"))
	require.Eventually(t, named(nil), time.Minute, time.Millisecond)

	c.sim.MoveGuest(100, "pve1")
	assert.Equal(t, "far", c.do("GET", vms+"/100/config", nil).object()["name"])
	require.Len(t, c.sim.Volumes(), 1)
	assert.Equal(t, "pve1", c.sim.Volumes()[0].Node)
}

func TestHAOnlyFilesRequests(t *testing.T) {
	c := start(t, pvesim.Options{TimeScale: frozen})
	c.call("POST", vms, params{"vmid": "100"})
	c.call("POST", "/cluster/ha/resources", params{"sid": "vm:100", "state": "stopped"})
	assert.Contains(t, c.call("POST", vms+"/100/status/start", nil), ":hastart:100:")
	assert.False(t, c.sim.Guests()[0].Running)
	assert.Equal(t, []any{"started"}, c.resources("hastate"))
}

func TestHAManagerActs(t *testing.T) {
	c := start(t, pvesim.Options{Nodes: 2, TimeScale: 0.001})
	c.call("POST", vms, params{"vmid": "100", "name": "a", "scsi0": "nfs:1"})
	c.call("POST", "/cluster/ha/resources", params{"sid": "100"})
	c.sim.Idle()
	assert.Equal(t, "OK", c.exit(c.do("POST", vms+"/100/migrate", params{"target": "pve2", "online": "1"})))
	assert.Equal(t, []pvesim.Guest{{VMID: 100, Type: "qemu", Node: "pve2", Name: "a", Running: true, Starts: 1}}, c.sim.Guests())
	assert.Equal(t, "OK", c.exit(c.do("POST", "/nodes/pve2/qemu/100/status/shutdown", nil)))
	assert.False(t, c.sim.Guests()[0].Running)

	assert.Contains(t, c.do("DELETE", "/nodes/pve2/qemu/100", nil).Reason, "purge parameter not set")
	assert.Equal(t, "OK", c.exit(c.do("DELETE", "/nodes/pve2/qemu/100", params{"purge": "1"})))
	assert.Empty(t, c.do("GET", "/cluster/ha/resources", nil).column("sid"))
}

func TestPoolMembership(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", "/pools", params{"poolid": "a"})
	c.call("POST", "/pools", params{"poolid": "b"})
	c.call("POST", vms, params{"vmid": "100", "pool": "a"})
	assert.Contains(t, c.do("PUT", "/pools/b", params{"vms": "100"}).Reason, "belongs already to pool 'a'")
	c.call("PUT", "/pools/b", params{"vms": "100", "allow-move": "1"})
	assert.Equal(t, []any{"b"}, c.resources("pool"))
	assert.Equal(t, "delete pool failed: pool 'b' is not empty (contains VM 100)", c.do("DELETE", "/pools/b", nil).Reason)
	c.call("PUT", "/pools", params{"poolid": "b", "vms": "100", "delete": "1"})
	assert.Equal(t, []any{nil}, c.resources("pool"))
	assert.Equal(t, 200, c.do("DELETE", "/pools/b", nil).Status)
}

func TestDatacenterOptions(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("PUT", "/cluster/options", params{
		"next-id": "lower=500,upper=501", "tag-style": "case-sensitive=1,ordering=config", "mac_prefix": "02:00", "registered-tags": "backup",
	})
	assert.Equal(t, "500", c.do("GET", "/cluster/nextid", nil).text())
	c.call("POST", vms, params{"vmid": "500", "tags": "b,A,a,b", "net0": "virtio"})
	assert.Equal(t, 500, c.do("GET", "/cluster/nextid", nil).Status)
	assert.Equal(t, "b;A;a", c.sim.Config(500)["tags"])
	assert.Regexp(t, `^virtio=02:00(:[0-9A-F]{2}){4}$`, c.sim.Config(500)["net0"])

	small := c.smallToken("small", params{"/vms": "PVEVMAdmin"})
	assert.Equal(t, 403, small.do("PUT", vms+"/500/config", params{"tags": "backup"}).Status)
	assert.Equal(t, 200, small.do("PUT", vms+"/500/config", params{"tags": "other"}).Status)
	assert.NotContains(t, small.do("GET", "/cluster/options", nil).object(), "next-id")
	assert.Contains(t, c.do("GET", "/cluster/options", nil).object(), "next-id")
}

func TestMappingsAndBridges(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", "/cluster/mapping/usb", params{"id": "key", "map": "node=pve1,id=1050:0407"})
	assert.Equal(t, []any{[]any{"node=pve1,id=1050:0407"}}, c.do("GET", "/cluster/mapping/usb", nil).column("map"))
	assert.Empty(t, c.smallToken("none", nil).do("GET", "/cluster/mapping/usb", nil).column("map"))

	c.call("POST", "/nodes/pve1/network", params{"iface": "vmbr1", "type": "bridge"})
	c.call("PUT", "/nodes/pve1/network", nil)
	assert.ElementsMatch(t, []any{"vmbr0", "vmbr1"}, c.do("GET", "/nodes/pve1/network", params{"type": "any_bridge"}).column("iface"))
}

func TestAnAdministratorsEditChangesTheDigest(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", vms, params{"vmid": "100", "scsi0": "local-lvm:1"})
	for _, edit := range []func(){func() { c.sim.SetConfig(100, "cores", "2") }, func() { c.sim.AddSnapshot(100, "before") }} {
		digest, _ := c.do("GET", vms+"/100/config", nil).object()["digest"].(string)
		edit()
		assert.Contains(t, c.do("PUT", vms+"/100/config", params{"name": "a", "digest": digest}).Reason, "checksum mismatch")
	}
	assert.EqualValues(t, 2, c.do("GET", vms+"/100/config", params{"snapshot": "before"}).object()["cores"])
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		sim, err := pvesim.Start(pvesim.Options{})
		require.NoError(b, err)
		sim.Close()
	}
}

func BenchmarkThousandGuests(b *testing.B) {
	sim := pvesim.New(b, pvesim.Options{})
	for vmid := 100; vmid < 1100; vmid++ {
		_, err := sim.Call("POST", vms, params{"vmid": strconv.Itoa(vmid), "scsi0": "local-lvm:1", "net0": "virtio,bridge=vmbr0"})
		require.NoError(b, err)
	}
	for _, path := range []string{"/cluster/resources", vms, vms + "/500/pending"} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				_, err := sim.Call("GET", path, nil)
				require.NoError(b, err)
			}
		})
	}
}
