package access

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	userName = regexp.MustCompile(`^[^\s:/]+@[A-Za-z][A-Za-z0-9._-]+$`)
	userID   = schema.String().MaxLen(64).Required().Check(func(_ schema.Version, name string) error {
		if !userName.MatchString(name) {
			return core.Errorf("value '%s' does not look like a valid user name", name)
		}
		return nil
	})
	password    = schema.String().MinLen(8).MaxLen(64).Before(schema.V83, schema.String().MinLen(5).MaxLen(64))
	userOptions = schema.Object{
		"enable": schema.Bool(), "expire": schema.Int().Min(0), "groups": schema.Format("string-list"), "keys": schema.String(),
		"firstname": schema.String(), "lastname": schema.String(), "email": schema.String(), "comment": schema.String(),
	}
	tokenOptions = schema.Object{"privsep": schema.Bool(), "expire": schema.Int().Min(0), "comment": schema.String()}
	newUser      = schema.Merge(userOptions, schema.Object{"userid": userID, "password": password})
	newToken     = schema.Merge(tokenOptions, schema.Object{"tokenid": schema.Pattern(`[A-Za-z][A-Za-z0-9._-]+`)})

	userAdmin       = core.Needs("/access/groups", "User.Modify")
	selfOrUserAdmin = core.OneOf(userAdmin, func(r *core.Request) error {
		if r.User != r.Params["userid"] {
			return core.Forbidden("")
		}
		return nil
	})
)

func findUser(c *core.Cluster, name string) (*core.User, error) {
	if user := c.Access.Users[name]; user != nil {
		return user, nil
	}
	return nil, core.Errorf("no such user ('%s')", name)
}

func enabledUser(c *core.Cluster, name string) (*core.User, error) {
	switch user, err := findUser(c, name); {
	case err != nil:
		return nil, err
	case !user.Options.Bool("enable"):
		return nil, core.Errorf("user '%s' is disabled", name)
	case expired(user.Options):
		return nil, core.Errorf("user '%s' access expired", name)
	default:
		return user, nil
	}
}

func findToken(c *core.Cluster, name, id string) (*core.Token, error) {
	user, err := findUser(c, name)
	if err != nil {
		return nil, err
	}
	if user.Tokens[id] == nil {
		return nil, core.Errorf("no such token '%s' for user '%s'", id, name)
	}
	return user.Tokens[id], nil
}

func withUser(run func(*core.Request, *core.User) (any, error)) func(*core.Request) (any, error) {
	return func(r *core.Request) (any, error) {
		user, err := findUser(r.Cluster, r.Params.Take("userid"))
		if err != nil {
			return nil, err
		}
		return run(r, user)
	}
}

func registerUsers(c *core.Cluster) {
	c.Handle("GET /access/users", core.Route{Params: schema.Object{"enabled": schema.Bool(), "full": schema.Bool()}, Run: listUsers})
	c.Handle("POST /access/users", core.Route{Params: newUser, Perm: userAdmin, Run: createUser})
	c.Handle("GET /access/users/{userid}", core.Route{
		Perm: core.NeedsAny("/access/groups", "User.Modify", "Sys.Audit"),
		Run: withUser(func(r *core.Request, user *core.User) (any, error) {
			row, tokens := userOptions.Row(r.Version, user.Options), map[string]any{}
			for id, token := range user.Tokens {
				tokens[id] = tokenOptions.Row(r.Version, token.Options)
			}
			row["groups"], row["tokens"] = append([]string{}, schema.SplitList(user.Options["groups"])...), tokens
			return row, nil
		}),
	})
	c.Handle("PUT /access/users/{userid}", core.Route{
		Params: userOptions, Perm: userAdmin,
		Run: withUser(func(r *core.Request, user *core.User) (any, error) {
			maps.Copy(user.Options, r.Params)
			return nil, nil
		}),
	})
	c.Handle("DELETE /access/users/{userid}", core.Route{Perm: userAdmin, Run: func(r *core.Request) (any, error) {
		name := r.Params["userid"]
		if name != core.Root {
			delete(r.Access.Users, name)
			revoke(r.Cluster, func(g core.Grant) bool { return g.Who == name || strings.HasPrefix(g.Who, name+"!") })
		}
		return nil, nil
	}})
	c.Handle("GET /access/groups", core.Route{Run: func(r *core.Request) (any, error) {
		rows := []schema.Values{}
		for _, id := range core.SortedKeys(r.Access.Groups) {
			if r.CanAny("/access/groups/"+id, "User.Modify", "Sys.Audit", "Group.Allocate") {
				rows = append(rows, schema.Values{"groupid": id, "comment": r.Access.Groups[id]})
			}
		}
		return rows, nil
	}})
	c.Handle("POST /access/groups", core.Route{
		Params: schema.Object{"groupid": schema.Pattern(`[A-Za-z0-9._-]+`).Required(), "comment": schema.String()},
		Perm:   core.Needs("/access/groups", "Group.Allocate"),
		Run: func(r *core.Request) (any, error) {
			if _, exists := r.Access.Groups[r.Params["groupid"]]; exists {
				return nil, core.Errorf("create group failed: group '%s' already exists", r.Params["groupid"])
			}
			r.Access.Groups[r.Params["groupid"]] = r.Params["comment"]
			return nil, nil
		},
	})
}

