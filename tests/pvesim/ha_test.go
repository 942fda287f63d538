package pvesim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/pvesim"
)

const haResources, haRules = "/cluster/ha/resources", "/cluster/ha/rules"

// startWithHA returns two nodes and the stopped VM 100, which can move between them.
func startWithHA(t *testing.T, version string) *client {
	t.Helper()
	c := start(t, pvesim.Options{Nodes: 2, Version: version, TimeScale: 0.001})
	c.call("POST", vms, params{"vmid": "100", "scsi0": "nfs:1"})
	return c
}

// settled makes a call and returns the first guest once the HA manager has acted.
func (c *client) settled(method, path string, p params) pvesim.Guest {
	c.t.Helper()
	c.call(method, path, p)
	c.sim.Idle()
	return c.sim.Guests()[0]
}

func TestHARetriesAndRelocatesBeforeItGivesUp(t *testing.T) {
	c := startWithHA(t, "")
	c.sim.FailHAStart(100, true)
	g := c.settled("POST", haResources, params{"sid": "100", "max_restart": "2"})
	assert.Equal(t, "error", c.sim.HAState(100))
	assert.Equal(t, "pve2", g.Node)
	for _, node := range []string{"pve1", "pve2"} {
		assert.Len(t, c.do("GET", "/nodes/"+node+"/tasks", params{"typefilter": "qmstart"}).column("upid"), 3, node)
	}

	c.sim.FailHAStart(100, false)
	c.sim.HoldHA(true)
	c.call("PUT", haResources+"/100", params{"state": "disabled"})
	assert.Contains(t, c.do("PUT", haResources+"/100", params{"state": "started"}).Reason, "in error state", "only the manager clears it")
	c.sim.HoldHA(false)
	c.sim.Idle()
	assert.True(t, c.settled("PUT", haResources+"/100", params{"state": "started"}).Running)
}

func TestHAStopChangesTheRequestedStateOnlyWhenTheManagerActs(t *testing.T) {
	c := startWithHA(t, "")
	c.settled("POST", haResources, params{"sid": "100"})
	c.sim.HoldHA(true)
	c.call("POST", vms+"/100/status/shutdown", nil)
	assert.Empty(t, c.sim.HAResource(100))
	c.call("POST", vms+"/100/status/start", nil)
	c.sim.HoldHA(false)
	c.sim.Idle()
	assert.Equal(t, params{"state": "stopped"}, c.sim.HAResource(100), "the stop wins over a start that follows too soon")
	assert.False(t, c.sim.Guests()[0].Running)
}

func TestHAStateOutlastsTheResourceByARound(t *testing.T) {
	c := startWithHA(t, "")
	c.settled("POST", haResources, params{"sid": "100"})
	c.sim.HoldHA(true)
	c.call("DELETE", haResources+"/100", nil)
	assert.Nil(t, c.sim.HAResource(100))
	assert.Equal(t, []any{"started"}, c.resources("hastate"))
	c.sim.HoldHA(false)
	c.sim.Idle()
	assert.Equal(t, []any{nil}, c.resources("hastate"))
	assert.True(t, c.sim.Guests()[0].Running)
}

func TestHAGroupsOfPVE8MoveAStartedGuest(t *testing.T) {
	c := startWithHA(t, "8.4")
	c.call("POST", "/cluster/ha/groups", params{"group": "far", "nodes": "pve1,pve2:1", "nofailback": "1"})
	assert.Equal(t, 400, c.do("POST", haResources, params{"sid": "100", "failback": "0"}).Status)
	assert.Equal(t, 501, c.do("GET", haRules, nil).Status)
	assert.Equal(t, "pve1", c.settled("POST", haResources, params{"sid": "100", "group": "far"}).Node)
	g := c.settled("PUT", "/cluster/ha/groups/far", params{"delete": "nofailback"})
	assert.Equal(t, "pve2", g.Node)
	assert.Equal(t, 1, g.Starts)
}

func TestHARulesMoveAStartedGuest(t *testing.T) {
	c := startWithHA(t, "")
	c.call("POST", haResources, params{"sid": "100", "state": "stopped"})
	assert.Equal(t, "pve1", c.settled("POST", haRules, params{"rule": "far", "type": "node-affinity", "resources": "vm:100", "nodes": "pve2"}).Node)
	assert.Equal(t, "pve2", c.settled("PUT", haResources+"/100", params{"state": "started"}).Node)
}

func TestHARulesRefuseContradictions(t *testing.T) {
	c := startWithHA(t, "")
	c.call("POST", vms, params{"vmid": "101"})
	c.call("POST", haResources, params{"sid": "100", "state": "stopped"})
	c.settled("POST", haResources, params{"sid": "101", "state": "stopped"})
	const both = "vm:100,vm:101"
	c.call("POST", haRules, params{"rule": "apart", "type": "resource-affinity", "affinity": "negative", "resources": both})
	for reason, p := range map[string]params{
		"Rule 'new' is invalid.\nresources: rule shares two or more": {"type": "resource-affinity", "affinity": "positive"},
		"would restrict these to less nodes":                         {"type": "node-affinity", "nodes": "pve1"},
		"with multiple priorities":                                   {"type": "node-affinity", "nodes": "pve1:1,pve2"},
	} {
		p["rule"], p["resources"] = "new", both
		assert.Contains(t, c.do("POST", haRules, p).field("message"), reason)
	}
}

func TestRemovalFromHAEditsRulesFromPVE91On(t *testing.T) {
	for version, left := range map[string]int{"9.0": 1, "9.1": 0} {
		c := startWithHA(t, version)
		c.call("POST", haResources, params{"sid": "100", "state": "stopped"})
		c.call("POST", haRules, params{"rule": "home", "type": "node-affinity", "resources": "vm:100", "nodes": "pve1"})
		c.call("DELETE", haResources+"/100", nil)
		assert.Len(t, c.do("GET", haRules, nil).column("rule"), left, version)
	}
}

func TestAGroupByHandOpensTheGroupsOfPVE9(t *testing.T) {
	c := startWithHA(t, "")
	c.sim.AddHAGroup("old", "pve1")
	c.call("POST", haResources, params{"sid": "100", "group": "old", "state": "stopped"})
	assert.Equal(t, []any{"ha-group-old"}, c.do("GET", haRules, nil).column("rule"))
}

func TestHAGarblesACommentBeyondLatin1(t *testing.T) {
	c := startWithHA(t, "")
	c.call("POST", haResources, params{"sid": "100", "state": "stopped", "comment": "5 €"})
	assert.Equal(t, "5 â\u0082¬", c.sim.HAResource(100)["comment"])
}

func TestHAPrivilegesAndFaults(t *testing.T) {
	c := startWithHA(t, "")
	join := params{"sid": "100", "state": "stopped"}
	assert.Contains(t, c.smallToken("vm", params{"/vms": "PVEVMAdmin"}).do("GET", haResources, nil).Reason, "(/, Sys.Audit)")
	assert.Contains(t, c.smallToken("audit", params{"/": "PVEAuditor"}).do("POST", haResources, join).Reason, "(/, Sys.Console)")
	assert.Equal(t, "create resource failed: cfs-lock 'domain-ha' error: got lock request timeout",
		c.doUnder(pvesim.LockTimeout, "POST", haResources, join).Reason)
	assert.Nil(t, c.sim.HAResource(100))
	assert.Equal(t, 596, c.doUnder(pvesim.Status596, "POST", haResources, join).Status)
	assert.Equal(t, params{"state": "stopped"}, c.sim.HAResource(100))
}
