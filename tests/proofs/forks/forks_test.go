package forks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
)

func TestFiftyCreateFiftyGuests(t *testing.T) {
	t.Parallel()
	for kind, rest := range map[string]string{"vm": "disks: {scsi0: {storage: nfs, size: 1G}}", "container": newContainer} {
		rounds(t, kind, func(c *track) {
			c.race(numbered(50, kind+": {name: g#, cores: #, "+rest+"}"))
			c.holds(50, names("g", 50)...)
			for i, name := range names("g", 50)[1:] {
				require.Equal(c.T, fmt.Sprint(i+2), c.config(name)["cores"])
			}
		})
	}
}

func TestNamesThatWantTheSameVMIDs(t *testing.T) {
	t.Parallel()
	rounds(t, "four names thrice in a range of four", func(c *track) {
		c.race(slices.Repeat(numbered(4, "vm: {name: g#, vmid_range: 500-503, disks: {scsi0: {storage: local-lvm, size: #G}}}"), 3))
		c.holds(4, names("g", 4)...)
	})
	rounds(t, "VMs and containers in one range", func(c *track) {
		c.race(slices.Repeat(slices.Concat(numbered(3, "vm: {name: v#, vmid_range: 500-505}"),
			numbered(3, "container: {name: c#, vmid_range: 500-505, "+newContainer+"}")), 2))
		c.holds(3, names("v", 3, names("c", 3)...)...)
	})
	rounds(t, "the lowest free VMID", func(c *track) {
		c.race(slices.Repeat(numbered(5, "vm: {name: g#, vmid: next}"), 2))
		c.holds(0, names("g", 5)...)
		require.Equal(c.T, 104, c.Guests()[4].VMID)
	})
}

const (
	vmTemplate        = "vm: {name: base, vmid: 900, template: true, disks: {scsi0: {storage: local-lvm, size: 1G}}}"
	containerTemplate = "container: {name: base, vmid: 900, template: true, " + newContainer + "}"
)

func TestTwentyCloneOneTemplate(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ template, clone string }{
		"VM, linked":        {vmTemplate, "vm: {name: g#, clone: {source: base}, memory: #G, state: started}"},
		"VM, full":          {vmTemplate, "vm: {name: g#, clone: {source: base, full: true, storage: nfs}, memory: #G, state: started}"},
		"container, linked": {containerTemplate, "container: {name: g#, clone: {source: base}, memory: #G, state: started}"},
		"container, full":   {containerTemplate, "container: {name: g#, clone: {source: base, full: true}, memory: #G, state: started}"},
	} {
		rounds(t, name, func(c *track) {
			c.given(tc.template)
			template, contents := c.Config(900), c.Volumes()[0].Data
			c.race(numbered(20, tc.clone))
			c.holds(21, names("g", 20, "base")...)
			require.Equal(c.T, template, c.Config(900))
			for i, name := range names("g", 20) {
				require.Equal(c.T, fmt.Sprint(1024*(i+1)), c.config(name)["memory"])
				require.Equal(c.T, 1, c.guest(name).Starts)
			}
			for _, v := range c.Volumes() {
				require.Equal(c.T, contents, v.Data)
			}
		})
	}
}

func TestTenDiskTasksEditOneGuest(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		guest, bus, options string
		own                 int
	}{
		"stopped VM":        {"vm: {name: g}", "scsi", "", 0},
		"running VM":        {"vm: {name: g, state: started}", "scsi", "", 0},
		"stopped container": {"container: {name: g, " + newContainer + "}", "mp", "path: /mnt/#", 1},
	} {
		rounds(t, name, func(c *track) {
			c.given(tc.guest)
			disk := func(rest string) string { return "disk: {guest: g, slot: " + tc.bus + "#, " + rest + "}" }
			expect := func(pattern string) {
				c.holds(10+tc.own, "g")
				for i, slot := range names(tc.bus, 10) {
					require.Regexp(c.T, fmt.Sprintf(pattern, i+1), c.config("g")[slot])
				}
			}
			c.race(numbered(10, disk("storage: local-lvm, size: #G, "+tc.options)))
			expect("^local-lvm:.*size=%dG")
			before := dataOf(c.Volumes())

			c.race(numbered(10, disk("storage: nfs, size: #0G, replicate: false")))
			expect("^nfs:.*replicate=0,size=%d0G")
			require.ElementsMatch(c.T, before, dataOf(c.Volumes()))

			c.race(numbered(10, disk("state: absent")))
			c.holds(tc.own, "g")
		})
	}
}

