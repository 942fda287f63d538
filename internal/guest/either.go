package guest

import (
	"cmp"
	"context"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/exec"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// Either is the kinds of guest that the option `guest` may name.
type Either []*Kind

// Option is the row of `guest`.
func (Either) Option(required bool) option.Option {
	return option.Option{Name: "guest", Type: option.ID, Required: required, Doc: "The VM or container, by name or VMID."}
}

// SteeringOption returns one of the options that all modules for guests have, with a module's own documentation.
func SteeringOption(name, doc string) option.Option {
	row := *task.Steering.Find(name)
	row.Doc = doc
	return row
}

// Identify returns the guest that the arguments name; see cluster.Reader.Identify.
func (e Either) Identify(ctx context.Context, env *module.Env, args option.Values) (cluster.Guest, error) {
	if task.Known(args.Str("guest")) == "" {
		return cluster.Guest{Type: e[0].Traits.Type}, nil
	}
	return env.Reader().Identify(ctx, args.Str("guest"), task.Known(args.Str("node")))
}

// Links returns the links to the guest that the arguments name. g is that guest, or nil if no plan has found it yet.
// Only own surely means this guest. The others go by its name, and so may also mean a namesake.
func (e Either) Links(args option.Values, g *model.State) (own, others []module.Link) {
	if g != nil && g.VMID != 0 && !g.Assumed {
		return []module.Link{module.GuestByVMID(g.VMID)}, []module.Link{module.Guest(g.Type, g.Name)}
	}
	for _, kind := range e {
		own = append(own, module.Guest(kind.Traits.Type, args.Str("guest")))
	}
	return slices.Compact(own), nil
}

// Run finds the guest that the arguments name, and converges it on what planner adds to the plan. It also returns the
// guest as the task leaves it, or as it was last seen, or nil. The result has the facts in EitherReturns, for the caller to add to.
func (e Either) Run(ctx context.Context, env *module.Env, args option.Values, planner func(*plan.Builder)) (module.Result, *model.State, error) {
	result := module.Result{Subject: "guest " + args.Str("guest"), Facts: map[string]any{"vmid": args.Int("guest"), "node": ""}}
	listed, err := e.Identify(ctx, env, args)
	if err != nil {
		return result, nil, err
	}
	kind := e.ofType(listed.Type)
	out, err := kind.runOnly(ctx, env, kind.ForExisting(args), planner)
	result.Steps, result.Warnings = out.Steps, out.Warnings
	g := model.Existing(kind.Traits, out.Last, nil)
	if err == nil {
		g = out.Observation.Guest
	}
	switch {
	case g == nil:
	case g.VMID == 0: // an earlier task is going to make it
		result.Facts["vmid"], result.Facts["node"] = option.Unknown, cmp.Or(g.Node, option.Unknown)
	default:
		result.Subject, result.Facts["vmid"], result.Facts["node"] = g.String(), g.VMID, cmp.Or(g.Node, option.Unknown)
	}
	return result, g, err
}

// RunWithoutGuest is Run for what may have outlived a guest of one type. The plan starts without a guest, and the result has no facts.
func (e Either) RunWithoutGuest(ctx context.Context, env *module.Env, guestType string, args option.Values, planner func(*plan.Builder)) (module.Result, error) {
	kind := e.ofType(guestType)
	t := kind.ForExisting(args)
	t.UnknownGuest = true
	out, err := kind.runOnly(ctx, env, t, planner)
	return module.Result{Steps: out.Steps, Warnings: out.Warnings}, err
}

func (e Either) ofType(guestType string) *Kind {
	return e[slices.IndexFunc(e, func(k *Kind) bool { return k.Traits.Type == guestType })]
}

func (k *Kind) runOnly(ctx context.Context, env *module.Env, t *task.Task, planner func(*plan.Builder)) (exec.Outcome, error) {
	rules := k.Rules
	rules.Only = planner
	return exec.Run(ctx, env, t, &rules)
}

// EitherReturns documents the facts of Either.Run.
var EitherReturns = slices.DeleteFunc(slices.Clone(guestReturns), func(r module.Return) bool { return r.Name != "vmid" && r.Name != "node" })
