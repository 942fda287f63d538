package pvesim

import "idem.pve/tests/pvesim/internal/core"

// HAResource returns a guest's HA resource as it is stored, without defaults, or nil if the guest is not in HA.
func (s *Sim) HAResource(vmid int) (options map[string]string) {
	s.cluster.Do(func() {
		if s.cluster.InHA(vmid) {
			options = s.cluster.HA[vmid].Options.Clone()
		}
	})
	return options
}

// HAState returns the state in which the HA manager holds a guest, such as started, stopped or error.
// It is empty until the manager has taken up the resource, and after it has let go. Idle waits for the manager.
func (s *Sim) HAState(vmid int) (state string) {
	s.cluster.Do(func() {
		if service := s.cluster.HAService(vmid); service != nil {
			state = service.State
		}
	})
	return state
}

// HoldHA keeps the HA manager from acting, so that resources stay queued, or lets it catch up.
func (s *Sim) HoldHA(held bool) { s.cluster.Do(func() { s.cluster.HoldHA(held) }) }

// FailHAStart makes every start of a guest by the HA manager fail, which ends in the state error. The guest need not exist yet.
func (s *Sim) FailHAStart(vmid int, fail bool) {
	s.cluster.Do(func() { s.cluster.FailHAStarts(vmid, fail) })
}

// AddHAGroup adds a group with nodes such as "pve1:2,pve2". On PVE 9 that makes a cluster whose groups are not migrated yet.
func (s *Sim) AddHAGroup(name, nodes string) {
	s.cluster.Do(func() {
		s.cluster.HAGroups = s.cluster.HAGroups.With(core.Section{Type: "group", ID: name, Values: map[string]string{"nodes": nodes}})
		s.cluster.WakeHAForAll()
	})
}
