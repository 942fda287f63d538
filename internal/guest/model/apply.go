package model

import (
	"strconv"

	"idem.pve/internal/cluster"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
)

// Apply changes the state as PVE would.
func (s *State) Apply(effects ...Effect) {
	for _, e := range effects {
		switch e.Kind {
		case Set, Detach, Destroy:
			s.write(e)
		case Revert:
			s.set(e.Key, s.Current[e.Key], true)
		case Resize:
			s.Current[e.Key], _ = s.InEffect(e.Key).With("size", e.Value).Text()
		case Take:
			s.set(e.Key, e.Value, e.Hot)
			if e.Source != nil {
				s.Rename(e.Key, e.Storage, e.Format)
			}
		case Move, ConvertVolume, MigrateVolume:
			s.relocate(e)
		case Migrate:
			s.Node = e.Value
		case RequestHA:
			s.HA, s.HAError = e.Value != "", false
		case MakeTemplate:
			s.Current["template"] = "1"
		case Start, Resume:
			s.Status = cluster.Running
		case Stop:
			s.Status = cluster.Stopped
		case ApplyPending:
			s.applyPending()
		case Rollback:
			s.rollBack(e.Config)
		case DestroyGuest:
			s.Status = Absent
		}
	}
}

func (s *State) write(e Effect) {
	if pending := s.Pending[e.Key]; e.Value == "" && pending != "" && s.Current[e.Key] == "" && !s.Traits.DeletionKeepsPending {
		s.Current[e.Key] = pending // a disk that was never plugged in becomes unused at once
		s.detach(e.Key)
	}
	if e.Kind == Destroy && (!s.IsUp() || e.Hot) {
		delete(s.Current, e.Key)
	}
	if e.Value != "" && !s.IsUp() && s.IsBeingReplaced(e.Key) {
		s.detach(e.Key)
	}
	s.set(e.Key, e.Value, e.Hot)
	if _, pending := s.Deletes[e.Key]; pending {
		s.Deletes[e.Key] = e.Kind == Destroy
	}
	if v, _ := volume.Parse(e.Value); volume.IsSlot(e.Key) && v.ID != "" && !v.IsFuture() {
		delete(s.Current, s.UnusedSlot(v.ID)) // a volume that is attached is no longer unused
	}
}

// set gives a key a value, or deletes it for "". A running guest keeps the change pending unless it is hot.
func (s *State) set(key, value string, hot bool) {
	delete(s.Pending, key)
	delete(s.Deletes, key)
	switch waits := s.IsUp() && !hot; {
	case value == s.Current[key]:
	case waits && value == "":
		s.Deletes[key] = false
	case waits:
		s.Pending[key] = value
	case value == "":
		s.detach(key)
	default:
		s.Current[key] = value
	}
}

// detach deletes a key that is in effect. PVE parks the volume in the lowest free unusedN: for a VM only one that it owns.
func (s *State) detach(key string) {
	v := s.InEffect(key)
	delete(s.Current, key)
	isParked := volume.IsMount(key) && !v.IsPath() || (volume.IsDisk(key) || volume.IsFirmware(key)) && s.Owns(v)
	if isParked && !v.ID.IsCloudInit() {
		s.Current[s.FreeUnusedSlots(1)[0]] = string(v.ID)
	}
}

// FreeUnusedSlots returns the lowest n unusedN that hold nothing.
func (s *State) FreeUnusedSlots(n int) []string {
	var free []string
	for i := 0; len(free) < n; i++ {
		if slot := "unused" + strconv.Itoa(i); s.Current[slot] == "" {
			free = append(free, slot)
		}
	}
	return free
}

func (s *State) applyPending() {
	for _, key := range idem.Keys(s.Deletes) {
		switch {
		case !s.Deletes[key]:
			s.detach(key)
		case len(s.BlockingSnapshots(key)) > 0:
			continue
		default:
			delete(s.Current, key)
		}
		delete(s.Deletes, key)
	}
	for _, key := range idem.Keys(s.Pending) {
		value := s.Pending[key]
		if s.IsBeingReplaced(key) {
			s.detach(key)
		}
		if v := s.VolumeIn(key); volume.IsSlot(key) && v.IsFuture() {
			value, _ = v.Text()
		}
		s.Current[key] = value
	}
	clear(s.Pending)
}

// relocate gives a volume the new name that a move, a conversion or a migration leads to.
func (s *State) relocate(e Effect) {
	if e.Volume.ID != s.VolumeIn(e.Key).ID { // one that is being replaced keeps its name here, to stay told apart
		return
	}
	before := s.BeforeMigration(e.Key, e.Volume)
	s.Rename(e.Key, e.Storage, e.Format)
	if e.Kind == MigrateVolume {
		s.migrated[e.Key] = before
	}
}

// Rename gives the volume in a slot a name on a storage that only the apply can know.
func (s *State) Rename(slot, storage, format string) {
	old := s.VolumeIn(slot)
	delete(s.migrated, slot)
	// A pending edit of its options names the same volume.
	for _, config := range []map[string]string{s.Current, s.Pending} {
		v, _ := volume.Parse(config[slot])
		if config[slot] == "" || v.ID != old.ID {
			continue
		}
		if old.ID.IsCloudInit() {
			v.ID = volume.FutureCloudInit(storage)
		} else if v.ID = volume.Future(storage); volume.IsDisk(slot) || volume.IsFirmware(slot) {
			v = v.With("format", format)
		}
		config[slot], _ = v.Text()
	}
}
