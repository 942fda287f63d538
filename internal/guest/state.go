package guest

import (
	"cmp"
	"slices"
	"strconv"

	"idem.pve/internal/cluster"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// The power states of a guest.
const (
	running = "running"
	paused  = "paused"
	stopped = "stopped"
)

// A State is one guest, as observed or as a plan predicts it.
type State struct {
	cluster.Guest
	cluster.Config

	// future says that the guest does not exist yet.
	future bool
	// phantom says that check mode assumes an earlier task to make the guest or its source, so its config is a guess.
	phantom bool
	// origin is the guest that a future clone is copied from.
	origin *cluster.Guest
}

// Live is everything that was observed.
type Live struct {
	guest   *State // nil if there is none
	began   *State // as it was before this run first wrote to it, whatever came of that; nil if the run made it
	freeID  int    // for a new guest
	notes   []string
	answers map[string]answer
}

func (s *State) copy() *State {
	out := *s
	out.Config = s.Clone()
	return &out
}

// isUp reports whether the guest has a process, so that PVE holds back what it cannot hot-plug.
func (s *State) isUp() bool       { return s.Status == running || s.Status == paused }
func (s *State) isTemplate() bool { return s.Current["template"] == "1" }

// keys returns the keys that are in effect or pending.
func (s *State) keys() []string { return idem.Keys(s.Current, s.Pending) }

// latest returns a key's pending value, or else the one in effect even if its deletion is pending.
func (s *State) latest(key string) string { return cmp.Or(s.Pending[key], s.Current[key]) }

// volumeIn parses what a slot holds, pending or not. A resize does not reach a pending edit, so the size in effect counts.
func (s *State) volumeIn(slot string) (volume.Volume, error) {
	v, err := volume.Parse(s.latest(slot))
	if inEffect, _ := volume.Parse(s.Current[slot]); inEffect.ID == v.ID && inEffect.Props["size"] != "" {
		v = v.With("size", inEffect.Props["size"])
	}
	if s.Pending[slot] != "" {
		v = v.Allocated() // a running container holds the request itself
	}
	return v, err
}

// replaced returns the volume that a slot has in effect while another is pending there.
func (s *State) replaced(slot string) (volume.Volume, bool) {
	inEffect, _ := volume.Parse(s.Current[slot])
	next, _ := s.volumeIn(slot)
	return inEffect, inEffect.ID != "" && !inEffect.IsCD() && inEffect.ID != next.ID
}

// pendingKeys returns the keys that wait for a restart.
func (s *State) pendingKeys() []string {
	keys := slices.Concat(idem.Keys(s.Pending), idem.Keys(s.Deletes))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// set predicts a write; "" deletes the key. A running guest holds it as pending unless it is hot.
func (s *State) set(key, value string, hot bool) {
	delete(s.Pending, key)
	delete(s.Deletes, key)
	switch held := s.isUp() && !hot; {
	case value == s.Current[key]:
	case held && value == "":
		s.Deletes[key] = false
	case held:
		s.Pending[key] = value
	case value == "":
		s.remove(key)
	default:
		s.Current[key] = value
	}
}

// remove predicts a deletion that takes effect. A volume that the guest owns stays, as unusedN.
func (s *State) remove(key string) {
	v, _ := volume.Parse(s.Current[key])
	delete(s.Current, key)
	isVolume := volume.IsMount(key) && !v.IsPath() || (volume.IsDisk(key) || volume.IsFirmware(key)) && v.OwnedBy(s.VMID)
	if !isVolume || v.ID.IsCloudInit() {
		return
	}
	for n := 0; ; n++ {
		if slot := "unused" + strconv.Itoa(n); s.Current[slot] == "" {
			s.Current[slot] = string(v.ID)
			return
		}
	}
}

// unusedSlot returns the unusedN that holds a volume, or "". Future volumes share an ID, and the last is the newest.
func (s *State) unusedSlot(id pve.VolumeID) string {
	for _, key := range slices.Backward(s.keys()) {
		if volume.IsUnused(key) && s.Current[key] == string(id) {
			return key
		}
	}
	return ""
}
