package site_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
	"idem.pve/internal/registry"
	"idem.pve/internal/site"
	"idem.pve/internal/spec"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A story is a site and what must come of it on a simulated cluster, in whichever order the entries stand.
type story struct {
	nodes   int
	root    bool
	given   []string   // tasks
	byHand  [][]string // requests after those tasks: method, path and parameters
	entries []string

	writes  []string          // the start of each write, in order
	config  map[string]string // a part of the value, by "VMID key"; "" means that the key is absent
	refused string            // a part of the message; nothing may be written
}

const (
	old       = "vm: {name: old, vmid: 101, disks: {scsi0: 'local-lvm:1', scsi1: 'local-lvm:2'}}"
	taker     = "vm: {name: new, vmid: 102, disks: {scsi1: {take_from: {guest: old, slot: scsi1}}}}"
	takerByID = "vm: {name: new, vmid: 102, disks: {scsi1: {take_from: {guest: 101, slot: scsi1}}}}"
	importer  = "vm: {name: new, vmid: 102, disks: {scsi1: {storage: local-lvm, import_from: 'local-lvm:vm-101-disk-1'}}}"
	cloner    = "vm: {name: new, vmid: 102, clone: {source: 101, full: true}}"
	borrower  = "vm: {name: user, vmid: 103, disks: {scsi1: {from: {guest: old, slot: scsi1}}}}"
	oldGone   = "vm: {name: old, state: absent}"
	slotGone  = "disk: {guest: old, slot: scsi1, state: absent}"
	oldISO    = "file: {storage: local, name: old.iso, content: one}"
	cd        = "vm: {name: cd, vmid: 104, disks: {ide2: {cdrom: 'local:iso/old.iso'}}}"
	isoGone   = "file: {storage: local, name: old.iso, state: absent}"
	pruner    = "vm: {name: old, disks: {scsi0: 'local-lvm:1'}, prune: [disks]}"

	create, take, clone = "POST qemu ", "POST qemu/101/move_disk", "POST qemu/101/clone"
	destroy, dropSlot   = "DELETE qemu/101", "POST qemu/101/config delete=scsi1"
)

func (s story) cluster(t *testing.T) *moduletest.Cluster {
	c := moduletest.New(t, pvesim.Options{Nodes: max(s.nodes, 1)})
	if s.root {
		c = c.AsRoot()
	}
	for _, task := range s.given {
		c.Converge(moduletest.Parse(task))
	}
	for _, request := range s.byHand {
		c.Do(request[0], request[1], request[2:]...)
	}
	c.SendStatistics()
	return c
}

func load(c *moduletest.Cluster, entries []string) (*site.Site, error) {
	specs, err := spec.Read(strings.NewReader("- "+strings.Join(entries, "\n- ")), "site.yml", ".", registry.Resources)
	require.NoError(c.T, err)
	return site.Load(specs, option.Input{Getenv: func(name string) string { return c.Login[name] }}, true)
}

// converge applies the entries one at a time, so that only their links can change their order.
func converge(c *moduletest.Cluster, entries []string) (outcomes []site.Outcome, failures string) {
	c.ResetRequests()
	s, err := load(c, entries)
	if err != nil {
		return nil, err.Error()
	}
	outcomes, err = s.Apply(c.T.Context(), site.Options{Parallel: 1})
	require.NoError(c.T, err)
	for _, outcome := range outcomes {
		failures += outcome.Failure
	}
	return outcomes, failures
}

func (s story) check(t *testing.T, entries []string) {
	c := s.cluster(t)
	_, failures := converge(c, entries)
	writes := c.Writes()
	if s.refused != "" {
		assert.Contains(t, failures, s.refused)
		assert.Empty(t, writes)
		return
	}
	require.Empty(t, failures, "after %q", writes)
	require.Len(t, writes, len(s.writes))
	for i, start := range s.writes {
		assert.True(t, strings.HasPrefix(writes[i], start), "write %d of %q is not %s", i, writes, start)
	}
	for at, part := range s.config {
		var vmid int
		var key string
		_, err := fmt.Sscan(at, &vmid, &key)
		require.NoError(t, err)
		assert.Contains(t, c.Config(vmid)[key], part, at)
		assert.Equal(t, part == "", c.Config(vmid)[key] == "", at)
	}
	_, failures = converge(c, entries)
	assert.Empty(t, failures, "the second run")
	assert.Empty(t, c.Writes(), "the second run")
}

