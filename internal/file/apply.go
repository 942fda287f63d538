package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"idem.pve/internal/file/node"
	"idem.pve/internal/file/source"
	"idem.pve/internal/module"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Apply implements idem.Resource.
func (r *run) Apply(ctx context.Context, step idem.Step) error {
	defer r.env.Memo.Forget()
	switch do := step.Do.(type) {
	case remove:
		if err := r.recheckOld(ctx, do.stored); err != nil {
			return err
		}
		err := r.remove(ctx, do.volume)
		r.oldGone = r.oldGone || err == nil && r.swapping && fileName(do.volume) == r.names[0]
		return err
	case fetch:
		return r.fetch(ctx, fileName(do.volume))
	}
	if r.contentType == snippets {
		return r.writeSnippet(ctx)
	}
	return r.upload(ctx)
}

// outcome passes on a task's warnings, and names the option that a failure is about.
func (r *run) outcome(blame string, reply pve.Reply, err error) error {
	r.warnings = append(r.warnings, reply.Warnings...)
	if err == nil {
		return nil
	}
	if reportedHash.MatchString(err.Error()) && r.from != "appliance" {
		return fmt.Errorf("checksum: does not fit %s, so nothing was stored; correct the checksum or the source: %w", r.label(), err)
	}
	return module.Retryable(fmt.Errorf("%s: %w", blame, err))
}

func (r *run) remove(ctx context.Context, volume pve.VolumeID) error {
	r.compared = nil
	reply, err := r.env.Client.Do(ctx, pve.Call{Method: http.MethodDelete, Path: r.storagePath("content", volume)})
	return r.outcome("state: cannot delete "+string(volume), reply, err)
}

func (r *run) fetchCall(name string) pve.Call {
	call := pve.Call{Method: http.MethodPost}
	switch {
	case r.from == "oci":
		call.Path = r.storagePath("oci-registry-pull")
		call.Params = pve.Params{"reference": r.oci, "filename": strings.TrimSuffix(name, ".tar")}
	case r.fromIndex(name):
		call.Path, call.Params = pve.Path("nodes", r.node, "aplinfo"), pve.Params{"storage": r.storage, "template": name}
	default:
		call.Path, call.Params = r.storagePath("download-url"), r.urlParams()
		call.Params["content"], call.Params["filename"] = r.contentType, name
		if sum := r.source.Checksum; sum != "" {
			call.Params["checksum-algorithm"], call.Params["checksum"] = sum.Algorithm(), sum.Hex()
		}
	}
	return call
}

// nameTaken is how a download fails if another task has stored the file since we looked.
var nameTaken = regexp.MustCompile(`refusing to override existing file|checksum miss?match: .*, aborting`)

func (r *run) fetch(ctx context.Context, name string) error {
	attempt := &write{size: -1}
	if r.source != nil {
		if attempt.digest = r.source.Checksum; attempt.digest == "" {
			_, _ = r.askServer(ctx) // its validators tell a later run whether the file has changed
		}
	}
	reply, err := r.env.Client.Do(ctx, r.fetchCall(name))
	if err != nil && nameTaken.MatchString(err.Error()) {
		return &idem.Retry{Err: err}
	}
	if r.fetched = name; name == r.names[0] {
		r.note(attempt, err == nil, pve.KindOf(err) == pve.Uncertain)
	}
	return r.outcome(r.from+": the node cannot fetch "+r.label(), reply, err)
}

func (r *run) upload(ctx context.Context) error {
	payload, err := r.load(ctx)
	if err != nil {
		return err
	}
	name := r.names[0]
	if !r.source.Direct() { // only now are its size and format certain
		storage, err := r.checkStorage(ctx)
		if err == nil {
			err = errors.Join(r.checkRoom(storage, payload.Size, r.compared), r.checkPayload(ctx, payload))
		}
		if err != nil {
			return err
		}
	}
	fields := pve.Params{"content": r.contentType}
	if sum := payload.Known(); sum != "" && sum.Algorithm() != source.Quick {
		fields["checksum-algorithm"], fields["checksum"] = sum.Algorithm(), sum.Hex()
	}
	bar := r.progress("upload "+name, payload.Size)
	reply, err := r.env.Client.Upload(ctx, r.storagePath("upload"), fields, name, payload.Size, io.TeeReader(payload.Checked(ctx), bar))
	_ = bar.Close()
	// A body that was not read to its end has no digest, and PVE cannot have stored it.
	unsure := pve.KindOf(err) == pve.Uncertain && payload.Known() != ""
	r.note(&write{size: payload.Size, digest: payload.Known()}, err == nil, unsure)
	return r.outcome(r.from+": cannot upload "+name, reply, err)
}

func (r *run) writeSnippet(ctx context.Context) error {
	payload, err := r.load(ctx)
	if err != nil {
		return err
	}
	head, err := payload.Head(ctx, 2)
	if err != nil {
		return err
	}
	files, name, err := r.reach(ctx)
	if err != nil {
		return err
	}
	bar := r.progress("upload "+r.names[0], payload.Size)
	defer bar.Close()
	err = files.Write(ctx, name, io.TeeReader(payload.Checked(ctx), bar), string(head) == "#!") // PVE runs only an executable hookscript
	if node.Lost(err) {
		r.hangUp()
		return &idem.Retry{Err: err, Uncertain: true}
	}
	r.note(&write{size: payload.Size, digest: payload.Known()}, err == nil, false)
	return err
}
