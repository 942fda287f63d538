package backup

import (
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/storage"
)

// InPlace reports whether a restore is to overwrite a guest of this node.
func InPlace(r *core.Request, kind *core.Kind) bool {
	return r.Params.Bool("force") && r.Local(kind, r.VMID()) != nil
}

// MayRestoreInPlace reports whether VM.Backup lets the caller do a restore for which others need VM.Allocate.
func MayRestoreInPlace(r *core.Request, kind *core.Kind) bool {
	return InPlace(r, kind) && r.Can(core.VMPath(r.VMID()), "VM.Backup")
}

// Reserve sets the lock "create" for a restore. With force, a guest that exists keeps the rest of its config for now.
func Reserve(r *core.Request, kind *core.Kind) error {
	vmid := r.VMID()
	if !r.Params.Bool("force") {
		return r.Reserve(kind, vmid, "create")
	}
	return r.LockedWithin(kind, vmid, 5*time.Second, func() error {
		if InPlace(r, kind) {
			return r.SetLock(kind, vmid, "create")
		}
		return r.Write(kind, vmid, core.NewConfig(map[string]string{"lock": "create"}))
	})
}

// RestoreFirewall replaces the VMID's firewall. An archive without one leaves what is there.
func RestoreFirewall(r *core.Request, archive storage.Archive) {
	if archive.Firewall != "" {
		r.SetFirewall(r.VMID(), archive.Firewall)
	}
}

// JoinPool puts the restored guest into the pool that the request names. Without one it stays where it was.
func JoinPool(r *core.Request) {
	if pool := r.Params["pool"]; pool != "" {
		r.Guest(r.VMID()).Pool = pool
	}
}
