// Package speed holds the speed targets that are counts, and so can be tests. Times are in tests/bench.
package speed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// patience ends the wait for requests that never come. A test that passes does not wait for it.
const patience = 20 * time.Second

// A gate holds requests back until a given number of them are there.
type gate struct {
	mu      sync.Mutex
	missing int
	open    chan struct{}
}

func newGate(size int) *gate { return &gate{missing: size, open: make(chan struct{})} }

func (g *gate) pass(ctx context.Context) bool {
	g.mu.Lock()
	if g.missing--; g.missing == 0 {
		close(g.open)
	}
	g.mu.Unlock()
	select {
	case <-g.open:
		return true
	case <-ctx.Done():
		return false
	}
}

// trips has, for each round trip, the paths of the requests that are sent side by side.
type trips []string

// requireTrips runs a task with nothing to do, for real and in check mode, and requires exactly these requests.
// None is answered before all of its trip have arrived, so the task cannot take more round trips than are listed.
func requireTrips(t *testing.T, c *moduletest.Cluster, task moduletest.Task, want trips) {
	t.Helper()
	defer c.Intercept(nil)
	for _, check := range []bool{false, true} {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		var paths []string
		gates := map[string]*gate{}
		for _, trip := range want {
			together := newGate(len(strings.Fields(trip)))
			for path := range strings.FieldsSeq(trip) {
				paths, gates[path] = append(paths, path), together
			}
		}
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if g := gates[r.Path]; g != nil && !g.pass(ctx) {
				t.Errorf("%s was not sent beside the rest of its round trip", r.Path)
			}
			return pvesim.None
		})
		result := c.Run(task, check)
		require.False(t, result.Failed(), result.Text("msg"))
		require.False(t, result.Changed(), "%q", result.Steps())
		var sent []string
		for _, r := range c.Requests() {
			sent = append(sent, r.Path)
		}
		require.ElementsMatch(t, paths, sent, "check mode: %t", check)
	}
}

func apply(t *testing.T, c *moduletest.Cluster, tasks ...string) {
	t.Helper()
	for _, task := range tasks {
		result := c.Run(moduletest.Parse(task), false)
		require.False(t, result.Failed(), "%s: %s", task, result.Text("msg"))
	}
}

func slots(n int, format string) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(format, i)
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

const container = "ostemplate: '" + moduletest.OSTemplate + "', rootfs: 'local-lvm:1'"

func byName(guestType string) trips {
	return trips{"/cluster/resources /nodes/localhost/" + guestType, "/nodes/pve1/" + guestType + "/100/pending"}
}

func byVMID(node, guestType string) trips {
	guest := "/nodes/" + node + "/" + guestType + "/100"
	return trips{"/cluster/resources", guest + "/pending " + guest + "/status/current"}
}

func TestAGuestTakesThreeRequestsInTwoRoundTrips(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ module, options string }{
		"VM with 1 disk":   {"vm", "cores: 2, memory: 2G, disks: {scsi0: 'local-lvm:1'}, networks: {net0: {bridge: vmbr0}}"},
		"VM with 20 disks": {"vm", "disks: " + slots(20, "scsi%d: {storage: local-lvm, size: 1G, discard: true}")},
		"running VM":       {"vm", "state: started, agent: true, disks: {scsi0: 'local-lvm:1'}"},
		"cloud-init": {"vm", "cloud_init: {storage: local-lvm, user: admin, nameservers: [192.0.2.1], ipconfig: {net0: {ip: dhcp}}}, " +
			"networks: {net0: {bridge: vmbr0}}"},
		"tags and pool":          {"vm", "tags: [web, prod], pool: team"},
		"clone":                  {"vm", "clone: {source: base, full: true}, cores: 4"},
		"imported disk":          {"vm", "disks: {scsi0: {storage: local-lvm, size: 4G, import_from: 'local-lvm:vm-900-disk-0'}}"},
		"container":              {"container", container + ", state: started, tags: [web, prod], pool: team, networks: {net0: {name: eth0, bridge: vmbr0}}"},
		"container of 20 mounts": {"container", container + ", mounts: " + slots(20, "mp%d: {storage: local-lvm, size: 1G, path: /m%[1]d}")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := moduletest.New(t, pvesim.Options{})
			c.Do("POST", "/pools", "poolid=team")
			c.Do("POST", "/nodes/pve1/qemu", "vmid=900", "name=base", "scsi0=local-lvm:1")
			task := func(identity string) string { return fmt.Sprintf("%s: {%s, %s}", tc.module, identity, tc.options) }
			apply(t, c, task("name: web, vmid: 100"))
			guestType := map[string]string{"vm": "qemu", "container": "lxc"}[tc.module]
			requireTrips(t, c, moduletest.Parse(task("name: web")), byName(guestType))
			requireTrips(t, c, moduletest.Parse(task("vmid: 100")), byVMID("pve1", guestType))
			requireTrips(t, c, moduletest.Parse(task("name: web, vmid: 100, node: pve1")), byVMID("pve1", guestType))
		})
	}
}

