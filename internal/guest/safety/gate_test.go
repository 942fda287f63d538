package safety_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/safety"
	"idem.pve/internal/volume"
)

// A danger is what one guard is there for, and the words by which we know that it has objected.
type danger struct {
	arrange func(w *world)
	says    string
}

// dangers has one for each guard. All concern the volume in world.slot, or the guest that has it.
var dangers = map[string]danger{
	"PendingChanges": {func(w *world) { w.guest.Deletes[w.otherSlot] = true }, "its deletion is pending"},
	"Protection":     {func(w *world) { w.guest.Current["protection"] = "1" }, "is protected"},
	"OtherSlots":     {func(w *world) { w.guest.Current[w.freeSlot] = w.guest.Current[w.slot] }, "is also attached as"},
	"Snapshots":      {func(w *world) { w.sim.AddSnapshot(100, "kept") }, "kept"},
	"Borrowers":      {func(w *world) { w.sim.SetConfig(300, "scsi5", string(w.guest.VolumeIn(w.slot).ID)) }, "is used by VM 300"},
	"Downtime":       {func(w *world) { w.guest.Status = cluster.Running }, "restart:"},
	"Name":           {func(w *world) { w.guest.Current[w.guest.Traits.NameKey] = "renamed" }, "rename:"},
	"Backups":        {func(w *world) { w.backup.Protected = true }, "say `protected: false`"},
	"UnusedSlots": {
		func(w *world) { w.task.Volumes["unused0"] = volume.Want{Slot: "unused0", State: volume.Absent} }, "would become unused0",
	},
	"Start": {func(w *world) { w.guest.Current["hookscript"] = w.snippetOnlyOnPVE1(); w.guest.Node = "pve2" }, "could not start"},
}

// An operation is a step with one kind of effect, and the guards that must object when they meet their danger.
// All other guards must let it pass. "vm:" before a guard says that it objects only for a VM.
type operation struct {
	effect   func(w *world) model.Effect
	objected string
}

// of gives an effect the slot that the dangers concern.
func of(e model.Effect) func(*world) model.Effect {
	return func(w *world) model.Effect {
		e := e
		e.Key = w.slot
		return e
	}
}

func plain(e model.Effect) func(*world) model.Effect { return func(*world) model.Effect { return e } }

var operations = map[model.Kind]operation{
	model.Set:     {plain(model.Effect{Key: "cores", Value: "2"}), "vm:PendingChanges"},
	model.Revert:  {plain(model.Effect{Key: "cores"}), "vm:PendingChanges"},
	model.Detach:  {of(model.Effect{}), "vm:PendingChanges UnusedSlots"},
	model.Destroy: {of(model.Effect{}), "vm:PendingChanges Protection OtherSlots Snapshots Borrowers"},
	model.Resize:  {of(model.Effect{Value: "8G"}), ""},
	model.Move:    {of(model.Effect{Storage: "nfs"}), "OtherSlots Snapshots Borrowers"},
	model.Take: {func(w *world) model.Effect {
		source := w.guest // the dangers lie with the guest that gives the volume away
		w.guest = w.read(200)
		return model.Effect{Key: w.freeSlot, Source: source, SourceSlot: w.slot, Volume: source.VolumeIn(w.slot), Value: source.Current[w.slot]}
	}, "OtherSlots Snapshots Borrowers"},
	model.ConvertVolume: {of(model.Effect{Storage: "local-lvm"}), "OtherSlots Borrowers"},
	model.MigrateVolume: {of(model.Effect{Storage: "local-lvm"}), "Borrowers"},
	model.Migrate:       {plain(model.Effect{Value: "pve2"}), "Start"},
	model.MakeTemplate:  {plain(model.Effect{}), "Snapshots"},
	model.Start:         {plain(model.Effect{}), "PendingChanges Start"},
	model.Stop: {func(w *world) model.Effect {
		return model.Effect{Asked: !w.guest.IsUp(), Reason: "a change needs it"}
	}, "PendingChanges Downtime"},
	model.Resume:         {plain(model.Effect{}), ""},
	model.ApplyPending:   {plain(model.Effect{}), "PendingChanges"},
	model.Create:         {plain(model.Effect{}), ""},
	model.TakeSnapshot:   {plain(model.Effect{Value: "new"}), ""},
	model.DeleteSnapshot: {plain(model.Effect{Value: "kept"}), ""},
	model.Rollback: {func(w *world) model.Effect {
		return model.Effect{Value: "kept", Config: w.guest.Observed.Current}
	}, "Protection Borrowers Name"},
	model.TakeBackup:   {plain(model.Effect{}), "vm:PendingChanges"},
	model.DeleteBackup: {func(w *world) model.Effect { return model.Effect{Backup: w.backup} }, "Backups"},
	model.DestroyGuest: {plain(model.Effect{}), "Protection Borrowers"},
	model.RequestHA:    {plain(model.Effect{Value: "started"}), ""},
	model.SetOutside:   {plain(model.Effect{Key: "pool", Value: "prod"}), ""},
}

