package model_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/pkg/idem"
)

var (
	vm        = &model.Traits{Type: cluster.QEMU, WriteAppliesPending: true, DestroysInOneWrite: true}
	container = &model.Traits{Type: cluster.LXC, DeletionKeepsPending: true}
)

const (
	own      = "tank:vm-100-disk-0"
	second   = "tank:vm-100-disk-1"
	borrowed = "tank:vm-200-disk-0"
)

// parse reads guest 100 from words: its power, "key=value" in effect, "+key=value" pending,
// "-key" for a pending deletion and "!key" for one that destroys the volume.
func parse(traits *model.Traits, text string, snapshots cluster.SnapshotConfigs) *model.State {
	words := strings.Fields(text)
	found := &cluster.Found{Guest: cluster.Guest{Type: traits.Type, VMID: 100, Node: "pve1", Status: cluster.Power(words[0])}, Config: cluster.NewConfig()}
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); word[0] {
		case '+':
			found.Pending[key[1:]] = value
		case '-', '!':
			found.Deletes[key[1:]] = word[0] == '!'
		default:
			found.Current[key] = value
		}
	}
	answers := cluster.NewAnswers()
	cluster.SnapshotsOf(found).Assume(answers, snapshots)
	return model.Existing(traits, found, answers)
}

// format is the inverse of parse.
func format(s *model.State) string {
	words := []string{string(s.Status)}
	for _, key := range idem.Keys(s.Current) {
		words = append(words, key+"="+s.Current[key])
	}
	for _, key := range idem.Keys(s.Pending) {
		words = append(words, "+"+key+"="+s.Pending[key])
	}
	for _, key := range idem.Keys(s.Deletes) {
		words = append(words, map[bool]string{false: "-", true: "!"}[s.Deletes[key]]+key)
	}
	return strings.Join(words, " ")
}

