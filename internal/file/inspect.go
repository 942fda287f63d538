package file

import (
	"context"
	"fmt"
	"strings"

	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

// PVE takes any bytes for an ISO image, a template or a raw disk. The checks here refuse those that plainly
// are something else, and let pass whatever they do not recognise.

const unpackFirst = "unpack it first, and give the image in it as src"

// checkContent judges the first bytes of what would be stored.
func (t *task) checkContent(head []byte) error {
	name := t.names[0]
	if t.contentType == snippets {
		return nil
	}
	if err := t.checkIsImage(head); err != nil {
		return err
	}
	format, named := source.ImageFormat(head), extensionOf(name)
	if format == "" || named.since != diskImportSince || named.suffix == "."+format {
		return nil
	}
	return fmt.Errorf("name: the source is a %s image, which PVE would misread as %s; set name: %s.%[1]s",
		format, name, strings.TrimSuffix(name, named.suffix))
}

// checkIsImage refuses an empty file, a server's error and an archive.
func (t *task) checkIsImage(head []byte) error {
	const rebuild = "check the download or build that made it"
	archive, suffix := source.Archive(head), extensionOf(t.names[0]).suffix
	document := source.DocumentIn(head)
	switch _, packing := source.CutPacking(archive); {
	case len(head) == 0:
		return fmt.Errorf("%s: %s is empty; %s", t.from, t.label(), rebuild)
	case document == source.WebPage, document != "" && t.from != fromContent: // text in the task is no accident
		return fmt.Errorf("%s: %s is %s; %s", t.from, t.label(), document, rebuild)
	case archive == "", t.contentType == vztmpl, suffix == ".ova", suffix == ".img": // initrd.img is an archive
		return nil
	case packing != "" && t.source.Packing == "":
		return fmt.Errorf("%s: %s is packed as %s, which no guest can read; set name: %s%s to have it unpacked",
			t.from, t.label(), packing[1:], t.given, packing)
	}
	return fmt.Errorf("%s: %s is a %s archive, which no guest can read; %s", t.from, t.label(), archive[1:], unpackFirst)
}

// checkVersion refuses what this PVE release cannot store.
func (t *task) checkVersion(ctx context.Context, client *pve.Client) error {
	found := extension{suffix: ".img", since: diskImportSince}
	if len(t.names) == 1 {
		found = extensionOf(t.names[0])
	}
	if t.contentType == snippets || t.names == nil || found.since == "" {
		return nil
	}
	version, err := client.Version(ctx)
	switch {
	case err != nil || version.AtLeast(found.since):
		return err
	case t.from == fromOCI:
		return fmt.Errorf("oci: needs PVE %s or later, and this is %s; upgrade PVE, or use appliance", found.since, version)
	case found.since == diskImportSince:
		return fmt.Errorf("content_type: a disk image as import content needs PVE %s or later, and this is %s; upgrade PVE, "+
			"or store it as iso under a name that ends in .img, and import it by its path with a root@pam login", found.since, version)
	}
	return fmt.Errorf("content_type: a %s file as %s content needs PVE %s or later, and this is %s; upgrade PVE, or use another format",
		found.suffix, t.contentType, found.since, version)
}
