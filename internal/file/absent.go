package file

import (
	"context"
	"fmt"
	"strings"

	"idem.pve/pkg/idem"
)

func (r *run) observeAbsent(ctx context.Context, listed listing) (live, error) {
	var l live
	r.warnOfOtherVersions(listed)
	if r.names == nil {
		return l, nil
	}
	name := r.names[0]
	l.unwanted = listed.spares(name)
	// A file that was put there by hand may have a name that PVE's upload would have rewritten.
	if r.given != name && listed[r.given] != nil {
		if listed[name] != nil {
			return l, fmt.Errorf("name: may mean %q or %s, which is how that name is stored, and both exist; "+
				"for the second set name: %[2]s, and remove the first in PVE itself", r.given, name)
		}
		name = r.given
	}
	if l.volume, l.file = r.volume(name), listed[name]; l.file != nil {
		l.unwanted = append(l.unwanted, *l.file)
		if r.env.Args.Has("checksum") {
			r.warnf("checksum: is not compared with state: absent, so %s is removed whatever it holds", l.volume)
		}
	}
	if l.unwanted == nil {
		if r.contentType == snippets { // PVE hides them instead of refusing
			return l, r.require(ctx, "storage", "listing snippets", "Datastore.Allocate")
		}
		return l, nil
	}
	if err := r.require(ctx, "state", "removing a file", "Datastore.Allocate"); err != nil {
		return l, err
	}
	return l, r.findUsers(ctx, &l)
}

// warnOfOtherVersions names what the removal of an appliance by its package leaves: that means the index's version alone.
func (r *run) warnOfOtherVersions(listed listing) {
	if r.from != "appliance" || r.env.Args.Has("name") {
		return
	}
	for _, name := range idem.Keys(listed) {
		if name != r.template && strings.HasPrefix(name, strings.ToLower(r.appliance)+"_") {
			r.warnf("appliance: %s is not the version in the index, so it stays; to remove it, give it as name", name)
		}
	}
}