func TestEveryKindOfEffectAndEveryGuardHasItsRow(t *testing.T) {
	for kind := range model.KindCount {
		assert.Contains(t, operations, kind, "say which guards must object to this new model.Kind")
	}
	assert.ElementsMatch(t, safety.GuardNames(), slices.Collect(maps.Keys(dangers)), "each guard needs its danger")
	for guard := range dangers {
		assert.True(t, slices.ContainsFunc(slices.Collect(maps.Values(operations)), func(o operation) bool {
			return strings.Contains(o.objected, guard)
		}), "no operation meets the guard %s", guard)
	}
}

func TestEveryOperationMeetsEveryGuard(t *testing.T) {
	for _, guestType := range []string{"vm", "container"} {
		for guard, danger := range dangers {
			t.Run(guestType+"/"+guard, func(t *testing.T) {
				t.Parallel()
				sim := newCluster(t, guestType)
				for kind, operation := range operations {
					w := newWorld(t, sim, guestType)
					danger.arrange(w)
					effect := operation.effect(w)
					effect.Kind = kind
					objected := strings.Fields(operation.objected)
					want := slices.Contains(objected, guard) || slices.Contains(objected, guestType+":"+guard)
					objections := w.objectionsTo(effect)
					assert.Equal(t, want, strings.Contains(objections, danger.says), "kind %d got the objections %q", kind, objections)
				}
			})
		}
	}
}

func TestNoGuardObjectsWhereThereIsNoDanger(t *testing.T) {
	for _, guestType := range []string{"vm", "container"} {
		sim := newCluster(t, guestType)
		for kind, operation := range operations {
			w := newWorld(t, sim, guestType)
			effect := operation.effect(w)
			effect.Kind = kind
			assert.Empty(t, w.objectionsTo(effect), "kind %d on a %s", kind, guestType)
		}
	}
}

// A stop, a start and a VM's write destroy a volume whose deletion is pending, so they must meet the guards of a destruction.
func TestAPendingDestructionMeetsTheGuardsOfADestruction(t *testing.T) {
	for _, guard := range []string{"Protection", "OtherSlots", "Borrowers"} {
		sim := newCluster(t, "vm")
		for _, effect := range []model.Effect{{Kind: model.Start}, {Kind: model.Stop, Asked: true}, {Kind: model.Set, Key: "cores", Value: "2"}} {
			w := newWorld(t, sim, "vm")
			dangers[guard].arrange(w)
			w.guest.Deletes[w.slot] = true
			assert.Contains(t, w.objectionsTo(effect), dangers[guard].says, fmt.Sprint(guard, effect.Kind))
		}
	}
}

func TestAStepWithoutEffectsCannotEnterAPlan(t *testing.T) {
	w := newWorld(t, newCluster(t, "vm"), "vm")
	require.Panics(t, func() { safety.NewGate(w.task, w.guest, nil, false).Add(model.Op{Summary: "do something"}) })
}
