package model

import (
	"cmp"
	"iter"
	"slices"

	"idem.pve/internal/cluster"
)

// Origins yields the guests from which this one has what its config does not show, such as its firewall. The first is the guest
// itself, or its source if it is a clone that is not made yet. In a site's preview the source may be such a clone too, and its own source follows.
// Each comes with its snapshot that is copied, or "".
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

// AwaitsVolumes reports whether an earlier entry of a site has yet to make, move, convert or remove one of the guest's volumes.
// Then PVE's answer to what its volumes allow does not hold.
func (s *State) AwaitsVolumes() bool {
	if !s.Observed.IsPredicted() {
		return false
	}
	live := Existing(s.Traits, s.Observed.Reading(), s.Answers)
	return live == nil || slices.ContainsFunc(slices.Concat(s.Slots(), live.Slots()), func(slot string) bool {
		return s.VolumeIn(slot).ID != live.VolumeIn(slot).ID
	})
}
