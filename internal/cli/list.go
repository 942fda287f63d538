package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"idem.pve/internal/fleet"
	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
)

// filters are the flags that choose the guests of list and export. Each is a list, so that an empty or a second value is noticed.
type filters struct {
	Tags []string `name:"tag" sep:"none" placeholder:"T" help:"Only guests with this tag; with several, only those that have all."`
	Pool []string `sep:"none" placeholder:"P" help:"Only guests in this pool."`
	Node []string `sep:"none" placeholder:"N" help:"Only guests on this node."`
}

// decode holds the flags against the options of guest_info.
func (f filters) decode() (option.Values, error) {
	raw := map[string]any{}
	var tags []any
	for _, tag := range f.Tags {
		tags = append(tags, tag)
		raw["tags"] = tags
	}
	if len(f.Pool) > 1 || len(f.Node) > 1 {
		return nil, errors.New("give --pool and --node only once each, since a guest must match every filter")
	}
	if len(f.Pool) == 1 {
		raw["pool"] = f.Pool[0]
	}
	if len(f.Node) == 1 {
		raw["node"] = f.Node[0]
	}
	return fleet.Filters.Decode(raw, option.Input{})
}

func (a *app) list(ctx context.Context, flags filters, arguments []string) int {
	chosen, err := flags.decode()
	if err != nil {
		return a.fail(err)
	}
	if slices.ContainsFunc(arguments, func(argument string) bool { return !strings.Contains(argument, "=") }) {
		return a.fail(errors.New("list takes no guest's name; choose guests with --tag, --pool or --node, and give the connection as key=value"))
	}
	if exporters := a.exporters(); len(exporters) == 1 { // pve-vm lists VMs
		chosen["type"] = exporters[0].Name
	}
	return a.connected(arguments, func(env *module.Env, connection *job.Job) error {
		survey := fleet.NewSurvey(env)
		rows, err := fleet.Read[struct{}](ctx, survey, chosen, nil)
		if err != nil {
			return err
		}
		a.warn(survey.Warnings(), connection)
		if a.json {
			guests := make([]map[string]any, len(rows))
			for i, row := range rows {
				guests[i] = row.Facts()
			}
			a.console.json(guests)
			return nil
		}
		return a.printTable(rows)
	})
}

func (a *app) printTable(rows []fleet.Row[struct{}]) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "VMID\tNAME\tTYPE\tNODE\tSTATUS\tPOOL\tTAGS")
	for _, g := range rows {
		status := string(g.Status)
		if g.Listed.Template {
			status = "template"
		}
		cells := []string{fmt.Sprint(g.VMID), g.Name, g.Kind(), g.Node, status, g.Pool, strings.Join(g.Tags(), ",")}
		for i, cell := range cells {
			cells[i] = cmp.Or(strings.Join(strings.Fields(report.Printable(cell)), " "), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	err := table.Flush()
	fmt.Fprint(a.console.stdout(), text.String())
	return err
}
