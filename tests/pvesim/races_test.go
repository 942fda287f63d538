package pvesim_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"idem.pve/tests/pvesim"
)

func TestAGuestInFlightHasNoName(t *testing.T) {
	c := start(t, pvesim.Options{})
	created := c.doUnder(pvesim.HoldTask, "POST", vms, params{"vmid": "100", "name": "web", "tags": "mine", "scsi0": "local-lvm:1"})
	assert.Equal(t, params{"lock": "create"}, c.sim.Config(100))
	assert.Equal(t, []any{"VM 100"}, c.do("GET", vms, nil).column("name"))
	assert.Equal(t, []any{"create"}, c.resources("lock"))
	assert.Equal(t, "101", c.do("GET", "/cluster/nextid", nil).text(), "so a lookup by name makes a twin")
	assert.Equal(t, "running", c.do("GET", taskPath(created.text())+"/status", nil).object()["status"])
	assert.Empty(t, c.do("GET", "/nodes/pve1/tasks", nil).column("upid"))
	assert.Equal(t, []any{created.text()}, c.do("GET", "/nodes/pve1/tasks", params{"source": "active"}).column("upid"))

	c.sim.ReleaseTasks()
	assert.Equal(t, "OK", c.exit(created))
	assert.Equal(t, "web", c.sim.Guests()[0].Name)
}

func TestOneOfManyCreatesOfAVMIDWins(t *testing.T) {
	c := start(t, pvesim.Options{TimeScale: 1})
	var group errgroup.Group
	statuses := make([]int, 5)
	for i := range statuses {
		group.Go(func() error {
			got, err := c.try("POST", vms, params{"vmid": "100", "scsi0": "local-lvm:1"})
			statuses[i] = got.Status
			return err
		})
	}
	require.NoError(t, group.Wait())
	c.sim.Idle()
	assert.ElementsMatch(t, []int{200, 500, 500, 500, 500}, statuses)
	assert.Len(t, c.sim.Volumes(), 1)
}

func TestAPoolsTokenCannotSeeItsGuestInFlight(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", "/pools", params{"poolid": "team"})
	c.call("POST", vms, params{"vmid": "200"})
	team := c.smallToken("team", params{"/pool/team": "PVEVMAdmin"})
	created := team.doUnder(pvesim.HoldTask, "POST", vms, params{"vmid": "100", "pool": "team"})
	assert.Empty(t, team.resources("vmid"))
	assert.Equal(t, 403, team.do("GET", vms+"/100/config", nil).Status)
	assert.Equal(t, 400, team.do("GET", "/cluster/nextid", params{"vmid": "100"}).Status)
	assert.Equal(t, 403, c.smallToken("other", nil).do("GET", taskPath(created.text())+"/status", nil).Status)

	c.sim.ReleaseTasks()
	assert.Equal(t, "OK", team.exit(created))
	assert.Equal(t, []any{100.0}, team.resources("vmid"))
	assert.Equal(t, []any{created.text()}, team.do("GET", "/nodes/pve1/tasks", nil).column("upid"))
	assert.Empty(t, team.do("GET", "/cluster/tasks", nil).column("upid"))
	assert.Len(t, c.do("GET", "/cluster/tasks", nil).column("upid"), 2)
}

func TestAFailedOrStoppedCreateLeavesNothing(t *testing.T) {
	c := start(t, pvesim.Options{})
	create := params{"vmid": "100", "scsi0": "local-lvm:1"}
	assert.Contains(t, c.exit(c.doUnder(pvesim.FailTask, "POST", vms, create)), "unable to create VM 100 - ")

	held := c.doUnder(pvesim.HoldTask, "POST", vms, create)
	c.do("DELETE", taskPath(held.text()), nil)
	assert.Contains(t, c.exit(held), "received interrupt")
	assert.Empty(t, c.sim.Guests())
	assert.Empty(t, c.sim.Volumes())
}

func TestADeadWorkerLeavesALockThatNoTokenClears(t *testing.T) {
	c := start(t, pvesim.Options{})
	assert.Equal(t, "got no worker upid - start worker failed", c.doUnder(pvesim.DeadWorker, "POST", vms, params{"vmid": "100", "name": "a"}).Reason)
	assert.Equal(t, []any{"unexpected status"}, c.do("GET", "/nodes/pve1/tasks", nil).column("status"))
	assert.Equal(t, "VM is locked (create)", c.exit(c.do("DELETE", vms+"/100", nil)))
	assert.Equal(t, 500, c.do("PUT", vms+"/100/config", params{"delete": "lock"}).Status)
	assert.Equal(t, params{"lock": "create"}, c.sim.Config(100))
}

