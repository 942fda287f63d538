package model

import (
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// A Kind is a sort of Effect. A new one needs a case in Apply, one in lossesOf if it can cost a volume its data
// or its name, and a row in the test that crosses each kind with each guard.
type Kind int

const (
	Set            Kind = iota // Key gets Value, or is deleted if that is ""
	Revert                     // the pending change of Key is dropped
	Detach                     // the slot Key is emptied, and a volume that the guest owns becomes an unusedN
	Destroy                    // the slot Key is emptied, and a volume that the guest owns is freed
	Resize                     // the volume in Key gets the size Value
	Move                       // the volume in Key is copied to Storage under a new name, and the original is freed
	Take                       // the volume in SourceSlot of Source comes to Key, under a new name
	ConvertVolume              // the volume in Key becomes the base for linked clones, under a new name
	MigrateVolume              // Volume goes along to another node, to Storage, perhaps under a new name
	Migrate                    // the guest goes to the node Value
	MakeTemplate               // the guest becomes a template
	Start                      // the guest boots
	Stop                       // the guest shuts down
	Resume                     // a paused guest runs on
	ApplyPending               // PVE applies what is pending; Foresee adds this, so no planner has to
	Create                     // the guest comes to be
	DestroyGuest               // the guest and the volumes that it owns are destroyed
	SetOutside                 // a property outside the config changes, such as the pool; Key is its option
	RequestHA                  // HA is asked to keep the guest in the state Value, or to let go of it for ""
	TakeSnapshot               // the snapshot Value comes to be
	DeleteSnapshot             // the snapshot Value is deleted
	Rollback                   // the config becomes Config, that of the snapshot Value, and its volumes get their data of that time
	TakeBackup                 // a backup comes to be beside the Earlier ones
	DeleteBackup               // Backup is deleted
	KindCount                  // the number of kinds
)

// An Effect is one thing that PVE does in a step. The same effects feed the guards, the prediction,
// later plans of the same run, the cache and the order of a site.
type Effect struct {
	Kind   Kind
	Option string // the option to name in a refusal; by default that of Key

	Key    string
	Value  string
	Volume volume.Volume // what the slot Key holds beforehand; Foresee fills it in if it is left out
	Hot    bool          // a running guest takes the change at once

	Storage, Format string // of a volume that gets a new name
	Source          *State
	SourceSlot      string

	Config  map[string]string
	Backup  cluster.Backup
	Earlier []pve.VolumeID // the guest's backups on that storage, by which the new one is told

	Automatic   bool   // PVE does it by itself, beside what was sent
	Temporary   bool   // a Stop, or a lifting of the protection, that the run has to undo
	ThenDestroy bool   // a Detach that is the first half of a destruction
	Asked       bool   // a Stop that the task itself asks for
	Reason      string // why a Stop is needed that the task does not ask for
}

// writesKey reports whether the effect is a part of a request that writes the config.
func (e Effect) writesKey() bool {
	return !e.Automatic && slices.Contains([]Kind{Set, Revert, Detach, Destroy}, e.Kind)
}

// A Loss is a volume that a step destroys, renames or rolls back. The guards that protect data look at nothing else.
type Loss struct {
	Cause  Kind
	Option string // "" stands for that of Slot
	Source *State // the guest that has the volume, if it is not the task's own
	Slot   string
	Volume volume.Volume
}

// Foresee completes an op with what PVE will do beyond what the planner has stated.
func (s *State) Foresee(op *Op) {
	op.Guest = s.Guest
	writes := op.Has(Take, TakeBackup) || slices.ContainsFunc(op.Effects, Effect.writesKey) // a backup starts a stopped VM's QEMU
	starts := op.Has(Start) && !op.Has(Rollback)                                            // a rollback drops what is pending
	if starts || op.Has(Stop) || writes && s.Traits.WriteAppliesPending && !s.IsUp() {
		op.Effects = append(op.Effects, Effect{Kind: ApplyPending, Automatic: true})
	}
	for i := range op.Effects {
		e := &op.Effects[i]
		if e.Volume.ID == "" && volume.IsSlot(e.Key) {
			e.Volume = s.VolumeIn(e.Key)
		}
		op.Losses = append(op.Losses, s.lossesOf(*e, op)...)
		op.Needs = slices.Concat(op.Needs, s.needsOf(*e, op))
	}
}

func (s *State) lossesOf(e Effect, op *Op) []Loss {
	var losses []Loss
	switch e.Kind {
	case Set, Detach, Destroy:
		// PVE frees the volume of an unusedN however the key is deleted.
		if (e.Kind == Destroy || e.Value == "" && volume.IsUnused(e.Key)) && s.OwnsData(e.Volume) {
			losses = append(losses, Loss{Cause: Destroy, Option: e.Option, Slot: e.Key, Volume: e.Volume})
		}
	case Move, ConvertVolume, MigrateVolume:
		losses = append(losses, Loss{Cause: e.Kind, Option: e.Option, Slot: e.Key, Volume: e.Volume})
	case Take:
		if e.Source != nil {
			losses = append(losses, Loss{Cause: Take, Option: e.Option, Source: e.Source, Slot: e.SourceSlot, Volume: e.Volume})
		}
	case Rollback:
		losses = rollbackLosses(e)
	case ApplyPending:
		for _, slot := range s.PendingKeys() {
			if s.Deletes[slot] && volume.IsSlot(slot) && !op.Writes(slot) && s.OwnsData(s.VolumeIn(slot)) && len(s.BlockingSnapshots(slot)) == 0 {
				losses = append(losses, Loss{Cause: ApplyPending, Slot: slot, Volume: s.VolumeIn(slot)})
			}
		}
	case DestroyGuest:
		for _, slot := range s.Slots() {
			for _, v := range s.VolumesIn(slot) {
				if s.OwnsData(v) {
					losses = append(losses, Loss{Cause: DestroyGuest, Slot: slot, Volume: v})
				}
			}
		}
	}
	return losses
}