func TestFiveRunTheSameTask(t *testing.T) {
	t.Parallel()
	const (
		disk      = "disks: {scsi0: {storage: local-lvm, size: 1G}}"
		vm        = "vm: {name: g, " + disk + "}"
		runningVM = "vm: {name: g, state: started, " + disk + "}"
		container = "container: {name: g, mounts: {mp0: {storage: local-lvm, size: 1G, path: /a}}, " + newContainer + "}"
		runningCT = "container: {name: g, state: started, " + newContainer + "}"
	)
	one, two := []string{"g"}, []string{"g", "base"}
	for name, tc := range map[string]struct {
		given           []string
		task            string
		guests          []string
		volumes, starts int
	}{
		"create a VM":                      {nil, runningVM, one, 1, 1},
		"create a VM by VMID":              {nil, "vm: {name: g, vmid: 100, " + disk + "}", one, 1, 0},
		"create a container":               {nil, runningCT, one, 1, 1},
		"create a VM template":             {nil, "vm: {name: g, template: true, " + disk + "}", one, 1, 0},
		"create a CT template":             {nil, "container: {name: g, template: true, " + newContainer + "}", one, 1, 0},
		"clone a VM":                       {[]string{vmTemplate}, "vm: {name: g, clone: {source: base, full: true}, disks: {scsi0: {size: 2G}}, state: started}", two, 2, 1},
		"clone a container":                {[]string{containerTemplate}, "container: {name: g, clone: {source: base}, rootfs: {size: 2G}, state: started}", two, 2, 1},
		"add a disk":                       {[]string{vm}, "disk: {guest: g, slot: scsi1, storage: nfs, size: 1G}", one, 2, 0},
		"add a mount":                      {[]string{container}, "disk: {guest: g, slot: mp1, storage: nfs, size: 1G, path: /b}", one, 3, 0},
		"move and grow a disk":             {[]string{runningVM}, "disk: {guest: g, slot: scsi0, storage: nfs, size: 2G}", one, 1, 1},
		"move and grow a mount":            {[]string{container}, "disk: {guest: g, slot: mp0, storage: nfs, size: 2G}", one, 2, 0},
		"take a disk":                      {[]string{"vm: {name: base, " + disk + "}"}, "vm: {name: g, disks: {scsi1: {take_from: {guest: base, slot: scsi0}}}}", two, 1, 0},
		"destroy a disk":                   {[]string{vm}, "disk: {guest: g, slot: scsi0, state: absent}", one, 0, 0},
		"destroy a mount":                  {[]string{container}, "disk: {guest: g, slot: mp0, state: absent}", one, 1, 0},
		"restart a VM for a change":        {[]string{runningVM}, "vm: {name: g, state: started, cores: 2, allow: [restart]}", one, 1, 2},
		"restart a container for a change": {[]string{runningCT}, "container: {name: g, state: started, features: {nesting: true}, allow: [restart]}", one, 1, 2},
		"stop a VM":                        {[]string{runningVM}, "vm: {name: g, state: stopped}", one, 1, 1},
		"stop a container":                 {[]string{runningCT}, "container: {name: g, state: stopped}", one, 1, 1},
		"destroy a VM":                     {[]string{runningVM}, "vm: {name: g, state: absent}", nil, 0, 0},
		"destroy a container":              {[]string{runningCT}, "container: {name: g, state: absent}", nil, 0, 0},
	} {
		rounds(t, name, func(c *track) {
			c.given(tc.given...)
			results := c.race(numbered(5, tc.task))
			c.holds(tc.volumes, tc.guests...)
			require.True(c.T, slices.ContainsFunc(results, moduletest.Result.Changed), "one of them must report the change")
			if strings.HasPrefix(name, "restart") { // a reboot takes no digest, so a late fork may add one of its own
				require.GreaterOrEqual(c.T, c.guest("g").Starts, tc.starts)
				require.True(c.T, c.guest("g").Running)
			} else if tc.guests != nil {
				require.Equal(c.T, tc.starts, c.guest("g").Starts)
			}
		})
	}
	rounds(t, "with a token that sees only its pool", func(c *track) {
		c.Do("POST", "/pools", "poolid=team")
		c.Cluster = c.AsToken("team", map[string]string{
			"/pool/team": "VM.Allocate,VM.Audit,VM.Config.Disk,VM.Config.Options,Pool.Audit", "/storage": "Datastore.AllocateSpace,Datastore.Audit",
		})
		c.race(numbered(5, "vm: {name: g, pool: team, "+disk+"}"))
		c.holds(1, "g")
	})
	rounds(t, "fetch a file", func(c *track) {
		results := c.race(slices.Repeat([]moduletest.Task{task("file: {storage: local, url: '%s/netinst.iso'}", c.Login["PVESIM_FILES_URL"])}, 5))
		require.Equal(c.T, "local:iso/netinst.iso", results[0].Text("volume"))
		require.Len(c.T, c.Do("GET", "/nodes/pve1/storage/local/content", "content=iso"), 2, "it and the one that was there")
	})
}
