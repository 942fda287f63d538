package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/spec"
	"idem.pve/pkg/idem"
)

type exported struct {
	module *module.Module
	module.Spec
}

func (a *app) export(ctx context.Context, flags filters, arguments []string) int {
	ref := ""
	if len(arguments) > 0 && !strings.Contains(arguments[0], "=") {
		if ref, arguments = strings.TrimSpace(arguments[0]), arguments[1:]; ref == "" {
			return a.fail(errors.New("the name is empty, as an unset variable would be; give one, or leave it out to export all"))
		}
	}
	chosen, err := flags.decode()
	modules := a.exporters()
	switch {
	case err != nil:
		return a.fail(err)
	case len(modules) == 0:
		return a.fail(fmt.Errorf("the %s module has nothing to export; export a guest", a.modules[0].Name))
	case len(a.modules) > 1 && ref != "":
		return a.fail(fmt.Errorf("to export one guest, name its module first, as in `%s %s export NAME`", a.name, modules[0].Name))
	case ref != "" && len(chosen) > 0:
		return a.fail(errors.New("give either one guest, or --tag, --pool and --node to choose several"))
	}
	return a.connected(arguments, func(env *module.Env, connection *job.Job) error {
		var specs []exported
		for _, m := range modules {
			live, err := m.Export(ctx, env, ref, chosen)
			if err != nil {
				return err
			}
			a.warn(live.Warnings, connection)
			for _, s := range live.Specs {
				specs = append(specs, exported{m, spec.Withhold(m, s, connection.Secrets)})
			}
		}
		return a.print(specs, ref == "")
	})
}

// exporters returns the program's modules that can export.
func (a *app) exporters() []*module.Module {
	return slices.DeleteFunc(slices.Clone(a.modules), func(m *module.Module) bool { return m.Export == nil })
}

func (a *app) print(specs []exported, listed bool) error {
	if a.json {
		a.printJSON(specs, listed)
		return nil
	}
	texts := make([]string, len(specs))
	for i, s := range specs {
		var err error
		if texts[i], err = spec.Format(s.module, s.Spec, listed); err != nil {
			return err
		}
	}
	a.console.write(os.Stdout, cmp.Or(strings.Join(texts, "\n"), "[]\n"))
	return nil
}

// printJSON gives what is left to fill in as warnings, since JSON has no comments.
func (a *app) printJSON(specs []exported, listed bool) {
	entries := make([]any, len(specs))
	for i, s := range specs {
		entries[i] = map[string]any{s.module.Name: s.Args}
		for _, path := range idem.Keys(s.Todo) {
			a.console.warning(fmt.Sprintf("entry %d: fill in %s: %s", i+1, path, s.Todo[path]))
		}
	}
	if listed {
		a.console.json(entries)
	} else {
		a.console.json(specs[0].Args)
	}
}
