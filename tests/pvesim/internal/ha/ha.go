// Package ha simulates the API of PVE's HA manager: resources, groups, rules and status. The manager itself is in core.
package ha

import (
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

type row = map[string]any

var (
	auditor = core.Needs("/", "Sys.Audit")
	admin   = core.Needs("/", "Sys.Console")

	configID = schema.Format("pve-configid")
	comment  = schema.String().MaxLen(4096)
	nodeList = listOf(`[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?(:\d+)?`, "node")
	updating = schema.Object{"delete": schema.Format("pve-configid-list").MaxLen(4096), "digest": schema.String().MaxLen(64)}
)

// Register adds the routes under /cluster/ha.
func Register(c *core.Cluster) {
	registerResources(c)
	registerGroups(c)
	registerRules(c)
	c.Handle("GET /cluster/ha/status/current", core.Route{Perm: auditor, Run: status})
}

func listOf(item, what string) schema.Prop {
	valid := regexp.MustCompile(`^(?:` + item + `)$`)
	return schema.Format("string-list").Check(func(_ schema.Version, list string) error {
		for _, entry := range schema.SplitList(list) {
			if !valid.MatchString(entry) {
				return core.Errorf("value does not look like a valid ha %s", what)
			}
		}
		return nil
	})
}

// noData makes a handler of a write.
func noData(write func(*core.Request) error) func(*core.Request) (any, error) {
	return func(r *core.Request) (any, error) { return nil, write(r) }
}

// edit changes HA's configuration under its lock, and has the manager look at the result.
func edit(r *core.Request, failure string, change func() error) error {
	if err := r.ConfigLocked("domain-ha", change); err != nil {
		return core.Errorf("%s: %v", failure, err)
	}
	r.WakeHAForAll()
	return nil
}

// groupsMigrated reports whether rules have taken the place of groups. In PVE 9 the last group decides that, not the release.
func groupsMigrated(r *core.Request) bool { return r.Version >= schema.V90 && len(r.HAGroups) == 0 }

func checkOneLine(options schema.Values) error {
	for _, value := range options {
		if strings.ContainsAny(value, "\r\n") {
			return core.Errorf("property contains a line feed")
		}
	}
	return nil
}

// deleteOptions removes the listed keys from values. The table says which there are, and required says which must stay.
func deleteOptions(r *core.Request, values schema.Values, list string, table schema.Object, required ...string) error {
	for _, key := range schema.SplitList(list) {
		if !table.Has(r.Version, key) {
			return core.Errorf("no such option '%s'", key)
		}
		if slices.Contains(required, key) {
			return core.Errorf("unable to delete required option '%s'", key)
		}
		delete(values, key)
	}
	return nil
}
