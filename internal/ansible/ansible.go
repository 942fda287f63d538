// Package ansible speaks Ansible's protocol for binary modules: one JSON object in, one out.
package ansible

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/pkg/pve"
)

// A Response is a module's result, as encoding/json would read it.
type Response = map[string]any

// Main runs the task whose arguments are in the file at path, or on stdin for "-", and returns the exit status.
func Main(modules []*module.Module, path string) int {
	var response Response
	if args, err := readArgs(path); err != nil {
		response = refuse(modules, err)
	} else {
		ctx, stop := job.Interruptible()
		defer stop()
		response = Run(ctx, modules, args, os.Getenv, os.Stderr)
	}
	if err := report.WriteJSON(os.Stdout, response, ""); err != nil {
		fmt.Fprintln(os.Stderr, "error: "+report.OutputLost+err.Error())
		return 1
	}
	if response["failed"] == true {
		return 1
	}
	return 0
}

func readArgs(path string) ([]byte, error) {
	in := os.Stdin
	if path != "-" {
		var err error
		if in, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("cannot read the arguments: %w", err)
		}
		defer in.Close()
	}
	args, err := io.ReadAll(io.LimitReader(in, 2*job.MaxBytes+4)) // enough to be over the limit in any encoding
	if err != nil {
		return nil, fmt.Errorf("cannot read the arguments: %w", err)
	}
	return args, nil
}

// Run runs one task. Among several modules, the argument _idem_module picks one. It is safe for concurrent use.
//
// With IDEM_PVE_DEBUG=1 the result lists the requests under `debug`. They also go to stderr as they happen,
// unless Ansible is the caller: over SSH it would take them for part of the result.
func Run(ctx context.Context, modules []*module.Module, args []byte, getenv func(string) string, stderr io.Writer) Response {
	req, err := parse(args)
	if err != nil {
		return refuse(modules, err)
	}
	m, err := pick(modules, req.module)
	if err != nil {
		return refuse(modules, err)
	}
	if getenv == nil {
		getenv = func(string) string { return "" }
	}
	var requests strings.Builder
	usual := io.Writer(&requests)
	if !req.fromAnsible && stderr != nil {
		usual = io.MultiWriter(usual, stderr)
	}
	log, err := job.DebugLog(cmp.Or(getenv(job.DebugVariable), req.debug), usual)
	if err != nil {
		return report.New(m, module.Result{}, err, &report.Secrets{}).Object(req.diff)
	}

	var response Response
	call := module.Call{Args: req.args, Input: option.Input{Check: req.check, Getenv: getenv}, Diff: req.diff, Debug: log}
	if m.RunTasks != nil {
		response = m.RunTasks(ctx, call)
	} else {
		response = runTask(ctx, m, call).Object(req.diff)
	}
	if requests.Len() > 0 {
		var lines []any
		for line := range strings.Lines(requests.String()) {
			lines = append(lines, strings.TrimSpace(line))
		}
		response["debug"] = lines
	}
	return response
}

func runTask(ctx context.Context, m *module.Module, call module.Call) report.Report {
	j, err := job.Load(m, call.Args, call.Input)
	if err != nil {
		return j.Fail(err)
	}
	config := module.ClientConfig(j.Args)
	config.Debug = job.Hiding(call.Debug, j.Secrets)
	client, err := pve.New(config)
	if err != nil {
		return j.Fail(err)
	}
	defer client.CloseIdleConnections()
	return j.Run(ctx, module.Env{Client: client, Check: call.Input.Check, Diff: call.Diff})
}

func pick(modules []*module.Module, name string) (*module.Module, error) {
	var names []string
	for _, m := range modules {
		if m.Name == name || name == "" && len(modules) == 1 {
			return m, nil
		}
		names = append(names, m.Name)
	}
	return nil, fmt.Errorf("_idem_module: must name a module of this program: %s", strings.Join(names, ", "))
}

// refuse answers arguments that no module has seen.
func refuse(modules []*module.Module, err error) Response {
	m := &module.Module{}
	if len(modules) == 1 {
		m = modules[0]
	}
	return report.New(m, module.Result{}, err, &report.Secrets{}).Object(false)
}
