package plan

import (
	"fmt"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
)

// A Review is the config that a plan leads to, for a type of guest to object to.
type Review struct {
	*Builder
	Config map[string]string // with all that is pending applied
}

// Changes reports whether a key gets a value that the guest has not run with: from the task, or from a pending change at a restart.
func (r Review) Changes(key string) bool {
	was := r.in.Found
	if r.Restarts() && was.Current[key] != r.Config[key] {
		return true
	}
	return r.Task.NamesKey(key) && (was == nil || was.Value(key) != r.Config[key])
}

// Restarts reports whether the plan shuts a running guest down and starts it again.
func (r Review) Restarts() bool { return r.Planned().Has(model.Stop) && r.Planned().Has(model.Start) }

// Flaw is for a config that PVE stores and that cannot work. It is refused, but for a new guest that is
// left stopped: that harms nothing, and the export of a flawed guest must be able to make it again.
func (r Review) Flaw(path, format string, args ...any) {
	if r.History().HasAction(model.ActionCreate) && !r.History().Has(model.Start) {
		r.Warn("%s: %s", path, fmt.Sprintf(format, args...))
	} else {
		r.Refuse(path, format, args...)
	}
}

// reviewLock objects to steps on a locked guest. A run waits for the lock, and then plans again.
func (b *Builder) reviewLock() {
	switch g, steps := b.Guest(), b.Planned(); {
	case len(steps) == 0 || g.Lock == "":
	case !g.IsHibernated(): // only a preview keeps this plan
		b.Warn("%s is locked (%s); the apply will wait for the task that holds the lock, and fail if there is none", g.Guest, g.Lock)
	case steps[0].Action != model.ActionStart:
		b.Missing(b.Task.GuestOption, "%s", g.LockedMessage())
	}
}

// review is the last phase. It adds no step, and objects to what the others have planned.
func (b *Builder) review() {
	t, g := b.Task, b.Guest()
	if b.reviewLock(); g.Assumed {
		return
	}
	switch {
	case !t.Args.Bool("wait_for_ip"):
	case g.Status != cluster.Running:
		b.Missing("wait_for_ip", "%s does not run, so it gets no address; add `state: started`", t.Label())
	case len(t.MACs(g)) == 0:
		b.Refuse("wait_for_ip", "%s has no network interface; give it one in `networks`", t.Label())
	}
	config := map[string]string{}
	for _, key := range g.Keys() {
		config[key] = g.Value(key)
	}
	b.in.Rules.Review(Review{b, config})
}