func tell(t *testing.T, stories map[string]story) {
	t.Setenv("IDEM_PVE_CACHE_DIR", t.TempDir())
	for name, s := range stories {
		backward := slices.Clone(s.entries)
		slices.Reverse(backward)
		t.Run(name, func(t *testing.T) { s.check(t, s.entries) })
		t.Run(name+", backward", func(t *testing.T) { s.check(t, backward) })
	}
}

// rescues pair each way to need a volume with each way to lose it.
func rescues() map[string]story {
	stories := map[string]story{}
	for need, first := range map[string]story{
		"take by name": {entries: []string{taker}, writes: []string{create, take}},
		"take by VMID": {entries: []string{takerByID}, writes: []string{create, take}},
		"import":       {entries: []string{importer}, writes: []string{create}},
		"clone":        {entries: []string{cloner}, writes: []string{clone}},
	} {
		for loss, last := range map[string][2]string{
			"guest by name": {oldGone, destroy},
			"guest by VMID": {"vm: {vmid: 101, state: absent}", destroy},
			"disk by name":  {slotGone, dropSlot},
			"disk by VMID":  {"disk: {guest: 101, slot: scsi1, state: absent}", dropSlot},
			"slot":          {"vm: {name: old, disks: {scsi1: {state: absent}}}", dropSlot},
			"detach":        {"vm: {vmid: 101, disks: {scsi1: {state: detached}}}", dropSlot},
			"prune":         {pruner, dropSlot},
		} {
			s := story{given: []string{old}, entries: []string{first.entries[0], last[0]}, writes: slices.Clone(first.writes),
				config: map[string]string{"102 scsi1": "size=2G", "101 scsi1": ""}}
			if last[1] == destroy || !slices.Contains(s.writes, take) {
				s.writes = append(s.writes, last[1])
			}
			stories[need+" before "+loss] = s
		}
	}
	return stories
}

func TestARemovalWaitsForWhatNeedsIt(t *testing.T) { tell(t, rescues()) }

func TestARemovalIsSkippedIfWhatNeedsItFails(t *testing.T) {
	for name, s := range rescues() {
		t.Run(name, func(t *testing.T) {
			c := s.cluster(t)
			c.Intercept(func(r pvesim.Request) pvesim.Fault {
				if r.Method == http.MethodPost && (r.Params.Get("vmid") == "102" || r.Params.Get("newid") == "102") {
					return pvesim.FailTask
				}
				return pvesim.None
			})
			outcomes, _ := converge(c, []string{s.entries[1], s.entries[0], "vm: {name: other, vmid: 200}"})
			assert.Contains(t, outcomes[0].Skipped, "it waits for vm new")
			assert.Contains(t, c.Config(101)["scsi1"], "size=2G")
			assert.Equal(t, "other", c.Config(200)["name"])
		})
	}
}

