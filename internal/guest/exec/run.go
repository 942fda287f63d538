// Package exec carries a task out: it reads the guest, has package plan make a plan, sends the first step,
// waits for it, and starts over. It explains failures, and undoes what a failed run took away for the time being.
package exec

import (
	"context"
	"fmt"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

// An Outcome is what a run did, or in check mode would do. It is valid beside an error too.
type Outcome struct {
	Steps    []idem.Step
	Warnings []string

	Observation *Observation   // the last one; nil if not even the first could be made
	First, Last *cluster.Found // the first and the last reading of the guest; nil if it was never seen
	Addresses   []string       // what wait_for_ip has found
}

// A run is one task at work. It is the idem.Resource of a guest.
type run struct {
	task   *task.Task
	rules  *plan.Rules
	env    *module.Env
	reader *cluster.Reader
	finder *finder
	notes  *notes

	observation *Observation
	attempts    []*attempt // also those that failed
}

// An attempt is a step whose requests were sent, whatever came of it.
type attempt struct {
	*model.Op
	before   *cluster.Found // the reading that it was planned from; nil if there was no guest
	underHA  bool           // HA takes the requests, as the guest's status or PVE's reply has shown
	inDoubt  bool           // a request broke off, and may have run
	rejected bool           // PVE turned its first request down before it wrote anything
}

// notes are warnings that belong to the run and to no single plan.
type notes []string

func (n *notes) add(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(*n, text) {
		*n = append(*n, text)
	}
}

func newRun(env *module.Env, t *task.Task, rules *plan.Rules) *run {
	r := &run{task: t, rules: rules, env: env, reader: env.Reader(), notes: &notes{}}
	r.finder = &finder{task: t, reader: r.reader, notes: r.notes, vmids: map[int]vmidStatus{}}
	// A removal searches anew, since it must see the namesakes as they are now.
	if g := env.Planned; g != nil && g.Type == t.Traits.Type && t.State != task.Absent {
		r.finder.pinned = g
	}
	return r
}

// Run converges a guest on a task.
func Run(ctx context.Context, env *module.Env, t *task.Task, rules *plan.Rules) (Outcome, error) {
	r := newRun(env, t, rules)
	converged, err := idem.Converge(ctx, r, env.Options(t.Args.List("allow")))
	out := Outcome{Steps: converged.Steps, Observation: converged.Live, Addresses: []string{}}
	switch {
	case err != nil && converged.Live == nil:
		err = withUnwritable(err, t)
	case err != nil:
		r.noteLeftovers(converged.Steps)
		r.removeStub(ctx, err)
		out.Steps = append(out.Steps, r.undoTemporary(ctx)...)
	case !t.Args.Bool("wait_for_ip") || t.State == task.Absent || converged.Live.Guest == nil:
	case env.Check && len(out.Steps) > 0 || !converged.Live.Guest.Exists() || !converged.Live.Guest.IsUp():
		out.Addresses = []string{option.Unknown}
	default:
		out.Addresses, err = r.awaitAddresses(ctx, converged.Live.Guest)
	}
	for _, warning := range converged.Warnings {
		r.notes.add("%s", warning)
	}
	out.Warnings, out.First, out.Last = *r.notes, r.finder.first, r.finder.last
	return out, err
}

func opsOf(steps []idem.Step) model.Ops {
	ops := make(model.Ops, len(steps))
	for i, step := range steps {
		ops[i] = model.OpOf(step)
	}
	return ops
}
