package pvesim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/storage"
)

const guestStorage = "local-lvm"

// guestStorages holds the parameters of POST /storage for each thing that local-lvm can be.
var guestStorages = map[string]map[string]string{
	"lvmthin":    {"type": "lvmthin", "vgname": "pve", "thinpool": "data"},
	"lvm":        {"type": "lvm", "vgname": "pve"},
	"lvm-shared": {"type": "lvm", "vgname": "pve", "shared": "1"},
	"lvm-qcow2":  {"type": "lvm", "vgname": "pve", "shared": "1", "snapshot-as-volume-chain": "1"},
	"zfspool":    {"type": "zfspool", "pool": "rpool/data", "sparse": "1"},
	"rbd":        {"type": "rbd", "pool": "guests"},
	"drbd":       {"type": "drbd", "resourcegroup": "guests"},
	"btrfs":      {"type": "btrfs", "path": "/var/lib/pve/local-btrfs"},
	"dir":        {"type": "dir", "path": "/srv/guests"},
}

// StorageTypes lists the values of Options.Storage. Most are PVE's names. lvm-shared is thick LVM that all nodes
// see, lvm-qcow2 is that with volume chains, which needs PVE 9, and drbd is LINSTOR's plugin.
func StorageTypes() []string { return slices.Sorted(maps.Keys(guestStorages)) }

// replaceGuestStorage keeps the ID local-lvm, so that the same tasks run on every type.
func (s *Sim) replaceGuestStorage(storageType string) error {
	if storageType == "" {
		return nil
	}
	params := maps.Clone(guestStorages[storageType])
	if params == nil {
		return fmt.Errorf("there is no storage type %s to simulate: choose one of %s", storageType, strings.Join(StorageTypes(), ", "))
	}
	params["storage"], params["content"] = guestStorage, "images,rootdir"
	if _, err := s.Call("DELETE", "/storage/"+guestStorage, nil); err != nil {
		return err
	}
	if _, err := s.Call("POST", "/storage", params); err != nil {
		return fmt.Errorf("PVE %s has no storage type %s: %w", s.cluster.Version, storageType, err)
	}
	return nil
}

// SampleOVA returns an appliance with one empty disk of that size in bytes. The disk's name ends in .qcow2.
func SampleOVA(name, disk string, size uint64) []byte { return storage.SampleOVA(name, disk, size) }
