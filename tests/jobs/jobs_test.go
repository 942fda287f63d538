package jobs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/examples"
	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A snapshot is the cluster before a stage.
type snapshot struct {
	configs map[string]pairs // by name
	data    lines
}

func contents(c *moduletest.Cluster) lines {
	var data lines
	for _, v := range c.Volumes() {
		data = append(data, v.Data)
	}
	return data
}

func take(c *moduletest.Cluster) snapshot {
	s := snapshot{configs: map[string]pairs{}, data: contents(c)}
	for _, g := range c.Guests() {
		s.configs[g.Name] = c.Config(g.VMID)
	}
	return s
}

func TestJobs(t *testing.T) {
	run, wait := wide(t)
	defer wait()
	for _, p := range examples.Jobs() {
		for _, version := range versions {
			if p.RunsOn(version) && sampled(p.Name, version) {
				run(p.Name+"/"+version, func(t *testing.T) { checkStage(t, p, version) })
			}
		}
	}
}

func checkStage(t *testing.T, p examples.Playbook, version string) {
	t.Helper()
	want, known := expectations[p.Name]
	require.True(t, known, "the stage has no expectation")
	c := p.Cluster(t, pvesim.Options{Version: version})
	before := take(c)
	preview, apply := converge(t, c, p)

	assert.Equal(t, want.writes, routes(apply.writes), "writes")
	assertWarnsOnlyOfPending(t, apply.all("warnings"))
	for _, line := range want.diff {
		assert.Contains(t, fmt.Sprint(preview.all("diff")), line)
	}
	assert.ElementsMatch(t, want.guests, summaries(c))
	for name, keys := range want.configs {
		like(t, config(c, name), keys, name)
	}
	assert.Len(t, c.Volumes(), want.volumes)
	if !want.destroys {
		assert.Subset(t, contents(c), before.data, "the data of every volume is still there")
	}
	if want.then != nil {
		want.then(t, c, before, apply)
	}
}

func summaries(c *moduletest.Cluster) lines {
	var guests lines
	for _, g := range c.Guests() {
		guests = append(guests, fmt.Sprintf("%s on %s, running: %t, boots: %d", g.Name, g.Node, g.Running, g.Starts))
	}
	return guests
}

var guestPath = regexp.MustCompile(`(/nodes/\w+/)?(qemu|lxc)/\d+`)

// routes shortens each write to its method and route, as in "PUT qemu/N/resize".
func routes(writes lines) lines {
	var out lines
	for _, write := range writes {
		out = append(out, guestPath.ReplaceAllString(strings.Join(strings.Fields(write)[:2], " "), "$2/N"))
		out[len(out)-1] = regexp.MustCompile(`/nodes/\w+/|(/pools)/\w+`).ReplaceAllString(out[len(out)-1], "$1")
	}
	return out
}

func TestOldReleasesAreToldWhichOneAJobNeeds(t *testing.T) {
	run, wait := wide(t)
	defer wait()
	for name, writes := range map[string]lines{
		"01-template": nil, "02-fleet": nil, "03-first-boot": nil, "04-kubernetes": nil, "4-cloud-image": nil,
		"06-media-container": {"POST aplinfo"}, // by the task before the one that needs 8.1
	} {
		p := stage(name)
		for _, version := range []string{"8.0", "8.1", "8.3"} {
			run(name+"/"+version, func(t *testing.T) {
				c := p.Cluster(t, pvesim.Options{Version: version})
				if p.RunsOn(version) {
					converge(t, c, p)
					return
				}
				assert.ErrorContains(t, playOnce(c, p, true).err, "PVE "+p.MinVersion)
				apply := playOnce(c, p, false)
				assert.ErrorContains(t, apply.err, "PVE "+p.MinVersion)
				assert.Equal(t, writes, routes(apply.writes))
				assert.Empty(t, c.Guests())
			})
		}
	}
}

func TestEveryExampleIsPlayedAndHasARecipe(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(locate.Root(), "examples", "jobs", "*.yml"))
	require.NoError(t, err)
	require.Len(t, files, 14)
	recipes, err := os.ReadFile(filepath.Join(locate.Root(), "docs", "recipes.md"))
	require.NoError(t, err)
	for _, file := range files {
		assert.True(t, slices.ContainsFunc(examples.Jobs(), func(p examples.Playbook) bool { return p.Path() == file }), file)
		assert.Contains(t, string(recipes), "(../examples/jobs/"+filepath.Base(file)+")")
	}
}

func TestRetiringTooEarlyKeepsTheData(t *testing.T) {
	t.Parallel()
	early := stage("07-rebuild/retire")
	c := stage("07-rebuild/hand-over").Cluster(t, pvesim.Options{})
	before := take(c)
	apply := playOnce(c, early, false)
	assert.ErrorContains(t, apply.err, "stop it first")
	assert.Empty(t, apply.writes)
	assert.Equal(t, before, take(c))
}

func TestDriftIsReportedAndUndone(t *testing.T) {
	t.Parallel()
	p := stage("08-adopt")
	c := p.Cluster(t, pvesim.Options{})
	converge(t, c, p)
	c.Do("PUT", "/nodes/pve2/qemu/100/config", "onboot=0", "tags=db", "memory=4096")
	preview, apply := converge(t, c, p)
	assert.Contains(t, preview.results[0].Text("diff"), "onboot: false -> true")
	assert.Equal(t, lines{"PUT /nodes/pve2/qemu/100/config onboot=1 tags=db;production"}, apply.writes)
}

func TestMovedGuestsAreNotMadeAgain(t *testing.T) {
	t.Parallel()
	c := stage("10-maintain/retire").Cluster(t, pvesim.Options{})
	again := playOnce(c, stage("10-maintain"), false)
	require.NoError(t, again.err)
	assert.Empty(t, again.writes)
	assert.Equal(t, []any{"pve2", "pve2"}, again.all("node"))
}

// assertWarnsOnlyOfPending takes the warnings of each task of a run. Some jobs leave a change pending on purpose.
func assertWarnsOnlyOfPending(t *testing.T, byTask []any) {
	t.Helper()
	for _, warnings := range byTask {
		list, _ := warnings.([]any)
		for _, warning := range list {
			assert.Contains(t, warning, "pending until a restart")
		}
	}
}
