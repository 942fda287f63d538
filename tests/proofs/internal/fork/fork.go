// Package fork runs tasks as Ansible's forks do: each in a process of the built program.
package fork

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/tier"
)

// hung is when a process is given up for stuck. No test depends on it otherwise.
const hung = 4 * time.Minute

var program string

// build makes the program when a test first needs it. It heeds GOFLAGS, by which a mutant reaches the program.
var build = sync.OnceValue(func() error {
	cmd := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "./modules/all")
	cmd.Dir = locate.Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
})

// Main is the TestMain of a package that starts processes.
func Main(m *testing.M) {
	tier.Economize()
	dir, err := os.MkdirTemp("", "idem-proofs-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "idem-pve")
	_ = os.Setenv("IDEM_PVE_CACHE_DIR", dir) // for tasks that run in process
	_ = os.Setenv("SSH_AUTH_SOCK", "")
	m.Run()
}

// A Process is a running task.
type Process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// Start starts a task. It shares no folder with any other, as if each had a controller of its own.
func Start(c *moduletest.Cluster, task moduletest.Task) *Process {
	c.T.Helper()
	require.NoError(c.T, build())
	args := maps.Clone(task.Args)
	args["_idem_module"] = task.Module
	text, err := json.Marshal(args)
	require.NoError(c.T, err)
	home := c.T.TempDir()
	file := filepath.Join(home, "args.json")
	require.NoError(c.T, os.WriteFile(file, text, 0o600))

	ctx, cancel := context.WithTimeout(c.T.Context(), hung)
	c.T.Cleanup(cancel)
	p := &Process{Cmd: exec.CommandContext(ctx, program, file)}
	p.Dir, p.Stdout, p.Stderr = home, &p.stdout, &p.stderr
	p.Env = []string{"HOME=" + home, "TMPDIR=" + home}
	for name, value := range c.Login {
		p.Env = append(p.Env, name+"="+value)
	}
	require.NoError(c.T, p.Cmd.Start())
	return p
}

// Result waits for the process. If it printed no result, that is a failure which says how it ended.
func (p *Process) Result() moduletest.Result {
	err := p.Wait()
	var result moduletest.Result
	if json.Unmarshal(p.stdout.Bytes(), &result) != nil {
		return moduletest.Result{"failed": true, "msg": fmt.Sprintf("no result (%v): %s%s", err, &p.stdout, &p.stderr)}
	}
	return result
}

// Run runs a task to its end.
func Run(c *moduletest.Cluster, task moduletest.Task) moduletest.Result {
	c.T.Helper()
	return Start(c, task).Result()
}
