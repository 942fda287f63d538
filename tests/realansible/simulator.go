// Package realansible runs the real Ansible against a simulator process, for the demo, `make integration` and tests.
package realansible

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Simulator is a running pvesim.
type Simulator struct {
	// Env is what pvesim wrote to its --env file.
	Env map[string]string

	log, data string
	process   *os.Process
	exited    chan struct{}
}

// StartSimulator runs program with its files in dir and waits until it serves.
func StartSimulator(ctx context.Context, program, dir string) (*Simulator, error) {
	sim := &Simulator{log: filepath.Join(dir, "requests.log"), data: filepath.Join(dir, "data"), exited: make(chan struct{})}
	envFile := filepath.Join(dir, "pvesim.env")
	var output strings.Builder
	cmd := exec.CommandContext(ctx, program, "--env", envFile, "--log", sim.log, "--data", sim.data)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	sim.process = cmd.Process
	go func() {
		_ = cmd.Wait()
		close(sim.exited)
	}()

	for {
		if text, err := os.ReadFile(envFile); err == nil && strings.HasSuffix(string(text), "\n") {
			sim.Env = map[string]string{}
			for line := range strings.Lines(string(text)) {
				name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
				sim.Env[name] = value
			}
			return sim, nil
		}
		select {
		case <-sim.exited:
			return nil, fmt.Errorf("pvesim ended before it was ready: %s", output.String())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop ends the process.
func (s *Simulator) Stop() {
	_ = s.process.Kill()
	<-s.exited
}

// Environ returns the variables that point the modules at the simulator.
func (s *Simulator) Environ() []string {
	var environ []string
	for name, value := range s.Env {
		environ = append(environ, name+"="+value)
	}
	return environ
}

// Options returns the same connection as module options.
func (s *Simulator) Options() map[string]string {
	options := map[string]string{}
	for name, value := range s.Env {
		option, ok := strings.CutPrefix(strings.ToLower(name), "proxmox_")
		if !ok {
			continue
		}
		if option != "ca_path" && !strings.HasPrefix(option, "ssh_") {
			option = "api_" + option
		}
		options[option] = value
	}
	return options
}

// FileURL returns the address of a file on the simulator's loopback web server.
func (s *Simulator) FileURL(name string) string {
	return strings.TrimSuffix(s.Env["PVESIM_FILES_URL"], "/") + "/" + name
}

// Writes returns what was written while run ran: the requests other than GETs and logins, and,
// since SFTP is no request, the stored files that appeared, changed or went.
func (s *Simulator) Writes(run func() error) ([]string, error) {
	before, err := s.observe()
	if err != nil {
		return nil, err
	}
	runErr := run()
	after, err := s.observe()
	if err != nil {
		return nil, errors.Join(runErr, err)
	}

	writes := slices.DeleteFunc(after.requests[len(before.requests):], func(request string) bool {
		return strings.HasPrefix(request, "GET ") || strings.HasSuffix(request, "/access/ticket")
	})
	for path, stamp := range after.files {
		if before.files[path] != stamp {
			writes = append(writes, "wrote "+path)
		}
	}
	for path := range before.files {
		if _, kept := after.files[path]; !kept {
			writes = append(writes, "removed "+path)
		}
	}
	return writes, runErr
}

// StoredFile returns the bytes of the one stored file whose path ends in suffix, such as "snippets/web.yaml".
func (s *Simulator) StoredFile(suffix string) ([]byte, error) {
	seen, err := s.observe()
	if err != nil {
		return nil, err
	}
	for path := range seen.files {
		if strings.HasSuffix(path, "/"+suffix) {
			return os.ReadFile(path)
		}
	}
	return nil, fmt.Errorf("no storage has %s", suffix)
}

type observation struct {
	requests []string
	files    map[string]string // path to size and time
}

func (s *Simulator) observe() (observation, error) {
	seen := observation{files: map[string]string{}}
	log, err := os.ReadFile(s.log)
	if err != nil {
		return seen, err
	}
	for line := range strings.Lines(string(log)) {
		seen.requests = append(seen.requests, strings.TrimSpace(line))
	}
	return seen, filepath.WalkDir(s.data, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			seen.files[path] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return err
	})
}
