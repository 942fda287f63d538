package speed

import (
	"testing"
	"time"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestAnIdleSnapshotOrBackupReadsOnlyItsListBesides(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=web", "scsi0=local-lvm:1")
	c.AddSnapshot(100, "one")
	c.AddBackup(100, "local", time.Hour, "two")
	two := c.AddBackup(100, "local", 0, "two")
	const guest, backups = "/nodes/pve1/qemu/100/", "/nodes/pve1/storage/local/content"
	byVMID := trips{"/cluster/resources", guest + "pending " + guest + "status/current"}
	byName := trips{"/cluster/resources /nodes/localhost/qemu /nodes/localhost/lxc", guest + "pending"}
	requireTrips(t, c, moduletest.Parse("snapshot: {guest: 100, name: one}"), append(byVMID, guest+"snapshot"))
	requireTrips(t, c, moduletest.Parse("snapshot: {guest: web, name: one}"), append(byName, guest+"snapshot"))
	requireTrips(t, c, moduletest.Parse("backup: {guest: web, storage: local, max_age: 1d}"), append(byName, backups))
	requireTrips(t, c, moduletest.Parse("backup: {guest: 100, storage: local, notes: two, keep: 2}"), append(byVMID, backups, backups+"/"+two))
}
