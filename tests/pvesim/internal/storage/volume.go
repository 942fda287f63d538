package storage

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
)

// Volume is a guest's volume or a stored file, as it was when it was looked up.
type Volume struct {
	Ref
	Node    string // empty on shared storage
	Size    int64  // as rounded by the storage; for an image file, its virtual size
	Created time.Time
	// Data stands for the contents. A new volume gets a value never seen before; a copy, clone,
	// move or rename keeps it. If no volume has it any more, the data is lost.
	Data      string
	Snapshots []VolumeSnapshot // oldest first

	activeOn string // the node on which it is a block device now, which shows only for qcow2 on LVM
}

// A place is where a guest volume lies; a base shown in a volume ID is no part of it.
type place struct {
	node, storage, name string
}

func (s Storage) place(node string, ref Ref) place {
	return place{s.home(node), s.ID, s.volname(ref.Owner, ref.Name, "")}
}

func (v *Volume) copy() Volume {
	copied := *v
	copied.Snapshots = slices.Clone(v.Snapshots)
	return copied
}

// Volumes lists every guest volume of the cluster, by ID and node.
func (m *Manager) Volumes() []Volume {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []Volume
	for _, v := range m.volumes {
		all = append(all, v.copy())
	}
	slices.SortFunc(all, func(a, b Volume) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Node, b.Node)) })
	return all
}

// OwnedBy lists the IDs of the volumes that bear a VMID on the node's usable storages.
func (m *Manager) OwnedBy(node string, vmid int) []string {
	var ids []string
	for _, v := range m.Volumes() {
		if _, err := m.Enabled(node, v.Storage); err == nil && v.Owner == vmid && (v.Node == "" || v.Node == node) {
			ids = append(ids, v.ID)
		}
	}
	return ids
}

func (m *Manager) volumesOn(s Storage, node string) []*Volume {
	var found []*Volume
	for at, v := range m.volumes {
		if at.storage == s.ID && at.node == s.home(node) {
			found = append(found, v)
		}
	}
	return found
}

// Lookup returns a guest volume or a file, or the error that PVE gives on activating a missing one.
func (m *Manager) Lookup(node, volid string) (Volume, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, v, err := m.find(node, volid)
	if err != nil {
		return Volume{}, err
	}
	return v.copy(), nil
}

// Size is the real size of a volume, or the virtual size of an image file. It activates the volume, as PVE does before asking.
func (m *Manager) Size(node, volid string) (size int64, err error) {
	err = m.edit(node, volid, func(_ Storage, v *Volume) error {
		size, v.activeOn = v.Size, node
		return nil
	})
	return size, err
}

// Deactivate takes a volume's block device away, as the stop of its guest does. A missing volume is no error.
func (m *Manager) Deactivate(node, volid string) {
	_ = m.edit(node, volid, func(_ Storage, v *Volume) error {
		v.activeOn = ""
		return nil
	})
}

// hidesSize reports whether the node cannot read a volume's size, which qcow2 keeps inside the volume.
func (s Storage) hidesSize(node string, v *Volume) bool {
	return s.Type == "lvm" && v.Format == "qcow2" && v.activeOn != node
}

// locate reads a volume ID whose storage the node can use.
func (m *Manager) locate(node, volid string) (Storage, Ref, error) {
	s, ref, err := m.parse(volid)
	if err == nil {
		_, err = m.enabled(node, s.ID)
	}
	return s, ref, err
}

func (m *Manager) find(node, volid string) (Storage, *Volume, error) {
	s, ref, err := m.locate(node, volid)
	if err != nil {
		return s, nil, err
	}
	if ref.Content != "images" {
		v, err := m.fileVolume(s, node, ref)
		return s, v, err
	}
	v := m.volumes[s.place(node, ref)]
	if v == nil {
		return s, nil, s.errMissing(ref)
	}
	return s, v, nil
}

// Alloc makes an empty volume and returns its ID. An empty format or name is chosen by the storage.
// Like PVE's allocator it does not ask whether the storage is meant for guests: see Storage.Holds.
func (m *Manager) Alloc(node, storage string, owner int, format, name string, size int64) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v, err := m.alloc(node, storage, owner, format, name, size)
	if err != nil {
		return "", err
	}
	return v.ID, nil
}

func (m *Manager) alloc(node, storage string, owner int, format, name string, size int64) (*Volume, error) {
	s, err := m.enabled(node, storage)
	if err != nil {
		return nil, err
	}
	format = cmp.Or(format, s.DefaultFormat())
	if err := s.checkNew(owner, format, name); err != nil {
		return nil, err
	}
	if s.Type == "rbd" {
		format = "raw"
	}
	if name == "" {
		name = m.freeName(s, node, owner, format)
	}
	size = s.roundUp(format, size)
	switch {
	case s.Type == "btrfs" && format == "subvol" && size != 0:
		return nil, errors.New("btrfs quotas are currently not supported, use an unsized subvolume or a raw file")
	case s.Path != "" && format == "subvol" && size != 0:
		return nil, errors.New("storage does not support subvol quotas")
	case s.isLVM() && size == 0:
		return nil, core.Errorf("lvcreate '%s/%s' error:   Run `lvcreate --help' for more information.", s.Options["vgname"], name)
	}
	if err := m.reserve(s, node, name, size); err != nil {
		return nil, err
	}
	m.serial++
	v := &Volume{Size: size, Created: time.Now(), Data: fmt.Sprintf("data-%d", m.serial), activeOn: node}
	return v, m.put(s, node, v, owner, name, "")
}

