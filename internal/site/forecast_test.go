package site_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/site"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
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
		ssh          = "{type: in, action: ACCEPT, macro: SSH}"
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
		"a clone of a new container with raw lines": {entries: []string{
			"container: {name: base, template: true, lxc: {kmsg: 0, environment: [A=1]}, " + newContainer + "}",
			"container: {name: web, clone: base, lxc: {kmsg: 0, environment: [A=1, B=2]}}"}},
		"a clone of a container that loses a raw line": {given: []string{"container: {name: old, lxc: {kmsg: 0}, " + newContainer + "}"}, entries: []string{
			"container: {name: old, lxc: {kmsg: []}}", "container: {name: new, clone: old, lxc: {kmsg: 0}}"}},
		"a clone of an earlier snapshot of that container": {given: []string{"container: {name: old, lxc: {kmsg: 0}, " + newContainer + "}", snapshotEntry}, entries: []string{
			"container: {name: old, lxc: {kmsg: []}}", "container: {name: new, clone: {source: old, snapname: base}, lxc: {kmsg: 0}}"}},
		"a clone of a clone with raw lines": {given: []string{"container: {name: old, lxc: {kmsg: 0}, " + newContainer + "}"}, entries: []string{
			"container: {name: copy, clone: old}", "container: {name: new, clone: copy, lxc: {kmsg: 0}}"}},
		"clones of a new template with a firewall": {entries: []string{
			"vm: {name: base, template: true, firewall: {policy_in: REJECT, aliases: {db: 192.0.2.5}, ipsets: {admins: [192.0.2.1]}, rules: [" + ssh + "]}}",
			"vm: {name: web, clone: base, firewall: {policy_in: REJECT, ipsets: {admins: [192.0.2.2]}, rules: [" + ssh + ", {type: out, action: DROP, dest: db}]}}",
			"vm: {name: same, clone: base, firewall: {ipsets: {admins: [192.0.2.1]}, rules: [" + ssh + "]}}"}},
		"a clone of a guest whose firewall changes": {given: []string{old}, entries: []string{
			"vm: {name: old, firewall: {rules: [" + ssh + "]}}", "vm: {name: new, clone: old, firewall: {rules: []}}"}},
		"a clone of a clone with a firewall": {given: []string{"vm: {name: old, firewall: {rules: [" + ssh + "]}}"}, entries: []string{
			"vm: {name: copy, clone: old}", "vm: {name: new, clone: copy, firewall: {rules: [" + ssh + "]}}"}},
		"clones of a new template with a password": {entries: []string{
			"vm: {name: base, template: true, cloud_init: {storage: local-lvm, password: secret}}",
			"vm: {name: same, clone: base, cloud_init: {password: secret}}", "vm: {name: other, clone: base, cloud_init: {password: different}}"}},
		"a clone of a clone with a password": {given: []string{"vm: {name: old, cloud_init: {storage: local-lvm, password: secret}}"}, entries: []string{
			"vm: {name: copy, clone: old}", "vm: {name: new, clone: copy, cloud_init: {password: secret}}"}},
		"a linked clone of a guest that becomes a template": {given: []string{old}, entries: []string{"vm: {name: old, template: true}", "vm: {name: new, clone: old}"}},
		"a clone of a snapshot that is possible only after a move": {given: []string{"vm: {name: old, disks: {scsi0: {storage: nfs, size: 1G, format: raw}}}"}, entries: []string{
			"vm: {name: old, disks: {scsi0: {storage: local-lvm}}}", snapshotEntry, "vm: {name: new, clone: {source: old, snapname: base}}"}},
		"a backup that stops a guest which leaves HA": {given: []string{"vm: {name: old, ha: {}, state: started}"}, entries: []string{
			"vm: {name: old, ha: false}", "backup: {guest: old, storage: local, notes: base, mode: stop}"}},
		"a clone of a guest whose skipped rule is mended": {
			given:   []string{"vm: {name: old, vmid: 101, firewall: {aliases: {db: 192.0.2.5}, rules: [{type: out, action: DROP, dest: db}]}}"},
			byHand:  [][]string{{"DELETE", "/nodes/pve1/qemu/101/firewall/aliases/db"}},
			entries: []string{"vm: {name: old, firewall: {aliases: {db: 192.0.2.5}}}", "vm: {name: new, clone: old, firewall: {aliases: {db: 192.0.2.5}}}"}},
		"a snapshot that the end of a bind mount allows": {root: true,
			given:   []string{"container: {name: old, vmid: 101, state: started, mounts: {mp0: {volume: /srv, path: /a}}, " + newContainer + "}"},
			byHand:  [][]string{{"PUT", "/nodes/pve1/lxc/101/config", "mp0=local-lvm:1,mp=/a"}},
			entries: []string{"container: {name: old, state: stopped}", snapshotEntry}},
		"a linked clone of a new snapshot":       {entries: []string{old, snapshotEntry, "vm: {name: new, clone: {source: old, snapname: base, full: false}}"}},
		"a backup and a snapshot of a new guest": {entries: []string{old, backupEntry, snapshotEntry}},
		"a disk of a new guest under HA": {entries: []string{"vm: {name: web, ha: {}, state: started}",
			"disk: {guest: web, slot: sata0, storage: nfs, size: 1G, allow: [restart]}"}},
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
			for _, request := range c.Requests() {
				assert.NotContains(t, request.Path, "/0/", "PVE was asked about a guest that is not made yet")
			}
			applied, failures := converge(c, s.entries)
			require.Empty(t, failures)
			assert.Equal(t, outline(applied), outline(plans))
			again, _ := converge(c, s.entries)
			assert.False(t, slices.ContainsFunc(again, site.Outcome.Changes), "the second run")
		})
	}
}

