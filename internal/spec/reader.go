package spec

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"idem.pve/internal/job"
	"idem.pve/internal/option"
)

// The limits on a file once its aliases are expanded.
const (
	maxValues = 1_000_000
	maxText   = 4 * job.MaxBytes
)

// maxFaults keeps the answer to a file of nonsense short.
const maxFaults = 50

// A reader turns YAML nodes into raw arguments. It follows the option tables, so that a scalar keeps the text that
// was typed (0644, 1.10, no) wherever an option decides what it means.
type reader struct {
	file, dir string
	errs      []error
	stopped   bool           // a limit was passed
	lines     map[string]int // of the current entry
	values    int            // in the current entry
	total     int
	text      int
}

// A place is where a node stands in a task.
type place struct {
	o     *option.Option // nil inside data that no table describes
	path  string
	depth int
}

type pair struct{ key, value *yaml.Node }

func (r *reader) fail(node *yaml.Node, format string, args ...any) {
	switch {
	case r.stopped:
	case len(r.errs) == maxFaults:
		r.errs, r.stopped = append(r.errs, fmt.Errorf("%s: there are more mistakes; correct these first", r.file)), true
	default:
		r.errs = append(r.errs, fmt.Errorf("%s:%d: %s", r.file, node.Line, fmt.Sprintf(format, args...)))
	}
}

// within counts a node against the limits.
func (r *reader) within(node *yaml.Node, depth int) bool {
	r.values, r.total, r.text = r.values+1, r.total+1, r.text+len(target(node).Value)
	switch {
	case depth > job.MaxDepth:
		r.fail(node, "%v", job.ErrTooDeep)
	case r.values > 2*job.MaxValues: // keys count here too
		r.fail(node, "with its aliases expanded, %v", job.ErrTooMany)
	case r.total > 2*maxValues || r.text > maxText:
		r.fail(node, "with its aliases expanded, the file holds more than %d values or %d MiB, which is the limit", maxValues, maxText>>20)
	default:
		return !r.stopped
	}
	r.stopped = true
	return false
}

func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// pairs returns a mapping's own keys, then those that it merges and does not have.
func (r *reader) pairs(node *yaml.Node, depth int) []pair {
	if node = target(node); node.Kind != yaml.MappingNode {
		return nil
	}
	var pairs []pair
	var merged []*yaml.Node
	seen := map[string]int{}
	for item := range slices.Chunk(node.Content, 2) {
		key, value := target(item[0]), item[1]
		switch {
		case !r.within(key, depth):
			return nil
		case key.Kind != yaml.ScalarNode:
			r.fail(key, "a key must be a word; {{ }} is for Ansible and has no meaning here")
		case key.Style == 0 && (strings.HasPrefix(key.Value, noBreakSpace) || strings.Contains(key.Value, ":"+noBreakSpace)):
			r.fail(key, noBreakRemedy)
		case seen[key.Value] > 0:
			name, _ := option.CutKey(key.Value)
			r.fail(key, "%s is given twice, first on line %d; keep one", name, seen[key.Value])
		case key.ShortTag() != "!!merge":
			pairs = append(pairs, pair{key, value})
		case target(value).Kind == yaml.SequenceNode:
			merged = target(value).Content
		default:
			merged = []*yaml.Node{value}
		}
		seen[key.Value] = key.Line
	}
	for _, source := range merged {
		if !r.within(source, depth) {
			return nil
		}
		if target(source).Kind != yaml.MappingNode {
			r.fail(source, "<< merges only mappings")
		}
		for _, p := range r.pairs(source, depth+1) {
			if seen[p.key.Value] == 0 {
				pairs, seen[p.key.Value] = append(pairs, p), p.key.Line
			}
		}
	}
	return pairs
}

func (r *reader) value(node *yaml.Node, at place) any {
	if !r.within(node, at.depth) {
		return nil
	}
	node = target(node)
	if !slices.Contains([]string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge", "!unsafe"}, node.ShortTag()) {
		r.fail(node, "a YAML tag, such as Ansible's !vault, has no meaning here; if the ! starts a text, quote it")
		return nil
	}
	switch node.Kind {
	case yaml.MappingNode:
		fields := map[string]any{}
		for _, p := range r.pairs(node, at.depth) {
			fields[p.key.Value] = r.value(p.value, r.enter(at, p.key.Value, p.key.Line))
		}
		return fields
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = r.value(item, r.enterItem(at, item))
		}
		return items
	}
	return r.scalar(node, at.o)
}

// enter steps into a key of a mapping, and notes its line under the path that errors will name.
func (r *reader) enter(at place, key string, line int) place {
	o, name := child(at.o, key)
	next := place{o: o, path: option.Join(at.path, name), depth: at.depth + 1}
	if at.o != nil {
		r.lines[next.path], r.lines[option.Join(at.path, key)] = line, line
	}
	return next
}

func (r *reader) enterItem(at place, item *yaml.Node) place {
	next := place{path: at.path, depth: at.depth + 1}
	switch {
	case at.o == nil:
	case at.o.Type.Ansible == "list":
		next.o = at.o
	case at.o.Type == option.Slots:
		for _, p := range r.pairs(item, at.depth) {
			if p.key.Value == "slot" {
				return r.enter(at, target(p.value).Value, item.Line)
			}
		}
	}
	return next
}

// anyKey stands for a key of a Map.
var anyKey = &option.Option{Type: option.String}

// child returns the row for a key of o's mapping, or nil, and the key's usual spelling.
func child(o *option.Option, key string) (*option.Option, string) {
	switch {
	case o == nil:
	case o.Type == option.Map:
		return anyKey, key
	case o.Type == option.Named:
		if name, err := o.EntryName(key); err == nil {
			return o.Entry, name
		}
	case o.Type == option.Slots:
		if slot, _, ok := o.Slot(key); ok {
			entry := *o
			entry.Type = option.Props
			return &entry, slot
		}
	default:
		if field := o.Fields.Find(key); field != nil && field.Type != nil {
			return field, field.Name
		}
	}
	return nil, key
}

func (r *reader) scalar(node *yaml.Node, o *option.Option) any {
	text := node.Value
	switch {
	case node.ShortTag() == "!!null" && node.Anchor != "" && text == "":
		r.fail(node, "an anchor has no value; if the & starts a text, quote it")
		return nil
	case node.ShortTag() == "!!null":
		return nil
	case o != nil && o.Type == option.LocalPath && strings.TrimSpace(text) != "":
		return r.localPath(text)
	case node.Style != 0 || o != nil && o != anyKey:
		return text
	}
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	if tag := node.ShortTag(); o == nil && (tag == "!!int" || tag == "!!float") && json.Valid([]byte(text)) {
		return json.Number(text)
	}
	return text
}

func (r *reader) localPath(path string) string {
	path = strings.TrimSpace(path)
	if filepath.VolumeName(path) != "" || strings.IndexAny(path, `/\~`) == 0 || r.dir == "." {
		return path
	}
	return r.dir + string(filepath.Separator) + path // not cleaned, since .. may follow a link
}
