package jobs

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/examples"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

var (
	withoutLinkedClones       = lines{"drbd", "lvm", "lvm-shared", "lvm-qcow2"}
	withoutContainerSnapshots = lines{"dir", "lvm", "lvm-shared", "lvm-qcow2"}
	sharedStorages            = lines{"drbd", "lvm-shared", "lvm-qcow2", "rbd"}
)

func TestJobsOnEveryTypeOfStorage(t *testing.T) {
	run, wait := wide(t)
	defer wait()
	for _, p := range examples.Jobs() {
		for _, storage := range pvesim.StorageTypes() {
			switch name := p.Name + "/" + storage; {
			case !tier.OneIn(8, name):
			case p.Job() == "03-first-boot" && slices.Contains(withoutLinkedClones, storage):
				if p.Name != "03-first-boot/edited" { // which follows a stage that is refused
					run(name, func(t *testing.T) { checkLinkedCloneIsRefused(t, p, storage) })
				}
			case p.Job() == "11-upgrade" && slices.Contains(withoutContainerSnapshots, storage):
				if p.Name == "11-upgrade" {
					run(name, func(t *testing.T) { checkNoUpgradeWithoutSnapshot(t, p, storage) })
				}
			case name == "02-fleet/own-template/lvm-qcow2":
				run(name, func(t *testing.T) { checkFaultOfPVEIsForetold(t, p, storage) })
			default:
				run(name, func(t *testing.T) { checkStageOn(t, p, storage) })
			}
		}
	}
}

// checkStageOn holds a stage to those of its expectations that do not depend on how a storage names volumes.
func checkStageOn(t *testing.T, p examples.Playbook, storage string) {
	t.Helper()
	want := expectations[p.Name]
	if p.Job() == "02-fleet" && slices.Contains(sharedStorages, storage) { // PVE clones straight onto the other node
		want.writes = slices.DeleteFunc(slices.Clone(want.writes), func(write string) bool { return write == "POST qemu/N/migrate" })
	}
	c := p.Cluster(t, pvesim.Options{Storage: storage})
	before := take(c)
	_, apply := converge(t, c, p)
	assert.Equal(t, want.writes, routes(apply.writes), "writes")
	assertWarnsOnlyOfPending(t, apply.all("warnings"))
	assert.ElementsMatch(t, want.guests, summaries(c))
	assert.Len(t, c.Volumes(), want.volumes)
	if !want.destroys {
		assert.Subset(t, contents(c), before.data, "the data of every volume is still there")
	}
}

func checkLinkedCloneIsRefused(t *testing.T, p examples.Playbook, storage string) {
	t.Helper()
	apply := playOnce(p.Cluster(t, pvesim.Options{Storage: storage}), p, false)
	assert.ErrorContains(t, apply.err, "say `full: true`")
	assert.NotContains(t, routes(apply.writes), cloneVM)
}

// checkFaultOfPVEIsForetold is for a hand-made template whose cloud-init drive is qcow2 on LVM, which PVE fails to copy.
func checkFaultOfPVEIsForetold(t *testing.T, p examples.Playbook, storage string) {
	t.Helper()
	c := p.Cluster(t, pvesim.Options{Storage: storage})
	before := take(c)
	assert.Contains(t, fmt.Sprint(playOnce(c, p, true).all("warnings")), "fails to copy a cloud-init drive")
	assert.ErrorContains(t, playOnce(c, p, false).err, "does not match requested format")
	assert.Equal(t, before, take(c))
}
