package core

import (
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/schema"
)

// UniqueTags returns a list of tags as PVE stores it under the datacenter's tag-style.
func (c *Cluster) UniqueTags(list string) string {
	style := c.DatacenterOption("tag-style")
	if !style.Bool("case-sensitive") {
		list = strings.ToLower(list)
	}
	var tags []string
	for _, tag := range schema.SplitList(list) {
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	if style["ordering"] != "config" {
		slices.Sort(tags)
	}
	return strings.Join(tags, ";")
}

// CheckTags fails unless the caller may add and remove the tags by which the two lists differ.
func (r *Request) CheckTags(vmid int, before, after string) error {
	if err := r.Check(VMPath(vmid), "VM.Config.Options"); err != nil {
		return err
	}
	if r.Can("/", "Sys.Modify") {
		return nil
	}
	change := map[string]int{}
	for _, tag := range schema.SplitList(before) {
		change[tag]--
	}
	for _, tag := range schema.SplitList(after) {
		change[tag]++
	}
	for _, tag := range SortedKeys(change) {
		if change[tag] != 0 && !r.mayUseTag(tag) {
			return Forbidden("/, Sys.Modify for modifying tag '" + tag + "'")
		}
	}
	return nil
}

func (r *Request) mayUseTag(tag string) bool {
	in := func(list string) bool { return slices.Contains(schema.SplitList(list), tag) }
	if in(r.Datacenter["registered-tags"]) {
		return false
	}
	switch access := r.DatacenterOption("user-tag-access"); access["user-allow"] {
	case "none":
		return false
	case "list":
		return in(access["user-allow-list"])
	case "existing":
		return in(access["user-allow-list"]) || slices.ContainsFunc(r.Guests(), func(g *Guest) bool {
			return in(g.Conf.Values["tags"]) && r.Can(VMPath(g.VMID), "VM.Audit")
		})
	default:
		return true
	}
}
