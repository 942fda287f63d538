package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// volumePattern is the ID of an archive, or of a backup on Proxmox Backup Server. Each has the guest's type and its VMID.
const volumePattern = volume.StorageID + `:backup/(vzdump-(qemu|lxc)-[1-9]\d{2,8}-[^/]+|(vm|ct)/[1-9]\d{2,8}/[-\dT:]+Z)`

func volumeIn(args option.Values) pve.VolumeID { return pve.VolumeID(args.Str("volume")) }

// ownerOf returns the type and the VMID of the guest that a backup was made of. The VMID is 0 if only the apply can know the backup.
func ownerOf(id pve.VolumeID) cluster.Guest {
	owner := cluster.Guest{Type: cluster.QEMU, VMID: cluster.BackedUpVMID(id)}
	if strings.HasPrefix(id.Name(), "backup/vzdump-lxc-") || strings.HasPrefix(id.Name(), "backup/ct/") {
		owner.Type = cluster.LXC
	}
	return owner
}

// A removal is a task that deletes one backup. Backups outlive their guest and stay behind when it migrates, so it needs none.
type removal struct{ args option.Values }

// Links implements module.Task.
func (t removal) Links() module.Links {
	id := volumeIn(t.args)
	return module.Links{Label: "backup " + string(id), Manages: []module.Link{module.File(id)}, Removes: true}
}

// Run implements module.Task.
func (t removal) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	var result module.Result
	owner, seen := ownerOf(volumeIn(t.args)), cluster.Backup{Volume: volumeIn(t.args)}
	named, err := kinds.Identify(ctx, env, t.args)
	if vmid := cmp.Or(named.VMID, t.args.Int("guest")); err == nil && vmid != 0 && owner.VMID != 0 && vmid != owner.VMID {
		err = fmt.Errorf("volume: is a backup of %s, and `guest` is %d; correct one of the two", owner, vmid)
	}
	if err == nil {
		result, err = kinds.RunWithoutGuest(ctx, env, owner.Type, t.args, func(b *plan.Builder) {
			if one, found := t.plan(b, owner); found {
				seen, owner.Node = one, b.Guest().Node
			}
		})
	}
	result.Subject, result.Facts = "backups of "+owner.String(), facts(seen)
	result.Facts["vmid"], result.Facts["node"] = owner.VMID, owner.Node
	return result, err
}

// plan adds the steps that delete the backup, and returns it as it is now.
func (t removal) plan(b *plan.Builder, owner cluster.Guest) (cluster.Backup, bool) {
	id := volumeIn(t.args)
	if id == option.Unknown {
		b.RequireGuest()
		remove(b, "volume", cluster.Backup{Volume: id})
		return cluster.Backup{}, false
	}
	copies := t.locate(b, owner)
	nodes := idem.Keys(copies)
	if len(nodes) > 1 {
		b.Refuse("node", "%s each have a backup %s; name the node whose backup is to go", strings.Join(nodes, " and "), id)
	}
	if len(nodes) != 1 {
		return cluster.Backup{}, false
	}
	found := copies[nodes[0]]
	b.Draft(model.Blank(b.Task.Traits, owner.VMID, "", nodes[0], b.Answers))
	if t.args.Str("protected") == "0" {
		remove(b, "volume", protect(b, found, nil, false))
	} else {
		remove(b, "volume", found)
	}
	return found, true
}

// locate returns the backup by each node that has it on a storage of its own, or by one node if the storage is shared.
func (t removal) locate(b *plan.Builder, owner cluster.Guest) map[string]cluster.Backup {
	id, copies, hasStorage := volumeIn(t.args), map[string]cluster.Backup{}, false
	up, down := nodesToSearch(b)
	for _, node := range up {
		storages, err := cluster.StoragesOn(node).Ask(b.Answers)
		storage, exists := storages[id.Storage()]
		if !b.Require("volume", err) || !exists {
			continue
		}
		hasStorage, owner.Node = true, node
		backups, err := cluster.BackupsOf(owner, storage.ID).Ask(b.Answers)
		b.Require("volume", err)
		if i := slices.IndexFunc(backups, func(one cluster.Backup) bool { return one.Volume == id }); i >= 0 {
			copies[node] = backups[i]
		}
		if storage.Shared {
			return copies
		}
	}
	switch {
	case b.Err() != nil || len(copies) > 0:
	case len(down) > 0:
		b.Refuse("volume", "may be on %s, which is down; bring it up, or name another `node`", strings.Join(down, " or "))
	case !hasStorage:
		b.Refuse("volume", "there is no storage %s, or this login lacks Datastore.AllocateSpace on /storage/%[1]s", id.Storage())
	}
	return copies
}

// nodesToSearch returns the task's node, or else all.
func nodesToSearch(b *plan.Builder) (up, down []string) {
	resources, err := cluster.ClusterResources().Ask(b.Answers)
	if !b.Require("node", err) {
		return nil, nil
	}
	for _, node := range resources.Nodes {
		switch {
		case b.Task.Node != "" && !strings.EqualFold(node, b.Task.Node):
		case resources.Offline[node]:
			down = append(down, node)
		default:
			up = append(up, node)
		}
	}
	if len(up)+len(down) == 0 {
		b.Refuse("node", "there is no node %s; the cluster has %s", b.Task.Node, strings.Join(resources.Nodes, ", "))
	}
	return up, down
}
