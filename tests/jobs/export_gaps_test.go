package jobs

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestExportPrintsWhatItCanReadAndWarnsOfTheRest(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{Nodes: 2, TimeScale: 1}) // PVE keeps the names of a dead node's guests for minutes
	for vmid, lock := range (pairs{"100": "", "101": "migrate", "102": "rollback", "103": "", "104": "backup"}) {
		c.Do("POST", "/nodes/pve1/qemu", "vmid="+vmid, "name=vm"+vmid, "scsi0=local-lvm:1")
		c.SetConfig(guest(c, "vm"+vmid).VMID, "lock", lock)
	}
	c.Do("POST", "/nodes/pve2/qemu", "vmid=105", "name=far")
	c.Do("POST", "/nodes/pve1/lxc", "vmid=200", "hostname=euler", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1")
	c.SetConfig(200, "ostype", "openeuler") // PVE detects and writes it, though its API does not take it
	c.SetConfig(100, "net0", "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=5000")
	c.Do("POST", "/nodes/pve1/qemu", "vmid=106", "memory=128")
	for key := range c.Config(106) { // as during a restore over it
		if key != "memory" {
			c.SetConfig(106, key, "")
		}
	}
	c.SendStatistics()
	c.SetNodeDown("pve2", true)
	destroy := sync.OnceFunc(func() { c.Do("DELETE", "/nodes/pve1/qemu/103") })
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/103/pending") {
			destroy()
		}
		return pvesim.None
	})

	site, warnings := idemPVE(t, c, "", "export")
	assert.Equal(t, 3, strings.Count(site, "vmid: "), site)
	assert.ElementsMatch(t, lines{
		"warning: VM far (105): cannot be read, because node pve2 is down",
		"warning: VM vm101 (101): left out, because it is locked (migrate); export again when that has ended",
		"warning: VM vm102 (102): left out, because it is locked (rollback); export again when that has ended",
		"warning: VM 106: left out, because it is being restored; export again when that has ended",
		"warning: VM vm103 (103): left out, because it was removed while it was being read",
	}, strings.Split(strings.TrimSpace(warnings), "\n"))
	assert.Contains(t, site, "# TODO networks.net0.tag: left out")
	assert.Contains(t, site, "ostype: openeuler")
	plan, _ := idemPVE(t, c, site, "plan", "--exit-code", "-f", "-")
	assert.Contains(t, plan, "0 to change, 3 unchanged")
}

func TestOneContainerThatIsLockedGoneOrOddSpoilsNoExport(t *testing.T) {
	t.Parallel()
	set := func(key, value string) func(*moduletest.Cluster) {
		return func(c *moduletest.Cluster) { c.SetConfig(200, key, value) }
	}
	vanish := func(c *moduletest.Cluster) {
		destroy := sync.OnceFunc(func() { c.Do("DELETE", "/nodes/pve1/lxc/200") })
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if strings.HasSuffix(r.Path, "/200/pending") {
				destroy()
			}
			return pvesim.None
		})
	}
	for name, tc := range map[string]struct {
		prepare func(*moduletest.Cluster)
		leftOut string // why, if it is
	}{
		"it migrates":                     {set("lock", "migrate"), "it is locked (migrate)"},
		"it is rolled back":               {set("lock", "rollback"), "it is locked (rollback)"},
		"it vanishes":                     {vanish, "it was removed"},
		"an ostype that PVE has detected": {prepare: set("ostype", "openeuler")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := moduletest.New(t, pvesim.Options{})
			c.Do("POST", "/nodes/pve1/qemu", "vmid=100")
			c.Do("POST", "/nodes/pve1/lxc", "vmid=200", "hostname=app", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1")
			c.SendStatistics()
			tc.prepare(c)
			c.ResetRequests()

			site, warnings := idemPVE(t, c, "", "export")
			assert.Contains(t, site, "vmid: 100")
			if tc.leftOut == "" {
				assert.Contains(t, site, "vmid: 200")
				assert.Empty(t, warnings)
			} else {
				assert.NotContains(t, site, "vmid: 200")
				assert.Contains(t, warnings, "container app (200): left out, because "+tc.leftOut)
			}
			idemPVE(t, c, site, "plan", "--exit-code", "-f", "-")
			assert.Empty(t, c.Writes())
		})
	}
}

func TestAStrictPlanDoesNotPassOverANodeThatIsDown(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{Nodes: 2})
	c.Do("POST", "/nodes/pve2/qemu", "vmid=100")
	c.SetNodeDown("pve2", true)
	require.NoError(t, buildProgram())
	cmd := exec.CommandContext(t.Context(), filepath.Join(shared, "idem-pve"), "plan", "--strict", "-f", "-")
	cmd.Stdin = strings.NewReader("[]")
	for name, value := range c.Login {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	output, err := cmd.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "cannot tell what the site does not name: VM 100: cannot be read, because node pve2 is down")
}
