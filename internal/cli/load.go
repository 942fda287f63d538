package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/internal/site"
	"idem.pve/internal/spec"
)

// A work is the tasks of a command, all valid.
type work struct {
	entries []*spec.Entry
	site    *site.Site
	lone    bool // one module's options, and no site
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
	w := &work{}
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
	var valid []site.Entry
	for _, entry := range w.entries {
		j, err := job.Load(entry.Module, entry.Args, option.Input{Check: check, Getenv: os.Getenv})
		if err == nil {
			err = checkPaths(j)
		}
		for _, fault := range locate(entry, j.Fail(err)) {
			errs = append(errs, errors.New(fault))
		}
		if err == nil {
			valid = append(valid, site.Entry{Job: j, Where: entry.Where("")})
		}
	}
	var err error
	w.site, err = site.New(valid)
	return w, errors.Join(append(errs, err)...)
}

// checkPaths refuses a local source that is missing. A playbook's earlier task may make one, but no entry can.
func checkPaths(j *job.Job) error {
	var problems option.Problems
	for i := range j.Module.Options {
		row := &j.Module.Options[i]
		if row.Type != option.LocalPath || !j.Args.Has(row.Name) || j.Links.Removes {
			continue
		}
		if info, err := os.Stat(j.Args.Str(row.Name)); err != nil {
			problems.Addf(row.Name, "cannot read %s: %v; a relative path starts at the spec's folder, or else at the current one",
				j.Args.Str(row.Name), errors.Unwrap(err))
		} else if info.IsDir() {
			problems.Addf(row.Name, "%s is a folder; name one file", j.Args.Str(row.Name))
		}
	}
	return problems.Err()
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
		if err := entry.Assign(job.Options(entry.Module), arguments); err != nil {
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

// locate returns the parts of a failure, each behind the file and line that it is about.
func locate(entry *spec.Entry, r report.Report) []string {
	var lines []string
	for _, fault := range r.Faults {
		line := fault.Error()
		if entry.Listed && fault.Path == "" && r.Subject != "" {
			line = r.Subject + ": " + line
		}
		// What PVE or the network did to a lone task has nothing to do with a line.
		if where := entry.Where(fault.Path); where != "" && (fault.Path != "" || entry.Listed || r.Subject == "") {
			line = where + ": " + line
		}
		lines = append(lines, line)
	}
	return lines
}
