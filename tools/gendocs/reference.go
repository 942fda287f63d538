package main

import (
	"fmt"
	"strings"

	"idem.pve/internal/manual"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

func connectionPage() string {
	var page strings.Builder
	fmt.Fprintf(&page, "<!-- %s -->\n# Connection options\n\n", notice)
	page.WriteString("Every module accepts these, so `module_defaults` can set them for `group/idem.pve.all`.\n\n")
	optionTables(&page, module.Connection, nil, "")
	return page.String()
}

func modulePage(m *module.Module) string {
	var page strings.Builder
	fmt.Fprintf(&page, "<!-- %s -->\n# idem.pve.%s\n\n%s.\n\n", notice, m.Name, strings.TrimSuffix(m.Summary, "."))
	for _, paragraph := range m.Description {
		page.WriteString(paragraph + "\n\n")
	}
	fmt.Fprintf(&page, "## Examples\n\n```yaml\n%s\n```\n\n", strings.TrimSpace(m.Examples))
	page.WriteString("## Results\n\n| key | type | |\n|---|---|---|\n")
	for _, r := range allReturns(m) {
		row(&page, code(r.Name), r.Type, r.Doc)
	}
	page.WriteString("\n## Options\n\nThe [connection options](connection.md) apply too. Other names for an option are in brackets.\n\n")
	optionTables(&page, m.Options, nil, "")
	return page.String()
}

// optionTables writes a table of options, then a section for each that has fields.
func optionTables(page *strings.Builder, table option.Table, parent *option.Option, path string) {
	page.WriteString("| option | type | |\n|---|---|---|\n")
	for _, o := range manual.Rows(table) {
		name := code(o.Name)
		if len(o.Fields) > 0 {
			name = fmt.Sprintf("[%s](#%s)", name, strings.ReplaceAll(option.Join(path, o.Name), ".", ""))
		}
		if aliases := o.Names()[1:]; len(aliases) > 0 {
			name += " (" + manual.List(aliases, code) + ")"
		}
		sentences := []string{o.Doc}
		if len(o.Enum) > 0 {
			sentences = append(sentences, "Choices: "+manual.List(o.Enum, code)+".")
		}
		row(page, name, manual.TypeName(&o), strings.Join(append(sentences, manual.Notes(&o, parent, code)...), " "))
	}
	for _, o := range manual.Rows(table) {
		if len(o.Fields) == 0 {
			continue
		}
		fmt.Fprintf(page, "\n### %s\n\n", option.Join(path, o.Name))
		if form := forms[o.Type]; form != "" {
			page.WriteString(form + "\n\n")
		}
		optionTables(page, o.Fields, &o, option.Join(path, o.Name))
	}
}

func row(page *strings.Builder, cells ...string) {
	for _, cell := range cells {
		page.WriteString("| " + strings.NewReplacer("|", `\|`, "\n", " ").Replace(cell) + " ")
	}
	page.WriteString("|\n")
}
