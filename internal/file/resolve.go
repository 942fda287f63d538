package file

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

// resolveChecksum looks up the source's checksum, if the task gives a checksum file.
func (t *task) resolveChecksum(ctx context.Context) (err error) {
	if t.checksumFile == nil || t.absent || t.unknownContent {
		return nil
	}
	t.source.Checksum, err = t.checksumFile.Lookup(ctx, t.publishedAs...)
	return err
}

// A resolver finds the stored name where the arguments alone do not tell it.
type resolver struct {
	task    *task
	storage *storageAPI
	cache   storageCache
	source  *sourceReader
}

// resolveName leaves one entry in the task's names. It leaves none only if the task says absent and there is nothing to remove.
func (r resolver) resolveName(ctx context.Context, files listing) error {
	t := r.task
	switch {
	case t.from == fromAppliance && !t.unknownContent && (!t.absent || t.names == nil):
		return r.resolveAppliance(ctx, files)
	case len(t.names) > 1:
		name, err := r.imageName(ctx, files)
		if err == nil {
			t.names = []string{name}
		}
		return err
	}
	return nil
}

// imageName picks the name for a disk image by its format.
func (r resolver) imageName(ctx context.Context, files listing) (string, error) {
	t := r.task
	present := slices.DeleteFunc(slices.Clone(t.names), func(name string) bool { return files[name] == nil })
	for _, name := range present {
		if t.source != nil && t.source.URL != nil && slices.Contains(r.cache.load(files[name]).Origins, t.origin()) {
			return name, nil
		}
	}
	if len(present) == 0 {
		if t.absent {
			return t.names[0], nil
		}
		if err := t.checkVersion(ctx, r.storage.env.Client); err != nil {
			return "", err
		}
	}
	advice := fmt.Sprintf("PVE imports an image only under the extension of its format, so set name: %s, or %s if it is a raw disk "+
		"(`qemu-img info` tells)", t.names[0], t.names[1])
	switch {
	case t.source == nil:
		return "", fmt.Errorf("name: no image is stored as %s; if you mean %s, give that name", t.given, strings.Join(present, " or "))
	case t.unknownContent && len(present) == 1:
		return present[0], nil
	case t.unknownContent:
		return "", unavailablef("%s: the format of %s is not known yet", t.from, t.given)
	}
	head, err := r.source.readHead(ctx)
	if err == nil && !t.absent {
		if err := t.checkIsImage(head); err != nil {
			return "", err
		}
	}
	switch format := source.ImageFormat(head); {
	case err != nil && len(present) == 1:
		return present[0], nil
	case err != nil && t.source.URL != nil && !source.IsDocument(err):
		return "", unavailablef("%w. If only the node can reach it, mind that %s", err, advice)
	case err != nil:
		return "", err
	case format == "":
		return "", fmt.Errorf("name: cannot tell the format of %s; %s", t.source.Label, advice)
	default:
		return t.names[slices.Index(imageFormats, format)], nil
	}
}

// An appliance is an entry of PVE's index of container templates.
type appliance struct{ Template, Package, Location, SHA512Sum, MD5Sum pve.Text }

// resolveAppliance makes the index's entry the task's source.
func (r resolver) resolveAppliance(ctx context.Context, files listing) error {
	t := r.task
	var index []appliance
	if err := r.storage.env.Client.Get(ctx, pve.Path("nodes", t.node, "aplinfo"), nil, &index); err != nil {
		return fmt.Errorf("appliance: cannot read the index: %w", err)
	}
	slices.SortFunc(index, func(a, b appliance) int { return strings.Compare(string(a.Template), string(b.Template)) })
	var matches []appliance
	var matching, similar []string
	family, _, _ := strings.Cut(strings.ToLower(t.appliance), "-")
	for _, entry := range index {
		if strings.EqualFold(string(entry.Template), t.appliance) || strings.EqualFold(string(entry.Package), t.appliance) {
			matches, matching = append(matches, entry), append(matching, string(entry.Template))
		}
		if strings.HasPrefix(string(entry.Template), family+"-") && len(similar) < 8 {
			similar = append(similar, string(entry.Template))
		}
	}
	switch {
	case len(matches) > 1:
		return fmt.Errorf("appliance: %s may mean %s; give one of them", t.appliance, strings.Join(matching, " or "))
	case len(matches) == 1:
		return t.useAppliance(matches[0])
	case t.absent:
		return nil
	case t.given == t.appliance && t.names != nil && files[t.names[0]] != nil && !t.force:
		return nil // the index drops a version when the next one comes out
	case similar != nil:
		return fmt.Errorf("appliance: the index of node %s has no %s; run `pveam update` there, or use one of %s",
			t.node, t.appliance, strings.Join(similar, ", "))
	}
	return fmt.Errorf("appliance: the index of node %s has no %s; run `pveam update` and `pveam available` there", t.node, t.appliance)
}

func (t *task) useAppliance(entry appliance) error {
	address, err := source.ParseURL(string(entry.Location))
	if err != nil {
		return fmt.Errorf("appliance: the index has no web address for %s", entry.Template)
	}
	address.Timeout = t.timeout
	t.template = string(entry.Template)
	t.source = &source.Source{Option: fromAppliance, Label: "the appliance " + t.template, URL: address}
	for _, sum := range []pve.Text{entry.MD5Sum, entry.SHA512Sum} {
		if digest, err := source.ParseDigest(string(sum)); err == nil {
			t.source.Checksum = digest
		}
	}
	if t.given == t.appliance {
		t.given, t.names = t.template, []string{normalize(t.template)}
	}
	return nil
}