func TestARemovalWaitsForItsUsers(t *testing.T) {
	swap := []string{"file: {storage: local, name: new.iso, content: two}", "vm: {name: cd, disks: {ide2: {cdrom: 'local:iso/new.iso'}}}", isoGone}
	letGo := "disk: {guest: 103, slot: scsi1, state: detached}"
	tell(t, map[string]story{
		"an ISO is swapped": {given: []string{oldISO, cd}, entries: swap, config: map[string]string{"104 ide2": "new.iso"},
			writes: []string{"POST storage/local/upload", "POST qemu/104/config", "DELETE storage/local/content"}},
		"an ISO goes with its guest": {given: []string{oldISO, cd}, entries: []string{"vm: {vmid: 104, state: absent}", isoGone},
			writes: []string{"DELETE qemu/104", "DELETE storage/local/content"}},
		"a borrower lets go of a slot": {given: []string{old, borrower}, entries: []string{letGo, slotGone},
			writes: []string{"POST qemu/103/config delete=scsi1", dropSlot}, config: map[string]string{"103 scsi1": "", "101 scsi1": ""}},
		"a borrower lets go before a take": {given: []string{old, borrower}, entries: []string{letGo, taker},
			writes: []string{"POST qemu/103/config delete=scsi1", create, take}, config: map[string]string{"102 scsi1": "size=2G"}},
		"a borrower goes with the owner": {given: []string{old, borrower}, entries: []string{"vm: {name: user, state: absent}", oldGone},
			writes: []string{"DELETE qemu/103", destroy}},
		"an image that is named by its path": {root: true, given: []string{"vm: {name: old, vmid: 101, disks: {scsi1: {storage: nfs, size: 1G, format: raw}}}"},
			entries: []string{"vm: {name: new, vmid: 102, disks: {scsi1: {storage: local-lvm, import_from: /mnt/pve/nfs/images/101/vm-101-disk-0.raw}}}", oldGone},
			writes:  []string{create, destroy}, config: map[string]string{"102 scsi1": "size=1G"}},
		"a user stays": {given: []string{oldISO, cd}, entries: []string{cd, isoGone, "vm: {name: other}"}, refused: "break_mounts"},
	})
}

func TestEntriesFindEachOtherByAnyName(t *testing.T) {
	tell(t, map[string]story{
		"a clone waits for its source's disks": {
			entries: []string{"vm: {name: tpl, vmid: 101, template: true}", "disk: {guest: tpl, slot: scsi0, storage: local-lvm, size: 1G}", cloner},
			writes:  []string{create, "POST qemu/101/template", "POST qemu/101/config scsi0=", clone}, config: map[string]string{"102 scsi0": "size=1G"}},
		"a clone waits for its source's changes": {given: []string{old}, entries: []string{"vm: {name: old, cores: 3}", cloner},
			writes: []string{"PUT qemu/101/config cores=3", clone}, config: map[string]string{"102 cores": "3"}},
		"a clone precedes a take": {given: []string{old}, entries: []string{"vm: {name: copy, vmid: 105, clone: {source: old}}", takerByID},
			writes: []string{clone, create, take}, config: map[string]string{"105 scsi1": "size=2G", "102 scsi1": "size=2G"}},
		"a disk entry takes for a new guest": {given: []string{old}, writes: []string{create, take, destroy}, config: map[string]string{"102 scsi1": "size=2G"},
			entries: []string{"disk: {guest: new, slot: scsi1, take_from: {guest: 101, slot: scsi1}}", "vm: {name: new, vmid: 102}", oldGone}},
		"a container waits for an appliance": {
			entries: []string{"file: {storage: local, appliance: debian-13-standard}",
				"container: {name: c, vmid: 101, rootfs: 'local-lvm:1', ostemplate: 'local:vztmpl/debian-13-standard_13.1-2_amd64.tar.zst'}"},
			writes: []string{"POST ", "POST lxc "}, config: map[string]string{"101 hostname": "c"}},
		"guests that borrow from each other": {
			given: []string{old, "vm: {name: b, vmid: 103, disks: {scsi0: 'local-lvm:1', scsi2: {volume: 'local-lvm:vm-101-disk-1'}}}",
				"disk: {guest: old, slot: scsi2, volume: 'local-lvm:vm-103-disk-0'}"},
			entries: []string{"vm: {name: b, disks: {scsi2: {volume: 'local-lvm:vm-101-disk-1'}}}",
				"vm: {name: old, cores: 3, disks: {scsi2: {volume: 'local-lvm:vm-103-disk-0'}}}"},
			writes: []string{"PUT qemu/101/config cores=3"}},
	})
}

