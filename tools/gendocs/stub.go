package main

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"gopkg.in/yaml.v3"

	"idem.pve/internal/inventory"
	"idem.pve/internal/manual"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

//go:embed stub.py.tmpl
var stubTemplate string

type moduleDoc struct {
	Module      string
	Summary     string `yaml:"short_description"`
	Description []string
	Author      []string
	Fragments   []string `yaml:"extends_documentation_fragment"`
	Options     map[string]optionDoc
}

type optionDoc struct {
	Description []string
	Type        string
	Elements    string               `yaml:",omitempty"`
	Required    bool                 `yaml:",omitempty"`
	Default     any                  `yaml:",omitempty"`
	Choices     []string             `yaml:",omitempty,flow"`
	Aliases     []string             `yaml:",omitempty,flow"`
	Suboptions  map[string]optionDoc `yaml:",omitempty"`
}

type returnDoc struct {
	Description, Returned, Type string
	Sample                      any `yaml:",omitempty"`
}

func stub(m *module.Module) (string, error) {
	doc := moduleDoc{
		Module: m.Name, Summary: strings.TrimSuffix(m.Summary, "."), Description: markup(m.Description),
		Author: []string{"The idem.pve project"}, Fragments: []string{"idem.pve.connection"}, Options: optionDocs(m.Options, nil),
	}
	returns := map[string]returnDoc{}
	for _, r := range allReturns(m) {
		returns[r.Name] = returnDoc{Description: markup([]string{r.Doc})[0], Returned: "always", Type: r.Type, Sample: r.Sample}
	}
	documentation, docErr := pythonYAML(doc)
	returned, returnErr := pythonYAML(returns)
	examples, examplesErr := pythonText(m.Examples)
	if err := errors.Join(docErr, returnErr, examplesErr); err != nil {
		return "", err
	}
	var text strings.Builder
	err := template.Must(template.New("stub").Delims("«", "»").Parse(stubTemplate)).Execute(&text, map[string]string{
		"Notice": notice, "Name": m.Name, "Documentation": documentation, "Examples": examples, "Return": returned,
		"Options": pythonOptions(m.AllOptions(), ""),
	})
	return text.String(), err
}

func allReturns(m *module.Module) []module.Return {
	return append(slices.Clone(m.Returns), module.Return{
		Name: "steps", Type: "list",
		Doc:    "The writes that were made, or in check mode would be, each with `action`, `slot` and `summary`.",
		Sample: []map[string]string{{"action": "grow", "slot": "scsi0", "summary": "grow scsi0 from 8G to 20G"}},
	})
}

func connectionFragment() (string, error) {
	full := func(description string) map[string]string {
		return map[string]string{"description": description, "support": "full"}
	}
	return fragment("The options that every module accepts.", map[string]any{
		"options": optionDocs(module.Connection, nil),
		"attributes": map[string]any{
			"check_mode": full("Shows the steps that the task would take, and writes nothing."),
			"diff_mode":  full("Shows each value that changes, with secrets masked."),
			"action_group": map[string]any{
				"description": "Takes defaults from C(group/idem.pve.all) in C(module_defaults).",
				"support":     "full", "membership": []string{"idem.pve.all"},
			},
		},
	})
}

func inventoryFragment() (string, error) {
	options := optionDocs(inventory.Module.AllOptions(), nil)
	for name, doc := range options {
		// Ansible checks a plugin's types before the plugin can fill in a template. The program checks them afterwards.
		doc.Type, doc.Elements, doc.Choices = "raw", "", nil
		if choices := options[name].Choices; choices != nil {
			doc.Description = append(doc.Description, markup([]string{"A list of any of " + manual.List(choices, code) + "."})...)
		}
		options[name] = doc
	}
	return fragment("The options of the inventory plugin that the program reads.", map[string]any{"options": options})
}

func fragment(summary string, content map[string]any) (string, error) {
	documentation, err := pythonYAML(content)
	return fmt.Sprintf(`# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
# %s
"""%s"""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = %s
`, notice, summary, documentation), err
}

