// Package pool is a guest's membership of a resource pool. It is the pattern for a property outside the config.
package pool

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Aspect is the option `pool`.
type Aspect struct{}

var _ interface {
	plan.Aspect
	plan.CreatingAspect
	plan.IdentifyingAspect
} = Aspect{}

func (Aspect) Option() option.Option {
	return option.Option{
		Name: "pool", Type: option.String, Pattern: `[A-Za-z0-9_.-]+(/[A-Za-z0-9_.-]+){0,2}`, Form: "the name of a pool",
		Doc: "The resource pool that the guest is in. With `state: absent` and no `vmid`, a guest outside it is left alone.",
	}
}

func (Aspect) Export(g *model.State, _ func(path, why string)) any {
	if g.Pool == "" {
		return nil
	}
	return g.Pool
}

// JoinCreation has the guest made in the pool, which a token with privileges on the pool alone depends on.
func (Aspect) JoinCreation(b *plan.Builder, c *plan.Creation) {
	if pool := b.Task.Args.Str("pool"); pool != "" {
		checkPool(b, pool)
		c.Params["pool"], c.ACLPaths = pool, append(c.ACLPaths, "/pool/"+pool)
		c.Changes = append(c.Changes, idem.Change{Path: "pool", After: pool})
	}
}

func (Aspect) Plan(b *plan.Builder) {
	g, want := b.Guest(), b.Task.Args.Str("pool")
	if !g.Exists() || want != "" && g.Observed.Pool == want {
		return
	}
	have, err := poolOf(g.Observed.Guest).Ask(b.Answers)
	if !b.Require("pool", err) || have == want || !checkPool(b, want) {
		return
	}
	canNest := b.Version().AtLeast("8.1") // since then a pool's name is a parameter, and one request moves a guest
	call := func(pool string, params pve.Params) pve.Call {
		params["vms"] = strconv.Itoa(g.VMID)
		if !canNest {
			return pve.Call{Method: http.MethodPut, Path: pve.Path("pools", pool), Params: params}
		}
		params["poolid"] = pool
		return pve.Call{Method: http.MethodPut, Path: "/pools", Params: params}
	}
	var calls []pve.Call
	if have != "" && (want == "" || !canNest) {
		calls = append(calls, call(have, pve.Params{"delete": "1"}))
	}
	if want != "" && canNest && have != "" {
		calls = append(calls, call(want, pve.Params{"allow-move": "1"}))
	} else if want != "" {
		calls = append(calls, call(want, pve.Params{}))
	}
	needs := []model.Need{{Option: "pool", Privilege: "VM.Allocate|Permissions.Modify"}}
	for _, pool := range []string{have, want} {
		if pool != "" {
			needs = append(needs, model.Need{Option: "pool", Privilege: "Pool.Allocate", Paths: []string{"/pool/" + pool}})
		}
	}
	b.Add(model.Op{
		Action: model.ActionUpdate, Summary: "update pool", Changes: []idem.Change{{Path: "pool", Before: have, After: want}},
		Calls: calls, Needs: needs,
		Effects: []model.Effect{{Kind: model.SetOutside, Key: "pool", Value: want}},
	})
}

// MayBeNamesake keeps `state: absent` from a guest that is not surely in the task's pool.
func (Aspect) MayBeNamesake(b *plan.Builder) bool {
	g, want := b.Guest(), b.Task.Args.Str("pool")
	if want == "" {
		return false
	}
	have, err := poolOf(g.Guest).Ask(b.Answers)
	if !b.Require("pool", err) || have == want {
		return err != nil
	}
	if audits, _ := b.Answers.HasPrivilege("/pool/"+want, "Pool.Audit"); audits || have != "" || want == option.Unknown {
		b.Warn("%s is not in the pool %s, so it is left alone; to remove it all the same, give its vmid or leave out `pool`", g.Guest, want)
		return true
	}
	if mayDestroyOnlyIn(b.Answers, want) {
		return false
	}
	b.Refuse("pool", "without Pool.Audit on /pool/%s this login cannot tell whether %s is in it or is a namesake; grant that, or give the vmid", want, g.Guest)
	return true
}

// mayDestroyOnlyIn reports whether the login's VM.Allocate comes from one pool alone, so that PVE keeps it from other guests.
func mayDestroyOnlyIn(answers *cluster.Answers, pool string) bool {
	byPath, err := cluster.AllPrivileges().Ask(answers)
	return err == nil && !slices.ContainsFunc(idem.Keys(byPath), func(path string) bool {
		reachesOthers := path == "/vms" || path == "/pool" || strings.HasPrefix(path, "/pool/") && path != "/pool/"+pool
		return reachesOthers && byPath[path].Has("VM.Allocate")
	})
}

// checkPool reports whether a guest can be put into a pool, or into none for "".
// Without Pool.Audit, PVE hides both the pool and who is in it.
func checkPool(b *plan.Builder, pool string) bool {
	if task.Known(pool) == "" {
		return pool == ""
	}
	type row struct{ PoolID pve.Text }
	pools, err := cluster.Reply[[]row](cluster.Settings, "/pools", nil).Ask(b.Answers)
	if !b.Require("pool", err) || slices.Contains(pools, row{pve.Text(pool)}) {
		return err == nil
	}
	switch audits, err := b.Answers.HasPrivilege("/pool/"+pool, "Pool.Audit"); {
	case !b.Require("pool", err):
	case audits:
		b.Missing("pool", "there is no pool %s; create it first", pool)
		return true
	default:
		b.Warn("pool: without Pool.Audit on /pool/%s it is set when the guest is made, and cannot be checked or changed later", pool)
	}
	return false
}

// poolOf is the pool of a guest, which only /cluster/resources tells. A new guest joins its pool when it is finished,
// so a reading from before that, which the lock gives away, is made again.
func poolOf(g cluster.Guest) cluster.Fact[string] {
	return cluster.Fact[string]{Key: "pool " + g.Path() + " " + g.Lock, About: cluster.Activity, Fetch: func(ctx context.Context, r *cluster.Reader) (string, error) {
		resources, err := cluster.ClusterResources().Read(ctx, r)
		if err != nil {
			return "", err
		}
		listed, ok := resources.Guest(g.VMID)
		if !ok || listed.Lock != g.Lock {
			if resources, err = cluster.ReadResources(ctx, r.Client); err != nil {
				return "", err
			}
			listed, _ = resources.Guest(g.VMID)
		}
		return listed.Pool, nil
	}}
}
