package access

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	aclPath    = regexp.MustCompile(`^/$|^/vms(/[1-9]\d{2,})?$|^/(nodes|storage)(/[\w.-]+)?$|^/(access|pool|sdn|mapping)(/[\w.-]+){0,4}$`)
	privileges = schema.Format("string-list").Check(func(v schema.Version, list string) error {
		for _, priv := range schema.SplitList(list) {
			if !slices.Contains(core.BuiltInRoles(v)["Administrator"], priv) {
				return core.Errorf("invalid privilege '%s'", priv)
			}
		}
		return nil
	})
)

func registerRoles(c *core.Cluster) {
	roleAdmin := core.Needs("/access", "Sys.Modify")
	c.Handle("GET /access/roles", core.Route{Run: func(r *core.Request) (any, error) {
		rows := []map[string]any{}
		for _, id := range core.SortedKeys(r.Access.Roles) {
			rows = append(rows, map[string]any{"roleid": id, "privs": strings.Join(r.Access.Roles[id], ","), "special": core.Flag(builtIn(id))})
		}
		return rows, nil
	}})
	c.Handle("POST /access/roles", core.Route{
		Params: schema.Object{"roleid": schema.Pattern(`[A-Za-z0-9._-]+`).Required(), "privs": privileges},
		Perm:   roleAdmin, Run: createRole,
	})
	c.Handle("GET /access/roles/{roleid}", core.Route{Run: func(r *core.Request) (any, error) {
		privs, ok := r.Access.Roles[r.Params["roleid"]]
		if !ok {
			return nil, core.Errorf("role '%s' does not exist", r.Params["roleid"])
		}
		row := map[string]int{}
		for _, priv := range privs {
			row[priv] = 1
		}
		return row, nil
	}})
	c.Handle("PUT /access/roles/{roleid}", core.Route{
		Params: schema.Object{"privs": privileges, "append": schema.Bool().Requires("privs")},
		Perm:   roleAdmin,
		Run: changeRole("update", "modified", func(r *core.Request, id string) {
			privs := schema.SplitList(r.Params["privs"])
			if r.Params.Bool("append") {
				privs = append(privs, r.Access.Roles[id]...)
			}
			r.Access.Roles[id] = slices.Compact(slices.Sorted(slices.Values(privs)))
		}),
	})
	c.Handle("DELETE /access/roles/{roleid}", core.Route{
		Perm: roleAdmin,
		Run: changeRole("delete", "deleted", func(r *core.Request, id string) {
			delete(r.Access.Roles, id)
			revoke(r.Cluster, func(g core.Grant) bool { return g.Role == id })
		}),
	})
}

func builtIn(role string) bool {
	return strings.HasPrefix(role, "PVE") || role == "Administrator" || role == "NoAccess"
}

func createRole(r *core.Request) (any, error) {
	id := r.Params["roleid"]
	if strings.HasPrefix(strings.ToUpper(id), "PVE") {
		return nil, core.BadParam("roleid", "cannot use role ID starting with the (case-insensitive) 'PVE' namespace")
	}
	if _, exists := r.Access.Roles[id]; exists {
		return nil, core.Errorf("create role failed: role '%s' already exists", id)
	}
	r.Access.Roles[id] = slices.Sorted(slices.Values(schema.SplitList(r.Params["privs"])))
	return nil, nil
}

func changeRole(verb, participle string, change func(r *core.Request, id string)) func(*core.Request) (any, error) {
	return func(r *core.Request) (any, error) {
		id := r.Params["roleid"]
		if _, exists := r.Access.Roles[id]; !exists {
			return nil, core.Errorf("%s role failed: role '%s' does not exist", verb, id)
		}
		if builtIn(id) {
			return nil, core.Errorf("auto-generated role '%s' cannot be %s", id, participle)
		}
		change(r, id)
		return nil, nil
	}
}

