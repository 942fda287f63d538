// Package lxc simulates PVE's container API. Handlers check in PVE's order and fail with its texts.
//
// A node is taken to have every directory that a bind mount names, and the usual devices, unless the path is a missing volume's.
package lxc

import (
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

const guestPath = "/nodes/{node}/lxc/{vmid}"

var (
	snapshotName = schema.Format("pve-configid").MaxLen(40)
	storageID    = schema.Format("pve-storage-id")
	bandwidth    = schema.Number().Min(0)
)

// api holds the handlers. Their state is in the cluster and the storages.
type api struct {
	disks *storage.Manager
}

// Register adds the container routes to a cluster.
func Register(c *core.Cluster, disks *storage.Manager) {
	a := api{disks}
	c.ReportStatus(core.CT, status)
	a.registerStatus(c)
	a.registerCreate(c)
	a.registerConfig(c)
	a.registerPower(c)
	a.registerVolumes(c)
	a.registerClone(c)
	a.registerSnapshots(c)
	a.registerMigrate(c)
}

func needs(privs ...string) func(*core.Request) error { return core.Needs("/vms/{vmid}", privs...) }

// loadUnlocked loads a config that has no lock key.
func loadUnlocked(r *core.Request, vmid int) (*core.Config, error) {
	conf, err := r.Load(core.CT, vmid)
	if err != nil {
		return nil, err
	}
	return conf, conf.CheckLock(core.CT)
}

// forkLocked starts a task on the request's container that holds its flock throughout.
func forkLocked(r *core.Request, taskType string, work func(r *core.Request) error) (string, error) {
	return r.Fork(taskType, r.Params["vmid"], func(r *core.Request) error {
		return r.Locked(core.CT, r.VMID(), func() error { return work(r) })
	})
}

// warn logs an error that PVE only warns of, which does not show in the task's status.
func warn(r *core.Request, err error) {
	if err != nil {
		r.Logf("%v", err)
	}
}

// dropConfig undoes a reservation. Unlike a destroy, it leaves the VMID's ACLs.
func dropConfig(r *core.Request, vmid int) {
	acl, had := r.Access.ACL[core.VMPath(vmid)]
	r.Remove(vmid, false)
	if had {
		r.Access.ACL[core.VMPath(vmid)] = acl
	}
}
