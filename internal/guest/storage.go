package guest

import (
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// checkStorage checks that a node can make the guest's volumes on a storage, in a format if one is given.
func (p *planner) checkStorage(path, node, id, format string) {
	if node == "" || id == option.Unknown {
		return
	}
	storages, err := p.storages(node)
	if !p.answered(path, err) {
		return
	}
	storage, ok := storages[id]
	suitable := storages.Holding(p.kind.content())
	switch {
	case !ok:
		p.refuse(path, "node %s has no storage %s, or this login lacks Datastore.AllocateSpace on /storage/%[2]s; it can use [%s]",
			node, id, strings.Join(suitable, ", "))
	case !slices.Contains(suitable, id):
		p.refuse(path, "%s does not take `%s` content; enable that in PVE, or use one of [%s]", id, p.kind.content(), strings.Join(suitable, ", "))
	case format != "" && !volume.Keeps(storage.Type, format):
		p.refuse(strings.TrimSuffix(path, "storage")+"format", "%s is %s storage, which cannot hold %s; use raw, or a file storage", id, storage.Type, format)
	}
}

// storageType returns the type of a storage of the guest's node, or "" if it is not known.
func (p *planner) storageType(id string) string {
	if p.guest.Node == "" {
		return ""
	}
	storages, _ := p.storages(p.guest.Node)
	return storages[id].Type
}

// isShared reports whether other nodes may see a storage. One that is hidden from us may be.
func (p *planner) isShared(node, id string) bool {
	storages, _ := p.storages(node)
	storage, visible := storages[id]
	return storage.Shared || !visible
}

// predictMove gives the volume in a slot a new name on a storage, in the format if the storage can hold it.
func (p *planner) predictMove(slot, storage, format string) {
	v := p.volumeIn(slot)
	if storage != v.Storage() && !volume.Keeps(p.storageType(storage), format) {
		format = "raw"
	}
	// A pending edit of its options names the same volume.
	for _, config := range []map[string]string{p.guest.Current, p.guest.Pending} {
		moved, _ := volume.Parse(config[slot])
		if config[slot] == "" || moved.ID != v.ID {
			continue
		}
		if v.ID.IsCloudInit() {
			moved.ID = volume.FutureCloudInit(storage)
		} else if moved.ID = volume.Future(storage); volume.IsDisk(slot) || volume.IsFirmware(slot) {
			moved = moved.With("format", format)
		}
		config[slot], _ = moved.Text()
	}
}

// breaks returns a hazard for each other guest that uses a volume which a step destroys, moves or renames.
func (p *planner) breaks(path string, v volume.Volume, what string, except ...int) []idem.Hazard {
	g := p.guest
	isNew := v.OwnedBy(g.VMID) && p.did("create", "clone") && !p.did("take")
	if v.IsFuture() || v.Storage() == "" || v.ID.IsCloudInit() || isNew {
		return nil
	}
	node := g.Node // "" for a guest that check mode only assumes
	if node != "" {
		if _, err := p.storages(node); !p.answered(path, err) {
			return nil
		}
		if p.isShared(node, v.Storage()) {
			node = ""
		}
	}
	users, err := p.users(node)
	if !p.answered(path, err) {
		return nil
	}
	p.warnings = append(p.warnings, users.Blind...)
	var hazards []idem.Hazard
	for _, use := range users.Using(v.ID) {
		// What a borrower has detached is of no use to it, but the owner's spare is still the owner's.
		isLeftOver := volume.IsUnused(use.Key) && use.Guest.VMID != v.ID.Owner()
		if use.Guest.VMID != g.VMID && !slices.Contains(except, use.Guest.VMID) && !isLeftOver {
			hazards = append(hazards, idem.Hazard{Name: hazardBreakMounts,
				Reason: fmt.Sprintf("%s: %s is used by %s, and %s would take it away", path, v.ID, use, what)})
		}
	}
	// Its owner may be no guest at all, as with a CSI driver's volumes.
	if owner := v.ID.Owner(); hazards == nil && !v.OwnedBy(g.VMID) && !slices.Contains(except, owner) {
		hazards = append(hazards, idem.Hazard{Name: hazardBreakMounts,
			Reason: fmt.Sprintf("%s: %s is only borrowed, and %s would take it away from its owner", path, v.ID, what)})
	}
	if v.ID.IsBase() {
		p.checkLinkedClones(path, v.ID, users)
	}
	return hazards
}

func (p *planner) checkLinkedClones(path string, base pve.VolumeID, users *cluster.Users) {
	var clones []string
	for id, uses := range users.Of {
		if id.Base() == base {
			clones = append(clones, uses[0].Guest.String())
		}
	}
	if slices.Sort(clones); len(clones) > 0 {
		p.prerequisite(path, "%s is the base of linked clones, which PVE will not break; first remove %s", base, strings.Join(clones, ", "))
	}
}

// ownSnapshots returns the guest's snapshots. One that this run has made has none.
func (p *planner) ownSnapshots(path string) map[string]map[string]pve.Text {
	if p.guest.future || p.did("create", "clone") {
		return nil
	}
	snapshots, err := p.snapshots(p.live.guest.Guest)
	p.answered(path, err)
	return snapshots
}

// snapshotsOf returns the names of the snapshots that a volume is part of.
func (p *planner) snapshotsOf(id pve.VolumeID, snapshots map[string]map[string]pve.Text) []string {
	var names []string
	for _, name := range idem.Keys(snapshots) {
		for key, value := range snapshots[name] {
			if v, _ := volume.Parse(string(value)); p.kind.isSlot(key) && v.ID == id {
				names = append(names, name)
			}
		}
	}
	return names
}

// checkAttachedOnce refuses to take a volume from under another slot of the guest.
func (p *planner) checkAttachedOnce(path, slot string, v volume.Volume, verb string) {
	for _, other := range p.slots() {
		if other != slot && slices.ContainsFunc(p.volumesIn(other), func(held volume.Volume) bool { return held.ID == v.ID }) {
			p.refuse(path, "would %s %s, which is also attached as %s; give one of the two slots `state: detached`", verb, v.ID, other)
		}
	}
}

// checkSnapshots refuses to take a volume from under a snapshot.
func (p *planner) checkSnapshots(path string, id pve.VolumeID, snapshots map[string]map[string]pve.Text) {
	for _, name := range p.snapshotsOf(id, snapshots) {
		p.refuse(path, "%s is part of the snapshot %s, so PVE will not free or rename it; delete the snapshot first", id, name)
	}
}
