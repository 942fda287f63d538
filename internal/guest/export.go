package guest

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/fleet"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// Export describes the guest with the given name or VMID, or if ref is "" all of the kind that match decoded fleet.Filters.
func (k *Kind) Export(ctx context.Context, env *module.Env, ref string, filters option.Values) (module.Exported, error) {
	if ref != "" {
		spec, err := k.exportOne(ctx, env, ref)
		return module.Exported{Specs: []module.Spec{spec}}, err
	}
	survey, options, ofKind := fleet.NewSurvey(env), k.Options(), option.Values{"type": k.Name}
	maps.Copy(ofKind, filters)
	rows, err := fleet.Read(ctx, survey, ofKind, func(ctx context.Context, g *cluster.Found) (module.Spec, error) {
		if why := busyWith(g); why != "" {
			survey.Warn("left out, because it is "+why+"; export again when that has ended", g.Guest)
			return module.Spec{}, nil
		}
		return k.exportFound(ctx, survey.Reader, options, g)
	})
	exported := module.Exported{Warnings: survey.Warnings(), Incomplete: survey.Incomplete()}
	for _, row := range rows {
		if row.Details.Args != nil {
			exported.Specs = append(exported.Specs, row.Details)
		}
	}
	return exported, err
}

// busyWith says what is about to change a guest's config, or returns "".
func busyWith(g *cluster.Found) string {
	switch {
	case g.InFlight():
		return "locked (" + g.Lock + ")"
	case g.LooksRestoring():
		return "being restored"
	}
	return ""
}

func (k *Kind) exportOne(ctx context.Context, env *module.Env, ref string) (module.Spec, error) {
	reader := env.Reader()
	reader.Bulk = false
	name, vmid := cluster.ParseRef(ref)
	result, err := reader.Find(ctx, cluster.Search{Type: k.Traits.Type, Name: name, VMID: vmid})
	if err != nil {
		return module.Spec{}, err
	}
	if result.Guest == nil {
		return module.Spec{}, fmt.Errorf("there is no %s %s that this login may see; check the name and VM.Audit", k.Noun(), ref)
	}
	return k.exportFound(ctx, reader, k.Options(), result.Guest)
}

func (k *Kind) exportFound(ctx context.Context, reader *cluster.Reader, options option.Table, found *cluster.Found) (spec module.Spec, err error) {
	g := model.Existing(k.Traits, found, cluster.NewAnswers())
	if err := reader.Answer(ctx, g.Answers, func() { spec = k.export(g) }); err != nil {
		return spec, err
	}
	return spec, dropRefused(options, spec)
}

// An Export is the arguments that describe one guest, while they are put together.
type Export struct {
	module.Spec
	Guest *model.State
	kind  *Kind
}

func (k *Kind) export(g *model.State) module.Spec {
	e := &Export{Spec: module.Spec{Args: map[string]any{"vmid": g.VMID, "node": g.Node}, Todo: map[string]string{}}, Guest: g, kind: k}
	if g.IsTemplate() {
		e.Put("template", true)
	} else if g.Status == cluster.Running {
		e.Put("state", task.Started)
	}
	for _, aspect := range k.Rules.Aspects {
		if value := aspect.Export(g, e.leaveOutPath); value != nil {
			e.Put(aspect.Option().Name, value)
		}
	}
	for _, key := range g.Keys() {
		switch path, row := k.Locate(key); {
		case !g.IsUp() && g.IsPending(key): // with either value the plan would not be empty
			e.LeaveOut(key, "a change to it is pending, which the next start applies; export again after that")
		case g.Value(key) == "" || !k.CanWrite(key):
		case k.IsSlot(key):
			e.exportVolume(key)
		case row.Secret:
			e.Todo[path] = "a secret, which is not exported"
		case row.Fields == nil:
			e.Put(path, row.Export(g.Value(key)))
		default:
			e.Put(path, k.Entry(key, g.Value(key)))
		}
	}
	k.CompleteExport(e)
	return e.Spec
}

// LeaveOut tells the user why a config key is not exported.
func (e *Export) LeaveOut(key, why string) { e.leaveOutPath(e.kind.Path(key), why) }

func (e *Export) leaveOutPath(path, why string) { e.Todo[path] = "left out because " + why }

// UnsetIfAbsent unsets those of the keys that the guest lacks. It is for keys that PVE would give a new guest.
func (e *Export) UnsetIfAbsent(keys ...string) {
	var paths []string
	for _, key := range keys {
		if e.Guest.Latest(key) == "" {
			paths = append(paths, e.kind.Path(key))
		}
	}
	if paths != nil {
		e.Put("unset", paths)
	}
}

// Put sets the option at a path.
func (e *Export) Put(path string, value any) { put(e.Args, path, value) }

func put(at map[string]any, path string, value any) {
	parts := strings.Split(path, ".")
	for _, part := range parts[:len(parts)-1] {
		next, ok := at[part].(map[string]any)
		if !ok {
			next = map[string]any{}
			at[part] = next
		}
		at = next
	}
	last := parts[len(parts)-1]
	have, hasFields := at[last].(map[string]any)
	if fields, ok := value.(map[string]any); ok && hasFields {
		maps.Copy(have, fields)
		return
	}
	at[last] = value
}
