package guests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

// A routeGuest is a guest with the VMID $ID and its volumes on local-lvm.
type routeGuest struct {
	given    lines
	onlyOn   lines // the types of storage that can hold it, if not all
	notMoved bool  // it runs or has snapshots, so a migration to a third party's storage is left for PVE to judge
}

var (
	routeGuests = map[string]routeGuest{
		"raw":       {given: lines{"vm $ID scsi0=local-lvm:2.2,format=raw efidisk0=local-lvm:1,format=raw"}},
		"qcow2":     {given: lines{"vm $ID scsi0=local-lvm:1,format=qcow2"}, onlyOn: lines{"dir", "lvm-qcow2"}},
		"running":   {given: lines{"vm $ID scsi0=local-lvm:1 ide2=local-lvm:cloudinit,format=raw start=1"}, notMoved: true},
		"container": {given: lines{"ct $ID rootfs=local-lvm:2.2"}},
		"unlimited": {given: lines{"ct $ID rootfs=local-lvm:0"}, onlyOn: lines{"dir", "btrfs", "zfspool"}},
		"snapshot": {
			given:  lines{"vm $ID scsi0=local-lvm:1", "POST qemu/$ID/snapshot snapname=good"},
			onlyOn: lines{"btrfs", "drbd", "lvm-qcow2", "lvmthin", "rbd", "zfspool"}, notMoved: true,
		},
		"container snapshot": {
			given:  lines{"ct $ID", "POST lxc/$ID/snapshot snapname=good"},
			onlyOn: lines{"btrfs", "drbd", "lvmthin", "rbd", "zfspool"}, notMoved: true,
		},
	}
	// routeTargets are the parameters of the storage that a task names.
	routeTargets = pairs{
		"lvmthin": "type=lvmthin vgname=two thinpool=data", "lvm": "type=lvm vgname=two", "lvm-qcow2": "type=lvm vgname=two snapshot-as-volume-chain=1",
		"zfspool": "type=zfspool pool=two", "dir": "type=dir path=/srv/two", "btrfs": "type=btrfs path=/srv/two",
		"rbd": "type=rbd pool=two", "drbd": "type=drbd resourcegroup=two",
	}
)

func TestEveryRouteBetweenStoragesWorksOrIsRefusedFirst(t *testing.T) {
	t.Parallel()
	for _, from := range pvesim.StorageTypes() {
		for to := range routeTargets {
			for kind, guest := range routeGuests {
				for _, way := range (lines{"move", "migrate", "clone"}) {
					name := fmt.Sprintf("%s/%s from %s to %s", way, kind, from, to)
					isPossible := guest.onlyOn == nil || slices.Contains(guest.onlyOn, from)
					if isLeftToPVE := way == "migrate" && to == "drbd" && guest.notMoved; isPossible && !isLeftToPVE && tier.OneIn(25, name) {
						t.Run(name, func(t *testing.T) { checkRoute(t, guest, way, from, to) })
					}
				}
			}
		}
	}
}

func checkRoute(t *testing.T, guest routeGuest, way, from, to string) {
	t.Helper()
	t.Parallel()
	id, target := "100", "POST /storage storage=two content=images,rootdir "+routeTargets[to]
	if way == "clone" {
		id, target = "900", target+" nodes=pve2"
	}
	c := cluster(t, pvesim.Options{Nodes: 2, Storage: from}, target)
	for _, line := range guest.given {
		prepare(c, strings.ReplaceAll(line, "$ID", id))
	}
	module, slot, path, byHand := "vm", "scsi0", "qemu", pairs{"target": "pve2", "targetstorage": "two", "online": "1", "with-local-disks": "1"}
	if strings.HasPrefix(guest.given[0], "ct") {
		module, slot, path, byHand = "container", "rootfs", "lxc", pairs{"target": "pve2", "target-storage": "two"}
	}
	asked := task(pairs{
		"move":    `disk: {guest: 100, slot: ` + slot + `, storage: two}`,
		"migrate": module + `: {vmid: 100, allow: [restart], node: pve2, migrate: {target_storage: two}}`,
		"clone":   module + `: {vmid: 100, node: pve2, clone: {source: 900, full: true, storage: two}}`,
	}[way])
	if preview := c.Run(asked, true); preview.Failed() {
		c.Refused(asked, false, preview.Text("msg"))
		if way == "migrate" {
			_, err := c.Call("POST", "/nodes/pve1/"+path+"/100/migrate", byHand)
			assert.Error(t, err, "PVE allows what was refused: %s", preview.Text("msg"))
		}
		return
	}
	before := c.Volumes()
	c.Converge(asked)
	after := c.Volumes()
	at := slices.IndexFunc(after, func(v pvesim.Volume) bool { return strings.HasPrefix(c.Config(100)[slot], v.ID+",") })
	require.GreaterOrEqual(t, at, 0, "the volume of %s exists", slot)
	assert.True(t, slices.ContainsFunc(before, func(v pvesim.Volume) bool { return v.Data == after[at].Data }), "the data has come along")
	if staysShared := way == "migrate" && before[0].Node == ""; !staysShared {
		assert.Regexp(t, "^two:", after[at].ID)
	}
}
