package jobs

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// Faults that users of other tools have reported, as far as no other package has a test for them.

func task(format string, args ...any) moduletest.Task {
	return moduletest.Parse(fmt.Sprintf(format, args...))
}

const newContainer = `ostemplate: "` + moduletest.OSTemplate + `"`

func changedPaths(result moduletest.Result) lines {
	var paths lines
	changes, _ := result.At("diff.changes").([]any)
	for _, change := range changes {
		fields, _ := change.(map[string]any)
		paths = append(paths, moduletest.Result(fields).Text("path"))
	}
	return paths
}

func TestTheDiffNamesOneSlotOfMany(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	var disks, mounts lines
	for i := range 8 {
		disks = append(disks, fmt.Sprintf("{slot: scsi%d, storage: local-lvm, size: 1G}", i))
		mounts = append(mounts, fmt.Sprintf("{slot: mp%d, storage: local-lvm, size: 1G, path: /m%[1]d}", i))
	}
	vm := func() moduletest.Task { return task(`vm: {name: web, disks: [%s]}`, strings.Join(disks, ", ")) }
	container := func() moduletest.Task {
		return task(`container: {name: app, %s, rootfs: "nfs:1", mounts: [%s]}`, newContainer, strings.Join(mounts, ", "))
	}
	c.Converge(vm())
	c.Converge(container())

	disks[7], mounts[2] = "{slot: scsi7, state: absent}", strings.Replace(mounts[2], "/m2", "/moved", 1)
	result, _ := c.Converge(vm())
	assert.Regexp(t, `^(disks\.scsi7\S* ?)+$`, strings.Join(changedPaths(result), " "))
	result, _ = c.Converge(container())
	assert.Equal(t, lines{"mounts.mp2.path"}, changedPaths(result))
	assert.Len(t, c.Volumes(), 7+9)
}

func TestSizesInOtherUnitsAreNoChange(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.SetCapacity("local-lvm", 4<<40)
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "scsi0=local-lvm:1024", "scsi1=local-lvm:8")
	c.SetConfig(100, "scsi0", "local-lvm:vm-100-disk-0,size=1024G")
	c.Settled(task(`vm: {vmid: 100, disks: {scsi0: {size: 1T}, scsi1: {size: 8}}}`))
}

func TestAContainerGrowsInPlace(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Converge(task(`container: {name: app, state: started, %s, rootfs: "local-lvm:5", mounts: {mp0: "local-lvm:1,mp=/a"}}`, newContainer))
	before := take(c)
	_, writes := c.Converge(task(`container: {name: app, rootfs: {size: 10G}, mounts: {mp1: "local-lvm:1,mp=/b"}}`))
	assert.Equal(t, lines{editCT, "PUT lxc/N/resize"}, routes(writes))
	assert.Subset(t, contents(c), before.data)
	assert.Equal(t, 1, guest(c, "app").Starts)
}

func TestAContainersDescriptionIsDiffedByLine(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Converge(task(`container: {name: app, %s, rootfs: "nfs:1", description: "one\n\ntwo\n"}`, newContainer))
	result, _ := c.Converge(task(`container: {name: app, description: "one\n\nthree\n"}`))
	assert.Regexp(t, `- two\n\s*\+ three`, result.Text("diff.prepared"))
	assert.NotContains(t, result.Text("diff.prepared"), "- one")
}

func TestAClonesSlotKeepsItsVolume(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Converge(task(`vm: {name: base, template: true, disks: {scsi0: "local-lvm:8"}}`))
	const clone = `vm: {name: web, clone: base, cores: %d, disks: {scsi0: {storage: local-lvm, size: 8G}}}`
	c.Converge(task(clone, 1))
	before := take(c)
	_, writes := c.Converge(task(clone, 2))
	assert.Regexp(t, `^\[PUT qemu/\d+/config cores=2\]$`, fmt.Sprint(writes))
	keeps(t, c, before, "web", "scsi0")
}

func TestCreateOnlyInputsAreNotCompared(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=web", "scsi0=local-lvm:8")
	c.Do("POST", "/nodes/pve1/lxc", "vmid=200", "hostname=app", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1")
	c.Settled(task(`vm: {name: web, disks: {scsi0: {storage: local-lvm, import_from: "local:import/gone.qcow2"}}}`))
	c.Settled(task(`container: {name: app, ostemplate: "local:vztmpl/gone.tar.zst", password: another-one}`))
	c.Settled(task(`container: {name: app, clone: gone}`))
}

// At this time scale /cluster/resources keeps what it last heard for the whole test.
func TestStaleStatisticsMisleadNoTask(t *testing.T) {
	t.Parallel()
	for module, options := range (pairs{"vm": "cores: 1", "container": newContainer + `, rootfs: "nfs:1"`}) {
		c := moduletest.New(t, pvesim.Options{Nodes: 2, TimeScale: 100})
		c.Converge(task(`%s: {name: web, node: pve2, state: started, %s}`, module, options))
		c.SendStatistics()
		for _, state := range (lines{"stopped", "started"}) {
			_, writes := c.Converge(task(`%s: {name: web, state: %s}`, module, state))
			assert.Len(t, writes, 1)
			assert.Equal(t, state == "started", guest(c, "web").Running)
		}
		assert.Len(t, c.Guests(), 1)
	}
}

func TestFourClonesOfOneTemplateAtOnce(t *testing.T) {
	t.Parallel()
	for module, options := range (pairs{"vm": `disks: {scsi0: "local-lvm:1"}`, "container": newContainer + `, rootfs: "local-lvm:1"`}) {
		c := moduletest.New(t, pvesim.Options{})
		c.Converge(task(`%s: {name: base, template: true, %s}`, module, options))
		var refusals atomic.Int32
		c.Intercept(func(r pvesim.Request) pvesim.Fault {
			if strings.HasSuffix(r.Path, "/clone") && refusals.Add(1) <= 3 {
				return pvesim.LockTimeout
			}
			return pvesim.None
		})
		var forks sync.WaitGroup
		for i := range 4 {
			forks.Go(func() {
				result := moduletest.Run(t.Context(), c.Login, task(`%s: {name: web-%d, vmid: next, clone: {source: base, full: true}}`, module, i), false)
				assert.False(t, result.Failed(), result.Text("msg"))
			})
		}
		forks.Wait()
		require.Len(t, c.Guests(), 5)
		assert.Len(t, c.Volumes(), 5)
		for i := range 4 {
			guest(c, fmt.Sprint("web-", i))
		}
	}
}
