package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A Forecast is what the entries of a site that a preview waits for will have made, in their order.
// A Reader lays it over what it reads, so that the preview sees the cluster that its apply will find.
type Forecast []Prediction

// A Prediction is what one task is going to make or change: a guest, a snapshot or a file.
type Prediction struct {
	before, after *Found // before is nil for a new guest

	snapshot   string
	snapshotOf Guest

	file pve.VolumeID
	node string // "" if every node will have the file
}

// Outside is what a prediction knows of a guest's properties outside its config, such as its firewall.
type Outside struct {
	// Planned has the properties that a task names, by option. Each is of a type that only the code for that option knows.
	Planned map[string]any
	// Source is the guest from which a clone that is not made yet inherits what Planned lacks. Snapshot is the one that it copies, or "".
	Source   *Found
	Snapshot string
}

// PredictGuest says that a task will turn a guest, or nil, into another.
func PredictGuest(before *Found, after Guest, config Config, outside Outside) *Prediction {
	p := &Prediction{before: before, after: newFound(after, config)}
	p.after.Outside = outside
	return p
}

// PredictSnapshot says that a task will take a snapshot of a guest.
func PredictSnapshot(g Guest, name string) *Prediction {
	return &Prediction{snapshot: name, snapshotOf: g}
}

// PredictFile says that a task will store a file on a node, or for "" on all.
func PredictFile(node string, id pve.VolumeID) *Prediction { return &Prediction{file: id, node: node} }

// guest returns what a search is going to find, given what it finds now. Either may be nil.
func (f Forecast) guest(s Search, g *Found) *Found {
	for _, p := range f {
		switch {
		case p.after == nil || p.after.Type != s.Type:
		case g != nil && p.before != nil && isSameGuest(g.Guest, p.before.Guest):
			g = p.applyTo(g)
		case s.matches(p.after.Guest) && (g == nil || s.prefers(p.after.Guest, g.Guest)):
			g = p.applyTo(p.before)
		}
	}
	return g
}

// isSameGuest compares by name too, as a guest that is not made yet may have no VMID.
func isSameGuest(a, b Guest) bool { return a.VMID == b.VMID && (a.VMID != 0 || a.Name == b.Name) }

func (s Search) matches(g Guest) bool {
	if s.VMID != 0 {
		return g.VMID == s.VMID
	}
	return g.Name == s.Name
}

// prefers reports whether the search's node picks a guest over its namesake.
func (s Search) prefers(g, namesake Guest) bool {
	return strings.EqualFold(g.Node, s.Node) && !strings.EqualFold(namesake.Node, s.Node)
}

// applyTo makes only the task's own changes to a guest, since tasks for different slots are previewed side by side.
func (p Prediction) applyTo(g *Found) *Found {
	if g == nil {
		return &Found{Guest: p.after.Guest, Config: p.after.Config, Outside: p.after.Outside, isPredicted: true}
	}
	guest, config := g.Guest, g.Clone()
	copyChanges(config.Current, p.before.Current, p.after.Current)
	copyChanges(config.Pending, p.before.Pending, p.after.Pending)
	copyChanges(config.Deletes, p.before.Deletes, p.after.Deletes)
	if p.after.Status != p.before.Status {
		guest.Status = p.after.Status
	}
	if p.after.HA != p.before.HA || p.after.HAError != p.before.HAError {
		guest.HA, guest.HAError = p.after.HA, p.after.HAError
	}
	if p.after.Node != p.before.Node {
		guest.nodeNow, guest.Node = cmp.Or(guest.nodeNow, guest.Node), p.after.Node
	}
	predicted := newFound(guest, config)
	predicted.isPredicted, predicted.reading, predicted.Outside = true, g.Reading(), g.Outside
	if len(p.after.Outside.Planned) > 0 { // a disk entry plans none, and must not undo those of the guest's entry
		predicted.Outside.Planned = p.after.Outside.Planned
	}
	return predicted
}

func copyChanges[V comparable](into, before, after map[string]V) {
	for _, key := range idem.Keys(before, after) {
		old, had := before[key]
		if value, has := after[key]; !has {
			delete(into, key)
		} else if !had || value != old {
			into[key] = value
		}
	}
}

// IsPredicted reports whether an earlier entry of a site has yet to make or change the guest, so that PVE's answers about it may not hold.
func (f *Found) IsPredicted() bool { return f != nil && f.isPredicted }

// Reading returns the guest as PVE has it now, without any prediction. It is nil for one that is not made yet, and for nil.
func (f *Found) Reading() *Found {
	if f.IsPredicted() {
		return f.reading
	}
	return f
}

// AwaitsSnapshot reports whether an earlier entry of the site is going to take a snapshot of a guest.
func (a *Answers) AwaitsSnapshot(g Guest, name string) bool {
	return slices.ContainsFunc(a.forecast, func(p Prediction) bool { return p.snapshot == name && isSameGuest(p.snapshotOf, g) })
}

// storesFile reports whether a file is going to be stored on a node.
func (f Forecast) storesFile(node string, id pve.VolumeID) bool {
	return slices.ContainsFunc(f, func(p Prediction) bool { return p.file == id && (p.node == "" || strings.EqualFold(p.node, node)) })
}

// withForecast returns a fact that is read as PVE has it, which all tasks share, and then amended for one task.
func withForecast[T any](live Fact[T], amend func(Forecast, T, error) (T, error)) Fact[T] {
	return Fact[T]{live.Key, notCached, func(ctx context.Context, r *Reader) (T, error) {
		present := *r
		present.Forecast = nil
		value, err := live.Read(ctx, &present)
		return amend(r.Forecast, value, err)
	}}
}