func TestADiskTakesWhatItsGuestTakes(t *testing.T) {
	t.Parallel()
	for guestType, tc := range map[string]struct{ guest, disk string }{
		"qemu": {"vm: {name: web, vmid: 100, disks: " + slots(20, "scsi%d: 'local-lvm:1'") + "}", "slot: scsi7"},
		"lxc":  {"container: {name: web, vmid: 100, " + container + ", mounts: {mp0: 'local-lvm:1,mp=/m'}}", "slot: mp0, path: /m"},
	} {
		c := moduletest.New(t, pvesim.Options{})
		apply(t, c, tc.guest)
		requireTrips(t, c, moduletest.Parse("disk: {guest: web, storage: local-lvm, size: 1G, "+tc.disk+"}"), byName(guestType))
		requireTrips(t, c, moduletest.Parse("disk: {guest: 100, storage: local-lvm, size: 1G, "+tc.disk+"}"), byVMID("pve1", guestType))
	}
}

func TestANameTakesOneMoreRequestForEachFurtherNode(t *testing.T) {
	t.Parallel()
	for _, home := range []string{"pve1", "pve3"} {
		c := moduletest.New(t, pvesim.Options{Nodes: 4})
		c.Do("POST", "/nodes/"+home+"/qemu", "vmid=100", "name=web", "tags=a;b", "scsi0=nfs:1", "start=1")
		c.Do("POST", "/nodes/pve1/lxc", "vmid=300", "hostname=app", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1")
		for i := 1; i <= 3; i++ { // pve4 has no VM, so it is not asked
			c.Do("POST", fmt.Sprintf("/nodes/pve%d/qemu", i), fmt.Sprintf("vmid=20%d", i), fmt.Sprintf("name=other%d", i))
		}
		c.SendStatistics()
		for _, task := range []string{"vm: {name: web, state: started, tags: [b, a]}", "disk: {guest: web, slot: scsi0, storage: nfs, size: 1}"} {
			requireTrips(t, c, moduletest.Parse(task),
				trips{"/cluster/resources /nodes/localhost/qemu", "/nodes/pve2/qemu /nodes/pve3/qemu /nodes/" + home + "/qemu/100/pending"})
		}
		requireTrips(t, c, moduletest.Parse("container: {name: app, "+container+"}"), trips{byName("lxc")[0], "/nodes/pve1/lxc/300/pending"})
		requireTrips(t, c, moduletest.Parse("vm: {vmid: 100}"), byVMID(home, "qemu"))
	}
}

func TestANameThatTheIndexLacksTakesAThirdRoundTrip(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{Nodes: 2, TimeScale: 1000}) // the index is never refreshed by itself
	c.Do("POST", "/nodes/pve2/qemu", "vmid=100", "name=web")
	requireTrips(t, c, moduletest.Parse("vm: {name: web}"), trips{"/cluster/resources /nodes/localhost/qemu", "/nodes/pve2/qemu", "/nodes/pve2/qemu/100/pending"})
}

func TestAnAbsentGuestTakesTwoRequests(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/qemu", "vmid=200", "name=other") // a login that sees no guest at all also asks for its rights
	requireTrips(t, c, moduletest.Parse("vm: {name: web, state: absent}"), byName("qemu")[:1])
	requireTrips(t, c, moduletest.Parse("vm: {vmid: 100, state: absent}"), trips{"/cluster/resources", "/cluster/nextid"})
}

