package lxc

import (
	"fmt"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// A handover moves a volume from one container's slot to another's, renaming it.
type handover struct {
	from, to       int
	fromKey, toKey string

	// Set by load. Within one container both configs are the same.
	source, target *core.Config
	mount          mount
}

func (a api) reassign(r *core.Request) (any, error) {
	h := &handover{
		from: r.VMID(), to: r.Params.Int("target-vmid"),
		fromKey: r.Params["volume"], toKey: r.Params.Or("target-volume", r.Params["volume"]),
	}
	if err := r.CheckVM(h.to, "", "VM.Config.Disk"); err != nil {
		return nil, err
	}
	if err := a.loadHandover(r, h); err != nil {
		return nil, err
	}
	id, _ := h.mount.storageID() // it can be renamed, so it has one
	if err := mayAllocate(r, id); err != nil {
		return nil, err
	}
	return r.Fork("move_volume", fmt.Sprintf("%d-%s>%d-%s", h.from, h.fromKey, h.to, h.toKey), func(r *core.Request) error {
		return r.Locked(core.CT, h.from, func() error {
			return r.Locked(core.CT, h.to, func() error { return a.handOver(r, h) })
		})
	})
}

func (h *handover) checkGuests(r *core.Request) error {
	switch from, to := r.Guest(h.from), r.Guest(h.to); {
	case h.fromKey == "rootfs" || h.toKey == "rootfs":
		return core.Errorf("Cannot move to/from 'rootfs'")
	case family(h.fromKey) == "unused" && family(h.toKey) != "unused":
		return core.Errorf("Moving an unused volume to a used one is not possible")
	case from == nil:
		return core.Errorf("could not find CT %d", h.from)
	case to == nil:
		return core.Errorf("could not find CT %d", h.to)
	case from.Node != to.Node:
		return core.Errorf("Both containers need to be on the same node (%s != %s)", from.Node.Name, to.Node.Name)
	}
	return nil
}

func (h *handover) load(r *core.Request) (err error) {
	if h.source, err = loadUnlocked(r, h.from); err != nil {
		return err
	}
	if h.target = h.source; h.to != h.from {
		if h.target, err = loadUnlocked(r, h.to); err != nil {
			return err
		}
	}
	sourceChanged := core.CheckDigest(h.source.Digest, r.Params["digest"])
	targetChanged := core.CheckDigest(h.target.Digest, r.Params["target-digest"])
	switch {
	case h.source.Values.Bool("template") || h.target.Values.Bool("template"):
		return core.Errorf("Can't move volumes from or to template CT")
	case sourceChanged != nil:
		return core.Errorf("Container %d: %v", h.from, sourceChanged)
	case targetChanged != nil:
		return core.Errorf("Container %d: %v", h.to, targetChanged)
	case !h.source.Values.Has(h.fromKey):
		return core.Errorf("volume '%s' for container '%d' does not exist", h.fromKey, h.from)
	case h.target.Values.Has(h.toKey):
		return core.Errorf("Target volume key '%s' is already in use for container '%d'", h.toKey, h.to)
	}
	h.mount, err = parseMount(h.fromKey, h.source.Values[h.fromKey])
	return err
}

func (a api) loadHandover(r *core.Request, h *handover) error {
	if err := h.checkGuests(r); err != nil {
		return err
	}
	switch err := h.load(r); {
	case err != nil:
		return err
	case inSnapshot(h.source, h.mount.volid()):
		return core.Errorf("Cannot move volume used by a snapshot to another container")
	case !a.hasFeature("rename", h.mount, ""):
		return core.Errorf("Storage does not support moving of this disk to another container")
	case r.IsRunning(core.CT, h.from) && family(h.fromKey) != "unused":
		return core.Errorf("Cannot move in-use volume while the source CT is running - detach or shutdown first")
	}
	return nil
}

// handOver is not atomic: if the target refuses the volume, as a protected one does, it is in neither config.
func (a api) handOver(r *core.Request, h *handover) error {
	if err := a.loadHandover(r, h); err != nil {
		return err
	}
	r.Logf("moving volume '%s' from container '%d' to '%d'", h.fromKey, h.from, h.to)
	if err := r.Work(); err != nil {
		return err
	}
	volid, err := a.disks.Rename(r.Node.Name, h.mount.volid(), h.to)
	if err != nil {
		return err
	}
	h.mount.Values["volume"] = volid
	delete(h.source.Values, h.fromKey)
	if err := r.Write(core.CT, h.from, h.source); err != nil {
		return err
	}
	if family(h.toKey) == "unused" {
		h.target.Values[h.toKey] = volid
		return r.Write(core.CT, h.to, h.target)
	}
	problems, err := a.editorOf(r, h.to, h.target).update(change{set: schema.Values{h.toKey: h.mount.String()}})
	if err != nil {
		return err
	}
	for _, problem := range problems {
		r.Warnf("%s", problem)
	}
	return r.Write(core.CT, h.to, h.target)
}
