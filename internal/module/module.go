// Package module is what the front ends and the resources agree on, so that neither knows the other.
package module

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

// A Module is what a task can call. Most manage one kind of resource, such as a VM.
type Module struct {
	Name        string
	Summary     string       // one line
	Description []string     // paragraphs
	Options     option.Table // its own; see AllOptions
	Returns     []Return     // beside changed, steps, diff and warnings
	Examples    string       // Ansible tasks, as YAML
	AnsibleOnly bool         // it is no command, and no entry of a site

	// Prepare checks what no single row can, and touches no network. It is also given the sound part of
	// faulty arguments, so that the user sees all errors at once.
	Prepare func(args option.Values) (Task, error)
	// Export describes the live resource with the given name or ID, or if ref is "" all that match the filters. It may be nil.
	Export func(ctx context.Context, env *Env, ref string, filters option.Values) (Exported, error)
	// RunTasks takes the place of Prepare in a module that runs tasks of other modules, each with its own connection
	// and secrets. It returns the whole result for Ansible, with those secrets hidden.
	RunTasks func(ctx context.Context, call Call) map[string]any
}

// A Call is a task as Ansible gave it, for Module.RunTasks.
type Call struct {
	Args  map[string]any // not decoded
	Input option.Input
	Diff  bool
	Debug io.Writer // gets a line per request; may be nil
}

// A Return documents one key of a result.
type Return struct {
	Name   string
	Type   string // Ansible's: str, int, bool, list, dict
	Doc    string
	Sample any
}

// A Task is a module with valid arguments.
type Task interface {
	// Run converges the resource. The result is valid beside an error too, with every fact and the steps done.
	Run(ctx context.Context, env *Env) (Result, error)
	// Links tell how the task relates to the others of a site.
	Links() Links
}

// A Result is what a task did, or in check mode would do.
type Result struct {
	Subject  string // what the diff is about: "VM web (100)"
	Steps    []idem.Step
	Warnings []string
	Facts    map[string]any // one value for each of the module's Returns
	Links    *Links         // in the plan of a site, the task's links as the cluster shows them; nil if it showed nothing
	// Prediction is, in the plan of a site, what the task will make or change for later entries to build on; often nil.
	Prediction *cluster.Prediction
	// Found is, in the plan of a site, the task's guest if it exists already.
	Found *cluster.Guest
}

// A Spec is the arguments that describe a live resource.
type Spec struct {
	Args map[string]any    // nested maps, []string, and scalars
	Todo map[string]string // by option path: create-only input that the user must fill in, and what it is
}

// Exported is the outcome of Module.Export.
type Exported struct {
	Specs      []Spec
	Warnings   []string // name what is left out
	Incomplete bool     // some of that could not be read, as on a node that is down
}

var tables sync.Map // by module

// AllOptions returns the module's options and those of the connection. Every entry of a site needs them,
// so the table is made once, and nobody may alter it.
func (m *Module) AllOptions() option.Table {
	cached, _ := tables.Load(m)
	table, ok := cached.(option.Table)
	if !ok {
		table = slices.Concat(m.Options, Connection)
		tables.Store(m, table)
	}
	return table
}

// Load decodes and checks raw arguments. It returns what it could decode even beside an error.
func (m *Module) Load(raw map[string]any, in option.Input) (Task, option.Values, error) {
	var problems option.Problems
	args, err := m.AllOptions().Decode(raw, in)
	if m.Prepare == nil {
		return nil, args, err
	}
	if task, lenient := m.loadUnlisted(raw, in, err); task != nil {
		return task, lenient, nil
	}
	problems.Add(err)
	faulty := faultyPaths(err)
	task, err := m.Prepare(args)
	for _, e := range option.Split(err) {
		if !follows(e, faulty) && !asksForOneOf(e, faulty) {
			problems.Add(e)
		}
	}
	return task, args, problems.Err()
}

// asksForOneOf reports whether err requires one of several options, and one of those did not decode.
func asksForOneOf(err error, faulty map[string]bool) bool {
	_, others, _ := strings.Cut(err.Error(), "is required")
	return slices.ContainsFunc(option.Words(others), func(word string) bool { return faulty[strings.Trim(word, "`")] })
}
