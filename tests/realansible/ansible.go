package realansible

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"idem.pve/tests/locate"
)

// Ansible is one installation of ansible-core, cut off from the user's own settings and clusters.
type Ansible struct {
	Bin         string    // the folder that has ansible-playbook
	Collections string    // the folder that has ansible_collections
	Dir         string    // takes Ansible's own files
	WorkDir     string    // where programs start; default: Dir
	Env         []string  // wins over the rest of the environment
	Echo        io.Writer // if set, gets the output as it comes
}

// Run is what a command printed and, for a playbook, what its tasks returned.
type Run struct {
	Output string
	Tasks  []Task
}

// Task is the result of one task on one host.
type Task struct {
	Name    string `json:"task"`
	Changed bool
	Failed  bool
	Msg     any
	Steps   []Step
}

// Step is one of the steps that a module took or would take.
type Step struct{ Action, Slot, Summary string }

// Command prepares a program, given by its path or by its name in Bin.
func (a Ansible) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(program) {
		program = filepath.Join(a.Bin, program)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = cmp.Or(a.WorkDir, a.Dir)
	cmd.WaitDelay = 10 * time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PROXMOX_") || strings.HasPrefix(variable, "ANSIBLE_") ||
			strings.HasPrefix(variable, "SSH_AUTH_SOCK=")
	})
	cmd.Env = append(cmd.Env,
		"PATH="+a.Bin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"XDG_CACHE_HOME="+filepath.Join(a.Dir, "cache"),
		"ANSIBLE_CONFIG="+filepath.Join(locate.Root(), "tests", "realansible", "ansible.cfg"),
		"ANSIBLE_HOME="+filepath.Join(a.Dir, "ansible-home"),
		"ANSIBLE_REMOTE_TMP="+filepath.Join(a.Dir, "remote-tmp"),
		"ANSIBLE_ASYNC_DIR="+filepath.Join(a.Dir, "async"),
		"ANSIBLE_COLLECTIONS_PATH="+a.Collections,
		"RECORD_FILE="+a.recordFile(),
	)
	cmd.Env = append(cmd.Env, a.Env...)
	return cmd
}

// Run runs a program to its end. If it fails, the error holds the output, unless Echo has shown it.
func (a Ansible) Run(ctx context.Context, program string, args ...string) (Run, error) {
	if err := os.WriteFile(a.recordFile(), nil, 0o600); err != nil {
		return Run{}, err
	}
	var output bytes.Buffer
	cmd := a.Command(ctx, program, args...)
	cmd.Stdout = &output
	if a.Echo != nil {
		cmd.Stdout = io.MultiWriter(&output, a.Echo)
	}
	cmd.Stderr = cmd.Stdout

	runErr := cmd.Run()
	if runErr != nil {
		runErr = fmt.Errorf("%s: %w", program, runErr)
		if a.Echo == nil {
			runErr = fmt.Errorf("%w\n%s", runErr, &output)
		}
	}
	tasks, err := a.recorded()
	return Run{Output: output.String(), Tasks: tasks}, errors.Join(runErr, err)
}

func (a Ansible) recordFile() string { return filepath.Join(a.Dir, "tasks.jsonl") }

func (a Ansible) recorded() ([]Task, error) {
	lines, err := os.ReadFile(a.recordFile())
	if err != nil {
		return nil, err
	}
	var tasks []Task
	for line := range bytes.Lines(lines) {
		var task Task
		if err := json.Unmarshal(line, &task); err != nil {
			return nil, fmt.Errorf("reading the result %s: %w", line, err)
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}
