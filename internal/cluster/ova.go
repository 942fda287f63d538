package cluster

import (
	"context"
	"encoding/json"

	"idem.pve/pkg/pve"
)

// DisksIn is the disks that an OVA on a node describes, with their sizes. A size that it does not state is 0.
func DisksIn(node string, ova pve.VolumeID) Fact[map[pve.VolumeID]pve.Size] {
	path := pve.Path("nodes", node, "storage", ova.Storage(), "import-metadata")
	return Fact[map[pve.VolumeID]pve.Size]{path + " " + ova.Name(), Activity, func(ctx context.Context, r *Reader) (map[pve.VolumeID]pve.Size, error) {
		metadata, err := get[struct{ Disks map[string]json.RawMessage }](ctx, r.Client, path, pve.Params{"volume": ova.Name()})
		sizes := map[pve.VolumeID]pve.Size{}
		for _, raw := range metadata.Disks {
			var disk struct{ VolID, Size pve.Text }
			if json.Unmarshal(raw, &disk) == nil { // an EFI disk is listed as the number 1
				sizes[pve.VolumeID(disk.VolID)] = pve.Size(disk.Size.Int64())
			}
		}
		return sizes, err
	}}
}
