package cli

import (
	"errors"
	"os"

	"idem.pve/internal/cluster"
	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/internal/spec"
	"idem.pve/pkg/pve"
)

// loadConnection reads the connection from key=value arguments and the environment. The job has only Args and Secrets.
func loadConnection(arguments []string) (*job.Job, error) {
	var given spec.Entry
	if err := given.Assign(module.Connection, arguments); err != nil {
		return nil, err
	}
	secrets := report.FindSecrets(module.Connection, given.Args, os.Getenv)
	args, err := module.Connection.Decode(given.Args, option.Input{Getenv: os.Getenv})
	if err != nil {
		return nil, errors.New(secrets.Hide(err.Error()))
	}
	return &job.Job{Args: args, Secrets: secrets}, nil
}

// connected runs a command that only reads, over the connection that the arguments give. It returns the exit status.
func (a *app) connected(arguments []string, read func(env *module.Env, connection *job.Job) error) int {
	connection, err := loadConnection(arguments)
	if err != nil {
		return a.fail(err)
	}
	config := module.ClientConfig(connection.Args)
	config.Debug = job.Hiding(a.log, connection.Secrets)
	client, err := pve.New(config)
	if err == nil {
		defer client.CloseIdleConnections()
		err = read(&module.Env{Client: client, Args: connection.Args, Check: true, Cache: &cluster.Cache{}}, connection)
	}
	if err != nil {
		return a.fail(errors.New(connection.Secrets.Hide(err.Error())))
	}
	return exitOK
}

// warn shows each warning once, since the exports of VMs and of containers may share one.
func (a *app) warn(warnings []string, connection *job.Job) {
	for _, warning := range warnings {
		if !a.warned[warning] {
			a.console.warning(connection.Secrets.Hide(warning))
		}
		a.warned[warning] = true
	}
}
