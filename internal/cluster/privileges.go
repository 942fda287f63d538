package cluster

import (
	"context"
	"strconv"
	"strings"

	"idem.pve/pkg/pve"
)

// Privileges are those that the login has on one ACL path. A value tells only whether the paths below inherit it.
type Privileges map[string]pve.Text

// Has reports whether the privilege is granted.
func (p Privileges) Has(privilege string) bool {
	_, granted := p[privilege]
	return granted
}

// PrivilegesOn is what the login may do on an ACL path, through a pool too.
func PrivilegesOn(path string) Fact[Privileges] {
	about := Settings
	if vmid, err := strconv.Atoi(strings.TrimPrefix(path, "/vms/")); err == nil {
		about = AboutGuest(vmid) // a write may put the guest into a pool
	}
	return Fact[Privileges]{"privileges " + path, about, func(ctx context.Context, r *Reader) (Privileges, error) {
		byPath, err := get[map[string]Privileges](ctx, r.Client, "/access/permissions", pve.Params{"path": path})
		return byPath[path], err
	}}
}

// AllPrivileges is what the login may do on the top paths, and on each path that has a grant of its own.
func AllPrivileges() Fact[map[string]Privileges] {
	return Reply[map[string]Privileges](Settings, "/access/permissions", nil)
}

// GuestACL returns the ACL path of a guest.
func GuestACL(vmid int) string { return "/vms/" + strconv.Itoa(vmid) }

// HasPrivilege reports whether the login has a privilege on an ACL path.
func (r *Reader) HasPrivilege(ctx context.Context, path, privilege string) (bool, error) {
	privileges, err := PrivilegesOn(path).Read(ctx, r)
	return privileges.Has(privilege), err
}

// HasPrivilege reports whether the login has a privilege on an ACL path.
func (a *Answers) HasPrivilege(path, privilege string) (bool, error) {
	privileges, err := PrivilegesOn(path).Ask(a)
	return privileges.Has(privilege), err
}
