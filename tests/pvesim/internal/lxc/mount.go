package lxc

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// A mount is a parsed rootfs, mpN or unusedN.
type mount struct {
	key string
	schema.Values
}

func parseMount(key, text string) (mount, error) {
	keys := map[string]schema.Object{"rootfs": rootfsKeys, "mp": mountKeys, "unused": unusedKeys}[family(key)]
	if text == "" {
		// An empty slot fails validation, and PVE passes that on as it is.
		_, problems := keys.Validate(schema.V92, nil)
		return mount{}, &core.Error{Status: http.StatusInternalServerError, Message: "format error", Problems: problems}
	}
	values, err := keys.Split(schema.V92, text)
	return mount{key, values}, err
}

// mounts returns a section's rootfs and mpN in PVE's order.
func mounts(section schema.Values) []mount { return mountsAt(section, mountSlots) }

// mountsAndUnused is mounts followed by unusedN.
func mountsAndUnused(section schema.Values) []mount { return mountsAt(section, volumeSlots) }

func mountsAt(section schema.Values, keys []string) []mount {
	var found []mount
	for _, key := range keys {
		if section.Has(key) {
			if m, err := parseMount(key, section[key]); err == nil {
				found = append(found, m)
			}
		}
	}
	return found
}

func (m mount) volid() string { return m.Values["volume"] }

func (m mount) String() string { return mountKeys.Print(m.Values) }

func (m mount) setSize(size int64) { m.Values["size"] = strconv.FormatInt(size, 10) }

// kind is volume, bind or device.
func (m mount) kind() string {
	switch {
	case strings.HasPrefix(m.volid(), "/dev/"):
		return "device"
	case strings.HasPrefix(m.volid(), "/"):
		return "bind"
	}
	return "volume"
}

func (m mount) isVolume() bool { return m.kind() == "volume" }

func (m mount) storageID() (string, error) {
	id, _, ok := storage.Split(m.volid())
	if !ok {
		return "", core.Errorf("unable to parse volume ID '%s'", m.volid())
	}
	return id, nil
}

var newDisk = regexp.MustCompile(`^([^:\s]+):(\d+(?:\.\d+)?)$`)

// request reads STORAGE:GIB, which asks for a new volume. The size is rounded down to MiB.
func (m mount) request() (storageID string, size int64, ok bool) {
	match := newDisk.FindStringSubmatch(m.volid())
	if match == nil {
		return "", 0, false
	}
	gib, _ := strconv.ParseFloat(match[2], 64)
	return match[1], int64(gib*1024) * storage.MiB, true
}

func uses(section schema.Values, volid string) bool {
	return slices.ContainsFunc(mounts(section), func(m mount) bool { return m.isVolume() && m.volid() == volid })
}

func inSnapshot(conf *core.Config, volid string) bool {
	for _, snapshot := range conf.Snapshots {
		if uses(snapshot, volid) {
			return true
		}
	}
	return false
}

func inUse(conf *core.Config, volid string) bool {
	return uses(conf.Values, volid) || uses(conf.Pending, volid) || inSnapshot(conf, volid)
}

// formatFor is the format of a container's new volume.
func (a api) formatFor(storageID string, size int64) (string, error) {
	s, err := a.disks.Config(storageID)
	switch {
	case err != nil:
		return "", err
	case s.Type == "zfspool", s.Holds("rootdir") && s.Path != "" && size == 0:
		return "subvol", nil
	case s.Holds("rootdir"):
		return "raw", nil
	}
	return "", core.Errorf("content type 'rootdir' is not available or configured on storage '%s'", storageID)
}

// allocate makes the volume that a mount asks for, if it does, and puts its ID and size in the mount.
func (a api) allocate(r *core.Request, vmid int, m mount) (allocated bool, err error) {
	storageID, size, ok := m.request()
	if !ok {
		return false, nil
	}
	format, err := a.formatFor(storageID, size)
	if err != nil {
		return false, err
	}
	volid, err := a.disks.Alloc(r.Node.Name, storageID, vmid, format, "", size)
	if err != nil {
		return false, err
	}
	m.Values["volume"] = volid
	m.setSize(size)
	return true, nil
}

