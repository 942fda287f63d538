package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

var errPrivate = errors.New("it is not passed to the node, whose task log would show its credentials or query")

// The node asks with HEAD, which a server may refuse with one of these for a file that it serves.
var headRefusals = []int{http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotImplemented}

// A nodeView is what the URL's server tells the node.
type nodeView struct {
	size     int64           // -1 if unknown
	document source.Document // what its Content-Type announces, if that is no file
}

// askServer returns what the URL's server tells this machine.
func (r *sourceReader) askServer(ctx context.Context) (source.Metadata, error) {
	return r.seenByUs.get(func() (source.Metadata, error) { return r.task.source.URL.Probe(ctx) })
}

// askNode needs the same privilege as a download, so it succeeds if the node both can and may fetch the file.
func (r *sourceReader) askNode(ctx context.Context) (nodeView, error) {
	return r.seenByNode.get(func() (nodeView, error) {
		from := r.task.source
		if from.URL.Private() {
			return nodeView{size: -1}, errPrivate
		}
		var reply struct{ Size, MIMEType pve.Text }
		err := r.storage.env.Client.Get(ctx, pve.Path("nodes", r.storage.node, "query-url-metadata"), urlParams(from.URL), &reply)
		document := source.DocumentOfType(string(reply.MIMEType))
		if document != "" && from.Checksum == "" {
			return nodeView{-1, document}, fmt.Errorf("the server tells it that this is %s; if that is untrue, give a checksum", document)
		}
		return nodeView{cmp.Or(reply.Size.Int64(), -1), document}, err
	})
}

func urlParams(url *source.URL) pve.Params {
	params := pve.Params{"url": url.String()}
	if url.Insecure {
		params["verify-certificates"] = "0"
	}
	return params
}

// metadata is what either this machine or the node can learn of the URL.
func (r *sourceReader) metadata(ctx context.Context) (source.Metadata, error) {
	meta, ours := r.askServer(ctx)
	if ours == nil {
		return meta, nil
	}
	view, theirs := r.askNode(ctx)
	switch {
	case source.IsDocument(ours) && (theirs != nil || view.document != ""):
		return meta, unavailablef("%s: cannot fetch %s: %w", r.task.from, r.task.label(), ours)
	case theirs == nil || slices.Contains(headRefusals, pve.URLStatus(theirs)):
		return source.Metadata{Size: view.size}, nil
	case pve.KindOf(theirs) == pve.Denied:
		theirs = fmt.Errorf("the node may fetch it only for a login with Sys.AccessNetwork on /nodes/%s (from PVE 8.2), "+
			"or Sys.Audit and Sys.Modify on /", r.storage.node)
	case !errors.Is(theirs, errPrivate):
		theirs = fmt.Errorf("nor can the node: %w", theirs)
	}
	return meta, unavailablef("%s: cannot fetch %s: %w; %w", r.task.from, r.task.label(), ours, theirs)
}

// chooseRoute sets s.byNode, and the source's size if it learns that. The node fetches a new file, which saves this machine
// the transfer. A replacement goes through this machine if it can, since only an upload replaces a file without a gap.
func (r *sourceReader) chooseRoute(ctx context.Context, s *state) error {
	t := r.task
	if s.byNode = t.source == nil || s.file == nil && t.isIndexName(t.names[0]); s.byNode || t.source.URL == nil {
		return nil
	}
	// PVE unpacks few formats, and only for ISO images.
	nodeCould := t.source.Packing == "" && !t.source.URL.Private()
	if nodeCould && s.file == nil {
		if view, err := r.askNode(ctx); err == nil {
			s.byNode, s.comparison.size = true, view.size
			return nil
		}
	}
	meta, err := r.metadata(ctx)
	if err != nil { // check mode goes on, and shows the route that the URL would take
		s.byNode = nodeCould && s.file == nil && pve.KindOf(r.seenByNode.err) != pve.Denied
		return err
	}
	if t.source.Packing == "" && s.comparison.size < 0 {
		s.comparison.size = meta.Size
	}
	onlyNodeReaches := r.seenByUs.err != nil
	if onlyNodeReaches && !nodeCould {
		return unavailablef("%s: cannot fetch %s: %w; the node can, but the file must be unpacked here, "+
			"so run the task on a host that reaches it", t.from, t.label(), r.seenByUs.err)
	}
	s.byNode = onlyNodeReaches
	return nil
}
