package site_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/site"
	"idem.pve/tests/moduletest"
)

// outline is what a reviewer reads of the outcomes: each step with the options that it changes, and the warnings.
func outline(outcomes []site.Outcome) (lines []string) {
	for _, outcome := range outcomes {
		for _, step := range outcome.Steps {
			lines = append(lines, outcome.Entry.Links.Label+": "+step.Summary)
			for _, change := range step.Changes {
				lines = append(lines, "  "+change.Path)
			}
		}
		lines = slices.Concat(lines, outcome.Warnings, strings.Fields(outcome.Failure))
	}
	return lines
}

func TestAPlanBuildsOnWhatEarlierEntriesWillMake(t *testing.T) {
	const (
		template = "vm: {name: base, node: pve1, cores: 2, memory: 1G, template: true, disks: {scsi0: 'local-lvm:2'}, " +
			"networks: {net0: {bridge: vmbr0}}, cloud_init: {user: admin, storage: local-lvm}}"
		newContainer = "ostemplate: '" + moduletest.OSTemplate + "', rootfs: {storage: local-lvm, size: 1G}"
	)
	t.Setenv("IDEM_PVE_CACHE_DIR", t.TempDir())
	for name, s := range map[string]story{
		"a clone of a new template": {entries: []string{template,
			"vm: {name: web, clone: base, cores: 2, memory: 2G, disks: {scsi0: {size: 4G}}, cloud_init: {user: admin, password: secret}, state: started}",
			"vm: {name: same, clone: {source: base, full: true}, cores: 2, disks: {scsi0: {size: 2G}}}",
			"disk: {guest: web, slot: scsi1, storage: local-lvm, size: 1G}"}},
		"a clone on another node": {nodes: 2, entries: []string{template, "vm: {name: web, node: pve2, clone: {source: base, full: true}}"}},
		"a clone of a new container": {entries: []string{
			"container: {name: base, memory: 1G, template: true, " + newContainer + "}",
			"container: {name: web, clone: base, memory: 1G, rootfs: {size: 2G}, state: started}"}},
		"a clone of a guest that two entries add disks to": {given: []string{old}, entries: []string{
			"disk: {guest: old, slot: scsi2, storage: local-lvm, size: 1G}", "disk: {guest: old, slot: scsi3, storage: local-lvm, size: 2G}",
			"vm: {name: new, clone: old, disks: {scsi2: {size: 2G}, scsi3: {size: 2G}}}"}},
		"a clone of a guest that is known by another reference": {given: []string{old}, entries: []string{
			"vm: {name: old, cores: 4}", "vm: {name: new, clone: 101, cores: 4}", "disk: {guest: new, slot: scsi1, size: 2G}"}},
		"a clone of a new snapshot": {given: []string{old}, entries: []string{
			"vm: {name: old, cores: 4}", snapshotEntry, "vm: {name: new, clone: {source: 101, snapname: base}, cores: 4}"}},
		"a clone of a new guest's snapshot": {entries: []string{
			"vm: {name: old, disks: {scsi0: 'local-lvm:1'}}", snapshotEntry, "vm: {name: new, clone: {source: old, snapname: base}}"}},
		"a clone with raw lines of a new snapshot": {given: []string{"container: {name: old, lxc: {kmsg: 0}, " + newContainer + "}"}, entries: []string{
			snapshotEntry, "container: {name: new, clone: {source: old, snapname: base}, lxc: {kmsg: 0}}"}},
		"a disk of a new guest": {entries: []string{
			"vm: {name: web, disks: {scsi0: 'local-lvm:1'}, state: started}", "disk: {guest: web, slot: scsi1, storage: nfs, size: 1G}", "disk: {guest: web, slot: sata0, storage: nfs, size: 1G}"}},
		"a disk of a guest that migrates": {nodes: 2, given: []string{"vm: {name: old, node: pve1, disks: {scsi0: 'nfs:1', scsi1: 'nfs:1'}}"},
			entries: []string{"vm: {name: old, node: pve2, migrate: true}", slotGone}},
		"a volume that a new guest lends": {entries: []string{old, borrower}},
		"a volume that a disk entry adds": {entries: []string{"vm: {name: old, vmid: 101}",
			"disk: {guest: old, slot: scsi0, storage: local-lvm, size: 1G}",
			"vm: {name: new, disks: {scsi0: {from: {guest: old, slot: scsi0}}, scsi1: 'local-lvm:1'}}"}},
		"the volumes that a new clone hands over": {given: []string{old}, entries: []string{"vm: {name: copy, clone: old}",
			"vm: {name: new, disks: {scsi0: {take_from: {guest: copy, slot: scsi0}}, scsi1: {take_from: {guest: copy, slot: scsi1}}}}"}},
		"a CD that is yet to be stored": {entries: []string{oldISO, cd}},
	} {
		t.Run(name, func(t *testing.T) {
			c := s.cluster(t)
			loaded, err := load(c, s.entries)
			require.NoError(t, err)
			plans, err := loaded.Plan(t.Context(), site.Options{Parallel: site.DefaultParallel})
			require.NoError(t, err)
			applied, failures := converge(c, s.entries)
			require.Empty(t, failures)
			assert.Equal(t, outline(applied), outline(plans))
			again, _ := converge(c, s.entries)
			assert.False(t, slices.ContainsFunc(again, site.Outcome.Changes), "the second run")
		})
	}
}

func TestWhatANewTemplateRulesOutIsRefusedFirst(t *testing.T) {
	tell(t, map[string]story{
		"a smaller disk": {
			entries: []string{"vm: {name: base, template: true, disks: {scsi0: 'local-lvm:2'}}", "vm: {name: web, clone: base, disks: {scsi0: {size: 1G}}}"},
			refused: "cannot shrink",
		},
	})
}