func registerACL(c *core.Cluster) {
	list := schema.Format("string-list")
	c.Handle("GET /access/acl", core.Route{Run: func(r *core.Request) (any, error) {
		rows := []map[string]any{}
		for _, at := range core.SortedKeys(r.Access.ACL) {
			if !r.Can("/access", "Sys.Audit") && r.CheckDelegation(at) != nil {
				continue
			}
			for _, g := range r.Access.ACL[at] {
				rows = append(rows, map[string]any{"path": at, "type": g.Type, "ugid": g.Who, "roleid": g.Role, "propagate": core.Flag(g.Propagate)})
			}
		}
		return rows, nil
	}})
	c.Handle("PUT /access/acl", core.Route{
		Params: schema.Object{
			"path": schema.String().Required(), "roles": list.Required(), "users": list, "groups": list, "tokens": list,
			"propagate": schema.Bool(), "delete": schema.Bool(),
		},
		Perm: func(r *core.Request) error { return r.CheckDelegation(path.Clean("/" + r.Params["path"])) },
		Run:  updateACL,
	})
	c.Handle("GET /access/permissions", core.Route{
		Params: schema.Object{"userid": schema.String(), "path": schema.String()},
		Run: func(r *core.Request) (any, error) {
			who := r.Params.Or("userid", r.User)
			own := who == r.User || strings.HasPrefix(who, r.User+"!")
			if r.Params.Has("userid") && (!own || r.Version < schema.V83) {
				if err := r.Check("/access", "Sys.Audit"); err != nil {
					return nil, err
				}
			}
			if at := r.Params["path"]; at != "" {
				return map[string]any{at: privilegesAt(r.Cluster, who, at)}, nil
			}
			return effectivePrivileges(r.Cluster, who), nil
		},
	})
}

func updateACL(r *core.Request) (any, error) {
	if !r.Params.Bool("users") && !r.Params.Bool("groups") && !r.Params.Bool("tokens") {
		const text = "either 'users', 'groups' or 'tokens' is required."
		return nil, core.BadParams(schema.Problems{"users": text, "groups": text, "tokens": text})
	}
	at := path.Clean("/" + r.Params["path"])
	if !aclPath.MatchString(at) {
		return nil, core.BadParam("path", "invalid ACL path '%s'", r.Params["path"])
	}
	grants := slices.Clone(r.Access.ACL[at])
	for _, role := range schema.SplitList(r.Params["roles"]) {
		if !r.Can(at, "Permissions.Modify") && !r.Can(at, r.Access.Roles[role]...) {
			return nil, core.BadParam("role", "Cannot add role '%s' - requires 'Permissions.Modify' or superset of privileges.", role)
		}
		for _, kind := range []string{"group", "user", "token"} {
			for _, who := range schema.SplitList(r.Params[kind+"s"]) {
				grant := core.Grant{Type: kind, Who: who, Role: role, Propagate: r.Params["propagate"] != "0"}
				if err := checkGrant(r.Cluster, grant); err != nil {
					return nil, core.Errorf("ACL update failed: %v", err)
				}
				grants = slices.DeleteFunc(grants, func(g core.Grant) bool { return g.Who == who && g.Role == role })
				if !r.Params.Bool("delete") {
					grants = append(grants, grant)
				}
			}
		}
	}
	r.Access.ACL[at] = grants
	return nil, nil
}

func checkGrant(c *core.Cluster, g core.Grant) error {
	_, isRole := c.Access.Roles[g.Role]
	_, isGroup := c.Access.Groups[g.Who]
	switch {
	case !isRole:
		return core.Errorf("role '%s' does not exist", g.Role)
	case g.Type == "token":
		name, id, _ := strings.Cut(g.Who, "!")
		_, err := findToken(c, name, id)
		return err
	case g.Type == "group" && !isGroup, g.Type == "user" && c.Access.Users[g.Who] == nil:
		return core.Errorf("%s '%s' does not exist", g.Type, g.Who)
	}
	return nil
}

// privilegesAt maps each privilege to 1 if it propagates, and to 0 if not.
func privilegesAt(c *core.Cluster, who, at string) map[string]int {
	privs := map[string]int{}
	for priv, propagates := range c.Privileges(who, at) {
		privs[priv] = core.Flag(propagates)
	}
	return privs
}

func effectivePrivileges(c *core.Cluster, who string) map[string]map[string]int {
	paths := []string{"/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms"}
	for at, grants := range c.Access.ACL {
		for ; at != "/" && len(grants) > 0; at = path.Dir(at) { // PVE walks a tree, so the paths above an entry appear too.
			paths = append(paths, at)
		}
	}
	for id, pool := range c.Pools {
		for _, vmid := range c.Members(id) {
			paths = append(paths, core.VMPath(vmid))
		}
		for id := range pool.Storages {
			paths = append(paths, "/storage/"+id)
		}
	}
	all := map[string]map[string]int{}
	for _, at := range paths {
		if privs := privilegesAt(c, who, at); len(privs) > 0 {
			all[at] = privs
		}
	}
	return all
}
