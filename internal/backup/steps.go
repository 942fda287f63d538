package backup

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// take adds the step that makes a backup beside the earlier ones, and returns what is known of it.
func (p *planner) take(b *plan.Builder, earlier []cluster.Backup) cluster.Backup {
	g, storage, notes := b.Guest(), p.args.Str("storage"), notesIn(p.args)
	made := cluster.Backup{Volume: option.Unknown, Notes: notes, Protected: p.args.Bool("protected")}
	params := pve.Params{
		"vmid": strconv.Itoa(g.VMID), "storage": storage, "remove": "0",
		"mode": cmp.Or(p.args.Str("mode"), "snapshot"), "compress": cmp.Or(p.args.Str("compress"), "zstd"),
	}
	changes := []idem.Change{{Path: "volume", After: option.Unknown}}
	if notes != "" || p.args.Has("keep") { // the node's default notes would keep `keep` from knowing the backup
		params["notes-template"] = notesTemplate(notes)
	}
	if notes != "" {
		changes = append(changes, idem.Change{Path: "notes", After: notes})
	}
	if p.args.Has("protected") {
		params["protected"] = p.args.Str("protected")
		changes = append(changes, idem.Change{Path: "protected", After: strconv.FormatBool(made.Protected)})
	}
	effects := []model.Effect{{Kind: model.TakeBackup, Option: "storage"}}
	for _, one := range earlier {
		effects[0].Earlier = append(effects[0].Earlier, one.Volume)
	}
	if params["mode"] == "stop" && g.IsUp() {
		if g.HA {
			b.Refuse("mode", "PVE does not stop %s for a backup, as HA manages it; use `mode: snapshot`, or stop the guest first", g.Guest)
		}
		effects = append(effects, model.Effect{Kind: model.Stop, Asked: true}, model.Effect{Kind: model.Start})
	}
	if !g.Assumed && storage != option.Unknown && checkStorage(b, storage) {
		checkCompression(b, storage, params["compress"])
		checkRoom(b, storage, earlier, made.Protected, params)
	}
	warnOfLeftOutMounts(b)
	b.Add(model.Op{
		Action: model.ActionBackup, Summary: "back up " + p.args.Str("guest") + " to " + storage, Changes: changes,
		Calls: []pve.Call{{Method: http.MethodPost, Path: pve.Path("nodes", g.Node, "vzdump"), Params: params}},
		Needs: []model.Need{{Option: "guest", Privilege: "VM.Backup"}, cluster.StorageNeed("storage", model.AllocateSpace, storage)}, Effects: effects,
	})
	return made
}

// warnOfLeftOutMounts names the mount points that a backup leaves out only because that is PVE's default.
func warnOfLeftOutMounts(b *plan.Builder) {
	g := b.Guest()
	slots := slices.DeleteFunc(g.Slots(), func(slot string) bool {
		v := g.InEffect(slot)
		return !volume.IsMount(slot) || slot == "rootfs" || !v.ID.Valid() || v.Props["backup"] != ""
	})
	if len(slots) > 0 {
		b.Warn("the backup lacks the data of %s; give each mount point `backup: true` to include it, or `backup: false` to silence this", strings.Join(slots, ", "))
	}
}

// protect adds a step that sets or lifts a backup's protection, if it needs one, and returns the backup as that leaves it.
func protect(b *plan.Builder, one cluster.Backup, all []cluster.Backup, want bool) cluster.Backup {
	if one.Protected == want {
		return one
	}
	if want {
		checkMayProtect(b, one.Volume.Storage(), all)
	}
	call := callOn(b, http.MethodPut, one.Volume)
	call.Params = pve.Params{"protected": map[bool]string{false: "0", true: "1"}[want]}
	b.Add(model.Op{
		Action: model.ActionUpdate, Summary: "update backup " + string(one.Volume),
		Changes: []idem.Change{{Path: "protected", Before: strconv.FormatBool(one.Protected), After: strconv.FormatBool(want)}},
		Calls:   []pve.Call{call}, Needs: []model.Need{cluster.StorageNeed("protected", model.AllocateSpace+"|"+allocate, one.Volume.Storage())},
		Effects: []model.Effect{{Kind: model.SetOutside, Key: "protected"}},
	})
	one.Protected = want
	return one
}

// remove adds the step that deletes a backup, for the option at path.
func remove(b *plan.Builder, path string, one cluster.Backup) {
	id := string(one.Volume)
	b.Add(model.Op{
		Action: model.ActionDelete, Summary: "delete backup " + id, Changes: []idem.Change{{Path: "backups." + id, Before: "present"}},
		Calls:   []pve.Call{callOn(b, http.MethodDelete, one.Volume)},
		Needs:   []model.Need{{Option: path, Privilege: "VM.Backup"}, cluster.StorageNeed(path, model.AllocateSpace, one.Volume.Storage())},
		Effects: []model.Effect{{Kind: model.DeleteBackup, Option: path, Backup: one}},
	})
}

func callOn(b *plan.Builder, method string, id pve.VolumeID) pve.Call {
	return pve.Call{Method: method, Path: pve.Path("nodes", b.Guest().Node, "storage", id.Storage(), "content", string(id))}
}
