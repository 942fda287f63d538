package backup

import (
	"context"
	"maps"
	"slices"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// A request is a task that wants a backup to exist.
type request struct{ args option.Values }

// Links implements module.Task.
func (t request) Links() module.Links { return t.linksOf(nil) }

// linksOf returns the task's links, given its guest if a plan has found that.
func (t request) linksOf(g *model.State) module.Links {
	names := slices.Concat(kinds.Links(t.args, g))
	return module.Links{
		Label: "backup " + t.args.Str("guest"),
		// Its snapshots come first only because each would find the guest locked by the other.
		Needs:    module.Parts(names, module.Whole, module.Config, module.Snapshot),
		Provides: module.Parts(names, module.Backups),
	}
}

// Run implements module.Task.
func (t request) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	p := &planner{args: t.args, now: time.Now()}
	result, g, err := kinds.Run(ctx, env, t.args, p.plan)
	result.Links = new(t.linksOf(g))
	if id := p.backup.Volume; id.Valid() {
		result.Links.Forbids = map[module.Link]string{module.File(id): "which counts on that backup; delete it in a run of its own"}
	}
	for _, step := range result.Steps {
		for _, e := range (model.Ops{model.OpOf(step)}).Effects(model.DeleteBackup) {
			result.Links.TakesAway = append(result.Links.TakesAway, module.File(e.Backup.Volume))
		}
	}
	if err != nil && p.backup.Volume == option.Unknown {
		p.backup = cluster.Backup{}
	}
	maps.Copy(result.Facts, facts(p.backup))
	return result, err
}

func facts(b cluster.Backup) map[string]any {
	facts := map[string]any{"volume": string(b.Volume), "time": "", "size_bytes": int64(b.Size), "protected": b.Protected}
	if b.Volume == option.Unknown {
		facts["time"], facts["size_bytes"] = option.Unknown, option.Unknown
	} else if !b.Time.IsZero() {
		facts["time"] = b.Time.Format(time.RFC3339)
	}
	return facts
}
