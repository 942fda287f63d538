package model

import (
	"cmp"
	"iter"
	"slices"

	"idem.pve/internal/cluster"
)

// Origins yields the guests to look in for a property that a clone inherits and the config does not show, such as the firewall.
// A guest that exists is its own origin. A clone that is not made yet has its source and, if that is not made either, the source's
// source, and so on. Each comes with the name of the snapshot that is cloned, or "".
func (s *State) Origins() iter.Seq2[*cluster.Found, string] {
	return func(yield func(*cluster.Found, string) bool) {
		found, snapshot := cmp.Or(s.Observed, s.CopiedFrom), s.CopiedSnapshot
		for found != nil && yield(found, snapshot) {
			found, snapshot = found.Outside.Source, found.Outside.Snapshot
		}
	}
}

// OriginInPVE returns the one of the Origins that PVE can be asked about, or nil if none is made yet.
func (s *State) OriginInPVE() (origin *cluster.Found, snapshot string) {
	for found, snapshot := range s.Origins() {
		if live := found.Reading(); live != nil {
			return live, snapshot
		}
	}
	return nil, ""
}

// KeepsItsVolumes reports whether PVE has the guest, and no earlier entry of a site will move, convert or remove a volume that is
// in effect. Then what PVE says these volumes do not allow, such as a snapshot, will still be impossible.
func (s *State) KeepsItsVolumes() bool {
	live := Existing(s.Traits, s.Observed.Reading(), s.Answers)
	return live != nil && !slices.ContainsFunc(live.Slots(), func(slot string) bool {
		return live.Current[slot] != "" && s.InEffect(slot).ID != live.InEffect(slot).ID
	})
}
