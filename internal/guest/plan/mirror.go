package plan

import (
	"regexp"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// ioUringBlocksMirror reports whether PVE surely refuses to copy a running VM's disk to a storage, because
// the disk uses io_uring and that hangs there. Whether Ceph is such a storage depends on a setting that we do not read.
func (b *Builder) ioUringBlocksMirror(g *model.State, slot, storage string) bool {
	v := g.InEffect(slot)
	hangsOn := func(id string) bool { return slices.Contains([]string{"lvm", "cifs"}, b.storage(id).Type) }
	if !g.IsUp() || !volume.IsDisk(slot) || !isOnStorage(v) || v.ID.IsCloudInit() || v.Storage() == storage || !hangsOn(storage) {
		return false
	}
	if aio := v.Props["aio"]; aio != "" {
		return aio == "io_uring"
	}
	from := b.storage(v.Storage())
	isDefault := from.ID != "" && !hangsOn(from.ID) && (from.Type != "rbd" || slices.Contains([]string{"", "none", "directsync"}, v.Props["cache"]))
	return isDefault && b.runsMachineBefore10(g)
}

// runsMachineBefore10 reports whether a VM's machine version is too old for QEMU to switch a disk's default aio while it runs.
func (b *Builder) runsMachineBefore10(g *model.State) bool {
	if !g.Exists() {
		return false
	}
	status, _ := cluster.Reply[map[string]pve.Text](cluster.Activity, g.Observed.Path("status", "current"), nil).Ask(b.Answers)
	return regexp.MustCompile(`-\d\.\d`).MatchString(string(status["running-machine"]))
}

// checkLiveClone refuses to clone a running VM to a storage that one of its disks cannot be mirrored to.
func (b *Builder) checkLiveClone(source *model.State, storage string) {
	if b.Task.Clone.Has("snapname") {
		return
	}
	for _, slot := range source.Slots() {
		if b.ioUringBlocksMirror(source, slot, storage) {
			b.Missing("clone.storage", "%s runs and its %s uses io_uring, so PVE does not copy it to %s; stop it, or give `snapname`", source.Guest, slot, storage)
			return
		}
	}
}
