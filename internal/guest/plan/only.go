package plan

import (
	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
)

// The methods in this file are for a planner in Rules.Only.

// RequireGuest returns the task's guest, or refuses the task and returns nil. A preview assumes that an earlier task makes it.
func (b *Builder) RequireGuest() *model.State {
	t := b.Task
	if b.Guest() == nil && !t.UnknownGuest {
		b.Missing("guest", "there is no VM or container %s that this login may see; check the name and VM.Audit, or create it first", t.Args.Str("guest"))
	}
	if b.Guest() == nil && (b.in.Preview || t.UnknownGuest) {
		b.assumeGuest()
	}
	return b.Guest()
}

// Start adds the step that starts the guest.
func (b *Builder) Start() {
	b.changePower(model.ActionStart, "start", cluster.Running, b.statusCall("start", nil), model.Effect{Kind: model.Start})
}
