package volume

import (
	"cmp"
	"strconv"
	"strings"

	"idem.pve/pkg/pve"
)

// rewrite turns a drive or mount in PVE's syntax into our fields. PVE packs a request (local-lvm:32),
// an attachment, a CD and a cloud-init drive into one value, and we keep them apart.
func rewrite(props pve.Props) {
	id := pve.VolumeID(cmp.Or(props["volume"], props["file"]))
	if id == "" {
		return
	}
	delete(props, "volume")
	delete(props, "file")
	media := strings.ToLower(props["media"])
	if media == "cdrom" || media == "disk" { // any other stays, to be refused
		delete(props, "media")
	}
	props["pasted"] = "1"
	if _, err := strconv.Atoi(props["size"]); err == nil {
		props["size"] += "B" // PVE's bare sizes are bytes, ours GiB
	}
	switch {
	case id.IsCloudInit():
		props["cloudinit"] = id.Storage()
		delete(props, "size")
	case media == "cdrom" || media == "" && (id == "none" || id == "cdrom" || IsISO(id)):
		props["cdrom"] = string(id)
		delete(props, "size")
		if media == "" {
			props["may_be_disk"] = "1"
		}
	case isRequest(id):
		props["storage"] = id.Storage()
		if id.Name() != "0" || props["import-from"]+props["import_from"] == "" {
			props["size"] = id.Name()
		}
	default:
		props["volume"] = string(id)
	}
}

// isRequest reports whether id is STORAGE:SIZE, which makes PVE allocate a volume each time it is sent.
func isRequest(id pve.VolumeID) bool {
	_, err := pve.ParseSize(id.Name(), pve.GiB)
	return id.Valid() && err == nil
}
