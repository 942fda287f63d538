package plan

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planRestore makes the guest from a backup. The request has only the name and the place of the guest, and never `force`.
// The later phases apply the task's other options, as they do for a clone.
func (b *Builder) planRestore(c *Creation) {
	t, id := b.Task, pve.VolumeID(b.Task.Restore.Str("archive"))
	op := model.Op{
		Action: model.ActionRestore, Summary: "restore " + t.Label(), Changes: []idem.Change{{Path: "restore.archive", After: string(id)}},
		Needs: []model.Need{{Option: "restore", Privilege: "VM.Allocate", Paths: c.ACLPaths}}, Effects: []model.Effect{{Kind: model.Create}},
	}
	archive, node, ok := b.readArchive(id)
	if !ok {
		return
	}
	if archive == nil {
		b.assumeRestoredGuest()
		b.Add(op)
		return
	}
	g := b.draftGuest(node)
	g.RestoredFrom, g.Config = archive, archive.Config.Clone()
	maps.DeleteFunc(g.Current, func(key, _ string) bool {
		return key != "template" && slices.Contains(task.InternalKeys, key) || volume.IsUnused(key)
	})
	c.Params["vmid"] = strconv.Itoa(g.VMID)
	if key := t.Traits.NameKey; t.Name != "" && t.Name != g.Current[key] { // at once, so that the next run finds it
		c.Params[key], g.Current[key] = t.Name, t.Name
		c.Needs = append(c.Needs, model.Need{Option: "name", Privilege: t.Config.Find("name").Privilege})
	}
	if t.Restore.Bool("unique") {
		c.Params["unique"] = "1"
		b.renewMACs()
	} else {
		b.warnOfTwin(id)
	}
	b.in.Rules.BeforeRestore(b, c)
	for _, key := range g.Keys() {
		c.Needs = append(c.Needs, model.BridgeNeeds("restore", key, g.Current[key])...)
	}
	op.Changes = slices.Concat(op.Changes, []idem.Change{{Path: "node", After: node}}, c.Changes, b.restoredConfig())
	op.Needs = append(op.Needs, c.Needs...)
	op.Calls = []pve.Call{{Method: http.MethodPost, Path: pve.Path("nodes", node, g.Type), Params: c.Params}}
	b.Add(op)
}

// readArchive returns the archive, or nil if a preview must do without, and the node to restore it on. ok is false if we cannot tell.
func (b *Builder) readArchive(id pve.VolumeID) (archive *cluster.Archive, node string, ok bool) {
	const at = "restore.archive"
	if id == option.Unknown {
		return nil, "", true
	}
	resources, err := cluster.ClusterResources().Ask(b.Answers)
	if !b.Require("node", err) {
		return nil, "", false
	}
	// A backup on local storage is most likely where its guest is.
	if original, exists := resources.Guest(cluster.BackedUpVMID(id)); exists && !resources.Offline[original.Node] {
		node = original.Node
	}
	if node = b.nodeForNew(node); node == "" {
		return nil, "", false
	}
	switch archive, err = cluster.ArchiveOf(node, id).Ask(b.Answers); {
	case errors.Is(err, cluster.ErrUnanswered):
	case pve.KindOf(err) == pve.Denied:
		b.Refuse(at, "reading it needs Datastore.AllocateSpace on /storage/%s and VM.Backup on %s, the guest that it was made of; grant both (%v)",
			id.Storage(), cluster.GuestACL(cluster.BackedUpVMID(id)), err)
	case err != nil:
		b.Missing(at, "%s cannot be read on node %s; check the ID, and for local storage give the `node` that has it (%v)", id, node, err)
		return nil, node, true
	case archive.Type != b.Task.Traits.Type:
		b.Refuse(at, "%s is the backup of a %s, not of a %s; use the other module", id, cluster.Noun(archive.Type), b.Task.Noun())
	default:
		return archive, node, true
	}
	return nil, "", false
}

// assumeRestoredGuest is for a preview without the archive. That may differ from any setting, also from one that asks for PVE's default.
func (b *Builder) assumeRestoredGuest() {
	b.assumeGuest()
	for key, s := range b.Task.Settings {
		switch {
		case s.Row.Fixed: // the restore itself sets it
			b.Guest().Current[key] = s.Text
		case s.Row.Fields == nil && s.Row.Equal(s.Text, ""):
			b.Guest().Current[key] = option.Unknown
		}
	}
}