func TestWhatAnEarlierEntryRulesOutIsRefusedFirst(t *testing.T) {
	tell(t, map[string]story{
		"a smaller disk": {
			entries: []string{"vm: {name: base, template: true, disks: {scsi0: 'local-lvm:2'}}", "vm: {name: web, clone: base, disks: {scsi0: {size: 1G}}}"},
			refused: "cannot shrink",
		},
		"a backup that stops a guest which joins HA": {
			given:   []string{"vm: {name: old, state: started}"},
			entries: []string{"vm: {name: old, ha: {}}", "backup: {guest: old, storage: local, notes: base, mode: stop}"}, refused: "as HA manages it",
		},
		"a volume that its lender makes on another node": {
			nodes: 2, refused: "is local to pve2",
			entries: []string{"vm: {name: old, node: pve2, disks: {scsi0: 'local-lvm:1'}}", "vm: {name: new, node: pve1, disks: {scsi0: {from: {guest: old, slot: scsi0}}}}"},
		},
		"a snapshot of a raw file, in a guest that changes otherwise": {
			given:   []string{"vm: {name: old, disks: {scsi0: {storage: nfs, size: 1G, format: raw}}}"},
			entries: []string{"vm: {name: old, cores: 2, disks: {scsi1: 'local-lvm:1'}}", snapshotEntry}, refused: "can have no snapshot",
		},
		"an alias that would make an inherited rule mix IP versions": {
			entries: []string{
				"vm: {name: old, firewall: {aliases: {aa: 192.0.2.5, bb: 192.0.2.6}, rules: [{type: out, action: DROP, source: aa, dest: bb}]}}",
				"vm: {name: new, clone: old, firewall: {aliases: {aa: '2001:db8::1'}}}"},
			refused: "mix IPv4 and IPv6",
		},
	})
}

func TestAPlanObjectsToALinkedCloneOfANewGuestOnlyWherePVEWouldFail(t *testing.T) {
	const linked = "vm: {name: new, clone: {source: old, full: false}}"
	for _, storageType := range pvesim.StorageTypes() {
		for name, entries := range map[string][]string{
			"a template":                 {"vm: {name: old, template: true, disks: {scsi0: 'local-lvm:1'}}", linked},
			"a template on two storages": {"vm: {name: old, template: true, disks: {scsi0: 'nfs:1', scsi1: 'local-lvm:1'}}", linked},
			"no template":                {old, linked},
		} {
			t.Run(name+" on "+storageType, func(t *testing.T) {
				t.Parallel()
				oneByOne := moduletest.New(t, pvesim.Options{Storage: storageType})
				oneByOne.Converge(moduletest.Parse(entries[0]))
				fails := oneByOne.Run(moduletest.Parse(linked), false).Failed()

				loaded, err := load(moduletest.New(t, pvesim.Options{Storage: storageType}), entries)
				require.NoError(t, err)
				plans, err := loaded.Plan(t.Context(), site.Options{Parallel: 1})
				require.NoError(t, err)
				objection := plans[1].Failure + strings.Join(plans[1].Warnings, "")
				assert.Equal(t, fails, objection != "", objection)
			})
		}
	}
}
