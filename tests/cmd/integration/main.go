// Command integration is `make integration`: it runs ansible-test on the PVE that
// tests/integration/integration_config.yml names, or without that file on the simulator.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"

	"idem.pve/tests/locate"
	"idem.pve/tests/realansible"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "integration:", err)
		os.Exit(1)
	}
}

func run(targets []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	root := locate.Root()
	dir, err := os.MkdirTemp("", "idem-pve-integration")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	config, err := os.ReadFile(filepath.Join(root, "tests", "integration", "integration_config.yml"))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		fmt.Println("Testing on the simulator, since there is no tests/integration/integration_config.yml.")
		sim, err := realansible.StartSimulator(ctx, filepath.Join(root, "bin", "pvesim"), dir)
		if err != nil {
			return err
		}
		defer sim.Stop()
		if config, err = realansible.IntegrationConfig(sim); err != nil {
			return err
		}
	case err != nil:
		return err
	default:
		fmt.Println("Testing on the PVE that tests/integration/integration_config.yml names.")
	}

	ansible := realansible.Ansible{
		Bin: filepath.Join(root, ".tools", "ansible", "bin"), Collections: filepath.Join(root, "build"), Dir: dir, Echo: os.Stdout,
	}
	_, err = realansible.Integration(ctx, ansible, config, targets...)
	return err
}