// copyVolume copies a mount's volume for a container and points the mount at the copy.
func (a api) copyVolume(r *core.Request, m mount, vmid int, storageID, snapshot string) error {
	if !m.isVolume() {
		return core.Errorf("cannot copy volumes of type %s", m.kind())
	}
	source, err := a.disks.Lookup(r.Node.Name, m.volid())
	if err != nil {
		return err
	}
	to := storage.Target{Storage: cmp.Or(storageID, source.Storage), Owner: vmid}
	if to.Format, err = a.formatFor(to.Storage, source.Size); err != nil {
		return err
	}
	volid, err := a.disks.Copy(r.Node.Name, m.volid(), snapshot, to)
	if err != nil {
		return err
	}
	if err := r.Work(); err != nil {
		a.freeAll(r, volid)
		return err
	}
	m.Values["volume"] = volid
	m.setSize(source.Size)
	return nil
}

// activate fails if a volume of the section is missing.
func (a api) activate(r *core.Request, section schema.Values) error {
	for _, m := range mounts(section) {
		if _, _, ok := storage.Split(m.volid()); ok {
			if _, err := a.disks.Lookup(r.Node.Name, m.volid()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a api) freeAll(r *core.Request, volids ...string) {
	for _, volid := range volids {
		warn(r, a.disks.Free(r.Node.Name, volid))
	}
}

// freeIfOwned destroys a mount's volume if its name bears the container's VMID, whoever else uses it.
func (a api) freeIfOwned(r *core.Request, vmid int, m mount) error {
	if !m.isVolume() {
		return nil
	}
	ref, err := a.disks.Parse(m.volid())
	if err != nil {
		return err
	}
	if ref.Owner != vmid {
		r.Logf("ignore deletion of '%s', CT %d isn't the owner!", m.volid(), vmid)
		return nil
	}
	return a.disks.Free(r.Node.Name, m.volid())
}

// hasFeature is the storage's answer, but for a linked clone on file storage: that would be qcow2.
func (a api) hasFeature(feature string, m mount, snapshot string) bool {
	id, _ := m.storageID()
	if s, err := a.disks.Config(id); err != nil || feature == "clone" && s.Path != "" && s.Type != "btrfs" {
		return false
	}
	return a.disks.HasFeature(feature, m.volid(), snapshot)
}

func (a api) allHaveFeature(feature string, section schema.Values, snapshot string) bool {
	return !slices.ContainsFunc(mounts(section), func(m mount) bool { return !a.hasFeature(feature, m, snapshot) })
}

// checkIDMap refuses entries that map the same ID twice, on either side.
func checkIDMap(idmap string) error {
	if idmap == "" || idmap == "passthrough" {
		return nil
	}
	number := func(text string) int {
		n, _ := strconv.Atoi(text)
		return n
	}
	for _, kind := range []string{"u", "g"} {
		for column, side := range []string{"container", "host"} {
			var entries [][]string
			for entry := range strings.SplitSeq(idmap, ";") {
				if fields := strings.Split(entry, ":"); fields[0] == kind {
					entries = append(entries, fields)
				}
			}
			start := func(entry []string) int { return number(entry[column+1]) }
			slices.SortStableFunc(entries, func(a, b []string) int { return start(a) - start(b) })
			for i := 1; i < len(entries); i++ {
				if previous, entry := entries[i-1], entries[i]; start(previous)+number(previous[3]) > start(entry) {
					return core.Errorf("invalid map entry '%s': %s %sid %d is also mapped by entry '%s'",
						strings.Join(entry, " "), side, kind, start(entry), strings.Join(previous, " "))
				}
			}
		}
	}
	return nil
}
