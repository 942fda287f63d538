package cluster

import (
	"context"
	"errors"
	"strings"

	"idem.pve/pkg/pve"
)

// VolumeInfo is what a storage tells of one volume.
type VolumeInfo struct {
	Size pve.Size // for an image, that of the disk inside it
	Path string   // on the node
}

// Volume is what the storage on a node tells of a volume. Of one that exists but cannot be opened, as
// an inactive qcow2 volume on LVM, it tells nothing, and that is no error.
func Volume(node string, id pve.VolumeID) Fact[VolumeInfo] {
	path := pve.Path("nodes", node, "storage", id.Storage(), "content", string(id))
	live := Fact[VolumeInfo]{path, AboutVolume(id), func(ctx context.Context, r *Reader) (VolumeInfo, error) {
		info, err := get[struct{ Size, Path pve.Text }](ctx, r.Client, path, nil)
		if IsRefusal(err) && pve.KindOf(err) != pve.Denied {
			contents, _ := ContentsOf(node, id.Storage(), "").Read(ctx, r)
			if row, listed := contents[withoutBase(id)]; listed && row.Size != "0" { // PVE uses no empty file
				return VolumeInfo{}, nil
			}
		}
		return VolumeInfo{pve.Size(info.Size.Int64()), string(info.Path)}, err
	}}
	return withForecast(live, func(f Forecast, info VolumeInfo, err error) (VolumeInfo, error) {
		if f.storesFile(node, id) {
			return VolumeInfo{}, nil // the size of the disk inside an image shows only once it is stored
		}
		return info, err
	})
}

// A Content is one row of a storage's content listing.
type Content struct {
	VolID      pve.VolumeID
	VMID, Size pve.Text
}

// Contents are rows of a content listing, by the ID without a linked clone's base.
type Contents map[pve.VolumeID]Content

// ContentsOf is all that the login may see on a storage. A content type such as iso narrows it, and "" does not.
func ContentsOf(node, storage, content string) Fact[Contents] {
	path, query := pve.Path("nodes", node, "storage", storage, "content"), pve.Params{}
	if content != "" {
		query["content"] = content
	}
	return Fact[Contents]{path + " " + content, Activity, func(ctx context.Context, r *Reader) (Contents, error) {
		rows, err := get[[]Content](ctx, r.Client, path, query)
		contents := make(Contents, len(rows))
		for _, row := range rows {
			contents[withoutBase(row.VolID)] = row
		}
		return contents, err
	}}
}

// withoutBase returns the shorter of the two IDs that a linked clone's volume has.
func withoutBase(id pve.VolumeID) pve.VolumeID {
	if base := id.Base(); base != "" {
		return pve.VolumeID(id.Storage() + ":" + strings.TrimPrefix(id.Name(), base.Name()+"/"))
	}
	return id
}

// fileContent returns the content type that the ID of an ISO, container template or snippet starts with, or "".
func fileContent(id pve.VolumeID) string {
	switch folder, _, _ := strings.Cut(id.Name(), "/"); folder {
	case "iso", "vztmpl", "snippets":
		return folder
	}
	return ""
}

// Owner returns the VMID of the guest whose removal destroys a volume, or 0 if it has none.
// Where a storage plugin has names of its own, only the listing tells. sure is false if that lacks the volume.
func (a *Answers) Owner(node string, id pve.VolumeID) (vmid int, sure bool) {
	if id.Owner() != 0 || !id.Valid() || fileContent(id) != "" {
		return id.Owner(), true
	}
	if node == "" {
		return 0, false
	}
	contents, _ := ContentsOf(node, id.Storage(), "").Ask(a)
	row, listed := contents[id]
	return row.VMID.Int(), listed
}

// Lacks reports whether a file or volume is surely not to be had on a node.
func (a *Answers) Lacks(node string, id pve.VolumeID) bool {
	if a.forecast.storesFile(node, id) {
		return false
	}
	content := fileContent(id)
	contents, err := ContentsOf(node, id.Storage(), content).Ask(a)
	if _, listed := contents[withoutBase(id)]; listed || errors.Is(err, ErrUnanswered) || pve.KindOf(err) == pve.Denied {
		return false
	}
	if err != nil || content == "iso" || content == "vztmpl" {
		return true
	}
	// Without this privilege PVE lists no snippet, and only the volumes of some guests.
	if seesAll, _ := a.HasPrivilege("/storage/"+id.Storage(), "Datastore.Allocate"); !seesAll {
		return false
	}
	// Nor does it list a type of content that the storage has not enabled, though a guest can use that.
	_, err = Volume(node, id).Ask(a)
	return IsRefusal(err) && !errors.Is(err, ErrUnanswered)
}
