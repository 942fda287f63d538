package site_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/cluster"
	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/site"
	"idem.pve/internal/spec"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A fake is a task that always has one step.
type fake struct {
	name, needs, host string
	removes           bool
	planErr, applyErr error
	record            *record
}

type record struct {
	sync.Mutex
	applied       []string
	caches        map[*cluster.Cache]bool
	running, most int
}

func (f fake) Links() module.Links {
	return module.Links{Label: f.name, Manages: guests(f.name), Needs: guests(f.needs), Removes: f.removes}
}

func guests(names string) (links []module.Link) {
	for name := range strings.FieldsSeq(names) {
		links = append(links, module.Guest("qemu", name))
	}
	return links
}

func (f fake) Run(_ context.Context, env *module.Env) (module.Result, error) {
	result := module.Result{Steps: []idem.Step{{Action: "update"}}}
	if env.Check {
		return result, f.planErr
	}
	r := f.record
	r.Lock()
	r.running++
	r.most, r.caches[env.Cache] = max(r.most, r.running), true
	r.Unlock()
	time.Sleep(time.Millisecond)
	r.Lock()
	defer r.Unlock()
	r.running, r.applied = r.running-1, append(r.applied, f.name)
	return result, f.applyErr
}

func entry(t testing.TB, task module.Task, host string, i int) site.Entry {
	m := &module.Module{Prepare: func(option.Values) (module.Task, error) { return task, nil }}
	j, err := job.Load(m, map[string]any{"api_host": "127.0.0.1" + host, "api_token_id": "a@pve!t", "api_token_secret": "s"}, option.Input{})
	require.NoError(t, err)
	return site.Entry{Job: j, Source: spec.Entry{File: "site.yml", Line: i + 1}}
}

func build(t *testing.T, fakes ...fake) (*site.Site, *record, error) {
	r := &record{caches: map[*cluster.Cache]bool{}}
	var entries []site.Entry
	for i, f := range fakes {
		f.record = r
		entries = append(entries, entry(t, f, f.host, i))
	}
	s, err := site.New(entries)
	return s, r, err
}

func apply(t *testing.T, parallel int, fakes ...fake) ([]site.Outcome, *record) {
	s, r, err := build(t, fakes...)
	require.NoError(t, err)
	outcomes, err := s.Apply(t.Context(), site.Options{Parallel: parallel})
	require.NoError(t, err)
	return outcomes, r
}

func TestOrder(t *testing.T) {
	chain := []fake{{name: "disk", needs: "vm"}, {name: "image"}, {name: "vm", needs: "image vm elsewhere"}}
	_, r := apply(t, 8, chain...)
	assert.Equal(t, []string{"image", "vm", "disk"}, r.applied)

	chain[1].removes, chain[2].removes = true, true
	_, r = apply(t, 8, chain...)
	assert.Equal(t, []string{"disk", "vm", "image"}, r.applied)
}

func TestCyclesAndTwins(t *testing.T) {
	_, _, err := build(t, fake{name: "x", needs: "a"}, fake{name: "a", needs: "b"}, fake{name: "b", needs: "a"})
	require.ErrorContains(t, err, "site.yml:2: a is in a cycle: it waits for b (site.yml:3), which waits for it;")
	_, _, err = build(t, fake{name: "a"}, fake{name: "a"})
	require.ErrorContains(t, err, "site.yml:2: a manages the same thing as a (site.yml:1)")
}

func TestTwoAddresses(t *testing.T) {
	_, r := apply(t, 1, fake{name: "b", needs: "c"}, fake{name: "a"}, fake{name: "a", host: ":1"}, fake{name: "c", host: ":1"})
	assert.Equal(t, []string{"a", "a", "c", "b"}, r.applied)
	assert.Len(t, r.caches, 2)
}

func TestFailureStopsOnlyWhatWaitsForIt(t *testing.T) {
	for name, broken := range map[string]fake{
		"in the apply":        {name: "a", applyErr: errors.New("no")},
		"of PVE, in planning": {name: "a", planErr: &pve.Error{Kind: pve.Unsent, Status: 595}},
	} {
		t.Run(name, func(t *testing.T) {
			outcomes, r := apply(t, 1, broken, fake{name: "b", needs: "a"}, fake{name: "c", needs: "b"}, fake{name: "d"})
			assert.Equal(t, []string{"d"}, slices.DeleteFunc(r.applied, func(name string) bool { return name == "a" }))
			assert.True(t, outcomes[0].Failed())
			assert.Equal(t, "it waits for b (site.yml:2), which was not applied", outcomes[2].Skipped)
		})
	}
}

func TestRefusalComesFirst(t *testing.T) {
	hazard := &idem.HazardError{Hazards: []idem.Hazard{{Name: "break_mounts"}}}
	outcomes, r := apply(t, 1, fake{name: "a"}, fake{name: "b", removes: true, planErr: hazard})
	assert.Empty(t, r.applied)
	assert.False(t, outcomes[1].Changed())

	// Unless an earlier entry may take its cause away.
	_, r = apply(t, 1, fake{name: "b", removes: true, planErr: hazard}, fake{name: "a", needs: "b"})
	assert.Equal(t, []string{"a", "b"}, r.applied)
}

func TestInterruptStartsNothing(t *testing.T) {
	s, r, err := build(t, fake{name: "a"}, fake{name: "b"})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	outcomes, err := s.Apply(ctx, site.Options{Parallel: 1})
	require.NoError(t, err)
	assert.Empty(t, r.applied)
	assert.Equal(t, "the run was interrupted", outcomes[1].Skipped)
}

func TestParallelIsReachedAndNotPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fakes := make([]fake, 1000)
		for i := range fakes {
			fakes[i].name = fmt.Sprint(i)
		}
		_, r := apply(t, 5, fakes...)
		assert.Len(t, r.applied, 1000)
		assert.Equal(t, 5, r.most)
		assert.Len(t, r.caches, 1)
	})
}

// A looker counts how often the cluster is read for it, and then takes its time.
type looker struct {
	name   string
	takes  time.Duration
	writes bool
	reads  *int
}

func (l looker) Links() module.Links { return module.Links{Label: l.name, Manages: guests(l.name)} }

func (l looker) Run(ctx context.Context, env *module.Env) (result module.Result, err error) {
	if l.writes {
		result.Steps = []idem.Step{{Action: "update"}}
	}
	if !env.Check {
		count := func(context.Context, *cluster.Reader) (int, error) { *l.reads++; return 0, nil }
		_, err = cluster.Fact[int]{About: cluster.Activity, Fetch: count}.Read(ctx, env.Reader())
		time.Sleep(l.takes)
	}
	return result, err
}

func TestAnApplySharesOnlyFreshReadings(t *testing.T) {
	for name, tc := range map[string]struct {
		first, second looker
		reads         int
	}{
		"nothing to do":      {reads: 1},
		"after a long entry": {first: looker{takes: time.Minute}, reads: 2},
		"before a write":     {second: looker{writes: true}, reads: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			var reads int
			var entries []site.Entry
			for i, l := range []looker{tc.first, tc.second} {
				l.name, l.reads = fmt.Sprint(i), &reads
				entries = append(entries, entry(t, l, "", i))
			}
			s, err := site.New(entries)
			require.NoError(t, err)
			_, err = s.Apply(t.Context(), site.Options{Parallel: 1})
			require.NoError(t, err)
			assert.Equal(t, tc.reads, reads, name)
		})
	}
}