func TestALostAllocationShowsOnlyInTheDigest(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", vms, params{"vmid": "100"})
	digest, _ := c.do("GET", vms+"/100/config", nil).object()["digest"].(string)
	write := params{"scsi0": "local-lvm:0,import-from=local:import/debian-12.qcow2", "digest": digest}
	first := c.doUnder(pvesim.HoldTask, "POST", vms+"/100/config", write)
	c.awaitInFlight(first)

	live := c.do("GET", vms+"/100/config", nil).object()
	assert.Equal(t, digest, live["digest"])
	assert.NotContains(t, live, "scsi0")
	assert.NotContains(t, live, "lock")
	assert.Equal(t, "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout", c.do("PUT", vms+"/100/config", write).Reason)

	c.sim.ReleaseTasks()
	assert.Equal(t, "OK", c.exit(first))
	assert.Contains(t, c.do("PUT", vms+"/100/config", write).Reason, "checksum mismatch")
	assert.Len(t, c.sim.Volumes(), 1)
	delete(write, "digest")
	c.do("PUT", vms+"/100/config", write)
	assert.Len(t, c.sim.Volumes(), 2)
}

// awaitInFlight waits until a held task has begun to log. It cannot be seen before it has its locks.
func (c *client) awaitInFlight(r reply) {
	c.t.Helper()
	require.Eventually(c.t, func() bool {
		return c.do("GET", taskPath(r.text())+"/log", nil).column("t")[0] != "no content"
	}, time.Minute, time.Millisecond)
}

func TestThreeWaitingWritesBlockAllOthers(t *testing.T) {
	c := start(t, pvesim.Options{TimeScale: frozen})
	c.call("POST", vms, params{"vmid": "100"})
	c.awaitInFlight(c.doUnder(pvesim.HoldTask, "POST", vms+"/100/config", params{"scsi0": "local-lvm:1"}))
	var group errgroup.Group
	for range 3 {
		group.Go(func() error {
			_, err := c.try("PUT", vms+"/100/config", params{"name": "a"})
			return err
		})
	}
	impatient := *c
	impatient.http = &http.Client{Transport: c.http.Transport, Timeout: 200 * time.Millisecond}
	require.Eventually(t, func() bool {
		_, err := impatient.try("POST", "/pools", nil)
		return err != nil
	}, time.Minute, time.Millisecond)
	assert.Equal(t, 200, c.do("GET", "/version", nil).Status, "reads have workers of their own")
	c.sim.ReleaseTasks()
	require.NoError(t, group.Wait())
}

func TestCallWaitsForTheStartThatACreateBegins(t *testing.T) {
	c := start(t, pvesim.Options{TaskTime: 20 * time.Millisecond})
	c.call("POST", vms, params{"vmid": "100", "start": "1"})
	assert.True(t, c.sim.Guests()[0].Running)
}

func TestLockAndWarningFaults(t *testing.T) {
	c := start(t, pvesim.Options{})
	const timeout = "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout"
	assert.Equal(t, "WARNINGS: 1", c.exit(c.doUnder(pvesim.TaskWarning, "POST", vms, params{"vmid": "100", "scsi0": "local-lvm:1"})))
	assert.Equal(t, timeout, c.doUnder(pvesim.LockTimeout, "PUT", vms+"/100/config", params{"name": "a"}).Reason)
	assert.Equal(t, timeout, c.exit(c.doUnder(pvesim.LockTimeout, "PUT", vms+"/100/resize", params{"disk": "scsi0", "size": "2G"})))
	assert.NotContains(t, c.sim.Config(100), "name")
	assert.EqualValues(t, 1<<30, c.sim.Volumes()[0].Size)
}

// A task that does its work before it calls core's Work would report a failure and still have its effect.
func TestAFailedTaskHasNoEffect(t *testing.T) {
	const cts, template = "/nodes/pve1/lxc", "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst"
	for _, r := range []struct {
		method, path string
		params       params
	}{
		{"POST", vms + "/100/config", params{"scsi1": "local-lvm:1"}},
		{"POST", vms + "/100/clone", params{"newid": "101"}},
		{"PUT", vms + "/100/resize", params{"disk": "scsi0", "size": "2G"}},
		{"POST", vms + "/100/move_disk", params{"disk": "scsi0", "storage": "nfs", "delete": "1"}},
		{"POST", vms + "/100/migrate", params{"target": "pve2"}},
		{"POST", vms + "/100/status/start", nil},
		{"DELETE", vms + "/100", nil},
		{"POST", cts, params{"vmid": "201", "ostemplate": template, "rootfs": "local-lvm:1"}},
		{"POST", cts + "/200/clone", params{"newid": "201"}},
		{"PUT", cts + "/200/resize", params{"disk": "rootfs", "size": "2G"}},
		{"POST", cts + "/200/move_volume", params{"volume": "rootfs", "storage": "nfs", "delete": "1"}},
		{"POST", cts + "/200/migrate", params{"target": "pve2"}},
		{"POST", cts + "/200/status/start", nil},
		{"DELETE", cts + "/200", nil},
	} {
		t.Run(r.method+r.path, func(t *testing.T) {
			c := start(t, pvesim.Options{Nodes: 2})
			c.call("POST", vms, params{"vmid": "100", "scsi0": "local-lvm:1"})
			c.call("POST", cts, params{"vmid": "200", "ostemplate": template, "rootfs": "local-lvm:1"})
			guests, volumes := c.sim.Guests(), c.sim.Volumes()
			assert.NotEqual(t, "OK", c.exit(c.doUnder(pvesim.FailTask, r.method, r.path, r.params)))
			assert.Equal(t, guests, c.sim.Guests())
			assert.Equal(t, volumes, c.sim.Volumes())
		})
	}
}
