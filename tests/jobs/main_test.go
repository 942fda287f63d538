// Package jobs tests the playbooks of examples/jobs, the roles that they need, and the export of what they make.
package jobs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/examples"
	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

type (
	lines = []string
	pairs = map[string]string
)

var versions = lines{"8.0", "8.4", "9.2"}

// sampled reports whether a case runs on a release: always on the newest, and as one of a sample on the others.
func sampled(name, version string) bool {
	return version == versions[len(versions)-1] || tier.OneIn(4, name+version)
}

// shared holds the file module's cache, and what is built once for all tests.
var shared string

func TestMain(m *testing.M) {
	tier.Economize()
	var err error
	if shared, err = os.MkdirTemp("", "idem-pve-jobs"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(shared)
	_ = os.Setenv("IDEM_PVE_CACHE_DIR", filepath.Join(shared, "cache"))
	_ = os.Unsetenv("SSH_AUTH_SOCK")
	m.Run()
}

func inCheckout(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = locate.Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// wide returns a t.Run that runs more subtests at once than there are cores, since a task that stores an image sleeps
// until the next second. wait must be called before the test ends.
func wide(t *testing.T) (run func(name string, test func(*testing.T)), wait func()) {
	t.Helper()
	var group sync.WaitGroup
	slots := make(chan struct{}, 12)
	return func(name string, test func(*testing.T)) {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			t.Run(name, test)
		})
	}, group.Wait
}

func stage(name string) examples.Playbook {
	for _, p := range examples.All() {
		if p.Name == name {
			return p
		}
	}
	panic("there is no playbook " + name)
}

// An outcome is what one run of a playbook did.
type outcome struct {
	results []moduletest.Result
	writes  lines
	err     error
}

func playOnce(c *moduletest.Cluster, p examples.Playbook, check bool) outcome {
	var o outcome
	o.err = p.Play(c, func(task moduletest.Task) moduletest.Result {
		result := c.Run(task, check)
		o.results, o.writes = append(o.results, result), append(o.writes, c.Writes()...)
		return result
	})
	return o
}

// all returns one key of every result.
func (o outcome) all(key string) []any {
	var values []any
	for _, result := range o.results {
		values = append(values, result[key])
	}
	return values
}

func (o outcome) last() moduletest.Result { return o.results[len(o.results)-1] }

// converge previews the whole playbook, applies it and runs it again, and returns the preview and the apply.
func converge(t *testing.T, c *moduletest.Cluster, p examples.Playbook) (preview, apply outcome) {
	t.Helper()
	preview = playOnce(c, p, true)
	require.NoError(t, preview.err, "the preview")
	require.Empty(t, preview.writes, "the preview wrote")

	apply = playOnce(c, p, false)
	require.NoError(t, apply.err, "the apply")
	assert.Contains(t, apply.all("changed"), true)
	assert.Equal(t, apply.all("steps"), preview.all("steps"), "the preview's steps")
	assert.Equal(t, apply.all("pending"), preview.all("pending"), "the preview's pending changes")

	rerun := playOnce(c, p, false)
	require.NoError(t, rerun.err, "the rerun")
	assert.Empty(t, rerun.writes, "the rerun wrote")
	assert.NotContains(t, rerun.all("changed"), true, "the rerun")
	return preview, apply
}

func guest(c *moduletest.Cluster, name string) pvesim.Guest {
	c.T.Helper()
	for _, g := range c.Guests() {
		if g.Name == name {
			return g
		}
	}
	c.T.Fatalf("there is no guest %s among %v", name, c.Guests())
	return pvesim.Guest{}
}

func config(c *moduletest.Cluster, name string) pairs { return c.Config(guest(c, name).VMID) }

// pool returns the pool that a guest is in, or "".
func pool(c *moduletest.Cluster, vmid int) string {
	rows, _ := c.Do("GET", "/cluster/resources", "type=vm").([]any)
	for _, row := range rows {
		if fields, _ := row.(map[string]any); moduletest.Result(fields).Text("vmid") == strconv.Itoa(vmid) {
			return moduletest.Result(fields).Text("pool")
		}
	}
	return ""
}

// like asserts that each key of a config matches its pattern, in which * is any text. "" means that the key is absent.
func like(t *testing.T, have, want pairs, label string) {
	t.Helper()
	for key, pattern := range want {
		assert.Regexp(t, "(?s)^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", have[key], "%s: %s", label, key)
	}
}
