package core

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/schema"
)

// Section is one entry of a file such as ha/groups.cfg.
type Section struct {
	Type, ID string
	Values   schema.Values
}

// List returns the items of a value that is a list.
func (s Section) List(key string) []string { return schema.SplitList(s.Values[key]) }

// Sections are the entries of such a file, in its order.
type Sections []Section

// Find returns the section with that ID.
func (all Sections) Find(id string) (Section, bool) {
	if i := slices.IndexFunc(all, func(s Section) bool { return s.ID == id }); i >= 0 {
		return all[i], true
	}
	return Section{}, false
}

// Without returns a list that lacks the section with that ID.
func (all Sections) Without(id string) Sections {
	return slices.DeleteFunc(slices.Clone(all), func(s Section) bool { return s.ID == id })
}

// With returns a list in which the section replaces its namesake, or comes last.
func (all Sections) With(section Section) Sections {
	all = slices.Clone(all)
	if i := slices.IndexFunc(all, func(s Section) bool { return s.ID == section.ID }); i >= 0 {
		all[i] = section
		return all
	}
	return append(all, section)
}

// File returns the file that PVE writes. Empty values are left out, and so is the comment "0".
func (all Sections) File() string {
	var text strings.Builder
	for _, s := range all {
		fmt.Fprintf(&text, "%s: %s\n", s.Type, s.ID)
		for _, key := range s.Values.Keys() {
			if s.Values.Bool(key) || s.Values[key] == "0" && key != "comment" {
				fmt.Fprintf(&text, "\t%s %s\n", key, s.Values[key])
			}
		}
		text.WriteString("\n")
	}
	return AsWritten(text.String())
}

// Digest returns the digest of the file.
func (all Sections) Digest() string { return DigestOf(all.File()) }

// AsReadBack returns what writing the file and parsing it gives.
func (all Sections) AsReadBack() Sections { return ParseSections(all.File()) }

var (
	sectionHeader = regexp.MustCompile(`^(\S+):\s*(\S+)\s*$`)
	sectionValue  = regexp.MustCompile(`^\s+(\S+)(?:\s+(.*\S))?\s*$`)
)

// ParseSections reads such a file. A key without a value is a flag.
func ParseSections(file string) (all Sections) {
	for line := range strings.SplitSeq(AsLatin1(file), "\n") {
		if header := sectionHeader.FindStringSubmatch(line); header != nil {
			all = append(all, Section{Type: strings.ToLower(header[1]), ID: header[2], Values: schema.Values{}})
		}
		switch value := sectionValue.FindStringSubmatch(line); {
		case value == nil || len(all) == 0:
		case value[2] != "":
			all[len(all)-1].Values[value[1]] = value[2]
		case value[1] != "comment":
			all[len(all)-1].Values[value[1]] = "1"
		}
	}
	return all
}
