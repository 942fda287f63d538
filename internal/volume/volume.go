package volume

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// A Volume is what a config holds in one slot. The zero value is an empty slot.
type Volume struct {
	ID    pve.VolumeID
	Props pve.Props // all the rest, known to us or not
}

// Parse reads a drive or mount of a config.
func Parse(text string) (Volume, error) {
	props, err := pve.ParseProps(text, "volume")
	if err != nil {
		return Volume{}, err
	}
	v := Volume{ID: pve.VolumeID(cmp.Or(props["volume"], props["file"])), Props: props}
	delete(props, "volume")
	delete(props, "file")
	return v, nil
}

// Text writes the volume for a config.
func (v Volume) Text() (string, error) {
	return v.With("volume", string(v.ID)).Props.Format("volume")
}

// With returns a copy in which key has the value, or is gone if that is "".
func (v Volume) With(key, value string) Volume {
	props := pve.Props{}
	maps.Copy(props, v.Props)
	if props[key] = value; value == "" {
		delete(props, key)
	}
	return Volume{ID: v.ID, Props: props}
}

// Future stands for the volume that PVE will make on a storage, under a name of its choice.
func Future(storage string) pve.VolumeID { return pve.VolumeID(storage + ":" + option.Unknown) }

// FutureCloudInit stands for the cloud-init drive that PVE will make on a storage.
func FutureCloudInit(storage string) pve.VolumeID { return pve.VolumeID(storage + ":cloudinit") }

// Request asks PVE for a new volume.
func Request(storage string, size pve.Size) pve.VolumeID {
	return pve.VolumeID(storage + ":" + strconv.FormatFloat(float64(size)/float64(pve.GiB), 'f', -1, 64))
}

// Allocated returns the volume that PVE will make of a request, and any other as it is.
func (v Volume) Allocated() Volume {
	gib, err := strconv.ParseFloat(v.ID.Name(), 64)
	if err != nil || !v.ID.Valid() {
		return v
	}
	return Volume{ID: Future(v.Storage()), Props: v.Props}.With("size", pve.Size(gib*float64(pve.GiB)).String())
}

// IsFuture reports whether only the apply can know the volume's ID.
func (v Volume) IsFuture() bool {
	return strings.Contains(string(v.ID), option.Unknown) || v.ID.Name() == "cloudinit"
}

// Storage returns the volume's storage, or "" for a path or an empty drive.
func (v Volume) Storage() string {
	if storage, ok := strings.CutSuffix(string(v.ID), ":"+option.Unknown); ok {
		return storage
	}
	return v.ID.Storage()
}

// IsCD reports whether the slot is a CD drive, the cloud-init drive aside.
func (v Volume) IsCD() bool { return v.Props["media"] == "cdrom" && !v.ID.IsCloudInit() }

// IsPath reports whether the slot holds a folder or device of the node.
func (v Volume) IsPath() bool { return strings.HasPrefix(string(v.ID), "/") }

// OwnedBy reports whether the volume lives and dies with the given guest.
func (v Volume) OwnedBy(vmid int) bool {
	if v.IsFuture() {
		return v.Storage() != ""
	}
	return !v.IsCD() && v.ID.Owner() != 0 && v.ID.Owner() == vmid
}

// Size returns the size that the config notes. It is neither binding nor always there.
func (v Volume) Size() (pve.Size, bool) {
	size, err := pve.ParseSize(v.Props["size"], 1)
	return size, err == nil
}

// IsUnlimited reports whether the config notes a size of 0, which for a container's volume means no limit.
func (v Volume) IsUnlimited() bool {
	size, noted := v.Size()
	return noted && size == 0
}

// Format returns the volume's image format, or "" if only the apply can know it.
func (v Volume) Format() string {
	if v.IsFuture() {
		return v.Props["format"]
	}
	return v.ID.Format()
}

// IsISO reports whether id is `iso` content.
func IsISO(id pve.VolumeID) bool { return strings.HasPrefix(id.Name(), "iso/") }

// OVAOf returns the OVA that id names a disk of, or "".
func OVAOf(id pve.VolumeID) pve.VolumeID {
	if stem, _, isInside := strings.Cut(string(id), ".ova/"); isInside && strings.HasPrefix(id.Name(), "import/") {
		return pve.VolumeID(stem + ".ova")
	}
	return ""
}
