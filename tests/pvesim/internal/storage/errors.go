package storage

import (
	"fmt"

	"idem.pve/tests/pvesim/internal/core"
)

// dieAt is a Perl error without a final newline, to which Perl adds its place.
func dieAt(text, source string) error {
	return core.Errorf("%s at /usr/share/perl5/PVE/Storage/%s.", text, source)
}

func (s Storage) errExists(ref Ref) error {
	switch s.Type {
	case "lvm", "lvmthin":
		return fmt.Errorf("lvcreate '%s/%s' error:   Logical Volume \"%[2]s\" already exists in volume group \"%[1]s\"", s.Options["vgname"], ref.Name)
	case "zfspool":
		return fmt.Errorf("zfs error: cannot create '%s/%s': dataset already exists", s.Options["pool"], ref.Name)
	case "rbd":
		return fmt.Errorf("rbd create '%s' error: rbd: create error: (17) File exists", ref.Name)
	case "drbd":
		return fmt.Errorf("volume '%s' already exists", drbdResource(ref.Name))
	}
	return fmt.Errorf("disk image '%s' already exists", s.nodePath(ref))
}

func (s Storage) errMissing(ref Ref) error {
	switch s.Type {
	case "lvm", "lvmthin":
		return fmt.Errorf("no such logical volume %s/%s", s.Options["vgname"], ref.Name)
	case "zfspool":
		return fmt.Errorf("zfs error: cannot open '%s/%s': dataset does not exist", s.Options["pool"], ref.Name)
	case "rbd":
		return fmt.Errorf("rbd error: rbd: error opening image %s: (2) No such file or directory", ref.Name)
	}
	return fmt.Errorf("volume '%s' does not exist", ref.ID)
}

func (s Storage) errFull(name string, free, size int64) error {
	if s.Type == "zfspool" {
		return fmt.Errorf("zfs error: cannot create '%s/%s': out of space", s.Options["pool"], name)
	}
	return fmt.Errorf("not enough free space (%d < %d)", free, size/KiB)
}
