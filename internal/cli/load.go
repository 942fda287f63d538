package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/site"
	"idem.pve/internal/spec"
)

// A work holds the tasks that the command line gives.
type work struct {
	entries   []*spec.Entry
	site      *site.Site
	arguments []string
	findings  []site.Finding // of plan --strict
	lone      bool           // one module's options, and no site
}

// load reads and validates every task, and reports all mistakes at once.
func (a *app) load(t tasks, check bool) (*work, error) {
	switch {
	case t.Parallel < 1:
		return nil, errors.New("--parallel: must be at least 1")
	case len(t.Files) == 0 && len(a.modules) > 1:
		return nil, fmt.Errorf("give a site with -f, or name a module first, as in `%s %s plan key=value`", a.name, a.modules[0].Name)
	case len(t.Files) == 0 && len(t.Arguments) == 0:
		return nil, fmt.Errorf("give a spec with -f, or options as key=value; see `%s --help`", a.name)
	}
	w := &work{arguments: t.Arguments}
	var errs []error
	for _, path := range t.Files {
		entries, err := a.read(path)
		w.entries, errs = append(w.entries, entries...), append(errs, err)
	}
	if len(t.Files) == 0 {
		w.entries = []*spec.Entry{{Module: a.modules[0]}}
	}
	w.lone = len(t.Files) <= 1 && len(w.entries) == 1 && !w.entries[0].Listed
	if err := w.assign(t.Arguments); err != nil {
		return nil, errors.Join(append(errs, err)...)
	}
	var err error
	w.site, err = site.Load(w.entries, option.Input{Check: check, Getenv: os.Getenv}, true)
	return w, errors.Join(append(errs, err)...)
}

func (a *app) read(path string) ([]*spec.Entry, error) {
	if path == "-" {
		return spec.Read(os.Stdin, "stdin", ".", a.modules)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return spec.Read(file, path, filepath.Dir(path), a.modules)
}

func (w *work) assign(arguments []string) error {
	for _, entry := range w.entries {
		if err := entry.Assign(entry.Module.AllOptions(), arguments); err != nil {
			return err
		}
	}
	foreign := func(argument string) bool {
		key, _, _ := strings.Cut(argument, "=")
		return module.Connection.Find(key) == nil
	}
	if i := slices.IndexFunc(arguments, foreign); i >= 0 && !w.lone && len(w.entries) > 0 {
		key, _, _ := strings.Cut(arguments[i], "=")
		return fmt.Errorf("%s: beside a site, arguments set only the connection; put it in the file", key)
	}
	return nil
}
