package core

import (
	"maps"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/schema"
)

// Root is the one user whom no check stops. Its tokens are not it.
const Root = "root@pam"

// Access is the cluster's users and what they may do.
type Access struct {
	Users  map[string]*User
	Groups map[string]string   // comment by ID
	Roles  map[string][]string // privileges by role
	ACL    map[string][]Grant  // by path
}

// User is an account.
type User struct {
	Password string
	TOTP     []byte        // the second factor's key, if there is one
	Options  schema.Values // enable, expire, groups, comment and so on
	Tokens   map[string]*Token
}

// Token is an API token.
type Token struct {
	Secret  string
	Options schema.Values // privsep, expire, comment
}

// Grant gives a role on a path.
type Grant struct {
	Type      string // user, group or token
	Who, Role string
	Propagate bool
}

// privilegeGroups lists each area's privileges for root, admins, users and auditors.
func privilegeGroups(v schema.Version) map[string][4]string {
	vm := [4]string{
		"", "Config.Disk Config.CPU Config.Memory Config.Network Config.HWType Config.Options Allocate Clone Migrate Snapshot Snapshot.Rollback",
		"Config.CDROM Config.Cloudinit Console Backup PowerMgmt", "Audit",
	}
	if v >= schema.V90 {
		vm[1] += " GuestAgent.Unrestricted Replicate"
		vm[2] += " GuestAgent.FileRead GuestAgent.FileSystemMgmt GuestAgent.FileWrite"
		vm[3] += " GuestAgent.Audit"
	} else {
		vm[1] += " Monitor"
	}
	sys := [4]string{"PowerMgmt Modify Incoming", "Console Syslog", "", "Audit"}
	if v >= schema.V82 {
		sys[0] += " AccessNetwork"
	}
	return map[string][4]string{
		"VM": vm, "Sys": sys,
		"Datastore": {"", "Allocate AllocateTemplate", "AllocateSpace", "Audit"},
		"SDN":       {"", "Allocate", "Use", "Audit"},
		"Pool":      {"", "Allocate", "Audit", "Audit"},
		"Mapping":   {"", "Modify", "Use", "Audit"},
	}
}

// BuiltInRoles returns the roles that a release comes with.
func BuiltInRoles(v schema.Version) map[string][]string {
	userAdmin := []string{"User.Modify", "Group.Allocate", "Realm.AllocateUser"}
	roles := map[string][]string{
		"NoAccess": {}, "PVETemplateUser": {"VM.Clone", "VM.Audit"}, "PVEUserAdmin": userAdmin, "PVEAdmin": slices.Clone(userAdmin),
		"Administrator": append([]string{"Permissions.Modify", "Realm.Allocate"}, userAdmin...),
	}
	for area, levels := range privilegeGroups(v) {
		grant := func(role string, from int) {
			for name := range strings.FieldsSeq(strings.Join(levels[from:], " ")) {
				if priv := area + "." + name; role != "PVEAdmin" || priv != "Mapping.Modify" {
					roles[role] = append(roles[role], priv)
				}
			}
		}
		grant("Administrator", 0)
		grant("PVEAdmin", 1)
		grant("PVE"+area+"Admin", 1)
		grant("PVEAuditor", 3)
		if levels[2] != "" {
			grant("PVE"+area+"User", 2)
		}
	}
	for role, privs := range roles {
		slices.Sort(privs)
		roles[role] = slices.Compact(privs)
	}
	return roles
}

func newAccess(v schema.Version) Access {
	return Access{
		Users:  map[string]*User{Root: {Options: schema.Values{"enable": "1", "expire": "0"}, Tokens: map[string]*Token{}}},
		Groups: map[string]string{}, Roles: BuiltInRoles(v), ACL: map[string][]Grant{},
	}
}

// rolesAt returns who's roles on a path, and whether each propagates. A deeper grant replaces a higher
// one, and a user's own replaces those of the user's groups.
func (a *Access) rolesAt(who, path string) map[string]bool {
	var groups []string
	if user := a.Users[who]; user != nil {
		groups = schema.SplitList(user.Options["groups"])
	}
	roles := map[string]bool{}
	for end := 1; end <= len(path); end++ {
		if end > 1 && end < len(path) && path[end] != '/' {
			continue
		}
		own, shared := map[string]bool{}, map[string]bool{}
		for _, g := range a.ACL[path[:end]] {
			switch {
			case !g.Propagate && end < len(path):
			case g.Type != "group" && g.Who == who:
				own[g.Role] = g.Propagate
			case g.Type == "group" && slices.Contains(groups, g.Who):
				shared[g.Role] = g.Propagate
			}
		}
		if len(own) > 0 {
			roles = own
		} else if len(shared) > 0 {
			roles = shared
		}
	}
	return roles
}

// Privileges returns what a user or token may do on a path, and whether each privilege propagates.
func (c *Cluster) Privileges(who, path string) map[string]bool {
	privs := map[string]bool{}
	name, tokenID, isToken := strings.Cut(who, "!")
	user := c.Access.Users[name]
	if user == nil || (isToken && user.Tokens[tokenID] == nil) {
		return privs
	}
	if isToken && !user.Tokens[tokenID].Options.Bool("privsep") {
		return c.Privileges(name, path)
	}
	for role, propagate := range c.roles(who, path) {
		for _, priv := range c.Access.Roles[role] {
			privs[priv] = privs[priv] || propagate
		}
	}
	if isToken {
		limit := c.Privileges(name, path)
		maps.DeleteFunc(privs, func(priv string, _ bool) bool { _, ok := limit[priv]; return !ok })
		for priv := range privs {
			privs[priv] = privs[priv] && limit[priv]
		}
	}
	return privs
}

func (c *Cluster) roles(who, path string) map[string]bool {
	if who == Root {
		return map[string]bool{"Administrator": true}
	}
	roles := c.Access.rolesAt(who, path)
	for _, pool := range c.poolsHolding(path) {
		for role := range c.Access.rolesAt(who, "/pool/"+pool) {
			if _, ok := roles[role]; !ok {
				roles[role] = false
			}
		}
	}
	if _, barred := roles["NoAccess"]; barred {
		return nil
	}
	return roles
}
