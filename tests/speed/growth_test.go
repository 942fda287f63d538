package speed

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/site"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestADestructionSearchesForBorrowersOnce(t *testing.T) {
	t.Parallel()
	for _, guests := range []int{30, 300} {
		c := populated(t, pvesim.Options{Nodes: 1}, guests)
		c.Do("POST", "/nodes/pve1/qemu/100/status/start")
		c.Idle()
		result := c.Run(moduletest.Parse("vm: {name: g100, state: absent}"), false)
		require.False(t, result.Failed(), result.Text("msg"))
		assert.Len(t, c.Guests(), guests-1)
		assert.LessOrEqual(t, len(c.Requests()), guests+40, "among %d guests: %v", guests, tally(c))
	}
}

func TestASiteOfRemovalsGrowsLinearly(t *testing.T) {
	t.Parallel()
	for _, guests := range []int{15, 150} {
		c := populated(t, pvesim.Options{Nodes: 1}, guests)
		outcomes, err := newSite(t, c, numbered(guests, "vm: {name: g%d, state: absent}")).Apply(t.Context(), site.Options{Parallel: site.DefaultParallel})
		require.NoError(t, err)
		for _, outcome := range outcomes {
			require.Empty(t, outcome.Failure+outcome.Skipped)
		}
		assert.Empty(t, c.Guests())
		assert.LessOrEqual(t, len(c.Requests()), 20*guests, "%d removals: %v", guests, tally(c))
	}
}

// Allocations stand for the work, as they do not depend on the machine's load. They include the simulator's.
func TestAPlanOfRemovalsAllocatesInProportion(t *testing.T) {
	const few, many = 30, 300
	perRemoval := map[int]uint64{}
	for _, guests := range []int{few, many} {
		c, removals := populated(t, pvesim.Options{Nodes: 1}, guests), numbered(guests, "vm: {name: g%d, state: absent}")
		perRemoval[guests] = allocated(func() { require.Equal(t, guests, plan(t, c, removals...)) }) / uint64(guests)
		t.Logf("%d removals: %d KiB for each", guests, perRemoval[guests]>>10)
	}
	assert.Less(t, perRemoval[many], 2*perRemoval[few])
}

func TestASharedSearchStillFindsTheBorrower(t *testing.T) {
	t.Parallel()
	const guests = 20
	c := populated(t, pvesim.Options{Nodes: 1}, guests)
	c.Do("POST", "/nodes/pve1/qemu", "vmid=900", "scsi0=nfs:119/vm-119-disk-0.raw")
	outcomes, err := newSite(t, c, numbered(guests, "vm: {name: g%d, state: absent}")).Apply(t.Context(), site.Options{Parallel: site.DefaultParallel})
	require.NoError(t, err)
	assert.Contains(t, outcomes[guests-1].Failure, "break_mounts")
	assert.Empty(t, c.Writes())
}

func TestGrowingManyMountsTakesTheSameRequestsForEach(t *testing.T) {
	t.Parallel()
	for _, mounts := range []int{6, 60} {
		c := moduletest.New(t, pvesim.Options{})
		params, entries := []string{"vmid=100", "ostemplate=" + moduletest.OSTemplate, "rootfs=local-lvm:1"}, []string{}
		for i := range mounts {
			params, entries = append(params, fmt.Sprintf("mp%d=local-lvm:0.1,mp=/m%[1]d", i)), append(entries, fmt.Sprintf("mp%d: {size: 200M}", i))
		}
		c.Do("POST", "/nodes/pve1/lxc", params...)
		c.Idle()
		result := c.Run(moduletest.Parse("container: {vmid: 100, mounts: {"+strings.Join(entries, ", ")+"}}"), false)
		require.Len(t, result.Steps(), mounts, result.Text("msg"))
		// How often a task is asked for its end depends on the machine.
		assert.LessOrEqual(t, len(c.Requests())-tally(c)["status"], 4*mounts+10, "%d mounts", mounts)
	}
}