func optionDocs(table option.Table, parent *option.Option) map[string]optionDoc {
	docs := map[string]optionDoc{}
	for _, o := range manual.Rows(table) {
		doc := optionDoc{Type: o.Type.Ansible, Choices: o.Enum, Aliases: o.Names()[1:], Suboptions: optionDocs(o.Fields, &o)}
		if doc.Type == "list" {
			doc.Elements = cmp.Or(o.Type.Elements, "str")
		}
		if parent == nil || parent.Type == option.Group { // Ansible has keys for these two, in the sense that they have here
			if o.Default != "" {
				doc.Default, o.Default = o.Export(o.Default), ""
			}
			doc.Required, o.Required = o.Required && o.Env == "", o.Required && o.Env != ""
		}
		doc.Description = markup([]string{o.Doc, forms[o.Type], strings.Join(manual.Notes(&o, parent, code), " ")})
		docs[o.Name] = doc
	}
	return docs
}

// forms explain what Ansible's type raw leaves open.
var forms = map[*option.Type]string{
	option.Props: "A mapping of the suboptions, or PVE's property string.",
	option.Slots: "A mapping by slot, or a list of entries with `slot`. An entry is a mapping of the suboptions, or PVE's property string.",
}

func code(text string) string { return "`" + text + "`" }

var literal = regexp.MustCompile("`([^`]+)`")

// markup turns Markdown's literals into Ansible's, and drops empty paragraphs.
func markup(paragraphs []string) []string {
	var marked []string
	for _, text := range paragraphs {
		if text == "" {
			continue
		}
		marked = append(marked, literal.ReplaceAllStringFunc(text, func(word string) string {
			if word = strings.Trim(word, "`"); strings.Contains(word, ")") {
				return "V(" + strings.NewReplacer(`\`, `\\`, ")", `\)`).Replace(word) + ")"
			}
			return "C(" + word + ")"
		}))
	}
	return marked
}

func pythonYAML(value any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(value), encoder.Close()); err != nil {
		return "", err
	}
	return pythonText(text.String())
}

func pythonText(text string) (string, error) {
	if strings.Contains(text, `"""`) {
		return "", errors.New(`a text holds """, which would end Python's string`)
	}
	return `r"""` + "\n" + strings.TrimSpace(text) + "\n" + `"""`, nil
}

// pythonOptions writes the table from which a stub makes its argument spec.
func pythonOptions(table option.Table, indent string) string {
	var text strings.Builder
	for _, o := range table {
		if o.Refuse != "" || strings.HasPrefix(o.Name, "_") {
			continue
		}
		var parts []string
		add := func(applies bool, key, value string) {
			if applies {
				parts = append(parts, fmt.Sprintf("%q: %s", key, value))
			}
		}
		// ansible-lint cannot report a wrong type below the top level.
		add(indent == "" && slices.Contains([]*option.Type{option.Bool, option.Int, option.Float}, o.Type), "type", python(o.Type.Ansible))
		add(len(o.Names()) > 1, "aliases", python(o.Names()[1:]))
		add(o.Type == option.String && len(o.Enum) > 0, "choices", python(o.Enum))
		add(o.Secret, "no_log", "True")
		add(o.Type == option.Slots, "slots", python(slotPattern(&o)))
		add(len(o.Fields) > 0, "options", pythonOptions(o.Fields, indent+"    "))
		fmt.Fprintf(&text, "%s    %q: {%s},\n", indent, o.Name, strings.Join(parts, ", "))
	}
	return "{\n" + text.String() + indent + "}"
}

func slotPattern(o *option.Option) string {
	var prefixes []string
	for _, r := range o.Slots {
		prefixes = append(prefixes, r.Prefix, cmp.Or(r.Key, r.Prefix))
	}
	return "(" + strings.Join(slices.Compact(prefixes), "|") + ")[0-9]+"
}

// python writes strings and lists of them, for which JSON is Python.
func python(value any) string {
	text, _ := json.Marshal(value)
	return strings.ReplaceAll(string(text), `","`, `", "`)
}
