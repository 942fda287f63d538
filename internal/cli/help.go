package cli

import (
	"fmt"
	"go/doc/comment"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"gopkg.in/yaml.v3"

	"idem.pve/internal/manual"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

const helpWidth = 100

func (a *app) description() string {
	if len(a.modules) == 1 {
		return a.modules[0].Summary
	}
	return "Bring Proxmox VE to the state that a site file describes."
}

func (a *app) help(options kong.HelpOptions, ctx *kong.Context) error {
	if err := kong.DefaultHelpPrinter(options, ctx); err != nil {
		return err
	}
	out := ctx.Stdout
	takesNoTask := ctx.Selected() != nil && (ctx.Selected().Name == "export" || ctx.Selected().Name == "list")
	switch {
	case takesNoTask:
	case len(a.modules) == 1:
		fmt.Fprint(out, "\nOptions, in a spec or as key=value:\n")
		listOptions(out, a.modules[0].Options, "")
	default:
		fmt.Fprintf(out, "\nModules (`%s MODULE --help` lists the options of one):\n", a.name)
		for _, m := range a.modules {
			fmt.Fprintf(out, "  %-11s %s\n", m.Name, m.Summary)
		}
	}
	fmt.Fprint(out, "\nOptions of the connection:\n")
	listOptions(out, module.Connection, "")
	if !takesNoTask {
		a.showExample(out)
	}
	return nil
}

// listOptions describes the options down to those of a group. Of a property string it names the keys.
func listOptions(out io.Writer, table option.Table, path string) {
	plain := func(text string) string { return text }
	for _, o := range manual.Rows(table) {
		fmt.Fprintf(out, "  %s (%s)\n", option.Join(path, o.Name), manual.TypeName(&o))
		sentences := []string{o.Doc}
		if len(o.Enum) > 0 {
			sentences = append(sentences, "Choices: "+strings.Join(o.Enum, ", ")+".")
		}
		sentences = append(sentences, manual.Notes(&o, nil, plain)...)
		if o.Type != option.Group && len(o.Fields) > 0 {
			var keys []string
			for _, field := range manual.Rows(o.Fields) {
				keys = append(keys, field.Name)
			}
			sentences = append(sentences, "Keys: "+strings.Join(keys, ", ")+".")
		}
		printer := comment.Printer{TextPrefix: "      ", TextWidth: helpWidth - 6}
		paragraph := &comment.Paragraph{Text: []comment.Text{comment.Plain(strings.Join(sentences, " "))}}
		fmt.Fprintf(out, "%s", printer.Text(&comment.Doc{Content: []comment.Block{paragraph}}))
		if o.Type == option.Group {
			listOptions(out, o.Fields, option.Join(path, o.Name))
		}
	}
}

func (a *app) showExample(out io.Writer) {
	file, text := a.modules[0].Name+".yml", example(a.modules[0])
	if len(a.modules) > 1 {
		file, text = "site.yml", ""
		for _, m := range a.modules {
			text += "- " + m.Name + ":\n" + indent(example(m))
		}
	}
	fmt.Fprintf(out, "\nExample, with this in %s:\n\n%s\n", file, indent(text))
	fmt.Fprintf(out, "  %[1]s plan -f %[2]s\n  %[1]s apply -f %[2]s\n", a.name, file)
}

// example returns the options of the module's first example task that needs no variables.
func example(m *module.Module) string {
	var tasks []map[string]yaml.Node
	if yaml.Unmarshal([]byte(m.Examples), &tasks) != nil {
		return ""
	}
	for _, task := range tasks {
		args, ok := task["idem.pve."+m.Name]
		var text strings.Builder
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		if ok && encoder.Encode(&args) == nil && encoder.Close() == nil && !strings.Contains(text.String(), "{{") {
			return text.String()
		}
	}
	return ""
}

func indent(text string) string {
	if text == "" {
		return ""
	}
	return "    " + strings.Join(slices.Collect(strings.Lines(text)), "    ")
}
