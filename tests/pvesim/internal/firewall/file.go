package firewall

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// Entry is a rule, an alias or an address of an IP set.
type Entry struct {
	schema.Values
	Errors schema.Problems
}

// List is an IP set or a security group.
type List struct {
	Comment string
	Entries []Entry
}

// File is a parsed firewall file. Its maps are keyed by names in lower case.
type File struct {
	Options schema.Values
	Aliases map[string]Entry
	IPSets  map[string]*List
	Rules   []Entry
	Groups  map[string]*List

	version    schema.Version
	place      place
	datacenter *File // nil in the datacenter's own file
}

// scopes returns the files whose names this one can use, by the prefix that selects them.
func (f *File) scopes() map[string]*File {
	if f.datacenter == nil {
		return map[string]*File{"dc": f}
	}
	return map[string]*File{"dc": f.datacenter, "guest": f}
}

var (
	plainHeader = regexp.MustCompile(`(?i)^\[(options|aliases|rules)\]$`)
	namedHeader = regexp.MustCompile(`(?i)^\[(ipset|group)\s+(\S+)\]\s*(#.*)?$`)
	validName   = regexp.MustCompile(`^` + namePattern + `$`)
)

// parse reads a file as PVE does: it skips the lines that it cannot parse, and a name is known only below its definition.
func parse(v schema.Version, text string, at place, datacenter *File) *File {
	f := &File{
		Options: schema.Values{}, Aliases: map[string]Entry{}, IPSets: map[string]*List{}, Groups: map[string]*List{},
		version: v, place: at, datacenter: datacenter,
	}
	var take func(line string)
	// PVE trims bytes as if they were Latin-1, so a final "à" loses its second byte, which looks like a no-break space.
	for line := range strings.SplitSeq(core.AsLatin1(text), "\n") {
		line = core.AsWritten(strings.Trim(line, " \t\u00a0"))
		plain, named := plainHeader.FindStringSubmatch(line), namedHeader.FindStringSubmatch(line)
		switch {
		case strings.HasPrefix(line, "#") || strings.Trim(line, whiteSpace) == "":
		case plain != nil:
			take = map[string]func(string){"options": f.parseOption, "aliases": f.parseAlias, "rules": f.parseOwnRule}[strings.ToLower(plain[1])]
		case named != nil && (at == inDatacenter || strings.EqualFold(named[1], "ipset")):
			_, comment := cutComment(named[3])
			take = f.openList(strings.ToLower(named[1]), strings.ToLower(named[2]), comment)
		case take != nil:
			take(line)
		}
	}
	return f
}

// openList begins an IP set or a group, in the place of any namesake, and returns what takes its lines.
func (f *File) openList(kind, name, comment string) func(line string) {
	lists, longest := f.IPSets, 64
	if kind == "group" {
		lists, longest = f.Groups, 18
	}
	if !validName.MatchString(name) || len(name) > longest {
		return nil
	}
	list := &List{Comment: comment}
	if earlier := lists[name]; earlier != nil && comment == "" {
		list.Comment = earlier.Comment
	}
	lists[name] = list
	if kind == "group" {
		return func(line string) { list.Entries = append(list.Entries, f.parseRule(line, inGroup)...) }
	}
	return func(line string) { list.Entries = append(list.Entries, f.parseAddress(line, list)) }
}

func (f *File) parseOwnRule(line string) { f.Rules = append(f.Rules, f.parseRule(line, f.place)...) }

const whiteSpace = " \t\r\n\f\v"

func cutComment(line string) (rest, comment string) {
	rest, comment, _ = strings.Cut(line, "#")
	return rest, strings.ToValidUTF8(strings.Trim(comment, whiteSpace), "\uFFFD")
}

// commented ends a line with its comment, as it is. What follows a line feed in it becomes a line of the file.
func commented(line, comment string) string {
	if comment == "0" || strings.Trim(comment, whiteSpace) == "" {
		return line + "\n"
	}
	return line + " # " + comment + "\n"
}

