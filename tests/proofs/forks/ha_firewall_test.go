package forks_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestFiveWriteOneFirewall(t *testing.T) {
	t.Parallel()
	const rules = "rules: [{type: in, action: ACCEPT, macro: SSH}, {type: in, action: ACCEPT, macro: HTTP}, {type: in, action: DROP}]"
	for name, tc := range map[string]struct{ given, task string }{
		"a new one":      {"", "enable: true, aliases: {db: 192.0.2.5}, ipsets: {admins: [db, 192.0.2.0/24]}, " + rules},
		"one that is on": {"enable: true, rules: [{type: in, action: ACCEPT, macro: SSH}]", rules},
		"fewer rules":    {"rules: [{type: out, action: DROP}, {type: out, action: REJECT}, " + strings.TrimPrefix(rules, "rules: ["), rules},
	} {
		rounds(t, name, func(c *track) {
			c.given("vm: {name: g, vmid: 100, firewall: {" + tc.given + "}}")
			c.race(numbered(5, "vm: {name: g, firewall: {"+tc.task+"}}"))
			require.Equal(c.T, []string{"IN SSH(ACCEPT)", "IN HTTP(ACCEPT)", "IN DROP"}, c.Firewall(100).Rules)
		})
	}
}

func TestARuleAddedBetweenOurReadAndOurRemovalCostsNoOther(t *testing.T) {
	t.Parallel()
	c := &track{Cluster: moduletest.New(t, pvesim.Options{})}
	c.given("vm: {name: g, vmid: 100, firewall: {rules: [{type: in, action: ACCEPT, macro: SSH}, {type: in, action: DROP}]}}")
	var rival sync.Once
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Method == http.MethodDelete {
			rival.Do(func() { c.Do("POST", "/nodes/pve1/qemu/100/firewall/rules", "type=out", "action=DROP") })
		}
		return pvesim.None
	})
	result := c.Run(task("vm: {name: g, firewall: {rules: [{type: in, action: ACCEPT, macro: SSH}]}}"), false)
	require.False(t, result.Failed(), result.Text("msg"))
	require.Equal(t, []string{"IN SSH(ACCEPT)"}, c.Firewall(100).Rules)
	require.NotContains(t, strings.Join(c.Writes(), "\n"), "macro=SSH", "the wanted rule was removed and written anew")
}

func TestForksJoinAndLeaveHA(t *testing.T) {
	t.Parallel()
	rounds(t, "five with one guest", func(c *track) {
		c.given("vm: {name: g, vmid: 100}")
		c.race(numbered(5, "vm: {name: g, state: started, ha: true}"))
		require.Equal(c.T, "started", c.HAState(100))
		c.race(numbered(5, "vm: {name: g, ha: false}"))
		require.Nil(c.T, c.HAResource(100))
		require.Equal(c.T, 1, c.guest("g").Starts)
	})
	rounds(t, "ten with a guest each", func(c *track) {
		c.race(numbered(10, "vm: {name: g#, ha: true}"))
		c.race(numbered(10, "vm: {name: g#, ha: {comment: 'number #'}}"))
		for i, name := range names("g", 10) {
			require.Equal(c.T, map[string]string{"state": "stopped", "comment": fmt.Sprint("number ", i+1)}, c.HAResource(c.guest(name).VMID))
			require.Zero(c.T, c.guest(name).Starts)
		}
	})
}
