package file

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"idem.pve/internal/file/source"
)

// PVE takes any bytes for an ISO image, a template or a raw disk. The checks here refuse those that plainly
// are something else, and let pass whatever they do not recognise.

const unpackFirst = "unpack it first, and give the image in it as src"

// checkContent judges the first bytes of what would be stored under name.
func (r *run) checkContent(name string, head []byte) error {
	if r.contentType == snippets {
		return nil
	}
	if err := r.checkKind(name, head); err != nil {
		return err
	}
	format, named := source.ImageFormat(head), extensionOf(name)
	if format == "" || named.since != diskImportSince || named.suffix == "."+format {
		return nil
	}
	return fmt.Errorf("name: the source is a %s image, which PVE would misread as %s; set name: %s.%[1]s",
		format, name, strings.TrimSuffix(name, named.suffix))
}

func (r *run) checkKind(name string, head []byte) error {
	const rebuild = "check the download or build that made it"
	archive, suffix := source.Archive(head), extensionOf(name).suffix
	switch _, packing := source.CutPacking(archive); {
	case len(head) == 0:
		return fmt.Errorf("%s: %s is empty; %s", r.from, r.label(), rebuild)
	case source.IsWebPage(head):
		return fmt.Errorf("%s: %s is a web page; %s", r.from, r.label(), rebuild)
	case archive == "", r.contentType == vztmpl, suffix == ".ova", suffix == ".img": // initrd.img is an archive
		return nil
	case packing != "" && r.source.Packing == "":
		return fmt.Errorf("%s: %s is packed as %s, which no guest can read; set name: %s%s to have it unpacked",
			r.from, r.label(), packing[1:], r.given, packing)
	}
	return fmt.Errorf("%s: %s is a %s archive, which no guest can read; %s", r.from, r.label(), archive[1:], unpackFirst)
}

func (r *run) checkPayload(ctx context.Context, payload *source.Payload) error {
	head, err := payload.Head(ctx, source.HeadSize)
	if err != nil {
		return err
	}
	return r.checkContent(r.names[0], head)
}

func (r *run) readHead(ctx context.Context) ([]byte, error) {
	return r.head.get(func() ([]byte, error) { return r.source.Head(ctx) })
}

// inspect looks at a source that is yet to be read: in check mode, or if the node fetches it, there is no later chance.
func (r *run) inspect(ctx context.Context) error {
	if r.source == nil || r.from == "appliance" || r.unknownContent || r.payload.done {
		return nil
	}
	if r.source.URL != nil {
		published, _ := source.CutPacking(r.source.URL.Path())
		if r.source.Checksum != "" && extensionOf(published) == extensionOf(r.names[0]) {
			return nil // the publisher's name and the checksum vouch for it
		}
		if _, err := r.askServer(ctx); err != nil {
			return nil //nolint:nilerr // only the node reaches it
		}
	}
	switch head, err := r.readHead(ctx); {
	case err == nil:
		return r.checkContent(r.names[0], head)
	case errors.Is(err, source.ErrWebPage):
		return err
	}
	return nil // the transfer will tell, and tries again where that helps
}

// incomplete reports whether a download by the node, which no checksum vouches for, is less than the source.
func (r *run) incomplete(file *stored) bool {
	return file != nil && r.source != nil && r.source.Checksum == "" && file.Size < max(1, r.seenByNode.value)
}

// checkFetched stops the run after such a download, before it can take the place of a good copy.
func (r *run) checkFetched(listed listing) error {
	if file := listed[r.fetched]; r.incomplete(file) {
		return fmt.Errorf("%s: the node got only %d bytes of %s, so %s is incomplete; run the task again, which replaces it",
			r.from, file.Size, r.label(), file.volume)
	}
	return nil
}
