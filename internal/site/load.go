package site

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sync/errgroup"

	"idem.pve/internal/job"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/internal/spec"
)

// Load validates the entries and puts them in order. It reports all mistakes at once; Messages lists them.
// With needFiles, a local file that an entry names must exist, since no other entry can make one.
func Load(sources []*spec.Entry, in option.Input, needFiles bool) (*Site, error) {
	entries, mistakes, secrets := make([]Entry, len(sources)), make([]error, len(sources)), make([]*report.Secrets, len(sources))
	var loading errgroup.Group
	loading.SetLimit(runtime.GOMAXPROCS(0))
	for i, source := range sources {
		loading.Go(func() error {
			j, err := job.Load(source.Module, source.Args, in)
			if err == nil && needFiles {
				err = checkLocalFiles(j)
			}
			entries[i], mistakes[i], secrets[i] = Entry{Job: j, Source: *source}, err, j.Secrets
			return nil
		})
	}
	_ = loading.Wait() // each entry has its own error
	report.ShareSecrets(secrets)
	var valid []Entry
	var errs []error
	for i, entry := range entries {
		for _, message := range entry.messages(entry.Fail(mistakes[i])) {
			errs = append(errs, errors.New(message))
		}
		if mistakes[i] == nil {
			valid = append(valid, entry)
		}
	}
	s, err := New(valid)
	return s, errors.Join(append(errs, err)...)
}

func checkLocalFiles(j *job.Job) error {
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

// Messages lists the errors that errors.Join made into one. Each is listed once, since entries may share a mistake
// through an anchor or the environment.
func Messages(err error) []string {
	var messages []string
	seen := map[string]bool{}
	var visit func(error)
	visit = func(err error) {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			for _, part := range joined.Unwrap() {
				visit(part)
			}
		} else if text := err.Error(); !seen[text] {
			messages, seen[text] = append(messages, text), true
		}
	}
	visit(err)
	return messages
}
