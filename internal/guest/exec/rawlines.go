package exec

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/nodefs"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// onNode calls do with the files of a step's node and the place of its guest's config there.
func (r *run) onNode(op *model.Op, do func(*nodefs.Node, nodefs.ContainerConfig) error) error {
	node := &nodefs.Node{Name: op.Guest.Node, Client: r.env.Client, Args: r.env.Args, Why: "PVE's API cannot write the raw lines of `lxc`, so they go by SSH"}
	defer node.Close()
	return do(node, nodefs.ConfigOf(op.Guest.Node, op.Guest.VMID))
}

// checkNodeLogin refuses a plan with raw lines before the run's first write, if they could not be written.
// A preview takes no lock and only warns, since a login that watches for drift needs no SSH.
func (r *run) checkNodeLogin(ctx context.Context, o *Observation) {
	i := slices.IndexFunc(o.Steps, func(op *model.Op) bool { return len(op.RawEdits) > 0 })
	if i < 0 || i == 0 && !r.env.Check || len(r.attempts) > 0 || o.Err != nil || o.Guest.Assumed {
		return
	}
	err := r.onNode(o.Steps[i], func(node *nodefs.Node, config nodefs.ContainerConfig) error {
		return node.Retrying(ctx, func(files *nodefs.FS) error {
			if err := config.CheckFolder(files); err != nil || r.env.Check {
				return err
			}
			return config.CheckLock(ctx, files)
		})
	})
	switch {
	case err == nil:
	case r.env.Check:
		o.Warnings = append(o.Warnings, "lxc: could not be written with these SSH options: "+err.Error())
	default:
		o.Err = &option.Error{Path: "lxc", Text: err.Error()}
	}
}

// writeRawLines takes a step that edits the config file on the node.
func (r *run) writeRawLines(ctx context.Context, a *attempt) error {
	r.attempts = append(r.attempts, a)
	err := r.onNode(a.Op, func(node *nodefs.Node, config nodefs.ContainerConfig) error {
		return node.Once(ctx, func(files *nodefs.FS) error { return config.Edit(ctx, files, a.before.Digest, a.RawEdits) })
	})
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", a.Summary, err)
	switch {
	case ctx.Err() != nil:
	case nodefs.Lost(err):
		return &idem.Retry{Err: err, Uncertain: true}
	case errors.Is(err, nodefs.ErrBusy):
		return &idem.Retry{Err: err, Contended: true}
	case errors.Is(err, nodefs.ErrChanged), errors.Is(err, fs.ErrNotExist):
		if kind := pve.KindOf(r.checkUnchanged(ctx)); kind == pve.Stale || kind == pve.NotFound {
			return &idem.Retry{Err: err, Contended: true}
		}
		// A lock that came and went leaves the digest as it was, so even this gets a few more tries.
		return &idem.Retry{Err: fmt.Errorf("%w, or that machine is not the node of %s; check ssh_host", err, a.Guest)}
	}
	return err
}