func TestWhatPVEDoes(t *testing.T) {
	set := func(key, value string) model.Effect { return model.Effect{Kind: model.Set, Key: key, Value: value} }
	on := func(kind model.Kind, key string) model.Effect { return model.Effect{Kind: kind, Key: key} }
	for name, tc := range map[string]struct {
		traits    *model.Traits
		before    string
		snapshots cluster.SnapshotConfigs
		effect    model.Effect
		after     string
		loses     string // the volumes that are destroyed or renamed
	}{
		"a stopped guest takes a change at once": {traits: vm, before: "stopped cores=1", effect: set("cores", "2"), after: "stopped cores=2"},
		"a running one keeps it pending":         {traits: vm, before: "running cores=1", effect: set("cores", "2"), after: "running cores=1 +cores=2"},
		"unless it is hot": {
			traits: vm, before: "running onboot=0", effect: model.Effect{Kind: model.Set, Key: "onboot", Value: "1", Hot: true}, after: "running onboot=1",
		},
		"the value in effect cancels a pending one": {traits: vm, before: "running cores=1 +cores=2", effect: set("cores", "1"), after: "running cores=1"},
		"a revert drops a pending deletion":         {traits: vm, before: "running scsi0=" + own + " !scsi0", effect: on(model.Revert, "scsi0"), after: "running scsi0=" + own},
		"a write to a stopped VM applies all that is pending": {
			traits: vm, before: "stopped scsi0=" + own + " +sockets=2 !scsi0", effect: set("cores", "2"), after: "stopped cores=2 sockets=2", loses: own,
		},
		"a write to a stopped container does not": {
			traits: container, before: "stopped +swap=2", effect: set("cores", "2"), after: "stopped cores=2 +swap=2",
		},
		"a start does for both": {traits: container, before: "stopped +swap=2", effect: model.Effect{Kind: model.Start}, after: "running swap=2"},
		"and so does a stop": {
			traits: vm, before: "running sata0=" + own + " -sata0", effect: model.Effect{Kind: model.Stop}, after: "stopped unused0=" + own,
		},
		"a snapshot holds up a pending destruction": {
			traits: vm, before: "running sata0=" + own + " !sata0", snapshots: cluster.SnapshotConfigs{"old": {"sata0": own}},
			effect: model.Effect{Kind: model.Stop}, after: "stopped sata0=" + own + " !sata0",
		},
		"a detached volume goes to the lowest free unusedN": {
			traits: vm, before: "stopped scsi0=" + own + ",size=1G unused1=" + second, effect: on(model.Detach, "scsi0"),
			after: "stopped unused0=" + own + " unused1=" + second,
		},
		"a VM forgets a borrowed one": {traits: vm, before: "stopped scsi0=" + borrowed, effect: on(model.Detach, "scsi0"), after: "stopped"},
		"a container keeps it as unused": {
			traits: container, before: "stopped mp0=" + borrowed + ",mp=/a", effect: on(model.Detach, "mp0"), after: "stopped unused0=" + borrowed,
		},
		"attaching an unused volume frees its unusedN": {traits: vm, before: "stopped unused0=" + own, effect: set("scsi0", own), after: "stopped scsi0=" + own},
		"deleting an unusedN destroys its volume":      {traits: vm, before: "stopped unused0=" + own, effect: set("unused0", ""), after: "stopped", loses: own},
		"a destruction frees an own volume":            {traits: vm, before: "stopped scsi0=" + own, effect: on(model.Destroy, "scsi0"), after: "stopped", loses: own},
		"but not a borrowed one":                       {traits: vm, before: "stopped scsi0=" + borrowed, effect: on(model.Destroy, "scsi0"), after: "stopped"},
		"a destruction that cannot be hot-plugged waits": {
			traits: vm, before: "running sata0=" + own, effect: on(model.Destroy, "sata0"), after: "running sata0=" + own + " !sata0", loses: own,
		},
		"a pending volume pushes the old one out": {
			traits: vm, before: "stopped sata0=" + own + " +sata0=" + second, effect: model.Effect{Kind: model.Start}, after: "running sata0=" + second + " unused0=" + own,
		},
		"a resize does not reach a pending edit": {
			traits: vm, before: "running scsi0=" + own + ",size=1G +scsi0=" + own + ",size=1G,ssd=1", effect: model.Effect{Kind: model.Resize, Key: "scsi0", Value: "2G"},
			after: "running scsi0=" + own + ",size=2G +scsi0=" + own + ",size=1G,ssd=1",
		},
		"a destroyed guest takes all its own volumes along": {
			traits: vm, before: "stopped scsi0=" + own + " scsi1=" + borrowed + " unused0=" + second, effect: model.Effect{Kind: model.DestroyGuest},
			after: "absent scsi0=" + own + " scsi1=" + borrowed + " unused0=" + second, loses: own + " " + second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			state, op := parse(tc.traits, tc.before, tc.snapshots), &model.Op{Effects: []model.Effect{tc.effect}}
			state.Foresee(op)
			state.Apply(op.Effects...)
			assert.Equal(t, tc.after, format(state))
			var lost []string
			for _, loss := range op.Losses {
				lost = append(lost, string(loss.Volume.ID))
			}
			assert.Equal(t, tc.loses, strings.Join(lost, " "))
			assert.Equal(t, tc.before, format(model.Existing(tc.traits, state.Observed, nil)), "the reading itself stays as it was")
		})
	}
}

func TestARenamedVolumeIsLostToOthersAndKeepsItsOptions(t *testing.T) {
	for _, kind := range []model.Kind{model.Move, model.ConvertVolume, model.MigrateVolume} {
		t.Run(fmt.Sprint(kind), func(t *testing.T) {
			state := parse(vm, "stopped scsi0="+own+",size=1G,ssd=1", nil)
			op := &model.Op{Effects: []model.Effect{{Kind: kind, Key: "scsi0", Storage: "nfs", Format: "qcow2"}}}
			state.Foresee(op)
			state.Apply(op.Effects...)
			assert.Equal(t, []model.Loss{{Cause: kind, Slot: "scsi0", Volume: op.Effects[0].Volume}}, op.Losses)
			v := state.VolumeIn("scsi0")
			assert.True(t, v.IsFuture(), "only the apply knows its name")
			assert.Equal(t, []string{"nfs", "qcow2", "1G", "1"}, []string{v.Storage(), v.Format(), v.Props["size"], v.Props["ssd"]})
		})
	}
}
