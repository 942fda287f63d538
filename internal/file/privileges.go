package file

import (
	"context"
	"errors"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
)

// A privilege is one that the login needs on an ACL path, with the option and the work that call for it.
type privilege struct{ name, path, option, purpose string }

func storageACL(t *task) string { return "/storage/" + t.storage }

// neededPrivileges lists what PVE checks for the plan's steps. Reading the storage has proved the rest,
// and the node is given a URL only after a query that takes the same privileges as the download.
func neededPrivileges(t *task, s state) []privilege {
	var needed []privilege
	if !t.absent && s.outdated(t) && t.contentType != snippets {
		needed = append(needed, privilege{"Datastore.AllocateTemplate", storageACL(t), "storage", "storing a file"})
		if t.from == fromOCI {
			needed = append(needed, privilege{"Sys.AccessNetwork", "/nodes/" + t.node, "oci", "pulling an image"})
		}
	}
	deleting := privilege{name: "Datastore.Allocate", path: storageACL(t)}
	switch {
	case t.absent:
		deleting.option, deleting.purpose = "state", "removing a file"
	case s.needsSwap(t):
		deleting.option, deleting.purpose = t.from, "replacing a file that only the node can fetch"
	case s.unwanted != nil:
		deleting.option, deleting.purpose = "storage", "removing the spare "+string(s.unwanted[0].volume)
	default:
		return needed
	}
	return append(needed, deleting)
}

// checkPrivileges names all that the login lacks in one error. What cannot be read is left for the write to find out.
func checkPrivileges(ctx context.Context, reader *cluster.Reader, needed []privilege) error {
	var problems option.Problems
	for _, p := range needed {
		if missing, ok := errors.AsType[*option.Error](p.require(ctx, reader)); ok {
			problems.Add(missing)
		}
	}
	return problems.Err()
}

// require returns an *option.Error if the login lacks the privilege, and another error if that cannot be read.
func (p privilege) require(ctx context.Context, reader *cluster.Reader) error {
	if held, err := reader.HasPrivilege(ctx, p.path, p.name); err != nil || held {
		return err
	}
	return &option.Error{Path: p.option, Text: p.purpose + " " + cluster.Need{Privilege: p.name, Paths: []string{p.path}}.Refusal()}
}