func TestAFileTakesOneListing(t *testing.T) {
	t.Setenv("IDEM_PVE_CACHE_DIR", t.TempDir())
	iso := filepath.Join(t.TempDir(), "a.iso")
	require.NoError(t, os.WriteFile(iso, []byte("an image"), 0o600))
	const content, snippet = "/nodes/pve1/storage/local/content", "storage: local, content_type: snippets, name: a.yml, content: hello"
	one, three := moduletest.New(t, pvesim.Options{}), moduletest.New(t, pvesim.Options{Nodes: 3})
	for _, tc := range []struct {
		cluster *moduletest.Cluster
		options string
		want    trips
	}{
		{three, "storage: local, node: pve1, src: " + iso, trips{content}},
		{three, "storage: local, node: pve1, url: '" + three.Login["PVESIM_FILES_URL"] + "/netinst.iso'", trips{content}},
		{three, "storage: local, node: pve1, name: none.iso, state: absent", trips{content}},
		{three, "node: pve1, " + snippet, trips{content + " /storage/local"}}, // its folder, for SFTP
		{one, "storage: local, src: " + iso, trips{"/nodes", content}},
		{one, "storage: local, name: none.iso, state: absent", trips{"/nodes", content}},
		{one, "storage: local, node: pve1, content_type: import, url: '" + one.Login["PVESIM_FILES_URL"] + "/cloud.qcow2'", trips{content}},
		{one, snippet, trips{"/nodes /storage/local", content}},
		// One trip more: only if the storage is shared does the choice of a node make no difference.
		{three, "storage: nfs, src: " + iso, trips{"/nodes", "/nodes/pve1/storage", "/nodes/pve1/storage/nfs/content"}},
	} {
		task := "file: {" + tc.options + "}"
		apply(t, tc.cluster, task)
		requireTrips(t, tc.cluster, moduletest.Parse(task), tc.want)
	}
}

func TestWhatTakesMoreAndWhy(t *testing.T) {
	t.Parallel()
	for why, tc := range map[string]struct {
		before []string
		task   string
		login  func(*moduletest.Cluster) *moduletest.Cluster
		want   trips
	}{
		"the config masks a cloud-init password, and only the generated user data has its hash": {
			task: "vm: {name: web, vmid_range: 100-100, cloud_init: {storage: local-lvm, password: hush-hush}}",
			want: append(byName("qemu"), "/nodes/pve1/qemu/100/cloudinit/dump"),
		},
		"only the lender's config tells which volume is in its slot": {
			before: []string{"container: {name: lender, vmid: 101, " + container + ", mounts: {mp0: 'local-lvm:1,mp=/m'}}"},
			task:   "container: {name: web, vmid_range: 100-100, " + container + ", mounts: {mp0: {from: {guest: lender, slot: mp0}, path: /m}}}",
			want:   append(byName("lxc"), "/nodes/pve1/lxc/101/pending"),
		},
		"whether the letter case of tags counts is a setting of the datacenter": {
			task: "vm: {name: web, vmid_range: 100-100, tags: [Web, prod]}",
			want: append(byName("qemu"), "/cluster/options"),
		},
		"only the guest's agent knows its addresses": {
			task: "vm: {name: web, vmid_range: 100-100, state: started, agent: true, wait_for_ip: true, networks: {net0: {bridge: vmbr0}}}",
			want: append(byName("qemu"), "/nodes/pve1/qemu/100/agent/network-get-interfaces"),
		},
		"a password, unlike a token, needs a login": {
			task: "vm: {name: web, vmid_range: 100-100}", login: (*moduletest.Cluster).AsRoot,
			want: slices.Concat(trips{"/access/ticket"}, byName("qemu")),
		},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			c := moduletest.New(t, pvesim.Options{})
			if tc.login != nil {
				c = tc.login(c)
			}
			apply(t, c, append(tc.before, tc.task)...)
			requireTrips(t, c, moduletest.Parse(tc.task), tc.want)
		})
	}
}

func TestNoTaskMissesAChange(t *testing.T) {
	t.Parallel()
	for _, identity := range []string{"name: web", "vmid: 100"} {
		c := moduletest.New(t, pvesim.Options{TimeScale: 1000}) // the index is never refreshed by itself
		apply(t, c, "vm: {name: web, vmid: 100, cores: 2, state: started}")
		c.SendStatistics()
		task := moduletest.Parse("vm: {" + identity + ", cores: 2, state: started}")
		c.Settled(task)
		c.Do("POST", "/nodes/pve1/qemu/100/status/stop")
		c.SetConfig(100, "cores", "4")
		assert.Equal(t, []string{"update", "start"}, c.Preview(task).Steps(), identity)
	}
}