// checkNoStub keeps the empty VM that a failed restore leaves from passing for the restored one.
func (b *Builder) checkNoStub() {
	if g := b.Guest(); b.Task.Restore != nil && g.IsRestoreStub() {
		b.Missing("restore", "%s is empty, as PVE leaves a VM whose restore has failed or is still running under another login; "+
			"once no task is at work on it, remove it with `vmid: %d` and `state: absent`", g.Guest, g.VMID)
	}
}

// renewMACs predicts that PVE makes up an address for each interface of the draft.
func (b *Builder) renewMACs() {
	g := b.Guest()
	for _, key := range g.Keys() {
		if _, row := b.Task.Locate(key); row.Fields.Find("mac") != nil {
			fields := b.Task.Fields(key, g.Current[key])
			fields[row.Fields.Find("mac").PVEKey()] = option.Unknown
			g.Current[key], _ = fields.Format(row.BareKey())
		}
	}
}

// warnOfTwin says so if the guest that the backup was made of still has a MAC address that the restored one keeps.
func (b *Builder) warnOfTwin(id pve.VolumeID) {
	t, g := b.Task, b.Guest()
	var macs []string
	for _, key := range g.Keys() {
		if _, row := t.Locate(key); row.Fields.Find("mac") != nil {
			field := row.Fields.Find("mac").PVEKey()
			if s := t.Settings[key]; s == nil || !s.Remove && s.Fields[field] == "" {
				macs = append(macs, t.Fields(key, g.Current[key])[field])
			}
		}
	}
	if len(macs) == 0 || cluster.BackedUpVMID(id) == 0 {
		return
	}
	found, _ := cluster.FinishedGuest(g.Type, strconv.Itoa(cluster.BackedUpVMID(id)), "").Ask(b.Answers) // only a warning depends on it
	if found != nil && slices.ContainsFunc(t.MACs(model.Existing(t.Traits, found, nil)), func(mac string) bool { return slices.Contains(macs, mac) }) {
		b.Warn("restore: %s still exists and has the archive's MAC addresses, which clash if both run; `unique: true` gives a copy its own", found.Guest)
	}
}

// RestoreVolume predicts that a restore makes a slot's volume on a storage, and checks that it can.
// format is the one in the archive, which PVE keeps where the storage allows it.
func (b *Builder) RestoreVolume(c *Creation, slot, storage, format string) {
	const at = "restore.storage"
	b.checkStorage(at, b.Guest().Node, storage, "")
	if size, isSized := b.Guest().VolumeIn(slot).Size(); isSized && size == 0 && volume.IsMount(slot) {
		b.checkUnlimited(b.Task.Path(slot)+".size", storage)
	}
	c.Needs = append(c.Needs, cluster.StorageNeed(at, model.AllocateSpace, storage))
	if format = b.storage(storage).FormatFor(format); format == "qcow2" && b.storage(storage).Type == "lvm" && b.Guest().VolumeIn(slot).ID.IsCloudInit() {
		b.Refuse(at, "PVE fails to restore a cloud-init drive as qcow2 onto the LVM storage %s; give another storage, and move the disks afterwards", storage)
	}
	b.Guest().Rename(slot, storage, format)
}

// restoredConfig shows the draft's config, so that a preview tells what is in the archive.
func (b *Builder) restoredConfig() []idem.Change {
	var changes []idem.Change
	for _, key := range b.Guest().Keys() {
		path, row := b.Task.Locate(key)
		switch v, text := b.Guest().VolumeIn(key), b.Guest().Current[key]; {
		case key == "template":
			changes = append(changes, idem.Change{Path: key, After: "true"})
		case strings.HasPrefix(path, "extra."): // we cannot tell whether it is a secret
		case volume.IsSlot(key) && v.IsFuture():
			changes = append(changes, idem.Change{Path: path + ".storage", After: v.Storage()})
			if size := v.Props["size"]; size != "" {
				changes = append(changes, idem.Change{Path: path + ".size", After: size})
			}
			changes = append(changes, row.FieldChanges(path, nil, v.With("size", "").Props)...)
		case row.Fields != nil:
			changes = append(changes, row.FieldChanges(path, nil, b.Task.Fields(key, text))...)
		default:
			changes = append(changes, row.Change(path, "", text))
		}
	}
	return changes
}
