// Package examples plays the example playbooks in process, so that thousands of runs are cheap.
// It knows only as much of Ansible as the examples use, and fails on the rest.
package examples

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/yaml.v3"

	"idem.pve/tests/moduletest"
)

type play struct {
	Name, Hosts string
	GatherFacts bool `yaml:"gather_facts"`
	Vars        map[string]any
	Tasks       []task
	Import      string `yaml:"ansible.builtin.import_playbook"`
	When        string
}

type task struct {
	Name, Register, When string
	Loop                 any
	LoopControl          struct{ Label string } `yaml:"loop_control"`
	ChangedWhen          bool                   `yaml:"changed_when"`
	Block, Rescue        []task                 // the player stops at a failure, so it never gets to Rescue
	Action               map[string]any         `yaml:",inline"`
}

// A Runner runs a task as it likes: for real, in check mode, with faults, in another process.
type Runner = func(moduletest.Task) moduletest.Result

// Play hands each idem.pve task to run, rendered and in order. It stops at the first that fails.
// Calls may run in parallel.
func (p Playbook) Play(c *moduletest.Cluster, run Runner) error {
	return p.playFile(p.Path(), scope{}, p.ExtraVars(c.Login["PVESIM_FILES_URL"]), run)
}

func (p Playbook) playFile(path string, registered, extra scope, run Runner) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var plays []play
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&plays); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, play := range plays {
		wanted, err := merge(play.Vars, extra).holds(play.When)
		if wanted && play.Import != "" {
			err = p.playFile(filepath.Join(filepath.Dir(path), play.Import), registered, merge(play.Vars, extra), run)
		}
		if err != nil {
			return err
		}
		if err := p.playTasks(play.Tasks, play, registered, extra, run); err != nil {
			return err
		}
	}
	return nil
}

func (p Playbook) playTasks(tasks []task, in play, registered, extra scope, run Runner) error {
	for _, task := range tasks {
		vars := merge(in.Vars, registered, extra)
		if task.Block != nil {
			wanted, err := vars.holds(task.When)
			if wanted {
				err = p.playTasks(task.Block, in, registered, extra, run)
			}
			if err != nil {
				return err
			}
			continue
		}
		result, err := p.runTask(task, in.Hosts, vars, run)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", p.Name, task.Name, err)
		}
		if task.Register != "" {
			registered[task.Register] = result
		}
	}
	return nil
}

func (p Playbook) runTask(t task, hosts string, vars scope, run Runner) (map[string]any, error) {
	if wanted, err := vars.holds(t.When); t.Loop == nil && (err != nil || !wanted) {
		return map[string]any{"changed": false, "skipped": true}, err
	}
	if len(t.Action) != 1 {
		return nil, fmt.Errorf("not one module, or a keyword that the player does not know: %v", t.Action)
	}
	for action, written := range t.Action {
		args, _ := written.(map[string]any)
		module, ours := strings.CutPrefix(action, "idem.pve.")
		switch {
		case action == "ansible.builtin.add_host" || action == "ansible.builtin.debug":
		case !ours || hosts != "localhost":
			return nil, fmt.Errorf("the player cannot run %s on %s", action, hosts)
		default:
			return vars.loop(t.Loop, func() (map[string]any, error) { return p.runOnce(module, args, t.When, vars, run) })
		}
	}
	return map[string]any{}, nil
}

func (p Playbook) runOnce(module string, written map[string]any, when string, vars scope, run Runner) (map[string]any, error) {
	if wanted, err := vars.holds(when); err != nil || !wanted {
		return map[string]any{"changed": false, "skipped": true}, err
	}
	rendered, err := vars.render(written)
	if err != nil {
		return nil, err
	}
	args, _ := rendered.(map[string]any)
	if src, ok := args["src"].(string); ok && !filepath.IsAbs(src) {
		args["src"] = filepath.Join(filepath.Dir(p.Path()), src)
	}
	result := run(moduletest.Task{Module: module, Args: args})
	if result.Failed() {
		return nil, &Failure{Task: moduletest.Task{Module: module, Args: args}, Result: result}
	}
	return maps.Clone(result), nil
}

// A Failure is the error of a task whose module failed. Any other error of Play is a fault in the playbook.
type Failure struct { //nolint:errname // it reads as examples.Failure
	Task   moduletest.Task
	Result moduletest.Result
}

func (f *Failure) Error() string { return f.Result.Text("msg") }
