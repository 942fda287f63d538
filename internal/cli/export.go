package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/internal/spec"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

type exported struct {
	module *module.Module
	module.Spec
}

func (a *app) export(ctx context.Context, arguments []string) int {
	ref := ""
	if len(arguments) > 0 && !strings.Contains(arguments[0], "=") {
		if ref, arguments = strings.TrimSpace(arguments[0]), arguments[1:]; ref == "" {
			return a.fail(errors.New("the name is empty, as an unset variable would be; give one, or leave it out to export all"))
		}
	}
	modules := a.exporters()
	switch {
	case len(modules) == 0:
		return a.fail(fmt.Errorf("the %s module has nothing to export; export a guest", a.modules[0].Name))
	case len(a.modules) > 1 && ref != "":
		return a.fail(fmt.Errorf("to export one guest, name its module first, as in `%s %s export NAME`", a.name, modules[0].Name))
	}
	connection, err := loadConnection(arguments)
	if err != nil {
		return a.fail(err)
	}
	specs, err := a.collect(ctx, ref, connection)
	if err == nil {
		err = a.print(specs, ref == "" || len(specs) != 1)
	}
	if err != nil {
		return a.fail(errors.New(connection.Secrets.Hide(err.Error())))
	}
	return exitOK
}

// exporters returns the program's modules that can export.
func (a *app) exporters() []*module.Module {
	return slices.DeleteFunc(slices.Clone(a.modules), func(m *module.Module) bool { return m.Export == nil })
}

// loadConnection reads the connection from key=value arguments and the environment. The job has only Args and Secrets.
func loadConnection(arguments []string) (*job.Job, error) {
	var given spec.Entry
	if err := given.Assign(module.Connection, arguments); err != nil {
		return nil, err
	}
	secrets := report.FindSecrets(module.Connection, given.Args, os.Getenv)
	args, err := module.Connection.Decode(given.Args, option.Input{Getenv: os.Getenv})
	if err != nil {
		return nil, errors.New(secrets.Hide(err.Error()))
	}
	return &job.Job{Args: args, Secrets: secrets}, nil
}

func (a *app) collect(ctx context.Context, ref string, connection *job.Job) ([]exported, error) {
	config := module.ClientConfig(connection.Args)
	config.Debug = job.Hiding(a.log, connection.Secrets)
	client, err := pve.New(config)
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()

	env := &module.Env{Client: client, Args: connection.Args, Check: true, Cache: &cluster.Cache{}}
	var all []exported
	for _, m := range a.exporters() {
		specs, err := m.Export(ctx, env, ref)
		if err != nil {
			return nil, err
		}
		for _, s := range specs {
			all = append(all, exported{m, spec.Withhold(m, s, connection.Secrets)})
		}
	}
	return all, nil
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
