package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

// unavailablef says that the source cannot be had now.
func unavailablef(format string, args ...any) error {
	return &source.UnavailableError{Err: fmt.Errorf(format, args...)}
}

func isUnavailable(err error) bool {
	_, ok := errors.AsType[*source.UnavailableError](err)
	return ok
}

var (
	errPrivate    = errors.New("it is not passed to the node, whose task log would show its credentials or query")
	errPageToNode = errors.New("the server tells it that this is a web page; if that is untrue, give a checksum")
	// The node asks with HEAD, which a server may refuse for a file that it serves.
	headRefused = regexp.MustCompile(`invalid server response: '(403|405|501)`)
)

// askServer returns what the URL's server tells this machine.
func (r *run) askServer(ctx context.Context) (source.Metadata, error) {
	return r.seenByUs.get(func() (source.Metadata, error) { return r.source.URL.Probe(ctx) })
}

// askNode returns the size that the URL's server tells the node, or -1. The call needs the same privilege as
// a download, so it succeeds if the node both can and may fetch the file.
func (r *run) askNode(ctx context.Context) (int64, error) {
	return r.seenByNode.get(func() (int64, error) {
		if r.source.URL.Private() {
			return -1, errPrivate
		}
		var reply struct{ Size, MIMEType pve.Text }
		err := r.env.Client.Get(ctx, pve.Path("nodes", r.node, "query-url-metadata"), r.urlParams(), &reply)
		if r.pageToNode = source.IsPageType(string(reply.MIMEType)); r.pageToNode && r.source.Checksum == "" {
			return -1, errPageToNode
		}
		return cmp.Or(reply.Size.Int64(), -1), err
	})
}

func (r *run) urlParams() pve.Params {
	params := pve.Params{"url": r.source.URL.String()}
	if r.source.URL.Insecure {
		params["verify-certificates"] = "0"
	}
	return params
}

// metadata is what either this machine or the node can learn of the URL.
func (r *run) metadata(ctx context.Context) (source.Metadata, error) {
	meta, ours := r.askServer(ctx)
	if ours == nil {
		return meta, nil
	}
	size, theirs := r.askNode(ctx)
	switch {
	case errors.Is(ours, source.ErrWebPage) && (theirs != nil || r.pageToNode):
		return meta, unavailablef("%s: cannot fetch %s: %w", r.from, r.source.Label, ours)
	case theirs == nil || headRefused.MatchString(theirs.Error()):
		return source.Metadata{Size: size}, nil
	case pve.KindOf(theirs) == pve.Denied:
		theirs = fmt.Errorf("the node may fetch it only for a login with Sys.AccessNetwork on /nodes/%s (from PVE 8.2), "+
			"or Sys.Audit and Sys.Modify on /", r.node)
	case !errors.Is(theirs, errPrivate):
		theirs = fmt.Errorf("nor can the node: %w", theirs)
	}
	return meta, unavailablef("%s: cannot fetch %s: %w; %w", r.from, r.source.Label, ours, theirs)
}

// fromIndex reports whether PVE's own appliance download gives this file.
func (r *run) fromIndex(name string) bool { return r.template == name }

// chooseRoute lets the node fetch a new file, which spares this machine the transfer. A replacement goes through
// this machine if it can, since only an upload takes the place of the old file without a gap.
func (r *run) chooseRoute(ctx context.Context, l *live) error {
	switch {
	case r.source == nil:
		if l.byNode = true; r.from == "oci" {
			return r.requireOn(ctx, "/nodes/"+r.node, "oci", "pulling an image", "Sys.AccessNetwork")
		}
		return nil
	case r.source.URL == nil:
		return nil
	case l.file == nil && r.fromIndex(r.names[0]):
		l.byNode = true
		return nil
	}
	// PVE unpacks few formats, and only for ISO images.
	nodeCould := r.source.Packing == "" && !r.source.URL.Private()
	if nodeCould && l.file == nil {
		if size, err := r.askNode(ctx); err == nil {
			l.byNode, l.verdict.size = true, size
			return nil
		}
	}
	meta, err := r.metadata(ctx)
	if err != nil {
		l.byNode = nodeCould && l.file == nil && pve.KindOf(r.seenByNode.err) != pve.Denied
		return err
	}
	if r.source.Packing == "" && l.verdict.size < 0 {
		l.verdict.size = meta.Size
	}
	if l.byNode = r.seenByUs.err != nil; l.byNode && !nodeCould {
		l.byNode = false
		return unavailablef("%s: cannot fetch %s: %w; the node can, but the file must be unpacked here, "+
			"so run the task on a host that reaches it", r.from, r.source.Label, r.seenByUs.err)
	}
	return nil
}
