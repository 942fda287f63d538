package docs_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark/ast"
	"gopkg.in/yaml.v3"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/registry"
)

const (
	collection  = "idem.pve."
	actionGroup = "group/idem.pve.all"
)

// input is check mode, which accepts option.Unknown, with the one variable that a task cannot do without.
var input = option.Input{Check: true, Getenv: func(name string) string {
	return map[string]string{"PROXMOX_HOST": "127.0.0.1"}[name]
}}

func TestTasksAreValid(t *testing.T) {
	total := 0
	for _, name := range manual(t) {
		if strings.HasPrefix(name, "docs/reference/") { // its examples are run against the simulator
			continue
		}
		t.Run(name, func(t *testing.T) {
			tasks, faults := checkTasks(read(t, name))
			assert.Empty(t, faults)
			total += tasks
		})
	}
	assert.Positive(t, total)
}

func TestInvalidTasksAreFound(t *testing.T) {
	for block, want := range map[string]string{
		"- idem.pve.vm: {name: web, corse: 2}":                                    "corse",
		"- idem.pve.vm: {name: web, corse: '{{ n }}'}":                            "corse",
		"- idem.pve.vm: {cores: 2}":                                               "name",
		"- idem.pve.lxc: {name: web}":                                             "no such module",
		"- tasks: [{block: [{idem.pve.disk: {guest: a, slot: scsi0, size: x}}]}]": "size",
		"- module_defaults: {group/idem.pve.all: {api_hots: x}}":                  "api_hots",
		"- idem.pve.vm: {name: web":                                               "yaml",
	} {
		_, faults := checkTasks(parse("```yaml\n" + block + "\n```"))
		require.Len(t, faults, 1, block)
		assert.Contains(t, faults[0], want)
	}
}

func findModule(name string) *module.Module {
	for _, m := range registry.All {
		if collection+m.Name == name {
			return m
		}
	}
	return nil
}

// checkTasks validates our tasks in a page's YAML blocks, and counts them.
func checkTasks(p page) (tasks int, faults []string) {
	for _, block := range all[*ast.FencedCodeBlock](p.tree) {
		text := block.Lines().Value(p.source)
		if !slices.Contains([]string{"yaml", "yml"}, string(block.Language(p.source))) || !bytes.Contains(text, []byte(collection)) {
			continue
		}
		var c checker
		if document, err := decode(text); err != nil {
			c.note("the block", err)
		} else {
			c.visit(document, nil)
		}
		line := bytes.Count(p.source[:block.Lines().At(0).Start], []byte("\n"))
		for _, fault := range c.faults {
			faults = append(faults, fmt.Sprintf("line %d: %s", line, fault))
		}
		tasks += c.tasks
	}
	return tasks, faults
}

// decode gives YAML as a module gets it from Ansible: as JSON, in which a template is a value not yet known.
func decode(text []byte) (document any, err error) {
	var tree yaml.Node
	if err := yaml.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	hideTemplates(&tree)
	if err := tree.Decode(&document); err != nil {
		return nil, err
	}
	if text, err = json.Marshal(document); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&document)
	return document, err
}

func hideTemplates(node *yaml.Node) {
	if strings.Contains(node.Value, "{{") {
		node.SetString(option.Unknown)
	}
	for _, child := range node.Content {
		hideTemplates(child)
	}
}

type checker struct {
	tasks  int
	faults []string
}

func (c *checker) note(what string, err error) {
	if err != nil {
		c.faults = append(c.faults, what+": "+err.Error())
	}
}

// visit finds tasks at any depth. defaults is the nearest module_defaults.
func (c *checker) visit(node any, defaults map[string]any) {
	items, _ := node.([]any)
	for _, item := range items {
		c.visit(item, defaults)
	}
	fields, _ := node.(map[string]any)
	if own, ok := fields["module_defaults"].(map[string]any); ok {
		defaults = own
		if group, ok := own[actionGroup].(map[string]any); ok {
			_, err := module.Connection.Decode(group, input)
			c.note(actionGroup, err)
		}
	}
	for key, value := range fields {
		args, isMapping := value.(map[string]any)
		switch {
		case key == "module_defaults":
		case strings.HasPrefix(key, collection) && isMapping:
			c.check(key, args, defaults)
		default:
			c.visit(value, defaults)
		}
	}
}

func (c *checker) check(name string, own, defaults map[string]any) {
	c.tasks++
	m := findModule(name)
	if m == nil {
		c.faults = append(c.faults, name+": no such module")
		return
	}
	args := map[string]any{}
	shared, _ := defaults[name].(map[string]any)
	maps.Copy(args, shared)
	maps.Copy(args, own)
	_, _, err := m.Load(args, input)
	c.note(name, err)
}
