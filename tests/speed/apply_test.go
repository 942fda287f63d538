package speed

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/site"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func applySite(t *testing.T, c *moduletest.Cluster, opt site.Options, tasks ...string) {
	t.Helper()
	outcomes, err := newSite(t, c, tasks).Apply(t.Context(), opt)
	require.NoError(t, err)
	for _, outcome := range outcomes {
		require.Empty(t, outcome.Failure+outcome.Skipped)
	}
}

func TestAnApplyThatChangesManyGuestsListsTheClusterOnce(t *testing.T) {
	t.Parallel()
	const guests = 40
	c := populated(t, pvesim.Options{Nodes: 1}, guests)
	c.Do("POST", "/pools", "poolid=prod")
	opt := site.Options{Parallel: site.DefaultParallel}
	applySite(t, c, opt, numbered(guests, "vm: {name: g%d, pool: prod}")...)

	tasks := numbered(guests, "vm: {name: g%d, node: pve1, pool: prod, cores: 2}")
	copy(tasks, numbered(guests/2, "vm: {name: g%d, node: pve1, pool: prod, cores: 4}"))
	applySite(t, c, opt, tasks...)
	assert.Subset(t, tally(c), map[string]int{"resources": 1, "qemu": 1, "config": guests / 2})
	assert.Equal(t, "4", c.Config(100)["cores"])
	applySite(t, c, opt, tasks...)
	assert.Empty(t, c.Writes())
}

func TestAnApplyNoticesWhatHasHappenedToAGuestSinceThePlan(t *testing.T) {
	t.Parallel()
	c := populated(t, pvesim.Options{Nodes: 2}, 4)
	meddle := sync.OnceFunc(func() {
		c.MoveGuest(101, "pve1")
		c.Do("DELETE", "/nodes/pve1/qemu/102")
		c.Do("POST", "/nodes/pve1/qemu", "vmid=102", "name=stranger", "cores=1")
		c.Do("DELETE", "/nodes/pve2/qemu/103")
		c.Do("POST", "/nodes/pve2/qemu", "vmid=500", "name=g103")
	})
	applySite(t, c, site.Options{Parallel: 1, OnStep: func(_, _ string) { meddle() }}, numbered(4, "vm: {name: g%d, node: pve1, cores: 4}")...)
	cores := map[string]string{}
	for _, g := range c.Guests() {
		cores[g.Name] += c.Config(g.VMID)["cores"]
	}
	assert.Equal(t, map[string]string{"g100": "4", "g101": "4", "g102": "4", "g103": "4", "stranger": "1"}, cores)
}

func TestAnApplyWithNothingToDoReadsEachGuestOnce(t *testing.T) {
	t.Parallel()
	const guests = 20
	c := populated(t, pvesim.Options{Nodes: 1}, guests)
	applySite(t, c, site.Options{Parallel: site.DefaultParallel}, numbered(guests, "vm: {name: g%d, cores: 2}")...)
	assert.Equal(t, map[string]int{"resources": 1, "qemu": 1, "pending": guests}, tally(c))
}
