package sitemodule

import (
	"context"
	"errors"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/internal/site"
	"idem.pve/internal/spec"
)

// ballast is memory that is held and never touched. Go collects garbage whenever the heap has doubled, and
// while the heap is tiny that takes a seventh of a site's CPU time. It raises the peak by about its own size.
const ballast = 16 << 20

// run converges the task's entries, or in check mode plans them, and returns Ansible's result.
func run(ctx context.Context, m *module.Module, resources []*module.Module, call module.Call) map[string]any {
	defer runtime.KeepAlive(make([]byte, ballast))
	s, parallel, err := load(m, resources, call)
	var outcomes []site.Outcome
	if err == nil {
		opt := site.Options{Parallel: parallel}
		if call.Debug != nil {
			opt.Debug = &lockedWriter{to: call.Debug}
		}
		if call.Input.Check {
			outcomes, err = s.Plan(ctx, opt)
		} else {
			outcomes, err = s.Apply(ctx, opt)
		}
	}
	if err != nil {
		err = errors.New(strings.Join(site.Messages(err), "\n"))
		return report.New(m, module.Result{}, err, &report.Secrets{}).Object(call.Diff)
	}
	return result(s, outcomes, call)
}

// load validates the task and its entries. Its errors hold no secret.
func load(m *module.Module, resources []*module.Module, call module.Call) (_ *site.Site, parallel int, _ error) {
	table := slices.Clone(m.AllOptions())
	table.Find("api_host").Required = false // each entry may have its own
	args, err := table.Decode(call.Args, option.Input{Check: call.Input.Check})
	if err != nil {
		return nil, 0, errors.New(report.FindSecrets(table, call.Args, call.Input.Getenv).Hide(err.Error()))
	}
	items, known := args["entries"].([]any)
	if !known {
		return nil, 0, &option.Error{Path: "entries", Text: errNoList.Error()}
	}
	connection := maps.Clone(call.Args)
	maps.DeleteFunc(connection, func(name string, _ any) bool { return module.Connection.Find(name) == nil })
	sources, listErr := spec.FromList(items, resources, connection)
	// In check mode a missing `src` is no mistake, since an earlier task may make it.
	s, err := site.Load(sources, call.Input, !call.Input.Check)
	return s, args.Int("parallel"), errors.Join(listErr, err)
}

// result adds to the site's JSON result what Ansible shows to people: the diff, the warnings and the errors.
func result(s *site.Site, outcomes []site.Outcome, call module.Call) map[string]any {
	object, summary := site.Object(outcomes, call.Input.Check, call.Diff), site.Count(outcomes).Summary(call.Input.Check)
	var all report.Report
	var diff strings.Builder
	messages := []string{summary}
	for _, i := range s.Order() {
		outcome := outcomes[i]
		all.Steps, messages = append(all.Steps, outcome.Steps...), append(messages, outcome.Errors()...)
		for _, warning := range outcome.Warnings {
			all.Warnings = append(all.Warnings, outcome.Subject+": "+warning)
		}
		if note := outcome.PendingNote(); note != "" {
			all.Warnings = append(all.Warnings, note)
		}
		if call.Diff && outcome.Changed() {
			for _, line := range outcome.Diff() {
				diff.WriteString(line.Text + "\n")
			}
			diff.WriteString("\n")
		}
	}
	together := all.Object(false)
	object["steps"], object["warnings"] = together["steps"], together["warnings"]
	if call.Diff {
		object["diff"] = map[string]any{"prepared": diff.String() + summary + "\n"}
	}
	if object["failed"] == true {
		object["msg"] = strings.Join(append(messages, s.SkipNotes(outcomes)...), "\n")
	}
	return object
}

// A lockedWriter lets the clients of a site share one log.
type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(line)
}
