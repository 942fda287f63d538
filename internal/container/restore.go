package container

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/volume"
)

// beforeRestore completes the request, and makes of the archive's config what PVE will.
func beforeRestore(b *plan.Builder, c *plan.Creation) {
	c.Params["ostemplate"], c.Params["restore"] = b.Task.Restore.Str("archive"), "1"
	restoreUnprivileged(b, c)
	restoreMounts(b, c)
	if !b.IsRoot() {
		warnOfDroppedRawLines(b)
	}
}

// restoreUnprivileged gives the container the task's `unprivileged`, which only a restore can change.
func restoreUnprivileged(b *plan.Builder, c *plan.Creation) {
	g, want := b.Guest(), task.Known(b.Task.Args.Str("unprivileged"))
	if want != "" && want != cmp.Or(g.Current["unprivileged"], "0") {
		c.Params["unprivileged"], g.Current["unprivileged"] = want, want
		if want == "0" && g.Current["features"] != "" && !b.IsRoot() {
			b.Warn("restore: PVE drops the archive's `features` when anybody but root@pam makes the container privileged")
			delete(g.Current, "features")
		}
	}
	if g.Current["unprivileged"] != "1" && b.Version().AtLeast("9.0") {
		c.Needs = append(c.Needs, model.Need{Option: "restore", Privilege: "Sys.Modify", Paths: []string{"/"}})
	}
}

// restoreMounts chooses between PVE's two ways. Given only a storage, it makes all of the archive's mounts there.
// Given rootfs, it makes those that are sent and drops the others.
func restoreMounts(b *plan.Builder, c *plan.Creation) {
	g := b.Guest()
	storages := map[string]string{} // of the volumes to make, by slot
	var binds []string
	needsList := false
	for _, slot := range g.Slots() {
		v := g.VolumeIn(slot)
		switch size, isSized := v.Size(); {
		case leavesOut(b, slot, v):
			delete(g.Current, slot)
			needsList = true
		case v.IsPath() && slot != "rootfs":
			binds = append(binds, slot)
		default:
			storages[slot] = cmp.Or(b.Task.Restore.Str("storage"), b.Task.Volumes[slot].Storage, v.Storage(), "local")
			if !isSized || size == 0 && b.Task.Volumes[slot].Size > 0 { // 0 is no limit
				giveSize(b, slot)
				needsList = true
			}
			b.RestoreVolume(c, slot, storages[slot], "")
		}
	}
	if len(slices.Compact(slices.Sorted(maps.Values(storages)))) == 1 && !needsList {
		c.Params["storage"] = storages["rootfs"]
		return
	}
	// A bind mount that is sent along is mounted while the archive is unpacked, which could change the node's files.
	for _, slot := range binds {
		if b.Task.Volumes[slot].Volume == "" {
			b.Refuse(b.Task.Path(slot), "is a bind mount of %s in the archive, which PVE brings back only if it restores all mounts onto one storage; "+
				"give `restore.storage`, or list this mount with its `bind` and `path`, or with `state: absent`", g.VolumeIn(slot).ID)
		}
		delete(g.Current, slot)
	}
	for slot, storage := range storages {
		v := g.VolumeIn(slot)
		size, _ := v.Size()
		request, _ := volume.Volume{ID: volume.Request(storage, size), Props: v.With("size", "").Props}.Text() // it was parsed from such a text
		c.Params[slot] = g.Encode(slot, request)
	}
	c.Needs = append(c.Needs, model.Need{Option: "restore", Privilege: model.ConfigureDisks})
}

// leavesOut reports whether a mount is not to be restored, and warns of one whose data is not in the archive.
// One that was backed up is never left out, as its files would then fill the root volume.
func leavesOut(b *plan.Builder, slot string, v volume.Volume) bool {
	w, path := b.Task.Volumes[slot], b.Task.Path(slot)
	_, isSized := v.Size()
	switch attaches := w.Volume != "" || w.From != nil || w.TakeFrom != nil; {
	case slot == "rootfs" || !v.IsPath() && v.Props["backup"] == "1":
		return false
	case v.IsPath() && b.IsRoot() && w.State != volume.Absent && (!attaches || w.Volume == v.ID):
		return false
	case attaches || w.State == volume.Absent || w.State == volume.Detached: // the task has its own plans for the slot
		return true
	case v.IsPath():
		b.Warn("restore: %s is a bind mount of %s, which PVE restores only for root@pam, so the container lacks it", path, v.ID)
		return true
	case !isSized && !w.Sized:
		b.Warn("restore: %s (%s) was not backed up, so the container lacks it", path, v.ID)
		return true
	}
	b.Warn("restore: %s (%s) was not backed up, so it comes back empty", path, v.ID)
	return false
}

// giveSize gives a mount that has no size in the archive the one that the task names.
func giveSize(b *plan.Builder, slot string) {
	g, w := b.Guest(), b.Task.Volumes[slot]
	if !w.Sized {
		b.Refuse(b.Task.Path(slot)+".size", "is required, as the archive does not tell how large this volume was")
	}
	g.Current[slot], _ = g.VolumeIn(slot).With("size", w.Size.String()).Text()
}

// warnOfDroppedRawLines names the archive's raw lines that the task does not write again.
func warnOfDroppedRawLines(b *plan.Builder) {
	lines := b.Guest().RestoredFrom.RawLines
	keys := slices.DeleteFunc(lines.Keys(), func(key string) bool {
		return b.Task.Args.Sub("lxc").Has(strings.TrimPrefix(key, "lxc.")) || b.Task.Unsets(key)
	})
	if len(keys) > 0 {
		b.Warn("restore: PVE restores raw lines only for root@pam, so the container lacks the archive's %s; give them in `lxc`", strings.Join(keys, ", "))
	}
	if len(lines.Values("lxc.idmap")) > 0 {
		b.Warn("restore: the archive has an ID map, which PVE applies to its files only for root@pam; " +
			"they get the owners of the default map, so restore it as root@pam if that is wrong")
	}
}
