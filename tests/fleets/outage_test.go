package fleets

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// hang leaves the requests whose path has a text unanswered until the test ends.
func hang(t *testing.T, c *moduletest.Cluster, text string) {
	t.Helper()
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.Contains(r.Path, text) {
			<-t.Context().Done()
		}
		return pvesim.None
	})
}

// before does something once, just before the first request whose path ends in a text.
func before(c *moduletest.Cluster, suffix string, do func()) {
	once := sync.OnceFunc(do)
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, suffix) {
			once()
		}
		return pvesim.None
	})
}

func TestANodeThatIsDownCostsAWarningAndNoRequest(t *testing.T) {
	t.Parallel()
	c := shop(t)
	c.SendStatistics()
	c.SetNodeDown("pve2", true)
	result := call(c, "guest_info: {details: [config, addresses]}")
	guests := items(t, result, "guests")
	assert.Equal(t, "running unknown stopped unknown", column(guests, "status"))
	assert.Equal(t, "l26", guests[0].At("config.ostype"))
	assert.NotContains(t, guests[1], "config")
	assert.Equal(t, lines{"container db (200), VM web-2 (1000): cannot be read, because node pve2 is down"}, result.Warnings())
	for _, r := range c.Requests() {
		assert.NotContains(t, r.Path, "pve2")
	}
	assert.Len(t, call(c, "guest_info: {status: running}").Warnings(), 1, "they may be running")
	assert.Empty(t, call(c, "guest_info: {tags: front-end}").Warnings(), "none of them has the tag")
}

func TestWhatIsSilentCostsAWarning(t *testing.T) {
	t.Parallel()
	for silent, want := range map[string]struct{ warning, addresses string }{
		"/pve2/":        {"because node pve2 does not list its guests", "[192.0.2.11]  [] "},
		"/pve2/lxc/200": {"container db (200): cannot be read, because node pve2 has stopped answering", "[192.0.2.11]  [] []"},
		"/agent/":       {"VM web-1 (100): the addresses are not known", "[] [192.0.2.20] [] []"},
	} {
		t.Run(silent, func(t *testing.T) {
			t.Parallel()
			c := shop(t)
			hang(t, c, silent)
			result := call(c, "guest_info: {details: addresses, api_timeout: 3}")
			assert.Equal(t, want.addresses, column(items(t, result, "guests"), "ip_addresses"))
			assert.Len(t, result.Warnings(), 1)
			assert.Contains(t, result.Text("warnings"), want.warning)
		})
	}
}

func TestANodeThatFailsIsNotAskedForEachGuest(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{Nodes: 2})
	for vmid := 100; vmid < 140; vmid++ {
		addVM(c, "pve2", vmid)
	}
	var asked sync.Map
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/pending") {
			asked.Store(r.Path, true)
			return pvesim.Status595
		}
		return pvesim.None
	})
	result, count := call(c, "guest_info: {details: config}"), 0
	for range asked.Range {
		count++
	}
	assert.Len(t, items(t, result, "guests"), 40)
	assert.LessOrEqual(t, count, 8)
	assert.Regexp(t, `^\[VM 100, .*VM 119 and 20 more: cannot be read, because node pve2 has stopped answering \([^()]*\)\]$`, result.Text("warnings"))
}

func TestAGuestThatMovesMeanwhileIsFoundOnce(t *testing.T) {
	t.Parallel()
	for _, request := range (lines{"/pve2/qemu", "/1000/pending"}) {
		c := shop(t)
		before(c, request, func() { c.MoveGuest(1000, "pve1") })
		result := call(c, "guest_info: {name: web-*, details: config}")
		assert.Equal(t, "pve1 pve1", column(items(t, result, "guests"), "node"), request)
		assert.Equal(t, "web-1 web-2", column(items(t, result, "guests"), "config.name"), request)
		assert.Empty(t, result.Warnings(), request)
	}
}

func TestAGuestThatVanishesMeanwhileCostsAWarning(t *testing.T) {
	t.Parallel()
	for _, request := range (lines{"/pve2/qemu", "/1000/pending", "/1000/snapshot"}) {
		c := shop(t).AsToken("tenant", map[string]string{"/pool/prod": "VM.Audit"}) // it loses its privilege with the guest
		c.SendStatistics()
		before(c, request, func() { c.Do("DELETE", "/nodes/pve2/qemu/1000") })
		result := call(c, "guest_info: {details: snapshots}")
		assert.Equal(t, "100", column(items(t, result, "guests"), "vmid"), request)
		assert.Equal(t, lines{"VM web-2 (1000): left out, because it was removed while it was being read"}, result.Warnings(), request)
	}
}

func TestARefusedLoginIsAnErrorAndNoEmptyList(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Login["PROXMOX_TOKEN_SECRET"] = "00000000-0000-0000-0000-000000000000"
	assert.Contains(t, call(c, "inventory: {}").Text("msg"), "401")
}
