package file

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/file/cache"
	"idem.pve/internal/file/source"
	"idem.pve/pkg/pve"
)

// settleName leaves one entry in names. It leaves none only if the task says absent and there is nothing to remove.
func (r *run) settleName(ctx context.Context, listed listing) error {
	switch {
	case r.from == "appliance" && r.template == "" && !r.unknownContent && (!r.absent || r.names == nil):
		return r.resolveAppliance(ctx, listed)
	case len(r.names) > 1:
		name, err := r.imageName(ctx, listed)
		if err == nil {
			r.names = []string{name}
		}
		return err
	}
	return nil
}

// imageName picks the name for a disk image by its format.
func (r *run) imageName(ctx context.Context, listed listing) (string, error) {
	present := slices.DeleteFunc(slices.Clone(r.names), func(name string) bool { return listed[name] == nil })
	for _, name := range present {
		if r.source != nil && r.source.URL != nil && slices.Contains(r.recall(listed[name]).Origins, r.identity()) {
			return name, nil
		}
	}
	if len(present) == 0 {
		if r.absent {
			return r.names[0], nil
		}
		if err := r.gate(ctx); err != nil {
			return "", err
		}
	}
	advice := fmt.Sprintf("PVE imports an image only under the extension of its format, so set name: %s, or %s if it is a raw disk "+
		"(`qemu-img info` tells)", r.names[0], r.names[1])
	switch {
	case r.source == nil:
		return "", fmt.Errorf("name: no image is stored as %s; if you mean %s, give that name", r.given, strings.Join(present, " or "))
	case r.unknownContent && len(present) == 1:
		return present[0], nil
	case r.unknownContent:
		return "", unavailablef("%s: the format of %s is not known yet", r.from, r.given)
	}
	head, err := r.readHead(ctx)
	if err == nil && !r.absent {
		if err := r.checkKind(r.names[0], head); err != nil {
			return "", err
		}
	}
	switch format := source.ImageFormat(head); {
	case err != nil && len(present) == 1:
		return present[0], nil
	case err != nil && r.source.URL != nil && !errors.Is(err, source.ErrWebPage):
		return "", unavailablef("%w. If only the node can reach it, mind that %s", err, advice)
	case err != nil:
		return "", err
	case format == "":
		return "", fmt.Errorf("name: cannot tell the format of %s; %s", r.source.Label, advice)
	default:
		return r.names[slices.Index(imageFormats, format)], nil
	}
}

// An appliance is an entry of PVE's index of container templates.
type appliance struct{ Template, Package, Location, SHA512Sum, MD5Sum pve.Text }

// resolveAppliance makes the index's entry the task's source.
func (r *run) resolveAppliance(ctx context.Context, listed listing) error {
	var index []appliance
	if err := r.env.Client.Get(ctx, pve.Path("nodes", r.node, "aplinfo"), nil, &index); err != nil {
		return fmt.Errorf("appliance: cannot read the index: %w", err)
	}
	slices.SortFunc(index, func(a, b appliance) int { return strings.Compare(string(a.Template), string(b.Template)) })
	var matches []appliance
	var matching, similar []string
	family, _, _ := strings.Cut(strings.ToLower(r.appliance), "-")
	for _, entry := range index {
		if strings.EqualFold(string(entry.Template), r.appliance) || strings.EqualFold(string(entry.Package), r.appliance) {
			matches, matching = append(matches, entry), append(matching, string(entry.Template))
		}
		if strings.HasPrefix(string(entry.Template), family+"-") && len(similar) < 8 {
			similar = append(similar, string(entry.Template))
		}
	}
	switch {
	case len(matches) > 1:
		return fmt.Errorf("appliance: %s may mean %s; give one of them", r.appliance, strings.Join(matching, " or "))
	case len(matches) == 1:
		return r.adopt(matches[0])
	case r.absent:
		return nil
	case r.given == r.appliance && r.names != nil && listed[r.names[0]] != nil && !r.force:
		return nil // the index drops a version when the next one comes out
	case similar != nil:
		return fmt.Errorf("appliance: the index of node %s has no %s; run `pveam update` there, or use one of %s",
			r.node, r.appliance, strings.Join(similar, ", "))
	}
	return fmt.Errorf("appliance: the index of node %s has no %s; run `pveam update` and `pveam available` there", r.node, r.appliance)
}

func (r *run) adopt(entry appliance) error {
	address, err := source.ParseURL(string(entry.Location))
	if err != nil {
		return fmt.Errorf("appliance: the index has no web address for %s", entry.Template)
	}
	r.template = string(entry.Template)
	r.source = &source.Source{Option: "appliance", Label: "the appliance " + r.template, URL: address}
	for _, sum := range []pve.Text{entry.MD5Sum, entry.SHA512Sum} {
		if digest, err := source.ParseDigest(string(sum)); err == nil {
			r.source.Checksum = digest
		}
	}
	if r.given == r.appliance {
		r.given, r.names = r.template, []string{normalize(r.template)}
	}
	return nil
}

// identity is a fingerprint of what the task says of its source, where that is a URL or an OCI image.
func (r *run) identity() string {
	switch {
	case r.source == nil:
		return source.Fingerprint(r.oci)
	case r.source.URL == nil:
		return ""
	case r.source.Checksum != "":
		return source.Fingerprint(string(r.source.Checksum))
	}
	return r.source.URL.Fingerprint()
}

// cacheKey takes "" for the node of a shared storage.
func (r *run) cacheKey(file *stored, node string) string {
	return source.Fingerprint(strings.ToLower(r.env.Client.Address()), node, string(file.volume))
}

// recall tries both keys, since a run with nothing to do does not ask whether the storage is shared.
func (r *run) recall(file *stored) cache.Entry {
	if entry := cache.Load(r.cacheKey(file, r.node), file.Stamp); entry.Digests != nil || entry.Origins != nil {
		return entry
	}
	return cache.Load(r.cacheKey(file, ""), file.Stamp)
}

func (r *run) record(file *stored, entry cache.Entry) error {
	if r.shared {
		return cache.Save(r.cacheKey(file, ""), entry)
	}
	return cache.Save(r.cacheKey(file, r.node), entry)
}