func listUsers(r *core.Request) (any, error) {
	rows := []map[string]any{}
	for _, name := range core.SortedKeys(r.Access.Users) {
		options := r.Access.Users[name].Options
		visible := name == r.User || r.CanAny("/access/groups", "User.Modify", "Sys.Audit")
		if visible && r.Params.Or("enabled", options["enable"]) == options["enable"] {
			row := userOptions.Row(r.Version, options)
			row["userid"], row["realm-type"] = name, name[strings.LastIndex(name, "@")+1:]
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func createUser(r *core.Request) (any, error) {
	name := r.Params.Take("userid")
	if r.Access.Users[name] != nil {
		return nil, core.Errorf("create user failed: user '%s' already exists", name)
	}
	for _, group := range schema.SplitList(r.Params["groups"]) {
		if _, ok := r.Access.Groups[group]; !ok {
			return nil, core.Errorf("create user failed: no such group '%s'", group)
		}
	}
	user := &core.User{
		Password: r.Params.Take("password"), Options: schema.Values{"enable": "1", "expire": "0"}, Tokens: map[string]*core.Token{},
	}
	maps.Copy(user.Options, r.Params)
	r.Access.Users[name] = user
	return nil, nil
}

func registerTokens(c *core.Cluster) {
	const path = " /access/users/{userid}/token"
	c.Handle("GET"+path, core.Route{Perm: selfOrUserAdmin, Run: withUser(func(r *core.Request, user *core.User) (any, error) {
		rows := []map[string]any{}
		for _, id := range core.SortedKeys(user.Tokens) {
			row := tokenOptions.Row(r.Version, user.Tokens[id].Options)
			row["tokenid"] = id
			rows = append(rows, row)
		}
		return rows, nil
	})})
	c.Handle("POST"+path+"/{tokenid}", core.Route{Params: newToken, Perm: selfOrUserAdmin, Run: createToken})
	c.Handle("GET"+path+"/{tokenid}", core.Route{Perm: selfOrUserAdmin, Run: updateToken})
	c.Handle("PUT"+path+"/{tokenid}", core.Route{Params: tokenOptions, Perm: selfOrUserAdmin, Run: updateToken})
	c.Handle("DELETE"+path+"/{tokenid}", core.Route{Perm: selfOrUserAdmin, Run: func(r *core.Request) (any, error) {
		name, id := r.Params["userid"], r.Params["tokenid"]
		if _, err := findToken(r.Cluster, name, id); err != nil {
			return nil, err
		}
		delete(r.Access.Users[name].Tokens, id)
		revoke(r.Cluster, func(g core.Grant) bool { return g.Who == name+"!"+id })
		return nil, nil
	}})
}

func createToken(r *core.Request) (any, error) {
	name, id := r.Params.Take("userid"), r.Params.Take("tokenid")
	user, err := findUser(r.Cluster, name)
	if err != nil {
		return nil, err
	}
	if user.Tokens[id] != nil {
		return nil, core.BadParam("tokenid", "Token already exists.")
	}
	info := map[string]any{"privsep": 1} // What the caller gives comes back as text.
	for key, value := range r.Params {
		info[key] = value
	}
	r.Params["privsep"] = r.Params.Or("privsep", "1")
	user.Tokens[id] = &core.Token{Secret: core.NewUUID(), Options: r.Params}
	return map[string]any{"full-tokenid": name + "!" + id, "value": user.Tokens[id].Secret, "info": info}, nil
}

// updateToken sets the options given, which for a GET are none, and returns all.
func updateToken(r *core.Request) (any, error) {
	token, err := findToken(r.Cluster, r.Params.Take("userid"), r.Params.Take("tokenid"))
	if err != nil {
		return nil, err
	}
	maps.Copy(token.Options, r.Params)
	return tokenOptions.Row(r.Version, token.Options), nil
}

func revoke(c *core.Cluster, gone func(core.Grant) bool) {
	for path, grants := range c.Access.ACL {
		c.Access.ACL[path] = slices.DeleteFunc(grants, gone)
	}
}
