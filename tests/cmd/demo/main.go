// Command demo is `make demo`: it previews, applies and reruns the scenarios with ansible-playbook
// on the simulator, and fails if any of the three breaks a promise.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"

	"golang.org/x/term"

	"idem.pve/tests/locate"
	"idem.pve/tests/realansible"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("The preview wrote nothing and showed the steps of the apply. The rerun changed nothing and wrote nothing.")
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	root := locate.Root()
	dir, err := os.MkdirTemp("", "idem-pve-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	sim, err := realansible.StartSimulator(ctx, filepath.Join(root, "bin", "pvesim"), dir)
	if err != nil {
		return err
	}
	defer sim.Stop()

	playbook, err := exec.LookPath("ansible-playbook")
	if err != nil {
		return err
	}
	ansible := realansible.Ansible{Bin: filepath.Dir(playbook), Collections: filepath.Join(root, "build"), Dir: dir, Echo: os.Stdout}
	if term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" {
		ansible.Env = []string{"ANSIBLE_FORCE_COLOR=1"}
	}
	return realansible.Converge(ctx, ansible, sim, realansible.Scenarios(root, sim)...)
}
