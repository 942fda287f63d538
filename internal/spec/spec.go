// Package spec reads and writes the command line's tasks: YAML files and key=value arguments.
package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// An Entry is one task, not yet validated.
type Entry struct {
	Module *module.Module
	Args   map[string]any // as option.Table.Decode takes them
	File   string         // "" if it comes from arguments or from a playbook
	Line   int            // in a playbook, its position in the list
	Listed bool           // it is one of a site's list

	lines map[string]int // by option path; 0 for what an argument set
}

// Where returns file:line of the option at path, or of the nearest thing around it. For an entry of a playbook
// it is "entry N". It is "" for what came from arguments or the environment.
func (e *Entry) Where(path string) string {
	line := e.Line
	for at := path; at != ""; at = at[:max(0, strings.LastIndex(at, "."))] {
		if found, ok := e.lines[at]; ok {
			line = found
			break
		}
	}
	// The connection usually comes from the environment, and then is no fault of this entry.
	inEnvironment := slices.ContainsFunc(module.Connection, func(o option.Option) bool {
		return path != "" && (o.Env == path || o.Name == path && e.lines[path] == 0)
	})
	if line == 0 || inEnvironment {
		return ""
	}
	if e.File == "" {
		return fmt.Sprintf("entry %d", line)
	}
	return fmt.Sprintf("%s:%d", e.File, line)
}

// Read reads a file that holds a site's list or, given only one module, that module's options.
// Relative paths in it start at dir. Beside an error, it returns the entries that it could read.
func Read(in io.Reader, name, dir string, modules []*module.Module) ([]*Entry, error) {
	text, err := job.ReadText(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	text = unescapeJSON(text)
	if err := refuseEarly(text, name, modules); err != nil {
		return nil, err
	}
	root, err := parse(text, name)
	if err != nil {
		return nil, err
	}
	r := &reader{file: name, dir: dir}
	entries := r.entries(root, modules)
	return entries, errors.Join(r.errs...)
}

func (r *reader) entries(root *yaml.Node, modules []*module.Module) (entries []*Entry) {
	switch {
	case root.Kind == yaml.SequenceNode:
		for _, item := range root.Content {
			if entry := r.listed(item, modules); entry != nil {
				entries = append(entries, entry)
			}
		}
	case len(modules) == 1 && len(root.Content) == 2 && names(root.Content[0].Value, modules[0]): // an entry without its dash
		if entry := r.listed(root, modules); entry != nil {
			entries = append(entries, entry)
		}
	case len(modules) > 1:
		r.fail(root, "a site is a list of entries such as `- vm: {name: web}`; for one module's options, name the module before the command")
	default:
		if entry := r.entry(modules[0], root); entry != nil {
			entries = append(entries, entry)
		}
	}
	return entries
}

func names(key string, m *module.Module) bool {
	return strings.TrimPrefix(strings.ToLower(key), "idem.pve.") == m.Name
}

func (r *reader) listed(item *yaml.Node, modules []*module.Module) *Entry {
	r.values = 0
	pairs := r.pairs(item, 0)
	var keys []string
	for _, p := range pairs {
		keys = append(keys, p.key.Value)
	}
	m, err := moduleOf(keys, modules)
	if err != nil {
		r.fail(item, "%v", err)
		return nil
	}
	entry := r.entry(m, pairs[0].value)
	if entry != nil {
		entry.Line, entry.Listed = item.Line, true
	}
	return entry
}

// moduleOf returns the module that the keys of a site's entry name.
func moduleOf(keys []string, modules []*module.Module) (*module.Module, error) {
	var known []string
	for _, m := range modules {
		if known = append(known, m.Name); len(keys) == 1 && names(keys[0], m) {
			return m, nil
		}
	}
	var hint string
	if len(keys) > 1 && slices.Contains(keys, "name") {
		hint = "; if this `name` is the title of an Ansible task, make it a comment"
	}
	return nil, fmt.Errorf("an entry has one key, its module (%s), with the options indented below it%s", strings.Join(known, ", "), hint)
}

func (r *reader) entry(m *module.Module, node *yaml.Node) *Entry {
	if target(node).Kind != yaml.MappingNode {
		r.fail(node, "must be a mapping of the options of %s, one `option: value` to a line", m.Name)
		return nil
	}
	r.lines, r.values = map[string]int{}, 0
	faults := len(r.errs)
	args, _ := r.value(node, place{o: &option.Option{Type: option.Group, Fields: m.AllOptions()}}).(map[string]any)
	if len(r.errs) > faults || r.stopped {
		return nil
	}
	return &Entry{Module: m, Args: args, File: r.file, Line: node.Line, lines: r.lines}
}

// parse returns the one document of a file.
func parse(text []byte, name string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fmt.Errorf("%s: is empty", name)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err, text, name)
		case document.Content[0].ShortTag() == "!!null": // a stray ---
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second document starts here; put the tasks in one list, or in files of their own", name, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// unescapeJSON resolves the two escapes that JSON has and the parser lacks: a slash, and the pair for an emoji.
func unescapeJSON(text []byte) []byte {
	if !bytes.Contains(text, []byte(`\`)) || !json.Valid(text) {
		return text
	}
	return regexp.MustCompile(`(?i)\\[\\/]|\\ud[89ab]..\\ud[c-f]..`).ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if string(escape) == `\\` || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

// syntaxError gives the parser's complaint a file and line, and keeps the file's text, which may be a secret, out of it.
func syntaxError(err error, text []byte, name string) error {
	line, cause := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if match := regexp.MustCompile(`^line (\d+): (.*)`).FindStringSubmatch(cause); match != nil {
		line, _ = strconv.Atoi(match[1])
		cause = match[2]
	}
	if match := regexp.MustCompile(`unknown anchor '(.*)' referenced`).FindStringSubmatch(cause); match != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+match[1]))
		line, cause = 1+bytes.Count(before, []byte("\n")), "an alias has no anchor above it; if the * starts a text, quote it"
	}
	lines := strings.Split(string(text), "\n")
	line = min(line, len(lines))
	pasted := slices.IndexFunc(lines[:line], func(text string) bool { return strings.Contains(text, ":"+noBreakSpace) })
	comment := slices.IndexFunc(lines[:line], func(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "//") })
	switch start := strings.TrimLeft(lines[line-1], " "); {
	case strings.Contains(cause, "max depth"):
		return fmt.Errorf("%s:%d: %w", name, line, job.ErrTooDeep)
	case pasted >= 0:
		line, cause = pasted+1, noBreakRemedy
	case comment >= 0:
		line, cause = comment+1, "// starts no comment; use #"
	case strings.HasPrefix(start, "```"):
		cause = "the line is a Markdown fence; remove it"
	case strings.HasPrefix(start, "\t") && !strings.Contains(cause, "escape"):
		cause = "the line is indented with a tab; use spaces"
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", name, line, cause)
}

// Text that was copied from a web page may have these, and YAML takes them for letters.
const (
	noBreakSpace  = "\u00a0"
	noBreakRemedy = "the line has a no-break space; replace it with a plain one"
)
