package safety

import "idem.pve/internal/guest/model"

// A cause says how the guards treat the volumes that one kind of effect destroys or renames.
// The flags are exemptions, so a kind without a row meets every guard.
type cause struct {
	verb  string // completes "would ... VOLUME"
	doing string // completes "... would take it away"
	takes string // stands for "it" there, if the volume itself stays
	loses string // completes "is protected against ..."

	keepsData      bool // the volume only gets another name or place, so protection does not apply
	takesSnapshots bool // its snapshots go with it, or have a rule of their own
	takesAllSlots  bool // every slot that has the volume is changed along with it
}

var causes = map[model.Kind]cause{
	model.Destroy:      {verb: "destroy", doing: "destroying it", loses: "losing a volume"},
	model.ApplyPending: {verb: "destroy", doing: "destroying it", loses: "losing a volume whose deletion is pending"},
	model.DestroyGuest: {loses: "being destroyed", takesSnapshots: true, takesAllSlots: true},
	model.Rollback:     {doing: "the rollback", takes: "its newer data", takesSnapshots: true, takesAllSlots: true},
	model.Move:         {verb: "move", doing: "moving it", keepsData: true},
	model.Take:         {verb: "take", doing: "the handover, which renames it,", keepsData: true},
	model.ConvertVolume: {
		verb: "convert", doing: "the conversion to a template, which renames it,", keepsData: true, takesSnapshots: true,
	},
	model.MigrateVolume: {verb: "migrate", doing: "the migration", keepsData: true, takesSnapshots: true, takesAllSlots: true},
}