// String returns the text that PVE writes, which is empty if the file holds nothing.
func (f *File) String() string {
	var text strings.Builder
	section := func(header, comment string, entries []Entry, format func(Entry) string) {
		text.WriteString(commented("["+header+"]", comment) + "\n")
		for _, e := range entries {
			text.WriteString(commented(format(e), e.Values["comment"]))
		}
		text.WriteString("\n")
	}
	if len(f.Options) > 0 {
		text.WriteString("[OPTIONS]\n\n")
		for _, key := range f.Options.Keys() {
			fmt.Fprintf(&text, "%s: %s\n", key, f.Options[key])
		}
		text.WriteString("\n")
	}
	if len(f.Aliases) > 0 {
		section("ALIASES", "", f.aliasList(), func(e Entry) string { return e.Values["name"] + " " + e.Values["cidr"] })
	}
	for _, name := range core.SortedKeys(f.IPSets) {
		section("IPSET "+name, f.IPSets[name].Comment, sortedAddresses(f.IPSets[name].Entries), FormatAddress)
	}
	if len(f.Rules) > 0 {
		section("RULES", "", f.Rules, formatRule)
	}
	for _, name := range core.SortedKeys(f.Groups) {
		section("group "+name, f.Groups[name].Comment, f.Groups[name].Entries, formatRule)
	}
	return text.String()
}

// ruleParts are the parameters in a rule's line, in the order in which PVE writes them.
var ruleParts = []struct {
	key, flag string
	pattern   *regexp.Regexp
}{
	{"iface", "-i", regexp.MustCompile(`^-i (\S+)\s*`)},
	{"source", "-source", regexp.MustCompile(`^--?source (\S+)\s*`)},
	{"dest", "-dest", regexp.MustCompile(`^--?dest (\S+)\s*`)},
	{"proto", "-p", regexp.MustCompile(`^(?:-p|--?proto) (\S+)\s*`)},
	{"dport", "-dport", regexp.MustCompile(`^--?dport (\S+)\s*`)},
	{"sport", "-sport", regexp.MustCompile(`^--?sport (\S+)\s*`)},
	{"log", "-log", regexp.MustCompile(`^--?log (` + strings.Join(logLevels, "|") + `)\s*`)},
	{"icmp-type", "-icmp-type", regexp.MustCompile(`^--?icmp-type (\S+)\s*`)},
}

func formatRule(rule Entry) string {
	v := rule.Values
	action := v["action"]
	if v.Bool("macro") {
		action = v["macro"] + "(" + action + ")"
	}
	line := strings.ToUpper(v["type"]) + " " + action
	if v["enable"] == "0" {
		line = "|" + line
	}
	for _, part := range ruleParts {
		if v.Bool(part.key) && (part.key == "iface" || v["type"] != "group") {
			line += " " + part.flag + " " + v[part.key]
		}
	}
	return line
}

var (
	ruleHead   = regexp.MustCompile(`^(\|?)(\S+)\s+(\S+)\s*`)
	withMacro  = regexp.MustCompile(`^(\S+)\((ACCEPT|DROP|REJECT)\)$`)
	directions = []string{"in", "out", "forward"}
)

// parseRule returns the rule in a line with its errors, or none if the line cannot be parsed.
func (f *File) parseRule(line string, at place) []Entry {
	rest, comment := cutComment(line)
	head := ruleHead.FindStringSubmatch(rest)
	if head == nil {
		return nil
	}
	rule := schema.Values{"enable": "1", "type": strings.ToLower(head[2]), "action": head[3]}
	if head[1] != "" {
		rule["enable"] = "0"
	}
	if rest != line {
		rule["comment"] = comment
	}
	if macro := withMacro.FindStringSubmatch(head[3]); macro != nil && slices.Contains(directions, rule["type"]) {
		rule["macro"], rule["action"] = macro[1], macro[2]
	}
	for rest = rest[len(head[0]):]; rest != ""; {
		before := rest
		for _, part := range ruleParts {
			if match := part.pattern.FindStringSubmatch(rest); match != nil && (part.key == "iface" || rule["type"] != "group") {
				rule[part.key], rest = match[1], rest[len(match[0]):]
			}
		}
		if rest == before {
			return nil
		}
	}
	verdict := f.verify(rule, at)
	if verdict.fatal != nil {
		return nil
	}
	return []Entry{{Values: rule, Errors: verdict.problems}}
}

// RuleLine returns a rule as the file has it.
func RuleLine(rule Entry) string {
	return strings.TrimSuffix(commented(formatRule(rule), rule.Values["comment"]), "\n")
}
