package file

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A run is one attempt at a task. It is the idem.Resource, and leaves the work to its parts.
type run struct {
	task     *task // a copy, which start completes from the cluster
	env      *module.Env
	warnings *warnings

	storage  *storageAPI
	cache    storageCache
	node     *nodeFiles
	source   *sourceReader
	comparer *comparer
	writer   *writer

	// original is the stored file as the task first saw it, before any wait; nil if there was none.
	original *storedFile
}

func newRun(t task, env *module.Env) *run {
	if t.source != nil {
		own := *t.source
		t.source = &own
	}
	r := &run{task: &t, env: env, warnings: &warnings{}}
	r.storage = &storageAPI{env: env, reader: env.Reader(), id: t.storage, node: t.node, contentType: t.contentType}
	r.cache = storageCache{r.storage}
	r.node = &nodeFiles{storage: r.storage}
	r.source = &sourceReader{task: r.task, storage: r.storage}
	r.comparer = &comparer{task: r.task, storage: r.storage, cache: r.cache, node: r.node, source: r.source, warnings: r.warnings}
	r.writer = &writer{task: r.task, storage: r.storage, node: r.node, source: r.source, warnings: r.warnings}
	return r
}

func (r *run) close() {
	r.node.close()
	r.source.close()
}

// Run converges the file. A task that has something to write first waits for the others on this machine
// that write the same file, so that of a playbook's forks only one sends it.
func (t *task) Run(ctx context.Context, env *module.Env) (module.Result, error) {
	r := newRun(*t, env)
	defer r.close()
	first, err := r.start(ctx)
	if err != nil || !first.needsWrite(t) {
		return r.result(ctx, first, nil, err)
	}
	if !env.Check {
		unlock, waited, err := r.cache.lock(ctx, first.volume)
		if err != nil {
			return r.result(ctx, first, nil, err)
		}
		defer unlock()
		if waited { // anything that was read may have changed meanwhile, the source too
			r.storage.reader.Cache.ForgetAll()
			r.close()
			*r = *newRun(*t, env)
			if again, err := r.start(ctx); err != nil || !again.needsWrite(t) {
				return r.result(ctx, again, nil, err)
			}
		}
	}
	r.original = first.file
	out, err := idem.Converge(ctx, r, env.Options(t.allow))
	if out.Live.written && t.contentType != snippets {
		if err := r.cache.recordWrite(ctx, out.Live.file, r.writer.last.digest, r.source.origins()); err != nil {
			r.warnings.addf("cannot remember what %s holds, so an edit that keeps its size may go unnoticed: %v; "+
				"set IDEM_PVE_CACHE_DIR to a writable folder", out.Live.volume, err)
		}
	}
	return r.result(ctx, out.Live, out.Steps, err)
}

// Plan implements idem.Resource.
func (r *run) Plan(s state, done []idem.Step) (idem.Plan, error) {
	return idem.Plan{Steps: plan(r.task, s, len(done))}, nil
}

// Apply implements idem.Resource.
func (r *run) Apply(ctx context.Context, step idem.Step) error {
	err := r.writer.apply(ctx, step)
	if readings := r.storage.reader.Cache; err != nil {
		readings.ForgetAll()
	} else {
		readings.Forget(cluster.AboutVolume(pve.VolumeID(r.task.subject())))
	}
	if step.Action == actionDelete || isContended(err) { // the next file may have the same size and ctime
		r.comparer.forget()
	}
	return err
}

func (r *run) result(ctx context.Context, last state, steps []idem.Step, err error) (module.Result, error) {
	t := r.task
	facts := map[string]any{"volume": string(last.volume), "size_bytes": 0, "compared_by": cmp.Or(last.comparison.by, byName), "checksum": ""}
	if last.volume == "" && len(t.names) == 1 {
		facts["volume"] = t.subject()
	}
	if file := cmp.Or(last.file, r.original); file != nil {
		facts["size_bytes"] = file.Size
	}
	if err == nil && !t.absent {
		facts["checksum"] = t.checksum()
		if r.env.Check && last.outdated(t) {
			if facts["size_bytes"] = last.comparison.size; last.comparison.size < 0 {
				facts["size_bytes"] = option.Unknown
			}
		}
	}
	result := module.Result{Subject: "file " + t.subject(), Steps: steps, Warnings: *r.warnings, Facts: facts}
	r.addSitePlan(ctx, &result, last.volume)
	return result, err
}

// warnings are a run's warnings, each once.
type warnings []string

func (w *warnings) add(texts ...string) {
	for _, text := range texts {
		if !slices.Contains(*w, text) {
			*w = append(*w, text)
		}
	}
}

func (w *warnings) addf(format string, args ...any) { w.add(fmt.Sprintf(format, args...)) }

// once remembers the outcome of one call.
type once[T any] struct {
	value T
	err   error
	done  bool
}

func (o *once[T]) get(call func() (T, error)) (T, error) {
	if !o.done {
		o.value, o.err = call()
		o.done = true
	}
	return o.value, o.err
}
