package realansible

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Scenarios returns the arguments of ansible-playbook that play the scenarios of the collection at root.
func Scenarios(root string, sim *Simulator) []string {
	return []string{filepath.Join(root, "examples", "scenarios.yml"), "-e", "image_url=" + sim.FileURL("cloud.qcow2")}
}

// Converge previews, applies and reruns playbooks. It fails unless the preview writes nothing and shows
// the steps that the apply takes, the apply writes, and the rerun neither changes nor writes.
func Converge(ctx context.Context, ansible Ansible, sim *Simulator, args ...string) error {
	ansible.Env = slices.Concat(sim.Environ(), ansible.Env)
	play := func(title string, flags ...string) (tasks []Task, writes []string, err error) {
		if ansible.Echo != nil {
			fmt.Fprintf(ansible.Echo, "\n==== %s ====\n", title)
		}
		writes, err = sim.Writes(func() error {
			run, err := ansible.Run(ctx, "ansible-playbook", slices.Concat(flags, args)...)
			tasks = run.Tasks
			return err
		})
		return tasks, writes, err
	}

	preview, writes, err := play("Preview on an empty cluster: --check --diff", "--check", "--diff")
	if err != nil {
		return fmt.Errorf("the preview failed: %w", err)
	}
	if len(writes) > 0 {
		return fmt.Errorf("the preview wrote: %q", writes)
	}

	apply, writes, err := play("Apply")
	if err != nil {
		return fmt.Errorf("the apply failed: %w", err)
	}
	if len(writes) == 0 || !slices.ContainsFunc(apply, func(task Task) bool { return len(task.Steps) > 0 }) {
		return errors.New("the apply did nothing")
	}
	if err := sameSteps(preview, apply); err != nil {
		return err
	}

	rerun, writes, err := play("Rerun")
	if err != nil {
		return fmt.Errorf("the rerun failed: %w", err)
	}
	for _, task := range rerun {
		if task.Changed {
			return fmt.Errorf("the rerun changed %q: %v", task.Name, task.Steps)
		}
	}
	if len(writes) > 0 {
		return fmt.Errorf("the rerun wrote: %q", writes)
	}
	return nil
}

func sameSteps(preview, apply []Task) error {
	if len(preview) != len(apply) {
		return fmt.Errorf("the preview ran %d tasks and the apply %d", len(preview), len(apply))
	}
	var differences []error
	for i, task := range apply {
		if preview[i].Changed != task.Changed || !slices.EqualFunc(preview[i].Steps, task.Steps, foretells) {
			differences = append(differences,
				fmt.Errorf("the preview of %q showed %q, but the apply took %q", task.Name, preview[i].Steps, task.Steps))
		}
	}
	return errors.Join(differences...)
}

// foretells reports whether two steps are equal but for values that a preview cannot know.
func foretells(previewed, taken Step) bool {
	summary := strings.ReplaceAll(regexp.QuoteMeta(previewed.Summary), regexp.QuoteMeta("(known after apply)"), ".+")
	return previewed.Action == taken.Action && previewed.Slot == taken.Slot &&
		regexp.MustCompile("^"+summary+"$").MatchString(taken.Summary)
}
