package site

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

// notSettings are the options by which an export says which guest it is, where and whether it runs, and what it lacks.
var notSettings = []string{"vmid", "node", "state", "unset"}

// A comparison walks a guest's export and its entry side by side, along the module's option table.
type comparison struct {
	slotEntries map[string]option.Values // the arguments of the entries for single slots, by the slot's path
	changing    map[string]bool          // the paths that the plan changes anyway, as for `unset` and `prune`, and their parents
	replaced    map[string]bool          // those paths without their parents. Nothing below one stays, as for `ha: false`.

	options  option.Table
	entry    option.Values
	guest    Finding
	findings []Finding
}

// run returns a copy of guest for each slot or setting in live that the entry does not name.
func (c *comparison) run(guest Finding, options option.Table, live map[string]any, plan *Outcome) []Finding {
	c.guest, c.options, c.entry, c.changing = guest, options, plan.Entry.Args, map[string]bool{}
	c.replaced = map[string]bool{}
	for _, step := range plan.Steps {
		for _, change := range step.Changes {
			c.replaced[change.Path] = true
			for path := change.Path; path != ""; path = path[:max(0, strings.LastIndex(path, "."))] {
				c.changing[path] = true
			}
		}
	}
	c.mapping(&option.Option{Type: option.Group, Fields: options}, "", live, c.entry, false)
	return c.findings
}

// mapping compares the keys of one option. With hasVolume, it is a slot that the site names. That covers the keys
// that say which volume is in it, which an export may spell differently.
func (c *comparison) mapping(row *option.Option, path string, live map[string]any, named option.Values, hasVolume bool) {
	if state := named.Str("state"); state == "absent" || state == "detached" {
		return
	}
	for _, key := range idem.Keys(live) {
		field, at := fieldOf(row, key), option.Join(path, key)
		fields, nested := live[key].(map[string]any)
		given := named[key]
		if args := c.slotEntries[at]; args != nil {
			given = args
		}
		sub, _ := given.(option.Values)
		switch isSlot := row.Type == option.Slots || holdsVolume(field); {
		case path == "" && slices.Contains(notSettings, key), hasVolume && field.Local, field.IsDefault(live[key]), c.replaced[at]:
		case nested && (sub != nil || given == nil && !isSlot):
			c.mapping(field, at, fields, sub, isSlot || c.namesSlot(fields["slot"]))
		case given == nil && !c.changing[at]:
			finding := c.guest
			finding.Path, finding.Value = at, live[key]
			c.findings = append(c.findings, finding)
		}
	}
}

// fieldOf returns the row for a key of an option's mapping. A key that has none, as in `extra`, gets a plain one.
func fieldOf(row *option.Option, key string) *option.Option {
	if row.Type == option.Slots {
		return &option.Option{Type: option.Props, Fields: row.Fields}
	}
	return cmp.Or(row.Fields.Find(key), &option.Option{Type: option.String})
}

// holdsVolume reports whether an option is a slot by itself, as rootfs is.
func holdsVolume(row *option.Option) bool {
	return row.Type == option.Props && row.Fields.Find("volume") != nil
}

// namesSlot reports whether the site names the slot. An export gives the cloud-init drive's slot under `cloud_init`,
// where an entry may list it among the disks.
func (c *comparison) namesSlot(slot any) bool {
	name, _ := slot.(string)
	path, row := c.options.Locate(name)
	return row != nil && (c.slotEntries[path] != nil || c.entry.Sub(row.Name).Has(name))
}
