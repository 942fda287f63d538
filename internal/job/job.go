// Package job takes one task from its raw arguments to its report, in the same way for every front end.
package job

import (
	"context"
	"fmt"
	"runtime/debug"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
)

// A Job is a module with its arguments.
type Job struct {
	Module  *module.Module
	Args    option.Values
	Links   module.Links
	Secrets *report.Secrets
	task    module.Task
}

// Load decodes and checks raw arguments. Beside an error, the job serves only to report it.
func Load(m *module.Module, raw map[string]any, in option.Input) (j *Job, err error) {
	j = &Job{Module: m, Secrets: &report.Secrets{}}
	defer survive(&err)
	if err := checkShape(raw); err != nil {
		return j, err
	}
	j.Secrets = report.FindSecrets(m.AllOptions(), raw, in.Getenv)
	if j.task, j.Args, err = m.Load(raw, in); err == nil {
		j.Links = j.task.Links()
	}
	return j, err
}

// Run converges the resource, or in check mode plans. It fills in env.Args.
func (j *Job) Run(ctx context.Context, env module.Env) report.Report {
	env.Args = j.Args
	result, err := j.run(ctx, &env)
	if result.Subject == "" {
		result.Subject = j.Links.Label
	}
	return report.New(j.Module, result, err, j.Secrets)
}

func (j *Job) run(ctx context.Context, env *module.Env) (_ module.Result, err error) {
	defer survive(&err)
	return j.task.Run(ctx, env)
}

// Fail reports that the job could not run.
func (j *Job) Fail(err error) report.Report {
	return report.New(j.Module, module.Result{Subject: j.Links.Label}, err, j.Secrets)
}

// survive turns a panic into an error, which the user then sees in the usual place and without secrets.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal error, a bug in idem.pve: %v; steps may have been taken, and a new run picks up from there\n%s",
			cause, debug.Stack())
	}
}
