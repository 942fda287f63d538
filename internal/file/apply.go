package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"idem.pve/internal/file/source"
	"idem.pve/internal/module"
	"idem.pve/internal/nodefs"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A writer takes the steps of a plan. It remembers what it has tried, since the storage's listing does not show that.
// A swap replaces a file that only the node can fetch, and the spare is the trial download that comes first; see plan.go.
type writer struct {
	task     *task
	storage  *storageAPI
	node     *nodeFiles
	source   *sourceReader
	warnings *warnings

	last       *write // the last attempt to store the file that has succeeded, or may have
	downloaded string // the name of the node's last download, which may be the spare's
	swapping   bool   // a step of a swap was tried, so tasks on other machines may be at the same swap
	madeSpare  bool
	// sawGap says that the file was missing at some step, so that any file there now is newer than the task.
	sawGap bool
}

func (w *writer) apply(ctx context.Context, step idem.Step) error {
	switch do := step.Do.(type) {
	case deleteStep:
		return w.delete(ctx, do.file)
	case downloadStep:
		return w.download(ctx, fileName(do.volume))
	case uploadStep:
		if w.task.contentType == snippets {
			return w.writeSnippet(ctx)
		}
		return w.upload(ctx, do.over)
	}
	return fmt.Errorf("internal error: no such step: %s", step.Summary)
}

// outcome passes on the warnings of PVE's task, and starts the message of a failure with what failed.
func (w *writer) outcome(what string, reply pve.Reply, err error) error {
	w.warnings.add(reply.Warnings...)
	if err == nil {
		return nil
	}
	if pve.FoundChecksum(err) != "" && w.task.from != fromAppliance {
		return fmt.Errorf("checksum: does not fit %s, so nothing was stored; correct the checksum or the source: %w", w.task.label(), err)
	}
	return module.Retryable(fmt.Errorf("%s: %w", what, err))
}

func isContended(err error) bool {
	retry, ok := errors.AsType[*idem.Retry](err)
	return ok && retry.Contended
}

func (w *writer) delete(ctx context.Context, file storedFile) error {
	name := fileName(file.volume)
	inSwap := !w.task.absent && name == w.task.names[0]
	if inSwap {
		w.swapping = true
		// A task on another machine may have finished the same swap. PVE has no conditional delete, so look just before.
		files, err := w.storage.list(ctx)
		if err != nil {
			return err
		}
		if now := files[name]; now == nil || *now != file {
			w.sawGap = true
			return &idem.Retry{Err: errors.New("another task is replacing the file"), Contended: true}
		}
	}
	reply, err := w.storage.env.Client.Do(ctx, pve.Call{Method: http.MethodDelete, Path: w.storage.path("content", file.volume)})
	w.sawGap = w.sawGap || inSwap && err == nil
	return w.outcome("state: cannot delete "+string(file.volume), reply, err)
}

// downloadCall has the node fetch the task's source under the given name.
func downloadCall(t *task, storage *storageAPI, name string) pve.Call {
	call := pve.Call{Method: http.MethodPost}
	switch {
	case t.from == fromOCI:
		call.Path = storage.path("oci-registry-pull")
		call.Params = pve.Params{"reference": t.oci, "filename": strings.TrimSuffix(name, ".tar")}
	case t.isIndexName(name):
		call.Path, call.Params = pve.Path("nodes", t.node, "aplinfo"), pve.Params{"storage": t.storage, "template": name}
	default:
		call.Path, call.Params = storage.path("download-url"), urlParams(t.source.URL)
		call.Params["content"], call.Params["filename"] = t.contentType, name
		if sum := t.source.Checksum; sum != "" {
			call.Params["checksum-algorithm"], call.Params["checksum"] = sum.Algorithm(), sum.Hex()
		}
	}
	return call
}

func (w *writer) download(ctx context.Context, name string) error {
	t, attempt := w.task, write{size: -1}
	if t.source != nil {
		if attempt.digest = t.source.Checksum; attempt.digest == "" {
			_, _ = w.source.askServer(ctx) // its validators tell a later run whether the file has changed
		}
	}
	isSpare := name != t.names[0]
	w.swapping, w.sawGap = w.swapping || isSpare, w.sawGap || !isSpare
	reply, err := w.storage.env.Client.Do(ctx, downloadCall(t, w.storage, name))
	if pve.FileExists(err) { // another task has stored it since we looked
		return &idem.Retry{Err: err}
	}
	if w.downloaded = name; isSpare {
		w.madeSpare = err == nil
	} else {
		w.record(attempt, err)
	}
	return w.outcome(t.from+": the node cannot fetch "+t.label(), reply, err)
}

func (w *writer) upload(ctx context.Context, over *storedFile) error {
	t, name := w.task, w.task.names[0]
	payload, err := w.source.load(ctx)
	if err != nil {
		return err
	}
	if !t.source.Direct() { // only now is its size certain
		free, err := w.storage.checkFit(ctx)
		if err != nil {
			return err
		}
		if over != nil {
			free += over.Size
		}
		if err := w.storage.checkRoom(free, payload.Size); err != nil {
			return err
		}
	}
	fields := pve.Params{"content": t.contentType}
	if sum := payload.Known(); sum != "" && sum.Algorithm() != source.Quick {
		fields["checksum-algorithm"], fields["checksum"] = sum.Algorithm(), sum.Hex()
	}
	bar := w.source.progress("upload "+name, payload.Size)
	reply, err := w.storage.env.Client.Upload(ctx, w.storage.path("upload"), fields, name, payload.Size, io.TeeReader(payload.Reader(ctx), bar))
	_ = bar.Close()
	if payload.Known() != "" { // else it was not read to its end, and PVE cannot have stored it
		w.record(write{size: payload.Size, digest: payload.Known(), over: over}, err)
	}
	return w.outcome(t.from+": cannot upload "+name, reply, err)
}

func (w *writer) writeSnippet(ctx context.Context) error {
	payload, err := w.source.load(ctx)
	if err != nil {
		return err
	}
	head, err := payload.Head(2)
	if err != nil {
		return err
	}
	name := w.task.names[0]
	bar := w.source.progress("upload "+name, payload.Size)
	defer bar.Close()
	isScript := string(head) == "#!" // PVE runs only an executable hookscript
	err = w.node.write(ctx, w.task.volume(name), io.TeeReader(payload.Reader(ctx), bar), isScript)
	if nodefs.Lost(err) {
		return &idem.Retry{Err: err, Uncertain: true}
	}
	if err == nil {
		w.record(write{size: payload.Size, digest: payload.Known()}, nil)
	}
	return err
}
