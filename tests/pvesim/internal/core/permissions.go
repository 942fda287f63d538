package core

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// IsRoot reports whether the caller is root@pam itself, and not one of its tokens.
func (r *Request) IsRoot() bool { return r.User == Root }

// Can reports whether the caller has all the privileges on an ACL path.
func (r *Request) Can(path string, privs ...string) bool { return r.Check(path, privs...) == nil }

// CanAny reports whether the caller has one of the privileges on an ACL path.
func (r *Request) CanAny(path string, privs ...string) bool { return r.CheckAny(path, privs...) == nil }

// Check is Can with PVE's 403.
func (r *Request) Check(path string, privs ...string) error {
	if r.almighty() {
		return nil
	}
	have := r.Privileges(r.User, path)
	for _, priv := range privs {
		if _, ok := have[priv]; !ok {
			return Forbidden(path + ", " + priv)
		}
	}
	return nil
}

// CheckAny is CanAny with PVE's 403.
func (r *Request) CheckAny(path string, privs ...string) error {
	if slices.ContainsFunc(privs, func(priv string) bool { return r.Can(path, priv) }) {
		return nil
	}
	return Forbidden(path + ", " + strings.Join(privs, "|"))
}

// CheckVM passes if the caller has all the privileges on the pool, which may be "", or on the guest.
func (r *Request) CheckVM(vmid int, pool string, privs ...string) error {
	if pool != "" && r.Can("/pool/"+pool, privs...) {
		return nil
	}
	return r.Check(VMPath(vmid), privs...)
}

// CheckVMAny is CheckVM for one of the privileges.
func (r *Request) CheckVMAny(vmid int, pool string, privs ...string) error {
	if pool != "" && r.CanAny("/pool/"+pool, privs...) {
		return nil
	}
	return r.CheckAny(VMPath(vmid), privs...)
}

// CheckPool fails with PVE's 403 if there is no such pool.
func (c *Cluster) CheckPool(pool string) error {
	if c.Pools[pool] == nil {
		return Forbidden("pool '" + pool + "' does not exist")
	}
	return nil
}

// almighty spares root and its unseparated tokens the walk through the ACLs.
func (r *Request) almighty() bool {
	id, isToken := strings.CutPrefix(r.User, Root+"!")
	token := r.Access.Users[Root].Tokens[id]
	return r.IsRoot() || (isToken && token != nil && !token.Options.Bool("privsep"))
}

func (c *Cluster) poolsHolding(path string) []string {
	var pools []string
	if id, ok := strings.CutPrefix(path, "/vms/"); ok {
		if vmid, _ := strconv.Atoi(id); c.PoolOf(vmid) != "" {
			pools = append(pools, c.PoolOf(vmid))
		}
	}
	if storage, ok := strings.CutPrefix(path, "/storage/"); ok {
		for id, pool := range c.Pools {
			if pool.Storages[storage] {
				pools = append(pools, id)
			}
		}
	}
	return pools
}

// Needs is a Route.Perm that requires all the privileges on a path such as "/vms/{vmid}".
func Needs(path string, privs ...string) func(*Request) error {
	return func(r *Request) error { return r.Check(r.expand(path), privs...) }
}

// NeedsAny is a Route.Perm that requires one of the privileges.
func NeedsAny(path string, privs ...string) func(*Request) error {
	return func(r *Request) error { return r.CheckAny(r.expand(path), privs...) }
}

// AllOf is a Route.Perm that requires every check to pass.
func AllOf(checks ...func(*Request) error) func(*Request) error {
	return func(r *Request) error {
		for _, check := range checks {
			if err := check(r); err != nil {
				return err
			}
		}
		return nil
	}
}

// OneOf is a Route.Perm that requires one check to pass. Like PVE's, its 403 does not say what is missing.
func OneOf(checks ...func(*Request) error) func(*Request) error {
	return func(r *Request) error {
		if slices.ContainsFunc(checks, func(check func(*Request) error) bool { return check(r) == nil }) {
			return nil
		}
		return Forbidden("")
	}
}

// RootOnly is the Route.Perm of a route that declares no permissions in PVE.
func RootOnly(*Request) error { return Forbidden("user != root@pam") }

var placeholder = regexp.MustCompile(`\{[^}]+\}`)

func (r *Request) expand(path string) string {
	return placeholder.ReplaceAllStringFunc(path, func(name string) string { return r.Params[strings.Trim(name, "{}")] })
}

// CheckDelegation fails unless the caller may give others rights on the path, or add it to a pool.
func (r *Request) CheckDelegation(path string) error {
	privs := []string{"Permissions.Modify"}
	for prefix, priv := range map[string]string{"/storage/": "Datastore.Allocate", "/vms/": "VM.Allocate", "/pool/": "Pool.Allocate"} {
		if strings.HasPrefix(path, prefix) {
			privs = append(privs, priv)
		}
	}
	return r.CheckAny(path, privs...)
}