func TestEntriesThatFightAreRefused(t *testing.T) {
	const twins, data = "manages the same thing", "disk: {guest: %s, slot: scsi2, storage: local-lvm, size: 1G}"
	stories := map[string]story{
		"a slot by name and by VMID": {given: []string{old}, refused: twins,
			entries: []string{"vm: {vmid: 101, disks: {scsi1: {size: 2G}}}", slotGone}},
		"a file on a shared storage": {nodes: 2, refused: twins, entries: []string{
			"file: {storage: nfs, node: pve1, name: a.iso, content: one}", "file: {storage: nfs, node: pve2, name: a.iso, content: two}"}},
		"a clone of a guest that changes and loses a volume": {given: []string{old}, refused: "leave that removal to a run of its own",
			entries: []string{"vm: {name: old, cores: 3, disks: {scsi1: {state: absent}}}", cloner}},
		"two takes of one volume": {given: []string{old}, refused: "is in a cycle",
			entries: []string{taker, "vm: {name: rival, disks: {scsi1: {take_from: {guest: 101, slot: scsi1}}}}"}},
		"a detached volume would be destroyed as unused": {given: []string{old}, refused: "give that one its `volume`",
			entries: []string{"disk: {guest: old, slot: scsi1, state: detached}", "disk: {guest: 101, slot: unused0, state: absent}"}},
		"a handover of a slot that the site is yet to fill": {refused: "would fill it anew",
			entries: []string{taker, "vm: {name: old, disks: {scsi1: 'local-lvm:2'}}"}},
		"a VMID is reused": {given: []string{old}, refused: "remove it in a run of its own",
			entries: []string{"vm: {vmid: 101, state: absent}", "vm: {name: new, vmid: 101}"}},
		"a name is reused": {given: []string{old}, refused: "remove it in a run of its own",
			entries: []string{"vm: {vmid: 101, state: absent}", "vm: {name: old}"}},
	}
	for _, ref := range []string{"old", "101"} {
		stories["prune, and a disk of "+ref] = story{given: []string{old}, entries: []string{pruner, fmt.Sprintf(data, ref)}, refused: "`prune` would detach it"}
		stories["a handover of a slot that is still listed by "+ref] = story{given: []string{old},
			entries: []string{taker, "disk: {guest: " + ref + ", slot: scsi1, storage: local-lvm, size: 2G}"}, refused: "would fill it anew"}
		stories["absent, and a disk of "+ref] = story{given: []string{old}, entries: []string{oldGone, fmt.Sprintf(data, ref)}, refused: "give it `state: absent`"}
	}
	tell(t, stories)
}

func TestAHandoverLeavesANamesakesSlotListed(t *testing.T) {
	namesake := "vm: {name: old, vmid: 201, node: pve2, disks: {scsi1: 'local-lvm:2'}}"
	given := []string{"vm: {name: old, vmid: 101, node: pve1, disks: {scsi1: 'local-lvm:2'}}", namesake, "vm: {name: new, vmid: 102, node: pve1}"}
	story{nodes: 2, given: given, writes: []string{take}}.check(t, []string{namesake, taker})
}

func TestAFileOnEachNodeIsNoTwin(t *testing.T) {
	t.Setenv("IDEM_PVE_CACHE_DIR", t.TempDir())
	entries := []string{"file: {storage: local, node: pve1, name: a.iso, content: one}", "file: {storage: local, node: pve2, name: a.iso, content: two}"}
	story{nodes: 2, writes: []string{"POST storage/local/upload", "POST /nodes/pve2/storage/local/upload"}}.check(t, entries)
}

func TestWhatIsRemovedMayBeReused(t *testing.T) {
	t.Run("its name", func(t *testing.T) {
		story{given: []string{old}, writes: []string{create, take, destroy}, config: map[string]string{"102 scsi1": "size=2G", "102 name": "old"}}.
			check(t, []string{"vm: {vmid: 101, state: absent}", strings.Replace(takerByID, "new", "old", 1)})
	})
	t.Run("its VMID", func(t *testing.T) {
		story{given: []string{"vm: {name: old, vmid: 100}"}, writes: []string{"DELETE qemu/100", create}, config: map[string]string{"100 name": "new"}}.
			check(t, []string{"vm: {name: old, vmid: 100, state: absent}", "vm: {name: new, vmid: next}"})
	})
	t.Run("a VMID that was free at the start", func(t *testing.T) {
		c, entries := story{}.cluster(t), []string{"vm: {name: new, vmid: next}", "vm: {vmid: 100, state: absent}"}
		_, failures := converge(c, entries)
		assert.Empty(t, failures)
		_, failures = converge(c, entries)
		assert.Contains(t, failures, "one of them removes it")
		assert.Equal(t, "new", c.Config(100)["name"])
	})
}