func (m *Manager) reserve(s Storage, node, name string, size int64) error {
	if !s.thick() {
		return nil
	}
	if free := max(s.Total-m.used(s, node), 0); size > free {
		return s.errFull(name, free, size)
	}
	return nil
}

// put files a volume under a name that must be free, and takes it from where it was.
func (m *Manager) put(s Storage, node string, v *Volume, owner int, name, parent string) error {
	_, ref, err := m.parse(s.ID + ":" + s.volname(owner, name, parent))
	if err != nil {
		return err
	}
	if m.volumes[s.place(node, ref)] != nil {
		return s.errExists(ref)
	}
	maps.DeleteFunc(m.volumes, func(_ place, other *Volume) bool { return other == v })
	v.Ref, v.Node = ref, s.home(node)
	m.volumes[s.place(node, ref)] = v
	return nil
}

var diskNumber = regexp.MustCompile(`^(?:vm|base|subvol|basevol)-(\d+)-disk-(\d+)`)

// freeName has the lowest disk number that the owner does not use on the storage.
func (m *Manager) freeName(s Storage, node string, owner int, format string) string {
	if s.Type == "drbd" { // LINSTOR draws the digits at random; these repeat from run to run.
		return fmt.Sprintf("pm-%08x_%d", crc32.ChecksumIEEE(fmt.Append(nil, m.serial)), owner)
	}
	suffix := s.Extension(format)
	taken := map[int]bool{}
	for _, v := range m.volumesOn(s, node) {
		// Without subvolumes, PVE numbers the files of each format apart.
		counts := slices.Contains(s.Formats(), "subvol") || strings.HasSuffix(v.Name, suffix)
		if match := diskNumber.FindStringSubmatch(v.Name); match != nil && number(match[1]) == owner && counts {
			taken[number(match[2])] = true
		}
	}
	n := 0
	for taken[n] {
		n++
	}
	if format == "subvol" {
		return fmt.Sprintf("subvol-%d-disk-%d%s", owner, n, suffix)
	}
	return fmt.Sprintf("vm-%d-disk-%d%s", owner, n, suffix)
}

// Free destroys a volume or file, whoever uses it. Only plain LVM and RBD mind if it is gone already.
func (m *Manager) Free(node, volid string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ref, err := m.locate(node, volid)
	switch gone := m.volumes[s.place(node, ref)] == nil; {
	case err != nil:
		return err
	case ref.Content == "backup":
		return m.freeBackup(s, node, ref)
	case ref.Content != "images":
		if err := os.Remove(m.hostFile(s, node, ref)); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	case m.hasClones(s, node, ref):
		return fmt.Errorf("base volume '%s' is still in use by linked clones", ref.Volname)
	case gone && s.Type == "lvm":
		return fmt.Errorf("lvremove '%s/%s' error:   Failed to find logical volume \"%[1]s/%[2]s\"", s.Options["vgname"], ref.Name)
	case gone && s.Type == "rbd":
		return s.errMissing(ref)
	}
	delete(m.volumes, s.place(node, ref))
	return nil
}

// HasLinkedClones reports whether the volume is a base that others need. On thin LVM it never is.
func (m *Manager) HasLinkedClones(node, volid string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ref, err := m.parse(volid)
	return err == nil && m.hasClones(s, node, ref)
}

func (m *Manager) hasClones(s Storage, node string, ref Ref) bool {
	name := s.place(node, ref).name
	return ref.Base && slices.ContainsFunc(m.volumesOn(s, node), func(v *Volume) bool { return v.Parent == name })
}

// Resize sets a volume's size, rounded up. Refusing to shrink is the caller's job, as in PVE.
func (m *Manager) Resize(node, volid string, size int64) error {
	return m.edit(node, volid, func(s Storage, v *Volume) error {
		if s.Type == "btrfs" && v.Format == "subvol" {
			return errors.New("cannot resize subvolume - btrfs quotas are currently not supported")
		}
		if s.Path != "" && v.Format != "raw" && v.Format != "qcow2" {
			return errors.New("can't resize this image format")
		}
		size = s.roundUp(v.Format, size)
		if err := m.reserve(s, node, v.Name, size-v.Size); err != nil {
			return err
		}
		v.Size = size
		return nil
	})
}

// SetData stands for a guest writing to its volume.
func (m *Manager) SetData(node, volid, data string) error {
	return m.edit(node, volid, func(_ Storage, v *Volume) error {
		v.Data = data
		return nil
	})
}

func (m *Manager) edit(node, volid string, edit func(Storage, *Volume) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, v, err := m.find(node, volid)
	if err != nil {
		return err
	}
	return edit(s, v)
}
