package model

import (
	"slices"

	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
)

// snapshotOnlyKeys are those of a snapshot that a State lacks. They describe it or its saved memory, or hold the raw lines.
var snapshotOnlyKeys = []string{"lxc", "digest", "parent", "snaptime", "snapstate", "vmstate", "runningcpu", "runningmachine", "running-nets-host-mtu"}

// outlivesRollback reports whether a key belongs to the guest, and not to one of its states.
func outlivesRollback(key string) bool { return key == "description" || volume.IsUnused(key) }

// rollBack puts a snapshot's config in effect. What is pending goes, and the volumes that are newer become unused.
func (s *State) rollBack(config map[string]string) {
	restored := map[string]bool{}
	for _, loss := range rollbackLosses(Effect{Config: config}) {
		restored[string(loss.Volume.ID)] = true
	}
	for _, key := range idem.Keys(s.Current) {
		switch isBack := volume.IsSlot(key) && restored[string(s.InEffect(key).ID)]; {
		case isBack:
			delete(s.Current, key)
		case !outlivesRollback(key):
			s.detach(key)
		}
	}
	for key, value := range config {
		if !outlivesRollback(key) && !slices.Contains(snapshotOnlyKeys, key) {
			s.Current[key] = value
		}
	}
	clear(s.Pending)
	clear(s.Deletes)
	s.Name = s.GuestName()
}

// rollbackLosses returns the volumes that a rollback puts old data into: all that the snapshot has, borrowed ones too.
func rollbackLosses(e Effect) []Loss {
	var losses []Loss
	for _, slot := range idem.Keys(e.Config) {
		if v, _ := volume.Parse(e.Config[slot]); volume.IsSlot(slot) && !volume.IsUnused(slot) && v.ID.Valid() && !v.IsCD() {
			losses = append(losses, Loss{Cause: Rollback, Option: e.Option, Slot: slot, Volume: v})
		}
	}
	return losses
}
