package guest

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
)

// exportWidth keeps an export of every guest from swamping PVE's three workers.
const exportWidth = 4

// Export describes the guest with the given name or VMID, or all of the kind if ref is "".
func (k *Kind) Export(ctx context.Context, env *module.Env, ref string) ([]module.Spec, error) {
	reader, refs := env.Reader(), []string{ref}
	if reader.Bulk = ref == ""; reader.Bulk {
		resources, err := cluster.ClusterResources().Read(ctx, reader)
		if err != nil {
			return nil, err
		}
		refs = nil
		for _, g := range resources.Guests {
			if g.Type == k.Traits.Type && !g.InFlight() {
				refs = append(refs, strconv.Itoa(g.VMID))
			}
		}
	}
	specs := make([]module.Spec, len(refs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(exportWidth)
	for i, ref := range refs {
		group.Go(func() error {
			name, vmid := cluster.ParseRef(ref)
			result, err := reader.Find(ctx, cluster.Search{Type: k.Traits.Type, Name: name, VMID: vmid})
			if err != nil {
				return err
			}
			if result.Guest == nil {
				return fmt.Errorf("there is no %s %s that this login may see; check the name and VM.Audit", k.Noun(), ref)
			}
			g := model.Existing(k.Traits, result.Guest, cluster.NewAnswers())
			return reader.Answer(ctx, g.Answers, func() { specs[i] = k.export(g) })
		})
	}
	return specs, group.Wait()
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
		if value := aspect.Export(g); value != nil {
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
func (e *Export) LeaveOut(key, why string) { e.Todo[e.kind.Path(key)] = "left out because " + why }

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
func (e *Export) Put(path string, value any) {
	at, parts := e.Args, strings.Split(path, ".")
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
