// Package model knows what PVE does to a guest. A State is one guest, an Effect is one thing that a request does to it,
// and State.Apply predicts the outcome. The package does no I/O, and knows nothing of what a task wants.
package model

import (
	"cmp"
	"maps"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Absent is the status of a guest that is destroyed.
const Absent cluster.Power = "absent"

// A State is one guest, as it was read or as a plan predicts it.
type State struct {
	cluster.Guest
	cluster.Config
	Traits *Traits
	// Answers has what the config does not tell, such as the snapshots.
	Answers *cluster.Answers

	// Observed is the guest as the plan found it, or nil. In a site's preview that includes what earlier entries will do.
	Observed *cluster.Found
	// CopiedFrom is the source of a clone that does not exist yet.
	CopiedFrom *cluster.Found
	// CopiedSnapshot is the source's snapshot that the clone gets, if that has been taken yet.
	CopiedSnapshot string
	// RestoredFrom is the backup of a guest that does not exist yet.
	RestoredFrom *cluster.Archive
	// Assumed says that a preview takes an earlier task to make the guest or its source, so the config is a guess.
	Assumed bool

	// migrated has, by slot, the volume as it was before a planned migration.
	migrated map[string]volume.Volume
}

// Existing returns the state of a guest that was read, or nil for nil.
func Existing(traits *Traits, found *cluster.Found, answers *cluster.Answers) *State {
	if found == nil {
		return nil
	}
	return &State{Guest: found.Guest, Config: found.Clone(), Traits: traits, Answers: answers, Observed: found, migrated: map[string]volume.Volume{}}
}

// Blank returns the state of a guest that does not exist yet.
func Blank(traits *Traits, vmid int, name, node string, answers *cluster.Answers) *State {
	guest := cluster.Guest{Type: traits.Type, VMID: vmid, Node: node, Name: name, Status: cluster.Stopped}
	return &State{Guest: guest, Config: cluster.NewConfig(), Traits: traits, Answers: answers, migrated: map[string]volume.Volume{}}
}

// Copy returns a state whose changes do not reach s.
func (s *State) Copy() *State {
	out := *s
	out.Config, out.migrated = s.Clone(), maps.Clone(s.migrated)
	return &out
}

// Exists reports whether PVE has the guest already.
func (s *State) Exists() bool { return s.Observed.Reading() != nil }

// IsCopy reports whether the guest is still to be cloned or restored, and so starts with the config of another.
func (s *State) IsCopy() bool { return s.CopiedFrom != nil || s.RestoredFrom != nil }

func (s *State) IsTemplate() bool  { return s.Current["template"] == "1" }
func (s *State) IsProtected() bool { return s.Current["protection"] == "1" }

// Keys returns the config keys that are in effect or pending.
func (s *State) Keys() []string { return idem.Keys(s.Current, s.Pending) }

// Slots returns those of the keys that hold a volume.
func (s *State) Slots() []string {
	return slices.DeleteFunc(s.Keys(), func(key string) bool { return !volume.IsSlot(key) })
}

// PendingKeys returns the keys whose change or deletion waits for a restart.
func (s *State) PendingKeys() []string {
	keys := slices.Concat(idem.Keys(s.Pending), idem.Keys(s.Deletes))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Latest returns a key's pending value, or else the one in effect even if its deletion is pending.
func (s *State) Latest(key string) string { return cmp.Or(s.Pending[key], s.Current[key]) }

// InEffect returns the volume that a slot has in effect.
func (s *State) InEffect(slot string) volume.Volume {
	v, _ := volume.Parse(s.Current[slot])
	return v
}

// VolumeIn returns what a slot holds by its latest value. A resize does not reach a pending edit, so the size in effect counts.
func (s *State) VolumeIn(slot string) volume.Volume {
	if s.Pending[slot] == "" {
		return s.InEffect(slot)
	}
	v, _ := volume.Parse(s.Pending[slot])
	if inEffect := s.InEffect(slot); inEffect.ID == v.ID && inEffect.Props["size"] != "" {
		v = v.With("size", inEffect.Props["size"])
	}
	return v.Allocated() // a running container keeps the request for a volume pending, not the volume
}

// IsBeingReplaced reports whether a slot has one volume in effect and another pending.
func (s *State) IsBeingReplaced(slot string) bool {
	if !volume.IsSlot(slot) || s.Pending[slot] == "" {
		return false
	}
	inEffect := s.InEffect(slot)
	return inEffect.ID != "" && !inEffect.IsCD() && inEffect.ID != s.VolumeIn(slot).ID
}

// VolumesIn returns the volume in a slot or, if that is being replaced, the one in effect and then the pending one.
func (s *State) VolumesIn(slot string) []volume.Volume {
	if s.IsBeingReplaced(slot) {
		return []volume.Volume{s.InEffect(slot), s.VolumeIn(slot)}
	}
	return []volume.Volume{s.VolumeIn(slot)}
}

// BeforeMigration returns a slot's volume under the name that it has until a planned migration. The migration may
// rename it, but does so in every slot and snapshot, so the old name still tells which of those share it.
func (s *State) BeforeMigration(slot string, v volume.Volume) volume.Volume {
	if before, ok := s.migrated[slot]; ok && v.IsFuture() {
		return before
	}
	return v
}

// UnusedSlot returns the unusedN that holds a volume, or "". Volumes that are not made yet share an ID, and the last is the newest.
func (s *State) UnusedSlot(id pve.VolumeID) string {
	holders := map[string]bool{}
	for key, value := range s.Current {
		if value == string(id) && volume.IsUnused(key) {
			holders[key] = true
		}
	}
	if len(holders) == 0 {
		return ""
	}
	return idem.Keys(holders)[len(holders)-1]
}

// Owner returns the VMID of the guest whose removal destroys one of this guest's volumes, or 0 if there is none.
// If PVE does not tell, it may be this guest's, and so it counts as that.
func (s *State) Owner(v volume.Volume) int {
	if v.IsCD() {
		return 0
	}
	owner, sure := s.Answers.Owner(s.Node, v.ID)
	if !sure && s.Exists() {
		return s.VMID
	}
	return owner
}

// Owns reports whether a volume lives and dies with the guest.
func (s *State) Owns(v volume.Volume) bool {
	if v.IsFuture() {
		return v.Storage() != ""
	}
	return s.VMID != 0 && s.Owner(v) == s.VMID
}

// OwnsData is Owns but for the cloud-init drive, which PVE can make anew at any time.
func (s *State) OwnsData(v volume.Volume) bool { return !v.ID.IsCloudInit() && s.Owns(v) }

// Snapshots returns the guest's snapshots.
func (s *State) Snapshots() (cluster.SnapshotConfigs, error) {
	if !s.Exists() {
		return nil, nil
	}
	return cluster.SnapshotsOf(s.Observed).Ask(s.Answers)
}

// SnapshotsWith returns the names of the snapshots that a volume is part of.
func (s *State) SnapshotsWith(id pve.VolumeID) ([]string, error) {
	snapshots, err := s.Snapshots()
	return slices.DeleteFunc(idem.Keys(snapshots), func(name string) bool {
		for key, value := range snapshots[name] {
			if v, _ := volume.Parse(value); volume.IsSlot(key) && v.ID == id {
				return false
			}
		}
		return true
	}), err
}

// BlockingSnapshots returns the snapshots that keep PVE from carrying out the pending destruction of a slot's volume.
func (s *State) BlockingSnapshots(slot string) []string {
	if !s.Deletes[slot] || !s.Traits.DestroysInOneWrite || !volume.IsSlot(slot) || !s.Owns(s.VolumeIn(slot)) {
		return nil
	}
	names, _ := s.SnapshotsWith(s.VolumeIn(slot).ID) // if they cannot be read, the destruction counts as possible
	return names
}
