package examples

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A Playbook is an example, or one stage of an example that is a sequence in time.
type Playbook struct {
	Name       string // the file's name, then "/" and the stage if there are several
	MinVersion string // the oldest PVE on which it works; "" means 8.0
	Nodes      int
	Root       bool // it needs a root@pam login

	file    string
	vars    map[string]any
	samples map[string]string // variables that are URLs, and the simulator's sample for each
	prepare func(c *moduletest.Cluster)
	after   []Playbook // played first, in this order
}

// All returns the scenarios and the jobs.
func All() []Playbook { return slices.Concat(Scenarios(), Jobs()) }

// Scenarios returns the playbooks of examples/scenarios.
func Scenarios() []Playbook {
	scenario := func(name string) Playbook { return Playbook{Name: name, Nodes: 1, file: "scenarios/" + name + ".yml"} }
	image := scenario("4-cloud-image")
	image.MinVersion, image.samples = "8.4", map[string]string{"image_url": "cloud.qcow2"}
	return []Playbook{scenario("1-shared-volume"), scenario("2-container"), scenario("3-many-disks"), image, scenario("5-disk-tasks")}
}

// Path returns where the playbook's file is.
func (p Playbook) Path() string { return filepath.Join(locate.Root(), "examples", p.file) }

// RunsOn reports whether the playbook works on a release of PVE; "" is the newest.
func (p Playbook) RunsOn(version string) bool {
	return version == "" || !semver.MustParse(version).LessThan(semver.MustParse(cmp.Or(p.MinVersion, "8.0")))
}

// ExtraVars returns the variables that choose the stage and point the URLs at a simulator's PVESIM_FILES_URL.
func (p Playbook) ExtraVars(filesURL string) map[string]any {
	vars := map[string]any{}
	for name, sample := range p.samples {
		vars[name] = strings.TrimSuffix(filesURL, "/") + "/" + sample
	}
	maps.Copy(vars, p.vars)
	return vars
}

// With returns the playbook with more extra variables.
func (p Playbook) With(vars map[string]any) Playbook {
	p.vars = merge(p.vars, vars)
	return p
}

// Cluster starts a simulator with enough nodes, the playbook's prerequisites, its earlier stages played,
// and the login that it needs. No request is on record.
func (p Playbook) Cluster(t testing.TB, options pvesim.Options) *moduletest.Cluster {
	t.Helper()
	options.Nodes = max(options.Nodes, p.Nodes)
	c := moduletest.New(t, options)
	if p.Root {
		c = c.AsRoot()
	}
	for _, stage := range p.after {
		stage.setUp(c)
		require.NoError(t, stage.Play(c, func(task moduletest.Task) moduletest.Result { return c.Run(task, false) }))
	}
	p.setUp(c)
	c.ResetRequests()
	return c
}

func (p Playbook) setUp(c *moduletest.Cluster) {
	if p.prepare != nil {
		p.prepare(c)
	}
	c.Idle()
}
